package datcm

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"github.com/darter-rdma/darter/verbs"
)

const (
	// backlog is how many requests can wait for Next. Further clients are held back, not lost.
	backlog = 1024
	// maxGreetings is how many clients can be stating their request at once.
	maxGreetings = 1024
	// handshakeTimeout is how long a client has to state its request, and to confirm an acceptance.
	handshakeTimeout = 10 * time.Second
	// crowdedTimeout is how long it has for the first, at most, while another needs its place.
	crowdedTimeout = 500 * time.Millisecond
	// acceptRetry is the pause after a failure to take a client, such as for want of descriptors.
	acceptRetry = 20 * time.Millisecond
)

// A listener implements Listener for every method. The method feeds it.
type listener struct {
	*base
	qualifier uint64
	port      uint16
	ready     chan Request
	places    chan struct{} // a token for each client that is being greeted, or waits for room in ready

	ctx    context.Context // ends at Close
	cancel context.CancelFunc
	tasks  sync.WaitGroup
	close  func() error

	mu        sync.Mutex
	greetings map[*greeting]struct{}
}

type greeting struct {
	since  time.Time
	cancel context.CancelFunc
}

// newListener returns one for a port that is bound. Close calls release, after which only the listener's own
// tasks may add to ready.
func (b *base) newListener(qualifier uint64, bound netip.AddrPort, release func() error) *listener {
	ln := &listener{
		base: b, qualifier: cmp.Or(qualifier, uint64(bound.Port())), port: bound.Port(),
		ready: make(chan Request, backlog), places: make(chan struct{}, maxGreetings), greetings: make(map[*greeting]struct{}),
	}
	ln.ctx, ln.cancel = context.WithCancel(context.Background())
	ln.close = sync.OnceValue(func() error {
		ln.cancel()
		defer ln.refuseRest()
		return release()
	})
	b.counters.add("cm_listen")
	return ln
}

func (ln *listener) Qualifier() uint64 { return ln.qualifier }

func (ln *listener) Close() error { return ln.close() }

func (ln *listener) refuseRest() {
	ln.tasks.Wait()
	var refusals sync.WaitGroup // each may wait a little for a frozen client
	defer refusals.Wait()
	for {
		select {
		case r := <-ln.ready:
			refusals.Go(r.Refuse)
		default:
			return
		}
	}
}

func (ln *listener) Next(ctx context.Context) (Request, error) {
	select {
	case r := <-ln.ready:
		return r, nil
	case <-ln.ctx.Done():
		return nil, fmt.Errorf("the listener: %w", verbs.ErrClosed)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// serve calls take, which waits for a client and deals with it, until the listener is closed.
func (ln *listener) serve(take func() error) {
	ln.tasks.Go(func() {
		for ln.ctx.Err() == nil {
			if err := take(); err != nil && ln.ctx.Err() == nil {
				ln.log.Warn("accept failed", "qualifier", ln.qualifier, "error", err)
				select {
				case <-time.After(acceptRetry):
				case <-ln.ctx.Done():
				}
			}
		}
	})
}

// offer waits until a request has room.
func (ln *listener) offer(r Request) {
	select {
	case ln.ready <- r:
	case <-ln.ctx.Done():
		r.Refuse()
	}
}

// greet waits for a place, and then has a goroutine open a client's line and hear its request, so that a silent
// one holds up nobody. It always calls open, if need be with a context that has ended.
func (ln *listener) greet(local, remote netip.AddrPort, open func(context.Context) (line, error)) {
	placed := ln.takePlace()
	ctx, cancel := context.WithTimeout(ln.ctx, handshakeTimeout)
	g := &greeting{time.Now(), cancel}
	ln.mu.Lock()
	ln.greetings[g] = struct{}{}
	ln.mu.Unlock()
	ln.tasks.Go(func() {
		var r Request
		l, err := open(ctx)
		if err == nil {
			r, err = ln.hear(ctx, l, Peer{Local: local, Remote: remote})
		}
		ln.mu.Lock()
		delete(ln.greetings, g)
		ln.mu.Unlock()
		if cancel(); err == nil {
			ln.offer(r)
		} else {
			ln.counters.add("cm_err_unexpected")
			ln.log.Info("client dropped", "qualifier", ln.qualifier, "client", remote, "error", err)
		}
		if placed {
			<-ln.places
		}
	})
}

// takePlace waits until there is room for another client. It reports false if the listener closes first.
func (ln *listener) takePlace() bool {
	for {
		select {
		case ln.places <- struct{}{}:
			return true
		case <-ln.ctx.Done():
			return false
		case <-time.After(crowdedTimeout / 4):
			ln.dropSilent()
		}
	}
}

func (ln *listener) dropSilent() {
	ln.mu.Lock()
	defer ln.mu.Unlock()
	for g := range ln.greetings {
		if time.Since(g.since) > crowdedTimeout {
			g.cancel()
		}
	}
}
