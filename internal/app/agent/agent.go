// Package agent is the work of "darter agent": it reports on this host, and takes part in probes.
package agent

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/diag/agentserver"
	"github.com/darter-rdma/darter/internal/diag/export"
	"github.com/darter-rdma/darter/internal/hostaddr"
)

// Options configures an agent, which keeps what they refer to.
type Options struct {
	// Listen is the API's address. Without an IP address it is all of the host's.
	Listen *net.TCPAddr
	// ProbePort is at the same address. With zero it is the default one, if that is free and the
	// address is beyond loopback, where a firewall must know it, and otherwise any free port.
	ProbePort uint16
	// Sysfs is as in [diag.InspectOptions].
	Sysfs string
	// Secret may be nil only on loopback.
	Secret darter.Secret
	// TLS is nil for plain HTTP.
	TLS *tls.Config
	// Ready is called once both ports are open.
	Ready func(api, probes netip.AddrPort)
}

// Run serves until the context ends, and then returns nil.
func Run(ctx context.Context, options Options) error {
	if len(options.Secret) == 0 && !options.Listen.IP.IsLoopback() {
		return agentserver.ErrExposed
	}
	if _, err := diag.ReadCounters(context.WithoutCancel(ctx), diag.CounterOptions{Sysfs: options.Sysfs}); err != nil {
		return err
	}
	api, err := net.ListenTCP("tcp", options.Listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	this, err := openHost(options, realDevices(options.Secret), stop)
	if err != nil {
		return errors.Join(err, api.Close())
	}
	options.Ready(hostaddr.AddrPort(api.Addr()), this.probeAddress)

	err = agentserver.Serve(ctx, api, agentserver.Options{
		Host: this, Secret: options.Secret, TLS: options.TLS, ProbePort: this.probeAddress.Port(),
		Metrics: export.Handler(func(ctx context.Context) (*diag.Inventory, error) { return this.Inventory(ctx, 0) }),
	})
	return errors.Join(err, this.close())
}
