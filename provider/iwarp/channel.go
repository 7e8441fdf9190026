package iwarp

import (
	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/soft/region"
	"github.com/darter-rdma/darter/internal/wire/ddp"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/internal/wire/mpa"
	"github.com/darter-rdma/darter/internal/wire/rdmap"
	"github.com/darter-rdma/darter/verbs"
)

// This file is tag offload. A message is a plain Send that starts with a message.Header.
// Its first frame is either all of it, and small, or only the header. So its place is
// known before a payload that is worth a system call of its own is read.

const (
	// maxSend is what a Send takes, and so may have to keep a copy of.
	maxSend = 512 << 10
	// maxWhole is the longest message in one frame.
	maxWhole = minDirect - ddp.UntaggedSize - message.HeaderSize - 1
)

// offload implements channel.Channel.
type offload struct {
	soft.Offload
	c *conn
	// spill holds what TCP didn't take at once of the last large Send.
	spill []byte
}

func (q *qp) Offload(inlet *channel.Inlet) (channel.Channel, error) {
	o := new(offload)
	c, err := q.QP.Offload(&o.Offload, inlet)
	if err != nil {
		return nil, err
	}
	o.c = c.(*conn)
	return o, nil
}

func (o *offload) Traits() channel.Traits {
	const maxFrames = 32 // each takes two places in the outbox
	most := min(maxSend, maxFrames*(o.c.frameSize-ddp.UntaggedSize))
	return channel.Traits{MaxSend: most, Eager: min(most, 128<<10), PostFrom: 8 << 10, CostlyFlush: true}
}

func (o *offload) Send(kind message.Kind, word uint64, payload []byte, more bool) bool {
	c := o.c
	whole := len(payload) <= min(maxWhole, c.frameSize-ddp.UntaggedSize-message.HeaderSize)
	if !o.fits(payload, whole) {
		c.wantsRoom = true
		if c.transmit(); !o.fits(payload, whole) {
			c.wantsRoom = true
			return false
		}
	}
	c.wantsRoom = false
	h := message.Header{Word: word, Length: uint32(len(payload)), Kind: kind}
	if whole {
		c.addHeader(h, payload)
	} else {
		o.sendInPlace(h, payload)
	}
	if c.promised = c.out.queued; !more {
		c.transmit()
	}
	return true
}

func (o *offload) fits(payload []byte, whole bool) bool {
	c := o.c
	if c.ended || c.muted || !c.qp.Send.Open() {
		return false
	}
	if whole {
		return c.out.hasRoom(message.HeaderSize + len(payload))
	}
	return c.out.pending() == 0
}

// addHeader appends the first frame of a message, with all of its payload or none.
func (c *conn) addHeader(m message.Header, payload []byte) {
	var h ddp.Header
	if c.begin(&h, verbs.OpSend, 0, verbs.Remote{}, 0); len(payload) == int(m.Length) {
		c.endMessage(&h)
	}
	frame := c.out.stage(mpa.FrameSize(ddp.UntaggedSize + message.HeaderSize + len(payload)))
	body := frame[mpa.LengthSize+ddp.UntaggedSize:][:message.HeaderSize+len(payload)]
	m.Put(body)
	copy(body[message.HeaderSize:], payload)
	sealFrame(frame, &h, len(body), c.out.crc)
}

// sendInPlace writes a payload from the caller's memory, and copies only what TCP
// doesn't take at once.
func (o *offload) sendInPlace(m message.Header, payload []byte) {
	c := o.c
	c.addHeader(m, nil)
	for at := 0; at < len(payload); {
		var h ddp.Header
		c.begin(&h, verbs.OpSend, 0, verbs.Remote{}, 0)
		h.Offset = uint64(message.HeaderSize + at)
		n, piece := c.share(&h, len(payload)-at), region.Loan(soft.SpareLoan, 0)
		if piece.Addr += uint64(at); at+n == len(payload) {
			c.endMessage(&h)
		}
		c.out.addInPlace(&h, payload[at:][:n], piece, fromRequest)
		at += n
	}
	loan := &c.qp.Memory.Loans[soft.SpareLoan]
	*loan = payload
	c.flush()
	if *loan = nil; c.out.pending() > 0 {
		if len(o.spill) < len(payload) {
			o.spill = make([]byte, min(2*len(payload), maxSend))
		}
		from := max(len(payload)-c.out.pending(), 0)
		copy(o.spill[from:], payload[from:])
		*loan = o.spill
	}
}

func (o *offload) Flush() {
	if !o.c.ended {
		o.c.transmit()
	}
}

func (*offload) Map(verbs.Remote, int, verbs.Access) []byte { return nil }

func (*offload) Unmap(verbs.Access) bool { return false }

func (o *offload) Heard() uint64 { return o.c.received() }

// opensMessage reports whether f is the first frame of a channel's message.
func (c *conn) opensMessage(f *frame) bool {
	return c.qp.Inlet != nil && c.sendOffset == 0 && !f.header.Tagged && carriesData(f.opcode)
}

// openMessage handles such a frame. If it returns false and the connection hasn't ended,
// the frame is left for a later pass.
func (c *conn) openMessage(f *frame, body []byte) bool {
	m, err := message.ParseHeader(body)
	if err != nil || f.opcode != rdmap.Send || f.header.Offset != 0 {
		return c.violation(rdmap.StreamCatastrophic, f)
	}
	switch payload := body[message.HeaderSize:]; {
	case f.header.Last && len(payload) == int(m.Length):
		if c.paused = !c.qp.Inlet.Deliver(m.Kind, m.Word, payload); !c.paused {
			c.receivedMSN[rdmap.QueueSend]++
		}
	case !f.header.Last && len(payload) == 0 && uint64(m.Length) <= maxMessage-message.HeaderSize:
		if c.paused = !c.qp.Inlet.Begin(m.Kind, m.Word, int(m.Length)); !c.paused {
			c.sendOffset, c.messageEnd = message.HeaderSize, message.HeaderSize+int(m.Length)
		}
	default:
		return c.violation(rdmap.StreamCatastrophic, f)
	}
	return !c.paused
}

// admitPayload checks a later frame of a channel's message.
func (c *conn) admitPayload(f *frame) bool {
	if rest := c.messageEnd - c.sendOffset; c.sendOffset == 0 || f.opcode != rdmap.Send || f.length > rest || f.header.Last && f.length < rest {
		return c.violation(rdmap.StreamCatastrophic, f)
	}
	return true
}

// payloadSink is sink for such a frame.
func (c *conn) payloadSink(limit int) []byte {
	dst := c.qp.Inlet.Sink(c.sendOffset + c.in.placed - message.HeaderSize)
	if len(dst) == 0 {
		dst = c.gathered[:] // to be dropped
	}
	return dst[:min(len(dst), limit)]
}
