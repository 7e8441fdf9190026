// Package dashboard serves a cluster's findings, hosts, rates, probes and topology as a web page.
// See docs/dashboard.md.
//
// What needs judgement, such as which value is odd, is worked out here. The scripts in page/ only draw.
package dashboard

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/app/top"
	"github.com/darter-rdma/darter/internal/diag/agentapi"
)

// A Cluster is what a dashboard checks and probes. A [diag.Cluster] is one.
type Cluster interface {
	Survey(context.Context) (*diag.Snapshot, error)
	Probe(context.Context, diag.ProbeOptions) (*diag.Matrix, error)
}

// Options configure [Serve]. What they refer to stays the caller's, and must be safe for concurrent use.
type Options struct {
	// Cluster is checked while a page is open, and probed when a reader asks.
	Cluster Cluster
	// Counters reads the same hosts. It is apart so that it can give up on a hung agent sooner.
	Counters top.Sampler
	// Interval is the time between readings of the counters.
	Interval time.Duration
	// CheckInterval is the time from the end of one check to the next.
	CheckInterval time.Duration
	// Secret is the cluster's. With one, a reader needs its [Token]. Without, only loopback is served.
	Secret darter.Secret
	// TLS is nil for plain HTTP.
	TLS *tls.Config
}

// Token returns what lets a reader in. It is of no use with an agent.
func Token(secret []byte) string { return agentapi.Token(secret, "dashboard") }

const (
	maxConnections = 256
	maxHeaderBytes = 64 << 10 // a browser sends the cookies of every server on the host
	requestTimeout = 30 * time.Second
)

// Serve serves the page until the context ends, which is no error. It closes the listener, and leaves nothing running.
func Serve(ctx context.Context, listener net.Listener, options Options) error {
	if address, ok := listener.Addr().(*net.TCPAddr); options.Secret == nil && (!ok || !address.IP.IsLoopback()) {
		return errors.Join(errors.New("beyond loopback, the page needs the cluster's secret"), listener.Close())
	}
	listener = netutil.LimitListener(listener, maxConnections)
	if options.TLS != nil {
		listener = tls.NewListener(listener, options.TLS)
	}

	ctx, stop := context.WithCancel(ctx)
	d := newDashboard(ctx, options)
	defer d.close()
	defer stop()
	server := &http.Server{
		Handler:        d.routes(),
		MaxHeaderBytes: maxHeaderBytes,
		ReadTimeout:    requestTimeout,
		WriteTimeout:   requestTimeout,
		ErrorLog:       log.New(io.Discard, "", 0), // a line for each failed handshake of a stranger
	}
	context.AfterFunc(ctx, func() { _ = server.Close() }) // Serve has the listener's errors
	d.wake()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// A dashboard is the state that all readers share, so that the agents' load doesn't grow with them.
type dashboard struct {
	ctx     context.Context
	options Options
	check   job
	probe   job
	results results
	rates   recorder

	closing sync.RWMutex // read-held to add to runs
	runs    sync.WaitGroup
}

func newDashboard(ctx context.Context, options Options) *dashboard {
	d := &dashboard{ctx: ctx, options: options}
	d.rates = recorder{cluster: options.Counters, interval: options.Interval, runs: &d.runs}
	d.check = job{runs: &d.runs, work: func() error {
		snapshot, err := options.Cluster.Survey(ctx)
		if err != nil {
			return err
		}
		d.rates.leaveOut(snapshot.Aliases)
		return d.results.setSnapshot(snapshot)
	}}
	d.probe = job{runs: &d.runs, work: func() error {
		result, err := options.Cluster.Probe(ctx, diag.ProbeOptions{})
		if err != nil {
			return err
		}
		return d.results.setMatrix(result)
	}}
	return d
}

// wake is for when somebody looks: it keeps the rates coming, and checks if that is due.
func (d *dashboard) wake() {
	d.unlessEnded(func() {
		d.rates.wake(d.ctx)
		d.check.start(d.options.CheckInterval)
	})
}

// unlessEnded keeps a request that outlives the server from starting work that nobody waits for.
func (d *dashboard) unlessEnded(start func()) {
	d.closing.RLock()
	defer d.closing.RUnlock()
	if d.ctx.Err() == nil {
		start()
	}
}

// close waits for the work under way. The context must have ended.
func (d *dashboard) close() {
	d.closing.Lock()
	defer d.closing.Unlock()
	d.runs.Wait()
}
