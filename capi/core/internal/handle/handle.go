// Package handle maps the handles of a C program to Go's objects. A look-up is safe with any value, and takes no lock.
package handle

import (
	"math/bits"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
)

const wordSize = bits.UintSize / 8

// A Table hands out handles that the program may follow. Each is the address of a word in memory that the front owns and never
// unmaps, so whoever follows a stale one finds a valid word. It is safe for concurrent use.
type Table[T any] struct {
	numbers *Numbers[T]
	words   []uintptr
	base    uintptr
}

// New returns a table with a handle for each of words, which it keeps.
func New[T any](words []uintptr) *Table[T] {
	return &Table[T]{numbers: NewNumbers[T](len(words)), words: words, base: cmem.Address(&words[0])}
}

// Add returns a new handle for an object, and stores word where it points. It returns zero if there is none left.
func (t *Table[T]) Add(object *T, word uintptr) uintptr {
	number := t.numbers.Add(object)
	if number == 0 {
		return 0
	}
	t.words[number-1] = word
	return cmem.Address(&t.words[number-1])
}

func (t *Table[T]) number(handle uintptr) uint32 {
	offset := handle - t.base
	if offset%wordSize != 0 || offset/wordSize >= uintptr(len(t.words)) {
		return 0
	}
	return uint32(offset/wordSize) + 1
}

// Get returns the object of a handle, or nil.
func (t *Table[T]) Get(handle uintptr) *T { return t.numbers.Get(t.number(handle)) }

// Release ends a handle, if it is one.
func (t *Table[T]) Release(handle uintptr) { t.numbers.Release(t.number(handle)) }
