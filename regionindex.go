package darter

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// A regionIndex finds the region that a buffer lies in. It is safe for concurrent use.
type regionIndex struct {
	// sorted is a snapshot by address, or nil after a change.
	sorted atomic.Pointer[[]*Region]

	mu     sync.Mutex
	usable map[*Region]bool
	serial uint64
}

func (x *regionIndex) add(r *Region) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.usable == nil {
		x.usable = make(map[*Region]bool)
	}
	if len(x.usable) == maxRegions {
		return false
	}
	x.serial++
	r.serial, x.usable[r] = x.serial, true
	x.sorted.Store(nil)
	return true
}

// setUsable says whether buffers are to be found in a region, and reports whether it is there.
func (x *regionIndex) setUsable(r *Region, usable bool) (there bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if _, there = x.usable[r]; there {
		x.usable[r] = usable
		x.sorted.Store(nil)
	}
	return there
}

func (x *regionIndex) remove(r *Region) {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.usable, r)
}

// hasWithin reports whether another region starts in r.
func (x *regionIndex) hasWithin(r *Region) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	for other := range x.usable {
		if other != r && len(other.bytes) > 0 && r.contains(other.start) {
			return true
		}
	}
	return false
}

// all lists the regions, the newest first, and so each before any that it lies in.
func (x *regionIndex) all() []*Region {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.SortedFunc(maps.Keys(x.usable), func(a, b *Region) int { return cmp.Compare(b.serial, a.serial) })
}

func (x *regionIndex) snapshot() []*Region {
	if sorted := x.sorted.Load(); sorted != nil {
		return *sorted
	}
	return x.sort()
}

func (x *regionIndex) sort() []*Region {
	x.mu.Lock()
	defer x.mu.Unlock()
	var sorted []*Region
	for r, usable := range x.usable {
		if usable {
			sorted = append(sorted, r)
		}
	}
	slices.SortFunc(sorted, func(a, b *Region) int { return cmp.Compare(a.start, b.start) })
	x.sorted.Store(&sorted)
	return sorted
}

// piece returns how a transport names buf, or the zero piece if it is found in no region that
// the device knows, and if need be can store into.
func (x *regionIndex) piece(buf []byte, transport int, stores bool) verbs.Piece {
	sorted, address := x.snapshot(), sys.Address(buf)
	low, high := 0, len(sorted)
	for low < high {
		if middle := (low + high) / 2; sorted[middle].start <= address {
			low = middle + 1
		} else {
			high = middle
		}
	}
	if low > 0 {
		if r := sorted[low-1]; r.contains(address+uint64(len(buf))-1) && r.mrs[transport] != nil && (!stores || !r.readOnly.Load()) {
			return r.mrs[transport].Slice(int(address-r.start), len(buf))
		}
	}
	return verbs.Piece{}
}
