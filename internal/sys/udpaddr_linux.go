package sys

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"strconv"

	"golang.org/x/sys/unix"
)

// A rawAddr is a sockaddr_in or a sockaddr_in6.
type rawAddr [unix.SizeofSockaddrInet6]byte

// set encodes addr, and returns its length. It fails if the zone is no interface.
func (a *rawAddr) set(addr netip.AddrPort, z *zones, fd int) (size uint32, ok bool) {
	*a = rawAddr{}
	binary.BigEndian.PutUint16(a[2:], addr.Port())
	ip := addr.Addr().Unmap()
	if ip.Is4() {
		binary.NativeEndian.PutUint16(a[:], unix.AF_INET) // which a socket of both families takes too
		*(*[4]byte)(a[4:]) = ip.As4()
		return unix.SizeofSockaddrInet4, true
	}
	index, ok := z.index(fd, ip.Zone())
	binary.NativeEndian.PutUint16(a[:], unix.AF_INET6)
	*(*[16]byte)(a[8:]) = ip.As16()
	binary.NativeEndian.PutUint32(a[24:], index)
	return unix.SizeofSockaddrInet6, ok
}

func (a *rawAddr) get(z *zones, fd int) netip.AddrPort {
	port := binary.BigEndian.Uint16(a[2:])
	if binary.NativeEndian.Uint16(a[:]) == unix.AF_INET {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(a[4:])), port)
	}
	return netip.AddrPortFrom(z.addr(fd, [16]byte(a[8:]), binary.NativeEndian.Uint32(a[24:])), port)
}

// zones remembers the last few interfaces whose name or index was asked for. It asks a socket, which
// knows its own network namespace.
type zones struct {
	known [4]zone
	next  int
}

type zone struct {
	index uint32
	name  string
}

func (z *zones) remember(e zone) {
	z.known[z.next] = e
	z.next = (z.next + 1) % len(z.known)
}

// index takes an interface's name or number.
func (z *zones) index(fd int, name string) (uint32, bool) {
	for _, e := range z.known {
		if e.name == name {
			return e.index, true
		}
	}
	if name == "" {
		return 0, true
	}
	if request, err := unix.NewIfreq(name); err == nil && unix.IoctlIfreq(fd, unix.SIOCGIFINDEX, request) == nil {
		z.remember(zone{request.Uint32(), name})
		return request.Uint32(), true
	}
	index, err := strconv.ParseUint(name, 10, 32)
	if err == nil {
		z.remember(zone{uint32(index), name})
	}
	return uint32(index), err == nil
}

// addr returns an address that was seen on an interface, with a zone if it needs one.
func (z *zones) addr(fd int, b [16]byte, index uint32) netip.Addr {
	ip := netip.AddrFrom16(b).Unmap()
	if index == 0 || ip.Is4() || !ip.IsLinkLocalUnicast() && !ip.IsLinkLocalMulticast() {
		return ip
	}
	for _, e := range z.known {
		if e.index == index {
			return ip.WithZone(e.name)
		}
	}
	name := strconv.FormatUint(uint64(index), 10)
	var request unix.Ifreq
	if request.SetUint32(index); unix.IoctlIfreq(fd, unix.SIOCGIFNAME, &request) == nil {
		name = request.Name()
	}
	z.remember(zone{index, name})
	return ip.WithZone(name)
}

// attach binds or connects.
func attach(call uintptr, fd int, addr netip.AddrPort) error {
	var raw rawAddr
	size, ok := raw.set(addr, new(zones), fd)
	if !ok {
		return fmt.Errorf("interface %q: %w", addr.Addr().Zone(), unix.ENODEV)
	}
	if errno := raw.pass(call, fd, size); errno != 0 {
		return errno
	}
	return nil
}

func socketName(fd int) (netip.AddrPort, error) {
	var raw rawAddr
	if errno := raw.getsockname(fd); errno != 0 {
		return netip.AddrPort{}, callError("getsockname", errno)
	}
	return raw.get(new(zones), fd), nil
}
