package bench

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

func TestObjectsOfLargeSlicesVerify(t *testing.T) {
	eachTransport(t, func(t *testing.T, name string) {
		address, s := serve(t), selection(name)
		s.Ops, s.Blocks, s.Sizes = []string{"object"}, 3, []int{3 * (largeMember - 1), 3 * largeMember}
		for _, s.Memory = range []Memory{Alloc, Heap} {
			if seen, err := runAgainst(t, address, s); err != nil || len(seen.results) != 4 {
				t.Errorf("%s: %+v, %v", s.Memory, seen, err)
			}
		}
	})
}

func TestWrongObjectsShow(t *testing.T) {
	c, r := Case{Mode: Rate, Size: 2 * largeMember, Blocks: 2, Memory: Alloc}, round{Seed: 1}
	s, f := &side{Case: c, role: responder, destination: make([]byte, c.Size)}, new(objectFlow)
	f.blocks, _ = adjacent.place(c)
	right := slices.Collect(slices.Chunk(s.destination, largeMember))
	for i, slice := range right {
		ofBlock, _ := r.filling(initiator).ofBlock(i)
		ofBlock.fill(slice)
	}
	if f.received.Slices = right; f.verify(s, r, 1) != nil {
		t.Fatal("the right value fails")
	}
	for want, wrong := range map[string][][]byte{
		"1 slices":    right[:1],
		"has 8 bytes": {right[0], right[1][:8]},
		"supplied":    {right[0], slices.Clone(right[1])},
	} {
		f.received.Slices = wrong
		if err := f.verify(s, r, 1); !errors.Is(err, errMismatch) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
