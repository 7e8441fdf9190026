//go:build linux

package shm

import (
	"github.com/darter-rdma/darter/internal/sys"
)

// run returns the first line of up to n slots from a position, and how many of them
// lie before the end of the ring.
func (l *lane) run(at uint64, n int) (*byte, int) {
	return &l.slots[at%slotCount].body[0], min(n, int(slotCount-at%slotCount))
}

// A writer is the private state of a lane's writing end.
type writer struct {
	lane        *lane
	sent, acked uint64
	seenTaken   uint32

	arenaHead, arenaTail uint64
	arenaEnds            [slotCount]uint64 // arenaHead after each slot

	pace pace
}

func (w *writer) room() int { return slotCount - int(w.sent-w.acked) }

func (w *writer) drained() bool { return w.sent == w.acked }

// slot returns the slot at a position in the stream of slots.
func (w *writer) slot(at uint64) *slot { return &w.lane.slots[at%slotCount] }

// publish hands a filled slot to the reader. The caller records its arenaEnds, and
// advances sent.
func (w *writer) publish(at uint64) {
	sys.NoteDeparture()
	sys.Release32(&w.slot(at).lap, uint32(at/slotCount)+1)
}

// lightArena is how much of the arena is used while the reader keeps up. A stream needs it all,
// so that its lines have left the writer's own cache by the time that they are read.
const lightArena = 256 << 10

// reserve takes n contiguous bytes of the arena for the next slot.
func (w *writer) reserve(n int) (offset uint64, ok bool) {
	const line = 64
	start, size := w.arenaHead, uint64(n+line-1)&^(line-1)
	if rest := arenaSize - start%arenaSize; size > rest {
		start += rest
	} else if rest <= arenaSize-lightArena && start == w.arenaTail {
		start += rest
		w.arenaTail = start
	}
	if start+size-w.arenaTail > arenaSize {
		return 0, false
	}
	w.arenaHead = start + size
	return start % arenaSize, true
}

// ack records the reader's count, and reports whether it is possible. Counts come
// by two routes, so an old one is normal.
func (w *writer) ack(taken uint32) bool {
	gain := int32(taken - uint32(w.acked))
	if gain <= 0 {
		return true
	}
	if uint64(gain) > w.sent-w.acked {
		return false
	}
	sys.NoteArrival()
	w.acked += uint64(gain)
	w.arenaTail = max(w.arenaTail, w.arenaEnds[(w.acked-1)%slotCount])
	return true
}

// untaken adds up the long fragments of unmapped memory that the reader has yet to acknowledge. It trusts the
// slots, so a peer can spoil the answer, which only the pace uses.
func (w *writer) untaken() (n int) {
	for at := w.acked; at < w.sent; at++ {
		if s := w.slot(at); s.carrier == inArena || s.carrier == inProcess {
			if length := int(min(sys.View[reference](s.body[:]).length, maxLent)); length >= minInProcess {
				n += length
			}
		}
	}
	return n
}

func (w *writer) hasNews() bool { return w.lane.taken.Load() != w.seenTaken }

// foresee adds the sign that it has.
func (w *writer) foresee(signs *sys.Signs) { signs.Expect(&w.lane.taken, w.seenTaken) }

// refresh is ack for the count in the lane.
func (w *writer) refresh() bool {
	taken := w.lane.taken.Load()
	if taken == w.seenTaken {
		return true
	}
	w.seenTaken = taken
	return w.ack(taken)
}

// A reader is the private state of a lane's reading end.
type reader struct {
	lane             *lane
	taken, published uint64

	// The message under way: its first envelope, and how much of it is done.
	message envelope
	offset  int
}

// ready reports whether the next slot has changed since the last lap.
func (r *reader) ready() bool {
	return r.lane.slots[r.taken%slotCount].lap.Load() != uint32(r.taken/slotCount)
}

// foresee adds the sign that it has.
func (r *reader) foresee(signs *sys.Signs) {
	signs.Expect(&r.lane.slots[r.taken%slotCount].lap, uint32(r.taken/slotCount))
}

// next returns the next slot if it has been written. A slot that belongs to no lap
// is not sound.
func (r *reader) next() (_ *slot, sound bool) {
	s := &r.lane.slots[r.taken%slotCount]
	age := s.lap.Load() - uint32(r.taken/slotCount)
	if age != 1 {
		return nil, age == 0
	}
	sys.NoteArrival()
	return s, true
}

// continues reports whether a fragment of n bytes fits the message under way, or
// starts one.
func (r *reader) continues(e *envelope, n int) bool {
	m := &r.message
	if r.offset == 0 {
		m.op, m.total, m.key, m.addr = e.op, e.total, e.key, e.addr
	}
	return e.op == m.op && e.total == m.total && e.key == m.key && e.addr == m.addr &&
		uint64(r.offset)+uint64(n) <= uint64(e.total) && (n > 0 || e.total == 0)
}

func (r *reader) publish() {
	r.published = r.taken
	sys.NoteDeparture()
	sys.Release32(&r.lane.taken, uint32(r.taken))
}
