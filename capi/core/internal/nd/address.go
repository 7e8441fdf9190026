package nd

import (
	"encoding/binary"
	"net/netip"
	"strconv"

	"github.com/darter-rdma/darter/internal/hostaddr"
)

// The socket addresses of 64-bit Windows.
const (
	familyIPv4, sizeIPv4 = 2, 16
	familyIPv6, sizeIPv6 = 23, 28

	listHeaderSize = 8  // a count, and padding
	listEntrySize  = 16 // a pointer, a length, and padding
)

// ParseAddress reads a sockaddr_in or a sockaddr_in6. It returns the zero value for anything else, which every method
// refuses with [InvalidAddress].
func ParseAddress(b []byte) netip.AddrPort {
	var addr netip.Addr
	switch {
	case len(b) >= sizeIPv4 && binary.LittleEndian.Uint16(b) == familyIPv4:
		addr = netip.AddrFrom4([4]byte(b[4:]))
	case len(b) >= sizeIPv6 && binary.LittleEndian.Uint16(b) == familyIPv6:
		addr = netip.AddrFrom16([16]byte(b[8:])).Unmap()
		if scope := binary.LittleEndian.Uint32(b[24:]); scope != 0 {
			addr = addr.WithZone(strconv.FormatUint(uint64(scope), 10))
		}
	default:
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(b[2:]))
}

// AppendAddress appends what [ParseAddress] reads.
func AppendAddress(b []byte, address netip.AddrPort) []byte {
	var raw [sizeIPv6]byte
	addr := address.Addr()
	binary.BigEndian.PutUint16(raw[2:], address.Port())
	if addr.Is4() {
		raw[0] = familyIPv4
		copy(raw[4:], addr.AsSlice())
		return append(b, raw[:sizeIPv4]...)
	}
	raw[0] = familyIPv6
	copy(raw[8:], addr.AsSlice())
	binary.LittleEndian.PutUint32(raw[24:], hostaddr.ZoneIndex(addr))
	return append(b, raw[:]...)
}

// AddressList returns a SOCKET_ADDRESS_LIST, whose pointers are right once it has been copied to base.
func AddressList(base uint64, addrs []netip.Addr) []byte {
	list := make([]byte, listHeaderSize+listEntrySize*len(addrs))
	binary.LittleEndian.PutUint32(list, uint32(len(addrs)))
	for i, addr := range addrs {
		offset := len(list)
		list = AppendAddress(list, netip.AddrPortFrom(addr, 0))
		entry := list[listHeaderSize+listEntrySize*i:]
		binary.LittleEndian.PutUint64(entry, base+uint64(offset))
		binary.LittleEndian.PutUint32(entry[8:], uint32(len(list)-offset))
	}
	return list
}
