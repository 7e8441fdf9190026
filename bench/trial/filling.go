package main

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// errMismatch marks every failure of verification.
var errMismatch = errors.New("verification failed")

// A filling is a string of bytes that depend on their offset, and in which no
// byte is zero. So a cleared destination matches nowhere.
type filling uint64

func (p filling) word(offset int) uint64 {
	const odd, ones = 0x9e3779b97f4a7c15, 0x0101010101010101
	x := (uint64(p)<<40 + uint64(offset/8)) * odd
	x = (x ^ x>>32) * odd
	return (x ^ x>>32) | ones
}

func (p filling) byteAt(offset int) byte { return byte(p.word(offset) >> (offset % 8 * 8)) }

func (p filling) fill(buf []byte) {
	i := 0
	for ; i+8 <= len(buf); i += 8 {
		binary.LittleEndian.PutUint64(buf[i:], p.word(i))
	}
	for ; i < len(buf); i++ {
		buf[i] = p.byteAt(i)
	}
}

func (p filling) check(buf []byte) error {
	i := 0
	for i+8 <= len(buf) && binary.LittleEndian.Uint64(buf[i:]) == p.word(i) {
		i += 8
	}
	for ; i < len(buf); i++ {
		if want := p.byteAt(i); buf[i] != want {
			return fmt.Errorf("%w: byte %d of %d is %#02x, not %#02x", errMismatch, i, len(buf), buf[i], want)
		}
	}
	return nil
}
