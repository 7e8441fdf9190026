package handshake

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

func awaitDrop(t *testing.T, d *dialing) {
	t.Helper()
	rig.Eventually(t, "the client is dropped", func() bool { return d.first.conn.QP.Err() != nil })
}

func TestSilentClientsAreDropped(t *testing.T) {
	client := newConfig(t)
	s := newServer(t, newConfig(t), limits{places: 4, patience: 500 * time.Millisecond, crowdedPatience: time.Hour})
	d := greeted(t, client, s)
	for _, words := range []string{"", "GET / HTTP/1.1\r\nHost: darter\r\n\r\n"} {
		conn, err := net.Dial("tcp", s.address)
		rig.Check(t, err)
		_, err = io.WriteString(conn, words)
		rig.Check(t, err, conn.SetDeadline(time.Now().Add(rig.Patience)))
		if _, err := io.ReadAll(conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("a client that says %q stays", words)
		}
		rig.Check(t, conn.Close())
	}
	awaitDrop(t, d)
	s.log.Await(t, verbs.ErrTimeout.Error())
}

func TestSilentClientsHoldUpNobody(t *testing.T) {
	const silent = 300
	client := newConfig(t)
	s := newServer(t, newConfig(t), limits{places: 100, patience: time.Hour, crowdedPatience: 200 * time.Millisecond})
	var first *dialing
	for i := range silent {
		conn, err := net.Dial("tcp", s.address)
		rig.Check(t, err)
		t.Cleanup(func() { rig.Check(t, conn.Close()) })
		if d := greeted(t, client, s); i == 0 {
			first = d
		}
	}
	s.connect(t, client, s.address)
	awaitDrop(t, first)
	s.log.Await(t, "another client needed its place")
}

func TestOnlyStrangersAreDisplaced(t *testing.T) {
	client := newConfig(t)
	s := newServer(t, newConfig(t), limits{places: 2, patience: time.Hour, crowdedPatience: 200 * time.Millisecond})
	known, stranger := offered(t, client, s), greeted(t, client, s)
	s.connect(t, client, s.address)
	awaitDrop(t, stranger)
	rig.Is(t, stranger.prove(rig.Context(t)), errDropped)
	_, err := joinBy(t, known)
	rig.Check(t, err)
}

func TestDisplacedDialerStartsAgain(t *testing.T) {
	client := newConfig(t)
	s := newServer(t, newConfig(t), limits{places: 1, patience: time.Hour, crowdedPatience: time.Hour})
	var once sync.Once
	relay := newRelay(t, s, func(chunk []byte) {
		if strings.Contains(string(chunk), "DRTR\x04") {
			once.Do(func() {
				s.lobby.mu.Lock()
				s.lobby.strangers.Front().Value.(*place).cancel(errDisplaced)
				s.lobby.mu.Unlock()
				for len(s.lobby.taken) > 0 {
					time.Sleep(time.Millisecond)
				}
			})
		}
	})
	s.connect(t, client, relay)
	s.log.Await(t, "another client needed its place")
}

func TestManyClientsAtOnce(t *testing.T) {
	eachTransport(t, func(t *testing.T, name string) {
		const clients = 300
		client := newConfig(t)
		client.Insist = name
		crowded := defaultLimits
		crowded.places = clients / 4
		s, ctx := newServer(t, newConfig(t), crowded), rig.Context(t)
		var dials sync.WaitGroup
		for range clients {
			dials.Go(func() {
				conn, err := Dial(ctx, client, s.address)
				if err == nil {
					err = conn.Close()
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
		dials.Wait()
		if len(s.conns) != clients {
			t.Errorf("%d of %d clients were served", len(s.conns), clients)
		}
	})
}

func TestServeHoldsItsPlace(t *testing.T) {
	eachTransport(t, func(t *testing.T, name string) {
		const places, clients = 2, 3
		client := newConfig(t)
		client.Insist = name
		var entered, left atomic.Int32
		ln, err := listen(newConfig(t), loopback, func(ctx context.Context, conn *Conn) {
			entered.Add(1)
			<-ctx.Done()
			if err := conn.Close(); err != nil {
				t.Error(err)
			}
			left.Add(1)
		}, limits{places: places, patience: time.Hour, crowdedPatience: time.Hour})
		rig.Check(t, err)
		ctx, results := rig.Context(t), make(chan error, clients)
		for range clients {
			go func() {
				_, err := Dial(ctx, client, ln.Addr().String())
				results <- err
			}()
		}
		rig.Eventually(t, "the places are taken", func() bool { return entered.Load() == places })
		time.Sleep(20 * time.Millisecond) // for a client too many to show
		if entered.Load() != places || len(results) > 0 {
			t.Errorf("%d clients are being served, and %d dials have returned unconfirmed", entered.Load(), len(results))
		}
		rig.Check(t, ln.Close(), ln.Close())
		if left.Load() != entered.Load() {
			t.Error("Close didn't wait for serve")
		}
		for range clients {
			rig.Is(t, <-results, verbs.ErrRefused)
		}
	})
}

func TestCloseDropsHandshakes(t *testing.T) {
	client, s := newConfig(t), newServer(t, newConfig(t), limits{places: 4, patience: time.Hour})
	stranger, known := greeted(t, client, s), offered(t, client, s)
	_, err := joinBy(t, known)
	rig.Check(t, err, s.Close())
	awaitDrop(t, stranger)
	awaitDrop(t, known)
}

// A dial is cut off later and later, until some get through.
func TestCancelledDialsLeakNothing(t *testing.T) {
	eachTransport(t, func(t *testing.T, name string) {
		client, host := newConfig(t), newConfig(t)
		client.Insist = name
		goroutines := runtime.NumGoroutine()
		s := newServer(t, host, defaultLimits)
		for delay, through := time.Duration(0), 0; through < 10; delay += 10*time.Microsecond + delay/50 {
			ctx, cancel := context.WithTimeout(t.Context(), delay)
			conn, err := Dial(ctx, client, s.address)
			cancel()
			if err == nil {
				through++
				rig.Check(t, conn.Close())
			} else if !errors.Is(err, context.DeadlineExceeded) || delay > rig.Patience {
				t.Fatal(err)
			}
		}
		rig.Eventually(t, "the listener is empty", func() bool { return len(s.lobby.taken) == 0 })
		rig.Check(t, s.Close())
		if n := len(s.doors[0].invited); n > 0 {
			t.Errorf("%d invitations are left", n)
		}
		for len(s.conns) > 0 {
			rig.Check(t, (<-s.conns).Close())
		}
		rig.Eventually(t, "the goroutines have ended", func() bool { return runtime.NumGoroutine() <= goroutines })
	})
}

// The peer seems to be on this host, but only its port is forwarded to here.
func TestForwardedPort(t *testing.T) {
	client, s := newConfig(t), newServer(t, newConfig(t), defaultLimits)
	relay := newRelay(t, s, func([]byte) {})
	if offered(t, client, s).translated() || !offered(t, client, &server{address: relay}).translated() {
		t.Error("a forwarded connection isn't told from a direct one")
	}
	rig.Check(t, s.doors[0].listener.Close())
	dialed, accepted := s.connect(t, client, relay)
	wantChoice(t, dialed, "iwarp", "shm: the listener doesn't answer on it")
	talk(t, dialed, accepted)
}

// Neither end may try a transport that doesn't lead to the other. Nothing is sent to far.
func TestPeerOutOfReach(t *testing.T) {
	far := netip.MustParseAddrPort("203.0.113.7:7471")
	client, s := newConfig(t), newServer(t, newConfig(t), defaultLimits)
	d := offered(t, client, s)
	d.info.RemoteAddr = far
	if _, reason := d.try(rig.Context(t), client.Transports[0]); reason != "it doesn't reach from the dialer to 203.0.113.7" {
		t.Errorf("the dialer's reason is %q", reason)
	}

	listener, err := client.Transports[0].Device.Listen(":0", verbs.ListenOptions{})
	rig.Check(t, err)
	wide := &door{config: client, transport: client.Transports[0], listener: listener}
	defer func() { rig.Check(t, wide.close()) }()
	if route := wide.route(s.Listener, far.Addr()); route.Obstacle != "it doesn't reach from the listener to 203.0.113.7" {
		t.Errorf("a far dialer is offered %+v", route)
	}
	if route := wide.route(s.Listener, s.Addr().Addr()); route.Obstacle != "" || !route.Address.Addr().IsLoopback() {
		t.Errorf("a near dialer is offered %+v", route)
	}
}
