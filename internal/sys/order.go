package sys

import "sync/atomic"

// Fence orders all earlier loads and stores before all later ones.
func Fence() {
	var local atomic.Uint32
	local.Swap(1)
	local.Load() // on arm64, only an acquire is sure to stay behind the swap's store
}

// copyStep keeps each step of a long copy below the megabyte from which Go's own bypasses
// the caches on amd64. On memory that is in them, that costs a third.
const copyStep = 256 << 10

// Copy copies all of src to dst, which must be long enough and not overlap it.
func Copy(dst, src []byte) {
	for len(src) > copyStep {
		copy(dst, src[:copyStep])
		dst, src = dst[copyStep:], src[copyStep:]
	}
	copy(dst, src)
}

// CopyTiny is Copy for up to 32 bytes. It makes no call.
func CopyTiny(dst, src []byte) {
	switch n := len(src); {
	case n > 16:
		*(*[16]byte)(dst), *(*[16]byte)(dst[n-16 : n]) = [16]byte(src), [16]byte(src[n-16:])
	case n >= 8:
		*(*[8]byte)(dst), *(*[8]byte)(dst[n-8 : n]) = [8]byte(src), [8]byte(src[n-8:])
	default:
		for i, b := range src { //nolint:staticcheck // copy is a call
			dst[i] = b
		}
	}
}

// CopyOrdered is Copy for the end of a write, which a program may be watching. The last byte becomes
// visible after all earlier stores, and before all later ones. The last eight, if aligned, do so together.
func CopyOrdered(dst, src []byte) {
	if body := len(src) - 8; body < 0 {
		for i, b := range src {
			OrderStores()
			dst[i] = b
		}
	} else {
		if body > 0 {
			Copy(dst, src[:body])
		}
		OrderStores()
		CopyWord(dst[body:], src[body:])
	}
	OrderStores()
}

// CopyWord copies eight bytes with one store.
func CopyWord(dst, src []byte) { *(*[8]byte)(dst) = [8]byte(src) }

// Apply adds operand to a word or, with swap, replaces it by operand if it equals compare.
// It does so atomically, and returns the old value.
func Apply(word *atomic.Uint64, swap bool, operand, compare uint64) uint64 {
	if !swap {
		return word.Add(operand) - operand
	}
	for {
		if old := word.Load(); old != compare || word.CompareAndSwap(old, operand) {
			return old
		}
	}
}
