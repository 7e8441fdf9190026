//go:build linux

package shm

import (
	"errors"
	"sync"
	"syscall"
	"time"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/soft/workq"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// This file sends datagrams. A request is complete as soon as it is posted: its datagram is then in a
// ring, or waits for one as a copy, or is dropped. So no receiver holds up the datagrams for another.

const (
	// maxRun is the most cells that are claimed at once.
	maxRun = 32
	// refusalsPerRing is how often a full ring makes a sender ring, whatever the ring says of its
	// receiver: that may be dead, or the counts spoilt.
	refusalsPerRing = 256
)

// A sender is that half of a station.
type sender struct {
	routes    map[target]*route
	last      *route // the one that was last used, or nil
	audiences map[verbs.GID]*audience
	ringer    *sys.Ringer
	sweeper   *time.Timer
	sweeping  bool
	mapped    int // routes that have a ring

	backlogs     map[verbs.GID]*backlog
	wanted       []*route // those that wait for a fetcher
	fetchers     int
	fetching     sync.WaitGroup
	waitingBytes int
}

// A target is a queue pair of a device, or a seat of a group.
type target struct {
	gid    verbs.GID
	number uint32
	seat   bool
}

// A route is the way to a target. It has either a ring, or datagrams that wait while one is fetched.
type route struct {
	target
	ring     *ring
	memory   *sys.SharedMemory
	bell     *sys.Bell
	head     uint64 // of the ring, as last seen
	refusals int
	used     bool // since the last sweep
	waiting  []parcel
}

func (s *station) Post(requests []verbs.SendRequest) int { return s.qp.PostQueued(requests) }

func (s *station) Start() {
	for send := &s.qp.Send; send.Next() != nil; s.qp.Retire(0) {
		first := send.At(0)
		n := s.run(first)
		if n == 0 {
			s.qp.FailRequest(first, verbs.StatusLocalProtection, soft.BadPiece)
			return
		}
		if to := driver.BehindAH(first.To.AH).(*ah); first.To.QPN != verbs.MulticastQPN {
			s.send(s.routeTo(target{gid: to.gid, number: first.To.QPN}), to, n)
		} else {
			for _, seat := range s.seatsOf(to.gid) {
				s.send(s.routeTo(target{to.gid, uint32(seat), true}), to, n)
			}
		}
		for range n {
			send.Issue(0)
		}
	}
}

// run returns how many of the first requests are valid, and go to the same place.
func (s *station) run(first *workq.Request) (n int) {
	for send := &s.qp.Send; n < min(send.InFlight(), maxRun); n++ {
		if r := send.At(n); r.To.AH != first.To.AH || r.To.QPN != first.To.QPN || len(r.Pieces) > 0 && !s.qp.Memory.Check(r.Pieces, 0) {
			break
		}
	}
	return n
}

func (s *station) routeTo(to target) *route {
	if s.last == nil || s.last.target != to {
		if s.last = s.routes[to]; s.last == nil {
			s.last = &route{target: to}
			s.routes[to] = s.last
			s.sweepLater()
		}
	}
	s.last.used = true
	return s.last
}

// send sends the first n requests.
func (s *station) send(r *route, to *ah, n int) {
	if r.ring != nil {
		if first, got, open := r.ring.claim(n, &r.head); open {
			for i := range got {
				request, position := s.qp.Send.At(i), first+uint64(i)
				c := r.ring.cell(position)
				s.pack(&c.label, r.ring.payload(position, uint16(request.Length)), request, to)
				sys.NoteDeparture()
				sys.Release64(&c.stamp, position+1)
			}
			s.announce(r, n-got)
			return
		}
		s.unmap(r)
	}
	s.hold(r, to, n)
}

func (s *station) pack(l *label, payload []byte, r *workq.Request, to *ah) {
	var m marks
	if r.Op == verbs.OpSendImmediate {
		m = markImmediate
	}
	if r.Flags&verbs.Solicited != 0 {
		m |= markSolicited
	}
	if !s.qp.Fill(payload, r) { // its region has just been closed
		m = markVoid
	}
	l.from, l.to, l.class, l.marks, l.length = s.qp.device.gid, to.gid, to.class, m, uint16(r.Length)
	l.sourceQP, l.qkey, l.immediate = s.qp.Number(), s.qp.QKeyFor(r), r.Immediate
}

// announce follows a claim that left so many datagrams without a cell, and wakes the receiver if it sleeps.
// It rings before it says so, since it may die in between.
func (s *station) announce(r *route, refused int) {
	counters, insist := &s.qp.device.counters, false
	if refused > 0 {
		counters.noRoom.Add(uint64(refused))
		insist, r.refusals = r.refusals%refusalsPerRing == 0, r.refusals+1
	}
	sys.Fence()
	nap := r.ring.nap.Load()
	if nap == awake && !insist {
		return
	}
	switch err := s.ringer.Ring(r.bell); {
	case err == nil:
		r.ring.nap.CompareAndSwap(nap, awake)
	case errors.Is(err, syscall.ECONNREFUSED):
		counters.misaddressed.Add(1)
		s.forget(r)
	default:
		counters.sendErrors.Add(1)
	}
}
