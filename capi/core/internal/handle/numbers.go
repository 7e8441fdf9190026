package handle

import (
	"sync"
	"sync/atomic"
)

const (
	// Quarantine is how many other handles are released before one is used again, unless the table is full.
	Quarantine = 1 << 16

	chunkLen = 1 << 10
)

// Numbers hands out handles that count from 1. It is safe for concurrent use.
type Numbers[T any] struct {
	chunks []atomic.Pointer[[chunkLen]atomic.Pointer[T]]
	limit  uint32

	mu       sync.Mutex
	used     uint32   // the places that have ever been
	released []uint32 // the oldest first
}

// NewNumbers returns a table with so many handles.
func NewNumbers[T any](limit int) *Numbers[T] {
	return &Numbers[T]{limit: uint32(limit), chunks: make([]atomic.Pointer[[chunkLen]atomic.Pointer[T]], (limit+chunkLen-1)/chunkLen)}
}

// Add returns a new handle for an object, or zero if there is none left.
func (t *Numbers[T]) Add(object *T) (number uint32) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch full := t.used == t.limit; {
	case len(t.released) > Quarantine, full && len(t.released) > 0:
		number, t.released = t.released[0], t.released[1:]
	case full:
		return 0
	default:
		if t.used%chunkLen == 0 {
			t.chunks[t.used/chunkLen].Store(new([chunkLen]atomic.Pointer[T]))
		}
		t.used++
		number = t.used
	}
	t.place(number).Store(object)
	return number
}

func (t *Numbers[T]) place(number uint32) *atomic.Pointer[T] {
	if i := number - 1; i < t.limit {
		if chunk := t.chunks[i/chunkLen].Load(); chunk != nil {
			return &chunk[i%chunkLen]
		}
	}
	return nil
}

// Get returns the object of a handle, or nil.
func (t *Numbers[T]) Get(number uint32) *T {
	if place := t.place(number); place != nil {
		return place.Load()
	}
	return nil
}

// Release ends a handle, if it is one.
func (t *Numbers[T]) Release(number uint32) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if place := t.place(number); place != nil && place.Swap(nil) != nil {
		t.released = append(t.released, number)
	}
}
