package handshake

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/provider/shm"
	"github.com/darter-rdma/darter/verbs"
)

const loopback = "127.0.0.1:0"

// newTransport opens a device. Closing it at the end of the test fails if anything leaked.
func newTransport(t testing.TB, name string, open func() (*verbs.Device, error)) *Transport {
	device, err := open()
	rig.Check(t, err)
	pd, err := device.NewPD()
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, pd.Close(), device.Close()) })
	return &Transport{Name: name, Device: device, PD: pd}
}

func openSHM() (*verbs.Device, error)   { return shm.Open(shm.Options{}) }
func openIWARP() (*verbs.Device, error) { return iwarp.Open(iwarp.Options{}) }

// newConfig returns a node with a secret, shared memory and iWARP.
func newConfig(t testing.TB) *Config {
	if runtime.GOOS != "linux" {
		t.Skip("the providers need Linux")
	}
	return &Config{
		Transports: []*Transport{newTransport(t, "shm", openSHM), newTransport(t, "iwarp", openIWARP)},
		Secret:     []byte("what both ends know"),
		QP:         verbs.QPOptions{SendDepth: 4, RecvDepth: 1},
		Timeout:    time.Minute,
	}
}

func eachTransport(t *testing.T, test func(t *testing.T, name string)) {
	for _, name := range []string{"shm", "iwarp"} {
		t.Run(name, func(t *testing.T) { test(t, name) })
	}
}

// A server confirms every client, and keeps the connections until the end of the test.
type server struct {
	*Listener
	address string
	conns   chan *Conn
	log     rig.Log
}

func newServer(t testing.TB, config *Config, limits limits) *server {
	return newServerAt(t, config, loopback, limits)
}

func newServerAt(t testing.TB, config *Config, address string, limits limits) *server {
	s := &server{conns: make(chan *Conn, 1024)}
	config.Logger = slog.New(slog.NewTextHandler(&s.log, nil))
	var err error
	s.Listener, err = listen(config, address, func(_ context.Context, conn *Conn) {
		s.conns <- conn
		if err := conn.Confirm(); err != nil {
			t.Error(err)
		}
	}, limits)
	rig.Check(t, err)
	s.address = s.Addr().String()
	t.Cleanup(func() {
		rig.Check(t, s.Close())
		for len(s.conns) > 0 {
			rig.Check(t, (<-s.conns).Close())
		}
	})
	return s
}

// connect returns both ends of a new connection.
func (s *server) connect(t *testing.T, config *Config, address string) (dialed, accepted *Conn) {
	t.Helper()
	dialed, err := Dial(rig.Context(t), config, address)
	rig.Check(t, err)
	accepted = <-s.conns
	t.Cleanup(func() { rig.Check(t, dialed.Close(), accepted.Close()) })
	if dialed.Transport.Name != accepted.Transport.Name || !slices.Equal(dialed.Skipped, accepted.Skipped) {
		t.Fatalf("the dialer has %s after %q, but the listener %s after %q",
			dialed.Transport.Name, dialed.Skipped, accepted.Transport.Name, accepted.Skipped)
	}
	return dialed, accepted
}

// wantChoice checks a connection's transport, and the start of each "name: reason" skipped.
func wantChoice(t *testing.T, conn *Conn, name string, skipped ...string) {
	t.Helper()
	if conn.Transport.Name != name || !slices.EqualFunc(conn.Skipped, skipped, func(s Skip, want string) bool {
		return strings.HasPrefix(s.Transport+": "+s.Reason, want)
	}) {
		t.Fatalf("took %s after %q, want %s after %q", conn.Transport.Name, conn.Skipped, name, skipped)
	}
}

func register(t *testing.T, transport *Transport, b []byte) *verbs.MR {
	mr, err := transport.PD.Register(b, verbs.MROptions{Access: verbs.LocalWrite | verbs.RemoteRead | verbs.RemoteWrite})
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, mr.Close()) })
	return mr
}

func next(t *testing.T, conn *Conn) verbs.Completion {
	var done [1]verbs.Completion
	_, err := conn.CQ.Wait(rig.Context(t), done[:])
	rig.Check(t, err)
	return done[0]
}

// talk writes and sends one way. It fails if the handshake left a receive, a completion or
// a message behind, or withheld the remote rights.
func talk(t *testing.T, from, to *Conn) {
	t.Helper()
	inbox := register(t, to.Transport, make([]byte, 8))
	_, err := to.QP.PostRecv([]verbs.RecvRequest{{ID: 1, Local: []verbs.Piece{inbox.Slice(4, 4)}}})
	rig.Check(t, err)
	_, err = from.QP.PostSend([]verbs.SendRequest{
		{Op: verbs.OpWrite, Flags: verbs.Unsignalled, Inline: []byte("put,"), Remote: inbox.Remote(0)},
		{ID: 2, Inline: []byte("sent")},
	})
	rig.Check(t, err)
	received, sent := next(t, to), next(t, from)
	if received.ID != 1 || sent.ID != 2 || sent.Status != verbs.StatusSuccess || string(inbox.Bytes()) != "put,sent" {
		t.Fatalf("sent %+v, received %+v and %q", sent, received, inbox.Bytes())
	}
}

func TestHandOver(t *testing.T) {
	eachTransport(t, func(t *testing.T, name string) {
		client, host := newConfig(t), newConfig(t)
		client.Insist = name
		client.Terms, host.Terms = Terms{1, 2, 3, true, 7}, Terms{4, 5, 6, true, 8}
		s := newServer(t, host, defaultLimits)
		dialed, accepted := s.connect(t, client, s.address)
		if dialed.Transport.Name != name || dialed.Peer != host.Terms || accepted.Peer != client.Terms {
			t.Errorf("the dialer has %+v, and the listener %+v", dialed, accepted)
		}
		if dialed.Remote != s.Addr() || accepted.Local != s.Addr() || dialed.Local != accepted.Remote || dialed.Local.Port() == 0 {
			t.Errorf("the dialer sees %v to %v, and the listener %v to %v", dialed.Local, dialed.Remote, accepted.Remote, accepted.Local)
		}
		for _, conn := range []*Conn{dialed, accepted} {
			if conn.QP.Query().Timeout != time.Minute || conn.QP.Options().SendDepth != 4 {
				t.Errorf("the queue pair has %+v and %+v", conn.QP.Query(), conn.QP.Options())
			}
		}
		rig.Check(t, s.Close())
		for _, transport := range slices.Concat(client.Transports, host.Transports) {
			if transport.Name != name {
				rig.Check(t, transport.PD.Close(), transport.Device.Close())
			} else if err := transport.PD.Close(); err == nil || strings.Contains(err.Error(), "memory region") {
				t.Errorf("the connection alone should hold the domain: %v", err)
			}
		}
		talk(t, dialed, accepted)
		talk(t, accepted, dialed)
	})
}

func TestOffloadNeedsBothEnds(t *testing.T) {
	for _, wishes := range [][2]bool{{true, true}, {true, false}, {false, true}} {
		client, host := newConfig(t), newConfig(t)
		client.Terms.Offload, host.Terms.Offload = wishes[0], wishes[1]
		s := newServer(t, host, defaultLimits)
		dialed, accepted := s.connect(t, client, s.address)
		if want := wishes[0] && wishes[1]; dialed.Offload != want || accepted.Offload != want {
			t.Errorf("with wishes %v, offload is %v and %v", wishes, dialed.Offload, accepted.Offload)
		}
	}
}

func TestChoice(t *testing.T) {
	insist := func(name string) func(*testing.T, *Config) { return func(_ *testing.T, c *Config) { c.Insist = name } }
	usual := func(*testing.T, *Config) {}
	confidential := func(_ *testing.T, c *Config) { c.Confidential = true }
	lacking := func(_ *testing.T, c *Config) { c.Transports = c.Transports[1:] }
	faulty := func(_ *testing.T, c *Config) { c.Transports[0] = &Transport{Name: "shm", Err: errors.New("no memfd")} }
	deaf := func(t *testing.T, c *Config) {
		rig.Check(t, c.Transports[0].PD.Close(), c.Transports[0].Device.Close())
	}
	withAdapter := func(t *testing.T, c *Config) {
		c.Transports = []*Transport{c.Transports[0], newTransport(t, "adapter", openIWARP), c.Transports[1]}
	}
	inReserve := func(t *testing.T, c *Config) {
		reserve := &Transport{Name: "adapter"}
		awake := newTransport(t, "adapter", openIWARP)
		reserve.Wake = sync.OnceValue(func() error { reserve.Device, reserve.PD = awake.Device, awake.PD; return nil })
		c.Transports = []*Transport{reserve, c.Transports[1]}
	}
	sound := func(t *testing.T, c *Config) {
		c.Transports[0] = &Transport{Name: "adapter", Wake: func() error { t.Error("it was woken"); return nil }}
	}
	unwaking := func(_ *testing.T, c *Config) {
		c.Transports[0] = &Transport{Name: "adapter", Wake: func() error { return errors.New("no descriptor") }}
	}
	both := func(a, b func(*testing.T, *Config)) func(*testing.T, *Config) {
		return func(t *testing.T, c *Config) { a(t, c); b(t, c) }
	}
	for _, c := range []struct {
		name         string
		client, host func(*testing.T, *Config)
		want         string // empty for none
		skipped      []string
	}{
		{"best", usual, usual, "shm", nil},
		{"confidential", confidential, confidential, "shm", nil},
		{"listener insists on the best", usual, insist("shm"), "shm", nil},
		{"dialer insists", insist("iwarp"), usual, "iwarp", []string{"shm: the dialer insists on iwarp"}},
		{"listener insists", usual, insist("iwarp"), "iwarp", []string{"shm: the listener insists on iwarp"}},
		{"dialer lacks", lacking, usual, "iwarp", []string{"shm: the dialer doesn't have it"}},
		{"listener lacks", usual, lacking, "iwarp", []string{"shm: the listener doesn't have it"}},
		{"dialer's is faulty", faulty, usual, "iwarp", []string{"shm: the dialer can't use it: no memfd"}},
		{"listener's is faulty", usual, faulty, "iwarp", []string{"shm: the listener can't use it: no memfd"}},
		{"listener can't listen", usual, deaf, "iwarp", []string{"shm: the listener can't listen on it"}},
		{"dialer can't look", deaf, usual, "iwarp", []string{"shm: the dialer can't list its addresses"}},
		{"best of three", withAdapter, withAdapter, "shm", nil},
		{"second of three", both(withAdapter, faulty), withAdapter, "adapter", []string{"shm: the dialer can't use it"}},
		{"nobody wants the reserve", sound, sound, "iwarp", nil},
		{"dialer insists on the reserve", both(inReserve, insist("adapter")), inReserve, "adapter", nil},
		{"listener insists on the reserve", inReserve, both(inReserve, insist("adapter")), "adapter", nil},
		{"dialer ranks the reserve", both(withAdapter, lacking), inReserve, "adapter", nil},
		{"listener ranks the reserve", inReserve, both(withAdapter, lacking), "adapter", nil},
		{"listener won't wake", both(withAdapter, lacking), both(sound, insist("iwarp")), "iwarp", []string{"adapter: the listener insists"}},
		{"listener can't wake", both(withAdapter, lacking), unwaking, "iwarp", []string{"adapter: the listener can't use it: no descriptor"}},
		{"dialer can't wake", unwaking, both(withAdapter, lacking), "iwarp", []string{"adapter: the dialer can't use it: no descriptor"}},
		{"both insist", insist("shm"), insist("iwarp"), "", []string{"shm: the listener insists", "iwarp: the dialer insists"}},
		{"insists on the faulty", insist("shm"), faulty, "", []string{"shm: the listener can't use it: no memfd"}},
		{"insists on the lacking", lacking, insist("shm"), "", []string{"shm: the dialer doesn't have it"}},
		{"dialer is confidential", confidential, lacking, "", []string{"iwarp: it isn't encrypted, and the dialer"}},
		{"listener is confidential", lacking, confidential, "", []string{"iwarp: it isn't encrypted, and the listener"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			client, host := newConfig(t), newConfig(t)
			c.client(t, client)
			c.host(t, host)
			s := newServer(t, host, defaultLimits)
			if c.want == "" {
				_, err := Dial(rig.Context(t), client, s.address)
				rig.Is(t, err, ErrTransport, c.skipped...)
				s.log.Await(t, c.skipped[0])
				return
			}
			dialed, accepted := s.connect(t, client, s.address)
			wantChoice(t, dialed, c.want, c.skipped...)
			talk(t, dialed, accepted)
		})
	}
}

func TestHopelessConfig(t *testing.T) {
	for _, c := range []struct {
		change func(*Config)
		kind   error
		phrase string
	}{
		{func(c *Config) { c.Insist = "pigeon" }, ErrTransport, "choose from shm, iwarp"},
		{func(c *Config) { c.Insist, c.Confidential = "iwarp", true }, ErrTransport, "isn't encrypted"},
		{func(c *Config) {
			c.Insist, c.Transports[0] = "shm", &Transport{Name: "shm", Err: errors.New("no memfd")}
		}, ErrTransport, "no memfd"},
		{func(c *Config) { c.Secret = []byte{} }, verbs.ErrInvalid, "secret is empty"},
		{func(c *Config) { c.Transports = nil }, verbs.ErrInvalid, "1 to 8 transports"},
		{func(c *Config) { c.Transports[0].Name = "iwarp" }, verbs.ErrInvalid, "name of its own"},
	} {
		config := newConfig(t)
		c.change(config)
		_, err := Dial(rig.Context(t), config, loopback)
		rig.Is(t, err, c.kind, c.phrase)
		_, err = Listen(config, loopback, nil)
		rig.Is(t, err, c.kind, c.phrase)
	}
}

func TestInsistingListenerMustListen(t *testing.T) {
	config := newConfig(t)
	config.Insist = "shm"
	rig.Check(t, config.Transports[0].PD.Close(), config.Transports[0].Device.Close())
	_, err := Listen(config, loopback, nil)
	rig.Is(t, err, ErrTransport, "can't listen on it")
}

func TestDoorIsNoWiderThanPort(t *testing.T) {
	s := newServerAt(t, newConfig(t), "127.0.0.2:0", defaultLimits)
	if host := s.doors[0].listener.Addr().Addr(); host != s.Addr().Addr() {
		t.Errorf("the port is on %v, but shared memory listens on %v", s.Addr(), host)
	}
	dialed, _ := s.connect(t, newConfig(t), s.address)
	wantChoice(t, dialed, "shm")
}

func TestOtherService(t *testing.T) {
	for service, phrase := range map[Service]string{Messages: "listens for messages; use Dial", Stream: "listens for streams; use DialStream"} {
		client, host := newConfig(t), newConfig(t)
		client.Service, host.Service = 1-service, service
		s := newServer(t, host, defaultLimits)
		_, err := Dial(rig.Context(t), client, s.address)
		rig.Is(t, err, verbs.ErrRefused, phrase)
		client.Service = service
		s.connect(t, client, s.address)
	}
}

func BenchmarkDial(b *testing.B) {
	for _, name := range []string{"shm", "iwarp"} {
		b.Run(name, func(b *testing.B) {
			client := newConfig(b)
			client.Insist = name
			s := newServer(b, newConfig(b), defaultLimits)
			for b.Loop() {
				conn, err := Dial(b.Context(), client, s.address)
				rig.Check(b, err)
				b.StopTimer()
				rig.Check(b, conn.Close(), (<-s.conns).Close())
				b.StartTimer()
			}
		})
	}
}
