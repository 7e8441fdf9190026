package ibv

import (
	"encoding/binary"
	"net/netip"
	"strconv"

	"github.com/darter-rdma/darter/internal/hostaddr"
)

// The sizes of struct sockaddr_in and struct sockaddr_in6.
const (
	ipv4Size = 16 // sizeof(struct sockaddr_in)
	ipv6Size = 28 // sizeof(struct sockaddr_in6)
)

// newSockaddr returns nil for the zero address.
func newSockaddr(address netip.AddrPort) (_ *sockaddr, size uint32) {
	addr := address.Addr().Unmap()
	if !addr.IsValid() {
		return nil, 0
	}
	s := new(sockaddr)
	binary.BigEndian.PutUint16(s.port[:], address.Port())
	if addr.Is4() {
		s.family, s.ipv4 = familyIPv4, addr.As4()
		return s, ipv4Size
	}
	s.family, s.ipv6, s.zone = familyIPv6, addr.As16(), hostaddr.ZoneIndex(addr)
	return s, ipv6Size
}

func (s *sockaddr) addrPort() netip.AddrPort {
	var addr netip.Addr
	switch s.family {
	case familyIPv4:
		addr = netip.AddrFrom4(s.ipv4)
	case familyIPv6:
		if addr = netip.AddrFrom16(s.ipv6).Unmap(); addr.IsLinkLocalUnicast() && s.zone != 0 {
			addr = addr.WithZone(strconv.Itoa(int(s.zone)))
		}
	default:
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(s.port[:]))
}

func addressArg(address netip.AddrPort) argument {
	s, _ := newSockaddr(address)
	return ptr(s)
}
