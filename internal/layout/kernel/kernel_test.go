package kernel

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

// randomSide returns a side whose blocks reach both ends of a buffer, and the buffer's length.
// They overlap only if it is a source.
func randomSide(r *rand.Rand, s *Strip, source bool) (side Side, length int) {
	pitch := s.Block + r.IntN(2)*r.IntN(2<<r.IntN(7))
	if source && r.IntN(8) == 0 {
		pitch = r.IntN(s.Block)
	}
	side.Stride, side.RowStride = pitch, pitch*s.Count+r.IntN(9)
	if r.IntN(4) == 0 {
		side.Stride, side.RowStride = pitch*s.Rows+r.IntN(9), pitch
	}
	length = (s.Count-1)*side.Stride + (s.Rows-1)*side.RowStride + s.Block
	if r.IntN(3) == 0 {
		side.At, side.RowStride = (s.Rows-1)*side.RowStride, -side.RowStride
	}
	switch r.IntN(4) {
	case 0:
		side.Starts = r.Perm(s.Count)
		for i := range side.Starts {
			side.Starts[i] *= side.Stride
		}
		side.Stride = 0
	case 1:
		side.At, side.Stride = side.At+(s.Count-1)*side.Stride, -side.Stride
	}
	return side, length
}

func TestEveryLevelEqualsALoop(t *testing.T) {
	const most = 1 << 20
	noise := make([]byte, 2*most)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	dstMemory, srcMemory := fenced(t, most), fenced(t, most)
	copy(srcMemory, noise[most:])
	EachLevel(func(level string) {
		for seed := range uint64(4000) {
			r := rand.New(rand.NewPCG(seed, 0))
			s := Strip{Block: 1 + r.IntN(2<<r.IntN(12)), Rows: 1 + r.IntN(2)*r.IntN(5)}
			if r.IntN(2) == 0 {
				s.Block = 1 << r.IntN(8)
			}
			s.Count = 1 + r.IntN(2<<r.IntN(14))%(1+(1<<17)/s.Block)
			var dstLength, srcLength int
			s.Dst, dstLength = randomSide(r, &s, false)
			if s.Src, srcLength = randomSide(r, &s, true); max(dstLength, srcLength) > most {
				continue
			}
			// One end of each buffer touches a fence.
			dst, src := dstMemory[r.IntN(2)*(most-dstLength):][:dstLength], srcMemory[r.IntN(2)*(most-srcLength):][:srcLength]
			copy(dst, noise)
			want := bytes.Clone(dst)
			for row := range s.Rows {
				for i := range s.Count {
					to, from := s.Dst.At+row*s.Dst.RowStride+s.Dst.start(i), s.Src.At+row*s.Src.RowStride+s.Src.start(i)
					copy(want[to:][:s.Block], src[from:])
				}
			}
			if Copy(dst, src, &s); !bytes.Equal(dst, want) {
				t.Fatalf("%s: wrong copy with seed %d", level, seed)
			}
		}
	})
}

// A kernel that read a gap and wrote it back would lose some of the other goroutine's counts.
func TestGapsAreNeverRewritten(t *testing.T) {
	const count, rounds = 512, 2000
	EachLevel(func(level string) {
		for _, block := range []int{4, 8, 12, 40} {
			stride := block + 4
			dst, src := make([]byte, count*stride), make([]byte, count*block)
			counted := make(chan struct{})
			go func() {
				defer close(counted)
				for range rounds {
					for gap := block; gap < len(dst); gap += stride {
						dst[gap]++
					}
				}
			}()
			for range rounds {
				Copy(dst, src, &Strip{block, count, 1, Side{Stride: stride}, Side{Stride: block}})
			}
			if <-counted; bytes.Count(dst, []byte{rounds % 256}) != count {
				t.Errorf("%s: blocks of %d bytes disturbed their gaps", level, block)
			}
		}
	})
}
