package inet

import (
	"encoding/binary"
	"math/bits"
)

// valid is the sum of bytes that include their checksum.
const valid = 0xffff

// sum returns the ones' complement sum of the 16-bit words in b, which is no longer than a packet. RFC 1071 shows that
// wider words and the other byte order lead to the same.
func sum(b []byte) uint16 {
	total, b := sumBlocks(b)
	for ; len(b) >= 8; b = b[8:] {
		word := binary.LittleEndian.Uint64(b)
		total += word>>32 + word&0xffffffff
	}
	for i, c := range b {
		total += uint64(c) << (i % 2 * 8)
	}
	return bits.ReverseBytes16(fold(total))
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
