package ib

import (
	"encoding/binary"
	"hash/crc32"
	"sync"
)

// This file is the arithmetic of CRC-32. A remainder is a polynomial with x⁰ in its top bit, and is
// linear in the message: each byte's share can be looked up alone, and the shares XORed.

const (
	// farthest is the most bytes that follow a field whose share is looked up: IPv6's payload length.
	farthest = 43
	// vectorFrom is the length from which hash/crc32 uses the processor's instructions.
	vectorFrom = 64
	radix      = 128
	// fold takes so many bytes at a time, and pays from twice as many.
	foldSize = 128
)

// foldFactors move 16 bytes forward by foldSize, by 32 and by 16 bytes: one factor for each half.
type foldFactors [3][2]uint64

var (
	// share[n][b] is the remainder of the byte b and n zeros after it.
	share [farthest + 1][256]uint32
	// back[0][n] is x^(-32n), which undoes n words of zeros; back[1][n] undoes radix times as many.
	back   [2][radix]uint32
	foldBy foldFactors

	makeTables = sync.OnceFunc(func() {
		share[0] = *crc32.IEEETable
		for n := range farthest {
			for b, r := range &share[n] {
				share[n+1][b] = share[0][byte(r)] ^ r>>8
			}
		}
		const one = 1 << 31
		for i, distance := range []int{foldSize, 32, 16} {
			// The product of two reflected values lacks a shift by one.
			foldBy[i] = [2]uint64{uint64(advance(one, distance+4)) << 1, uint64(advance(one, distance-4)) << 1}
		}
		step := uint32(one)
		for range 32 {
			if step&one != 0 {
				step = (step^crc32.IEEE)<<1 | 1
			} else {
				step <<= 1
			}
		}
		for digit := range back {
			power := uint32(one)
			for n := range radix {
				back[digit][n], power = power, multiply(power, step)
			}
			step = power
		}
	})
)

// advance returns the remainder r continued over n zeros.
func advance(r uint32, n int) uint32 {
	for range n {
		r = share[0][byte(r)] ^ r>>8
	}
	return r
}

// wordShare returns the remainder of a little-endian word and n zeros after it.
func wordShare(w uint32, n int) uint32 {
	return (share[n+3][byte(w)] ^ share[n+2][byte(w>>8)]) ^ (share[n+1][byte(w>>16)] ^ share[n][w>>24])
}

// fieldShare returns the remainder of a big-endian field and n zeros after it.
func fieldShare(v uint16, n int) uint32 { return share[n+1][v>>8] ^ share[n][byte(v)] }

// extend returns the remainder r continued over b, which is whole words. hash/crc32 takes what is
// short, or left over, a byte at a time, so it gets only long runs of whole vectors.
func extend(r uint32, b []byte) uint32 {
	le := binary.LittleEndian
	if canFold && len(b) >= 2*foldSize {
		n := len(b) &^ (foldSize - 1)
		low, high := fold(r, b[:n], &foldBy)
		r, b = wordShare(uint32(low), 12)^wordShare(uint32(low>>32), 8)^wordShare(uint32(high), 4)^wordShare(uint32(high>>32), 0), b[n:]
	}
	if len(b) >= vectorFrom {
		n := len(b) &^ 15
		r, b = ^crc32.Update(^r, crc32.IEEETable, b[:n]), b[n:]
	}
	for ; len(b) >= 12; b = b[12:] {
		r = wordShare(le.Uint32(b[4:]), 4) ^ wordShare(le.Uint32(b[8:]), 0) ^ wordShare(r^le.Uint32(b), 8)
	}
	for ; len(b) >= 4; b = b[4:] {
		r = wordShare(r^le.Uint32(b), 0)
	}
	return r
}

// rewind returns the remainder that so many words of zeros, fewer than radix², would turn into r.
func rewind(r uint32, words uint) uint32 {
	return multiply(r, multiply(back[0][words%radix], back[1][words/radix]))
}

// multiply returns the product of two remainders. Integer multiplication is free of carries if only
// every fourth bit is used, since the sums then fit in the gaps.
func multiply(a, b uint32) uint32 {
	const m = 0x1111111111111111
	x, y := uint64(a), uint64(b)
	x0, x1, x2, x3 := x&m, x&(m<<1), x&(m<<2), x&(m<<3)
	y0, y1, y2, y3 := y&m, y&(m<<1), y&(m<<2), y&(m<<3)
	product := (x0*y0^x1*y3^x2*y2^x3*y1)&m |
		(x0*y1^x1*y0^x2*y3^x3*y2)&(m<<1) |
		(x0*y2^x1*y1^x2*y0^x3*y3)&(m<<2) |
		(x0*y3^x1*y2^x2*y1^x3*y0)&(m<<3)
	return uint32(product>>31) ^ wordShare(uint32(product<<1), 0)
}
