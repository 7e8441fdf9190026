package ib

import (
	"encoding/binary"
	"math"
	"net/netip"
)

// CRCSize is the size of the invariant CRC, which ends every packet.
const CRCSize = 4

const (
	linkSize, ipv4Size, ipv6Size, udpSize = 8, 20, 40, 8

	protocolUDP  = 17
	dontFragment = 0x40
)

// A Route computes the invariant CRC of packets from one address and port to another. The CRC also
// covers the IP and UDP headers, but for the fields that routers change. Init must come first; the
// other methods only read the Route.
//
// A packet is a UDP payload, CRC included. It escapes to the heap, as all that hash/crc32 sees does.
type Route struct {
	headers uint32 // the remainder of the IP and UDP headers, with zeros for lengths and identification
	v4      bool
}

// Init sets the route. It is IPv4 if both addresses are Is4. Zones are ignored.
func (r *Route) Init(source, dest netip.AddrPort) {
	makeTables()
	const ones = 0xff
	r.v4 = source.Addr().Is4() && dest.Addr().Is4()
	from, to := source.Addr().As16(), dest.Addr().As16()
	b := append(make([]byte, 0, linkSize+ipv6Size+udpSize), ones, ones, ones, ones, ones, ones, ones, ones)
	if r.v4 {
		b = append(b, 4<<4|ipv4Size/4, ones, 0, 0, 0, 0, dontFragment, 0, ones, protocolUDP, ones, ones)
		b = append(append(b, from[12:]...), to[12:]...)
	} else {
		b = append(b, 6<<4|0x0f, ones, ones, ones, 0, 0, protocolUDP, ones)
		b = append(append(b, from[:]...), to[:]...)
	}
	b = binary.BigEndian.AppendUint16(b, source.Port())
	b = binary.BigEndian.AppendUint16(b, dest.Port())
	b = append(b, 0, 0, ones, ones)
	for r.headers = math.MaxUint32; len(b) > 0; b = b[4:] {
		r.headers = wordShare(r.headers^binary.LittleEndian.Uint32(b), 0)
	}
}

// Seal fills in the CRC of a packet, which must be whole words and have a base header. On IPv4 it is
// that of a datagram with the identification id and the flag Don't Fragment.
func (r *Route) Seal(packet []byte, id uint16) {
	end := len(packet) - CRCSize
	binary.LittleEndian.PutUint32(packet[end:], r.sum(packet[:end], id))
}

// Check reports whether a packet, of any length, has the right CRC.
//
// A UDP socket doesn't show IPv4's identification. Unless the guess is right, the CRC is run backwards
// to that field, and the packet passes if any value there explains it. So on IPv4 a corrupt packet
// passes once in 2¹⁶ times. One sent without Don't Fragment fails: RoCEv2 requires the flag, and to
// allow for both would let twice as many corrupt packets through.
func (r *Route) Check(packet []byte, guess uint16) bool {
	end := len(packet) - CRCSize
	if end < BaseSize || end%4 != 0 || len(packet) > math.MaxUint16-udpSize {
		return false
	}
	wrong := r.sum(packet[:end], guess) ^ binary.LittleEndian.Uint32(packet[end:])
	if wrong == 0 || !r.v4 {
		return wrong == 0
	}
	// The header's second word is the identification, and then the flags and the fragment offset.
	return rewind(wrong, uint(ipv4Size-4+udpSize+end)/4)>>16 == 0
}

// sum returns the CRC of a packet that lacks one.
func (r *Route) sum(b []byte, id uint16) uint32 {
	length := uint16(udpSize + len(b) + CRCSize)
	sum := r.headers ^ fieldShare(length, 2)
	if r.v4 {
		sum ^= fieldShare(ipv4Size+length, ipv4Size-4+udpSize) ^ fieldShare(id, ipv4Size-6+udpSize)
	} else {
		sum ^= fieldShare(length, ipv6Size-6+udpSize)
	}
	const congestionBits = 0xff // switches may set them
	le, rest := binary.LittleEndian, b[BaseSize:]
	sum = wordShare(le.Uint32(b[4:])|congestionBits, 4) ^ wordShare(le.Uint32(b[8:]), 0) ^ wordShare(sum^le.Uint32(b), 8)
	return ^extend(sum, rest)
}
