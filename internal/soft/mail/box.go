package mail

import (
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/sys"
)

// A Tenant is a queue pair as its office sees it. The owner of its link calls it. O is what the
// network says of a packet.
type Tenant[O any] interface {
	// Take handles a packet that hasn't been checked, and reports false to be offered it again later.
	Take(_ *O, packet []byte) bool
}

// A Box holds the packets for one tenant that somebody else has read. Its methods are for the owner of
// the tenant's link, unless noted.
type Box[O any] struct {
	// Link and Tenant are set before the box enters an office, and don't change.
	Link   *progress.Link
	Tenant Tenant[O]

	// roused means that somebody keeps advancing the link, and so needs no signal.
	roused  atomic.Bool
	waiting atomic.Uint32 // 1 if posted isn't empty

	mu     sync.Mutex
	posted bundle[O]

	opened bundle[O]
	cursor int // in its letters
	peak   int // the room of the larger bundle
	closed bool

	listed bool // among those to signal; it belongs to the owner of the office's link
}

type bundle[O any] struct {
	letters []letter[O]
	bytes   []byte
}

type letter[O any] struct {
	origin     O
	start, end int
}

// A box has room for two full windows.
const (
	maxLetters = 1024
	maxBytes   = 2<<20 + 64<<10
)

// Post adds a copy of a packet, and reports whether there was room. It needs no link.
func (b *Box[O]) Post(from *O, packet []byte) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	to := &b.posted
	if len(to.letters) == maxLetters || len(to.bytes)+len(packet) > maxBytes {
		return false
	}
	to.letters = append(to.letters, letter[O]{*from, len(to.bytes), len(to.bytes) + len(packet)})
	if to.bytes = append(to.bytes, packet...); len(to.letters) == 1 {
		b.waiting.Store(1)
	}
	return true
}

// Unnoticed reports whether there are packets that nobody will look at without a signal. It needs no link.
func (b *Box[O]) Unnoticed() bool { return b.waiting.Load() != 0 && !b.roused.Load() }

// Roused reports whether somebody keeps advancing the tenant.
func (b *Box[O]) Roused() bool { return b.roused.Load() }

// Empty reports whether every packet has been taken.
func (b *Box[O]) Empty() bool { return b.cursor == len(b.opened.letters) && b.waiting.Load() == 0 }

// Foresee adds the sign that the box isn't empty.
func (b *Box[O]) Foresee(signs *sys.Signs) {
	signs.Busy = signs.Busy || b.cursor != len(b.opened.letters)
	signs.Expect(&b.waiting, 0)
}

// Hand gives the tenant of an empty box a packet where it lies, and reports whether that is dealt with.
func (b *Box[O]) Hand(from *O, packet []byte) bool { return b.closed || b.Tenant.Take(from, packet) }

// Peak returns the bytes that Trim would give up, to within half.
func (b *Box[O]) Peak() int { return b.peak }

// Trim gives up the buffers, if they are empty.
func (b *Box[O]) Trim() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.Empty() {
		b.opened, b.posted, b.cursor, b.peak = bundle[O]{}, bundle[O]{}, 0, 0
	}
}

// Drain offers the packets to the tenant, and reports whether it took any.
func (b *Box[O]) Drain() (moved bool) {
	if moved = b.offer(); b.cursor == len(b.opened.letters) && b.waiting.Load() != 0 {
		b.mu.Lock()
		b.opened, b.posted, b.cursor = b.posted, bundle[O]{b.opened.letters[:0], b.opened.bytes[:0]}, 0
		b.peak = max(b.peak, cap(b.opened.bytes))
		b.waiting.Store(0)
		b.mu.Unlock()
		moved = b.offer() || moved
	}
	return moved
}

func (b *Box[O]) offer() (moved bool) {
	for ; b.cursor < len(b.opened.letters) && !b.closed; b.cursor, moved = b.cursor+1, true {
		if l := &b.opened.letters[b.cursor]; !b.Tenant.Take(&l.origin, b.opened.bytes[l.start:l.end]) {
			break
		}
	}
	return moved
}
