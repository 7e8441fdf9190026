package layout

// A part describes a stretch of a stream, and needs nothing else to be understood. It is the whole
// pattern's extent, a leaf, loops, how many bytes of their stream to skip, and how many to take.
const (
	// MinPart is room enough for a part of one run.
	MinPart = 48
	// MaxPart is the greatest length of a part.
	MaxPart = 4096
)

// AppendPart appends a part of at most room bytes to b, and writes to no memory beyond that. The part
// describes the n bytes from offset on. That is limit bytes, or all that the window has left, unless
// their description doesn't fit; and at least one. So room must be at least MinPart, and limit positive.
func (l *Layout) AppendPart(b []byte, offset, limit, room int) (_ []byte, n int) {
	if checkRange(offset, 1, l.size); limit < 1 || room < MinPart {
		panic("layout: no room for a part")
	}
	position, n := l.skip+offset, min(limit, l.size-offset)
	end := len(b) + min(room, MaxPart)
	b = appendNumber(b, l.extent)
	c := cursor{layout: l}
	if c.seek(position); n <= c.left {
		return appendWindow(appendBlock(b, c.at, n), nil, 0, n), n
	}
	if l.starts == nil || n > l.round {
		if with, taken := l.appendRounds(b, position, n, end); taken > 0 {
			return with, taken
		}
	}
	if l.starts == nil {
		return appendWindow(appendBlock(b, c.at, c.left), nil, 0, c.left), c.left
	}
	skip := l.length(c.entry) - c.left
	b, held := c.appendList(b, skip+n, end-sizeOfWindow(nil, skip, n))
	n = min(n, held-skip)
	return appendWindow(b, nil, skip, n), n
}

// appendRounds appends the whole leaf, and as many loops as n bytes from position on need and
// end allows. It returns how many bytes they describe, which is 0 if not even one loop fits.
func (l *Layout) appendRounds(b []byte, position, n, end int) (_ []byte, taken int) {
	var sizes [MaxLoops + 1]int // of a pass through each number of loops
	sizes[0] = l.round
	for i, loop := range l.loops[:l.depth] {
		sizes[i+1] = sizes[i] * loop.Count
	}
	loops, c := l.loops, cursor{layout: l}
	for depth := l.depth; depth > 0; depth-- {
		// The outermost loop is cut down to the turns that the bytes touch.
		turn := sizes[depth-1]
		skip := position % turn
		if skip+n <= turn {
			continue
		}
		loops[depth-1].Count = (skip+n-1)/turn + 1
		leafEnd := end - sizeOfWindow(loops[:depth], skip, n)
		c.seek(position - skip)
		if l.starts == nil {
			if len(b)+1+sizeOf(c.at)+sizeOf(l.block) <= leafEnd {
				return appendWindow(appendBlock(b, c.at, l.block), loops[:depth], skip, n), n
			}
		} else if len(b)+5+sizeOf(c.at)+sizeOf(c.left)+len(l.starts)-1 <= leafEnd {
			if with, held := c.appendList(b, l.round, leafEnd); held == l.round {
				return appendWindow(with, loops[:depth], skip, n), n
			}
		}
		if n = turn - skip; l.starts != nil && n <= l.round {
			break
		}
	}
	return b, 0
}

func sizeOfWindow(loops []Loop, skip, n int) int {
	size := 1 + sizeOf(skip) + sizeOf(n)
	for _, loop := range loops {
		size += sizeOf(loop.Count) + sizeOfSigned(loop.Stride)
	}
	return size
}

func appendWindow(b []byte, loops []Loop, skip, n int) []byte {
	return appendNumber(appendNumber(appendLoops(b, loops), skip), n)
}

// A Decoder reads parts. It belongs to one goroutine at a time, and its zero value works.
type Decoder struct {
	part  Layout
	lists leaf
}

var errExtent = malformed("selects bytes beyond its own extent")

// Part decodes the part at the start of b, which may change meanwhile, and returns its length. The
// layout and its windows are valid until the next call. Its size is at least 1, its extent is the
// whole pattern's, and all that it selects lies below that. It may overlap itself, and CheckSink
// won't tell: that harms only the bytes that its sender may write anyway.
func (d *Decoder) Part(b []byte) (_ *Layout, used int, _ error) {
	r, l := reader{b: b[:min(len(b), MaxPart)]}, &d.part
	l.extent = r.number()
	r.leaf(l, &d.lists)
	r.loops(l)
	l.skip, l.size = r.number(), r.number()
	if r.err != nil {
		return nil, 0, r.err
	}
	total, extent, err := measure(l.base, &l.leaf, l.loops[:l.depth])
	switch l.total = total; {
	case err != nil:
		return nil, 0, err
	case extent > l.extent:
		return nil, 0, errExtent
	case l.size == 0:
		return nil, 0, errNothing
	case l.size > total-l.skip:
		return nil, 0, errWindow
	}
	return l, r.used, nil
}
