package bench

import (
	"errors"
	"slices"
	"testing"

	"github.com/darter-rdma/darter/pattern"
)

func TestBlockFlowShowsEveryWrongByte(t *testing.T) {
	c, r := Case{Mode: Latency, Size: 5 * 11, Blocks: 5}, round{Seed: 1}
	for a, extent := range map[arrangement]int{adjacent: 55, spaced: 99, shuffled: 55} {
		source, destination := a.place(c)
		from, err1 := source.compile()
		into, err2 := destination.compile()
		if err := errors.Join(err1, err2); err != nil || source.extent() != extent || from.Extent() != extent || into.Size() != c.Size {
			t.Fatalf("arrangement %d: %v into %v, %v", a, from, into, err)
		}
		var sides [2]side
		for i := range sides {
			sides[i] = side{
				Case: c, role: role(i), source: make([]byte, extent), destination: make([]byte, extent),
				payload: &blockFlow{pushed, source, destination},
			}
			sides[i].prepare(r)
		}
		sent, target := sides[initiator].source, &sides[responder]
		wantMismatch := func(what string, i int) {
			if err := target.verify(r, 1); !errors.Is(err, errMismatch) {
				t.Errorf("arrangement %d, %s %d: %v", a, what, i, err)
			}
		}
		wantMismatch("copies", 0)
		if a != adjacent {
			copy(target.destination, sent)
			wantMismatch("a plain copy of length", extent)
			target.prepare(r)
		}
		if err := errors.Join(pattern.Copy(target.destination, into, sent, from), target.verify(r, 1)); err != nil {
			t.Fatalf("arrangement %d: %v", a, err)
		}
		for i := range target.destination {
			target.destination[i] ^= 1
			wantMismatch("byte", i)
			target.destination[i] ^= 1
		}
	}
}

func TestShufflesDiffer(t *testing.T) {
	for blocks := 2; blocks <= 256; blocks++ {
		source, destination := shuffled.place(Case{Size: blocks, Blocks: blocks})
		if slices.Equal(source.order, destination.order) {
			t.Errorf("both lists are %v", source.order)
		}
	}
}

var blockOps = []string{"strided", "indexed", "tag", "get", "object"}

func TestEveryCaseInBlocksVerifies(t *testing.T) {
	eachTransport(t, func(t *testing.T, name string) {
		address := serve(t)
		for memory, blocks := range map[Memory]int{Alloc: 300, Heap: 7} {
			s := selection(name)
			s.Ops, s.Memory, s.Window, s.Blocks, s.Sizes = blockOps, memory, 3, blocks, []int{blocks, 2100 * 41}
			seen, err := runAgainst(t, address, s)
			if err != nil || len(seen.results) != 2*len(s.Ops)*len(s.Sizes) {
				t.Fatalf("%s: %d results, %v", memory, len(seen.results), err)
			}
			for _, r := range seen.results {
				if !r.Verified || r.Blocks != blocks || (r.Window == 1) != (r.Mode == Latency || r.Op == "object") || r.MessagesPerSecond <= 0 || (r.Latency != nil) != (r.Mode == Latency) {
					t.Errorf("%#v", r)
				}
			}
		}
	})
}

func TestCorruptBlockFailsTheRun(t *testing.T) {
	inject(t, faulty{afterPrepare: func(s *side, _ round) { s.source[len(s.source)-1] ^= 1 }})
	address, s := serve(t), selection("iwarp")
	s.Blocks, s.Sizes = 4, []int{4 * largeMember}
	for _, op := range blockOps {
		for _, s.Mode = range []Mode{Latency, Rate} {
			s.Ops = []string{op}
			wantMismatch(t, address, s)
		}
	}
}
