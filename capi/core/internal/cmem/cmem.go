// Package cmem reaches the memory of a C program, through pointers that may be wrong. It has all of the core's unsafe code.
// Its functions are safe for concurrent use, and allocate nothing.
package cmem

import (
	"runtime/debug"
	"sync/atomic"
	"unsafe"
)

// pageSize is the least of any system.
const pageSize = 4096

// Address returns a pointer as C's integer.
func Address[T any](p *T) uintptr { return uintptr(unsafe.Pointer(p)) }

// At undoes [Address], for memory outside Go's heap.
func At[T any](address uintptr) *T { return *(**T)(unsafe.Pointer(&address)) }

// Member returns a member of a union, of which cgo shows only the bytes. It also turns one kind of socket address into another.
func Member[T, U any](union *U) *T { return (*T)(unsafe.Pointer(union)) }

// Trusted returns n elements that are known to be at p.
func Trusted[T any](p *T, n int) []T { return unsafe.Slice(p, n) }

// Plausible reports whether a pointer is aligned, past the first page, and below the kernel's half of the addresses.
func Plausible[T any](p *T) bool {
	return int64(Address(p)) >= pageSize && Address(p)%unsafe.Alignof(*p) == 0
}

// Readable reports whether *p can be read.
func Readable[T any](p *T) bool { return Plausible(p) && probe(Address(p), unsafe.Sizeof(*p), false) }

// Writable reports whether *p can be written. It changes nothing.
func Writable[T any](p *T) bool { return Plausible(p) && probe(Address(p), unsafe.Sizeof(*p), true) }

// Slice returns the n elements at p, if they can be read. Without any, p doesn't matter.
func Slice[T any](p *T, n int32) ([]T, bool) {
	if n <= 0 {
		return nil, n == 0
	}
	if !Plausible(p) || !probe(Address(p), uintptr(n)*unsafe.Sizeof(*p), false) {
		return nil, false
	}
	return unsafe.Slice(p, n), true
}

// Store copies *value to *p, and reports whether it could. Use it for whatever has a pointer in it: at an assignment,
// the collector would follow what the memory held before.
func Store[T any](p, value *T) bool {
	size := unsafe.Sizeof(*p)
	return Plausible(p) && store(unsafe.Slice(Member[byte](p), size), unsafe.Slice(Member[byte](value), size))
}

// Load copies *p, which needn't be aligned, to *value, and reports whether it could. T must hold no pointers.
func Load[T any](value, p *T) bool {
	size := unsafe.Sizeof(*p)
	return Plausible(Member[byte](p)) && store(unsafe.Slice(Member[byte](value), size), unsafe.Slice(Member[byte](p), size))
}

func store(to, from []byte) (ok bool) {
	defer survive(debug.SetPanicOnFault(true), &ok)
	copy(to, from)
	return true
}

// probe touches each page of a range.
func probe(address, size uintptr, write bool) (ok bool) {
	if address+size < address {
		return false
	}
	defer survive(debug.SetPanicOnFault(true), &ok)
	for at := address &^ 3; at < address+size; at = at&^(pageSize-1) + pageSize {
		if word := At[uint32](at); write {
			atomic.AddUint32(word, 0)
		} else {
			atomic.LoadUint32(word)
		}
	}
	return true
}

func survive(panicOnFault bool, ok *bool) {
	debug.SetPanicOnFault(panicOnFault)
	if !*ok {
		_ = recover() // the callers do nothing else that can panic
	}
}
