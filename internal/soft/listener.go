package soft

import (
	"container/list"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/verbs"
)

const (
	// maxGreetings is how many clients can be stating their request at once.
	maxGreetings = 256
	// crowdedTimeout is the time that the slowest of them has left when another
	// needs its place.
	crowdedTimeout = 100 * time.Millisecond
	// acceptRetry is the pause after a failure to accept, such as for want of
	// descriptors. Clients wait in the kernel's backlog meanwhile.
	acceptRetry = 20 * time.Millisecond
)

// A Greeter reads a client's request from conn, which then belongs to the request.
// It is called from many goroutines.
type Greeter func(conn net.Conn) (driver.ConnRequest, error)

// A Listener implements driver.Listener on a stream listener. Each client is
// greeted in a goroutine of its own, so that a silent one holds up nobody.
type Listener struct {
	inner   net.Listener
	addr    netip.AddrPort
	greet   Greeter
	timeout time.Duration
	log     *slog.Logger

	ready  chan greeted
	places chan struct{} // one token for each client that isn't yet in ready
	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup

	mu       sync.Mutex
	greeting list.List // of *greeting, oldest first
}

type greeted struct {
	conn    net.Conn
	request driver.ConnRequest
}

type greeting struct {
	conn  net.Conn
	since time.Time
}

// NewListener takes over inner, and starts to accept from it.
func (d *Device) NewListener(inner net.Listener, addr netip.AddrPort, options verbs.ListenOptions, greet Greeter) *Listener {
	ln := &Listener{
		inner: inner, addr: addr, greet: greet, timeout: options.HandshakeTimeout, log: d.Logger(),
		ready: make(chan greeted, options.Backlog), places: make(chan struct{}, maxGreetings),
	}
	ln.ctx, ln.cancel = context.WithCancel(context.Background())
	ln.tasks.Go(ln.accept)
	return ln
}

func (ln *Listener) accept() {
	for ln.takePlace() {
		conn, err := ln.inner.Accept()
		if err == nil {
			ln.tasks.Go(func() { ln.admit(conn) })
			continue
		}
		<-ln.places
		if ln.ctx.Err() != nil {
			return
		}
		ln.log.Warn("accept failed", "address", ln.addr, "error", err)
		select {
		case <-time.After(acceptRetry):
		case <-ln.ctx.Done():
		}
	}
}

// takePlace waits until there is room for another client, or the listener closes.
func (ln *Listener) takePlace() bool {
	for {
		var crowded <-chan time.Time
		if len(ln.places) == cap(ln.places) {
			crowded = ln.hurryOldest()
		}
		select {
		case ln.places <- struct{}{}:
			return true
		case <-crowded:
		case <-ln.ctx.Done():
			return false
		}
	}
}

// hurryOldest shortens the deadline of the client that has been silent longest.
// If there is none yet, it returns a channel that says when to look again.
func (ln *Listener) hurryOldest() <-chan time.Time {
	ln.mu.Lock()
	defer ln.mu.Unlock()
	if oldest := ln.greeting.Front(); oldest != nil {
		g := oldest.Value.(*greeting)
		_ = g.conn.SetDeadline(g.since.Add(min(crowdedTimeout, ln.timeout))) // a closed one is leaving anyway
		return nil
	}
	return time.After(crowdedTimeout)
}

func (ln *Listener) admit(conn net.Conn) {
	defer func() { <-ln.places }()
	g := &greeting{conn, time.Now()}
	var request driver.ConnRequest
	err := Exchange(ln.ctx, conn, func() error {
		if err := conn.SetDeadline(g.since.Add(ln.timeout)); err != nil {
			return err
		}
		ln.mu.Lock()
		entry := ln.greeting.PushBack(g)
		ln.mu.Unlock()
		var err error
		request, err = ln.greet(conn)
		ln.mu.Lock()
		ln.greeting.Remove(entry)
		ln.mu.Unlock()
		return errors.Join(err, conn.SetDeadline(time.Time{}))
	})
	if err != nil {
		ln.log.Info("client dropped", "address", ln.addr, "client", conn.RemoteAddr(), "error", err)
		return
	}
	select {
	case ln.ready <- greeted{conn, request}:
	case <-ln.ctx.Done():
		_ = conn.Close() // the client sees a refusal
	}
}

// Addr implements driver.Listener.
func (ln *Listener) Addr() netip.AddrPort { return ln.addr }

// Next implements driver.Listener.
func (ln *Listener) Next(ctx context.Context) (driver.ConnRequest, error) {
	select {
	case client := <-ln.ready:
		return client.request, nil
	case <-ln.ctx.Done():
		return nil, verbs.ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Close implements driver.Listener.
func (ln *Listener) Close() error {
	ln.cancel()
	err := ln.inner.Close()
	ln.tasks.Wait()
	for {
		select {
		case client := <-ln.ready:
			_ = client.conn.Close() // as in admit
		default:
			return err
		}
	}
}
