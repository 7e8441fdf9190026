//go:build !amd64 || purego

package ib

import "encoding/binary"

// Here hash/crc32 is the fastest there is.
const canFold = false

// fold returns 16 bytes whose remainder is r continued over b, which is one or more times foldSize.
func fold(r uint32, b []byte, _ *foldFactors) (low, high uint64) {
	end := len(b) - 16
	return uint64(extend(r, b[:end])) ^ binary.LittleEndian.Uint64(b[end:]), binary.LittleEndian.Uint64(b[end+8:])
}
