package verbs

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/darter-rdma/darter/internal/sys"
)

// An allocation is the memory behind a region from PD.Alloc.
type allocation struct {
	memory  *sys.SharedMemory
	start   uint64
	owner   *MR
	holders map[*object]struct{} // other regions that lie in it
	freed   bool                 // by its owner
}

func (a *allocation) sharedMemory() *sys.SharedMemory {
	if a == nil {
		return nil
	}
	return a.memory
}

// allocations spans devices, because one allocation is often registered on
// several, and mustn't be unmapped under any of them.
var allocations allocationIndex

type allocationIndex struct {
	mu     sync.Mutex
	sorted []*allocation
}

func (x *allocationIndex) search(start uint64) (int, bool) {
	return slices.BinarySearchFunc(x.sorted, start, func(a *allocation, start uint64) int {
		return cmp.Compare(a.start, start)
	})
}

func (x *allocationIndex) add(memory *sys.SharedMemory, owner *MR) *allocation {
	a := &allocation{memory: memory, start: sys.Address(memory.Bytes()), owner: owner, holders: make(map[*object]struct{})}
	x.mu.Lock()
	defer x.mu.Unlock()
	i, _ := x.search(a.start)
	x.sorted = slices.Insert(x.sorted, i, a)
	return a
}

// hold returns the allocation that contains buf, now held by mr, or nil.
func (x *allocationIndex) hold(buf []byte, mr *MR) *allocation {
	x.mu.Lock()
	defer x.mu.Unlock()
	i, exact := x.search(sys.Address(buf))
	if !exact {
		i--
	}
	if i < 0 || len(buf) == 0 {
		return nil
	}
	a := x.sorted[i]
	if sys.Address(buf)-a.start+uint64(len(buf)) > uint64(len(a.memory.Bytes())) {
		return nil
	}
	a.holders[&mr.object] = struct{}{}
	return a
}

// holders returns the regions that keep mr's own allocation open.
func (x *allocationIndex) holders(mr *MR) []*object {
	if mr.backing == nil || mr.backing.owner != mr {
		return nil
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.Collect(maps.Keys(mr.backing.holders))
}

// release ends mr's part in its allocation. The last one out frees it: that is
// the owner, unless a Register raced with the owner's Close.
func (x *allocationIndex) release(mr *MR) error {
	a := mr.backing
	if a == nil {
		return nil
	}
	x.mu.Lock()
	delete(a.holders, &mr.object)
	a.freed = a.freed || a.owner == mr
	last := a.freed && len(a.holders) == 0
	if last {
		i, _ := x.search(a.start)
		x.sorted = slices.Delete(x.sorted, i, i+1)
	}
	x.mu.Unlock()
	if last {
		return a.memory.Close()
	}
	return nil
}
