package iwarp

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/mpa"
	"github.com/darter-rdma/darter/verbs"
)

func hostWith(t testing.TB, config *tls.Config) *rig.Host {
	t.Helper()
	return rig.NewHost(t, func() (*verbs.Device, error) { return Open(Options{TLS: config}) })
}

// A tap relays connections, with a filter for each direction.
type tap struct {
	address string
	clients atomic.Int32
}

func newTap(t *testing.T, target string, up, down func(to io.Writer, from io.Reader)) *tap {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	relay := &tap{address: ln.Addr().String()}
	var tasks sync.WaitGroup
	t.Cleanup(func() { _ = ln.Close(); tasks.Wait() })
	tasks.Go(func() {
		for {
			client, err := ln.Accept()
			if err != nil {
				return
			}
			relay.clients.Add(1)
			server, err := net.Dial("tcp", target)
			if err != nil {
				t.Error(errors.Join(err, client.Close()))
				return
			}
			tasks.Go(func() { up(server, client); _ = server.(*net.TCPConn).CloseWrite() })
			tasks.Go(func() { down(client, server); _ = client.(*net.TCPConn).CloseWrite() })
			tasks.Go(func() { <-t.Context().Done(); _, _ = client.Close(), server.Close() })
		}
	})
	return relay
}

func pass(to io.Writer, from io.Reader) { _, _ = io.Copy(to, from) }

// once passes bytes on until armed is set, and leaves the next ones and the rest to then.
func once(armed *atomic.Bool, then func(to io.Writer, from io.Reader)) func(io.Writer, io.Reader) {
	return func(to io.Writer, from io.Reader) {
		for b := make([]byte, 4096); ; {
			n, err := from.Read(b)
			if armed.Load() {
				then(to, io.MultiReader(bytes.NewReader(b[:n]), from))
				return
			}
			if _, writeErr := to.Write(b[:n]); err != nil || writeErr != nil {
				return
			}
		}
	}
}

// A tapped pair is connected inside TLS, through a tap.
type tapped struct {
	client, server *rig.End
	local, remote  *verbs.MR
}

// newTapped gives the filter what the client sends after the connection has settled.
func newTapped(t *testing.T, size int, filter func(to io.Writer, from io.Reader)) tapped {
	h, armed := hostWith(t, rig.TLSConfig(t)), new(atomic.Bool)
	p := tapped{local: h.Register(rig.Pattern(1, size)), remote: h.Heap(size), client: h.NewEnd(), server: h.NewEnd()}
	ln := h.ListenLocally()
	joinAt(t, p.client, p.server, newTap(t, ln.Addr().String(), once(armed, filter), pass).address, ln)
	p.client.Do(rig.Probe)
	armed.Store(true)
	return p
}

func joinAt(t *testing.T, client, server *rig.End, address string, ln *verbs.Listener) {
	t.Helper()
	ctx, connected := rig.Context(t), make(chan error, 1)
	go func() {
		_, err := client.QP.Connect(ctx, address, verbs.ConnOptions{PrivateData: []byte(secret)})
		connected <- err
	}()
	server.Accept(ln)
	rig.Check(t, <-connected)
}

func (p tapped) write(n int) verbs.SendRequest {
	return rig.Request(verbs.OpWrite, p.local, n, p.remote.Remote(0))
}

const secret = "for the peer's eyes only"

func TestBinding(t *testing.T) {
	old := rig.TLSConfig(t).Clone()
	old.MinVersion, old.MaxVersion = tls.VersionTLS12, tls.VersionTLS12
	for config, size := range map[*tls.Config]int{nil: 0, rig.TLSConfig(t): 32, old: 32} {
		h, ctx := hostWith(t, config), rig.Context(t)
		ln := h.ListenLocally()
		var previous []byte
		for range 2 {
			client, connected := h.NewEnd(), make(chan error, 1)
			var dialed verbs.ConnInfo
			go func() {
				var err error
				dialed, err = client.QP.Connect(ctx, ln.Addr().String(), verbs.ConnOptions{})
				connected <- err
			}()
			request, err := ln.Next(ctx)
			rig.Check(t, err)
			binding := request.Info().ChannelBinding
			rig.Check(t, request.Accept(ctx, h.NewEnd().QP, verbs.ConnOptions{}), <-connected)
			if len(binding) != size || !bytes.Equal(binding, dialed.ChannelBinding) || size > 0 && bytes.Equal(binding, previous) {
				t.Errorf("the ends have %x and %x, after %x", dialed.ChannelBinding, binding, previous)
			}
			previous = binding
		}
	}
}

func TestOnlyTLSHidesTheBytes(t *testing.T) {
	for _, config := range []*tls.Config{nil, rig.TLSConfig(t)} {
		h := hostWith(t, config)
		content := bytes.Repeat([]byte(secret), 10_000)
		source, target, back := h.Register(content), h.Heap(len(content)), h.Heap(len(content))
		client, server, ln := h.NewEnd(), h.NewEnd(), h.ListenLocally()
		seen := make(chan []byte, 2)
		record := func(to io.Writer, from io.Reader) {
			b, _ := io.ReadAll(io.TeeReader(from, to))
			seen <- b
		}
		joinAt(t, client, server, newTap(t, ln.Addr().String(), record, record).address, ln)
		client.Do(rig.Request(verbs.OpWrite, source, len(content), target.Remote(0)),
			rig.Request(verbs.OpRead, back, len(content), target.Remote(0)))
		rig.Check(t, client.QP.Disconnect(rig.Context(t)))
		rig.Is(t, server.Failure(), verbs.ErrDisconnected)
		if !bytes.Equal(back.Bytes(), content) {
			t.Error("the bytes came back changed")
		}
		hidden := h.Device.Capabilities().Confidential
		if hidden != (config != nil) {
			t.Errorf("Confidential is %t", hidden)
		}
		for range 2 {
			wire := <-seen
			if len(wire) < len(content) || bytes.Contains(wire, []byte(secret)) == hidden || bytes.Contains(wire, []byte("MPA ID")) == hidden {
				t.Errorf("Confidential is %t, but the relay saw %d bytes: %.100q", hidden, len(wire), wire)
			}
		}
	}
}

func TestFailedAuthentication(t *testing.T) {
	stranger, err := rig.NewTLSConfig("stranger")
	rig.Check(t, err)
	changed := func(change func(*tls.Config)) *tls.Config {
		config := rig.TLSConfig(t)
		change(config)
		return config
	}
	good := rig.TLSConfig(t)
	old := changed(func(c *tls.Config) { c.MinVersion, c.MaxVersion = tls.VersionTLS12, tls.VersionTLS12 })
	chooser := &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return good, nil }}
	for name, c := range map[string]struct {
		client, listener *tls.Config
		says             string
	}{
		"plain client":          {nil, good, "it speaks TLS, and this end doesn't"},
		"plain listener":        {good, nil, "this end speaks TLS, and it doesn't"},
		"unknown listener":      {stranger, good, "unknown authority"},
		"wrong name":            {changed(func(c *tls.Config) { c.ServerName = "other.test" }), good, "other.test"},
		"no client certificate": {changed(func(c *tls.Config) { c.Certificates = nil }), good, "certificate required"},
		"unknown client": {changed(func(c *tls.Config) {
			c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &stranger.Certificates[0], nil }
		}), good, "unknown certificate authority"},
		"old client":               {old, good, "protocol version"},
		"old client, chosen terms": {old, chooser, "protocol version"},
	} {
		t.Run(name, func(t *testing.T) {
			h := hostWith(t, c.listener)
			ln := h.ListenLocally()
			relay := newTap(t, ln.Addr().String(), pass, pass)
			for _, address := range []string{ln.Addr().String(), relay.address} {
				_, err := hostWith(t, c.client).NewEnd().QP.Connect(rig.Context(t), address, verbs.ConnOptions{})
				if rig.Is(t, err, verbs.ErrAuth); errors.Is(err, verbs.ErrRefused) || !strings.Contains(err.Error(), c.says) {
					t.Errorf("the error is %q, want one that says %q", err, c.says)
				}
			}
			if n := relay.clients.Load(); n != 1 {
				t.Errorf("Connect tried %d times", n)
			}
			welcome := good
			if c.listener == nil {
				welcome = nil
			}
			client := hostWith(t, welcome).NewEnd()
			client.Join(h.NewEnd(), ln)
			client.Do(rig.Probe)
		})
	}
}

func TestTLSOptions(t *testing.T) {
	_, err := Open(Options{TLS: &tls.Config{MaxVersion: tls.VersionTLS12}})
	rig.Is(t, err, verbs.ErrInvalid)
	_, err = hostWith(t, new(tls.Config)).Device.Listen("127.0.0.1:0", verbs.ListenOptions{})
	if rig.Is(t, err, verbs.ErrInvalid); !strings.Contains(err.Error(), "certificate") {
		t.Errorf("the error doesn't name the cure: %v", err)
	}

	config := rig.TLSConfig(t)
	config.MinVersion, config.MaxVersion = tls.VersionTLS12, tls.VersionTLS12
	h := hostWith(t, config)
	config.RootCAs, config.Certificates = nil, nil // the device has its own copy
	client := h.NewEnd()
	client.Join(h.NewEnd(), h.ListenLocally())
	client.Do(rig.Probe)
	rig.Check(t, client.QP.Disconnect(rig.Context(t)))
}

func TestServerName(t *testing.T) {
	for address, want := range map[string]string{
		"node.test:1": "node.test", "127.0.0.1:1": "127.0.0.1", "[fe80::1%eth0]:1": "fe80::1", ":1": "localhost", "[::]:1": "localhost",
	} {
		if got := serverName(address); got != want {
			t.Errorf("%q must prove %q, want %q", address, got, want)
		}
	}
}

// farConn seems to lead to another host.
type farConn struct{ net.Conn }

func (farConn) LocalAddr() net.Addr  { return &net.TCPAddr{IP: net.IPv4(10, 0, 0, 1)} }
func (farConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(10, 0, 0, 2)} }

func TestTLSNeedsNoCRC(t *testing.T) {
	asks := func(options Options) bool { return (&device{options: options}).wantsCRC(farConn{}) }
	if config := new(tls.Config); !asks(Options{}) || asks(Options{TLS: config}) || !asks(Options{TLS: config, CRC: CRCAlways}) {
		t.Error("only CRCAuto should leave the CRC off, and only inside TLS")
	}
}

func TestDamagedStreamIsAFailure(t *testing.T) {
	const size = 100
	const record = 5 + 2 + 14 + size + 4 + 1 + 16 // TLS's header, the frame, and TLS's type and tag
	cutAt := func(n int64) func(io.Writer, io.Reader) {
		return func(to io.Writer, from io.Reader) { pass(to, io.LimitReader(from, n)) }
	}
	for name, c := range map[string]struct {
		filter func(io.Writer, io.Reader)
		says   string
		lands  bool
	}{
		"cut between records": {cutAt(record), "cut short", true},
		"cut in a record":     {cutAt(record / 2), "cut short", false},
		"changed": {func(to io.Writer, from io.Reader) {
			b := make([]byte, record)
			_, _ = io.ReadFull(from, b)
			b[record/2] ^= 1
			pass(to, io.MultiReader(bytes.NewReader(b), from))
		}, "bad record MAC", false},
	} {
		t.Run(name, func(t *testing.T) {
			p := newTapped(t, size, c.filter)
			p.client.Do(p.write(size))
			expectStatus(t, p.client.QP.Disconnect(rig.Context(t)), verbs.StatusRetryExceeded)
			err := p.server.Failure()
			if expectStatus(t, err, verbs.StatusRetryExceeded); !strings.Contains(err.Error(), c.says) {
				t.Errorf("the error is %q, want one that says %q", err, c.says)
			}
			want := make([]byte, size)
			if c.lands {
				want = p.local.Bytes()
			}
			if got := rig.Snapshot(p.remote, p.server); !bytes.Equal(got, want) {
				t.Errorf("the target holds %x", got)
			}
		})
	}
}

// The read takes longer than the timeout, but never stops for long.
func TestSlowTLSLinkIsNotSilence(t *testing.T) {
	t.Parallel()
	const size, timeout = 1 << 20, time.Second
	p := newTapped(t, size, func(to io.Writer, from io.Reader) {
		for b := make([]byte, size/200); ; time.Sleep(timeout / 100) {
			n, err := from.Read(b)
			if _, writeErr := to.Write(b[:n]); err != nil || writeErr != nil {
				return
			}
		}
	})
	p.server.SetTimeout(timeout)
	p.server.Do(rig.Request(verbs.OpRead, p.remote, size, p.local.Remote(0)))
	if !bytes.Equal(p.remote.Bytes(), p.local.Bytes()) {
		t.Error("the response arrived changed")
	}
}

func TestStalledTLSPeerTimesOut(t *testing.T) {
	const size = 32 << 20
	p := newTapped(t, size, func(io.Writer, io.Reader) { <-t.Context().Done() })
	p.client.SetTimeout(100 * time.Millisecond)
	p.client.Post(p.write(size))
	if status := p.client.Next().Status; status != verbs.StatusRetryExceeded {
		t.Errorf("the write ended with %q", status)
	}
	rig.Check(t, p.client.QP.Close())
}

// The socket is full, with records sealed that it has no room for, when the connection ends.
func TestCloseInsideTLSDeliversWhatCompleted(t *testing.T) {
	const size, count = 100_000, 320
	resume := make(chan struct{})
	p := newTapped(t, size*count, func(to io.Writer, from io.Reader) {
		select {
		case <-resume:
			pass(to, from)
		case <-t.Context().Done():
		}
	})
	for i := range count {
		p.client.Post(verbs.SendRequest{Op: verbs.OpWrite, Local: []verbs.Piece{p.local.Slice(i*size, size)}, Remote: p.remote.Remote(i * size)})
	}
	p.client.Succeed()
	closed := make(chan error, 1)
	go func() { closed <- p.client.QP.Close() }()
	sent := size
	for range count - 1 {
		if p.client.Next().Status == verbs.StatusSuccess {
			sent += size
		}
	}
	close(resume)
	rig.Check(t, <-closed)
	rig.Is(t, p.server.Failure(), verbs.ErrDisconnected)
	if sent == size*count || !bytes.Equal(rig.Snapshot(p.remote, p.server)[:sent], p.local.Bytes()[:sent]) {
		t.Errorf("%d bytes completed, which is all or more than arrived", sent)
	}
}

func FuzzGreet(f *testing.F) {
	f.Add((&mpa.Startup{Revision: 2}).Append(nil))
	f.Add([]byte(tlsRefusal))
	f.Add([]byte(tlsHelloPrefix + "\x01\x00\x04\x01\x00\x00\x00"))
	config, err := settleTLS(rig.TLSConfig(f))
	rig.Check(f, err)
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(f, err)
	f.Cleanup(func() { _ = ln.Close() })
	f.Fuzz(func(t *testing.T, hello []byte) {
		client, err := net.Dial("tcp", ln.Addr().String())
		rig.Check(t, err)
		server, err := ln.Accept()
		rig.Check(t, err)
		_, err = client.Write(hello[:min(len(hello), 4096)])
		rig.Check(t, err, client.(*net.TCPConn).CloseWrite())
		if _, err := (&device{options: Options{TLS: config}}).greet(server); err == nil {
			t.Error("a client got in without a certificate")
		}
		rig.Check(t, client.Close(), server.Close())
	})
}
