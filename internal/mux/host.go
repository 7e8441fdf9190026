package mux

import (
	"encoding/binary"

	"github.com/darter-rdma/darter/internal/rc"
	"github.com/darter-rdma/darter/internal/soft/reliable"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/verbs"
)

// A host is an activity as its machine sees it. It moves the bytes.
type host activity

func (h *host) Room() bool { return h.line.ends.Path.Room() }

func (h *host) Send(p *ib.Packet) {
	h.line.ends.Open(p, 0)
	h.line.ends.Seal(true)
}

func (h *host) SendRequest(p *ib.Packet, m *rc.Message[part], offset, n int) {
	payload, ref := h.line.ends.Open(p, n), &m.Ref
	var described []byte
	switch {
	case ref.headed && offset == 0:
		message.Header{Word: m.Addr, Length: uint32(m.Length - message.HeaderSize), Kind: message.Kind(m.Immediate)}.Put(payload)
		payload = payload[message.HeaderSize:]
	case ref.headed:
		offset -= message.HeaderSize
	case m.Opcode == ib.PatternWrite:
		described, _ = (*activity)(h).describer().Write(ref.far, ref.offset)
	case m.Opcode == ib.PatternRead:
		described, _ = (*activity)(h).describer().Read(ref.far, ref.offset, int(m.Operand))
	}
	if payload = payload[copy(payload, described):]; len(payload) > 0 {
		ref.local.Gather(payload, ref.offset+offset)
	}
	h.line.ends.Seal(true)
}

func (h *host) SendResponse(p *ib.Packet, read *rc.Read, offset, n int) *rc.Refusal {
	return h.line.exchange.target.Respond(&h.line.ends, p, read, offset, n)
}

func (h *host) Deliver(p *ib.Packet, in *rc.Incoming) *rc.Refusal {
	l := h.line
	switch {
	case l.aside:
		return reliable.Malformed("a message or a write on the shared transport, while it has a dedicated connection")
	case !p.Opcode.Writes():
		return h.assembler.Deliver(l.tenant.Inlet(), p, in)
	case p.Opcode.HasImmediate():
		return reliable.Malformed("a write with immediate data")
	case p.Opcode.First():
		h.serve()
	}
	return l.exchange.target.Write(p, in)
}

func (h *host) serve() { h.line.served, h.news = h.line.served+1, true }

func (h *host) Admit(read *rc.Read) *rc.Refusal {
	h.serve()
	return h.line.exchange.target.Admit(read)
}

func (h *host) Apply(p *ib.Packet) (uint64, *rc.Refusal) {
	h.serve()
	return h.line.exchange.target.Apply(p)
}

func (*host) Store(m *rc.Message[part], offset int, response *ib.Packet) {
	if response.Opcode == ib.AtomicAcknowledge {
		binary.NativeEndian.PutUint64(m.Ref.local.Bytes, response.Operand)
	} else if len(response.Payload) > 0 {
		m.Ref.local.Scatter(m.Ref.offset+offset, response.Payload)
	}
}

func (h *host) Done(m *rc.Message[part]) {
	switch l, p := h.line, m.Ref.parcel; {
	case p != nil:
		h.kept, l.exchange.kept = h.kept-len(p.bytes), l.exchange.kept-len(p.bytes)
		parcels[parcelClass(len(p.bytes))].Put(p)
	case m.Ref.last:
		l.succeeded++
	}
	switch m.Opcode {
	case ib.ReadRequest, ib.PatternRead:
		h.fetches, h.reads = h.fetches-1, h.reads-1
	case ib.FetchAdd, ib.CompareSwap:
		h.fetches--
	default:
	}
	h.news = h.news || m.Ref.last || h.wantsRoom || h.machine.Outstanding() == 0
	h.wantsRoom, m.Ref = h.wantsRoom && h.cutting, part{}
}

func (h *host) Fail(_ *rc.Message[part], status verbs.Status, reason string) {
	h.line.leave(&verbs.QPError{Status: status, Reason: reason})
}
