package reliable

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
	message      rc.Message[Part]
}

// A Part is the bytes of a message.
type Part struct {
	request *workq.Request // nil for a channel's message that it keeps itself
	offset  int            // in either
	// headed means that a message.Header comes first, with the kind in Immediate and the word in Addr.
	headed bool
}

// Post implements soft.Conn.
func (c *Conn) Post(requests []verbs.SendRequest) (posted int) {
	for posted < len(requests) && c.QP.Send.Post(&requests[posted]) {
		posted++
	}
	c.Start()
	return posted
}

// issue pushes queued requests, until one has to wait.
func (c *Conn) issue() (moved bool) {
	c.unfinished = false
	for steps := 0; !c.Ended && !c.Machine.Full(); steps, moved = steps+1, true {
		r := c.QP.Send.Next()
		if r == nil || !c.begun && !c.QP.Admit(r) {
			break
		}
		if c.unfinished = steps == rc.MaxMessages; c.unfinished {
			break
		}
		switch {
		case r.Op >= verbs.OpBind:
			c.QP.RunLocal(r)
		case !r.Fetches():
			c.pushPayload(r)
		case !c.pushFetch(r):
			return moved
		}
	}
	return moved
}

// Opcodes has the opcode of each operation's message. It is only read.
var Opcodes = [...]ib.Opcode{
	verbs.OpSend: ib.SendOnly, verbs.OpSendImmediate: ib.SendOnlyImmediate, verbs.OpSendInvalidate: ib.SendOnlyInvalidate,
	verbs.OpWrite: ib.WriteOnly, verbs.OpWriteImmediate: ib.WriteOnlyImmediate,
	verbs.OpRead: ib.ReadRequest, verbs.OpFetchAdd: ib.FetchAdd, verbs.OpCompareSwap: ib.CompareSwap,
}

// prepare returns the message for all that remains of r.
func (c *Conn) prepare(r *workq.Request) *rc.Message[Part] {
	m := &c.message
	m.Opcode, m.Length, m.Described, m.Ref = Opcodes[r.Op], r.Length-c.issued, 0, Part{request: r, offset: c.issued}
	m.Addr, m.Key, m.Immediate, m.Operand, m.Compare = r.Remote.Addr+uint64(c.issued), r.Remote.Key, r.Immediate, r.Operand, r.Compare
	m.Solicited = r.Flags&verbs.Solicited != 0 && (r.Op < verbs.OpWrite || r.Op == verbs.OpWriteImmediate)
	m.Urgent = r.Flags&verbs.Unsignalled == 0 || c.channel != nil
	return m
}

func (c *Conn) push(m *rc.Message[Part]) {
	c.Machine.Push(m)
	c.pushed++
}

func (c *Conn) pushPayload(r *workq.Request) {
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
		c.QP.Send.Issue(c.pushed)
	} else {
		c.issued, c.begun = c.issued+n, true
	}
}

// pushFetch reports whether there was room for an atomic, or the next part of a read.
func (c *Conn) pushFetch(r *workq.Request) bool {
	if c.QP.Send.Fetches() >= c.QP.Attrs.MaxReads {
		return false
	}
	m := c.prepare(r)
	if r.Op == verbs.OpRead {
		most := c.Machine.ReadSize()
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
	c.QP.Send.IssuePart(c.pushed, verbs.Remote{Addr: m.Addr, Key: m.Key}, c.issued, m.Length)
	if c.issued, c.begun = c.issued+m.Length, true; c.issued == r.Length {
		c.issued, c.begun = 0, false
	}
	return true
}

// A host is a connection as its machine sees it.
type host Conn

func (c *host) Room() bool { return c.carrier.Room() }

func (c *host) Send(p *ib.Packet) {
	c.carrier.Open(p, 0)
	c.carrier.Seal(true)
}

func (c *host) SendRequest(p *ib.Packet, m *rc.Message[Part], offset, n int) {
	payload, r := c.carrier.Open(p, n), m.Ref.request
	switch {
	case m.Ref.headed && offset == 0:
		message.Header{Word: m.Addr, Length: uint32(m.Length - message.HeaderSize), Kind: message.Kind(m.Immediate)}.Put(payload)
		payload = payload[message.HeaderSize:]
	case m.Ref.headed:
		offset -= message.HeaderSize
	case m.Opcode == ib.PatternWrite:
		part, _ := c.describer.Write(r.RemotePattern, m.Ref.offset)
		payload = payload[copy(payload, part):]
	case m.Opcode == ib.PatternRead:
		part, _ := c.describer.Read(r.RemotePattern, m.Ref.offset, int(m.Operand))
		payload = payload[copy(payload, part):]
	}
	switch offset += m.Ref.offset; {
	case len(payload) == 0:
	case r == nil:
		copy(payload, c.channel.kept[offset:])
	case len(r.Inline) > 0:
		copy(payload, r.Inline[offset:])
	case !c.QP.Memory.Gather(payload, &r.List, offset):
		c.carrier.Seal(false)
		c.QP.FailRequest(r, verbs.StatusLocalProtection, soft.RegionClosed)
		return
	}
	c.carrier.Seal(true)
}

func (c *host) Store(m *rc.Message[Part], offset int, response *ib.Packet) {
	r, payload := m.Ref.request, response.Payload
	var old [8]byte
	if r.Op != verbs.OpRead {
		payload = binary.NativeEndian.AppendUint64(old[:0], response.Operand)
	}
	if !c.QP.Memory.Scatter(&r.List, m.Ref.offset+offset, payload) {
		c.QP.FailRequest(r, verbs.StatusLocalProtection, soft.RegionClosed)
	}
}

func (c *host) Done(m *rc.Message[Part]) {
	c.done++
	r := m.Ref.request
	if r == nil {
		c.channel.release(m)
		return
	}
	if r.Fetches() {
		if c.QP.Send.Answered(); r.Op == verbs.OpRead {
			c.reads--
		}
	}
	c.QP.Retire(c.done)
}

func (c *host) Fail(m *rc.Message[Part], status verbs.Status, reason string) {
	if m != nil && m.Ref.request != nil {
		m.Ref.request.Status = status
	}
	c.QP.Fail(status, reason)
}
