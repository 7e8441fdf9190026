package bench

import (
	"encoding/binary"
	"fmt"
)

// A counter is the payload of additions. It is the responder's destination, and
// the last value fetched lands in the initiator's.
type counter struct{}

// addend is odd, so that no two counts give the same sum modulo 2⁶⁴.
func (r round) addend() uint64 { return r.filling(initiator).word(0) | 1 }

func (r round) sumAfter(count uint64) uint64 { return r.filling(responder).word(0) + count*r.addend() }

func (counter) prepare(s *side, r round) {
	value := r.sumAfter(0)
	if s.role == initiator {
		value -= r.addend() // a value that the counter never has
	}
	binary.NativeEndian.PutUint64(s.destination, value)
}

func (counter) verify(s *side, r round, count uint64) error {
	what, want := "the sum", r.sumAfter(count)
	if s.role == initiator {
		what, want = "the last value fetched", r.sumAfter(count-1)
	}
	if got := binary.NativeEndian.Uint64(s.destination); got != want {
		return fmt.Errorf("%w: after %d additions %s is %#x, not %#x", errMismatch, count, what, got, want)
	}
	return nil
}
