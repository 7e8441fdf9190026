// Package kernel holds the inner loops of a patterned copy. They check no bounds, and touch only
// the bytes of the blocks that they are given.
package kernel

import "unsafe"

// A Strip is Rows rows of Count blocks of Block bytes, at least one of each. It belongs to one
// goroutine.
type Strip struct {
	Block, Count, Rows int
	Dst, Src           Side
}

// A Side says where a strip's blocks lie in a buffer: block i of row r is at
// At + r*RowStride + i*Stride, or, if there are Starts, at At + r*RowStride + Starts[i].
type Side struct {
	At, Stride, RowStride int
	Starts                []int // if not nil, it has Count entries or more, and Stride is 0
}

// Copy copies a strip's blocks, in no particular order, and spoils s. The caller must have made sure
// that they lie within dst and src.
func Copy(dst, src []byte, s *Strip) {
	to, from := unsafe.Pointer(unsafe.SliceData(dst)), unsafe.Pointer(unsafe.SliceData(src))
	if s.Count == 1 {
		s.Count, s.Rows = s.Rows, 1
		s.Dst.firstColumn()
		s.Src.firstColumn()
	}
	if s.Rows > 1 && s.Block < line && !s.listed() && (s.Dst.transposed() || s.Src.transposed()) {
		for rest := s.Count; rest > columns; s.Count = rest {
			s.Count, rest = columns, rest-columns
			copyPortably(to, from, s)
			s.Dst.At, s.Src.At = s.Dst.At+columns*s.Dst.Stride, s.Src.At+columns*s.Src.Stride
		}
	}
	if !copyVectors(to, from, s) {
		copyPortably(to, from, s)
	}
}

// Where each block of a row has a cache line of its own, which the next rows share, a strip is copied
// a few columns at a time. Their lines then stay in the cache, even if they all fall into one set.
const (
	line    = 64
	columns = 8
)

func (s *Side) transposed() bool { return abs(s.RowStride) < line && abs(s.Stride) >= line }

func abs(n int) int { return max(n, -n) }

// firstColumn makes one row of the first block of each.
func (s *Side) firstColumn() {
	if s.Starts != nil {
		s.At += s.Starts[0]
	}
	s.Starts, s.Stride = nil, s.RowStride
}

func (s *Strip) listed() bool { return s.Dst.Starts != nil || s.Src.Starts != nil }

// start returns where a block lies within its row.
func (s *Side) start(i int) int {
	if s.Starts != nil {
		return s.Starts[i]
	}
	return i * s.Stride
}
