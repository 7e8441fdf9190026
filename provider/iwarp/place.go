package iwarp

import (
	"encoding/binary"
	"fmt"

	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/soft/region"
	"github.com/darter-rdma/darter/internal/soft/workq"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/mpa"
	"github.com/darter-rdma/darter/internal/wire/rdmap"
	"github.com/darter-rdma/darter/verbs"
)

// This file gives meaning to the current frame. Each function that returns false,
// or nil, has ended the connection or paused it, or has left an unverified frame for later.

const maxMessage = soft.MaxMessage

func carriesData(opcode rdmap.Opcode) bool {
	return opcode <= rdmap.SendSolicitedInvalidate && opcode != rdmap.ReadRequest
}

// admit checks that the frame's payload has a place.
func (c *conn) admit() bool {
	f := &c.in.frame
	switch f.opcode {
	case rdmap.Write:
		return true // sink checks it, each time
	case rdmap.ReadResponse:
		return c.admitResponse(f)
	}
	if f.header.Offset != uint64(c.sendOffset) {
		return c.violation(rdmap.InvalidOffset, f)
	}
	if c.rtr == mpa.RTRSend {
		return true
	}
	if c.qp.Inlet != nil {
		return c.admitPayload(f)
	}
	receive := c.nextReceive()
	if receive == nil {
		return false
	}
	if f.length > min(receive.Capacity(), maxMessage)-c.sendOffset {
		if !c.in.unverified {
			receive.Status = verbs.StatusLocalLength
		}
		return c.refuse(rdmap.MessageTooLong, f, verbs.StatusLocalLength, fmt.Sprintf("a message is longer than its receive of %d bytes", receive.Capacity()))
	}
	return true
}

func (c *conn) nextReceive() *workq.Receive {
	receive := c.qp.Receive()
	if receive == nil && c.patient {
		c.paused, c.starved = true, true
	} else if receive == nil {
		c.refuse(rdmap.NoBuffer, &c.in.frame, verbs.StatusReceiverNotReady,
			"a message arrived with no receive posted, which iWARP doesn't allow; post receives first")
	}
	return receive
}

func (c *conn) admitResponse(f *frame) bool {
	rest := 0
	if c.rtr != mpa.RTRRead {
		if c.qp.Send.Fetches() == 0 || c.qp.Send.Fetch(0).Op != verbs.OpRead {
			return c.violation(rdmap.UnexpectedOpcode, f)
		}
		rest = c.qp.Send.Fetch(0).Length - c.readOffset
	}
	switch h := &f.header; {
	case f.length > 0 && h.STag != sinkSTag:
		return c.violation(rdmap.TaggedInvalidSTag, f)
	case f.length > 0 && h.Offset != uint64(c.readOffset), f.length > rest, h.Last && f.length < rest:
		return c.violation(rdmap.TaggedBoundsViolation, f)
	}
	return true
}

// sink returns where the next bytes of the payload go: at least one, at most limit.
func (c *conn) sink(limit int) []byte {
	f, placed := &c.in.frame, c.in.placed
	switch f.opcode {
	case rdmap.Write:
		at := verbs.Remote{Addr: f.header.Offset, Key: f.header.STag}
		b, _, fault := c.qp.Memory.Remote(at, f.length, verbs.RemoteWrite)
		if fault != region.Allowed {
			c.refuseAccess(f, nil, at, fault)
			return nil
		}
		return b[placed:][:limit]
	case rdmap.ReadResponse:
		r := c.qp.Send.Fetch(0)
		b, e := c.qp.Memory.Span(&r.List, r.Offset+c.readOffset+placed, limit, verbs.LocalWrite)
		if e == nil {
			c.qp.FailRequest(r.Request, verbs.StatusLocalProtection, soft.RegionClosed)
		}
		return b
	}
	if c.qp.Inlet != nil {
		return c.payloadSink(limit)
	}
	receive := c.qp.Receive()
	b, e := c.qp.Memory.Span(&receive.List, c.sendOffset+placed, limit, verbs.LocalWrite)
	if e == nil {
		receive.Status = verbs.StatusLocalProtection
		c.refuse(rdmap.DDPCatastrophic, f, receive.Status, soft.BadPiece)
	}
	return b
}

// store copies the next bytes of the payload to their place. The caller counts them.
func (c *conn) store(src []byte) bool {
	if len(src) == 0 || c.storePatterned(src) {
		return true
	}
	before := c.in.placed
	for len(src) > 0 {
		dst := c.sink(len(src))
		if dst == nil {
			return false
		}
		sys.CopyOrdered(dst, src[:len(dst)])
		src, c.in.placed = src[len(dst):], c.in.placed+len(dst)
	}
	c.in.placed = before
	return true
}

// finish accounts for a frame whose payload is in place, and completes its message
// if it is the last.
func (c *conn) finish() bool {
	f := &c.in.frame
	switch f.opcode {
	case rdmap.Write:
		c.noteWrite(f, f.length)
	case rdmap.ReadResponse:
		if c.readOffset += f.length; f.header.Last {
			c.finishFetch()
		}
	default:
		if c.sendOffset += f.length; f.header.Last {
			return c.finishSend(f)
		}
	}
	return true
}

func (c *conn) noteWrite(f *frame, n int) {
	if !c.writing {
		c.writeLength = 0
	}
	c.writeLength, c.writing = c.writeLength+n, !f.header.Last
}

func (c *conn) finishFetch() {
	if c.readOffset = 0; c.rtr == mpa.RTRRead {
		c.rtr = 0
		return
	}
	c.qp.Send.Answered()
	c.qp.Retire(c.out.written)
}

func (c *conn) finishSend(f *frame) bool {
	length, key := c.sendOffset, f.header.STag
	c.sendOffset, c.writeLength = 0, 0
	c.receivedMSN[rdmap.QueueSend]++
	switch {
	case c.rtr == mpa.RTRSend:
		c.rtr = 0
	case c.qp.Inlet != nil:
		c.qp.Inlet.Finish()
	case !f.opcode.Invalidates():
		c.qp.Received(verbs.OpRecv, length, f.opcode.Solicited())
	default:
		if err := c.qp.Memory.Invalidate(key); err != nil {
			c.qp.Receive().Status = verbs.StatusLocalAccess
			return c.refuse(rdmap.CannotInvalidate, f, verbs.StatusLocalAccess, fmt.Sprintf("the peer can't invalidate %#x: %v", key, err))
		}
		c.qp.Received(verbs.OpRecvInvalidate, length, f.opcode.Solicited()).Invalidated = key
	}
	return true
}

// control handles a message that RDMAP itself consumes, which is one frame, or a frame that
// describes itself.
func (c *conn) control(payload []byte) bool {
	f := &c.in.frame
	switch h := &f.header; {
	case f.opcode == rdmap.Terminate:
		c.terminated(payload)
		return false
	case f.opcode == rdmap.PatternWrite:
		return c.placeDescribed(f, payload)
	case h.Offset != 0 || h.Queue == rdmap.QueueSend && c.sendOffset != 0:
		return c.violation(rdmap.InvalidOffset, f)
	case !h.Last:
		return c.violation(rdmap.StreamCatastrophic, f)
	}
	c.receivedMSN[f.header.Queue]++
	switch f.header.Queue {
	case rdmap.QueueRequest:
		return c.takeRequest(f, payload)
	case rdmap.QueueAtomicResponse:
		return c.takeAtomicResult(f, payload)
	}
	immediate, err := rdmap.ParseImmediate(payload)
	if err != nil {
		return c.malformed(err, f)
	}
	if c.writing { // it would announce a write that hasn't all landed
		return c.violation(rdmap.UnexpectedOpcode, f)
	}
	if c.nextReceive() == nil {
		c.receivedMSN[rdmap.QueueSend]-- // it may be parsed again
		return false
	}
	c.qp.Received(verbs.OpRecvWrite, c.writeLength, f.opcode.Solicited()).Immediate = uint32(immediate)
	c.writeLength = 0
	return true
}

func (c *conn) takeRequest(f *frame, payload []byte) bool {
	if c.inbound.Full() {
		return c.refuse(rdmap.NoBuffer, f, verbs.StatusBadResponse, "the peer has more reads and atomics outstanding than it agreed to")
	}
	request := c.inbound.Push()
	request.frame = *f
	var err error
	switch f.opcode {
	case rdmap.ReadRequest:
		err = request.read.Parse(payload)
	case rdmap.PatternRead:
		err = request.keepDescribed(payload)
	default:
		err = request.atomic.Parse(payload)
	}
	if err != nil {
		return c.malformed(err, f)
	}
	// Answer now if there is room, so that the request takes effect before those
	// behind it, as on the other transports.
	c.answering = true
	c.frame()
	return !c.ended
}

func (c *conn) takeAtomicResult(f *frame, payload []byte) bool {
	var result rdmap.AtomicResult
	if err := result.Parse(payload); err != nil {
		return c.malformed(err, f)
	}
	send := &c.qp.Send
	if send.Fetches() == 0 || send.Fetch(0).Op == verbs.OpRead || result.ID != c.oldestFetchMSN() {
		return c.violation(rdmap.UnexpectedOpcode, f)
	}
	var old [8]byte
	binary.NativeEndian.PutUint64(old[:], result.Original)
	if r := send.Fetch(0); !c.qp.Memory.Scatter(&r.List, 0, old[:]) {
		c.qp.FailRequest(r.Request, verbs.StatusLocalProtection, soft.RegionClosed)
		return false
	}
	c.finishFetch()
	return true
}

func (c *conn) oldestFetchMSN() uint32 {
	return c.sentMSN[rdmap.QueueRequest] - uint32(c.qp.Send.Fetches()) + 1
}
