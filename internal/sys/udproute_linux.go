package sys

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/darter-rdma/darter/internal/hostaddr"
	"golang.org/x/sys/unix"
)

// PathMTU returns the source address and the MTU of the route to remote, from local if that is
// valid. It sends nothing.
func PathMTU(local netip.Addr, remote netip.AddrPort) (source netip.Addr, mtu int, err error) {
	local, ip := local.Unmap(), remote.Addr().Unmap()
	fixed := local.IsValid() && !local.IsUnspecified()
	switch {
	case !ip.IsValid():
		return source, 0, callError("connect", unix.EDESTADDRREQ)
	case fixed && local.Is4() != ip.Is4():
		return source, 0, fmt.Errorf("no route from %v to %v: %w", local, ip, unix.EAFNOSUPPORT)
	}
	fd, err := udpSocket(ip)
	if err != nil {
		return source, 0, err
	}
	defer CloseFD(fd)
	if fixed {
		if err := attach(unix.SYS_BIND, fd, netip.AddrPortFrom(local, 0)); err != nil {
			return source, 0, callError("bind", err)
		}
	}
	if err := attach(unix.SYS_CONNECT, fd, remote); err != nil {
		return source, 0, callError("connect", err)
	}
	level, option := unix.SOL_IPV6, unix.IPV6_MTU
	if ip.Is4() {
		level, option = unix.SOL_IP, unix.IP_MTU
	}
	name, err := socketName(fd)
	if err != nil {
		return source, 0, err
	}
	mtu, err = unix.GetsockoptInt(fd, level, option)
	if errors.Is(err, unix.ENOPROTOOPT) { // under QEMU's emulation of a process
		link, err := hostaddr.InterfaceOf(name.Addr())
		if err != nil {
			return name.Addr(), 0, err
		}
		return name.Addr(), link.MTU, nil
	}
	return name.Addr(), mtu, callError("getsockopt", err)
}
