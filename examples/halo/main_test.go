package main

import (
	"strings"
	"testing"

	"github.com/darter-rdma/darter/examples/internal/exampletest"
)

func TestRun(t *testing.T) {
	exampletest.EachTransport(t, func(t *testing.T, transport string) {
		// In the second, a rank's neighbours along the axes are two others, itself, and one other.
		for grid, want := range map[box]string{
			{2, 2, 2}: "4 steps on 8 ranks over " + transport + ": all 7680 cells equal",
			{3, 1, 2}: "4 steps on 6 ranks over " + transport + ": all 5760 cells equal",
		} {
			var out strings.Builder
			if err := run(t.Context(), &out, grid, 4); err != nil || !strings.HasPrefix(out.String(), want) {
				t.Errorf("%v: printed %q, and returned %v", grid, &out, err)
			}
		}
	})
}

// The ranks share the stencil with the serial run, so it needs a check of its own.
func TestStencilWrapsAround(t *testing.T) {
	b := box{3, 4, 5}
	field := make([]float64, b.volume())
	field[0] = 8
	want := map[point]float64{{}: 2, {1, 0, 0}: 1, {2, 0, 0}: 1, {0, 1, 0}: 1, {0, 3, 0}: 1, {0, 0, 1}: 1, {0, 0, 4}: 1}
	for p := range b.points() {
		if got := diffuse(field, b, p); got != want[p] {
			t.Errorf("%v is %v, want %v", p, got, want[p])
		}
	}
}
