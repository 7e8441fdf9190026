//go:build !race && !purego

package kernel

import (
	"encoding/binary"
	"unsafe"

	"golang.org/x/sys/cpu"
)

var best = detect()

// detect asks for VBMI also because the processors without it slow their clocks for 512-bit vectors.
func detect() level {
	switch {
	case cpu.X86.HasAVX512BW && cpu.X86.HasAVX512VBMI && cpu.X86.HasAVX2:
		return avx512
	case cpu.X86.HasAVX2:
		return avx2
	}
	return portable
}

// Assembly can't be preempted, so a call moves at most so many blocks or vectors, and bytes.
const (
	maxSteps = 1024
	maxBytes = 128 << 10
)

// maxBlock is where the runtime's own copy catches up.
const maxBlock = 2 << 10

// copyVectors copies a strip if vectors are quicker at it, and reports whether it did.
func copyVectors(dst, src unsafe.Pointer, s *Strip) bool {
	switch {
	case chosen == portable || s.Block > maxBlock:
		return false
	case s.Block >= 32 && s.Count*s.Block >= 256:
		copyBlocks(dst, src, s)
		return true
	}
	return chosen == avx512 && s.Block <= 16 && s.Count >= 64 && !s.listed() && copyShuffled(dst, src, s)
}

// A track is a side of a row as the assembly walks it: a block lies at base+at+*list, and then
// at grows by stride, and list by step.
type track struct {
	base             unsafe.Pointer
	list             *int
	at, stride, step int
}

var zero int // the list of a side that has none

func (s *Side) track(base unsafe.Pointer, row, first int) track {
	at := s.At + row*s.RowStride + first*s.Stride
	if s.Starts == nil {
		return track{base, &zero, at, s.Stride, 0}
	}
	return track{base, &s.Starts[first], at, 0, 8}
}

func copyBlocks(dst, src unsafe.Pointer, s *Strip) {
	most := maxSteps
	if s.Block > maxBytes/maxSteps {
		most = maxBytes / s.Block
	}
	for row := range s.Rows {
		for first := 0; first < s.Count; first += most {
			to, from := s.Dst.track(dst, row, first), s.Src.track(src, row, first)
			if count := min(most, s.Count-first); chosen == avx512 && s.Block >= 64 {
				blocks512(&to, &from, s.Block, count)
			} else {
				blocks256(&to, &from, s.Block, count)
			}
		}
	}
}

// blocks256 copies count blocks of at least 32 bytes.
//
//go:noescape
func blocks256(dst, src *track, block, count int)

// blocks512 copies count blocks of at least 64 bytes.
//
//go:noescape
func blocks512(dst, src *track, block, count int)

// A shuffle moves several small blocks at once: it loads their bytes under a mask, permutes them,
// and stores them under another. The masks keep it out of the gaps, and within the buffers.
type shuffle struct {
	order            [64 + 16]byte // for each byte stored, which was loaded; the rest is slack
	dstMask, srcMask uint64
	dstStep, srcStep int
}

// copyShuffled copies a strip of blocks of up to 16 bytes, if enough of them lie within one vector.
func copyShuffled(dst, src unsafe.Pointer, s *Strip) bool {
	dstStride, srcStride := s.Dst.Stride, s.Src.Stride
	widest, least := max(abs(dstStride), abs(srcStride)), 2
	if s.Block&(s.Block-1) == 0 {
		least = 4 // one load and one store each are hard to beat
	}
	if (least-1)*widest+s.Block > 64 || abs(dstStride) < s.Block {
		return false
	}
	group := (64-s.Block)/widest + 1
	if s.Count < 32*group {
		return false
	}
	// Each vector begins with its lowest block.
	dstLow, srcLow := min(0, (group-1)*dstStride), min(0, (group-1)*srcStride)
	h := shuffle{dstStep: group * dstStride, srcStep: group * srcStride}
	for i := range group {
		if dstStride < 0 {
			i = group - 1 - i // upwards, so that each block overwrites the excess of the one before
		}
		to, from := i*dstStride-dstLow, i*srcStride-srcLow
		h.dstMask |= (1<<s.Block - 1) << to
		h.srcMask |= (1<<s.Block - 1) << from
		binary.LittleEndian.PutUint64(h.order[to:], 0x0706050403020100+0x0101010101010101*uint64(from))
		binary.LittleEndian.PutUint64(h.order[to+8:], 0x0f0e0d0c0b0a0908+0x0101010101010101*uint64(from))
	}
	groups := s.Count / group
	for row := range s.Rows {
		to, from := s.Dst.At+row*s.Dst.RowStride+dstLow, s.Src.At+row*s.Src.RowStride+srcLow
		for i := 0; i < groups; i += maxSteps {
			shuffle512(unsafe.Add(dst, to+i*h.dstStep), unsafe.Add(src, from+i*h.srcStep), &h, min(maxSteps, groups-i))
		}
	}
	if s.Count -= groups * group; s.Count > 0 {
		s.Dst.At, s.Src.At = s.Dst.At+groups*h.dstStep, s.Src.At+groups*h.srcStep
		copyPortably(dst, src, s)
	}
	return true
}

//go:noescape
func shuffle512(dst, src unsafe.Pointer, h *shuffle, count int)
