// Package mail lets queue pairs share one source of packets. That has a link of its own, and whoever
// polls a queue pair claims it too, takes its own packets where they lie, and posts the others' to their
// boxes. When nobody polls, the background posts them all. The holder of the source's link never waits
// for a queue pair's.
package mail

import (
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/soft/progress"
)

// An Office is the part of such a source that doesn't depend on its wire.
type Office[O any] struct {
	// Link is the source's.
	Link progress.Link

	unsignalled []*Box[O]    // belongs to the owner of Link
	resting     atomic.Int32 // tenants that nobody advances
}

// The methods from here to Depart are for the owner of a tenant's link.

// Enter counts a new tenant.
func (o *Office[O]) Enter() { o.resting.Add(1) }

// Leave undoes Enter. The tenant gets no more packets.
func (o *Office[O]) Leave(b *Box[O]) {
	o.Rest(b)
	b.closed = true
	o.resting.Add(-1)
}

// Rouse notes that somebody will keep advancing a tenant.
func (o *Office[O]) Rouse(b *Box[O]) {
	if !b.roused.Swap(true) {
		o.resting.Add(-1)
	}
}

// Rest undoes Rouse, and reports whether the box is empty. If so, whoever posts to it will signal the link.
func (o *Office[O]) Rest(b *Box[O]) (idle bool) {
	if b.roused.Swap(false) {
		o.resting.Add(1)
		o.Link.Evict()
	}
	return b.Empty()
}

// Visit gives a tenant what is in its box, and reports whether there was anything. If inside, the caller
// then owns Link too, reads the source, and calls Depart.
func (o *Office[O]) Visit(b *Box[O]) (moved, inside bool) {
	if !b.Empty() {
		if moved = b.Drain(); !b.Empty() || b.closed {
			return moved, false
		}
	}
	if inside = o.Link.TryLock(); inside && b.roused.Load() {
		o.Link.Claim()
	}
	return moved, inside
}

// Depart ends a Visit.
func (o *Office[O]) Depart(b *Box[O]) {
	switch {
	case (b.roused.Load() || b.closed) && o.resting.Load() > 0:
		o.Link.LeaveSleepers()
	case o.Link.Tidy():
		o.Link.Unlock()
	default:
		o.Link.Release()
	}
}

// The other methods are for the owner of Link.

// List notes that a tenant has news, for Signal.
func (o *Office[O]) List(b *Box[O]) {
	if !b.listed {
		b.listed, o.unsignalled = true, append(o.unsignalled, b)
	}
}

// Listed reports whether Signal has anything to do.
func (o *Office[O]) Listed() bool { return len(o.unsignalled) > 0 }

// Signal tells the tenants that have news, and keeps those whose link is held for the next time. With
// inline it advances them itself, so the caller must hold no link that they might wait for.
func (o *Office[O]) Signal(inline bool) {
	kept := o.unsignalled[:0]
	for _, b := range o.unsignalled {
		if b.listed = !b.roused.Load() && !b.Link.TrySignal(inline); b.listed {
			kept = append(kept, b)
		}
	}
	clear(o.unsignalled[len(kept):])
	o.unsignalled = kept
}
