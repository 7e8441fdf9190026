package bench

import (
	"time"

	"github.com/darter-rdma/darter/internal/sys"
)

// ticksPerLook is how seldom a stopwatch looks at the time: a millisecond or less.
const ticksPerLook = 1 << 20

// A stopwatch times each operation of a latency round. Like ucx_perftest it reads
// the processor's counter, because Go's clock would be a sixth of the shortest
// round trips. It learns the counter's rate from the round as a whole.
type stopwatch struct {
	laps              *histogram // of ticks
	duration          time.Duration
	started           time.Duration
	first, last, look int64
}

func (s *side) startWatch(r round) stopwatch {
	w := stopwatch{laps: &s.times, duration: r.Duration, started: sys.Elapsed()}
	w.first = sys.Ticks()
	w.last, w.look = w.first, w.first
	return w
}

// lap ends an operation, and reports whether there is time for another.
func (w *stopwatch) lap() bool {
	now := sys.Ticks()
	w.laps.add(time.Duration(max(now-w.last, 0)))
	if w.last = now; now >= w.first && now < w.look {
		return true
	}
	w.look = now + ticksPerLook
	return sys.Elapsed()-w.started < w.duration
}

func (w *stopwatch) stop(count uint64) tally {
	ticks, elapsed := sys.Ticks()-w.first, sys.Elapsed()-w.started
	return tally{count: count, elapsed: elapsed, times: w.laps, tick: float64(elapsed) / float64(max(ticks, 1))}
}

// clockStride returns how many operations a rate loop does between two looks at
// the clock.
func (c Case) clockStride() uint64 {
	const mostOps, mostBytes = 1024, 4 << 20
	return uint64(max(1, min(mostOps, mostBytes/c.Size)))
}
