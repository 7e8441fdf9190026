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
	// maxEager is where the round trip that it saves stops mattering; docs/performance.md has
	// the figures.
	maxEager = 128 << 10
	// maxWhole is the longest message in one frame.
	maxWhole = minDirect - ddp.UntaggedSize - message.HeaderSize - 1
)

// offload implements channel.Channel.
type offload struct {
	soft.Offload
	c        *conn
	maxWhole int
	write    verbs.SendRequest // what every short write is, but for its target
	// spill holds what TCP didn't take at once of the last large Send.
	spill []byte
}

func (q *qp) Offload(inlet *channel.Inlet) (channel.Channel, error) {
	o := &offload{write: verbs.SendRequest{Op: verbs.OpWrite, Flags: verbs.Unsignalled}}
	c, err := q.QP.Offload(&o.Offload, inlet)
	if err != nil {
		return nil, err
	}
	o.c = c.(*conn)
	o.maxWhole = min(maxWhole, o.c.frameSize-ddp.UntaggedSize-message.HeaderSize)
	return o, nil
}

func (o *offload) Traits() channel.Traits {
	const maxFrames = 32 // each takes two places in the outbox
	most := min(maxSend, maxFrames*(o.c.frameSize-ddp.UntaggedSize))
	return channel.Traits{MaxSend: most, Eager: min(most, maxEager), PostFrom: 8 << 10, CostlyFlush: true}
}

func (o *offload) Send(kind message.Kind, word uint64, payload []byte, more bool) bool {
	c := o.c
	whole := len(payload) <= o.maxWhole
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
		c.addWhole(h, payload)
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

// wholeHead is what comes before the payload in the frame of a whole message.
const wholeHead = mpa.LengthSize + ddp.UntaggedSize + message.HeaderSize

// addWhole appends a message in one frame.
func (c *conn) addWhole(m message.Header, payload []byte) {
	end := wholeHead + len(payload)
	frame := c.out.stage(mpa.FrameSize(end - mpa.LengthSize))
	head := (*[wholeHead]byte)(frame)
	c.sentMSN[rdmap.QueueSend]++
	mpa.PutLength(head[:], end-mpa.LengthSize)
	ddp.PutWhole((*[ddp.UntaggedSize]byte)(head[mpa.LengthSize:]), rdmap.Send.Control(), c.sentMSN[rdmap.QueueSend])
	m.Put(head[mpa.LengthSize+ddp.UntaggedSize:])
	copy(frame[wholeHead:], payload)
	sealFrame(frame, end, c.out.crc)
}

// addHeader appends the first frame of a message that has more.
func (c *conn) addHeader(m message.Header) {
	var h ddp.Header
	var payload [message.HeaderSize]byte
	c.begin(&h, verbs.OpSend, 0, verbs.Remote{}, 0)
	m.Put(payload[:])
	c.out.add(&h, payload[:])
}

// sendInPlace writes a payload from the caller's memory, and copies only what TCP
// doesn't take at once.
func (o *offload) sendInPlace(m message.Header, payload []byte) {
	c := o.c
	c.addHeader(m)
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

// Post frames a short write at once, if nothing is queued ahead of it.
func (o *offload) Post(r *channel.Request) bool {
	if r.Op == verbs.OpWrite && !r.Fence && r.Local.Layout == nil && r.RemotePattern == nil && !o.c.ended {
		if o.write.Remote = r.Remote; o.c.addAtOnce(&o.write, r.Local.Bytes) {
			o.Posted()
			return true
		}
	}
	return o.Offload.Post(r)
}

func (o *offload) Flush() {
	if !o.c.ended {
		o.c.transmit()
	}
}

func (*offload) Map(verbs.Remote, int, verbs.Access) []byte { return nil }

func (*offload) Unmap(verbs.Access) bool { return false }

func (o *offload) Heard() uint64 { return o.c.received() }

// takeWhole handles the messages at the start of the buffer that are one sound frame each, and
// reports whether there were any. It may pause.
func (c *conn) takeWhole() (moved bool) {
	in, inlet := &c.in, c.qp.Inlet
	for !in.active && c.sendOffset == 0 && in.end-in.start >= wholeHead {
		b := in.buffer[in.start:in.end]
		end := mpa.LengthSize + mpa.Length(b)
		size := mpa.FrameSize(end - mpa.LengthSize)
		m, _ := message.ParseHeader(b[mpa.LengthSize+ddp.UntaggedSize:]) // it is long enough
		if size > len(b) || int64(m.Length) != int64(end-wholeHead) ||
			!ddp.IsWhole((*[ddp.UntaggedSize]byte)(b[mpa.LengthSize:]), rdmap.Send.Control(), c.receivedMSN[rdmap.QueueSend]+1) ||
			c.out.crc && !mpa.CheckTrailer(b[end:size], mpa.UpdateCRC(0, b[:end])) {
			break
		}
		if c.paused = !inlet.Deliver(m.Kind, m.Word, b[wholeHead:end]); c.paused {
			break
		}
		c.receivedMSN[rdmap.QueueSend]++
		in.start, in.bulk, moved = in.start+size, max(in.bulk-1, 0), true
	}
	return moved
}

// opensMessage reports whether f is the first frame of a channel's message.
func (c *conn) opensMessage(f *frame) bool {
	return c.qp.Inlet != nil && c.sendOffset == 0 && !f.header.Tagged && carriesData(f.opcode)
}

// openMessage handles such a frame, which takeWhole has left. It may pause.
func (c *conn) openMessage(f *frame, body []byte) bool {
	m, err := message.ParseHeader(body)
	if err != nil || len(body) != message.HeaderSize || f.opcode != rdmap.Send || f.header.Offset != 0 || f.header.Last ||
		uint64(m.Length) > maxMessage-message.HeaderSize {
		return c.violation(rdmap.StreamCatastrophic, f)
	}
	if c.paused = !c.qp.Inlet.Begin(m.Kind, m.Word, int(m.Length)); !c.paused {
		c.sendOffset, c.messageEnd = message.HeaderSize, message.HeaderSize+int(m.Length)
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
