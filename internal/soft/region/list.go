package region

import (
	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/verbs"
)

// A List is the local memory of a request: its pieces in order, or what a pattern selects
// of its one piece. It belongs to the request.
type List struct {
	Pieces  []verbs.Piece
	Pattern *layout.Layout
}

// Rest returns the contiguous bytes from offset on, or the zero piece if the list is shorter.
func (l *List) Rest(offset int) verbs.Piece {
	if l.Pattern != nil {
		if offset >= l.Pattern.Size() {
			return verbs.Piece{}
		}
		at, n := l.Pattern.Run(offset)
		return verbs.Piece{Addr: l.Pieces[0].Addr + uint64(at), Len: n, Key: l.Pieces[0].Key}
	}
	for _, piece := range l.Pieces {
		if offset < piece.Len {
			return verbs.Piece{Addr: piece.Addr + uint64(offset), Len: piece.Len - offset, Key: piece.Key}
		}
		offset -= piece.Len
	}
	return verbs.Piece{}
}

// Span returns up to limit contiguous bytes at offset in a list, as Local does. A pattern's
// piece is checked whole, so that a faulty one takes no byte.
func (v *View) Span(l *List, offset, limit int, need verbs.Access) ([]byte, *Entry) {
	var b []byte
	var e *Entry
	if l.Pattern == nil {
		b, e = v.Local(l.Rest(offset), need)
	} else if b, e = v.Local(l.Pieces[0], need); e != nil {
		b = layout.Area{Bytes: b, Layout: l.Pattern}.Run(offset)
	}
	return b[:min(len(b), limit)], e
}

// Area returns the piece of a list that holds its byte at offset, as Local does, and how far
// into the area that is.
func (v *View) Area(l *List, offset int, need verbs.Access) (_ layout.Area, at int, _ *Entry) {
	if l.Pattern == nil {
		b, e := v.Local(l.Rest(offset), need)
		return layout.Area{Bytes: b}, 0, e
	}
	b, e := v.Local(l.Pieces[0], need)
	return layout.Area{Bytes: b, Layout: l.Pattern}, offset, e
}

// Gather fills dst from offset in a list, and reports whether the pieces were valid.
func (v *View) Gather(dst []byte, l *List, offset int) bool {
	for len(dst) > 0 {
		area, at, e := v.Area(l, offset, 0)
		if e == nil {
			return false
		}
		n := min(len(dst), area.Size()-at)
		area.Gather(dst[:n], at)
		dst, offset = dst[n:], offset+n
	}
	return true
}

// Scatter stores src at offset in a list, and reports whether the pieces were valid.
func (v *View) Scatter(l *List, offset int, src []byte) bool {
	for len(src) > 0 {
		area, at, e := v.Area(l, offset, verbs.LocalWrite)
		if e == nil {
			return false
		}
		n := min(len(src), area.Size()-at)
		area.Scatter(at, src[:n])
		src, offset = src[n:], offset+n
	}
	return true
}
