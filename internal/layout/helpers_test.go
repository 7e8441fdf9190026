package layout_test

import (
	"math/rand/v2"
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
