package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/verbs"
)

func selection(transports ...string) Selection {
	return Selection{Transports: transports, Window: 32, Memory: Alloc, Duration: 2 * time.Millisecond}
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
			"iwarp tag rate 1 KiB iwarp put rate 1 KiB iwarp get rate 1 KiB iwarp stream rate 1 KiB " +
			"iwarp strided rate 1 KiB in 1024 blocks iwarp indexed rate 1 KiB in 256 blocks iwarp object rate 1 KiB in 64 blocks]"},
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

func TestBlocks(t *testing.T) {
	for _, c := range []struct {
		ops          string
		size, blocks int
		want         string
	}{
		{"strided indexed", 0, 0, "[iwarp strided latency 64 KiB in 1024 blocks iwarp indexed latency 4 MiB in 256 blocks]"},
		{"tag get", 0, 0, "[iwarp tag latency 8 B iwarp get latency 8 B]"},
		{"tag", 0, 16, "[iwarp tag latency 64 KiB in 16 blocks]"},
		{"strided", 0, 1, "[iwarp strided latency 64 KiB]"},
		{"", 9, 3, "[iwarp tag latency 9 B in 3 blocks iwarp get latency 9 B in 3 blocks iwarp strided latency 9 B in 3 blocks"},
		{"indexed", MaxSize, MaxBlocks, "[iwarp indexed latency 1 GiB in 1048576 blocks]"},
		{"strided", 8, 0, "can't split 8 B into 1024 equal blocks"},
		{"", 8, 3, "can't split 8 B into 3 equal blocks"},
		{"get", MaxSize, 2, "at most 512 MiB"},
		{"object", 0, 0, "[iwarp object latency 64 MiB in 64 blocks]"},
		{"object", MaxSize, MaxBlocks, "at most 128 MiB"},
		{"put", 0, 2, "put moves one block"},
		{"", 0, -1, "from 1 to 1048576"},
		{"indexed", MaxSize, 2 * MaxBlocks, "from 1 to 1048576"},
	} {
		s := selection("iwarp")
		if s.Ops, s.Blocks, s.Mode = strings.Fields(c.ops), c.blocks, Latency; c.size != 0 {
			s.Sizes = []int{c.size}
		}
		if plan, err := s.Plan(); !strings.Contains(fmt.Sprint(plan.cases, err), c.want) {
			t.Errorf("%+v: got %v, %v", c, plan.cases, err)
		}
	}
}
