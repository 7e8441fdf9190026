//go:build !amd64 || race || purego

package sys

import "sync/atomic"

// Release32 stores v after all earlier loads and stores. Unlike an atomic store,
// a later load may overtake it.
func Release32(word *atomic.Uint32, v uint32) { word.Store(v) }

// Release64 is Release32 for 64 bits.
func Release64(word *atomic.Uint64, v uint64) { word.Store(v) }

// OrderStores keeps all earlier stores before all later ones.
func OrderStores() { Fence() }

// Pause tells the processor that the caller is spinning.
func Pause() {}

// Prefetch starts to fetch count cache lines, all at once, from the one at line on.
func Prefetch(*byte, int) {}

// PrefetchToWrite is Prefetch, and also takes the lines from other cores' caches.
func PrefetchToWrite(*byte, int) {}

// CopyToMemory is Copy with stores that bypass the caches, where the processor has them. A core that shares
// no cache with this one reads memory faster than it reads this one's caches. A release may follow it.
func CopyToMemory(dst, src []byte) { Copy(dst, src) }

// Ticks reads the cheapest clock there is. Its unit is unknown, so callers scale it
// against the time.
func Ticks() int64 { return int64(Elapsed()) }
