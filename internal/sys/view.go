package sys

import "unsafe"

// Address returns the virtual address of b's first byte.
func Address(b []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(b)))) }

// SizeOf returns the number of bytes in a T.
func SizeOf[T any]() int {
	var zero *T
	return int(unsafe.Sizeof(*zero))
}

// View returns the start of b as a T, which must hold no pointers. It panics if
// b is too short or misaligned.
func View[T any](b []byte) *T {
	view := (*T)(unsafe.Pointer(unsafe.SliceData(b)))
	if uintptr(len(b)) < unsafe.Sizeof(*view) || uintptr(unsafe.Pointer(view))%unsafe.Alignof(*view) != 0 {
		panic("sys: view of short or misaligned memory")
	}
	return view
}

// WordBytes returns the memory of a word.
func WordBytes(word *uint64) []byte { return (*[8]byte)(unsafe.Pointer(word))[:] }

// BytesOf returns the memory of values, which must hold no pointers.
func BytesOf[T any](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*SizeOf[T]())
}

// ValuesIn returns as many values as fit in b, which must be aligned for them. They must hold no pointers.
func ValuesIn[T any](b []byte) []T {
	if len(b) < SizeOf[T]() {
		return nil
	}
	return unsafe.Slice(View[T](b), len(b)/SizeOf[T]())
}
