package layout

import (
	"math"

	"github.com/darter-rdma/darter/internal/sys"
)

// Copy copies n bytes from src's stream to dst's, in no particular order. It touches no other
// byte, so others may use the gaps meanwhile. The two ranges must have no byte in common.
func Copy(dst Area, dstOffset int, src Area, srcOffset int, n int) {
	var to, from cursor
	dst.check(dstOffset, n)
	src.check(srcOffset, n)
	if n == 0 {
		return
	}
	to.layout, from.layout = dst.Layout, src.Layout
	to.open(dstOffset)
	from.open(srcOffset)
	for n > 0 {
		step := min(to.left, from.left, n)
		sys.Copy(dst.Bytes[to.at:][:step], src.Bytes[from.at:][:step])
		n -= step
		to.pass(step)
		from.pass(step)
	}
}

func (a Area) check(offset, n int) {
	if checkRange(offset, n, a.Size()); a.Layout != nil && a.Layout.extent > len(a.Bytes) {
		panic("layout: the pattern leaves its memory")
	}
}

// open moves to a byte of the window. Without a layout, there is one run that never ends.
func (c *cursor) open(offset int) {
	if c.layout == nil {
		c.at, c.left = offset, math.MaxInt
	} else {
		c.seek(c.layout.skip + offset)
	}
}

// pass moves on by n bytes, which the entry has.
func (c *cursor) pass(n int) {
	if c.at, c.left = c.at+n, c.left-n; c.left == 0 {
		c.next()
	}
}
