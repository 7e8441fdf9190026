package roce

import (
	"fmt"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/rc"
	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/soft/region"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

// This file carries out the peer's requests. An access is checked whole, and again for each packet, so
// that a revocation stops the rest.

func refuseAccess(what string, at verbs.Remote, n int, fault region.Fault) *rc.Refusal {
	syndrome := ib.AccessError
	if fault == region.Misaligned {
		syndrome = ib.InvalidRequest
	}
	return &rc.Refusal{
		Syndrome: syndrome, Status: verbs.StatusLocalAccess,
		Reason: fmt.Sprintf("refused the peer's %s of %d bytes at %#x with key %#x: %v", what, n, at.Addr, at.Key, fault),
	}
}

func malformed(what string) *rc.Refusal {
	return &rc.Refusal{Syndrome: ib.InvalidRequest, Status: verbs.StatusBadResponse, Reason: "the peer sent " + what}
}

func (c *conn) Deliver(p *ib.Packet, in *rc.Incoming) *rc.Refusal {
	switch {
	case p.Opcode == ib.PatternWrite:
		return c.placeDescribed(p)
	case p.Opcode.Writes():
		return c.place(p, in)
	case c.channel != nil:
		return c.channel.deliver(p, in)
	}
	return c.receive(p, in)
}

func (c *conn) place(p *ib.Packet, in *rc.Incoming) *rc.Refusal {
	at := verbs.Remote{Addr: in.Addr, Key: in.Key}
	dst, _, fault := c.qp.Memory.Remote(at, in.Length, verbs.RemoteWrite)
	switch {
	case fault != region.Allowed:
		return refuseAccess("write", at, in.Length, fault)
	case p.Opcode.HasImmediate() && c.qp.Receive() == nil:
		return rc.NotReady
	}
	if sys.CopyOrdered(dst[in.Offset:], p.Payload); p.Opcode.HasImmediate() {
		length := in.Length
		if length == 0 && c.extended {
			length = int(min(in.Addr, soft.MaxMessage)) // see cutWrite
		}
		c.qp.Received(verbs.OpRecvWrite, length, p.Solicited).Immediate = p.Immediate
	}
	return nil
}

func (c *conn) receive(p *ib.Packet, in *rc.Incoming) *rc.Refusal {
	r := c.qp.Receive()
	if r == nil {
		return rc.NotReady
	}
	refuse := func(syndrome ib.Syndrome, status verbs.Status, reason string) *rc.Refusal {
		r.Status = status
		return &rc.Refusal{Syndrome: syndrome, Status: status, Reason: reason}
	}
	switch length := in.Offset + len(p.Payload); {
	case len(p.Payload) > min(r.Capacity(), soft.MaxMessage)-in.Offset:
		return refuse(ib.InvalidRequest, verbs.StatusLocalLength, fmt.Sprintf("a message is longer than its receive of %d bytes", r.Capacity()))
	case !c.qp.Memory.Scatter(&r.List, in.Offset, p.Payload):
		return refuse(ib.OperationError, verbs.StatusLocalProtection, soft.BadPiece)
	case !p.Opcode.Last():
	case p.Opcode.HasImmediate():
		c.qp.Received(verbs.OpRecvImmediate, length, p.Solicited).Immediate = p.Immediate
	case !p.Opcode.Invalidates():
		c.qp.Received(verbs.OpRecv, length, p.Solicited)
	default:
		if err := c.qp.Memory.Invalidate(p.Immediate); err != nil {
			return refuse(ib.AccessError, verbs.StatusLocalAccess, fmt.Sprintf("the peer can't invalidate %#x: %v", p.Immediate, err))
		}
		c.qp.Received(verbs.OpRecvInvalidate, length, p.Solicited).Invalidated = p.Immediate
	}
	return nil
}

// source returns an area whose last bytes are those of a read.
func (c *conn) source(read *rc.Read) (area layout.Area, _ *rc.Refusal) {
	at, reach := verbs.Remote{Addr: read.Addr, Key: read.Key}, read.Length
	if len(read.Description) > 0 {
		if area.Layout = c.describedBy(read); area.Layout == nil {
			return area, malformed("a read with a bad description")
		}
		reach = area.Layout.Extent()
	}
	var fault region.Fault
	if area.Bytes, _, fault = c.qp.Memory.Remote(at, reach, verbs.RemoteRead); fault != region.Allowed {
		return area, refuseAccess("read", at, reach, fault)
	}
	return area, nil
}

func (c *conn) Admit(read *rc.Read) *rc.Refusal {
	_, refusal := c.source(read)
	return refusal
}

func (c *conn) SendResponse(p *ib.Packet, read *rc.Read, offset, n int) *rc.Refusal {
	area, refusal := c.source(read)
	if refusal == nil {
		area.Gather(c.begin(p, n), area.Size()-read.Length+offset)
		c.out.seal()
	}
	return refusal
}

func (c *conn) Apply(p *ib.Packet) (old uint64, _ *rc.Refusal) {
	at := verbs.Remote{Addr: p.Addr, Key: p.Key}
	word, _, fault := c.qp.Memory.Word(at)
	if fault != region.Allowed {
		return 0, refuseAccess("atomic", at, 8, fault)
	}
	return sys.Apply(sys.View[atomic.Uint64](word), p.Opcode == ib.CompareSwap, p.Operand, p.Compare), nil
}
