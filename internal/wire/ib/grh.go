package ib

import (
	"encoding/binary"
	"errors"
	"net/netip"
)

// GRHSize is the size of the global route header, with which a datagram's receive starts.
const GRHSize = ipv6Size

// ErrGRH is the error of bytes that hold neither kind of IP header.
var ErrGRH = errors.New("ib: global route header is neither IPv4 nor IPv6")

// A GRH is a global route header. On RoCEv2 that is the datagram's IP header: one of IPv6, or one of
// IPv4 in the last 20 bytes.
type GRH struct {
	Source, Dest           netip.Addr // the header is of IPv4 if both are Is4
	TrafficClass, HopLimit uint8
	FlowLabel              uint32 // IPv6 only
	// Length is that of all that follows the IP header: the UDP header, and the packet with its CRC.
	Length uint16
}

// Put encodes the header in the first GRHSize bytes of b.
func (g *GRH) Put(b []byte) {
	be, from, to := binary.BigEndian, g.Source.As16(), g.Dest.As16()
	clear(b[:GRHSize])
	if !g.Source.Is4() || !g.Dest.Is4() {
		be.PutUint32(b, 6<<28|uint32(g.TrafficClass)<<20|g.FlowLabel&flowLabelMask)
		be.PutUint16(b[4:], g.Length)
		b[6], b[7] = protocolUDP, g.HopLimit
		copy(b[8:], from[:])
		copy(b[24:], to[:])
		return
	}
	ip := b[GRHSize-ipv4Size : GRHSize]
	ip[0], ip[1], ip[6], ip[8], ip[9] = 4<<4|ipv4Size/4, g.TrafficClass, dontFragment, g.HopLimit, protocolUDP
	be.PutUint16(ip[2:], ipv4Size+g.Length)
	copy(ip[12:], from[12:])
	copy(ip[16:], to[12:])
	be.PutUint16(ip[10:], headerChecksum(ip))
}

const flowLabelMask = 1<<20 - 1

// Parse decodes the first GRHSize bytes of b. An adapter leaves anything in front of an IPv4 header,
// so if both versions are possible the checksum decides, as it does in Linux.
func (g *GRH) Parse(b []byte) error {
	if len(b) < GRHSize {
		return ErrLength
	}
	be, ip, maybe6 := binary.BigEndian, b[GRHSize-ipv4Size:GRHSize], b[0]>>4 == 6
	switch {
	case ip[0] == 4<<4|ipv4Size/4 && (!maybe6 || headerChecksum(ip) == 0):
		*g = GRH{
			Source: netip.AddrFrom4([4]byte(ip[12:])), Dest: netip.AddrFrom4([4]byte(ip[16:])),
			TrafficClass: ip[1], HopLimit: ip[8], Length: max(be.Uint16(ip[2:]), ipv4Size) - ipv4Size,
		}
	case maybe6:
		*g = GRH{
			Source: netip.AddrFrom16([16]byte(b[8:])), Dest: netip.AddrFrom16([16]byte(b[24:])),
			TrafficClass: uint8(be.Uint16(b) >> 4), HopLimit: b[7],
			FlowLabel: be.Uint32(b) & flowLabelMask, Length: be.Uint16(b[4:]),
		}
	default:
		return ErrGRH
	}
	return nil
}

// headerChecksum returns the Internet checksum of an IPv4 header, which is 0 if it has the right one.
func headerChecksum(ip []byte) uint16 {
	var sum uint32
	for i := 0; i < ipv4Size; i += 2 {
		sum += uint32(binary.BigEndian.Uint16(ip[i:]))
	}
	sum = sum&0xffff + sum>>16
	return ^uint16(sum + sum>>16)
}
