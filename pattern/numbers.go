package pattern

import "github.com/darter-rdma/darter/internal/sys"

// Number is the types whose memory may be read and written as bytes.
type Number interface {
	~int8 | ~int16 | ~int32 | ~int64 | ~int | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uint |
		~float32 | ~float64 | ~complex64 | ~complex128
}

// Bytes returns the memory of numbers, in this host's byte order, for the calls that take bytes. It
// copies nothing: the two slices share it.
func Bytes[T Number](numbers []T) []byte { return sys.BytesOf(numbers) }

// Numbers undoes [Bytes], say for memory from an Alloc, and leaves out a last number that b has only
// part of. It panics unless b is aligned as T needs.
func Numbers[T Number](b []byte) []T { return sys.ValuesIn[T](b) }
