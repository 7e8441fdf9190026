// Package stream has the parts of a darter.Stream that know nothing of its connection.
package stream

import "math/bits"

// A Ring holds the bytes that wait for a stream's reader, and behind them the room for one
// message that is arriving. It grows as needed. It belongs to one goroutine at a time, and
// its zero value is empty.
type Ring struct {
	buf                     []byte // a power of two long
	start, length, reserved int
}

const (
	minRing = 4 << 10
	// idleRing is the most that Shrink leaves.
	idleRing = 64 << 10
)

// Len returns the number of bytes to read.
func (r *Ring) Len() int { return r.length }

// from returns up to n contiguous bytes, that many behind the first.
func (r *Ring) from(offset, n int) []byte {
	b := r.buf[(r.start+offset)&(len(r.buf)-1):]
	return b[:min(len(b), n)]
}

// Read moves bytes to b, and returns their number.
func (r *Ring) Read(b []byte) (n int) {
	for n < len(b) && r.length > 0 {
		copied := copy(b[n:], r.from(0, r.length))
		r.skip(copied)
		n += copied
	}
	return n
}

func (r *Ring) skip(n int) { r.start, r.length = (r.start+n)&(len(r.buf)-1), r.length-n }

// Reserve makes room for a message of n bytes.
func (r *Ring) Reserve(n int) {
	if r.length == 0 {
		r.start = 0 // so that a reader that keeps up touches little memory
	}
	if need := max(r.length+n, minRing); need > len(r.buf) {
		grown := make([]byte, 1<<bits.Len(uint(need-1)))
		r.length = r.Read(grown)
		r.buf, r.start = grown, 0
	}
	r.reserved = n
}

// Reserved returns the message's room from offset on, as far as it is contiguous.
func (r *Ring) Reserved(offset int) []byte { return r.from(r.length+offset, r.reserved-offset) }

// Fill copies the start of the message into its room.
func (r *Ring) Fill(start []byte) {
	for n := 0; n < len(start); {
		n += copy(r.Reserved(n), start[n:])
	}
}

// Commit makes the message readable, but for so many bytes at its start that went elsewhere.
// If there are any, the ring must be empty.
func (r *Ring) Commit(bypassed int) {
	r.length, r.reserved = r.length+r.reserved, 0
	r.skip(bypassed)
}

// Shrink frees the memory of a large ring that holds nothing.
func (r *Ring) Shrink() {
	if r.length+r.reserved == 0 && len(r.buf) > idleRing {
		*r = Ring{}
	}
}
