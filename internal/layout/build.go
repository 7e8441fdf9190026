package layout

import (
	"fmt"
	"math/bits"
	"slices"
)

// A Builder makes a Layout from the inside out: first the runs of the leaf, then the loops around
// it. It belongs to one goroutine, and makes one Layout. Its zero value is empty. No offset,
// length or count may be negative.
type Builder struct {
	base int
	leaf
	loops    []Loop
	tooLarge bool
}

// Grow makes room for n runs.
func (b *Builder) Grow(n int) { b.starts = slices.Grow(b.starts, n) }

// Add appends a run to the leaf.
func (b *Builder) Add(at, n int) {
	switch {
	case n == 0:
		return
	case n > MaxSize-max(at, b.round):
		b.tooLarge = true
		return
	case len(b.starts) == 0:
		b.base, b.block = at, n
	case n != b.block && b.ends == nil:
		b.spellLengths()
	}
	b.starts, b.round = append(b.starts, at-b.base), b.round+n
	if b.ends != nil {
		b.ends = append(b.ends, b.round)
	}
}

// Repeat puts a loop around all that there is. With a negative stride the last copy stays where
// it was, and the others lie above it.
func (b *Builder) Repeat(count, stride int) {
	if count == 0 {
		*b = Builder{}
	}
	if count <= 1 || b.round == 0 {
		return
	}
	b.loops = append(b.loops, Loop{count, stride})
	if stride < 0 {
		b.Move(count-1, -max(stride, -MaxSize))
	}
}

// Move shifts all that there is up by count times stride bytes. Neither may be negative.
func (b *Builder) Move(count, stride int) {
	if distance, ok := Product(count, stride); ok && distance <= MaxSize-b.base {
		b.base += distance
	} else if b.round > 0 {
		b.tooLarge = true
	}
}

// Layout returns what was built, in its simplest form.
func (b *Builder) Layout() (*Layout, error) {
	if b.tooLarge {
		return nil, ErrTooLarge
	}
	l, err := build(b.base, b.leaf, b.loops)
	if err == nil && l.overlap != nil {
		_ = l.overlap.result() // now, so that no copy has to wait for it
	}
	return l, err
}

// Product returns a times b, and whether that is at most MaxSize. A negative factor counts as huge.
func Product(a, b int) (int, bool) {
	high, low := bits.Mul64(uint64(a), uint64(b))
	return int(low), high == 0 && low <= MaxSize
}

// build checks and simplifies a layout. It takes over the lists.
func build(base int, f leaf, loops []Loop) (*Layout, error) {
	if f.round == 0 {
		return new(Layout), nil
	}
	total, extent, err := measure(base, &f, loops)
	if err != nil {
		return nil, err
	}
	f.merge()
	loops = f.simplify(loops)
	if len(loops) > MaxLoops {
		return nil, fmt.Errorf("%w: the pattern is %d loops deep after merging, but can be at most %d",
			ErrLimit, len(loops), MaxLoops)
	}
	loops = f.fold(loops)
	f.trim()
	l := &Layout{size: total, total: total, extent: extent, base: base, leaf: f, depth: len(loops)}
	copy(l.loops[:], loops)
	l.shift, l.overlap = l.commonZeros(), judge(l)
	return l, nil
}

// measure returns a layout's size and extent. If it succeeds, every byte lies between 0 and MaxSize,
// so that no later arithmetic overflows.
func measure(base int, f *leaf, loops []Loop) (total, extent int, _ error) {
	low, high := f.span()
	if high > MaxSize-base {
		return 0, 0, ErrTooLarge
	}
	low, high, total = base+low, base+high, f.round
	for _, loop := range loops {
		reach, near := Product(loop.Count-1, abs(loop.Stride))
		size, small := Product(total, loop.Count)
		switch total = size; {
		case !near || !small || loop.Stride > 0 && reach > MaxSize-high:
			return 0, 0, ErrTooLarge
		case loop.Stride > 0:
			high += reach
		case reach > low:
			return 0, 0, errBelowZero
		default:
			low -= reach
		}
	}
	return total, high, nil
}

var errBelowZero = fmt.Errorf("%w: the pattern reaches below offset 0", ErrInvalid)

// span returns the bounds of a round, counted from its first byte.
func (f *leaf) span() (low, high int) {
	high = f.length(0)
	for i, start := range f.starts {
		low, high = min(low, start), max(high, start+f.length(i))
	}
	return low, high
}

func (l *Layout) commonZeros() uint8 {
	all := l.length(0)
	for i, start := range l.starts {
		all |= start | l.length(i)
	}
	for _, loop := range l.loops[:l.depth] {
		all |= loop.Stride
	}
	return uint8(bits.TrailingZeros(uint(all)))
}

func abs(n int) int { return max(n, -n) }
