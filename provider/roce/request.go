package roce

import (
	"encoding/binary"

	"github.com/darter-rdma/darter/internal/rc"
	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/soft/workq"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/verbs"
)

// This file turns the send queue's requests into the state machine's messages, and moves their bytes. A
// request's mark is the number of messages up to its last.

type requests struct {
	pushed, done uint64 // messages
	issued       int    // bytes of the next request that are in messages
	begun        bool   // it has any
	reads        int    // messages outstanding that are reads
	unfinished   bool   // issuing has stopped only because the pass is over
	message      rc.Message[part]
}

// A part is the bytes of a message.
type part struct {
	request *workq.Request // nil for a channel's message that it keeps itself
	offset  int            // in either
	// headed means that a message.Header comes first, with the kind in Immediate and the word in Addr.
	headed bool
}

func (c *conn) Post(requests []verbs.SendRequest) (posted int) {
	for posted < len(requests) && c.qp.Send.Post(&requests[posted]) {
		posted++
	}
	c.Start()
	return posted
}

func (c *conn) Start() {
	c.now = clock()
	c.transmit(false)
}

// issue pushes queued requests, until one has to wait.
func (c *conn) issue() (moved bool) {
	c.unfinished = false
	for steps := 0; !c.ended && !c.machine.Full(); steps, moved = steps+1, true {
		r := c.qp.Send.Next()
		if r == nil || !c.begun && !c.qp.Admit(r) {
			break
		}
		if c.unfinished = steps == rc.MaxMessages; c.unfinished {
			break
		}
		switch {
		case r.Op >= verbs.OpBind:
			c.qp.RunLocal(r)
		case !r.Fetches():
			c.pushPayload(r)
		case !c.pushFetch(r):
			return moved
		}
	}
	return moved
}

var opcodes = [...]ib.Opcode{
	verbs.OpSend: ib.SendOnly, verbs.OpSendImmediate: ib.SendOnlyImmediate, verbs.OpSendInvalidate: ib.SendOnlyInvalidate,
	verbs.OpWrite: ib.WriteOnly, verbs.OpWriteImmediate: ib.WriteOnlyImmediate,
	verbs.OpRead: ib.ReadRequest, verbs.OpFetchAdd: ib.FetchAdd, verbs.OpCompareSwap: ib.CompareSwap,
}

// prepare returns the message for all that remains of r.
func (c *conn) prepare(r *workq.Request) *rc.Message[part] {
	m := &c.message
	m.Opcode, m.Length, m.Described, m.Ref = opcodes[r.Op], r.Length-c.issued, 0, part{request: r, offset: c.issued}
	m.Addr, m.Key, m.Immediate, m.Operand, m.Compare = r.Remote.Addr+uint64(c.issued), r.Remote.Key, r.Immediate, r.Operand, r.Compare
	m.Solicited = r.Flags&verbs.Solicited != 0 && (r.Op < verbs.OpWrite || r.Op == verbs.OpWriteImmediate)
	m.Urgent = r.Flags&verbs.Unsignalled == 0 || c.channel != nil
	return m
}

func (c *conn) push(m *rc.Message[part]) {
	c.machine.Push(m)
	c.pushed++
}

func (c *conn) pushPayload(r *workq.Request) {
	m, n, last := c.prepare(r), r.Length, true
	switch {
	case r.Op == verbs.OpSendInvalidate:
		m.Immediate = r.Key
	case r.Flags&workq.Headed != 0:
		m.Length, m.Ref.headed = m.Length+message.HeaderSize, true
	case r.RemotePattern != nil:
		n, last = c.cutWrite(m, r)
	case r.Op == verbs.OpWriteImmediate && r.Length == 0 && c.extended:
		m.Addr = 0 // see cutWrite
	}
	if c.push(m); last {
		c.issued, c.begun = 0, false
		c.qp.Send.Issue(c.pushed)
	} else {
		c.issued, c.begun = c.issued+n, true
	}
}

// pushFetch reports whether there was room for an atomic, or the next part of a read.
func (c *conn) pushFetch(r *workq.Request) bool {
	if c.qp.Send.Fetches() >= c.qp.Attrs.MaxReads {
		return false
	}
	m := c.prepare(r)
	if r.Op == verbs.OpRead {
		most := c.machine.ReadSize()
		if most == 0 {
			return false
		}
		if m.Length = min(m.Length, most); r.RemotePattern != nil {
			c.cutRead(m, r)
		}
		c.reads++
	} else if c.reads > 0 { // or a read that has to be repeated would see the atomic's result
		return false
	}
	c.push(m)
	c.qp.Send.IssuePart(c.pushed, verbs.Remote{Addr: m.Addr, Key: m.Key}, c.issued, m.Length)
	if c.issued, c.begun = c.issued+m.Length, true; c.issued == r.Length {
		c.issued, c.begun = 0, false
	}
	return true
}

// Room implements rc.Host, as do the other exported methods of this file and the next.
func (c *conn) Room() bool { return c.out.room() }

func (c *conn) begin(p *ib.Packet, n int) (payload []byte) {
	p.PKey, p.DestQP = ib.DefaultPKey, c.peerQPN
	return c.out.open(p, n)
}

func (c *conn) Send(p *ib.Packet) {
	c.begin(p, 0)
	c.out.seal()
}

func (c *conn) SendRequest(p *ib.Packet, m *rc.Message[part], offset, n int) {
	payload, r := c.begin(p, n), m.Ref.request
	switch {
	case m.Ref.headed && offset == 0:
		message.Header{Word: m.Addr, Length: uint32(m.Length - message.HeaderSize), Kind: message.Kind(m.Immediate)}.Put(payload)
		payload = payload[message.HeaderSize:]
	case m.Ref.headed:
		offset -= message.HeaderSize
	case m.Opcode == ib.PatternWrite:
		part, _ := c.describeWrite(r, m.Ref.offset)
		payload = payload[copy(payload, part):]
	case m.Opcode == ib.PatternRead:
		part, _ := c.describeRead(r, m.Ref.offset, int(m.Operand))
		payload = payload[copy(payload, part):]
	}
	switch offset += m.Ref.offset; {
	case len(payload) == 0:
	case r == nil:
		copy(payload, c.channel.kept[offset:])
	case !c.qp.Gather(payload, r, offset):
		return
	}
	c.out.seal()
}

func (c *conn) Store(m *rc.Message[part], offset int, response *ib.Packet) {
	r, payload := m.Ref.request, response.Payload
	var old [8]byte
	if r.Op != verbs.OpRead {
		payload = binary.NativeEndian.AppendUint64(old[:0], response.Operand)
	}
	if !c.qp.Memory.Scatter(&r.List, m.Ref.offset+offset, payload) {
		c.qp.FailRequest(r, verbs.StatusLocalProtection, soft.RegionClosed)
	}
}

func (c *conn) Done(m *rc.Message[part]) {
	c.done++
	r := m.Ref.request
	if r == nil {
		c.channel.release(m)
		return
	}
	if r.Fetches() {
		if c.qp.Send.Answered(); r.Op == verbs.OpRead {
			c.reads--
		}
	}
	c.qp.Retire(c.done)
}

func (c *conn) Fail(m *rc.Message[part], status verbs.Status, reason string) {
	if m != nil && m.Ref.request != nil {
		m.Ref.request.Status = status
	}
	c.qp.Fail(status, reason)
}
