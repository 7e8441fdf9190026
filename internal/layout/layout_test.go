package layout_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/layout/layouttest"
	"github.com/darter-rdma/darter/pattern"
)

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

func TestRandomMakesLargePatterns(t *testing.T) {
	forSeeds(t, 4, func(r *rand.Rand) {
		size := 2<<20 + r.IntN(2)*r.IntN(1000)
		if p, offsets := layouttest.Random(r, size, true); p.Size() != size || len(offsets) != size {
			t.Fatalf("%v has %d bytes and %d offsets, want %d", p, p.Size(), len(offsets), size)
		}
	})
}

func TestMeanRun(t *testing.T) {
	for want, d := range map[int]pattern.Description{
		1:  pattern.List{},
		8:  strided(800, 8, 16),
		20: pattern.List{{Len: 10}, {Offset: 50, Len: 30}},
	} {
		if got := compile(d).MeanRun(); got != want {
			t.Errorf("%v has a mean run of %d, want %d", d, got, want)
		}
	}
}
