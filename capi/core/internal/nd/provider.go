package nd

import (
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/darter-rdma/darter/internal/hostaddr"
	"github.com/darter-rdma/darter/internal/logging"
	"github.com/darter-rdma/darter/verbs"
)

// AdapterID names the one adapter, which has all of the host's addresses.
const AdapterID uint64 = 0x0000_5245_5452_4144

// A Provider finds addresses and opens adapters. It is safe for concurrent use, and needs no release.
type Provider struct {
	open          func() (*verbs.Device, error)
	log           *slog.Logger
	listLoopback  bool
	refs          io.Writer // gets the reports of DARTER_DEBUG=refs, or is nil
	answerTimeout time.Duration

	// resolved has the addresses that have been the host's. Programs bind one for every connection, and listing the
	// interfaces is slow. The system refuses one that has gone since.
	resolved sync.Map

	mu    sync.Mutex
	bound map[netip.AddrPort]struct{} // the ports of listeners, and those that connectors have asked for
}

// NewProvider reads the environment, and returns a provider whose adapters each have a device from open.
// Its queue pairs must be driver.Staged.
func NewProvider(open func() (*verbs.Device, error), stderr io.Writer) (_ *Provider, err error) {
	p := &Provider{open: open, answerTimeout: answerTimeout, bound: make(map[netip.AddrPort]struct{})}
	switch value := os.Getenv("DARTER_ND_LOOPBACK"); value {
	case "", "0":
	case "1":
		p.listLoopback = true
	default:
		return nil, fmt.Errorf("DARTER_ND_LOOPBACK is %q; set it to 1 or 0, or unset it", value)
	}
	if p.log, err = logging.Default(); err != nil {
		return nil, err
	}
	trace, err := logging.TraceRefs()
	if err != nil {
		return nil, err
	}
	if trace {
		p.refs = stderr
	}
	return p, nil
}

// report returns an error's status, and logs what the status can't say.
func (p *Provider) report(err error) Status {
	status := statusOf(err)
	if status != Success && status != Canceled {
		p.log.Info("NetworkDirect call failed", "status", status, "error", err)
	}
	return status
}

// Addresses lists those worth advertising, best first. Other hosts can't reach loopback, so that is among them only on
// request, or if there is nothing else.
func (p *Provider) Addresses() ([]netip.Addr, Status) {
	addrs, err := hostaddr.Advertisable(netip.Addr{})
	if err != nil {
		return nil, p.report(err)
	}
	if p.listLoopback || len(addrs) == 0 {
		loopback := []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
		addrs = append(addrs, slices.DeleteFunc(loopback, func(addr netip.Addr) bool {
			up, _ := hostaddr.IsUp(addr) // false if it can't be told
			return !up
		})...)
	}
	return addrs, Success
}

// Resolve checks that an address is the adapter's. Any of the host's is, listed or not.
func (p *Provider) Resolve(addr netip.Addr) Status {
	switch local, err := hostaddr.IsLocal(addr); {
	case err != nil:
		return p.report(err)
	case !local:
		return InvalidAddress
	case !addr.IsLoopback():
		p.resolved.Store(addr.WithZone(""), struct{}{})
	}
	return Success
}

func (p *Provider) checkBindable(address netip.AddrPort) Status {
	if _, known := p.resolved.Load(address.Addr().WithZone("")); known || address.Addr().IsUnspecified() {
		return Success
	}
	return p.Resolve(address.Addr())
}

// reserve reports whether no other object had the port. Zero is always free. A connector has no socket until it connects,
// so the system can't tell.
func (p *Provider) reserve(address netip.AddrPort) bool {
	if address.Port() == 0 {
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	_, taken := p.bound[address]
	p.bound[address] = struct{}{}
	return !taken
}

func (p *Provider) vacate(address netip.AddrPort) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.bound, address)
}
