package layout

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
)

// maxListed is the most runs that are listed to learn whether a layout overlaps itself.
const maxListed = MaxEntries

// A verdict says whether a layout can be written to. Where loops are entangled, so that their
// strides alone don't tell, the runs must be listed. A few bytes from a peer can describe many
// runs, so that waits until someone has a buffer for them, and asks. It is done once.
type verdict struct{ result func() error }

var (
	errOverlaps = fmt.Errorf("%w: it selects a byte twice, which only a source may", ErrOverlap)
	errTangled  = fmt.Errorf("%w: the destination's loops interleave, and without the longest they make "+
		"over %d runs, too many to check for overlap; split it", ErrLimit, maxListed)

	overlaps = &verdict{func() error { return errOverlaps }}
	tangled  = &verdict{func() error { return errTangled }}
)

// judge returns nil if l is sure not to overlap itself. Neither the order nor the direction of
// loops matters to that, so it takes them by the size of their strides.
func judge(l *Layout) *verdict {
	f := l.leaf
	gap, longest := f.spacing()
	if gap < 0 {
		return overlaps
	}
	var sorted [MaxLoops]Loop
	loops := sorted[:l.depth]
	for i := range loops {
		loops[i] = Loop{l.loops[i].Count, abs(l.loops[i].Stride)}
	}
	slices.SortFunc(loops, func(a, b Loop) int { return cmp.Compare(a.Stride, b.Stride) })

	// A loop whose stride clears all that is inside it adds no overlap. If the last loops are
	// such, only those before them matter.
	low, high := f.span()
	width, size, matter := high-low, f.round, 0
	for i, loop := range loops {
		if loop.Stride < width {
			matter = i + 1
		}
		width, size = width+(loop.Count-1)*loop.Stride, size*loop.Count
		if loop.Stride < longest || size > width {
			return overlaps
		}
	}
	if loops = loops[:matter]; nestWithin(loops, longest, gap) {
		return nil
	}
	return judgeEntangled(f, slices.Clone(loops))
}

// spacing returns the least gap between two entries, which is negative if they overlap, and the
// length of the longest.
func (f *leaf) spacing() (gap, longest int) {
	gap = MaxSize
	if f.ends == nil {
		starts := f.starts
		if !slices.IsSorted(starts) {
			starts = slices.Clone(starts)
			slices.Sort(starts)
		}
		for i := 1; i < len(starts); i++ {
			gap = min(gap, starts[i]-starts[i-1]-f.block)
		}
		return gap, f.block
	}
	order := make([]int32, len(f.starts))
	for i := range order {
		order[i], longest = int32(i), max(longest, f.length(i))
	}
	slices.SortFunc(order, func(a, b int32) int { return cmp.Compare(f.starts[a], f.starts[b]) })
	for i, entry := range order[1:] {
		gap = min(gap, f.starts[entry]-f.starts[order[i]]-f.length(int(order[i])))
	}
	return gap, longest
}

// nestWithin reports whether loops keep the copies of a run apart, and also within the gap after it.
func nestWithin(loops []Loop, run, gap int) bool {
	reach := 0
	for _, loop := range loops {
		if loop.Stride < run+reach {
			return false
		}
		reach += (loop.Count - 1) * loop.Stride
	}
	return reach <= gap
}

// judgeEntangled lists the runs of all loops but the longest, which it leaves to arithmetic.
func judgeEntangled(f leaf, loops []Loop) *verdict {
	slices.SortFunc(loops, func(a, b Loop) int { return cmp.Compare(b.Count, a.Count) })
	low, _ := f.span()
	rest := Layout{base: -low, leaf: f, depth: len(loops) - 1}
	copy(rest.loops[:], loops[1:])
	runs := f.entries()
	for _, loop := range loops[1:] {
		runs *= loop.Count
	}
	if runs > maxListed {
		return tangled
	}
	return &verdict{sync.OnceValue(func() error {
		if collide(tiles(&rest, runs, loops[0]), loops[0].Count) {
			return errOverlaps
		}
		return nil
	})}
}

// Seen as rows of one stride each, a loop draws a run out into a tile: the columns from left
// to right, in Count rows from row on. A band is Count rows too, so all tiles that begin in one
// band have a row in common, and they can otherwise only meet those of the bands next to it.
type tile struct{ band, row, left, right int }

// tiles returns what a loop makes of l's runs, none longer than its stride, sorted by band and column.
func tiles(l *Layout, runs int, loop Loop) []tile {
	all := make([]tile, 0, runs)
	c := cursor{layout: l}
	c.seek(0)
	for range runs {
		row, left := c.at/loop.Stride, c.at%loop.Stride
		all = append(all, tile{row / loop.Count, row, left, min(left+c.left, loop.Stride)})
		if wrapped := left + c.left - loop.Stride; wrapped > 0 {
			all = append(all, tile{(row + 1) / loop.Count, row + 1, 0, wrapped})
		}
		c.next()
	}
	slices.SortFunc(all, func(a, b tile) int { return cmp.Or(cmp.Compare(a.band, b.band), cmp.Compare(a.left, b.left)) })
	return all
}

// collide reports whether two of the sorted tiles meet.
func collide(tiles []tile, rows int) bool {
	var above []tile
	for len(tiles) > 0 {
		n := 1
		for ; n < len(tiles) && tiles[n].band == tiles[0].band; n++ {
			if tiles[n].left < tiles[n-1].right {
				return true
			}
		}
		for below := tiles[:n]; len(above) > 0 && len(below) > 0; {
			a, b := above[0], below[0]
			switch {
			case a.left < b.right && b.left < a.right && b.row-a.row < rows:
				return true
			case a.right < b.right:
				above = above[1:]
			default:
				below = below[1:]
			}
		}
		above, tiles = tiles[:n], tiles[n:]
	}
	return false
}
