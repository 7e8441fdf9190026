package progress

import (
	"sync/atomic"
	"time"
)

const (
	// spinFor is a few times the cost of sleeping and being woken.
	spinFor = 50 * time.Microsecond
	maxSkip = 256
)

// A habit remembers whether spinning pays. After a spin that ends in sleep all the
// same, the next 2, 4 ... 256 waits don't spin: the peer is idle, or needs this
// core. Concurrent updates may be lost, which does no harm.
type habit struct{ skip, penalty atomic.Int32 }

func (h *habit) shouldSpin() bool {
	if h.skip.Load() <= 0 {
		return true
	}
	h.skip.Add(-1)
	return false
}

func (h *habit) won() {
	if h.penalty.Load() != 0 {
		h.penalty.Store(0)
	}
}

func (h *habit) lost() {
	penalty := min(max(2*h.penalty.Load(), 2), maxSkip)
	h.penalty.Store(penalty)
	h.skip.Store(penalty)
}

var epoch = time.Now()

// A spin times one stretch of polling. It reads the clock only now and then, and
// not at all in a short wait.
type spin struct {
	polls    int
	idle     bool
	deadline time.Duration
}

// note records a round of polls, and reports whether to look at the clock.
func (s *spin) note(polls int, moved bool, pollsPerClock int) bool {
	s.idle = s.idle && !moved
	if s.polls += polls; s.polls < pollsPerClock {
		return false
	}
	s.polls = 0
	return true
}

// expired reports whether nothing has moved for spinFor.
func (s *spin) expired() bool {
	now := time.Since(epoch)
	if !s.idle {
		s.idle, s.deadline = true, now+spinFor
	}
	return now > s.deadline
}
