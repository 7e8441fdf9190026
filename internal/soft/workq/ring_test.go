package workq

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// A ring must act as a slice does, at any limit, and across the wrap of its indexes.
func TestRing(t *testing.T) {
	for _, limit := range []int{1, 2, 3, 8, 100} {
		random, ring := rand.New(rand.NewPCG(1, uint64(limit))), NewRing[int](limit)
		var model []int
		for value := range 5000 {
			switch choice := random.IntN(5); {
			case choice < 2 && !ring.Full():
				*ring.Push(), model = value, append(model, value)
			case choice == 2 && len(model) > 0:
				if got := *ring.Pop(); got != model[0] {
					t.Fatalf("limit %d: Pop gave %d, want %d", limit, got, model[0])
				}
				model = model[1:]
			case choice == 3:
				places := ring.Vacant()
				if (len(places) == 0) != ring.Full() {
					t.Fatalf("limit %d: %d places are vacant beside %d entries", limit, len(places), len(model))
				}
				n := random.IntN(len(places) + 1)
				for i := range n {
					places[i], model = value+i, append(model, value+i)
				}
				ring.Extend(n)
			case choice == 4:
				front := ring.Front()
				if (len(front) == 0) != (len(model) == 0) || !slices.Equal(front, model[:len(front)]) {
					t.Fatalf("limit %d: Front gave %v of %v", limit, front, model)
				}
				n := random.IntN(len(front) + 1)
				ring.Drop(n)
				model = model[n:]
			}
			if ring.Len() != len(model) || len(model) > limit || ring.Full() != (len(model) == limit) {
				t.Fatalf("limit %d: Len is %d and Full %v, with %d entries", limit, ring.Len(), ring.Full(), len(model))
			}
			for i, want := range model {
				if got := *ring.At(i); got != want {
					t.Fatalf("limit %d: At(%d) is %d, want %d", limit, i, got, want)
				}
			}
		}
		if ring.head >= firstIndex {
			t.Errorf("limit %d: the indexes never wrapped", limit)
		}
	}
}
