//go:build linux

package shm

import (
	"github.com/darter-rdma/darter/internal/match"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/message"
)

// This file is the receiving half of tag offload.

// nextMessage returns the next slot if it holds a whole message, and otherwise nil.
func (r *reader) nextMessage(skip int) *slot {
	at := r.taken + uint64(skip)
	if s := &r.lane.slots[at%slotCount]; s.lap.Load() == uint32(at/slotCount)+1 && s.carrier == wholeMessage {
		sys.NoteArrival()
		return s
	}
	return nil
}

// takeMessages is takeTiny for a channel.
func (c *conn) takeMessages() (n int) {
	in, inlet := &c.inRequests, c.qp.Inlet
	s := in.nextMessage(0)
	if s == nil || inlet == nil || !c.betweenRequests() {
		c.corrupt("a message out of place")
		return 0
	}
	if run := s.total; run > 1 {
		sys.Prefetch(in.lane.run(in.taken+1, int(min(run, slotCount))))
	}
	if inlet.Polled != nil {
		receives := inlet.OpenHead()
		n = c.fillRun(receives)
		inlet.CloseHead(receives[:n])
	}
	if n == 0 {
		if !inlet.Deliver(message.Kind(s.imm), s.addr, s.body[:min(s.small, bodySize)]) {
			return 0
		}
		n = 1
	}
	c.took(n, in.lane.slots[(in.taken+uint64(n)-1)%slotCount].ack, false)
	return n
}

// fillRun places messages for as long as each matches the next receive, up to the start of
// another run, and returns their number.
func (c *conn) fillRun(receives []*match.Receive) int {
	in, from := &c.inRequests, c.qp.Inlet.Source
	for n, r := range receives {
		s := in.nextMessage(n)
		if s == nil || s.imm != uint32(message.Tagged) || n > 0 && s.total > 1 {
			return n
		}
		tag, length := s.addr, int(s.small)
		if !r.Matches(from, tag) || length > min(len(r.Buf), bodySize) || r.Area != nil {
			return n
		}
		sys.CopyTiny(r.Buf, s.body[:length])
		r.Tag, r.Len = tag, length
	}
	return len(receives)
}

// lingerForMessage is Linger for a channel. It expects one message, for a blocking call.
func (c *conn) lingerForMessage() bool {
	in, inlet := &c.inRequests, c.qp.Inlet
	own := &inlet.Own
	if inlet.Polled != own || own.Empty() || own.Front()[0].Area != nil || !c.betweenRequests() {
		if c.watchLines(); in.ready() {
			c.claimAnswerLine()
		}
		return c.Advance()
	}
	receives := own.Front()[:1]
	r := receives[0]
	room := min(len(r.Buf), bodySize)

	c.watchLines()
	s := in.nextMessage(0)
	if s == nil {
		return c.Advance()
	}
	c.claimAnswerLine()
	tag, length := s.addr, int(s.small)
	if s.imm != uint32(message.Tagged) || length > room || !r.Matches(inlet.Source, tag) {
		return c.Advance()
	}
	sys.CopyTiny(r.Buf, s.body[:length])
	r.Tag, r.Len = tag, length
	own.Drop(1)
	inlet.Receiver.Filled(receives)
	if c.took(1, s.ack, false); !c.ended && (c.eager || c.news != 0) {
		c.advance(true)
	}
	return true
}

// deliverMessage is execute for a fragment of a channel's message.
func (c *conn) deliverMessage(e *envelope, f *fragment) (done bool) {
	in, inlet := &c.inRequests, c.qp.Inlet
	if in.offset == 0 && !inlet.Begin(message.Kind(e.imm), e.addr, int(e.total)) {
		return false
	}
	if !c.fillSink(f) {
		return false
	}
	if in.offset += f.length; in.offset == int(e.total) {
		in.offset = 0
		inlet.Finish()
	}
	return true
}

func (c *conn) fillSink(f *fragment) bool {
	offset, inlet := c.inRequests.offset, c.qp.Inlet
	if area, at := inlet.Area(offset); area != nil {
		return c.spread(*area, at, f)
	}
	for at := 0; at < f.length; {
		dst := inlet.Sink(offset + at)
		if dst = dst[:min(len(dst), f.length-at)]; len(dst) == 0 {
			break
		}
		if !c.fetch(dst, f, at, false) {
			return false
		}
		at += len(dst)
	}
	return true
}
