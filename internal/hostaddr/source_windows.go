package hostaddr

import (
	"net/netip"

	"golang.org/x/sys/windows"
)

// connectedSource does without package net, which gives a UDP socket options that wine refuses.
func connectedSource(peer netip.AddrPort) (source netip.Addr, _ error) {
	ip, port := peer.Addr().Unmap(), int(peer.Port())
	family, to := int32(windows.AF_INET6), windows.Sockaddr(&windows.SockaddrInet6{Port: port, ZoneId: ZoneIndex(ip), Addr: ip.As16()})
	if ip.Is4() {
		family, to = windows.AF_INET, &windows.SockaddrInet4{Port: port, Addr: ip.As4()}
	}
	socket, err := windows.WSASocket(family, windows.SOCK_DGRAM, 0, nil, 0, windows.WSA_FLAG_NO_HANDLE_INHERIT)
	if err != nil {
		return source, err
	}
	defer func() { _ = windows.Closesocket(socket) }() // it has sent nothing
	if err := windows.Connect(socket, to); err != nil {
		return source, err
	}
	from, err := windows.Getsockname(socket)
	switch from := from.(type) {
	case *windows.SockaddrInet4:
		source = netip.AddrFrom4(from.Addr)
	case *windows.SockaddrInet6:
		if source = netip.AddrFrom16(from.Addr); from.ZoneId != 0 {
			source = source.WithZone(ip.Zone())
		}
	}
	return source, err
}
