//go:build linux

package shm

import (
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// This file receives datagrams.

const (
	// maxInboxes is how many users can send to a queue pair without displacing each other's rings.
	maxInboxes = 64
	// cellsPerPass bounds a pass to about a megabyte.
	cellsPerPass = 256
	// stallPatience is how long a cell that is claimed and not stamped may hold up those behind it.
	stallPatience = 100 * time.Millisecond
	// passesPerInspection keeps a poller off the line that senders contend for.
	passesPerInspection = 4096
)

// A receiver is that half of a station.
type receiver struct {
	inboxes []*inbox // the one that has been quiet longest comes first
	token   uint64   // names the bell
	bell    *sys.Socket
	naps    uint64
	passes  uint
	alarm   *time.Timer // for a stall that nobody may be polling through
	arrival soft.Datagram
}

// An inbox is a ring as its receiver knows it.
type inbox struct {
	*ring
	memory *sys.SharedMemory
	user   int64
	taken  uint64
	// A ring that is retired is read to its end, past the cells that aren't stamped.
	retired bool
	end     uint64
	// stalled is when the cell before stalledAt was first seen to hold up others.
	stalled   time.Time
	stalledAt uint64
}

// inboxFor returns the ring for a user's processes, or a new one if the user is negative.
func (s *station) inboxFor(user int64) (*inbox, error) {
	s.inspect() // the sender may be back because of a fault in its last
	var open []*inbox
	for _, in := range s.inboxes {
		if !in.retired && in.user == user && user >= 0 {
			return in, nil
		} else if !in.retired {
			open = append(open, in)
		}
	}
	memory, err := sys.NewSharedMemory("darter-datagrams", sys.SizeOf[ring]())
	if err != nil {
		return nil, err
	}
	if len(open) == maxInboxes {
		s.retire(open[0])
	}
	in := &inbox{ring: sys.View[ring](memory.Bytes()), memory: memory, user: user}
	s.inboxes = append(s.inboxes, in)
	s.Rouse() // if nobody is polling, the Release that follows takes that back
	return in, nil
}

func (s *station) retire(in *inbox) {
	s.qp.device.counters.retired.Add(1)
	in.retired, in.end = true, in.taken+cellCount
	in.tail.Or(retired)
}

// close frees all of the ring but the page that tells senders so.
func (in *inbox) close() {
	in.tail.Or(retired)
	in.memory.Discard(os.Getpagesize())
	_ = in.memory.Close() // unmapping a whole mapping can't fail
}

func (in *inbox) ready() bool { return in.stamped(in.taken) || in.retired }

func (in *inbox) spent() bool { return in.retired && in.taken == in.end }

func (s *station) Advance() bool {
	if s.passes++; s.passes%passesPerInspection == 0 {
		s.inspect()
	}
	for i, in := range s.inboxes {
		if !in.ready() {
			continue
		}
		switch s.drain(in); {
		case s.ended:
		case in.spent():
			s.qp.Link.RecallLookouts()
			in.close()
			s.inboxes = slices.Delete(s.inboxes, i, i+1)
		case !in.retired: // it goes last, so that users take turns
			copy(s.inboxes[i:], s.inboxes[i+1:])
			s.inboxes[len(s.inboxes)-1] = in
		}
		return true
	}
	return false
}

// drain takes a pass's datagrams from a ring. The station may end meanwhile.
func (s *station) drain(in *inbox) {
	for i := 0; i < cellsPerPass && !in.spent(); i++ {
		if stamped := in.stamped(in.taken); stamped && !s.take(in, i > 0) || !stamped && !in.retired {
			break
		}
		if s.ended {
			return
		}
		in.taken++
	}
	sys.Release64(&in.head, in.taken)
}

// take reports as soft.QP.Deliver does.
func (s *station) take(in *inbox, patient bool) bool {
	const overhead = 32 // the headers that RoCE would have counted
	sys.NoteArrival()
	l, counters := in.cell(in.taken).label, &s.qp.device.counters
	switch {
	case l.marks&markVoid != 0:
		return true
	case l.length > datagramSize || l.sourceQP >= verbs.MulticastQPN || !s.qp.device.mayOwn(in.user, &l.from):
		counters.malformed.Add(1)
		return true
	case l.to != s.qp.device.gid && s.qp.seats[l.to] == nil:
		counters.misaddressed.Add(1)
		return true
	}
	d := &s.arrival
	d.Header.Source, d.Header.Dest, d.Header.TrafficClass = netip.AddrFrom16(l.from), netip.AddrFrom16(l.to), l.class
	d.Header.Length, d.Payload = overhead+l.length, in.payload(in.taken, l.length)
	d.QKey, d.SourceQP, d.SourceLID, d.Immediate = l.qkey, l.sourceQP, s.qp.device.lidOf(&l.from), l.immediate
	d.HasImmediate, d.Solicited = l.marks&markImmediate != 0, l.marks&markSolicited != 0
	return s.qp.Deliver(d, patient)
}

// inspect retires the rings that a sender has spoilt, and reports whether one may soon have to be.
func (s *station) inspect() (stalling bool) {
	for _, in := range s.inboxes {
		switch used := in.tail.Load() - in.taken; {
		case in.retired:
		case used > cellCount || in.head.Load() != in.taken:
			s.retire(in)
		case !in.heldUp(used):
		case in.stalledAt != in.taken+1:
			in.stalledAt, in.stalled, stalling = in.taken+1, time.Now(), true
		case time.Since(in.stalled) < stallPatience:
			stalling = true
		default:
			s.retire(in)
		}
	}
	return stalling
}

// heldUp reports whether the next of so many claimed cells keeps another sender waiting.
func (in *inbox) heldUp(used uint64) bool {
	if used == 0 || in.stamped(in.taken) {
		return false
	}
	for i := uint64(1); i < used; i++ {
		if in.stamped(in.taken + i) {
			return true
		}
	}
	return used == cellCount
}

func (s *station) inspectLater() {
	s.qp.Link.Lock()
	defer s.qp.Link.Release()
	s.inspect()
}

func (s *station) Linger() bool {
	if len(s.inboxes) == 1 {
		for in, pauses := s.inboxes[0], 0; pauses < lingerPauses && !in.ready(); pauses++ {
			sys.Pause()
		}
	}
	return s.Advance()
}

func (s *station) Foresee(signs *sys.Signs) {
	for _, in := range s.inboxes {
		stamp := &in.cell(in.taken).stamp
		signs.ExpectLow(stamp, stamp.Load())
		signs.Busy = signs.Busy || in.ready()
	}
}

func (s *station) Rouse() {
	for _, in := range s.inboxes {
		in.nap.Store(awake)
	}
}

// Rest has a fence that pairs with the one in announce: either end sees the other's store.
func (s *station) Rest() (sys.Interest, bool) {
	s.naps++
	for _, in := range s.inboxes {
		in.nap.Store(s.naps)
	}
	if sys.Fence(); s.inspect() {
		s.alarm.Reset(stallPatience / 4)
	}
	return sys.Readable, !slices.ContainsFunc(s.inboxes, (*inbox).ready)
}

func (s *station) Signalled() sys.Interest {
	s.bell.Hush()
	return sys.Readable
}

func (s *station) stopReceiving() {
	s.alarm.Stop()
	s.bell.Close()
	for _, in := range s.inboxes {
		in.close()
	}
	s.inboxes = nil
}
