// Package agentserver serves the agent's API for a host, real or simulated. See docs/cluster.md.
package agentserver

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"time"

	"golang.org/x/net/netutil"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/diag/agentapi"
	"github.com/darter-rdma/darter/internal/hostaddr"
)

const (
	maxConnections = 1024
	maxHeader      = 8 << 10 // bytes
	readTimeout    = 10 * time.Second
	writeTimeout   = (agentapi.ProbeTimeouts + 1) * agentapi.MaxTimeout
)

// A Host is what an agent reports on. Its methods must be safe for concurrent use.
type Host interface {
	// Inventory reads the counters twice, unless the interval is zero.
	Inventory(ctx context.Context, interval time.Duration) (*diag.Inventory, error)
	// HasAdapter is for [agentapi.Hello].
	HasAdapter() bool
	Counters() (*diag.Sample, error)
	Subnets(ctx context.Context) ([]diag.Subnet, error)
	Probe(ctx context.Context, request agentapi.ProbeRequest) agentapi.ProbeResult
}

// Options configures a server, which keeps what they refer to.
type Options struct {
	Host Host
	// Secret may be nil only on loopback.
	Secret darter.Secret
	// TLS is nil for plain HTTP.
	TLS *tls.Config
	// ProbePort is where the host answers probes, at the address of the API.
	ProbePort uint16
	// Metrics serves Prometheus, if it isn't nil.
	Metrics http.Handler
}

// ErrExposed is the error for an address beyond loopback without a secret.
var ErrExposed = errors.New("beyond loopback, an agent needs a secret")

// Serve answers on a TCP listener until the context ends, and then returns nil. It closes the listener.
func Serve(ctx context.Context, ln net.Listener, options Options) error {
	listen := hostaddr.AddrPort(ln.Addr())
	if len(options.Secret) == 0 && !listen.Addr().IsLoopback() {
		return errors.Join(ErrExposed, ln.Close())
	}
	server := &http.Server{
		Handler:        agentapi.Guard(options.Secret, newRoutes(options, listen)),
		MaxHeaderBytes: maxHeader,
		ReadTimeout:    readTimeout,
		WriteTimeout:   writeTimeout,
		IdleTimeout:    2 * agentapi.IdleTimeout,
		// A witness that hangs up at once would be logged as a failed handshake.
		ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	ln = netutil.LimitListener(ln, maxConnections)
	if options.TLS != nil {
		ln = tls.NewListener(ln, options.TLS)
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(ln); !errors.Is(err, http.ErrServerClosed) {
		return errors.Join(err, server.Close())
	}
	return nil
}

func newRoutes(options Options, listen netip.AddrPort) http.Handler {
	r := &routes{Options: options, listen: listen, instance: rand.Text()}
	mux := http.NewServeMux()
	// Each has a limit of its own, so that a driver that hangs in one doesn't stop the others.
	mux.Handle("GET "+agentapi.HelloPath, limited(64, asJSON(r.hello)))
	mux.Handle("GET "+agentapi.InventoryPath, limited(8, asJSON(r.inventory)))
	mux.Handle("GET "+agentapi.CountersPath, limited(8, asJSON(r.counters)))
	mux.Handle("GET "+agentapi.SubnetsPath, limited(2, asJSON(r.subnets)))
	mux.Handle("POST "+agentapi.ReachPath, limited(4, asJSON(r.reach)))
	mux.Handle("POST "+agentapi.ProbePath, limited(4, asJSON(r.probe)))
	if options.Metrics != nil {
		mux.Handle("GET "+agentapi.MetricsPath, limited(4, options.Metrics))
	}
	return mux
}

// limited serves n requests at a time. A further one waits a little, and is then turned away.
func limited(n int, next http.Handler) http.Handler {
	const patience = 2 * time.Second
	slots := make(chan struct{}, n)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
			next.ServeHTTP(w, r)
		case <-time.After(patience):
			agentapi.Refuse(w, http.StatusServiceUnavailable, "earlier requests of this kind haven't finished")
		case <-r.Context().Done():
		}
	})
}
