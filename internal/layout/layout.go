// Package layout is the engine behind the package pattern. It holds a compiled pattern, finds
// and copies the bytes that the pattern selects, and describes parts of it on the wire.
//
// The selected bytes, in their order, are the layout's stream. An offset is a position in the
// stream, and "at" is a position in the buffer. Offsets outside the stream are the caller's
// mistake, and panic.
package layout

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// The limits of a layout.
const (
	MaxLoops   = 8
	MaxEntries = 1 << 20
	MaxSize    = min(1<<47, math.MaxInt)
)

// A Loop repeats what is inside it Count times, each Stride bytes after the one before.
type Loop struct{ Count, Stride int }

// A Layout is a leaf that loops repeat, and a window on the stream that results. One pass over the
// leaf is a round. A Layout never changes, so it is safe for concurrent use, and can be copied
// by assignment. Its zero value selects nothing.
type Layout struct {
	skip, size int // the window
	total      int // the bytes of the whole stream
	extent     int
	base       int // where the whole stream's first byte lies
	leaf
	depth   int
	loops   [MaxLoops]Loop // innermost first
	shift   uint8          // how many low bits are zero in all lengths and distances
	overlap *verdict       // nil if no byte is selected twice
}

// A leaf is one block, a list of equal blocks, or a list of runs.
type leaf struct {
	block  int   // the length of every entry, or 0 if they differ
	starts []int // where each entry lies, counted from the first; nil for one block
	ends   []int // if lengths differ: the bytes up to the end of each entry
	round  int   // the bytes of all entries
	joins  int   // how many entries continue the one before; see merge
}

func (f *leaf) entries() int { return max(len(f.starts), 1) }

func (f *leaf) start(entry int) int {
	if f.starts == nil {
		return 0
	}
	return f.starts[entry]
}

func (f *leaf) length(entry int) int {
	switch {
	case f.ends == nil:
		return f.block
	case entry == 0:
		return f.ends[0]
	}
	return f.ends[entry] - f.ends[entry-1]
}

// joined reports whether an entry, not the first, begins where the one before it ends.
func (f *leaf) joined(entry int) bool { return f.starts[entry]-f.starts[entry-1] == f.length(entry-1) }

// find returns the entry that holds a byte of the round, and how many bytes it has from there on.
func (f *leaf) find(offset int) (entry, left int) {
	switch {
	case f.starts == nil:
		return 0, f.block - offset
	case f.ends == nil:
		return offset / f.block, f.block - offset%f.block
	}
	entry, _ = slices.BinarySearch(f.ends, offset+1)
	return entry, f.ends[entry] - offset
}

// Size returns the number of bytes in the window.
func (l *Layout) Size() int { return l.size }

// Extent returns the least length of a buffer that holds the whole pattern, whatever the window.
func (l *Layout) Extent() int { return l.extent }

// MeanRun returns the mean length of the leaf's runs, or the window's size if that is less.
// It is at least 1.
func (l *Layout) MeanRun() int { return max(min(l.round/(l.entries()-l.joins), l.size), 1) }

// Runs returns the number of calls of Run that it takes to cross the window.
func (l *Layout) Runs() int {
	if l.size == 0 {
		return 0
	}
	return l.runOf(l.skip+l.size-1) - l.runOf(l.skip) + 1
}

// runOf returns the number of the run that holds a byte of the whole stream.
func (l *Layout) runOf(position int) int {
	entry, _ := l.find(position % l.round)
	run := position/l.round*(l.entries()-l.joins) + entry
	if entry == l.entries()-1 {
		return run - l.joins
	}
	for ; l.joins > 0 && entry > 0; entry-- {
		if l.joined(entry) {
			run--
		}
	}
	return run
}

// Slice makes into, which may be l, a window on n bytes of l's stream from offset on.
func (l *Layout) Slice(into *Layout, offset, n int) {
	checkRange(offset, n, l.size)
	*into = *l
	into.skip, into.size = into.skip+offset, n
}

// Run returns where the contiguous bytes from offset on lie, and how many of them are in the
// window. At the window's end there are none.
func (l *Layout) Run(offset int) (at, n int) {
	if checkRange(offset, 0, l.size); offset == l.size {
		return 0, 0
	}
	c := cursor{layout: l}
	c.seek(l.skip + offset)
	n = c.left
	for entry := c.entry + 1; l.joins > 0 && entry < len(l.starts) && l.joined(entry); entry++ {
		n += l.block
	}
	return c.at, min(n, l.size-offset)
}

func checkRange(offset, n, size int) {
	if offset < 0 || n < 0 || n > size-offset {
		panic("layout: the range leaves the stream")
	}
}

// String describes the layout in a few hundred bytes at most.
func (l *Layout) String() string {
	if l.size == 0 {
		return "empty"
	}
	var b strings.Builder
	if l.size < l.total {
		fmt.Fprintf(&b, "bytes %d to %d of ", l.skip, l.skip+l.size)
	}
	for _, loop := range slices.Backward(l.loops[:l.depth]) {
		fmt.Fprintf(&b, "%d every %d of ", loop.Count, loop.Stride)
	}
	switch {
	case l.starts == nil:
		fmt.Fprintf(&b, "%d bytes", l.block)
	case l.ends == nil:
		fmt.Fprintf(&b, "%d blocks of %d bytes", len(l.starts), l.block)
	default:
		fmt.Fprintf(&b, "%d runs with %d bytes", len(l.starts), l.round)
	}
	fmt.Fprintf(&b, ", first at %d", l.base)
	return b.String()
}
