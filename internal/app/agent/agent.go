// Package agent is the work of "darter agent": it reports on this host, and takes part in probes.
package agent

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/app/info"
	"github.com/darter-rdma/darter/internal/app/transport"
	"github.com/darter-rdma/darter/internal/diag/agentapi"
	"github.com/darter-rdma/darter/internal/diag/agentserver"
	"github.com/darter-rdma/darter/internal/diag/echo"
	"github.com/darter-rdma/darter/internal/diag/export"
	"github.com/darter-rdma/darter/internal/hostaddr"
)

// Options configures an agent, which keeps what they refer to.
type Options struct {
	// Listen is the API's address. Without an IP address it is all of the host's.
	Listen *net.TCPAddr
	// ProbePort is at the same address. With zero it is [agentapi.ProbePort] if that is free and the
	// address is beyond loopback, where a firewall must know it, and otherwise any free port.
	ProbePort uint16
	// Sysfs is as in [diag.InspectOptions].
	Sysfs string
	// Secret may be nil only on loopback.
	Secret []byte
	// TLS is nil for plain HTTP.
	TLS *tls.Config
	// Ready is called once both ports are open.
	Ready func(api, probes netip.AddrPort)
}

// Run serves until the context ends, and then returns nil.
func Run(ctx context.Context, options Options) (err error) {
	if len(options.Secret) == 0 && !options.Listen.IP.IsLoopback() {
		return agentserver.ErrExposed
	}
	if _, err := diag.ReadCounters(options.Sysfs); err != nil {
		return err
	}
	transports, err := info.Transports()
	if err != nil {
		return err
	}
	node, err := transport.OpenNode(transport.Device{}, echo.Secret(options.Secret))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, node.Close()) }()

	api, err := net.ListenTCP("tcp", options.Listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	probes, err := listenForProbes(node.Node, options)
	if err != nil {
		return errors.Join(err, api.Close())
	}
	options.Ready(hostaddr.AddrPort(api.Addr()), probes.Addr())

	ctx, stop := context.WithCancel(ctx)
	echoed := make(chan error)
	go func() {
		err := echo.Serve(ctx, probes)
		stop()
		echoed <- err
	}()
	this := host{sysfs: options.Sysfs, transports: transports, prober: echo.NewProber(node.Node), noAdapter: node.NoAdapter}
	err = agentserver.Serve(ctx, api, agentserver.Options{
		Host: this, Secret: options.Secret, TLS: options.TLS,
		ProbePort: probes.Addr().Port(), Adapter: node.NoAdapter == nil,
		Metrics: export.Handler(func(ctx context.Context) (*diag.Node, error) { return this.Node(ctx, 0) }),
	})
	stop()
	return errors.Join(err, <-echoed, probes.Close())
}

func listenForProbes(node *darter.Node, options Options) (*darter.Listener, error) {
	at := *options.Listen
	if at.IP.IsUnspecified() { // of both families, as for the API
		at.IP = nil
	}
	if at.Port = int(options.ProbePort); at.Port == 0 && !at.IP.IsLoopback() {
		at.Port = agentapi.ProbePort
	}
	ln, err := node.Listen(at.String())
	if errors.Is(err, darter.ErrInUse) && options.ProbePort == 0 {
		at.Port = 0
		ln, err = node.Listen(at.String())
	}
	if err != nil {
		return nil, fmt.Errorf("the port for probes, which --probe-port sets: %w", err)
	}
	return ln, nil
}

// A host is the real [agentserver.Host].
type host struct {
	sysfs      string
	transports []diag.Transport
	prober     *echo.Prober
	noAdapter  error
}

// Node outlasts a client that gives up. So reads that hang in a driver keep their places among
// the server's requests, and can't pile up.
func (h host) Node(ctx context.Context, interval time.Duration) (*diag.Node, error) {
	return diag.Inspect(context.WithoutCancel(ctx), diag.InspectOptions{Sysfs: h.sysfs, Interval: interval, Transports: h.transports})
}

func (h host) Counters() (*diag.Sample, error) { return diag.ReadCounters(h.sysfs) }

func (h host) Subnets(ctx context.Context) ([]diag.Subnet, error) {
	return diag.Discover(ctx, diag.DiscoverOptions{})
}

func (h host) Probe(ctx context.Context, request agentapi.ProbeRequest) agentapi.ProbeResult {
	if request.Transport == transport.Hardware && h.noAdapter != nil {
		return agentapi.ProbeResult{FailedAt: agentapi.StepConnect, Reason: "the dialling host has no usable adapter: " + h.noAdapter.Error()}
	}
	return h.prober.Probe(ctx, request)
}
