package ibv

import (
	"bytes"
	"runtime"
	"syscall"
	"unsafe"
)

// A Ref is the address of an object, by which events name it.
type Ref uintptr

// RefOf returns the address of an object that belongs to C.
func RefOf[T any](object *T) Ref { return Ref(unsafe.Pointer(object)) }

// A function is the address of one in C.
type function uintptr

// view returns another member of a union.
func view[To, From any](p *From) *To { return (*To)(unsafe.Pointer(p)) }

// at returns what C has allocated at an address.
func at[T any](address uintptr) *T { return *view[*T](&address) }

// arrayAt returns the n values that start at first.
func arrayAt[T any](first *T, n int) []T { return unsafe.Slice(first, n) }

// copyOf returns a copy of the n bytes that start at first.
func copyOf(first *byte, n int) []byte {
	if first == nil || n == 0 {
		return nil
	}
	return bytes.Clone(arrayAt(first, n))
}

// An argument is a pointer or a number.
type argument struct {
	pointer unsafe.Pointer
	number  uintptr
}

func ptr[T any](p *T) argument { return argument{pointer: unsafe.Pointer(p)} }

func num[N int | int32 | uint8 | uint16 | uint32 | uint64](n N) argument {
	return argument{number: uintptr(n)}
}

func sizeOf[T any](p *T) int { return int(unsafe.Sizeof(*p)) }

// escape is never set. That it might be keeps what arguments point to off the stack, which can move.
var escape struct {
	wanted  bool
	pointer unsafe.Pointer
}

// A frame is one call. Assembly knows its layout.
type frame struct {
	fn        function
	args      [5]uintptr
	errnoFrom function // __errno_location, or zero if errno is of no interest
	result    uintptr
	errno     int32
}

// invoke calls fn, and returns its result and errno. It is for calls that needn't be fast.
func invoke(fn function, args ...argument) (uintptr, syscall.Errno) {
	f := frame{fn: fn, errnoFrom: lib.errnoLocation}
	for i, arg := range args {
		if escape.wanted {
			escape.pointer = arg.pointer
		}
		f.args[i] = uintptr(arg.pointer) | arg.number
	}
	f.call()
	runtime.KeepAlive(args)
	return f.result, syscall.Errno(f.errno)
}
