//go:build linux

package shm

import (
	"encoding/binary"

	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/soft/region"
	"github.com/darter-rdma/darter/internal/soft/workq"
	"github.com/darter-rdma/darter/verbs"
)

func (c *conn) Post(requests []verbs.SendRequest) (posted int) {
	// The usual requests are carried out straight from the caller's hands.
	if len(requests) > 0 && c.qp.Send.Open() && !c.tentative {
		if requests[0].Op == verbs.OpSend {
			posted = c.postTiny(requests)
		} else if c.writeWord(&requests[0]) || c.accessAtOnce(&requests[0]) || len(requests) == 1 && c.poke(&requests[0]) {
			posted = 1
		}
	}
	if posted < len(requests) {
		posted += c.postRest(requests[posted:])
	}
	if c.news != 0 {
		c.announce()
	}
	return posted
}

func (c *conn) postRest(requests []verbs.SendRequest) (posted int) {
	send := &c.qp.Send
	for posted < len(requests) && send.Open() && !c.tentative {
		if r := &requests[posted]; c.accessAtOnce(r) {
			posted++
		} else if n := c.postTiny(requests[posted:]); n > 0 {
			posted += n
		} else if c.sendAtOnce(r) {
			posted++
		} else {
			break
		}
	}
	if posted == len(requests) {
		return posted
	}
	c.collect() // to make room
	for posted < len(requests) && !c.ended && send.Post(&requests[posted]) {
		posted++
	}
	c.eager = true
	c.issue()
	return posted
}

func (c *conn) Start() {
	if c.progressRequests(); c.news != 0 && !c.ended {
		c.announce()
	}
}

// accessAtOnce carries out a small write, read or atomic on mapped memory without
// queueing it, and reports whether it could.
func (c *conn) accessAtOnce(r *verbs.SendRequest) bool {
	send := &c.qp.Send
	if !c.requests.drained() || send.Fetches() > 0 {
		return false
	}
	local := r.Inline
	switch r.Op {
	case verbs.OpWrite:
		if len(r.Local) > 0 {
			local, _ = c.qp.Source(r)
		}
		if len(local) == 0 || len(local) > maxAtOnce || !c.writeMapped(r.Remote, len(local), 0, local) {
			return false
		}
	case verbs.OpRead, verbs.OpFetchAdd, verbs.OpCompareSwap:
		if len(r.Local) != 1 || c.qp.Attrs.MaxReads == 0 {
			return false
		}
		local, _ = c.qp.Memory.Local(r.Local[0], verbs.LocalWrite)
		if len(local) == 0 || len(local) > maxAtOnce || !c.fetchMapped(local, r) {
			return false
		}
	default:
		return false
	}
	if urgent(r.Flags) {
		c.completeAtOnce(r, len(local))
	}
	return true
}

func (c *conn) completeAtOnce(r *verbs.SendRequest, length int) {
	if c.qp.Send.InFlight() > 0 {
		c.qp.Retire(c.requests.acked)
	}
	out := &c.qp.Link.Outlet
	out.Add(out.SendCQ, r.ID, r.Op, length)
}

// maxAtOnce is the longest such access. Longer ones count against a pass's budget.
const maxAtOnce = 8 << 10

func (c *conn) fetchMapped(dst []byte, r *verbs.SendRequest) bool {
	switch r.Op {
	case verbs.OpRead:
		return c.readMapped(dst, r.Remote, len(dst), 0)
	case verbs.OpFetchAdd:
		return c.applyMapped(dst, r.Op, r.Remote, r.Add, 0)
	}
	return c.applyMapped(dst, r.Op, r.Remote, r.Swap, r.Compare)
}

// sendAtOnce is accessAtOnce for a plain send that is copied into the lane.
func (c *conn) sendAtOnce(r *verbs.SendRequest) bool {
	if r.Op != verbs.OpSend || r.Flags&verbs.Fence != 0 {
		return false
	}
	src, ok := c.qp.Source(r)
	if !ok || len(src) >= minInSegment {
		return false
	}
	e := envelope{op: verbs.OpSend, flags: r.Flags, total: uint32(len(src))}
	if _, _, ok := c.write(&c.requests, &e, src, nil); !ok {
		return false
	}
	c.sent(e.op, e.flags)
	c.qp.Send.Track(r, len(src), c.requests.sent)
	return true
}

// sent notes a slot that has been published among the requests.
func (c *conn) sent(op verbs.Op, flags verbs.Flags) {
	c.news |= wakeForRequests
	if urgent(flags) {
		c.eager, c.urgentMark = true, c.requests.sent
	}
	if usesReceive(op) {
		c.sendMark = c.requests.sent
	}
}

func usesReceive(op verbs.Op) bool {
	return op <= verbs.OpSendInvalidate || op == verbs.OpWriteImmediate
}

// progressRequests advances the requests in flight, and reports whether any moved.
func (c *conn) progressRequests() bool {
	moved := c.collect()
	c.unfinished = false
	send := &c.qp.Send
	moved = send.Next() != nil && c.issue() || moved
	c.offerRoom(moved)
	c.eager = c.unfinished || c.wantsRoom || c.urgentMark > c.requests.acked || send.Fetches() > 0 || !send.Open()
	return moved
}

// collect takes acknowledgements and responses, and retires what they complete.
func (c *conn) collect() bool {
	if c.ended {
		return false
	}
	// Whatever the count acknowledges has its response published, so read it first.
	if !c.requests.refresh() {
		c.corrupt(impossibleAck)
		return false
	}
	moved := c.inResponses.ready() && c.takeResponses()
	return !c.ended && c.qp.Retire(c.requests.acked) || moved
}

func (c *conn) takeResponses() bool {
	in, send := &c.inResponses, &c.qp.Send
	before := in.taken
	for budget := copyBudget; budget > 0; {
		s, sound := in.next()
		if s == nil && sound {
			break
		}
		if !sound || send.Fetches() == 0 || !c.requests.ack(s.ack) {
			c.corrupt("a response that nothing asked for")
			break
		}
		var f fragment
		e, r := s.envelope, send.Fetch(0)
		if !c.open(&f, in, s, &e) {
			break
		}
		if int(e.total) != r.Length {
			c.corrupt("a response of the wrong length")
			break
		}
		done, valid := c.scatter(&r.List, r.Offset+in.offset, &f)
		if !valid {
			c.qp.Retire(c.requests.acked)
			c.qp.FailRequest(r.Request, verbs.StatusLocalProtection, soft.RegionClosed)
		}
		if !done {
			break
		}
		if in.offset += f.length; in.offset == r.Length {
			in.offset = 0
			send.Answered()
		}
		in.taken++
		in.publish()
		c.news |= wakeForAcks
		budget -= f.length + slotCost
	}
	return in.taken != before
}

// slotCost is the share of the budget that a slot takes, whatever its payload.
const slotCost = copyBudget / slotCount

// issue starts queued requests, until one has to wait or the budget is spent.
func (c *conn) issue() (moved bool) {
	send := &c.qp.Send
	budget := copyBudget
	for ; budget > 0 && !c.ended; moved = true {
		r := send.Next()
		if r == nil || c.issued == 0 && !c.qp.Admit(r) {
			break
		}
		if r.Op >= verbs.OpBind {
			c.qp.RunLocal(r)
			continue
		}
		if c.tentative && !c.commit() {
			break
		}
		n, ok := c.step(r)
		if !ok {
			break
		}
		budget -= n + slotCost
	}
	c.unfinished = budget <= 0
	return moved
}

// step does the next part of r, and returns the bytes that it copied. If r has to
// wait for the peer, ok is false.
func (c *conn) step(r *workq.Request) (n int, ok bool) {
	if c.direct || c.issued == 0 && !usesReceive(r.Op) && c.reaches(r) {
		if c.requests.drained() && c.qp.Send.Fetches() == 0 {
			if n, ok = c.stepMapped(r); ok || c.ended {
				return n, ok
			}
			// The grant has gone: start again, and let the peer judge.
			c.issued, c.direct = 0, false
		} else if c.sendMark != c.requests.sent {
			// A direct access mustn't overtake the ring. Behind a message it is quicker
			// to follow it there; otherwise wait, or a stream would never leave the ring.
			return 0, false
		}
	}
	e := envelope{
		op: r.Op, flags: r.Flags &^ verbs.Unsignalled, total: uint32(r.Length),
		key: r.Remote.Key, addr: r.Remote.Addr, imm: r.Immediate,
	}
	if r.Op == verbs.OpSendInvalidate {
		e.key = r.Key
	}
	var lent bool
	switch {
	case r.Fetches() && r.RemotePattern != nil:
		return 0, c.requestPart(r, &e)
	case r.Fetches():
		return 0, c.requestFetch(r, &e)
	case r.RemotePattern != nil || r.Pattern != nil && worthPacking(r.Pattern):
		n, ok = c.pack(r, &e)
	default:
		if src, from, valid := c.source(r, maxLent); valid {
			n, lent, ok = c.write(&c.requests, &e, src, from)
		}
	}
	if !ok {
		return 0, false
	}
	c.sent(e.op, e.flags)
	if c.issued += n; c.issued == r.Length {
		c.issued = 0
		c.qp.Send.Issue(c.requests.sent)
	}
	if lent {
		return 0, true
	}
	return n, true
}

func (c *conn) requestFetch(r *workq.Request, e *envelope) bool {
	var operands [16]byte
	binary.NativeEndian.PutUint64(operands[:], r.Operand)
	binary.NativeEndian.PutUint64(operands[8:], r.Compare)
	_, _, ok := c.write(&c.requests, e, operands[:], nil)
	if ok {
		c.sent(e.op, e.flags)
		c.qp.Send.IssueFetch(0)
	}
	return ok
}

// source returns the next contiguous part of r's payload, and its region if it has
// one. If that has been closed, it fails r.
func (c *conn) source(r *workq.Request, limit int) (_ []byte, _ *region.Entry, ok bool) {
	rest := r.Length - c.issued
	switch {
	case len(r.Inline) == r.Length:
		return r.Inline[c.issued:], nil, true
	case len(r.Pieces) > 1 && rest <= len(c.gathered): // not worth a slot each
		return c.gathered[:rest], nil, c.qp.Gather(c.gathered[:rest], r, c.issued)
	}
	src, from := c.qp.Memory.Span(&r.List, c.issued, limit, 0)
	if from == nil {
		c.qp.FailRequest(r, verbs.StatusLocalProtection, soft.RegionClosed)
	}
	return src, from, from != nil
}
