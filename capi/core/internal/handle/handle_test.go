package handle

import (
	"math"
	"testing"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
)

func TestOnlyALiveHandleFindsItsObject(t *testing.T) {
	words := make([]uintptr, 3*chunkLen)
	table, object := New[int](words), new(int)
	h := table.Add(object, 7)
	if h != cmem.Address(&words[0]) || words[0] != 7 || table.Get(h) != object {
		t.Fatalf("the handle %#x has the word %d and the object %p", h, words[0], table.Get(h))
	}
	for _, wrong := range []uintptr{0, 1, h - wordSize, h + 1, h + wordSize, h + chunkLen*wordSize, h + 3*chunkLen*wordSize, math.MaxUint} {
		if table.Release(wrong); table.Get(wrong) != nil || table.Get(h) != object {
			t.Errorf("%#x passes for a handle", wrong)
		}
	}
	if table.Release(h); table.Get(h) != nil || words[0] != 7 {
		t.Error("a released handle must find nothing, and keep its word")
	}
}

func TestHandlesAreReusedLate(t *testing.T) {
	table, object := New[int](make([]uintptr, 2*Quarantine)), new(int)
	lastUse := map[uintptr]int{}
	for i := range 3 * Quarantine {
		h := table.Add(object, 0)
		if last, used := lastUse[h]; used && i-last <= Quarantine {
			t.Fatalf("a handle came back after %d others", i-last-1)
		}
		lastUse[h] = i
		table.Release(h)
	}
	if len(lastUse) != Quarantine+1 {
		t.Errorf("%d words were used", len(lastUse))
	}
}

func TestFullTable(t *testing.T) {
	table, object := New[int](make([]uintptr, 2)), new(int)
	first, second := table.Add(object, 0), table.Add(object, 0)
	if first == 0 || second == 0 || table.Add(object, 0) != 0 {
		t.Fatal("a table of two must take two")
	}
	table.Release(first)
	table.Release(first)
	if table.Add(object, 0) != first || table.Add(object, 0) != 0 {
		t.Error("a released handle must serve once more, and only once")
	}
}
