package layout

import "github.com/darter-rdma/darter/internal/sys"

// copyRuns copies between lists of unequal runs, or between such a list and one long entry, which is
// quicker than planning a strip for each run. It stops before either side leaves its list or entry,
// and returns how many bytes it copied: perhaps none, and at most limit.
func copyRuns(dst []byte, to *cursor, src []byte, from *cursor, limit int) int {
	dstStarts, dstEnds := to.runsAhead()
	srcStarts, srcEnds := from.runsAhead()
	toAt, toLeft, fromAt, fromLeft := to.at, to.left, from.at, from.left
	left, i, j := limit, 0, 0
	for {
		n := min(toLeft, fromLeft)
		if n >= left || n == toLeft && i+1 >= len(dstEnds) || n == fromLeft && j+1 >= len(srcEnds) {
			break
		}
		sys.Copy(dst[toAt:toAt+n], src[fromAt:fromAt+n])
		if toAt, toLeft = toAt+n, toLeft-n; toLeft == 0 {
			i++
			toAt, toLeft = to.origin+dstStarts[i], dstEnds[i]-dstEnds[i-1]
		}
		if fromAt, fromLeft = fromAt+n, fromLeft-n; fromLeft == 0 {
			j++
			fromAt, fromLeft = from.origin+srcStarts[j], srcEnds[j]-srcEnds[j-1]
		}
		left -= n
	}
	to.at, to.left, to.entry = toAt, toLeft, to.entry+i
	from.at, from.left, from.entry = fromAt, fromLeft, from.entry+j
	return limit - left
}

func (c *cursor) ragged() bool { return c.layout != nil && c.layout.ends != nil }

// runsAhead returns the list from c's entry on, if it is one of unequal runs.
func (c *cursor) runsAhead() (starts, ends []int) {
	if !c.ragged() {
		return nil, nil
	}
	return c.layout.starts[c.entry:], c.layout.ends[c.entry:]
}
