package progress

import (
	"sync/atomic"
	"time"

	"github.com/darter-rdma/darter/internal/sys"
)

const (
	// spinFor is a few times the cost of sleeping and being woken.
	spinFor = 50 * time.Microsecond
	maxSkip = 256
)

// A Habit remembers whether spinning pays. After spins in a row that end in sleep
// all the same, the next 0, 2, 6 ... 256 waits don't spin: the peer is idle, or needs
// this core. Concurrent updates may be lost, which does no harm.
type Habit struct{ skip, penalty atomic.Int32 }

// ShouldSpin reports whether the next wait is to spin.
func (h *Habit) ShouldSpin() bool {
	if h.skip.Load() <= 0 {
		return true
	}
	h.skip.Add(-1)
	return false
}

// Keen reports whether the last spin was won, so that the next needs no accounting.
func (h *Habit) Keen() bool { return h.penalty.Load() == 0 }

// Won records a spin that got what it waited for.
func (h *Habit) Won() {
	if h.penalty.Load() != 0 {
		h.penalty.Store(0)
	}
}

// Lost records a spin that ended in sleep.
func (h *Habit) Lost() {
	penalty := h.penalty.Load()
	h.skip.Store(penalty)
	h.penalty.Store(min(2*penalty+2, maxSkip))
}

// patience is how long to spin. It grows with the waits that share its cost. Else two
// ends that each take longer than spinFor to wake would never both be spinning again.
func (h *Habit) patience() time.Duration {
	return spinFor + time.Duration(h.penalty.Load())*time.Microsecond
}

// A Spin times one stretch of polling. It reads the clock only now and then, and
// not at all in a short wait. It belongs to one goroutine.
type Spin struct {
	polls    int
	idle     bool
	deadline time.Duration
}

// Note records a round of polls, and reports whether to look at the clock.
func (s *Spin) Note(polls int, moved bool, pollsPerClock int) bool {
	s.idle = s.idle && !moved
	if s.polls += polls; s.polls < pollsPerClock && !coreShared.Load() {
		return false
	}
	s.polls = 0
	return true
}

// Expired reports whether nothing has moved for h's patience. Meanwhile it gives way to
// other threads.
func (s *Spin) Expired(h *Habit) bool {
	now := sys.Elapsed()
	if !s.idle {
		s.idle, s.deadline = true, now+h.patience()
	}
	if now > s.deadline {
		return true
	}
	giveWay(now)
	return false
}

const (
	// A yield that lasts longer than this has let another thread run.
	shortYield = 3 * time.Microsecond
	// One that lasts longer than this has gone to a thread that computes.
	longYield = 500 * time.Microsecond
	// Then there are no more for a while, as each would cost a whole time slice.
	yieldPause = 200 * time.Millisecond
)

var (
	noYieldUntil atomic.Int64 // as sys.Elapsed counts
	// coreShared means that the last yield was useful, so the next needn't wait.
	coreShared atomic.Bool
)

// giveWay lets a thread that shares this core run. It may be the one awaited: the
// peer, or the holder of a link. A yield is then far cheaper than sleeping.
func giveWay(now time.Duration) {
	if int64(now) < noYieldUntil.Load() {
		return
	}
	sys.Yield()
	took := sys.Elapsed() - now
	if took > longYield {
		noYieldUntil.Store(int64(now + took + yieldPause))
	}
	if useful := took > shortYield && took <= longYield; useful != coreShared.Load() {
		coreShared.Store(useful)
	}
}
