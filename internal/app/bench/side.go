package bench

import "fmt"

// cacheLine is wide enough for processors that fetch lines in pairs.
const cacheLine = 128

// A side is what every endpoint has, whichever API it is on.
type side struct {
	Case
	role                role
	token               token
	source, destination []byte
	payload             payload
	times               histogram
}

// A payload is how an operation's memory is set up for a round, and checked after it.
type payload interface {
	prepare(*side, round)
	verify(_ *side, _ round, count uint64) error
}

func (s *side) prepare(r round) {
	clear(s.times[:])
	s.payload.prepare(s, r)
}

func (s *side) verify(r round, count uint64) error { return s.payload.verify(s, r, count) }

// heapBuffer takes whole lines, so that a small buffer is aligned and shares none.
func heapBuffer(size int) []byte {
	lines := (size + cacheLine - 1) / cacheLine
	return make([]byte, lines*cacheLine)[:size]
}

func (s *side) wrongLength(length int) error {
	return fmt.Errorf("%w: a message has %d bytes, not %d", errMismatch, length, s.Size)
}
