package iwarp

import (
	"math"

	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/soft/workq"
	"github.com/darter-rdma/darter/internal/wire/ddp"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/internal/wire/mpa"
	"github.com/darter-rdma/darter/internal/wire/rdmap"
	"github.com/darter-rdma/darter/verbs"
)

func (c *conn) Post(requests []verbs.SendRequest) (posted int) {
	for {
		for posted < len(requests) && (c.postAtOnce(&requests[posted]) || c.qp.Send.Post(&requests[posted])) {
			posted++
		}
		// If TCP takes everything, there is room for more.
		if !c.transmit() || c.ended || posted == len(requests) || c.out.pending() > 0 {
			return posted
		}
	}
}

func (c *conn) Start() { c.transmit() }

// postAtOnce frames a small, plain send or write straight from the caller's
// request, and reports whether it could.
func (c *conn) postAtOnce(r *verbs.SendRequest) bool {
	if r.Op != verbs.OpSend && r.Op != verbs.OpWrite || r.Flags&verbs.Fence != 0 {
		return false
	}
	payload, ok := c.qp.Source(r)
	return ok && c.addAtOnce(r, payload)
}

// addAtOnce is postAtOnce for a request that is such, and whose payload is known.
func (c *conn) addAtOnce(r *verbs.SendRequest, payload []byte) bool {
	if !c.qp.Send.Open() || c.muted || c.answered > 0 ||
		len(payload) >= minInPlace || ddp.UntaggedSize+len(payload) > c.frameSize || !c.out.hasRoom(len(payload)) {
		return false
	}
	var h ddp.Header
	c.begin(&h, r.Op, r.Flags, r.Remote, 0)
	c.endMessage(&h)
	c.out.add(&h, payload)
	c.qp.Send.Track(r, len(payload), c.out.queued)
	c.qp.Send.At(c.qp.Send.Issued() - 1).Remote = r.Remote // by which a Terminate names a write
	return true
}

// begin makes h, which is zero, the header of the first frame of a send or write.
func (c *conn) begin(h *ddp.Header, op verbs.Op, flags verbs.Flags, to verbs.Remote, invalidate uint32) {
	if op >= verbs.OpWrite {
		h.Tagged, h.Control, h.STag, h.Offset = true, rdmap.Write.Control(), to.Key, to.Addr
		return
	}
	opcode := rdmap.Send
	switch solicited := flags&verbs.Solicited != 0; {
	case op == verbs.OpSendInvalidate && solicited:
		opcode = rdmap.SendSolicitedInvalidate
	case op == verbs.OpSendInvalidate:
		opcode = rdmap.SendInvalidate
	case solicited:
		opcode, invalidate = rdmap.SendSolicited, 0
	default:
		invalidate = 0
	}
	h.Control, h.STag, h.MSN = opcode.Control(), invalidate, c.sentMSN[rdmap.QueueSend]+1
}

func (c *conn) endMessage(h *ddp.Header) {
	if h.Last = true; !h.Tagged {
		c.sentMSN[h.Queue] = h.MSN
	}
}

// addControl appends a message that RDMAP itself consumes.
func (c *conn) addControl(opcode rdmap.Opcode, payload []byte) {
	h := ddp.Header{Control: opcode.Control(), Queue: opcode.Queue(), MSN: c.sentMSN[opcode.Queue()] + 1}
	c.endMessage(&h)
	c.out.add(&h, payload)
}

func (c *conn) addRead(read *rdmap.Read) {
	var payload [rdmap.ReadSize]byte
	read.Put(payload[:])
	c.addControl(rdmap.ReadRequest, payload[:])
}

// transmit frames and writes, until there is nothing more, the socket is full or the
// budget is spent. It reports whether anything moved.
func (c *conn) transmit() (moved bool) {
	for start := c.out.written; c.broken == nil; {
		if !c.wantsRoom || c.qp.Send.Next() != nil {
			moved = c.frame() || moved
		}
		if c.ended || c.out.pending() == 0 || c.out.written-start >= passBudget || !c.flush() {
			break
		}
		moved = true
		if c.qp.Retire(c.out.written); c.out.pending() > 0 {
			break
		}
	}
	if c.wantsRoom && c.out.pending() == 0 && c.qp.Send.Open() && !c.muted {
		c.wantsRoom, c.yielded, c.qp.Link.Unsettled = false, true, true
	}
	return moved
}

// flush makes one system call, and reports whether TCP took anything.
func (c *conn) flush() bool {
	for i := range c.out.spans.Len() {
		s := c.out.spans.At(i)
		b := c.out.bytes(s, &c.qp.Memory)
		if b == nil {
			c.vector.Reset()
			c.sourceRevoked(s)
			return false
		}
		c.vector.Add(b)
	}
	n, err := c.socket.Write(&c.vector)
	c.broken = err
	c.out.consume(n)
	return n > 0
}

func (c *conn) sourceRevoked(s *span) {
	if s.source == fromPeersRead {
		c.termination.Cause = rdmap.InvalidSTag
		c.qp.Fail(verbs.StatusLocalAccess, "a key was revoked while the peer was reading through it")
		return
	}
	if !c.qp.FailSender(s.Key) {
		c.qp.Fail(verbs.StatusLocalProtection, soft.RegionClosed)
	}
}

// frame fills the outbox. Requests and responses take turns, a whole message each,
// since peers expect no two tagged messages to be interleaved.
func (c *conn) frame() (moved bool) {
	for !c.ended {
		var added bool
		switch {
		case c.muted: // binding or invalidating a window sends nothing
			r := c.qp.Send.Next()
			added = r != nil && r.Op >= verbs.OpBind && c.frameRequest()
		case c.answered > 0:
			added = c.frameResponse()
		case c.midRequest():
			added = c.frameRequest()
		case c.answering:
			added = c.frameResponse() || c.frameRequest()
		default:
			added = c.frameRequest() || c.frameResponse()
		}
		if !added {
			break
		}
		moved = true
	}
	return moved
}

func (c *conn) midRequest() bool { return c.issued > 0 || c.announced || c.headed }

// frameRequest adds the next frame of this end's requests, if there is one that can go.
func (c *conn) frameRequest() bool {
	r := c.qp.Send.Next()
	if r == nil || c.ended || !c.out.hasRoom(minInPlace) || !c.midRequest() && c.asked == 0 && !c.qp.Admit(r) {
		return false
	}
	c.answering = true
	switch {
	case r.Op >= verbs.OpBind:
		c.qp.RunLocal(r)
	case r.RemotePattern != nil && !c.midRequest() && c.awaitsDialect():
		return false
	case r.Fetches():
		if c.rtr == mpa.RTRRead {
			return false // the ready-to-receive read takes one of the peer's places
		}
		if r.RemotePattern != nil {
			return c.frameReadPart(r)
		}
		c.frameFetch(r)
	case c.announced:
		c.frameImmediate(r)
	case r.Flags&workq.Headed != 0 && !c.headed:
		c.addHeader(message.Header{Word: r.Remote.Addr, Length: uint32(r.Length), Kind: message.Kind(r.Immediate)})
		c.headed = true
	case r.Patterned():
		return c.framePatterned(r)
	default:
		return c.framePayload(r)
	}
	return true
}

func (c *conn) frameFetch(r *workq.Request) {
	if r.Op == verbs.OpRead {
		c.addRead(&rdmap.Read{SinkSTag: sinkSTag, Size: uint32(r.Length), SourceSTag: r.Remote.Key, SourceOffset: r.Remote.Addr})
	} else {
		atomic := rdmap.Atomic{
			Op: rdmap.FetchAdd, ID: c.sentMSN[rdmap.QueueRequest] + 1, STag: r.Remote.Key, Offset: r.Remote.Addr,
			Data: r.Operand, CompareMask: math.MaxUint64,
		}
		if r.Op == verbs.OpCompareSwap {
			atomic.Op, atomic.DataMask, atomic.Compare = rdmap.CompareSwap, math.MaxUint64, r.Compare
		}
		var payload [rdmap.AtomicSize]byte
		atomic.Put(payload[:])
		c.addControl(rdmap.AtomicRequest, payload[:])
	}
	c.qp.Send.IssueFetch(c.out.queued)
}

// frameImmediate follows a write with its immediate data, as the low half of the
// 64 bits that RFC 7306 carries.
func (c *conn) frameImmediate(r *workq.Request) {
	opcode := rdmap.Immediate
	if r.Flags&verbs.Solicited != 0 {
		opcode = rdmap.ImmediateSolicited
	}
	var payload [rdmap.ImmediateSize]byte
	rdmap.PutImmediate(payload[:], uint64(r.Immediate))
	c.addControl(opcode, payload[:])
	c.announced = false
	c.qp.Send.Issue(c.out.queued)
}

// share returns how much of rest goes into the next frame. Frames are made equal,
// so that the last is as worth placing directly as the others.
func (c *conn) share(h *ddp.Header, rest int) int {
	most := c.frameSize - h.Size()
	if rest <= most {
		return rest
	}
	frames := (rest-1)/most + 1
	const line = 64
	return min((rest/frames+line)&^(line-1), most)
}

// resume makes h, which is zero, the header of the next frame of r's payload.
func (c *conn) resume(h *ddp.Header, r *workq.Request) {
	c.begin(h, r.Op, r.Flags, r.Remote, r.Key)
	if h.Offset += uint64(c.issued); c.headed {
		h.Offset += message.HeaderSize
	}
}

// finishPayload follows the last frame of r's payload.
func (c *conn) finishPayload(r *workq.Request) {
	if c.issued, c.headed, c.announced = 0, false, r.Op == verbs.OpWriteImmediate; !c.announced {
		c.qp.Send.Issue(c.out.queued)
	}
}

func (c *conn) framePayload(r *workq.Request) bool {
	var h ddp.Header
	c.resume(&h, r)
	n := c.share(&h, r.Length-c.issued)

	piece := r.Rest(c.issued)
	payload, _ := c.qp.Memory.Local(piece, 0)
	inPlace := min(n, len(payload)) >= minInPlace
	if inPlace {
		payload = payload[:min(n, len(payload))]
	} else if payload = c.gathered[:min(n, len(c.gathered))]; !c.qp.Gather(payload, r, c.issued) {
		return false
	}
	if c.issued += len(payload); c.issued == r.Length {
		c.endMessage(&h)
	}
	if inPlace {
		c.out.addInPlace(&h, payload, piece, fromRequest)
	} else {
		c.out.add(&h, payload)
	}
	if h.Last {
		c.finishPayload(r)
	}
	return true
}
