//go:build linux

package roce

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/darter-rdma/darter/internal/cm"
	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

// A listener implements driver.Listener.
type listener struct {
	manager *manager
	port    *port
	addr    netip.AddrPort
	door    *door // nil if the device's own port serves
	managed cm.Listener[*session]
	ready   chan struct{} // has a token if a request may be waiting
	closed  chan struct{}
}

func (d *device) Listen(address string, options verbs.ListenOptions) (driver.Listener, error) {
	ln, err := d.listen(address, options)
	if err != nil {
		return nil, fmt.Errorf("listen on %q: %w", address, err)
	}
	return ln, nil
}

func (d *device) listen(address string, options verbs.ListenOptions) (*listener, error) {
	hosts, number, err := d.resolve(context.Background(), address)
	if err != nil {
		return nil, err
	}
	host := hosts[max(slices.IndexFunc(hosts, netip.Addr.Is4), 0)] // as package net chooses
	if own := d.canonical(d.options.Addr); own.IsValid() {
		if host = own; !slices.Contains(hosts, own) {
			return nil, errOnlyAddress(own)
		}
	}
	m := d.manager
	ln := &listener{manager: m, addr: netip.AddrPortFrom(host, number), ready: make(chan struct{}, 1), closed: make(chan struct{})}
	if ln.port, err = d.needPort(); err != nil {
		return nil, err
	}
	if err := ln.bind(); err != nil {
		return nil, err
	}
	ln.managed = cm.Listener[*session]{
		Addr: host, Service: portsFor(options.Type).At(ln.addr.Port()),
		Backlog: options.Backlog, Patience: options.HandshakeTimeout, Notify: ln.notify,
	}
	m.lock(ln.port)
	err = m.machine.Listen(&ln.managed)
	if m.unlock(); err != nil {
		return nil, errors.Join(soft.Classify(syscall.EADDRINUSE), ln.door.close())
	}
	if ln.port.number != ib.Port {
		d.Logger().Info("only Darter can connect, since the device lacks UDP port 4791", "address", ln.addr, "port", ln.port.number)
	}
	return ln, nil
}

// bind opens the door, unless the device's port will do.
func (ln *listener) bind() (err error) {
	addr := ln.addr
	if addr.Port() == ln.port.number { // the socket will show only whether the address is this host's
		if ln.door, err = ln.manager.openDoor(netip.AddrPortFrom(addr.Addr(), 0)); err == nil {
			ln.door, err = nil, ln.door.close()
		}
		return soft.Classify(err)
	}
	switch ln.door, err = ln.manager.openDoor(addr); {
	case err == nil:
		ln.addr = ln.door.addr
	case errors.Is(err, syscall.EACCES) && ln.port.number == ib.Port:
		err = nil
	case errors.Is(err, syscall.EACCES):
		return fmt.Errorf("%w: the port is privileged, and the device lacks UDP port %d; choose a port from 1024, or give the device an Options.Addr of its own",
			err, ib.Port)
	case errors.Is(err, syscall.EADDRINUSE):
		return fmt.Errorf("the UDP port is %w by another listener or socket; choose another port, or port 0", verbs.ErrInUse)
	}
	return soft.Classify(err)
}

func (ln *listener) notify() {
	select {
	case ln.ready <- struct{}{}:
	default:
	}
}

func (ln *listener) Addr() netip.AddrPort { return ln.addr }

func (ln *listener) Next(ctx context.Context) (driver.ConnRequest, error) {
	for {
		select {
		case <-ln.ready:
			if s := ln.next(); s != nil {
				return connRequest{s}, nil
			}
		case <-ln.closed:
			return nil, verbs.ErrClosed
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (ln *listener) next() (s *session) {
	ln.manager.lock(ln.port)
	defer ln.manager.unlock()
	if c := ln.managed.Next(); c != nil {
		s = ln.manager.newSession(ln.port)
		s.managed, c.Owner = c, s
	}
	if ln.managed.Waiting() > 0 {
		ln.notify()
	}
	return s
}

func (ln *listener) Close() error {
	m := ln.manager
	m.machine.Unlisten(m.lock(ln.port), &ln.managed)
	m.unlock()
	close(ln.closed)
	return ln.door.close()
}

// A connRequest implements driver.ConnRequest.
type connRequest struct{ *session }

func (r connRequest) Info() verbs.ConnInfo { return r.info() }

func (r connRequest) Reject(privateData []byte) error {
	now := r.manager.lock(r.port)
	defer r.manager.unlock()
	return r.manager.machine.Reject(now, r.managed, privateData)
}

// confirmWait is how long Accept waits for the client to confirm. A packet that is sent sooner may come
// before the client's queue pair is ready, and then costs a timeout, which is about as long.
const confirmWait = 4 * time.Millisecond

func (r connRequest) Accept(_ context.Context, with driver.QP, options verbs.ConnOptions) error {
	if r.ended() {
		return fmt.Errorf("%w: the client gave up before it was answered", verbs.ErrDisconnected)
	}
	if q, ok := with.(*datagramQP); ok {
		return r.name(q, options.PrivateData)
	}
	q := with.(*qp)
	own := termsOf(q, options)
	if err := r.establish(q, own, func(now time.Duration) {
		_ = r.manager.machine.Accept(now, r.managed, own) // if the request has just ended, so does the connection
	}); err != nil {
		return err
	}
	select {
	case <-r.answered:
	case <-time.After(confirmWait):
	}
	return nil
}
