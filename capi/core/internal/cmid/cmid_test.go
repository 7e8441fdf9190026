//go:build linux

package cmid

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/shm"
	"github.com/darter-rdma/darter/verbs"
)

// The tests in C cover each call. These cover what only the order of goroutines decides.

// tokens is a Bell.
type tokens chan struct{}

func (b tokens) Ring() { b <- struct{}{} }

func (b tokens) Retract() {
	select {
	case <-b:
	default:
	}
}

// A world is a listener on shared memory, with a channel for its side and one for its clients.
type world struct {
	t                *testing.T
	pd               *verbs.PD
	cq               *verbs.CQ
	clients, servers *Channel
	listener         *ID
	endings          sync.Map // of *verbs.QP to what Manage was given
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newWorld(t *testing.T) *world {
	device := must(shm.Open(shm.Options{}))
	m := New(Options{Loopback: device, Network: device, BindLoopback: true, Logger: slog.New(slog.DiscardHandler)})
	w := &world{t: t, pd: must(device.NewPD()), cq: must(device.NewCQ(verbs.CQOptions{}))}
	w.clients, w.servers = m.NewChannel(make(tokens, 1024)), m.NewChannel(make(tokens, 1024))
	w.listener = w.servers.NewID(verbs.Reliable)
	rig.Check(t, w.listener.Bind(netip.MustParseAddrPort("127.0.0.1:0")), w.listener.Listen(0))
	go func() {
		for event, err := device.NextEvent(context.Background()); err == nil; event, err = device.NextEvent(context.Background()) {
			if ended, ok := w.endings.Load(event.QP); ok {
				ended.(func())()
			}
		}
	}()
	// The device closes only if no request has been left unanswered.
	t.Cleanup(func() {
		rig.Check(t, w.listener.Close(), w.cq.Close(), w.pd.Close())
		rig.Eventually(t, "the device closes", func() bool { return device.Close() == nil })
	})
	return w
}

type managed struct {
	*world
	qp *verbs.QP
}

func (q managed) Verbs() *verbs.QP { return q.qp }

func (q managed) Manage(ended func()) error {
	q.endings.Store(q.qp, ended)
	return nil
}

func (w *world) newQP() managed { return managed{w, must(w.pd.NewQP(verbs.QPOptions{SendCQ: w.cq}))} }

func (w *world) next(c *Channel, want Kind) Event {
	w.t.Helper()
	for {
		select {
		case <-c.bell.(tokens):
		case <-rig.Context(w.t).Done():
			w.t.Fatalf("no event of kind %d", want)
		}
		event, _ := c.Take()
		if rig.Check(w.t, event.Owner().Acknowledge()); event.Kind == want {
			return event
		} else if event.Kind != TimewaitExit {
			w.t.Fatalf("got an event of kind %d, want %d", event.Kind, want)
		}
	}
}

// ask starts a client on a channel, and leaves it connecting.
func (w *world) ask(c *Channel) (*ID, managed) {
	id, qp := c.NewID(verbs.Reliable), w.newQP()
	rig.Check(w.t, id.ResolveAddr(netip.AddrPort{}, w.listener.View().Local), id.ResolveRoute())
	w.next(c, AddrResolved)
	w.next(c, RouteResolved)
	rig.Check(w.t, id.Connect(Offer{QP: qp}))
	return id, qp
}

func TestDisconnectedWaitsForAnAcceptance(t *testing.T) {
	w := newWorld(t)
	client, ours := w.ask(w.clients)
	server, theirs := w.next(w.servers, ConnectRequest).ID, w.newQP()
	rig.Check(t, server.Accept(Offer{QP: theirs}))
	w.next(w.servers, Established)

	server.mu.Lock()
	server.accepting++
	server.mu.Unlock()
	server.noteLoss(theirs.qp)
	if event, ok := w.servers.Take(); ok {
		t.Errorf("an event of kind %d has overtaken the acceptance", event.Kind)
	}
	server.mu.Lock()
	server.endAccept()
	server.mu.Unlock()
	w.next(w.servers, Disconnected)
	rig.Check(t, client.Close(), server.Close(), ours.qp.Close(), theirs.qp.Close())
}

func TestEndsAtAnyMoment(t *testing.T) {
	w := newWorld(t)
	for range 300 {
		client, ours := w.ask(w.clients)
		server, theirs := w.next(w.servers, ConnectRequest).ID, w.newQP()
		var all sync.WaitGroup
		for _, end := range []func() error{
			client.Close, ours.qp.Close, server.Close, theirs.qp.Close,
			func() error { _, _ = client.Disconnect(); return nil }, // each may come too early or too late
			func() error { _, _ = server.Disconnect(); return nil },
			func() error { _ = server.Accept(Offer{QP: theirs}); return nil },
		} {
			all.Go(func() {
				time.Sleep(rand.N(300 * time.Microsecond))
				if err := end(); err != nil && !errors.Is(err, verbs.ErrClosed) {
					t.Error(err)
				}
			})
		}
		all.Wait()
		for _, c := range []*Channel{w.clients, w.servers} {
			if event, ok := c.Take(); ok || len(c.bell.(tokens)) > 0 {
				t.Fatalf("a closed identifier has left %+v, and %d tokens", event, len(c.bell.(tokens)))
			}
		}
	}
}
