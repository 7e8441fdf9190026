package layout_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/layout/kernel"
	"github.com/darter-rdma/darter/internal/layout/layouttest"
	"github.com/darter-rdma/darter/pattern"
)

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
	kernel.EachLevel(func(level string) {
		t.Run(level, func(t *testing.T) {
			checkCopies(t, 1500, randomSize)
			checkCopies(t, 25, func(r *rand.Rand) int { return 4096 * (1 + r.IntN(30)) })
		})
	})
}

func checkCopies(t *testing.T, seeds int, choose func(*rand.Rand) int) {
	forSeeds(t, seeds, func(r *rand.Rand) {
		size := choose(r)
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

// Every pair of shapes, so that periods, tiles and vectors all meet partners that don't match.
func TestCopyBetweenShapes(t *testing.T) {
	const size = 12_000
	r := rand.New(rand.NewPCG(1, 2))
	var areas []layout.Area
	var offsets [][]int
	for _, shape := range shapes {
		if l := compile(shape.Description); l.Size() < 1<<20 {
			areas = append(areas, layout.Area{Bytes: randomBytes(r, l.Extent()), Layout: l})
			offsets = append(offsets, layouttest.Offsets(shape.Description))
		}
	}
	for i, dst := range areas {
		want := dst.Bytes
		dst.Bytes = bytes.Clone(want)
		for j, src := range areas {
			if src.Bytes = bytes.Clone(src.Bytes); i == j {
				slices.Reverse(src.Bytes)
			}
			offset := r.IntN(2) * r.IntN(1000)
			layout.Copy(dst, offset, src, offset, size)
			for k := offset; k < offset+size; k++ {
				want[offsets[i][k]] = src.Bytes[offsets[j][k]]
			}
			if !bytes.Equal(dst.Bytes, want) {
				t.Fatalf("wrong copy at %d to (%v) from (%v)", offset, dst.Layout, src.Layout)
			}
		}
	}
}

func TestAreas(t *testing.T) {
	forSeeds(t, 300, func(r *rand.Rand) {
		a, memory, offsets := randomArea(r, 1+randomSize(r), true)
		offset := r.IntN(a.Size())
		want, got := randomBytes(r, a.Size()-offset), make([]byte, a.Size()-offset)
		a.Scatter(offset, want)
		a.Gather(got, offset)
		run := a.Run(offset)
		if !bytes.Equal(got, want) || !bytes.HasPrefix(want, run) || &run[0] != &memory[offsets[offset]] {
			t.Fatalf("(%v) doesn't give back what it took at %d", a.Layout, offset)
		}
	})
}

func TestMistakesPanic(t *testing.T) {
	l, memory := compile(strided(32, 8, 16)), make([]byte, 100)
	whole, short := layout.Area{Bytes: memory, Layout: l}, layout.Area{Bytes: memory[:l.Extent()-1], Layout: l}
	ones := bytes.Repeat([]byte{1}, 33)
	for name, mistake := range map[string]func(){
		"scatter beyond the memory": func() { short.Scatter(0, ones[:32]) },
		"gather beyond the memory":  func() { short.Gather(make([]byte, 32), 0) },
		"run beyond the memory":     func() { short.Run(24) },
		"beyond the stream":         func() { whole.Scatter(0, ones) },
		"before the stream":         func() { whole.Scatter(-1, ones[:1]) },
		"window beyond the stream":  func() { l.Slice(new(layout.Layout), 1, 32) },
		"part of nothing":           func() { l.AppendPart(nil, 32, 1, layout.MinPart) },
		"part without room":         func() { l.AppendPart(nil, 0, 1, layout.MinPart-1) },
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if recover() == nil || bytes.Contains(memory, ones[:1]) {
					t.Error("it didn't panic, or wrote first")
				}
			}()
			mistake()
		})
	}
}

// The buffers and the window are local, so this also shows that they don't escape.
func TestTheDataPathAllocatesNothing(t *testing.T) {
	var decoder layout.Decoder
	for _, d := range []pattern.Description{strided(2000, 8, 16), face(100, 3), shuffled(40, 64), ragged(100)} {
		l := compile(d)
		if n := testing.AllocsPerRun(5, func() {
			var memory [16 << 10]byte
			var packet [layout.MaxPart]byte
			var window layout.Layout
			l.Slice(&window, 3, 1500)
			b, n := window.AppendPart(packet[:0], 1, 1400, 500)
			part, used, err := decoder.Part(b)
			if err != nil || window.CheckSink(len(memory)) != nil {
				t.Fatal("the part or the window was refused")
			}
			layout.Area{Bytes: memory[:], Layout: &window}.Gather(packet[used:][:n], 1)
			layout.Area{Bytes: memory[:], Layout: part}.Scatter(0, packet[used:][:n])
		}); n != 0 {
			t.Errorf("%v: %v allocations", l, n)
		}
	}
}
