package shape

import (
	"encoding/binary"
	"math"
)

// A reader takes a head apart. Past its end it gives zeros, and notes the failure.
type reader struct {
	data   []byte
	at     int // an index, since storing a pointer may cost a write barrier
	failed bool
}

func (r *reader) unread() int { return len(r.data) - r.at }

func (r *reader) fail() { r.at, r.failed = len(r.data), true }

func (r *reader) take(n int) []byte {
	if n > r.unread() {
		r.fail()
		return nil
	}
	r.at += n
	return r.data[r.at-n : r.at]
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
	n, length := binary.Uvarint(r.data[r.at:])
	if length <= 0 || n > math.MaxInt {
		r.fail()
		return 0
	}
	r.at += length
	return int(n)
}
