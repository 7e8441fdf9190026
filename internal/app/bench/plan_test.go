package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/darter-rdma/darter/verbs"
)

func selection(transports ...string) Selection {
	return Selection{Transports: transports, Blocks: 1, Window: 32, Memory: Alloc, Duration: 2 * time.Millisecond}
}

func TestAtomicsKeepToTheirSize(t *testing.T) {
	for _, c := range []struct {
		ops   []string
		sizes []int
		want  string
	}{
		{[]string{"atomic", "atomic"}, nil, "[iwarp atomic rate 8 B]"},
		{[]string{"read", "atomic"}, []int{8, 9, 8}, "[iwarp read rate 8 B iwarp read rate 9 B iwarp atomic rate 8 B]"},
		{nil, []int{1024}, "[iwarp send rate 1 KiB iwarp write rate 1 KiB iwarp read rate 1 KiB " +
			"iwarp tag rate 1 KiB iwarp put rate 1 KiB iwarp get rate 1 KiB iwarp stream rate 1 KiB]"},
	} {
		s := selection("iwarp")
		s.Ops, s.Sizes, s.Mode = c.ops, c.sizes, Rate
		if plan, err := s.Plan(); err != nil || fmt.Sprint(plan.cases) != c.want {
			t.Errorf("%v at %v: got %v, %v", c.ops, c.sizes, plan.cases, err)
		}
	}
}

func TestEveryWindowEndsEachGroupWithASignal(t *testing.T) {
	for window := 1; window <= MaxWindow; window++ {
		requests, group := newWindow(verbs.SendRequest{}, window)
		signals := 0
		for _, r := range requests {
			if r.Flags&verbs.Unsignalled == 0 {
				signals++
			}
		}
		if len(requests) != window || signals*group != window || signals < min(2, window) || requests[window-1].Flags != 0 {
			t.Fatalf("window %d: %d requests, %d signals, groups of %d", window, len(requests), signals, group)
		}
	}
}
