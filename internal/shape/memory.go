package shape

import (
	"reflect"
	"strings"
	"unsafe"
)

// An addr points to a value, whose type the holder knows from a plan. The zero addr is nil.
type addr struct{ p unsafe.Pointer }

// A sliceHeader is the memory of any slice.
type sliceHeader struct {
	data     addr
	len, cap int
}

// target returns what a pointer, a slice or a map refers to.
func target(v reflect.Value) addr { return addr{v.UnsafePointer()} }

func start(b []byte) addr { return addr{unsafe.Pointer(unsafe.SliceData(b))} }

func (a addr) isNil() bool { return a.p == nil }

func (a addr) number() uint64 { return uint64(uintptr(a.p)) }

func (a addr) add(offset int) addr { return addr{unsafe.Add(a.p, offset)} }

// bytes returns memory that must hold no pointers.
func (a addr) bytes(n int) []byte { return unsafe.Slice((*byte)(a.p), n) }

// asPointer serves for maps too.
func (a addr) asPointer() *addr { return (*addr)(a.p) }

func (a addr) asSlice() *sliceHeader { return (*sliceHeader)(a.p) }

func (a addr) asString() *string { return (*string)(a.p) }

func (a addr) strings(n int) []string { return unsafe.Slice((*string)(a.p), n) }

// typed returns a as a pointer to a t.
func (a addr) typed(t reflect.Type) reflect.Value { return reflect.NewAt(t, a.p) }

// bytesOf returns a string's bytes, for reading.
func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// stringOf returns a string that takes b over.
func stringOf(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// allocate returns n bytes that are aligned for any type.
func allocate(n int) []byte {
	return addr{unsafe.Pointer(unsafe.SliceData(make([]uint64, (n+7)/8)))}.bytes(n)
}

// allocateLarge is allocate for a large member, all of which is about to be overwritten. Clearing
// it first would be a second pass through memory, and a Builder is how Go gives bytes without that.
func allocateLarge(n int) []byte {
	var b strings.Builder
	b.Grow(n)
	b.WriteByte(0)
	if a := (addr{unsafe.Pointer(unsafe.StringData(b.String()))}); a.number()%8 == 0 {
		return a.bytes(n)
	}
	return allocate(n)
}
