package emulated

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"github.com/darter-rdma/darter/internal/driver"
	wire "github.com/darter-rdma/darter/internal/wire/mux"
	"github.com/darter-rdma/darter/verbs"
)

// maxSilent is how many clients can have been invited beyond the backlog.
const maxSilent = 256

// A listener implements driver.Listener. Each client has a goroutine from its invitation until Next returns it.
type listener struct {
	device   *device
	inner    *verbs.Listener
	patience time.Duration
	ready    chan *connRequest
	places   chan struct{}

	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup
}

func (d *device) Listen(address string, options verbs.ListenOptions) (driver.Listener, error) {
	options.Type, options.Backlog = verbs.Datagram, min(options.Backlog, d.over.Limits().Backlog)
	inner, err := d.over.Listen(address, options)
	if err != nil {
		return nil, err
	}
	ln := &listener{
		device: d, inner: inner, patience: options.HandshakeTimeout,
		ready: make(chan *connRequest), places: make(chan struct{}, options.Backlog+maxSilent),
	}
	ln.ctx, ln.cancel = context.WithCancel(context.Background())
	ln.tasks.Go(ln.accept)
	return ln, nil
}

func (ln *listener) accept() {
	for {
		select {
		case ln.places <- struct{}{}:
		case <-ln.ctx.Done():
			return
		}
		inquiry, err := ln.inner.Next(ln.ctx)
		if err != nil {
			if ln.ctx.Err() == nil {
				ln.device.Logger().Error("no longer accepting", "address", ln.Addr(), "error", err)
			}
			return
		}
		ln.tasks.Go(func() {
			defer func() { <-ln.places }()
			s := ln.device.port.newSession(randomID())
			if err := ln.admit(s, inquiry); err != nil {
				s.close()
				ln.device.Logger().Log(ln.ctx, slog.LevelInfo, "client dropped", "address", ln.Addr(), "client", inquiry.Info().RemoteAddr, "error", err)
			}
		})
	}
}

// admit invites a client, and hands its request to Next.
func (ln *listener) admit(s *session, inquiry *verbs.ConnRequest) error {
	ends, lane := inquiry.Info(), ln.device.port.nextLane()
	defer func() { _ = inquiry.Reject(nil) }() // unless it has been answered; the client is gone either way
	if !wire.IsInquiry(ends.PrivateData) {
		return wire.ErrVersion
	}
	ctx, cancel := context.WithTimeoutCause(ln.ctx, ln.patience, verbs.ErrTimeout)
	defer cancel()
	invitation := wire.Invitation{ID: s.ends.Own, Client: ends.RemoteAddr, Listener: ends.LocalAddr}
	if err := inquiry.Accept(ctx, lane.qp, verbs.ConnOptions{PrivateData: invitation.Append(nil)}); err != nil {
		return err
	}
	var n notice
	for n.Kind != wire.Request {
		select {
		case n = <-s.notices:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	terms, err := wire.ParseTerms(n.payload)
	if err != nil {
		return err
	}
	r, err := lane.newRoute(n.path, n.qpn)
	if err != nil {
		return fmt.Errorf("find the way back: %w", err)
	}
	s.ends.Peer, s.ends.Path = n.From, r
	request := &connRequest{session: s, info: infoOf(terms), mtu: min(terms.MTU, r.to.AH.MTU())}
	request.info.LocalAddr, request.info.RemoteAddr = ends.LocalAddr, ends.RemoteAddr
	select {
	case ln.ready <- request:
		return nil
	case <-ln.ctx.Done():
		return verbs.ErrClosed
	}
}

func (ln *listener) Addr() netip.AddrPort { return ln.inner.Addr() }

func (ln *listener) Next(ctx context.Context) (driver.ConnRequest, error) {
	select {
	case request := <-ln.ready:
		return request, nil
	case <-ln.ctx.Done():
		return nil, verbs.ErrClosed
	case <-ln.device.port.failed:
		return nil, ln.device.port.failure.Load()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (ln *listener) Close() error {
	ln.cancel()
	err := ln.inner.Close()
	ln.tasks.Wait()
	return err
}

// A connRequest implements driver.ConnRequest.
type connRequest struct {
	session *session
	info    verbs.ConnInfo
	mtu     int
}

func (r *connRequest) Info() verbs.ConnInfo { return r.info }

// Reject answers once. If that is lost, the client learns that its request is gone, and makes another.
func (r *connRequest) Reject(privateData []byte) error {
	defer r.session.close()
	tell(&r.session.ends, wire.Reject, wire.Terms{MTU: r.mtu, Private: privateData}.Append(nil))
	return nil
}

// confirmWait is how long Accept waits for the client to confirm. A packet that is sent sooner may come
// before the client's queue pair is ready, and then costs a timeout, which is about as long.
const confirmWait = 4 * time.Millisecond

func (r *connRequest) Accept(_ context.Context, with driver.QP, options verbs.ConnOptions) error {
	q := with.(*qp)
	own, confirmed := q.terms(r.mtu, options), make(chan struct{})
	c := q.newConn(r.session, r.mtu, int(own.MaxPeerReads))
	c.acceptance, c.confirmed = own.Append(nil), confirmed
	if err := q.establish(c, r.info.MaxPeerReads, wire.Accept, c.acceptance); err != nil {
		r.session.close()
		return err
	}
	select {
	case <-confirmed:
	case <-time.After(confirmWait):
	}
	return nil
}
