package layout

import "github.com/darter-rdma/darter/internal/layout/kernel"

// A period is a stretch of both streams that repeats: turns times, each further on by a fixed
// stride on each side. Each row of blocks in the first turn then stands for one in every turn, so
// short loops, short lists and blocks that don't match all make large strips.
type period struct {
	size, turns          int
	dstStride, srcStride int
}

// A period of several strips passes over its memory several times, so it must stay in the cache.
const (
	maxPeriodBytes = 32 << 10
	maxTurns       = 256
)

// Fewer turns don't repay the search.
const minTurns = 3

// A beat is a way in which one stream repeats: every size bytes, it lies stride further on, for the
// next ahead bytes.
type beat struct{ size, stride, ahead int }

// beats appends the beats at c, which is at offset, that repeat enough within limit bytes.
func (c *cursor) beats(all []beat, offset, limit int) []beat {
	all = append(all, beat{1, 1, min(c.left, limit)})
	if l := c.layout; l != nil {
		size := l.round
		for _, loop := range l.loops[:l.depth] {
			if size > min(limit, maxPeriodBytes)/minTurns {
				break
			}
			whole := size * loop.Count
			all = append(all, beat{size, loop.Stride, min(whole-(l.skip+offset)%whole, limit)})
			size = whole
		}
	}
	return all
}

// findPeriod returns the period within limit bytes that makes the largest strips, given that a row
// has about row bytes. It has no turns if it would gain little.
func findPeriod(to *cursor, dstOffset int, from *cursor, srcOffset int, row, limit int) (best period) {
	var dstBeats, srcBeats [MaxLoops + 1]beat
	sources := from.beats(srcBeats[:0], srcOffset, limit)
	largest := 2 * row
	for _, d := range to.beats(dstBeats[:0], dstOffset, limit) {
		for _, s := range sources {
			ahead := min(d.ahead, s.ahead)
			if ahead <= largest {
				continue
			}
			common := gcd(d.size, s.size)
			size := d.size / common * s.size
			if size > row {
				ahead = min(ahead, maxPeriodBytes, min(size, maxPeriodBytes)*maxTurns)
			}
			if turns := ahead / size; turns >= minTurns && turns*min(size, row) > largest {
				largest = turns * min(size, row)
				best = period{size, turns, s.size / common * d.stride, d.size / common * s.stride}
			}
		}
	}
	return best
}

func gcd(a, b int) int {
	for b > 1 {
		a, b = b, a%b
	}
	if b == 1 {
		return 1
	}
	return a
}

// copy copies all turns, and returns their size. It leaves the cursors anywhere.
func (p *period) copy(dst []byte, to *cursor, src []byte, from *cursor) int {
	var s kernel.Strip
	s.Dst.RowStride, s.Src.RowStride = p.dstStride, p.srcStride
	for left := p.size; left > 0; {
		left -= plan(&s, to, from, left)
		s.Rows = p.turns
		move(dst, to, src, from, &s)
	}
	return p.size * p.turns
}
