//go:build !purego

package inet

import "golang.org/x/sys/cpu"

// sumLanes adds up the 32-bit lanes in one or more blocks of 64 bytes, modulo 2^32, and apart from that their high
// words. A packet has too few for the sum of either half to overflow.
//
//go:noescape
func sumLanes(blocks []byte) (lanes, highs uint32)

// sumBlocks returns the plain sum of the little-endian words that b starts with, and the rest of b.
func sumBlocks(b []byte) (uint64, []byte) {
	whole := len(b) &^ 63
	if whole == 0 || !cpu.X86.HasAVX2 {
		return 0, b
	}
	lanes, highs := sumLanes(b[:whole])
	return uint64(lanes-highs<<16) + uint64(highs), b[whole:]
}
