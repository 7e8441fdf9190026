package handshake

import (
	"bytes"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/hello"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/verbs"
)

// The values come from another implementation of the package's description.
func TestPinnedMACs(t *testing.T) {
	script := newTranscript([]byte("secret"), []byte("hello"), []byte("challenge"))
	for _, c := range []struct {
		sender       role
		message, mac string
	}{
		{dialer, "DRTR\x04", "86d9fc1257089a3524774dfafccc00f097a6d8132564743e3f4db13f2b6f720b"},
		{listener, "offer", "8827a08ca753da8123ae579e06952f6c901897f60d875f85429b4e5aec3b15bf"},
	} {
		mirror := script
		signed := script.sign(c.sender, []byte(c.message))
		if got := hex.EncodeToString(bytes.TrimPrefix(signed, []byte(c.message))); got != c.mac {
			t.Errorf("the MAC of %q is %s, want %s", c.message, got, c.mac)
		}
		if _, ok := mirror.verify(map[role]role{dialer: listener, listener: dialer}[c.sender], signed); ok {
			t.Errorf("%q passes for the other end's", c.message)
		}
	}
	if Messages != 0 || Stream != 1 || spoken != (hello.Versions{Lowest: 1, Highest: 1}) {
		t.Error("the services or the versions differ from the description")
	}
}

// A change here needs a new version.
func TestNumbersOfServices(t *testing.T) {
	if services := []Service{Messages, Stream, Promotion}; !slices.Equal(services, []Service{0, 1, 2}) {
		t.Errorf("the services are %d", services)
	}
}

func TestSecrets(t *testing.T) {
	for _, c := range []struct {
		client, host []byte
		phrase       string
	}{
		{[]byte("wrong"), []byte("right"), "different secrets"},
		{[]byte("right\x00"), []byte("right"), "different secrets"},
		{nil, []byte("right"), "the listener has a secret, and the dialer none"},
		{[]byte("right"), nil, "the dialer has a secret, and the listener none"},
	} {
		client, host := newConfig(t), newConfig(t)
		client.Secret, host.Secret = c.client, c.host
		s := newServer(t, host, defaultLimits)
		_, err := Dial(rig.Context(t), client, s.address)
		rig.Is(t, err, ErrAuth, s.address, c.phrase, "DARTER_SECRET_FILE")
		s.log.Await(t, c.phrase)
		client.Secret = c.host
		dialed, _ := s.connect(t, client, s.address)
		wantChoice(t, dialed, "shm")
	}
}

func TestTLS(t *testing.T) {
	within := func(settings *tls.Config) *Config {
		config := newConfig(t)
		config.Confidential = true
		config.Transports[1] = newTransport(t, "iwarp", func() (*verbs.Device, error) { return iwarp.Open(iwarp.Options{TLS: settings}) })
		return config
	}
	trusted, err := rig.NewTLSConfig("test")
	rig.Check(t, err)
	foreign, err := rig.NewTLSConfig("another")
	rig.Check(t, err)
	s := newServer(t, within(trusted), defaultLimits)
	for _, client := range []*Config{within(foreign), newConfig(t)} {
		_, err = Dial(rig.Context(t), client, s.address)
		rig.Is(t, err, ErrAuth, s.address)
	}
	eachTransport(t, func(t *testing.T, name string) {
		client := within(trusted)
		client.Insist = name
		dialed, accepted := s.connect(t, client, s.address)
		talk(t, dialed, accepted)
	})
}

// newRelay forwards connections to a server. It shows edit each chunk, in either direction.
func newRelay(t *testing.T, s *server, edit func(chunk []byte)) (address string) {
	ln, err := net.Listen("tcp", loopback)
	rig.Check(t, err)
	var editing sync.Mutex
	forward := func(to, from net.Conn) {
		defer func() { _ = to.Close() }()
		chunk := make([]byte, 2*hello.MaxSize)
		for {
			n, readErr := from.Read(chunk)
			editing.Lock()
			edit(chunk[:n])
			editing.Unlock()
			if _, err := to.Write(chunk[:n]); err != nil || readErr != nil {
				return
			}
		}
	}
	return relay(t, ln, func() (net.Conn, error) { return net.Dial("tcp", s.address) }, forward)
}

// relay joins each of a listener's clients to a connection that it dials, until the test ends.
func relay(t *testing.T, ln net.Listener, dial func() (net.Conn, error), forward func(to, from net.Conn)) (address string) {
	var tasks sync.WaitGroup
	tasks.Go(func() {
		for client, err := ln.Accept(); err == nil; client, err = ln.Accept() {
			host, err := dial()
			if err != nil {
				t.Error(errors.Join(err, client.Close()))
				return
			}
			tasks.Go(func() { forward(host, client) })
			tasks.Go(func() { forward(client, host) })
		}
	})
	t.Cleanup(func() {
		rig.Check(t, ln.Close())
		tasks.Wait()
	})
	return ln.Addr().String()
}

func TestEveryMessageIsVouchedFor(t *testing.T) {
	t.Setenv("DARTER_IWARP_CRC", "never")
	for _, c := range []struct {
		kind   hello.Kind
		offset int
		want   error
		logged string
	}{
		{hello.KindHello, 6, ErrAuth, "different secrets"}, // the highest version
		{hello.KindHello, 20, ErrAuth, "different secrets"},
		{hello.KindChallenge, 20, ErrAuth, "different secrets"},
		{hello.KindProof, 20, ErrAuth, "different secrets"},
		{hello.KindOffer, 18, ErrAuth, "client dropped"},
		{hello.KindChoice, 8, verbs.ErrRefused, "altered on its way"},
	} {
		s := newServer(t, newConfig(t), defaultLimits)
		relay := newRelay(t, s, func(chunk []byte) {
			if at := bytes.Index(chunk, c.kind.Append(nil)); at >= 0 {
				chunk[at+c.offset] ^= 2
			}
		})
		_, err := Dial(rig.Context(t), newConfig(t), relay)
		rig.Is(t, err, c.want)
		s.log.Await(t, c.logged)
	}
}

func TestStrangersLearnNothing(t *testing.T) {
	client, host := newConfig(t), newConfig(t)
	client.Secret = []byte("not what the listener knows")
	client.Terms.Incarnation, host.Terms.Incarnation = 0x7465726d, 0x7465726d // "term"
	var wire []byte
	t.Run("dial", func(t *testing.T) {
		relay := newRelay(t, newServer(t, host, defaultLimits), func(chunk []byte) { wire = append(wire, chunk...) })
		_, err := Dial(rig.Context(t), client, relay)
		rig.Is(t, err, ErrAuth)
	})
	var kinds []hello.Kind
	for _, rest := range bytes.Split(wire, []byte(hello.Magic))[1:] {
		kinds = append(kinds, hello.Kind(rest[0]))
	}
	if !slices.Equal(kinds, []hello.Kind{hello.KindHello, hello.KindChallenge, hello.KindProof, hello.KindRefusal}) {
		t.Errorf("the messages are of kinds %v", kinds)
	}
	for _, private := range []string{string(client.Secret), string(host.Secret), "term"} {
		if bytes.Contains(wire, []byte(private)) {
			t.Errorf("%q is on the wire", private)
		}
	}
}

// greeted returns a dialer that has made the first connection, and no more.
func greeted(t *testing.T, config *Config, s *server) *dialing {
	first, err := newLink(config, config.first())
	rig.Check(t, err)
	t.Cleanup(first.close)
	d := &dialing{config: config, first: first}
	rig.Check(t, d.greet(rig.Context(t), s.address))
	return d
}

// offered returns a dialer that has yet to choose.
func offered(t *testing.T, config *Config, s *server) *dialing {
	d := greeted(t, config, s)
	rig.Check(t, d.prove(rig.Context(t)))
	return d
}

// joinBy tries the best route of a dialer's offer.
func joinBy(t *testing.T, d *dialing) (*link, error) {
	l, err := newLink(d.config, d.config.Transports[0])
	rig.Check(t, err)
	t.Cleanup(l.close)
	return l, d.join(rig.Context(t), l, &d.offer.Routes[0])
}

func TestProofWorksOnce(t *testing.T) {
	client, s := newConfig(t), newServer(t, newConfig(t), defaultLimits)
	earlier, later := greeted(t, client, s), greeted(t, client, s)
	later.transcript = earlier.transcript
	rig.Check(t, earlier.prove(rig.Context(t)))
	rig.Is(t, later.prove(rig.Context(t)), ErrAuth)
}

func TestNoRightsUntilChosen(t *testing.T) {
	client, host := newConfig(t), newConfig(t)
	s := newServer(t, host, defaultLimits)
	read := func(l *link, from *Transport) {
		t.Helper()
		source, sink := register(t, from, []byte("private")), register(t, l.conn.Transport, make([]byte, 7))
		_, err := l.conn.QP.PostSend([]verbs.SendRequest{rig.Request(verbs.OpRead, sink, 7, source.Remote(0))})
		rig.Check(t, err)
		if done := next(t, l.conn); done.Status == verbs.StatusSuccess || string(sink.Bytes()) == "private" {
			t.Errorf("the read ends in %v, with %q", done.Status, sink.Bytes())
		}
	}
	read(greeted(t, client, s).first, host.first())
	read(offered(t, client, s).first, host.first())
	joined, err := joinBy(t, offered(t, client, s))
	rig.Check(t, err)
	read(joined, host.Transports[0])
}

func TestTickets(t *testing.T) {
	client, s := newConfig(t), newServer(t, newConfig(t), defaultLimits)
	d := offered(t, client, s)
	forger := offered(t, client, s)
	forger.offer = d.offer
	_, err := joinBy(t, forger)
	rig.Is(t, err, errStranger)
	s.log.Await(t, "uninvited")

	joined, err := joinBy(t, d)
	rig.Check(t, err)
	_, err = joinBy(t, d)
	rig.Is(t, err, errStranger)

	// A dialer that leaves takes its joined link, and its unused ticket, with it.
	unused := offered(t, client, s)
	for _, leaver := range []*dialing{d, forger, unused} {
		leaver.first.close()
	}
	rig.Eventually(t, "the listener is empty", func() bool { return len(s.lobby.taken) == 0 && joined.conn.QP.Err() != nil })
	_, err = joinBy(t, unused)
	rig.Is(t, err, errStranger)
}

// answerOnce has a plain listener accept or reject one client.
func answerOnce(t *testing.T, open func() (*verbs.Device, error), accept bool, privateData []byte) netip.AddrPort {
	host := rig.NewHost(t, open)
	ln, end, ctx := host.ListenLocally(), host.NewEnd(), rig.Context(t)
	answered := make(chan error, 1)
	go func() {
		request, err := ln.Next(ctx)
		if err == nil && accept {
			err = request.Accept(ctx, end.QP, verbs.ConnOptions{PrivateData: privateData})
		} else if err == nil {
			err = request.Reject(privateData)
		}
		answered <- err
	}()
	t.Cleanup(func() { rig.Check(t, <-answered) })
	return ln.Addr()
}

func TestDialerChecksWhoAnswered(t *testing.T) {
	client, s := newConfig(t), newServer(t, newConfig(t), defaultLimits)
	d := offered(t, client, s)
	d.offer.Routes[0].Address = answerOnce(t, openSHM, true, append(hello.KindWelcome.Append(nil), make([]byte, macSize)...))
	chosen, choice := d.choose(rig.Context(t))
	if chosen != d.first || len(choice.Skipped) != 1 || !strings.Contains(choice.Skipped[0].Reason, "isn't this listener") {
		t.Errorf("the choice is %+v", choice)
	}
}

func TestChoiceMustBeOpen(t *testing.T) {
	// These are a route that wasn't joined, one that is ruled out, and none at all.
	for route := range uint8(3) {
		host := newConfig(t)
		host.Insist = "shm"
		s := newServer(t, host, defaultLimits)
		d := offered(t, newConfig(t), s)
		err := d.announce(rig.Context(t), d.first, d.transcript.sign(dialer, hello.Choice{Route: route}.Append(nil)))
		rig.Is(t, err, verbs.ErrRefused)
		s.log.Await(t, "isn't open to it")
	}
}

func TestListenerOfAnotherKind(t *testing.T) {
	later := hello.Versions{Lowest: 2, Highest: 3}
	for _, c := range []struct {
		accept bool
		data   []byte
		want   error
		phrase string
	}{
		{true, nil, ErrProtocol, "isn't a Darter node"},
		{false, []byte("go away"), ErrProtocol, "isn't a Darter node"},
		{true, hello.Challenge{Version: 2}.Append(nil), ErrVersion, "speaks version 1, and the listener version 2"},
		{false, hello.Refusal{Versions: later, Cause: hello.UnknownVersion}.Append(nil), ErrVersion, "speaks version 1, and the listener versions 2 to 3"},
		{false, hello.Refusal{Versions: later, Cause: 99}.Append(nil), verbs.ErrRefused, "cause 99"},
	} {
		client := newConfig(t)
		_, err := Dial(rig.Context(t), client, answerOnce(t, openIWARP, c.accept, c.data).String())
		rig.Is(t, err, c.want, c.phrase)
	}
}

func TestListenerThatIsNotRDMA(t *testing.T) {
	client := newConfig(t)
	ln, err := net.Listen("tcp", loopback)
	rig.Check(t, err)
	served := make(chan struct{})
	go func() {
		defer close(served)
		if conn, err := ln.Accept(); err == nil {
			_, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
			_, _ = io.Copy(io.Discard, conn)
			_ = conn.Close()
		}
	}()
	_, err = Dial(rig.Context(t), client, ln.Addr().String())
	rig.Check(t, ln.Close())
	<-served
	rig.Is(t, err, ErrProtocol, "isn't a Darter node")
}

func TestHellos(t *testing.T) {
	s, client := newServer(t, newConfig(t), defaultLimits), rig.NewHost(t, openIWARP)
	for data, cause := range map[string]hello.Cause{
		"":                 hello.Malformed,
		"something else":   hello.Malformed,
		"DRTR\x01\x01\x01": hello.Malformed,
		"DRTR\x01\x02\x03": hello.UnknownVersion,
	} {
		_, err := client.NewEnd().QP.Connect(rig.Context(t), s.address, verbs.ConnOptions{PrivateData: []byte(data)})
		want := hello.Refusal{Versions: spoken, Cause: cause}.Append(nil)
		if rejection, ok := errors.AsType[*verbs.RejectError](err); !ok || !bytes.Equal(rejection.PrivateData, want) {
			t.Errorf("%q gets %#v", data, err)
		}
	}
	s.log.Await(t, "the dialer speaks versions 2 to 3, and the listener version 1")

	later := hello.Hello{Versions: hello.Versions{Lowest: 1, Highest: 9}, HasSecret: true}.Append(nil)
	info, err := client.NewEnd().QP.Connect(rig.Context(t), s.address, verbs.ConnOptions{PrivateData: append(later, "and more"...)})
	rig.Check(t, err)
	if challenge, err := hello.ParseChallenge(info.PrivateData); err != nil || challenge.Version != 1 {
		t.Errorf("a later dialer gets %+v, %v", challenge, err)
	}
}
