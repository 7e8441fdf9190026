// Package region maps the keys of a software device to memory, and checks every
// access for key, domain, bounds and rights.
//
// Look-ups take no lock. In return, a slice that one returns is good only while
// the caller owns its connection; and whoever revokes a key waits, before the
// memory or the entry is reused, until the owner of each connection that has used it has let go.
package region

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// A key is a random 24-bit index and an 8-bit tag, so that a stale or guessed key
// almost surely finds nothing. The index is never zero.
const (
	tagBits = 8
	// MaxEntries is the limit on regions, and on windows.
	MaxEntries = 1 << 20
)

// dead matches no key, not even zero.
const dead = 1 << 63

// A Domain identifies a protection domain within its device.
type Domain uint64

// A Kind distinguishes regions from the two types of window.
type Kind uint8

// The kinds of entry.
const (
	Region Kind = iota
	Window
	DomainWindow
)

// An Entry is a region or window. Its maker fills the exported fields before Add;
// after that they are only read, except by the table when it binds a window.
type Entry struct {
	// live is the key that works, or dead. Above it, a Window has the number of
	// the queue pair that bound it.
	live   atomic.Uint64
	users  atomic.Uint32
	Domain Domain
	Addr   uint64
	Bytes  []byte
	Access verbs.Access
	Kind   Kind
	// Backing is the shared memory that a region lies in, or nil.
	Backing *sys.SharedMemory
	// Lent is set by a provider that has let a peer reach the bytes by itself.
	Lent atomic.Bool

	key uint32 // the first

	// These are guarded by the table's lock.
	region  *Entry // what a window is bound to
	windows int    // how many are bound to a region
	removed bool

	changing sync.Mutex // held while a window is bound or unbound
}

// Key returns the key that the entry was given by Add.
func (e *Entry) Key() uint32 { return e.key }

// A Table holds the entries of one device. It is safe for concurrent use, and its
// zero value is empty.
type Table struct {
	// slots has a power-of-two length, and is indexed by the low bits of an index.
	slots atomic.Pointer[[]atomic.Pointer[Entry]]
	mu    sync.Mutex
	count int
}

func (t *Table) slot(key uint32) *atomic.Pointer[Entry] {
	slots := *t.slots.Load()
	return &slots[int(key>>tagBits)&(len(slots)-1)]
}

// reserve keeps the table at most half full, so that a random index is likely free.
func (t *Table) reserve() {
	var old []atomic.Pointer[Entry]
	if slots := t.slots.Load(); slots != nil {
		old = *slots
	}
	if 2*t.count < len(old) {
		return
	}
	slots := make([]atomic.Pointer[Entry], max(2*len(old), 64))
	for i := range old {
		if e := old[i].Load(); e != nil {
			slots[int(e.key>>tagBits)&(len(slots)-1)].Store(e)
		}
	}
	t.slots.Store(&slots)
}

// Add gives e a key. A region works at once, and a window once it is bound.
func (t *Table) Add(e *Entry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.reserve()
	for e.key>>tagBits == 0 || t.slot(e.key).Load() != nil {
		e.key = rand.Uint32()
	}
	if e.live.Store(dead); e.Kind == Region {
		e.live.Store(uint64(e.key))
	}
	t.slot(e.key).Store(e)
	t.count++
}

// Rekey gives a region that nobody has used the key of one that has been removed, unless its index has been taken since.
func (t *Table) Rekey(e *Entry, key uint32) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.slot(key).Load() == nil {
		t.slot(e.key).Store(nil)
		e.key = key
		e.live.Store(uint64(key))
		t.slot(key).Store(e)
	}
}

// Remove revokes e for good, unless it is a region with windows bound to it.
// Removing it again does nothing.
func (t *Table) Remove(e *Entry) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e.windows > 0 {
		return false
	}
	if !e.removed {
		e.removed = true
		e.unbind()
		t.slot(e.key).Store(nil)
		t.count--
	}
	return true
}

func (e *Entry) unbind() {
	e.live.Store(dead)
	if e.region != nil {
		e.region.windows--
		e.region = nil
	}
}
