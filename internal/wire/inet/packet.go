// Package inet does to IP packets what a network adapter does: it finds their flows, completes their
// checksums, and splits and coalesces TCP segments. It does no I/O, and allocates only for fragments.
package inet

import (
	"encoding/binary"
	"errors"
	"math/bits"
	"net/netip"
)

// ErrMalformed means that a packet's headers don't agree with each other or with its length.
var ErrMalformed = errors.New("malformed IP packet")

// The protocols that this package knows.
const (
	ICMP   = 1
	TCP    = 6
	UDP    = 17
	ICMPv6 = 58

	hopByHop           = 0
	routing            = 43
	fragment           = 44
	destinationOptions = 60
	sctp               = 132
)

const (
	// Header4 is the size of IPv4's header without options.
	Header4 = 20
	// Header6 is that of IPv6's.
	Header6 = 40
	// MaxPacket is the size of the longest packet.
	MaxPacket = Header6 + 0xffff
	// MinMTU6 is what IPv6 needs of a link.
	MinMTU6 = 1280
)

// Where the fields of IP's headers start.
const (
	length4, id4, fragment4, hops4, protocol4, checksum4, source4, dest4 = 2, 4, 6, 8, 9, 10, 12, 16
	length6, next6, hops6, source6, dest6                                = 4, 6, 7, 8, 24

	dontFragment = 0x4000
	fragmentBits = 0x3fff // "more fragments", and the offset
)

var be = binary.BigEndian

// A Packet is an IPv4 or IPv6 packet, and what its headers say.
type Packet struct {
	// Bytes is part of the slice that was parsed.
	Bytes        []byte
	Source, Dest netip.Addr
	// Protocol is that of the header at Transport. In a Fragment there may be none.
	Protocol  uint8
	Fragment  bool
	Transport int
}

// Parse reads the packet that b starts with.
func (p *Packet) Parse(b []byte) error {
	switch {
	case len(b) >= Header4 && b[0]>>4 == 4:
		return p.parse4(b)
	case len(b) >= Header6 && b[0]>>4 == 6:
		return p.parse6(b)
	}
	return ErrMalformed
}

func (p *Packet) parse4(b []byte) error {
	header, length := int(b[0]&0xf)*4, int(be.Uint16(b[length4:]))
	if header < Header4 || length < header || length > len(b) {
		return ErrMalformed
	}
	p.Bytes, p.Source, p.Dest = b[:length], netip.AddrFrom4([4]byte(b[source4:])), netip.AddrFrom4([4]byte(b[dest4:]))
	p.Protocol, p.Fragment, p.Transport = b[protocol4], be.Uint16(b[fragment4:])&fragmentBits != 0, header
	return nil
}

func (p *Packet) parse6(b []byte) error {
	const unit = 8 // of an extension header's length
	length, next, at := Header6+int(be.Uint16(b[length6:])), b[next6], Header6
	if length > len(b) {
		return ErrMalformed
	}
	for next == hopByHop || next == routing || next == destinationOptions {
		if at+unit > length {
			return ErrMalformed
		}
		next, at = b[at], at+unit+int(b[at+1])*unit
	}
	if at > length {
		return ErrMalformed
	}
	p.Bytes, p.Source, p.Dest = b[:length], netip.AddrFrom16([16]byte(b[source6:])), netip.AddrFrom16([16]byte(b[dest6:]))
	p.Protocol, p.Fragment, p.Transport = next, next == fragment, at
	return nil
}

// Payload returns the bytes from Transport on.
func (p *Packet) Payload() []byte { return p.Bytes[p.Transport:] }

// HopLimit returns that field, or IPv4's time to live.
func (p *Packet) HopLimit() uint8 {
	if p.Source.Is4() {
		return p.Bytes[hops4]
	}
	return p.Bytes[hops6]
}

// addresses returns the source's bytes and the destination's, which follow each other.
func (p *Packet) addresses() []byte {
	if p.Source.Is4() {
		return p.Bytes[source4:Header4]
	}
	return p.Bytes[source6:Header6]
}

// ports returns both, or zero if the packet shows none.
func (p *Packet) ports() uint32 {
	if payload := p.Payload(); !p.Fragment && len(payload) >= 4 && (p.Protocol == TCP || p.Protocol == UDP || p.Protocol == sctp) {
		return be.Uint32(payload)
	}
	return 0
}

// Queue returns which of n queues the packet's flow belongs to, by a hash of its addresses, protocol
// and ports. A fragment counts as having no ports.
func (p *Packet) Queue(n int) int {
	const golden = 0x9e3779b97f4a7c15
	hash := uint64(p.ports())<<8 | uint64(p.Protocol)
	for rest := p.addresses(); len(rest) > 0; rest = rest[8:] {
		high, low := bits.Mul64(hash^be.Uint64(rest), golden)
		hash = high ^ low
	}
	queue, _ := bits.Mul64(hash*golden, uint64(n))
	return int(queue)
}

// AppendHeader adds the header of a packet with so many bytes of payload to b. The addresses must be of one family.
func AppendHeader(b []byte, source, dest netip.Addr, protocol, hopLimit uint8, payload int) []byte {
	start := len(b)
	if source.Is4() {
		from, to := source.As4(), dest.As4()
		b = append(append(append(b, 4<<4|Header4/4, 0, 0, 0, 0, 0, 0, 0, hopLimit, protocol, 0, 0), from[:]...), to[:]...)
	} else {
		from, to := source.As16(), dest.As16()
		b = append(append(append(b, 6<<4, 0, 0, 0, 0, 0, protocol, hopLimit), from[:]...), to[:]...)
	}
	setLength(b[start:], len(b)-start+payload)
	return b
}

// setLength makes an IP header that of a packet of n bytes.
func setLength(header []byte, n int) {
	if header[0]>>4 == 6 {
		be.PutUint16(header[length6:], uint16(n-Header6))
		return
	}
	be.PutUint16(header[length4:], uint16(n))
	be.PutUint16(header[checksum4:], 0)
	be.PutUint16(header[checksum4:], ^sum(header[:header[0]&0xf*4]))
}
