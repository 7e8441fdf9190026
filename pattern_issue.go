package darter

import (
	"fmt"
	"math"
	"slices"

	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/pattern"
	"github.com/darter-rdma/darter/verbs"
)

// This file checks patterns, and turns them into requests.

// source returns what a pattern selects of buf. The pattern may be nil.
func source(buf []byte, from *pattern.Pattern) (layout.Area, error) {
	l := (*layout.Layout)(from)
	if l == nil {
		return layout.Area{Bytes: buf}, nil
	}
	return selection(buf, l, l.CheckSource(len(buf)))
}

// sink is source for memory that is written.
func sink(buf []byte, into *pattern.Pattern) (layout.Area, error) {
	l := (*layout.Layout)(into)
	if l == nil {
		return layout.Area{Bytes: buf}, nil
	}
	return selection(buf, l, l.CheckSink(len(buf)))
}

func selection(buf []byte, l *layout.Layout, unfit error) (layout.Area, error) {
	if unfit != nil {
		return layout.Area{}, fmt.Errorf("the local pattern: %w", unfit)
	}
	return layout.Area{Bytes: buf[:l.Extent()], Layout: l}, nil
}

// A patternedAccess is the arguments of a put or a get, checked but for the key.
type patternedAccess struct {
	local layout.Area
	at    Location
	far   *layout.Layout
}

func putOf(to Location, remote *pattern.Pattern, src []byte, local *pattern.Pattern) (a patternedAccess, err error) {
	a.at, a.far = to, (*layout.Layout)(remote)
	if a.local, err = source(src, local); err != nil || remote == nil {
		return a, err
	}
	// Sizes come first, so that the cost of looking for an overlap is bounded by the caller's own data.
	if err := layout.Match(a.far.Size(), a.local.Size()); err != nil {
		return a, err
	}
	if err := a.far.CheckSink(math.MaxInt); err != nil {
		return a, fmt.Errorf("the remote pattern: %w", err)
	}
	return a, nil
}

func getOf(dst []byte, local *pattern.Pattern, from Location, remote *pattern.Pattern) (a patternedAccess, err error) {
	a.at, a.far = from, (*layout.Layout)(remote)
	if a.local, err = sink(dst, local); err != nil || remote == nil {
		return a, err
	}
	return a, layout.Match(a.local.Size(), a.far.Size())
}

// windows holds the parts of patterns that requests use, for as many as can be outstanding and
// the one that is being prepared.
type windows [channel.MaxPosted + 1]struct{ local, far layout.Layout }

// preparePatterned is prepareChunk for a patterned op.
func (p *Peer) preparePatterned(op verbs.Op, o *op, n int, remote verbs.Remote) *channel.Request {
	r := p.prepare(op, o.local.Bytes, remote)
	if r.Local.Layout, r.RemotePattern = o.local.Layout, o.far; n == o.size() {
		return r
	}
	if p.windows == nil {
		p.windows = new(windows)
	}
	w := &p.windows[p.requests%uint64(len(p.windows))]
	if r.Local.Layout == nil {
		r.Local.Bytes = r.Local.Bytes[o.offset:][:n]
	} else {
		r.Local.Layout.Slice(&w.local, o.offset, n)
		r.Local.Layout = &w.local
	}
	if o.far == nil {
		r.Remote = remote.At(o.offset)
	} else {
		o.far.Slice(&w.far, o.offset, n)
		r.RemotePattern = &w.far
	}
	return r
}

// flatten returns n bytes of a send at offset, which are good until the next call.
func (p *Peer) flatten(o *op, offset, n int) []byte {
	if o.Area == nil {
		return o.Buf[offset:][:n]
	}
	p.packed = slices.Grow(p.packed[:0], n)[:n]
	o.local.Gather(p.packed, offset)
	return p.packed
}
