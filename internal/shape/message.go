package shape

import (
	"encoding/binary"
	"sync"

	"github.com/darter-rdma/darter/verbs"
)

// A Message is an encoded value. It refers to the value's large members, which must not change
// while it is in use. It belongs to one goroutine at a time, until Release.
type Message struct {
	head  []byte
	parts [][]byte

	maxHead, maxParts int
	open              []visit
	sharing           sharing
	scratch           [128]byte
}

var messages = sync.Pool{New: func() any { return new(Message) }}

// Parts returns the large members that are to be lent.
func (m *Message) Parts() [][]byte { return m.parts }

// Head returns the head, given a place for each part.
func (m *Message) Head(places []verbs.Remote) []byte {
	head := m.head
	for _, place := range places {
		head = binary.LittleEndian.AppendUint64(head, place.Addr)
		head = binary.LittleEndian.AppendUint32(head, place.Key)
	}
	return head
}

// Release ends the use of m, its head and its list of parts.
func (m *Message) Release() {
	const maxRecords = maxPooled / 32
	if cap(m.head) <= maxPooled && cap(m.parts)+cap(m.open) <= maxRecords {
		m.reset()
		messages.Put(m)
	}
}

func (m *Message) reset() {
	clear(m.parts)
	m.head, m.parts, m.open, m.sharing = m.head[:0], m.parts[:0], m.open[:0], sharing{}
}

// room makes the head's capacity enough for n more bytes, unless that is too long.
func (m *Message) room(n int) bool { return n <= cap(m.head)-len(m.head) || m.grow(n) }

func (m *Message) grow(n int) bool {
	if n > m.maxHead-len(m.head) {
		return false
	}
	capacity := min(max(len(m.head)+n, 2*cap(m.head), 1024), m.maxHead)
	m.head = append(make([]byte, 0, capacity), m.head...)
	return true
}

func (m *Message) tooLong() *fault {
	return faultf(errLimit, "the value's small members come to more than %d bytes, with a copy for each pointer that shares them; "+
		"send it in parts, or keep its data in slices of at least %d bytes", m.maxHead, Threshold)
}
