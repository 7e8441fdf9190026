//go:build linux

package cmid

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"syscall"

	"github.com/darter-rdma/darter/internal/hostaddr"
	"github.com/darter-rdma/darter/verbs"
)

// An identifier has its port from when it is bound, but a device takes one only to listen. So a socket holds the place:
// one of TCP for a device that works on those, and otherwise one of UDP, which is what RoCE listens on. That leaves
// the choice of free ports, and the rules on conflicts and privileges, to the kernel.

// sharing is an identifier's options for its port.
type sharing struct{ reuse, onlyIPv6 bool }

type portName struct {
	service verbs.QPType
	number  uint16
}

// A port is an address that is bound.
type port struct {
	addr    netip.AddrPort
	devices []*verbs.Device
	// A device listens on the wildcards of both families at once, so one identifier of each can hold the same port.
	holders   []*ID
	socket    int // stowed, or -1 if the place isn't held
	listeners []*verbs.Listener
}

// covers reports whether a bound identifier is for the clients of an address's family.
func (id *ID) covers(addr netip.Addr) bool {
	own := id.view.Local.Addr()
	return own.Is4() == addr.Is4() || own == netip.IPv6Unspecified() && !id.sharing.onlyIPv6
}

// takePort binds the identifier.
func (id *ID) takePort(addr netip.AddrPort) error {
	p := id.wildcards[portName{id.service, addr.Port()}]
	shares := p != nil && addr.Addr().IsUnspecified() && len(p.holders) == 1 && !p.holders[0].covers(addr.Addr()) &&
		(addr.Addr().Is4() || id.sharing.onlyIPv6)
	if !shares {
		p = &port{addr: addr, devices: id.devicesFor(addr.Addr())}
		if err := id.checkService(p.devices[0]); err != nil {
			return err
		}
		if err := p.hold(id.sharing.reuse); err != nil {
			return fmt.Errorf("bind to %v: %w", addr, err)
		}
	}
	if addr.Addr().IsUnspecified() {
		id.wildcards[portName{id.service, p.addr.Port()}] = p
	} else {
		id.view.Device = p.devices[0]
	}
	p.holders = append(p.holders, id)
	id.port, id.view.Local, id.state = p, netip.AddrPortFrom(addr.Addr(), p.addr.Port()), bound
	return nil
}

func (id *ID) checkService(device *verbs.Device) error {
	if id.service == verbs.Datagram && !device.Capabilities().Datagrams {
		return fmt.Errorf("%w: %s has no datagrams, and so no RDMA_PS_UDP; choose another transport", syscall.EOPNOTSUPP, device.Transport())
	}
	return nil
}

// unbind gives the identifier's port up, if it has one.
func (id *ID) unbind() error {
	p := id.port
	if p == nil {
		return nil
	}
	id.port = nil
	if p.holders = slices.DeleteFunc(p.holders, func(holder *ID) bool { return holder == id }); len(p.holders) > 0 {
		return nil
	}
	if name := (portName{id.service, p.addr.Port()}); id.wildcards[name] == p {
		delete(id.wildcards, name)
	}
	p.release()
	return p.stopListening()
}

// hold opens the socket, and fills in the port's number.
func (p *port) hold(reuse bool) (err error) {
	kind := syscall.SOCK_DGRAM
	if p.devices[0].Capabilities().Sockets {
		kind = syscall.SOCK_STREAM
	}
	p.socket, err = bindSocket(kind, p.addr, reuse)
	if errors.Is(err, syscall.EADDRINUSE) && kind == syscall.SOCK_STREAM {
		p.socket, err = bindSocket(kind, p.addr, true) // what is in the way may be a connection of an earlier listener
	}
	if err != nil {
		return err
	}
	name, err := syscall.Getsockname(p.socket)
	switch name := name.(type) {
	case *syscall.SockaddrInet4:
		p.addr = netip.AddrPortFrom(p.addr.Addr(), uint16(name.Port))
	case *syscall.SockaddrInet6:
		p.addr = netip.AddrPortFrom(p.addr.Addr(), uint16(name.Port))
	}
	if err == nil && kind == syscall.SOCK_DGRAM && !p.addr.Addr().IsUnspecified() {
		// Clients are then refused, not left waiting for a listener. A wildcard would lose its other addresses by this.
		err = syscall.Connect(p.socket, name)
	}
	if p.socket = stow(p.socket); err != nil {
		p.release()
	}
	return err
}

func (p *port) release() {
	if p.socket >= 0 {
		discard(p.socket)
		p.socket = -1
	}
}

// bindSocket returns a descriptor, or -1.
func bindSocket(kind int, addr netip.AddrPort, reuse bool) (int, error) {
	var name syscall.Sockaddr
	family := syscall.AF_INET6
	if ip := addr.Addr(); ip.Is4() {
		family, name = syscall.AF_INET, &syscall.SockaddrInet4{Addr: ip.As4(), Port: int(addr.Port())}
	} else {
		name = &syscall.SockaddrInet6{Addr: ip.As16(), Port: int(addr.Port()), ZoneId: hostaddr.ZoneIndex(ip)}
	}
	fd, err := syscall.Socket(family, kind|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	if reuse {
		err = syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	}
	if err == nil {
		err = syscall.Bind(fd, name)
	}
	if err != nil {
		return -1, errors.Join(err, syscall.Close(fd))
	}
	return fd, nil
}
