package inet

import (
	"encoding/binary"
	"math/bits"
)

// valid is the sum of bytes that include their checksum.
const valid = 0xffff

// sum returns the ones' complement sum of b's 16-bit words. RFC 1071 shows that wider words and the other byte
// order lead to the same.
func sum(b []byte) uint16 {
	le := binary.LittleEndian
	var total, carry, carries uint64
	for ; len(b) >= 128; b = b[128:] {
		block := (*[128]byte)(b)
		// Each block has a chain of carries of its own, so that the processor overlaps them.
		s, c := bits.Add64(le.Uint64(block[0:]), le.Uint64(block[8:]), 0)
		s, c = bits.Add64(s, le.Uint64(block[16:]), c)
		s, c = bits.Add64(s, le.Uint64(block[24:]), c)
		s, c = bits.Add64(s, le.Uint64(block[32:]), c)
		s, c = bits.Add64(s, le.Uint64(block[40:]), c)
		s, c = bits.Add64(s, le.Uint64(block[48:]), c)
		s, c = bits.Add64(s, le.Uint64(block[56:]), c)
		s, c = bits.Add64(s, le.Uint64(block[64:]), c)
		s, c = bits.Add64(s, le.Uint64(block[72:]), c)
		s, c = bits.Add64(s, le.Uint64(block[80:]), c)
		s, c = bits.Add64(s, le.Uint64(block[88:]), c)
		s, c = bits.Add64(s, le.Uint64(block[96:]), c)
		s, c = bits.Add64(s, le.Uint64(block[104:]), c)
		s, c = bits.Add64(s, le.Uint64(block[112:]), c)
		s, c = bits.Add64(s, le.Uint64(block[120:]), c)
		total, c = bits.Add64(total, s, c)
		carries, _ = bits.Add64(carries, 0, c)
	}
	for ; len(b) >= 8; b = b[8:] {
		total, carry = bits.Add64(total, le.Uint64(b), 0)
		carries += carry
	}
	var tail uint64
	for i, c := range b {
		tail |= uint64(c) << (8 * i)
	}
	total, carry = bits.Add64(total, tail+carries, 0)
	return bits.ReverseBytes16(fold(total>>32 + total&0xffffffff + carry))
}

// fold reduces a plain sum of words, below 2^48, to their ones' complement sum.
func fold(s uint64) uint16 {
	s = s>>32 + s>>16&0xffff + s&0xffff
	s = s>>16 + s&0xffff
	return uint16(s>>16 + s)
}

// pseudoSum returns the sum of the pseudo-header for so many bytes of payload.
func (p *Packet) pseudoSum(payload int) uint16 {
	return fold(uint64(sum(p.addresses())) + uint64(p.Protocol) + uint64(payload))
}

// Checksum returns what the payload's checksum must be, if that is now zero, and zero if it is right. It
// covers the pseudo-header, as that of TCP and of ICMPv6 does.
func (p *Packet) Checksum() uint16 {
	payload := p.Payload()
	return ^fold(uint64(p.pseudoSum(len(payload))) + uint64(sum(payload)))
}
