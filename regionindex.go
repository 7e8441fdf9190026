package darter

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// A regionIndex finds the region that a buffer lies in. It is safe for concurrent use, and a search takes no lock.
type regionIndex struct {
	root atomic.Pointer[regionTree]

	mu     sync.Mutex
	count  int
	serial uint64
}

func (x *regionIndex) add(r *Region) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.count == maxRegions {
		return false
	}
	x.count++
	x.serial++
	r.serial, r.indexed = x.serial, true
	r.usable.Store(true)
	before, after := x.root.Load().split(r)
	x.root.Store(before.join(&regionTree{region: r, start: r.start, rank: rand.Uint32()}).join(after))
	return true
}

// setUsable says whether buffers are to be found in a region, and reports whether it is there.
func (x *regionIndex) setUsable(r *Region, usable bool) (there bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	r.usable.Store(usable && r.indexed)
	return r.indexed
}

func (x *regionIndex) remove(r *Region) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if r.indexed {
		r.indexed = false
		x.count--
		before, after := x.root.Load().split(r)
		x.root.Store(before.join(after))
	}
}

// hasWithin reports whether another registered region starts in r. An allocation that seems to is being closed,
// and r has been given its addresses.
func (x *regionIndex) hasWithin(r *Region) (found bool) {
	x.root.Load().visitFrom(r.start, func(other *Region) bool {
		within := r.contains(other.start)
		found = within && other != r && other.owner == nil && len(other.bytes) > 0
		return within && !found
	})
	return found
}

// all lists the regions, the newest first, and so each before any that it lies in.
func (x *regionIndex) all() (regions []*Region) {
	x.root.Load().visitFrom(0, func(r *Region) bool {
		regions = append(regions, r)
		return true
	})
	slices.SortFunc(regions, func(a, b *Region) int { return cmp.Compare(b.serial, a.serial) })
	return regions
}

// piece returns how a transport names buf, or the zero piece if it is found in no region that
// the device knows, and if need be can store into.
func (x *regionIndex) piece(buf []byte, transport int, stores bool) verbs.Piece {
	address := sys.Address(buf)
	r := x.root.Load().lastUpTo(address)
	if r != nil && r.usable.Load() && r.contains(address+uint64(len(buf))-1) && r.mrs[transport] != nil && (!stores || !r.readOnly.Load()) {
		return r.mrs[transport].Slice(int(address-r.start), len(buf))
	}
	return verbs.Piece{}
}

// A regionTree is a treap of regions, in the order of their addresses, and nil if it is empty. It is immutable:
// a change copies the path that leads to it.
type regionTree struct {
	start       uint64 // the region's
	left, right *regionTree
	region      *Region
	rank        uint32 // random, and at least that of the subtrees
}

func (t *regionTree) with(left, right *regionTree) *regionTree {
	return &regionTree{t.start, left, right, t.region, t.rank}
}

// split returns the regions before r, and those after it.
func (t *regionTree) split(r *Region) (before, after *regionTree) {
	switch {
	case t == nil:
		return nil, nil
	case t.region == r:
		return t.left, t.right
	case t.start < r.start || t.start == r.start && t.region.serial < r.serial:
		before, after = t.right.split(r)
		return t.with(t.left, before), after
	default:
		before, after = t.left.split(r)
		return before, t.with(after, t.right)
	}
}

// join returns t's regions, followed by those of after.
func (t *regionTree) join(after *regionTree) *regionTree {
	switch {
	case t == nil || after == nil:
		return cmp.Or(t, after)
	case t.rank > after.rank:
		return t.with(t.left, t.right.join(after))
	default:
		return after.with(t.join(after.left), after.right)
	}
}

// lastUpTo returns the last region that starts at or before an address, or nil.
func (t *regionTree) lastUpTo(address uint64) (last *Region) {
	for t != nil {
		if t.start <= address {
			last, t = t.region, t.right
		} else {
			t = t.left
		}
	}
	return last
}

// visitFrom visits the regions that start at or after an address, in order, for as long as visit returns true.
func (t *regionTree) visitFrom(address uint64, visit func(*Region) bool) bool {
	return t == nil || (t.start < address || t.left.visitFrom(address, visit) && visit(t.region)) && t.right.visitFrom(address, visit)
}
