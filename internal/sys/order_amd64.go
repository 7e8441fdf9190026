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

// CopyToMemory is Copy with stores that bypass the caches, where the processor has them. A core that shares
// no cache with this one reads memory faster than it reads this one's caches. A release may follow it.
func CopyToMemory(dst, src []byte) {
	const line = 64
	head := min(int(-Address(dst)%line), len(src))
	tail := len(src) - (len(src)-head)%line
	copy(dst[:head], src)
	copy(dst[tail:len(src)], src[tail:])
	streamLines(dst[head:tail], src[head:tail])
}

// streamLines copies whole cache lines to a dst that starts at one.
//
//go:noescape
func streamLines(dst, src []byte)

// Ticks reads the cheapest clock there is. Its unit is unknown, so callers scale it
// against the time.
func Ticks() int64
