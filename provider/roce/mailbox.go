package roce

import (
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/sys"
)

// An origin is what the socket says of a packet.
type origin struct {
	local  netip.Addr
	remote netip.AddrPort
	class  uint8
	// index is the packet's place in its train, and so likely its IPv4 identification.
	index uint16
}

func (o *origin) marked() bool {
	const congestionExperienced = 3
	return o.class&congestionExperienced == congestionExperienced
}

// A tenant is a queue pair as the port sees it. The owner of its link calls it.
type tenant interface {
	// take handles a packet that hasn't been checked, and reports false to be offered it again later.
	take(_ *origin, packet []byte) bool
}

// A mailbox holds the packets for one tenant that somebody else has read from the socket.
type mailbox struct {
	// These don't change. A connection has a peer, by which the network's reports find it.
	link    *progress.Link
	tenant  tenant
	number  uint32
	peer    netip.AddrPort
	peerQPN uint32

	// roused means that somebody keeps advancing the link, and so needs no signal.
	roused  atomic.Bool
	waiting atomic.Bool // posted isn't empty
	fault   atomic.Pointer[sys.UDPFault]

	mu     sync.Mutex
	posted bundle

	// These belong to the owner of the tenant's link.
	opened bundle
	cursor int // in its letters
	peak   int // the room of the larger bundle
	closed bool

	// These belong to the owner of the port's.
	term   uint64 // the last in which the tenant was active
	listed bool   // among those to signal
}

type bundle struct {
	letters []letter
	bytes   []byte
}

type letter struct {
	origin
	start, end int
}

// A mailbox has room for two full windows.
const (
	maxLetters      = 1024
	maxMailboxBytes = 2<<20 + 64<<10
)

// post adds a copy of a packet, and reports whether there was room. It needs no link.
func (m *mailbox) post(from *origin, packet []byte) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	b := &m.posted
	if len(b.letters) == maxLetters || len(b.bytes)+len(packet) > maxMailboxBytes {
		return false
	}
	b.letters = append(b.letters, letter{*from, len(b.bytes), len(b.bytes) + len(packet)})
	if b.bytes = append(b.bytes, packet...); len(b.letters) == 1 {
		m.waiting.Store(true)
	}
	return true
}

// empty reports whether every packet has been taken.
func (m *mailbox) empty() bool { return m.cursor == len(m.opened.letters) && !m.waiting.Load() }

// trim gives up the buffers, as far as they are empty.
func (m *mailbox) trim() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.empty() {
		m.opened, m.posted, m.cursor, m.peak = bundle{}, bundle{}, 0, 0
	}
}

// drain offers the packets to the tenant, and reports whether it took any.
func (m *mailbox) drain() (moved bool) {
	if moved = m.offer(); m.cursor == len(m.opened.letters) && m.waiting.Load() {
		m.mu.Lock()
		m.opened, m.posted, m.cursor = m.posted, bundle{m.opened.letters[:0], m.opened.bytes[:0]}, 0
		m.peak = max(m.peak, cap(m.opened.bytes))
		m.waiting.Store(false)
		m.mu.Unlock()
		moved = m.offer() || moved
	}
	return moved
}

func (m *mailbox) offer() (moved bool) {
	for ; m.cursor < len(m.opened.letters) && !m.closed; m.cursor, moved = m.cursor+1, true {
		if l := &m.opened.letters[m.cursor]; !m.tenant.take(&l.origin, m.opened.bytes[l.start:l.end]) {
			break
		}
	}
	return moved
}
