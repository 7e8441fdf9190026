package layout

import (
	"math"

	"github.com/darter-rdma/darter/internal/layout/kernel"
	"github.com/darter-rdma/darter/internal/sys"
)

// Copy copies n bytes from src's stream to dst's, in no particular order. It touches no other
// byte, so others may use the gaps meanwhile. The two ranges must have no byte in common.
func Copy(dst Area, dstOffset int, src Area, srcOffset int, n int) {
	// These checks are all that keeps the kernels within the buffers.
	dst.check(dstOffset, n)
	src.check(srcOffset, n)
	if n == 0 {
		return
	}
	var to, from cursor
	to.layout, from.layout = dst.Layout, src.Layout
	to.open(dstOffset)
	from.open(srcOffset)
	if n <= min(to.left, from.left) {
		sys.Copy(dst.Bytes[to.at:][:n], src.Bytes[from.at:][:n])
		return
	}

	var s kernel.Strip
	patience := 0 // strips to go before the next search for a period
	if !to.atStart() && !from.atStart() {
		patience = 1 // a period that began here would split a block in each turn
	}
	for done := 0; done < n; {
		size := plan(&s, &to, &from, n-done)
		if patience--; patience < 0 && s.Count < manyBlocks && size < manyBytes && 4*size < n-done {
			if p := findPeriod(&to, dstOffset+done, &from, srcOffset+done, size, n-done); p.turns > 0 {
				if done += p.copy(dst.Bytes, &to, src.Bytes, &from); done < n {
					to.open(dstOffset + done)
					from.open(srcOffset + done)
				}
				continue
			}
			patience = 16
		}
		s.Rows, done = 1, done+size
		if move(dst.Bytes, &to, src.Bytes, &from, &s); patience > 0 && (to.ragged() || from.ragged()) {
			done += copyRuns(dst.Bytes, &to, src.Bytes, &from, n-done)
		}
	}
}

// move copies a strip, and takes the cursors past its first row.
func move(dst []byte, to *cursor, src []byte, from *cursor, s *kernel.Strip) {
	block, count := s.Block, s.Count
	if count > 1 || s.Rows > 1 {
		kernel.Copy(dst, src, s)
	} else {
		sys.Copy(dst[to.at:][:block], src[from.at:][:block])
	}
	to.pass(block, count)
	from.pass(block, count)
}

// A strip of so many blocks, or bytes, outweighs the cost of planning it, and needs no period.
const (
	manyBlocks = 512
	manyBytes  = 8 << 10
)

func (a Area) check(offset, n int) {
	if checkRange(offset, n, a.Size()); a.Layout != nil && a.Layout.extent > len(a.Bytes) {
		panic("layout: the pattern leaves its memory")
	}
}

// plan makes s the longest row of equal blocks, within limit bytes, that lies ahead of both
// cursors, and returns its size.
func plan(s *kernel.Strip, to, from *cursor, limit int) int {
	block := min(to.left, from.left, limit)
	var dstSize, srcSize int
	s.Dst.At, s.Dst.Stride, s.Dst.Starts, dstSize = to.row(block)
	s.Src.At, s.Src.Stride, s.Src.Starts, srcSize = from.row(block)
	size := min(dstSize, srcSize, limit)
	if s.Block, s.Count = block, 1; size-block >= block {
		s.Count = size / block
	}
	return s.Count * block
}

// row says where the next blocks lie, and returns how many bytes they can hold. They are the pieces
// of a longer entry, the entries of a list, or the turns of the innermost loop.
func (c *cursor) row(block int) (at, stride int, starts []int, size int) {
	l := c.layout
	switch {
	case c.left > block:
		return c.at, block, nil, c.left
	case block == l.block && l.starts != nil:
		return c.origin, 0, l.starts[c.entry:], l.round - c.entry*block
	case block == l.block && l.depth > 0:
		return c.at, l.loops[0].Stride, nil, (l.loops[0].Count - c.index[0]) * block
	}
	return c.at, 0, nil, block
}

// pass moves on by count blocks of what row offered.
func (c *cursor) pass(block, count int) {
	switch l := c.layout; {
	case c.left > block:
		if c.at, c.left = c.at+count*block, c.left-count*block; c.left > 0 {
			return
		}
	case l.starts != nil:
		c.entry += count - 1
	default:
		c.index[0] += count - 1
		c.origin += (count - 1) * l.loops[0].Stride
	}
	c.next()
}

// open moves to a byte of the window. Without a layout, there is one entry that never ends.
func (c *cursor) open(offset int) {
	if c.layout == nil {
		c.at, c.left = offset, math.MaxInt
	} else {
		c.seek(c.layout.skip + offset)
	}
}

func (c *cursor) atStart() bool { return c.layout != nil && c.left == c.layout.length(c.entry) }
