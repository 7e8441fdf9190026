// Package sockaddr converts the socket addresses of a C program. Its functions are safe for concurrent use.
package sockaddr

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/internal/hostaddr"
)

// ErrUnreadable means that the pointer to an address is wrong.
var ErrUnreadable = fmt.Errorf("%w: the address is null, or can't be read", syscall.EINVAL)

// Read returns the struct sockaddr at p, with IPv4 unmapped. The error is [ErrUnreadable], or wraps
// [syscall.EAFNOSUPPORT].
func Read[T any](p *T) (netip.AddrPort, error) {
	four, six := cmem.Member[syscall.RawSockaddrInet4](p), cmem.Member[syscall.RawSockaddrInet6](p)
	switch {
	case !cmem.Readable(four):
	case four.Family == syscall.AF_INET:
		return netip.AddrPortFrom(netip.AddrFrom4(four.Addr), swapped(four.Port)), nil
	case four.Family != syscall.AF_INET6:
		return netip.AddrPort{}, fmt.Errorf("%w: the family is %d, but must be AF_INET or AF_INET6", syscall.EAFNOSUPPORT, four.Family)
	case cmem.Readable(six):
		return netip.AddrPortFrom(withScope(netip.AddrFrom16(six.Addr).Unmap(), six.Scope_id), swapped(six.Port)), nil
	}
	return netip.AddrPort{}, ErrUnreadable
}

// Write stores an address in a place that has room for either family. It leaves the place alone if the
// address is zero.
func Write[T any](place *T, address netip.AddrPort) {
	switch addr, port := address.Addr().Unmap(), swapped(address.Port()); {
	case addr.Is4():
		*cmem.Member[syscall.RawSockaddrInet4](place) = syscall.RawSockaddrInet4{Family: syscall.AF_INET, Port: port, Addr: addr.As4()}
	case addr.Is6():
		*cmem.Member[syscall.RawSockaddrInet6](place) = syscall.RawSockaddrInet6{
			Family: syscall.AF_INET6, Port: port, Addr: addr.As16(), Scope_id: hostaddr.ZoneIndex(addr),
		}
	}
}

// withScope undoes [hostaddr.ZoneIndex]. Like the kernel, it heeds the scope only of a link-local address.
func withScope(addr netip.Addr, index uint32) netip.Addr {
	if addr.IsLinkLocalUnicast() || addr.IsLinkLocalMulticast() {
		if link, err := net.InterfaceByIndex(int(index)); err == nil {
			return addr.WithZone(link.Name)
		}
	}
	return addr
}

// swapped converts between the network's byte order and the host's.
func swapped(port uint16) uint16 {
	return binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(make([]byte, 0, 2), port))
}
