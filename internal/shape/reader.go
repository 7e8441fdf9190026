package shape

import (
	"encoding/binary"
	"math"
)

// A reader takes a head apart. Past its end it gives zeros, and notes the failure.
type reader struct {
	rest   []byte
	failed bool
}

func (r *reader) fail() { r.rest, r.failed = nil, true }

func (r *reader) take(n int) []byte {
	if n > len(r.rest) {
		r.fail()
		return nil
	}
	b := r.rest[:n]
	r.rest = r.rest[n:]
	return b
}

func (r *reader) byte() byte {
	if b := r.take(1); b != nil {
		return b[0]
	}
	return 0
}

func (r *reader) uint16() int {
	if b := r.take(2); b != nil {
		return int(binary.LittleEndian.Uint16(b))
	}
	return 0
}

func (r *reader) uint32() uint32 {
	if b := r.take(4); b != nil {
		return binary.LittleEndian.Uint32(b)
	}
	return 0
}

// count is never negative.
func (r *reader) count() int {
	n, length := binary.Uvarint(r.rest)
	if length <= 0 || n > math.MaxInt {
		r.fail()
		return 0
	}
	r.rest = r.rest[length:]
	return int(n)
}
