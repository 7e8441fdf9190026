package bench

import (
	"math"
	"math/bits"
	"time"
)

// Each doubling of time has 1<<precision buckets. So times under 1024 units are
// exact, and longer ones are within 0.1%.
const precision = 9

// A histogram counts any number of durations in constant memory.
type histogram [(65 - precision) << precision]uint64

func (h *histogram) add(d time.Duration) {
	shift := bits.Len64(uint64(d) >> (precision + 1))
	h[uint64(shift)<<precision+uint64(d)>>shift]++
}

// quantile returns the time that a share q of the samples don't
// exceed, or zero if there are none.
func (h *histogram) quantile(q float64) float64 {
	var total, seen uint64
	for _, n := range h {
		total += n
	}
	rank := max(1, uint64(math.Ceil(q*float64(total))))
	for i, n := range h {
		if seen += n; seen >= rank {
			shift := max(0, i>>precision-1)
			low, width := uint64(i-shift<<precision)<<shift, uint64(1)<<shift
			return float64(low) + float64(width-1)/2
		}
	}
	return 0
}
