package layout

// A cursor walks a layout's whole stream, entry by entry.
type cursor struct {
	layout   *Layout
	at, left int // where the next byte lies, and how many its entry has from there on
	origin   int // where the round's first byte lies
	entry    int
	index    [MaxLoops]int
}

// seek moves to a byte of the whole stream.
func (c *cursor) seek(position int) {
	l := c.layout
	c.origin = l.base
	if l.depth > 0 {
		rounds := position / l.round
		position -= rounds * l.round
		for i, loop := range l.loops[:l.depth] {
			index := rounds
			if rounds < loop.Count {
				rounds = 0 // spares the outermost loop its division
			} else {
				rounds, index = rounds/loop.Count, rounds%loop.Count
			}
			c.index[i], c.origin = index, c.origin+index*loop.Stride
		}
	}
	c.entry, c.left = l.find(position)
	c.at = c.origin + l.start(c.entry) + l.length(c.entry) - c.left
}

// next moves to the start of the next entry. After the last comes the first.
func (c *cursor) next() {
	l := c.layout
	if c.entry++; c.entry < len(l.starts) {
		c.at, c.left = c.origin+l.starts[c.entry], l.length(c.entry)
		return
	}
	for i := range l.depth {
		loop := &l.loops[i]
		if c.index[i]++; c.index[i] < loop.Count {
			c.origin += loop.Stride
			break
		}
		c.index[i], c.origin = 0, c.origin-(loop.Count-1)*loop.Stride
	}
	c.entry, c.at, c.left = 0, c.origin, l.length(0)
}
