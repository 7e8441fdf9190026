package reliable

import (
	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/rc"
	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/verbs"
)

// This file is tag offload. A message is a plain SEND that starts with a message.Header, so its first
// packet says where the rest goes.

const (
	// keptSize is the room for copies of the messages that may have to be sent again.
	keptSize = 512 << 10
	maxSend  = 128 << 10
)

// offload implements channel.Channel.
type offload struct {
	soft.Offload
	c *Conn

	kept       []byte // a ring
	head, tail int    // positions in it, which don't wrap
	wantsRoom  bool
	refusedAt  uint64 // messages done at that time
	assembler  Assembler
}

// Offload is channel.Offloader for a queue pair whose soft.Conn embeds a Conn.
func Offload(qp *soft.QP, inlet *channel.Inlet) (channel.Channel, error) {
	o := &offload{kept: make([]byte, keptSize)}
	c, err := qp.Offload(&o.Offload, inlet)
	if err != nil {
		return nil, err
	}
	o.c = c.(interface{ embedded() *Conn }).embedded()
	o.c.channel = o
	return o, nil
}

func (c *Conn) embedded() *Conn { return c }

func (*offload) Traits() channel.Traits {
	return channel.Traits{MaxSend: maxSend, Eager: maxSend, PostFrom: 8 << 10, CostlyFlush: true}
}

func (o *offload) Send(kind message.Kind, word uint64, payload []byte, more bool) bool {
	c := o.c
	if !c.Ended && !c.QP.Send.Open() {
		c.issue()
	}
	start := o.head
	if rest := keptSize - start%keptSize; len(payload) > rest {
		start += rest
	}
	if c.Ended || c.QP.Send.Next() != nil || c.QP.Send.Len() > c.QP.Send.InFlight() || c.Machine.Full() || start+len(payload)-o.tail > keptSize {
		o.wantsRoom, o.refusedAt = true, c.done
		o.Flush()
		return false
	}
	o.head = start + copy(o.kept[start%keptSize:], payload)
	m := &c.message
	m.Opcode, m.Length, m.Solicited, m.Urgent = ib.SendOnly, message.HeaderSize+len(payload), false, false
	m.Immediate, m.Addr, m.Operand, m.Ref = uint32(kind), word, uint64(o.head), Part{offset: start % keptSize, headed: true}
	c.push(m)
	if c.QP.Watch(); !more {
		c.Start()
	}
	return true
}

// release frees the copy of a message that is done. Where that ends is kept in its Operand.
func (o *offload) release(m *rc.Message[Part]) {
	if o.tail = int(m.Operand); o.c.Machine.Outstanding() == 0 {
		o.head, o.tail = 0, 0 // which keeps light traffic in the cache
		o.c.QP.Link.Unsettled = true
	}
}

// offerRoom tells the client, if it was refused, that things have changed.
func (o *offload) offerRoom() {
	if o.wantsRoom && o.c.done != o.refusedAt {
		o.wantsRoom, o.c.QP.Link.Unsettled = false, true
	}
}

func (o *offload) Flush() {
	if !o.c.Ended {
		o.c.Start()
	}
}

func (o *offload) Status() (succeeded uint64, idle bool, err error) {
	succeeded, idle, err = o.Offload.Status()
	return succeeded, idle && (o.c.Ended || o.c.Machine.Outstanding() == 0), err
}

func (*offload) Map(verbs.Remote, int, verbs.Access) []byte { return nil }

func (*offload) Unmap(verbs.Access) bool { return false }

func (o *offload) Heard() uint64 { return o.c.Received }

// An Assembler follows the messages that come in on one connection. Its zero value is ready.
type Assembler struct {
	length int // of the one under way, with its header
}

// Deliver is that of rc.Host, for a packet of a message.
func (a *Assembler) Deliver(inlet *channel.Inlet, p *ib.Packet, in *rc.Incoming) *rc.Refusal {
	payload, offset := p.Payload, in.Offset-message.HeaderSize
	var h message.Header
	if p.Opcode.First() {
		var err error
		if h, err = message.ParseHeader(payload); err != nil || uint64(h.Length) > soft.MaxMessage-message.HeaderSize {
			return Malformed("a message without a header")
		}
		a.length, payload, offset = message.HeaderSize+int(h.Length), payload[message.HeaderSize:], 0
	}
	switch end := in.Offset + len(p.Payload); {
	case end > a.length || p.Opcode.Last() != (end == a.length) || p.Opcode.HasImmediate() || p.Opcode.Invalidates():
		return Malformed("a message that isn't as its header says")
	case p.Opcode == ib.SendOnly:
		if !inlet.Deliver(h.Kind, h.Word, payload) {
			return rc.Later
		}
		return nil
	case p.Opcode.First() && !inlet.Begin(h.Kind, h.Word, int(h.Length)):
		return rc.Later
	}
	if inlet.Store(offset, payload); p.Opcode.Last() {
		inlet.Finish()
	}
	return nil
}
