// Package workq holds the work queues and completion queues of the software
// providers. Only Completions locks; the rest belongs to whoever owns the
// connection.
package workq

import "math/bits"

// A Ring is a bounded first-in, first-out queue whose entries stay in place, and
// keep their old contents for reuse. It belongs to one goroutine at a time.
type Ring[T any] struct {
	slots      []T
	head, tail uint32
	limit      uint32
}

// firstIndex makes the indexes wrap soon after a ring is made, so that no fault
// there can hide behind four billion operations.
const firstIndex = 1<<32 - 100

// NewRing returns an empty ring with room for limit entries.
func NewRing[T any](limit int) Ring[T] {
	size := 1 << bits.Len(uint(max(limit, 1)-1))
	return Ring[T]{slots: make([]T, size), head: firstIndex, tail: firstIndex, limit: uint32(limit)}
}

// Len returns the number of entries.
func (r *Ring[T]) Len() int { return int(r.tail - r.head) }

// Full reports whether the ring has no room.
func (r *Ring[T]) Full() bool { return r.tail-r.head >= r.limit }

// At returns the entry that has i before it.
func (r *Ring[T]) At(i int) *T { return &r.slots[int(r.head+uint32(i))&(len(r.slots)-1)] }

// Push adds an entry for the caller to fill. The ring must not be full.
func (r *Ring[T]) Push() *T {
	entry := &r.slots[int(r.tail)&(len(r.slots)-1)]
	r.tail++
	return entry
}

// Pop removes the oldest entry, which stays readable until the next Push.
func (r *Ring[T]) Pop() *T {
	entry := r.At(0)
	r.head++
	return entry
}

// Front returns the oldest entries, as many as are contiguous.
func (r *Ring[T]) Front() []T {
	run := r.slots[int(r.head)&(len(r.slots)-1):]
	return run[:min(len(run), int(r.tail-r.head))]
}

// Drop removes the n oldest entries.
func (r *Ring[T]) Drop(n int) { r.head += uint32(n) }

// Vacant returns the next entries to add, as many as are contiguous.
func (r *Ring[T]) Vacant() []T {
	run := r.slots[int(r.tail)&(len(r.slots)-1):]
	return run[:min(len(run), int(r.limit-(r.tail-r.head)))]
}

// Extend adds the first n of the Vacant entries.
func (r *Ring[T]) Extend(n int) { r.tail += uint32(n) }

// Clear removes every entry.
func (r *Ring[T]) Clear() { r.head = r.tail }

// carve returns the i-th of a block's empty slices of capacity each.
func carve[T any](block []T, i, each int) []T { return block[i*each : i*each : (i+1)*each] }
