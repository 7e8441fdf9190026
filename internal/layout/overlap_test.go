package layout_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/layout/layouttest"
	"github.com/darter-rdma/darter/pattern"
)

func repeats(offsets []int) bool {
	return len(slices.Compact(slices.Sorted(slices.Values(offsets)))) < len(offsets)
}

func TestOverlapEqualsBruteForce(t *testing.T) {
	var overlapping, disjoint int
	forSeeds(t, 20_000, func(r *rand.Rand) {
		var list pattern.List
		scale, longest := 8<<r.IntN(7), 1+r.IntN(5)
		for range 1 + r.IntN(4) {
			list = append(list, pattern.Contiguous{Offset: r.IntN(scale), Len: 1 + r.IntN(longest)})
		}
		var d pattern.Description = list
		for range r.IntN(4) {
			d = pattern.Nested{Count: 2 + r.IntN(5), Stride: (r.IntN(2*scale) - scale) >> r.IntN(3), Of: d}
		}
		l, want := compile(d), repeats(layouttest.Offsets(d))
		switch err := l.CheckSink(l.Extent()); {
		case want && errors.Is(err, layout.ErrOverlap):
			overlapping++
		case !want && err == nil:
			disjoint++
		default:
			t.Fatalf("%+v: got %v, but overlap is %v", d, err, want)
		}
	})
	if min(overlapping, disjoint) < 5000 {
		t.Errorf("the cases are lopsided: %d overlap and %d don't", overlapping, disjoint)
	}
}

// entangled returns three loops of n turns, none of which clears the others.
func entangled(n int) pattern.Description {
	inner := pattern.Strided{Count: n, Block: 1, Stride: n * n}
	return pattern.Nested{Count: n, Stride: n*n + 1, Of: pattern.Nested{Count: n, Stride: n*n + n, Of: inner}}
}

func TestOverlapOfLargeLayouts(t *testing.T) {
	const million = 1 << 20
	planes := func(second, third int) pattern.Description {
		return pattern.Nested{Count: million, Stride: 16, Of: pattern.List{{Len: 8}, {Offset: second, Len: 4}, {Offset: third, Len: 8}}}
	}
	transpose := func(columns int) pattern.Description {
		return pattern.Nested{Count: columns, Stride: 8, Of: pattern.Strided{Count: 10_000, Block: 8, Stride: -80_000}}
	}
	for name, c := range map[string]struct {
		d    pattern.Description
		want error
	}{
		"transpose":                  {transpose(10_000), nil},
		"transpose that wraps":       {transpose(10_001), layout.ErrOverlap},
		"planes":                     {planes(16*million, 40*million), nil},
		"planes that mesh":           {planes(1000, 40*million), nil},
		"planes that meet at an end": {planes(16*million-16, 40*million), layout.ErrOverlap},
		"sliding window":             {pattern.Strided{Count: million, Block: 16, Stride: 8}, layout.ErrOverlap},
		"entangled":                  {entangled(100), nil},
		"too entangled":              {entangled(1025), layout.ErrLimit},
	} {
		if layout.MaxSize < 1<<47 && name == "too entangled" {
			continue // its extent doesn't fit an int
		}
		l := compile(c.d)
		var window layout.Layout
		l.Slice(&window, 0, 1)
		for _, l := range []*layout.Layout{l, &window} {
			if err := l.CheckSink(l.Extent()); !errors.Is(err, c.want) || l.CheckSource(l.Extent()) != nil {
				t.Errorf("%s: got %v, want %v", name, err, c.want)
			}
		}
	}
}
