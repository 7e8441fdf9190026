// Package eventq queues events for a C program that waits on a descriptor.
//
// That is an eventfd with EFD_SEMAPHORE, which has a token for each event. The program reads one and then pops. If that finds
// nothing, the event has gone with its source, and it reads again.
package eventq

import (
	"encoding/binary"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// Limit is how many events a queue holds.
const Limit = 1 << 16

// A Source is what events are about. It is used with one queue, which guards it. Its zero value is ready.
type Source struct {
	waiting   int
	delivered uint32
	forgotten bool
}

type entry[T any] struct {
	source *Source
	event  T
}

// A Queue is safe for concurrent use, and allocates only while it grows.
type Queue[T any] struct {
	mu      sync.Mutex
	fd      int // or -1
	entries []entry[T]
	oldest  int
	token   [8]byte
}

// New returns a queue on a descriptor, which the caller keeps open until it has closed the queue.
func New[T any](fd int) *Queue[T] { return &Queue[T]{fd: fd} }

// Push adds an event, unless the queue is closed or the source forgotten. It reports false if there is no room.
func (q *Queue[T]) Push(from *Source, event T) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.fd < 0 || from.forgotten:
		return true
	case len(q.entries)-q.oldest == Limit:
		return false
	case q.oldest > len(q.entries)/2:
		q.compact()
	}
	q.entries = append(q.entries, entry[T]{from, event})
	from.waiting++
	binary.NativeEndian.PutUint64(q.token[:], 1)
	_, _ = unix.Write(q.fd, q.token[:]) // it fails only if the program has closed the descriptor, and then nobody waits
	return true
}

func (q *Queue[T]) compact() { q.entries, q.oldest = slices.Delete(q.entries, 0, q.oldest), 0 }

// Pop takes the oldest event, if there is one.
func (q *Queue[T]) Pop() (event T, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.oldest == len(q.entries) {
		return event, false
	}
	e := q.entries[q.oldest]
	q.entries[q.oldest] = entry[T]{}
	q.oldest++
	e.source.waiting--
	e.source.delivered++
	return e.event, true
}

// Forget drops a source's events, now and from now on, and returns how many of them were ever popped.
func (q *Queue[T]) Forget(source *Source) (delivered uint32) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if source.forgotten = true; source.waiting > 0 {
		q.compact()
		q.entries = slices.DeleteFunc(q.entries, func(e entry[T]) bool { return e.source == source })
	}
	// A reader may have taken a token already, so this mustn't wait. Before Linux 5.8 it fails, and the tokens stay.
	for ; source.waiting > 0 && q.fd >= 0; source.waiting-- {
		_, _ = unix.Preadv2(q.fd, [][]byte{q.token[:]}, -1, unix.RWF_NOWAIT)
	}
	return source.delivered
}

// Close drops all events, and lets go of the descriptor.
func (q *Queue[T]) Close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.fd, q.entries, q.oldest = -1, nil, 0
}
