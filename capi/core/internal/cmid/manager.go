//go:build linux

// Package cmid is the model of rdma_cm on package verbs: identifiers, their states, and the channels that carry their events.
// It knows nothing of C. Everything in it is safe for concurrent use.
//
// An error wraps the [syscall.Errno] that librdmacm gives for it, or else one of the errors of verbs.
package cmid

import (
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"syscall"

	"github.com/darter-rdma/darter/internal/hostaddr"
	"github.com/darter-rdma/darter/verbs"
)

// Options configures a manager. The devices must stay open for as long as it is used.
//
// As on a host with adapters, an address belongs to one device, whatever the peer and the port space. So the two ends
// of a connection choose alike, and a program that has one address needs one protection domain.
type Options struct {
	// Loopback serves the loopback addresses, and Network all others. They may be the same.
	Loopback, Network *verbs.Device
	// BindLoopback lets a program bind to loopback on a host that has other addresses.
	BindLoopback bool
	// Logger gets the causes of events that report a failure.
	Logger *slog.Logger
}

// A Manager holds the identifiers of a process.
type Manager struct {
	options Options

	mu        sync.Mutex // guards every identifier, channel and port
	changed   sync.Cond  // an event is taken or acknowledged, a handshake ends, or a listener stops
	wildcards map[portName]*port
	accepting int   // the calls of Accept that are under way
	belated   []*ID // whose Disconnected waits for one of those
}

// New returns a manager.
func New(options Options) *Manager {
	m := &Manager{options: options, wildcards: map[portName]*port{}}
	m.changed.L = &m.mu
	return m
}

// ErrLoopback is why a bind to loopback fails.
var ErrLoopback = fmt.Errorf("%w: other hosts can't reach it, and a program may advertise whatever it can bind", syscall.EADDRNOTAVAIL)

// devicesFor returns the devices of an address: one, or all for the wildcard.
func (m *Manager) devicesFor(addr netip.Addr) []*verbs.Device {
	switch {
	case addr.IsUnspecified():
		return slices.Compact([]*verbs.Device{m.options.Network, m.options.Loopback})
	case addr.IsLoopback():
		return []*verbs.Device{m.options.Loopback}
	}
	return []*verbs.Device{m.options.Network}
}

// checkBindable returns why a program can't bind to an address that isn't the wildcard, or nil.
func (m *Manager) checkBindable(addr netip.Addr) error {
	switch local, err := hostaddr.IsLocal(addr); {
	case err != nil:
		return err
	case !local:
		return fmt.Errorf("%w: %v isn't an address of this host", syscall.EADDRNOTAVAIL, addr)
	}
	if addr.IsLoopback() && !m.options.BindLoopback {
		if others, err := hostaddr.Advertisable(netip.Addr{}); err != nil {
			return err
		} else if len(others) > 0 {
			return ErrLoopback
		}
	}
	switch up, err := hostaddr.IsUp(addr); {
	case err != nil:
		return err
	case !up:
		return fmt.Errorf("%w: the interface of %v is down", syscall.ENODEV, addr)
	}
	device := m.devicesFor(addr)[0]
	served, err := device.Addresses(addr)
	routed, _ := hostaddr.RouteSource(addr) // which stands for the further addresses of a subnet, such as 127.0.0.2
	if err == nil && !slices.Contains(served, addr) && !slices.Contains(served, routed) {
		return fmt.Errorf("%w: %s doesn't serve %v; it may be confined to another address", syscall.ENODEV, device.Transport(), addr)
	}
	return err
}

// sourceFor returns the address from which a device reaches a host or a group.
func sourceFor(device *verbs.Device, dest netip.Addr) (netip.Addr, error) {
	if dest.IsMulticast() {
		if routed, ok := hostaddr.RouteSource(dest); ok {
			return routed, nil
		}
		return netip.Addr{}, fmt.Errorf("%w: no route leads to the group %v; add one, or give a source address", syscall.ENETUNREACH, dest)
	}
	sources, err := device.Addresses(dest)
	if err != nil {
		return netip.Addr{}, err
	}
	if len(sources) == 0 {
		return netip.Addr{}, fmt.Errorf("%w: %s can't reach %v; check the routes, or choose another transport", syscall.ENETUNREACH, device.Transport(), dest)
	}
	return sources[0], nil
}
