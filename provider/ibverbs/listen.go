package ibverbs

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"syscall"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/ibv"
	"github.com/darter-rdma/darter/verbs"
)

// portTries is how often a free port is chosen again because TCP, which siw shares, has it in use.
const portTries = 16

// A listener takes every request from the kernel at once, which would turn down those beyond its backlog.
type listener struct {
	device  *device
	doors   []*endpoint
	addr    netip.AddrPort
	waiting chan *request
	closing chan struct{}

	mu     sync.Mutex // orders admit and Close
	closed bool
}

func (d *device) Listen(address string, options verbs.ListenOptions) (driver.Listener, error) {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	hosts, port, err := parseAddress(ctx, address)
	if err != nil {
		return nil, err
	}
	everywhere := len(hosts) == 0 || hosts[0] == netip.IPv6Unspecified()
	if everywhere {
		hosts = []netip.Addr{netip.IPv4Unspecified()}
	}
	l := &listener{device: d, waiting: make(chan *request, maxBacklog), closing: make(chan struct{})}
	for try := 1; ; try++ {
		err = l.open(netip.AddrPortFrom(hosts[0], port), options.Type)
		if port != 0 || try == portTries || !errors.Is(err, verbs.ErrInUse) {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	l.addr = l.doors[0].id.LocalAddr()
	if everywhere {
		// iWARP adapters take one family at a time, and IPv6 may be off.
		both := netip.AddrPortFrom(netip.IPv6Unspecified(), l.addr.Port())
		if err := l.open(both, options.Type); err == nil {
			l.addr = both
		} else {
			d.log.Debug("not listening on IPv6", "error", err)
		}
	}
	return l, nil
}

func (l *listener) open(address netip.AddrPort, service verbs.QPType) error {
	d := l.device
	e, err := d.newEndpoint(service)
	if err != nil {
		return err
	}
	e.listener.Store(l)
	if err = e.id.KeepToFamily(); err == nil {
		err = e.id.Bind(address)
	}
	if err == nil && !address.Addr().IsUnspecified() && !e.onAdapter() {
		err = syscall.ENODEV
	}
	if err == nil {
		err = e.id.Listen(maxBacklog)
	}
	if err == nil {
		l.doors = append(l.doors, e)
		return nil
	}
	e.close()
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return fmt.Errorf("the address is %w by another listener; choose another port, or port 0", verbs.ErrInUse)
	case errors.Is(err, syscall.ENODEV), errors.Is(err, syscall.EADDRNOTAVAIL):
		return fmt.Errorf("%w: %v isn't an address of %s; give one of its interface (rdma link names it), or no host",
			verbs.ErrInvalid, address.Addr(), d.name)
	case errors.Is(err, syscall.EACCES) && address.Port() != 0 && address.Port() < 1024:
		return fmt.Errorf("listen at port %d: %w; choose one from 1024 on", address.Port(), err)
	}
	return d.explain("listen", err)
}

// admit queues a request, and reports whether it could.
func (l *listener) admit(e *endpoint, event ibv.CMEvent) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return false
	}
	if !e.onAdapter() {
		l.device.log.Warn("refused a request that came through another adapter; open that one to serve it",
			"peer", e.id.RemoteAddr(), "through", e.adapter())
		return false
	}
	select {
	case l.waiting <- &request{device: l.device, endpoint: e, info: l.device.infoOf(e, event)}:
		return true
	default:
		return false
	}
}

func (l *listener) Addr() netip.AddrPort { return l.addr }

func (l *listener) Next(ctx context.Context) (driver.ConnRequest, error) {
	select {
	case r := <-l.waiting:
		return r, nil
	case <-l.closing:
		return nil, verbs.ErrClosed
	case <-l.device.lost:
		return nil, l.device.errFatal()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *listener) Close() error {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	close(l.closing)
	for _, e := range l.doors {
		e.close()
	}
	for {
		select {
		case r := <-l.waiting:
			r.endpoint.refuse()
		default:
			return nil
		}
	}
}

type request struct {
	device   *device
	endpoint *endpoint
	info     verbs.ConnInfo
}

var errClientGone = fmt.Errorf("%w: the client gave up before it was answered", verbs.ErrDisconnected)

func (r *request) Info() verbs.ConnInfo {
	info := r.info
	info.PrivateData = append([]byte(nil), info.PrivateData...)
	return info
}

func (r *request) Accept(ctx context.Context, accepting driver.QP, options verbs.ConnOptions) error {
	d, e, q := r.device, r.endpoint, accepting.(*qp)
	if q.datagram {
		return r.announce(q, options)
	}
	err := d.checkRoute(e)
	var offer ibv.Offer
	if err == nil {
		offer, err = q.beginHandshake(ctx, options)
	}
	if err != nil {
		e.close()
		return err
	}
	offer.MaxReads = uint8(d.readsWith(int(offer.MaxReads), r.info))
	if err = q.ready(e, r.info); err == nil {
		if err = e.id.Accept(offer); err != nil {
			err = fmt.Errorf("%w (%w)", errClientGone, err)
		}
	}
	var event ibv.CMEvent
	if err == nil {
		event, err = e.await(ctx)
	}
	// A disconnection can overtake the client's confirmation.
	if err == nil && event.Type != ibv.CMEstablished && event.Type != ibv.CMDisconnected {
		err = errClientGone
	}
	if err != nil {
		q.failHandshake(e)
		return err
	}
	q.finishHandshake(e, r.info, false)
	return nil
}

func (r *request) Reject(privateData []byte) error {
	defer r.endpoint.close()
	// It fails only if the client has given up, which comes to the same.
	_ = r.endpoint.id.Reject(privateData)
	return nil
}
