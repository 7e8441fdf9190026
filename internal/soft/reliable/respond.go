package reliable

import (
	"fmt"

	"github.com/darter-rdma/darter/internal/rc"
	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

// This file carries out the peer's requests.

func (c *host) Deliver(p *ib.Packet, in *rc.Incoming) *rc.Refusal {
	switch {
	case p.Opcode.Writes() && p.Opcode.HasImmediate():
		return c.writeAndTell(p, in)
	case p.Opcode.Writes():
		return c.target.Write(p, in)
	case c.channel != nil:
		return c.channel.assembler.Deliver(c.QP.Inlet, p, in)
	}
	return c.receive(p, in)
}

func (c *host) writeAndTell(p *ib.Packet, in *rc.Incoming) *rc.Refusal {
	dst, refusal := c.target.sink(in)
	switch {
	case refusal != nil:
		return refusal
	case c.QP.Receive() == nil:
		return rc.NotReady
	}
	sys.CopyOrdered(dst[in.Offset:], p.Payload)
	length := in.Length
	if length == 0 && c.extended {
		length = int(min(in.Addr, soft.MaxMessage)) // see cutWrite
	}
	c.QP.Received(verbs.OpRecvWrite, length, p.Solicited).Immediate = p.Immediate
	return nil
}

func (c *host) receive(p *ib.Packet, in *rc.Incoming) *rc.Refusal {
	r := c.QP.Receive()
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
	case !c.QP.Memory.Scatter(&r.List, in.Offset, p.Payload):
		return refuse(ib.OperationError, verbs.StatusLocalProtection, soft.BadPiece)
	case !p.Opcode.Last():
	case p.Opcode.HasImmediate():
		c.QP.Received(verbs.OpRecvImmediate, length, p.Solicited).Immediate = p.Immediate
	case !p.Opcode.Invalidates():
		c.QP.Received(verbs.OpRecv, length, p.Solicited)
	default:
		if err := c.QP.Memory.Invalidate(p.Immediate); err != nil {
			return refuse(ib.AccessError, verbs.StatusLocalAccess, fmt.Sprintf("the peer can't invalidate %#x: %v", p.Immediate, err))
		}
		c.QP.Received(verbs.OpRecvInvalidate, length, p.Solicited).Invalidated = p.Immediate
	}
	return nil
}

func (c *host) Admit(read *rc.Read) *rc.Refusal { return c.target.Admit(read) }

func (c *host) SendResponse(p *ib.Packet, read *rc.Read, offset, n int) *rc.Refusal {
	return c.target.Respond(c.carrier, p, read, offset, n)
}

func (c *host) Apply(p *ib.Packet) (uint64, *rc.Refusal) { return c.target.Apply(p) }
