//go:build linux

package shm

import (
	"fmt"

	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/soft/region"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// The sizes at which a fragment changes carrier, and the largest on each. They are
// the writer's choice, and no part of the format.
const (
	minInSegment = 1 << 10
	minInProcess = 32 << 10
	maxInArena   = 32 << 10 // small enough for the two copies to overlap
	maxLent      = 1 << 20
)

// write publishes the start of src as one fragment, and returns its length. If src
// lies in a region, that may be lent instead of copied; lent says so. If the lane
// has no room, ok is false.
func (c *conn) write(w *writer, e *envelope, src []byte, from *region.Entry) (n int, lent, ok bool) {
	if w.room() == 0 {
		return 0, false, false
	}
	s := w.slot(w.sent)
	if len(src) <= bodySize {
		n, e.carrier, e.small = len(src), inBody, uint8(len(src))
		copy(s.body[:], src)
	} else {
		var ref reference
		if e.carrier, ref = c.lend(src, from, w.pace.way); e.carrier == inArena {
			src = src[:min(len(src), maxInArena)]
			if ref.at, ok = w.reserve(len(src)); !ok {
				return 0, false, false
			}
			if ref.length = uint64(len(src)); w.pace.way == throughMemory && paced(len(src)) {
				sys.CopyToMemory(w.lane.arena[ref.at:], src)
			} else {
				copy(w.lane.arena[ref.at:], src)
			}
		}
		n, lent = int(ref.length), e.carrier != inArena
		*sys.View[reference](s.body[:]) = ref
	}
	if c.seal(w, e); paced(n) && e.carrier != inSegment && w.pace.note(n, !lent) {
		w.pace.look(w.untaken(), sys.Elapsed())
	}
	return n, lent, true
}

// paced reports whether the pace has a say in a fragment that the peer hasn't mapped.
func paced(n int) bool { return n >= minInProcess }

// seal publishes the next slot, whose body has been filled.
func (c *conn) seal(w *writer, e *envelope) {
	s := w.slot(w.sent)
	c.told = c.inRequests.taken
	// Field by field: a wide load of what was just stored narrowly would stall.
	s.ack, s.total, s.key, s.imm, s.addr = uint32(c.told), e.total, e.key, e.imm, e.addr
	s.op, s.flags, s.carrier, s.small = e.op, e.flags, e.carrier, e.small
	w.publish(w.sent)
	w.arenaEnds[w.sent%slotCount] = w.arenaHead
	w.sent++
}

// lend returns a reference by which the peer can copy src itself, or inArena.
func (c *conn) lend(src []byte, from *region.Entry, preferred way) (carrier, reference) {
	if len(src) < minInSegment || from == nil || from.Kind != region.Region {
		return inArena, reference{}
	}
	ref := reference{at: sys.Address(src), length: uint64(min(len(src), maxLent))}
	if ref.segment = c.export(from.Backing); ref.segment != 0 && c.peer.mapped[ref.segment%segmentCount].Load() == ref.segment {
		ref.at -= sys.Address(from.Backing.Bytes())
		markLent(from)
		return inSegment, ref
	}
	if len(src) >= minInProcess && c.readable && c.peer.canRead.Load() != 0 && preferred == byReading {
		markLent(from)
		return inProcess, ref
	}
	return inArena, reference{}
}

func markLent(e *region.Entry) {
	if !e.Lent.Load() {
		e.Lent.Store(true)
	}
}

// A fragment is a slot's payload, checked.
type fragment struct {
	carrier carrier
	length  int
	bytes   []byte // unless inProcess
	addr    uint64 // if inProcess
	// pattern is where the bytes go, if the fragment is described.
	pattern *layout.Layout
}

// open finds the payload of a slot whose envelope has been copied to e, and checks
// that it continues r's message. Otherwise it fails the connection.
func (c *conn) open(f *fragment, r *reader, s *slot, e *envelope) bool {
	if !c.locate(f, r, s, e) || e.flags&described != 0 && !c.takeDescription(f, e) || !r.continues(e, f.length) {
		c.corrupt("a fragment that is out of bounds or out of place")
		return false
	}
	return true
}

// locate is the first part of open.
func (c *conn) locate(f *fragment, r *reader, s *slot, e *envelope) bool {
	var within []byte
	ref := *sys.View[reference](s.body[:])
	switch f.carrier = e.carrier; e.carrier {
	case inBody:
		within, ref = s.body[:], reference{length: uint64(e.small)}
	case inArena:
		within = r.lane.arena[:]
	case inSegment:
		within = c.mapping.imported(ref.segment)
	}
	valid := ref.length <= copyBudget
	if e.carrier == inProcess {
		f.addr, valid = ref.at, valid && c.process != nil
	} else if valid = valid && ref.at <= uint64(len(within)) && ref.length <= uint64(len(within))-ref.at; valid {
		f.bytes = within[ref.at : ref.at+ref.length]
	}
	f.length = int(ref.length)
	return valid && e.carrier <= inProcess
}

// fetch fills dst from offset in f, with its last byte last if ordered. It reports
// false if the peer has taken back what it lent, or the connection has failed.
func (c *conn) fetch(dst []byte, f *fragment, offset int, ordered bool) bool {
	if f.carrier < inSegment {
		if src := f.bytes[offset:][:len(dst)]; ordered {
			sys.CopyOrdered(dst, src)
		} else {
			sys.Copy(dst, src)
		}
		return true
	}
	// This process may be frozen during the copy, while the peer gives up and reuses
	// the source. The end of a write, which the program may be watching, is held back
	// until that is ruled out.
	var last []byte
	if ordered {
		last = c.last[:min(len(dst), len(c.last))]
	}
	body := dst[:len(dst)-len(last)]
	if !c.stillLent() {
		return false
	}
	if f.carrier == inSegment {
		c.copier.Copy(body, f.bytes[offset:][:len(body)])
		copy(last, f.bytes[offset+len(body):])
	} else if !c.readProcess(f.addr+uint64(offset), body, last) {
		return false
	}
	if sys.Fence(); !c.stillLent() {
		return false
	}
	sys.CopyOrdered(dst[len(body):], last)
	return true
}

func (c *conn) stillLent() bool {
	ended := c.peer.ended.Load() != 0
	c.gone = c.gone || ended // whether or not it has asked for attention
	return !ended
}

func (c *conn) readProcess(addr uint64, body, last []byte) bool {
	err := c.process.Read(addr, body, last)
	switch {
	case err == nil:
	case sys.PeerGone(err) || !c.stillLent():
		c.gone = true
	default:
		c.refuse(refusedReceive, verbs.StatusLocalOperation,
			fmt.Sprintf("the peer's memory can't be read any more: %v; set DisableProcessReads", err))
	}
	return err == nil
}

// scatter stores f at offset in a list. If a piece is wrong, valid is false.
func (c *conn) scatter(list *region.List, offset int, f *fragment) (done, valid bool) {
	if list.Pattern != nil && f.length > 0 {
		area, _, e := c.qp.Memory.Area(list, offset, verbs.LocalWrite)
		return e != nil && c.spread(area, offset, f), e != nil
	}
	for at := 0; at < f.length; {
		dst, e := c.qp.Memory.Span(list, offset+at, f.length-at, verbs.LocalWrite)
		if e == nil {
			return false, false
		}
		if !c.fetch(dst, f, at, false) {
			return false, true
		}
		at += len(dst)
	}
	return true, true
}
