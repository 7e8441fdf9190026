package darter

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
)

// Regions nest and share addresses here, and each answer is compared with a search of them all.
func TestRegionIndexAgreesWithASearch(t *testing.T) {
	var index regionIndex
	var all []*Region // the oldest first
	random, memory := rand.New(rand.NewPCG(1, 0)), make([]byte, 8)
	for range 3000 {
		if i := random.IntN(200); i < len(all) {
			index.remove(all[i])
			all = slices.Delete(all, i, i+1)
		} else {
			all = append(all, &Region{start: random.Uint64N(300), bytes: memory[:random.IntN(len(memory))]})
			index.add(all[len(all)-1])
		}
		sorted := slices.SortedStableFunc(slices.Values(all), func(a, b *Region) int { return cmp.Compare(a.start, b.start) })
		address, last := random.Uint64N(300), (*Region)(nil)
		for _, r := range sorted {
			if r.start <= address {
				last = r
			}
		}
		if got := index.root.Load().lastUpTo(address); got != last {
			t.Fatalf("the last region up to %d is %p, want %p", address, got, last)
		}
		within := func(r *Region) bool { return r != last && len(r.bytes) > 0 && last.contains(r.start) }
		if last != nil && index.hasWithin(last) != slices.ContainsFunc(all, within) {
			t.Fatalf("hasWithin is wrong for %d bytes at %d", len(last.bytes), last.start)
		}
	}
	if slices.Reverse(all); !slices.Equal(index.all(), all) || index.count != len(all) {
		t.Errorf("the index lists %d regions and counts %d, want the %d, newest first", len(index.all()), index.count, len(all))
	}
}
