package datcm

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	wire "github.com/darter-rdma/darter/internal/wire/datcm"
	"github.com/darter-rdma/darter/verbs"
)

// A cma is a Manager on the device's own.
type cma struct{ base }

// NewCMA returns a manager that connects through the device's connection manager, which every device has. For
// reliable queue pairs it is on the wire what OpenFabrics' cma provider is. The caller must close it.
func NewCMA(device *verbs.Device, options Options) (Manager, error) {
	return &cma{newBase(device, options, min(device.Limits().PrivateData-len(wire.RejectionHeader), wire.MaxPrivate))}, nil
}

func (*cma) Close() error { return nil }

// patient keeps package verbs from adding a deadline of its own.
func patient(ctx context.Context) (context.Context, context.CancelFunc) {
	const century = 100 * 365 * 24 * time.Hour
	return context.WithTimeout(ctx, century)
}

func (m *cma) Connect(ctx context.Context, qp *verbs.QP, to netip.Addr, qualifier uint64, privateData []byte) (Connection, error) {
	target, err := m.target(qp, to, qualifier, privateData)
	if err != nil {
		return nil, err
	}
	if qp.Options().Type == verbs.Datagram {
		return m.introduce(ctx, qp, target, qualifier, privateData)
	}
	m.counters.sent(wire.Request)
	peer, err := m.connect(ctx, qp, target, privateData)
	if err != nil {
		return nil, err
	}
	m.counters.received(wire.Reply)
	m.counters.add("cm_active_est")
	return &cmaConnection{acquaintance{peer}, qp, m.counters}, nil
}

func (m *cma) connect(ctx context.Context, qp *verbs.QP, target netip.AddrPort, privateData []byte) (Peer, error) {
	unbounded, cancel := patient(ctx)
	defer cancel()
	info, err := qp.Connect(unbounded, target.String(), verbs.ConnOptions{PrivateData: privateData})
	rejection, rejected := errors.AsType[*verbs.RejectError](err)
	switch {
	case err == nil:
		return peerOf(info), nil
	case !rejected:
		return Peer{}, unreachableUnlessEnded(ctx, err)
	}
	if private, ok := wire.ParseRejection(rejection.PrivateData); ok {
		m.counters.received(wire.Reject)
		return Peer{}, fmt.Errorf("connect to %v: %w", target, &verbs.RejectError{PrivateData: private})
	}
	m.counters.received(wire.Refuse)
	return Peer{}, fmt.Errorf("connect to %v: %w: the request reached no DAT program", target, verbs.ErrRefused)
}

func peerOf(info verbs.ConnInfo) Peer {
	return Peer{Local: info.LocalAddr, Remote: info.RemoteAddr, PrivateData: info.PrivateData}
}

// introduce is Connect for a datagram queue pair. Its address and the program's private data don't both fit in a
// request, so they go over a connection of the manager's own.
func (m *cma) introduce(ctx context.Context, qp *verbs.QP, target netip.AddrPort, qualifier uint64, privateData []byte) (Connection, error) {
	l, err := newQPLine(m.device)
	if err != nil {
		return nil, err
	}
	peer, err := m.connect(ctx, l.qp, target, []byte(wire.DatagramMark))
	if err == nil && !wire.HasDatagramMark(peer.PrivateData) {
		err = fmt.Errorf("connect to %v: %w: the listener takes no datagram endpoints; only Darter's does", target, verbs.ErrRefused)
	}
	if err != nil {
		l.close()
		return nil, err
	}
	c, err := m.dial(ctx, l, qp, peer, qualifier, privateData)
	if err != nil {
		return nil, fmt.Errorf("connect to %v: %w", target, err)
	}
	return c, nil
}

func (m *cma) Listen(addr netip.Addr, qualifier uint64) (Listener, error) {
	inner, err := m.device.Listen(m.listenAddress(addr, qualifier), verbs.ListenOptions{})
	if err != nil {
		return nil, err
	}
	ln := m.newListener(qualifier, inner.Addr(), inner.Close)
	ln.serve(func() error {
		r, err := inner.Next(ln.ctx)
		if err != nil {
			return err
		}
		if peer := peerOf(r.Info()); m.device.Capabilities().Datagrams && wire.HasDatagramMark(peer.PrivateData) {
			ln.greet(peer.Local, peer.Remote, func(ctx context.Context) (line, error) { return m.acceptLine(ctx, r) })
		} else {
			m.counters.received(wire.Request)
			ln.offer(&cmaRequest{base: &m.base, inner: r, peer: peer})
		}
		return nil
	})
	return ln, nil
}

// acceptLine is the other end of introduce's connection.
func (m *cma) acceptLine(ctx context.Context, r *verbs.ConnRequest) (line, error) {
	l, err := newQPLine(m.device)
	if err != nil {
		refuse(r)
		return nil, err
	}
	if err := r.Accept(ctx, l.qp, verbs.ConnOptions{PrivateData: []byte(wire.DatagramMark)}); err != nil {
		refuse(r)
		l.close()
		return nil, err
	}
	return l, nil
}

// refuse rejects a request without a program's header, unless it has been answered. A failure means that the
// client has gone.
func refuse(r *verbs.ConnRequest) { _ = r.Reject(nil) }

// A cmaRequest is the Request of a reliable queue pair.
type cmaRequest struct {
	*base
	answer
	inner *verbs.ConnRequest
	peer  Peer
}

func (r *cmaRequest) Peer() Peer { return r.peer.clone() }

func (r *cmaRequest) Accept(ctx context.Context, qp *verbs.QP, privateData []byte) (Connection, error) {
	if !r.claim() {
		return nil, errAnswered
	}
	err := errors.Join(checkType(qp, r.peer), r.checkPrivate(privateData))
	if err == nil {
		err = r.inner.Accept(ctx, qp, verbs.ConnOptions{PrivateData: privateData})
	}
	if err != nil {
		refuse(r.inner)
		return nil, err
	}
	r.counters.sent(wire.Reply)
	r.counters.add("cm_passive_est")
	return &cmaConnection{acquaintance{r.peer}, qp, r.counters}, nil
}

func (r *cmaRequest) Reject(privateData []byte) error {
	if !r.claim() {
		return errAnswered
	}
	if err := r.checkPrivate(privateData); err != nil {
		refuse(r.inner)
		return err
	}
	r.counters.sent(wire.Reject)
	return r.inner.Reject(append([]byte(wire.RejectionHeader), privateData...))
}

func (r *cmaRequest) Refuse() {
	if r.claim() {
		r.counters.sent(wire.Refuse)
		refuse(r.inner)
	}
}

// A cmaConnection is the Connection of a reliable queue pair, whose own events report its end.
type cmaConnection struct {
	acquaintance
	qp       *verbs.QP
	counters *counters
}

func (c *cmaConnection) Close(ctx context.Context) error {
	if c.qp.Err() == nil {
		c.counters.sent(wire.Disconnect)
	}
	return c.qp.Disconnect(ctx)
}
