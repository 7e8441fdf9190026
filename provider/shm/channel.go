//go:build linux

package shm

import (
	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/match"
	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/verbs"
)

// This file is tag offload. A message's kind and word ride in its envelope, so one of up
// to 32 bytes is still a single cache line, and a lent one a single slot.

// offload implements channel.Channel.
type offload struct {
	soft.Offload
	c *conn
	// held is how many slots end the lane and wait for the first of them to be published.
	held uint64
}

func (q *qp) Offload(inlet *channel.Inlet) (channel.Channel, error) {
	o := new(offload)
	c, err := q.QP.Offload(&o.Offload, inlet)
	if err != nil {
		return nil, err
	}
	o.c = c.(*conn)
	return o, nil
}

// The two ways cost the same at about this Eager; docs/performance.md has the figures.
func (*offload) Traits() channel.Traits {
	return channel.Traits{MaxSend: maxInArena, Eager: maxInArena, PostFrom: minInSegment}
}

func (o *offload) Send(kind message.Kind, word uint64, payload []byte, more bool) bool {
	c := o.c
	w := &c.requests
	if c.ended || len(payload) > bodySize || w.room() == 0 || !c.qp.Send.Open() {
		return o.sendSlowly(kind, word, payload, more)
	}
	at := w.sent
	s := w.slot(at)
	if more && o.held == 0 {
		sys.PrefetchToWrite(&s.body[0], 1) // as in postTiny
	}
	sys.CopyTiny(s.body[:], payload)
	s.ack, s.total, s.imm, s.addr, s.carrier, s.small = uint32(c.inRequests.taken), 0, uint32(kind), word, wholeMessage, uint8(len(payload))
	if !more || o.held > 0 {
		w.publish(at)
	}
	w.arenaEnds[at%slotCount] = w.arenaHead
	w.sent, c.sendMark, c.told = at+1, at+1, c.inRequests.taken
	c.news |= wakeForRequests
	if more || o.held > 0 {
		o.held++
	}
	if !more {
		o.Flush()
	}
	return true
}

func (o *offload) sendSlowly(kind message.Kind, word uint64, payload []byte, more bool) bool {
	c := o.c
	if c.ended {
		return false
	}
	o.release()
	e := envelope{op: verbs.OpSend, flags: verbs.Unsignalled, total: uint32(len(payload)), imm: uint32(kind), addr: word}
	sent := o.write(&e, payload)
	if !sent {
		c.progressRequests()
		sent = o.write(&e, payload)
	}
	if !sent {
		c.wantsRoom, c.refusedAt, c.eager = true, c.requests.acked, true
	}
	// A payload that took a while to copy is worth a doorbell of its own.
	if (!more || len(payload) >= minInSegment) && c.news != 0 {
		c.announce()
	}
	return sent
}

func (o *offload) write(e *envelope, payload []byte) (ok bool) {
	c := o.c
	if !c.ended && c.qp.Send.Open() {
		if _, _, ok = c.write(&c.requests, e, payload, nil); ok {
			c.sent(e.op, e.flags)
		}
	}
	return ok
}

// release publishes the first of the held slots, so that the peer finds them all at once.
func (o *offload) release() {
	if w, run := &o.c.requests, o.held; run > 0 {
		o.held = 0
		w.slot(w.sent - run).total = uint32(run)
		if w.publish(w.sent - run); run > 1 {
			sys.PrefetchToWrite(w.lane.run(w.sent+1, int(run))) // as in trackTiny
		}
	}
}

func (o *offload) Flush() {
	c := o.c
	if c.ended {
		return
	}
	if o.release(); c.qp.Send.Next() != nil {
		c.progressRequests()
	}
	if c.news != 0 {
		c.announce()
	}
}

// offerRoom tells the client, if it was refused, that things have changed.
func (c *conn) offerRoom(moved bool) {
	if c.wantsRoom && (moved || c.requests.acked != c.refusedAt) {
		c.wantsRoom, c.qp.Link.Unsettled = false, true
	}
}

func (o *offload) Map(at verbs.Remote, n int, need verbs.Access) []byte {
	c := o.c
	if c.ended || c.mapping.imports == nil {
		return nil
	}
	if need == verbs.RemoteRead {
		return c.reach(at, n, need)
	}
	c.own.writing.Store(at.Key) // as in writeMapped
	b := c.reach(at, n, need)
	if b == nil {
		sys.Release32(&c.own.writing, 0)
	}
	return b
}

func (o *offload) Unmap(need verbs.Access) bool {
	if need == verbs.RemoteRead {
		sys.Fence()
		return o.c.stillGranted()
	}
	sys.Release32(&o.c.own.writing, 0)
	return true
}

func (o *offload) Heard() uint64 { return o.c.inRequests.taken + o.c.inResponses.taken }

// nextMessage returns the next slot if it holds a whole message, and otherwise nil.
func (r *reader) nextMessage(skip int) *slot {
	at := r.taken + uint64(skip)
	if s := &r.lane.slots[at%slotCount]; s.lap.Load() == uint32(at/slotCount)+1 && s.carrier == wholeMessage {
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
