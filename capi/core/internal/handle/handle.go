// Package handle maps the handles of a C program to Go's objects.
//
// A handle is the address of a word in memory that the front owns and never unmaps, so whoever follows a stale one finds a valid
// word. A look-up never follows it, and so is safe with any value.
package handle

import (
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
)

const (
	// Quarantine is how many other handles are released before one is used again, unless the table is full.
	Quarantine = 1 << 16

	chunkLen = 1 << 10
	wordSize = bits.UintSize / 8
)

// A Table hands out handles. It is safe for concurrent use, and a look-up takes no lock.
type Table[T any] struct {
	words  []uintptr
	base   uintptr
	chunks []atomic.Pointer[[chunkLen]atomic.Pointer[T]]

	mu       sync.Mutex
	used     int      // the places that have ever been
	released []uint32 // the oldest first
}

// New returns a table with a handle for each of words, which it keeps.
func New[T any](words []uintptr) *Table[T] {
	t := &Table[T]{words: words, base: cmem.Address(&words[0])}
	t.chunks = make([]atomic.Pointer[[chunkLen]atomic.Pointer[T]], (len(words)+chunkLen-1)/chunkLen)
	return t
}

// Add returns a new handle for an object, and stores word where it points. It returns zero if there is none left.
func (t *Table[T]) Add(object *T, word uintptr) uintptr {
	t.mu.Lock()
	defer t.mu.Unlock()
	i := t.used
	switch full := t.used == len(t.words); {
	case len(t.released) > Quarantine, full && len(t.released) > 0:
		i, t.released = int(t.released[0]), t.released[1:]
	case full:
		return 0
	default:
		if t.used++; i%chunkLen == 0 {
			t.chunks[i/chunkLen].Store(new([chunkLen]atomic.Pointer[T]))
		}
	}
	t.words[i] = word
	t.chunks[i/chunkLen].Load()[i%chunkLen].Store(object)
	return t.base + uintptr(i)*wordSize
}

func (t *Table[T]) place(handle uintptr) *atomic.Pointer[T] {
	offset := handle - t.base
	i := offset / wordSize
	if offset%wordSize != 0 || i >= uintptr(len(t.words)) {
		return nil
	}
	if chunk := t.chunks[i/chunkLen].Load(); chunk != nil {
		return &chunk[i%chunkLen]
	}
	return nil
}

// Get returns the object of a handle, or nil.
func (t *Table[T]) Get(handle uintptr) *T {
	if place := t.place(handle); place != nil {
		return place.Load()
	}
	return nil
}

// Release ends a handle, if it is one.
func (t *Table[T]) Release(handle uintptr) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if place := t.place(handle); place != nil && place.Swap(nil) != nil {
		t.released = append(t.released, uint32((handle-t.base)/wordSize))
	}
}
