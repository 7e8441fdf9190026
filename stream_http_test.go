package darter_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

// A site is an HTTP server and its client, on the streams of two nodes.
type site struct {
	server *http.Server
	client *http.Client
	url    string
	major  int
	served chan error
}

// onEverySite runs a test with each version of HTTP on each path.
func onEverySite(t *testing.T, handler func() http.Handler, test func(*testing.T, *site)) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		for major, name := range map[int]string{1: "HTTP1", 2: "HTTP2"} {
			t.Run(name, func(t *testing.T) { test(t, newSite(t, options, major, handler())) })
		}
	})
}

// newSite puts HTTP/2 inside crypto/tls, as is usual.
func newSite(t *testing.T, options darter.Options, major int, handler http.Handler) *site {
	ln, node := listenForStreams(t, options), open(t, options)
	transport := &http.Transport{
		DialContext:     func(ctx context.Context, _, address string) (net.Conn, error) { return node.DialStream(ctx, address) },
		TLSClientConfig: rig.TLSConfig(t), ForceAttemptHTTP2: true,
	}
	transport.TLSClientConfig.ServerName = "localhost" // the certificate doesn't have an adapter's address
	s := &site{
		server: &http.Server{Handler: handler, TLSConfig: rig.TLSConfig(t)},
		client: &http.Client{Transport: transport, Timeout: rig.Patience},
		major:  major, served: make(chan error, 1),
	}
	if major == 1 {
		s.url = "http://" + ln.Addr().String()
		go func() { s.served <- s.server.Serve(ln) }()
	} else {
		s.url = "https://" + ln.Addr().String()
		go func() { s.served <- s.server.ServeTLS(ln, "", "") }()
	}
	t.Cleanup(func() {
		transport.CloseIdleConnections()
		rig.Check(t, s.server.Close())
		rig.Is(t, <-s.served, http.ErrServerClosed)
	})
	return s
}

// echo posts a body, and checks that the same comes back.
func (s *site) echo(body []byte) error {
	response, err := s.client.Post(s.url, "application/octet-stream", bytes.NewReader(body))
	if err != nil {
		return err
	}
	got, err := io.ReadAll(response.Body)
	if err == nil && (response.ProtoMajor != s.major || !bytes.Equal(got, body)) {
		err = errors.New("a wrong answer by " + response.Proto + ": " + response.Status)
	}
	return errors.Join(err, response.Body.Close())
}

func echoBody(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	_, _ = w.Write(body) // the client sees what is missing
}

func TestHTTPOverStreams(t *testing.T) {
	onEverySite(t, func() http.Handler { return http.HandlerFunc(echoBody) }, func(t *testing.T, s *site) {
		rig.Check(t, s.echo(rig.Pattern(1, streamHolds+1<<20)))
		var waits []func()
		for client := range 3 {
			waits = append(waits, aside(t, func() (err error) {
				for i := 0; i < 18 && err == nil; i++ {
					err = s.echo(rig.Pattern(uint64(client), 1<<i-1))
				}
				return err
			}))
		}
		for _, wait := range waits {
			wait()
		}
	})
}

func TestHTTPShutdownFinishesItsRequests(t *testing.T) {
	var entered, proceed chan struct{}
	handler := func() http.Handler {
		entered, proceed = make(chan struct{}), make(chan struct{})
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			close(entered)
			<-proceed
			echoBody(w, r)
		})
	}
	onEverySite(t, handler, func(t *testing.T, s *site) {
		answered := aside(t, func() error { return s.echo(rig.Pattern(2, 200<<10)) })
		<-entered
		ctx := rig.Context(t)
		shutDown := aside(t, func() error { return s.server.Shutdown(ctx) })
		rig.Eventually(t, "the server stops listening", func() bool { return len(s.served) > 0 })
		close(proceed)
		answered()
		s.client.CloseIdleConnections()
		shutDown()
	})
}

func TestCryptoTLSOverStreams(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		near, far := streamPair(t, options)
		config := rig.TLSConfig(t)
		config.ServerName = "localhost"
		client, server, want := tls.Client(near, config), tls.Server(far, config), rig.Pattern(3, streamHolds+1)
		echoed := aside(t, func() error {
			_, err := io.Copy(server, server)
			return errors.Join(err, server.Close())
		})
		written := aside(t, func() error {
			_, err := client.Write(want)
			return errors.Join(err, client.CloseWrite())
		})
		readToEOF(t, client, want)
		written()
		echoed()
	})
}
