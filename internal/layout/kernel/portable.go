package kernel

import (
	"unsafe"

	"github.com/darter-rdma/darter/internal/sys"
)

// A word is moved by one load and one store, at any alignment. Each gets its own compiled loops.
type word interface {
	[1]byte | [2]byte | [4]byte | [8]byte | [16]byte
}

func copyPortably(dst, src unsafe.Pointer, s *Strip) {
	switch block := s.Block; {
	case block > 32:
		blocks(dst, src, s)
	case block >= 16:
		words[[16]byte](dst, src, s)
	case block >= 8:
		words[[8]byte](dst, src, s)
	case block >= 4:
		words[[4]byte](dst, src, s)
	case block >= 2:
		words[[2]byte](dst, src, s)
	default:
		words[[1]byte](dst, src, s)
	}
}

// words copies blocks whose length is from one word to two.
func words[W word](dst, src unsafe.Pointer, s *Strip) {
	var w W
	switch {
	case s.Block > len(w):
		twoWords[W](dst, src, s)
	case s.listed():
		listedWords[W](dst, src, s)
	case s.Count < 8:
		shortRows[W](dst, src, s)
	default:
		for row := range s.Rows {
			longRow[W](unsafe.Add(dst, s.Dst.At+row*s.Dst.RowStride), unsafe.Add(src, s.Src.At+row*s.Src.RowStride),
				s.Dst.Stride, s.Src.Stride, s.Count)
		}
	}
}

// longRow stays a function of its own, so that all it needs fits in registers.
//
//go:noinline
func longRow[W word](dst, src unsafe.Pointer, dstStride, srcStride, count int) {
	dstThird, srcThird := 3*dstStride, 3*srcStride
	for ; count > 4; count -= 4 {
		*(*W)(dst) = *(*W)(src)
		*(*W)(unsafe.Add(dst, dstStride)) = *(*W)(unsafe.Add(src, srcStride))
		*(*W)(unsafe.Add(dst, 2*dstStride)) = *(*W)(unsafe.Add(src, 2*srcStride))
		*(*W)(unsafe.Add(dst, dstThird)) = *(*W)(unsafe.Add(src, srcThird))
		dst, src = unsafe.Add(dst, 4*dstStride), unsafe.Add(src, 4*srcStride)
	}
	for *(*W)(dst) = *(*W)(src); count > 1; count-- { // no pointer may leave its buffer, even unused
		dst, src = unsafe.Add(dst, dstStride), unsafe.Add(src, srcStride)
		*(*W)(dst) = *(*W)(src)
	}
}

func shortRows[W word](dst, src unsafe.Pointer, s *Strip) {
	to, from, dstStride, srcStride := s.Dst.At, s.Src.At, s.Dst.Stride, s.Src.Stride
	for range s.Rows {
		for d, r, n := to, from, s.Count; n > 0; d, r, n = d+dstStride, r+srcStride, n-1 {
			*(*W)(unsafe.Add(dst, d)) = *(*W)(unsafe.Add(src, r))
		}
		to, from = to+s.Dst.RowStride, from+s.Src.RowStride
	}
}

func listedWords[W word](dst, src unsafe.Pointer, s *Strip) {
	for row := range s.Rows {
		to, from := s.Dst.At+row*s.Dst.RowStride, s.Src.At+row*s.Src.RowStride
		switch {
		case s.Dst.Starts == nil:
			stride := s.Dst.Stride
			for _, start := range s.Src.Starts[:s.Count] {
				*(*W)(unsafe.Add(dst, to)) = *(*W)(unsafe.Add(src, from+start))
				to += stride
			}
		case s.Src.Starts == nil:
			stride := s.Src.Stride
			for _, start := range s.Dst.Starts[:s.Count] {
				*(*W)(unsafe.Add(dst, to+start)) = *(*W)(unsafe.Add(src, from))
				from += stride
			}
		default:
			starts := s.Src.Starts[:s.Count]
			for i, start := range s.Dst.Starts[:len(starts)] {
				*(*W)(unsafe.Add(dst, to+start)) = *(*W)(unsafe.Add(src, from+starts[i]))
			}
		}
	}
}

// twoWords moves each block as its first word and its last, which may overlap.
func twoWords[W word](dst, src unsafe.Pointer, s *Strip) {
	var w W
	last := s.Block - len(w)
	for row := range s.Rows {
		to, from := s.Dst.At+row*s.Dst.RowStride, s.Src.At+row*s.Src.RowStride
		if !s.listed() {
			twoWordsRow[W](unsafe.Add(dst, to), unsafe.Add(src, from), s.Dst.Stride, s.Src.Stride, s.Count, last)
			continue
		}
		for i := range s.Count {
			moveTwo[W](unsafe.Add(dst, to+s.Dst.start(i)), unsafe.Add(src, from+s.Src.start(i)), last)
		}
	}
}

//go:noinline
func twoWordsRow[W word](dst, src unsafe.Pointer, dstStride, srcStride, count, last int) {
	for moveTwo[W](dst, src, last); count > 1; count-- {
		dst, src = unsafe.Add(dst, dstStride), unsafe.Add(src, srcStride)
		moveTwo[W](dst, src, last)
	}
}

func moveTwo[W word](dst, src unsafe.Pointer, second int) {
	*(*W)(dst) = *(*W)(src)
	*(*W)(unsafe.Add(dst, second)) = *(*W)(unsafe.Add(src, second))
}

// blocks copies blocks of more than 32 bytes. Up to 64, a call would cost more than the copy.
func blocks(dst, src unsafe.Pointer, s *Strip) {
	block := s.Block
	for row := range s.Rows {
		to, from := s.Dst.At+row*s.Dst.RowStride, s.Src.At+row*s.Src.RowStride
		for i := range s.Count {
			d, r := unsafe.Add(dst, to+s.Dst.start(i)), unsafe.Add(src, from+s.Src.start(i))
			if block <= 64 {
				moveTwo[[16]byte](d, r, 16)
				moveTwo[[16]byte](unsafe.Add(d, block-32), unsafe.Add(r, block-32), 16)
			} else {
				sys.Copy(unsafe.Slice((*byte)(d), block), unsafe.Slice((*byte)(r), block))
			}
		}
	}
}
