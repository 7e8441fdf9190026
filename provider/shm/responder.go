//go:build linux

package shm

import (
	"encoding/binary"
	"fmt"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/soft/region"
	"github.com/darter-rdma/darter/internal/soft/workq"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// ackEvery is how many slots may go unacknowledged, so that the peer can refill
// its window while this end is still emptying the ring.
const ackEvery = 16

// serve carries out the peer's requests, strictly in order, and reports whether
// any moved.
func (c *conn) serve() bool {
	in := &c.inRequests
	before := in.taken + c.responses.sent
	for budget := copyBudget; budget > 0 && !c.ended; {
		s, sound := in.next()
		if s == nil && sound {
			break
		}
		if !sound || !c.requests.ack(s.ack) {
			c.corrupt("a slot out of sequence")
			break
		}
		e := s.envelope
		if e.carrier == wholeMessage {
			n := c.takeMessages()
			if n == 0 {
				break
			}
			budget -= n * slotCost
			continue
		}
		if e.carrier == wholeSend {
			if n := c.takeTiny(); n > 0 {
				budget -= n * slotCost
				continue
			}
			e.op, e.carrier, e.total = verbs.OpSend, inBody, uint32(e.small)
		}
		n, done := c.execute(s, &e)
		if !done {
			break
		}
		in.taken++
		c.urgent = c.urgent || urgent(e.flags)
		if in.taken-c.told >= ackEvery || n >= maxInArena {
			c.acknowledge()
		}
		budget -= n + slotCost
	}
	if (in.offset > 0 || c.blocked) && !c.ended {
		c.qp.Watch()
	}
	return in.taken+c.responses.sent != before
}

// execute handles one slot, and returns the bytes that it copied. If the slot has
// to wait, or the connection has failed, done is false.
func (c *conn) execute(s *slot, e *envelope) (n int, done bool) {
	if e.op > verbs.OpWriteImmediate || c.blocked { // whatever the slot says by now
		return 0, c.respond(s, e)
	}
	var f fragment
	in := &c.inRequests
	if !c.open(&f, in, s, e) {
		return 0, false
	}
	if e.op == verbs.OpSend && c.qp.Inlet != nil {
		return f.length, c.deliverMessage(e, &f)
	}
	var receive *workq.Receive
	if e.op != verbs.OpWrite {
		if receive = c.nextReceive(); receive == nil {
			return 0, false
		}
	}
	if e.op >= verbs.OpWrite {
		done = c.place(e, &f)
	} else {
		done = c.deliver(e, &f, receive)
	}
	if !done {
		return 0, false
	}
	if in.offset += f.length; in.offset < int(e.total) {
		return f.length, true
	}
	in.offset = 0
	return f.length, receive == nil || c.complete(e, receive)
}

func (c *conn) nextReceive() *workq.Receive {
	receive := c.qp.Receive()
	if starved := receive == nil; starved != c.starved {
		var word uint32
		if c.starved = starved; starved {
			word = 1
		}
		sys.Release32(&c.own.starved, word)
	}
	return receive
}

func (c *conn) deliver(e *envelope, f *fragment, receive *workq.Receive) bool {
	if uint64(e.total) > uint64(receive.Capacity()) {
		receive.Status = verbs.StatusLocalLength
		c.refuse(refusedLength, receive.Status,
			fmt.Sprintf("a message of %d bytes met a receive of %d", e.total, receive.Capacity()))
		return false
	}
	done, valid := c.scatter(&receive.List, c.inRequests.offset, f)
	if !valid {
		receive.Status = verbs.StatusLocalProtection
		c.refuse(refusedReceive, receive.Status, soft.BadPiece)
	}
	return done
}

func (c *conn) complete(e *envelope, receive *workq.Receive) bool {
	length, solicited := int(e.total), e.flags&verbs.Solicited != 0
	switch e.op {
	case verbs.OpSend:
		c.qp.Received(verbs.OpRecv, length, solicited)
	case verbs.OpSendImmediate:
		c.qp.Received(verbs.OpRecvImmediate, length, solicited).Immediate = e.imm
	case verbs.OpWriteImmediate:
		c.qp.Received(verbs.OpRecvWrite, length, solicited).Immediate = e.imm
	default:
		if err := c.qp.Memory.Invalidate(e.key); err != nil {
			receive.Status = verbs.StatusLocalAccess
			c.refuse(refusedInvalidate, receive.Status, fmt.Sprintf("the peer can't invalidate %#x: %v", e.key, err))
			return false
		}
		c.qp.Received(verbs.OpRecvInvalidate, length, solicited).Invalidated = e.key
	}
	return true
}

// target checks the whole of an access that reaches so far, and returns its bytes. It is repeated for
// each fragment, so that a revocation stops the rest.
func (c *conn) target(e *envelope, reach int, need verbs.Access) (b []byte, entry *region.Entry, ok bool) {
	var fault region.Fault
	if at := (verbs.Remote{Addr: e.addr, Key: e.key}); need == verbs.RemoteAtomic {
		b, entry, fault = c.qp.Memory.Word(at)
	} else {
		b, entry, fault = c.qp.Memory.Remote(at, reach, need)
	}
	if fault != region.Allowed {
		c.refuse(refusedAccess+ending(fault), verbs.StatusLocalAccess,
			fmt.Sprintf("refused the peer's %v of %d bytes at %#x with key %#x: %v", e.op, reach, e.addr, e.key, fault))
		return nil, nil, false
	}
	c.grant(entry)
	return b, entry, true
}

func (c *conn) place(e *envelope, f *fragment) bool {
	if f.pattern != nil {
		return c.placeDescribed(e, f)
	}
	dst, _, ok := c.target(e, int(e.total), verbs.RemoteWrite)
	if !ok {
		return false
	}
	offset := c.inRequests.offset
	return c.fetch(dst[offset:offset+f.length], f, 0, offset+f.length == len(dst))
}

// respond answers a read or an atomic, as far as the lane has room, and reports
// whether it is finished. A read that lends its bytes is finished only once the
// peer has copied them, so no later request can change them first.
func (c *conn) respond(s *slot, e *envelope) bool {
	in, out := &c.inRequests, &c.responses
	if !c.blocked {
		if in.offset != 0 || e.op > verbs.OpCompareSwap || e.flags&described != 0 && !c.openDescribedRead(s, e) {
			c.corrupt("an unknown or misplaced request")
			return false
		}
		in.message = *e
	}
	if !out.refresh() {
		c.corrupt(impossibleAck)
		return false
	}
	c.blocked = true
	if in.message.op == verbs.OpRead {
		if !c.respondToRead(&in.message) || c.lentKey != 0 && !out.drained() {
			return false
		}
	} else if out.room() == 0 || !c.respondToAtomic(s, &in.message) {
		return false
	}
	in.offset, c.blocked, c.lentKey = 0, false, 0
	return true
}

func (c *conn) respondToRead(e *envelope) bool {
	in := &c.inRequests
	if in.offset > 0 && in.offset == int(e.total) {
		return true
	}
	var src layout.Area
	reach := int(e.total)
	if e.flags&described != 0 {
		src.Layout = c.patterns.read
		reach = src.Layout.Extent()
	}
	bytes, from, ok := c.target(e, reach, verbs.RemoteRead)
	for src.Bytes = bytes; ok; {
		var n int
		var lent bool
		if n, lent, ok = c.writeArea(&c.responses, &envelope{op: verbs.OpRead, total: e.total}, src, in.offset, from); !ok {
			break
		}
		if c.news |= wakeForResponses; lent {
			c.lentKey = e.key
		}
		if in.offset += n; in.offset == int(e.total) {
			return true
		}
	}
	return false
}

func (c *conn) respondToAtomic(s *slot, e *envelope) bool {
	word, _, ok := c.target(e, 8, verbs.RemoteAtomic)
	if !ok {
		return false
	}
	var old [8]byte
	operand, compare := binary.NativeEndian.Uint64(s.body[:]), binary.NativeEndian.Uint64(s.body[8:])
	binary.NativeEndian.PutUint64(old[:], sys.Apply(sys.View[atomic.Uint64](word), e.op == verbs.OpCompareSwap, operand, compare))
	c.write(&c.responses, &envelope{op: verbs.OpRead, total: uint32(len(old))}, old[:], nil)
	c.news |= wakeForResponses
	return true
}
