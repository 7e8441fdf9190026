package bench

import (
	"encoding/binary"
	"errors"
	"fmt"
)

const wordSize = 8

// errMismatch marks every failure of verification.
var errMismatch = errors.New("verification failed")

// A filling is an endless string of bytes that depend on their offset, so that
// stale, shifted and reordered data all show.
type filling uint64

// filling returns what the given side's source holds in this round.
func (r round) filling(of role) filling { return filling(scramble(r.Seed + uint64(of))) }

func (p filling) word(offset int) uint64 { return scramble(uint64(p) + uint64(offset)) }

func (p filling) byteAt(offset int) byte {
	return byte(p.word(offset&^(wordSize-1)) >> (offset % wordSize * 8))
}

// scramble is a bijection in which every bit of x moves many of the result.
func scramble(x uint64) uint64 {
	const odd = 0x9e3779b97f4a7c15
	x = (x ^ x>>32) * odd
	x = (x ^ x>>29) * odd
	return x ^ x>>32
}

func (p filling) fill(buf []byte) { p.write(buf, 0) }

// poison makes every byte of buf differ from the filling.
func (p filling) poison(buf []byte) { p.write(buf, ^uint64(0)) }

func (p filling) write(buf []byte, flip uint64) {
	i := 0
	for ; i+wordSize <= len(buf); i += wordSize {
		binary.LittleEndian.PutUint64(buf[i:], p.word(i)^flip)
	}
	for ; i < len(buf); i++ {
		buf[i] = p.byteAt(i) ^ byte(flip)
	}
}

func (p filling) check(buf []byte) error {
	i := 0
	for i+wordSize <= len(buf) && binary.LittleEndian.Uint64(buf[i:]) == p.word(i) {
		i += wordSize
	}
	for ; i < len(buf); i++ {
		if want := p.byteAt(i); buf[i] != want {
			return fmt.Errorf("%w: byte %d of %d is %#02x, not %#02x", errMismatch, i, len(buf), buf[i], want)
		}
	}
	return nil
}
