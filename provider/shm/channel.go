//go:build linux

package shm

import (
	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/verbs"
)

// This file is the sending half of tag offload. A message's kind and word ride in its envelope, so one of up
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
