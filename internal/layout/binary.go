package layout

import (
	"fmt"
	"math"
)

// The binary form is a version byte, the leaf, the loops, and then how many bytes of the stream
// lie before the window and after it. The empty layout is a block of no bytes.
const version = 1

// AppendBinary appends l's binary form to b.
func (l *Layout) AppendBinary(b []byte) []byte {
	if b = append(b, version); l.starts == nil {
		b = appendBlock(b, l.base, l.block)
	} else {
		c := cursor{layout: l}
		c.seek(0)
		b, _ = c.appendList(b, l.round, math.MaxInt)
	}
	b = appendLoops(b, l.loops[:l.depth])
	return appendNumber(appendNumber(b, l.skip), l.total-l.skip-l.size)
}

// Parse returns the layout whose binary form is all of b. It doesn't keep b.
func Parse(b []byte) (*Layout, error) {
	r := reader{b: b}
	if v := r.byte(); v != version && r.err == nil {
		return nil, fmt.Errorf("%w: a pattern's binary form has %d, and this program reads only %d", ErrVersion, v, version)
	}
	var raw Layout
	r.leaf(&raw, new(leaf))
	r.loops(&raw)
	before, after := r.number(), r.number()
	switch {
	case r.err != nil:
		return nil, r.err
	case r.used < len(b):
		return nil, malformed("is followed by other bytes")
	}
	l, err := build(raw.base, raw.leaf, raw.loops[:raw.depth])
	if err != nil {
		return nil, err
	}
	if after > l.total-before {
		return nil, errWindow
	}
	l.skip, l.size = before, l.total-before-after
	return l, nil
}
