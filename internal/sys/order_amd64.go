//go:build !race && !purego

package sys

import (
	"sync/atomic"
	"unsafe"
)

// Every x86 store is a release, and the compiler keeps stores in order. So these
// avoid the XCHG of sync/atomic, which waits for the cache line to arrive.

// Release32 stores v after all earlier loads and stores. Unlike an atomic store,
// a later load may overtake it.
func Release32(word *atomic.Uint32, v uint32) { *(*uint32)(unsafe.Pointer(word)) = v }

// Release64 is Release32 for 64 bits.
func Release64(word *atomic.Uint64, v uint64) { *(*uint64)(unsafe.Pointer(word)) = v }

// OrderStores keeps all earlier stores before all later ones.
func OrderStores() {}

// Pause tells the processor that the caller is spinning.
func Pause()

// Prefetch starts to fetch count cache lines, all at once, from the one at line on.
//
//go:noescape
func Prefetch(line *byte, count int)

// PrefetchToWrite is Prefetch, and also takes the lines from other cores' caches.
//
//go:noescape
func PrefetchToWrite(line *byte, count int)

// Ticks reads the cheapest clock there is. Its unit is unknown, so callers scale it
// against the time.
func Ticks() int64
