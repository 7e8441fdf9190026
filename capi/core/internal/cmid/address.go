//go:build linux

package cmid

import (
	"errors"
	"fmt"
	"net/netip"
	"syscall"

	"github.com/darter-rdma/darter/verbs"
)

// Bind gives the identifier an address of this host, with the device that serves it, or else the wildcard.
// Port zero stands for any that is free.
func (id *ID) Bind(addr netip.AddrPort) error {
	id.mu.Lock()
	defer id.mu.Unlock()
	return id.bind(addr)
}

// BindWithoutDevice binds to loopback where Bind gives [ErrLoopback]. As with the wildcard, the identifier gets no device,
// which tells the program that it has nothing to advertise.
func (id *ID) BindWithoutDevice(addr netip.AddrPort) error {
	id.mu.Lock()
	defer id.mu.Unlock()
	if id.state != idle {
		return id.errState(stateNames[idle])
	}
	err := id.takePort(addr)
	id.view.Device = nil
	return err
}

func (id *ID) bind(addr netip.AddrPort) error {
	if id.state != idle {
		return id.errState(stateNames[idle])
	}
	if !addr.Addr().IsUnspecified() {
		if err := id.checkBindable(addr.Addr()); err != nil {
			return err
		}
	}
	return id.takePort(addr)
}

// ResolveAddr finds the device and the source for a destination, and reports AddrResolved or AddrError.
// If source is valid and the identifier unbound, it first binds to that.
func (id *ID) ResolveAddr(source, dest netip.AddrPort) error {
	id.mu.Lock()
	defer id.mu.Unlock()
	if id.state > bound {
		return id.errState("unbound or bound")
	}
	if id.state == bound {
		source = id.view.Local
	}
	if source.IsValid() && source.Addr().Is4() != dest.Addr().Is4() {
		return fmt.Errorf("%w: %v and %v are of different families", syscall.EINVAL, source.Addr(), dest.Addr())
	}
	if id.state == idle && source.IsValid() {
		if err := id.bind(source); err != nil {
			return err
		}
	}
	device, local := id.view.Device, id.view.Local.Addr()
	if dest.Addr().IsUnspecified() {
		dest = netip.AddrPortFrom(id.thisHost(dest.Addr()), dest.Port())
	}
	if device == nil {
		device = id.devicesFor(dest.Addr())[0]
	}
	if err := id.checkService(device); err != nil {
		return err
	}
	routed, err := sourceFor(device, dest.Addr())
	switch {
	case id.view.Device == nil:
		local = routed
	case dest.Addr().IsMulticast():
		err = nil // with a source, a group needs no route
	}
	if err != nil {
		id.reportFailure(Event{Kind: AddrError, Status: -int(ErrnoOf(err))}, dest, err)
		return nil
	}
	if id.state == idle {
		if err := id.takePort(netip.AddrPortFrom(local, 0)); err != nil {
			return err
		}
	}
	id.view.Device, id.view.Local, id.view.Remote = device, netip.AddrPortFrom(local, id.view.Local.Port()), dest
	id.state = addrResolved
	id.report(Event{Kind: AddrResolved})
	return nil
}

// thisHost returns what a wildcard means as a destination.
func (id *ID) thisHost(wildcard netip.Addr) netip.Addr {
	switch {
	case id.view.Device != nil:
		return id.view.Local.Addr()
	case wildcard.Is4():
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return netip.IPv6Loopback()
}

// ResolveRoute reports RouteResolved, since the route was found with the address.
func (id *ID) ResolveRoute() error {
	id.mu.Lock()
	defer id.mu.Unlock()
	if id.state != addrResolved {
		return id.errState("fresh from rdma_resolve_addr")
	}
	id.state, id.view.Routed = routeResolved, true
	id.report(Event{Kind: RouteResolved})
	return nil
}

// ErrnoOf returns the errno for an error of this package.
func ErrnoOf(err error) syscall.Errno {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	switch {
	case errors.Is(err, verbs.ErrInUse):
		return syscall.EADDRINUSE
	case errors.Is(err, verbs.ErrUnsupported):
		return syscall.EOPNOTSUPP
	case errors.Is(err, verbs.ErrTimeout):
		return syscall.ETIMEDOUT
	case errors.Is(err, verbs.ErrDisconnected):
		return syscall.ECONNRESET
	case errors.Is(err, verbs.ErrInvalid), errors.Is(err, verbs.ErrLimit), errors.Is(err, verbs.ErrState), errors.Is(err, verbs.ErrClosed):
		return syscall.EINVAL
	}
	return syscall.EPROTO
}
