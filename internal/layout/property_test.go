package layout_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/layout/layouttest"
	"github.com/darter-rdma/darter/pattern"
)

// forSeeds runs a property with one seed after another.
func forSeeds(t *testing.T, seeds int, property func(r *rand.Rand)) {
	t.Helper()
	seed := 0
	defer func() {
		if seed < seeds {
			t.Logf("the seed was %d", seed)
		}
	}()
	for ; seed < seeds; seed++ {
		property(rand.New(rand.NewPCG(uint64(seed), 0)))
	}
}

// randomSize favours sizes with many divisors, which allow every shape.
func randomSize(r *rand.Rand) int {
	if r.IntN(4) == 0 {
		return r.IntN(300)
	}
	size := 1 << r.IntN(9)
	for range r.IntN(4) {
		size *= 1 + r.IntN(9)
	}
	return size
}

func randomBytes(r *rand.Rand, n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(r.Uint32())
	}
	return b
}

func compile(d pattern.Description) *layout.Layout { return (*layout.Layout)(pattern.MustCompile(d)) }

// randomLayout returns a layout of size bytes, which is sometimes a window on a larger one.
func randomLayout(r *rand.Rand, size int, sink bool) (*layout.Layout, []int) {
	spare := r.IntN(3) / 2 * size
	p, offsets := layouttest.Random(r, size+spare, sink)
	l, skip := (*layout.Layout)(p), r.IntN(spare+1)
	l.Slice(l, skip, size)
	return l, offsets[skip:][:size]
}

// walk returns where each byte of l's stream lies according to Run, and the number of runs.
func walk(l *layout.Layout) (offsets []int, runs int) {
	for ; len(offsets) < l.Size(); runs++ {
		at, n := l.Run(len(offsets))
		for i := range n {
			offsets = append(offsets, at+i)
		}
	}
	return offsets, runs
}

func TestLayoutsSelectWhatWasDescribed(t *testing.T) {
	forSeeds(t, 2000, func(r *rand.Rand) {
		size, sink := randomSize(r), r.IntN(2) == 0
		p, want := layouttest.Random(r, size, sink)
		l, extent := (*layout.Layout)(p), slices.Max(append(want, -1))+1
		if len(want) != size || l.Size() != size || l.Extent() != extent || extent > 4*size+4096 {
			t.Fatalf("%v has size %d and extent %d, want %d and %d", l, l.Size(), l.Extent(), size, extent)
		}
		if err := l.CheckSink(extent); sink && err != nil {
			t.Fatalf("%v: %v", l, err)
		}
		for range 3 {
			parsed, err := layout.Parse(l.AppendBinary(nil))
			if err != nil {
				t.Fatalf("%v: %v", l, err)
			}
			for _, l := range []*layout.Layout{l, parsed} {
				got, runs := walk(l)
				if !slices.Equal(got, want) || runs != l.Runs() || l.Extent() != extent || l.MeanRun() < 1 {
					t.Fatalf("%v selects other bytes, or has %d runs and not %d", l, runs, l.Runs())
				}
			}
			offset := r.IntN(len(want) + 1)
			want = want[offset:][:r.IntN(len(want)-offset+1)]
			l.Slice(l, offset, len(want))
		}
	})
}

// randomArea returns an area with guard bytes around it, and all of its memory.
func randomArea(r *rand.Rand, size int, sink bool) (a layout.Area, memory []byte, offsets []int) {
	const guard = 64
	extent := size
	if r.IntN(4) == 0 {
		offsets = layouttest.Offsets(pattern.Contiguous{Len: size})
	} else {
		a.Layout, offsets = randomLayout(r, size, sink)
		extent = a.Layout.Extent()
	}
	for i := range offsets {
		offsets[i] += guard
	}
	memory = randomBytes(r, guard+extent+guard)
	a.Bytes = memory[guard:][:extent]
	return a, memory, offsets
}

func TestCopyEqualsTheReference(t *testing.T) {
	forSeeds(t, 3000, func(r *rand.Rand) {
		size := randomSize(r)
		dst, got, to := randomArea(r, size, true)
		src, source, from := randomArea(r, size, false)
		want := bytes.Clone(got)
		for done := 0; done < size; {
			n := min(r.IntN(2*size)>>r.IntN(4)+r.IntN(2), size-done)
			dstOffset := done
			if r.IntN(8) == 0 {
				dstOffset = r.IntN(size - n + 1)
			}
			layout.Copy(dst, dstOffset, src, done, n)
			for i := range n {
				want[to[dstOffset+i]] = source[from[done+i]]
			}
			if !bytes.Equal(got, want) {
				t.Fatalf("wrong copy of %d bytes to %d of (%v) from %d of (%v)", n, dstOffset, dst.Layout, done, src.Layout)
			}
			done += n
		}
	})
}

func TestPartsReassembleTheStream(t *testing.T) {
	var decoder layout.Decoder
	forSeeds(t, 2000, func(r *rand.Rand) {
		l, want := randomLayout(r, randomSize(r), false)
		checkParts(t, r, &decoder, l, want)
	})
}

func checkParts(t *testing.T, r *rand.Rand, decoder *layout.Decoder, l *layout.Layout, want []int) {
	t.Helper()
	for done := 0; done < len(want); {
		limit, room := 1+r.IntN(len(want)-done), layout.MinPart+r.IntN(2<<r.IntN(13))
		memory := make([]byte, 3+room)
		b, n := l.AppendPart(memory[:3], done, limit, room)
		if n < 1 || n > limit || len(b)-3 > min(room, layout.MaxPart) || &b[0] != &memory[0] {
			t.Fatalf("%v: a part of %d bytes in room %d has %d of %d", l, len(b)-3, room, n, limit)
		}
		part, used, err := decoder.Part(append(b[3:], "payload"...))
		if err != nil || used != len(b)-3 || part.Extent() != l.Extent() {
			t.Fatalf("%v: used %d of %d bytes: %v", l, used, len(b)-3, err)
		}
		if got, _ := walk(part); !slices.Equal(got, want[done:][:n]) {
			t.Fatalf("(%v) isn't %d bytes from %d of (%v)", part, n, done, l)
		}
		done += n
	}
}
