//go:build !amd64 || purego

package inet

import (
	"encoding/binary"
	"math/bits"
)

// sumBlocks returns a sum that folds to that of the little-endian words that b starts with, and the rest of b.
func sumBlocks(b []byte) (uint64, []byte) {
	le := binary.LittleEndian
	var total, carries uint64
	for ; len(b) >= 32; b = b[32:] {
		block, carry := bits.Add64(le.Uint64(b), le.Uint64(b[8:]), 0)
		block, carry = bits.Add64(block, le.Uint64(b[16:]), carry)
		block, carry = bits.Add64(block, le.Uint64(b[24:]), carry)
		total, carry = bits.Add64(total, block, carry)
		carries += carry
	}
	return total>>32 + total&0xffffffff + carries, b
}
