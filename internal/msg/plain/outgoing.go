package plain

import (
	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/verbs"
)

// outgoing is a ring of transfers, each with the buffer of the same index.
type outgoing struct {
	requests                 [Depth]verbs.SendRequest
	transfers                [Depth]transfer
	queued, started, retired uint64
	succeeded                uint64 // of those that were posted
	credits                  int    // receives that the peer has posted
}

type transfer struct {
	piece      [1]verbs.Piece
	posted     bool      // as opposed to sent
	copyTo     []byte    // where the buffer's contents go afterwards
	registered *verbs.MR // for this transfer alone
}

func (c *Channel) hasRoom() bool {
	return c.err == nil && c.failed == nil && c.queued-c.retired < Depth
}

// queue adds a transfer of the first n bytes of its buffer.
func (c *Channel) queue(n int) (*verbs.SendRequest, *transfer, []byte) {
	i := int(c.queued % Depth)
	c.queued++
	r, t := &c.requests[i], &c.transfers[i]
	r.ID, r.Op, r.Flags, r.Local, t.piece[0] = uint64(i), verbs.OpSend, 0, t.piece[:], c.buffers.Slice(i*bufferSize, n)
	return r, t, c.buffer(i)[:n]
}

// Send implements channel.Channel.
func (c *Channel) Send(kind message.Kind, word uint64, payload []byte, more bool) bool {
	// The last credit is kept for giving credits back, or both ends could run out.
	if c.credits <= 1 || !c.hasRoom() {
		return false
	}
	if c.queueMessage(kind, word, payload); !more {
		c.Flush()
	}
	return true
}

func (c *Channel) queueMessage(kind message.Kind, word uint64, payload []byte) {
	_, _, buffer := c.queue(message.HeaderSize + len(payload))
	message.Header{Word: word, Length: uint32(len(payload)), Kind: kind, Receives: uint16(c.owed)}.Put(buffer)
	copy(buffer[message.HeaderSize:], payload)
	c.credits, c.owed = c.credits-1, 0
}

const longWrite = 256 << 10

// Post implements channel.Channel.
func (c *Channel) Post(from *channel.Request) bool {
	if !c.hasRoom() {
		return false
	}
	piece, fetches := from.Piece, from.Op != verbs.OpWrite
	var registered *verbs.MR
	if piece.Len == 0 && len(from.Buf) > maxPayload {
		var options verbs.MROptions
		if fetches {
			options.Access = verbs.LocalWrite
		}
		var err error
		if registered, err = c.pd.Register(from.Buf, options); err != nil {
			c.End(err)
			return false
		}
		piece = registered.Slice(0, len(from.Buf))
	}
	r, t, buffer := c.queue(min(len(from.Buf), maxPayload))
	from.Fill(r)
	switch t.posted, t.registered = true, registered; {
	case piece.Len > 0:
		t.piece[0] = piece
	case fetches:
		t.copyTo = from.Buf
	default:
		copy(buffer, from.Buf)
	}
	// The peer can't see writes, and on a slow link would take a long run of them for silence.
	if !fetches && len(from.Buf) >= longWrite {
		c.Send(message.OnlyReceives, 0, nil, true)
	}
	return true
}

// Flush implements channel.Channel.
func (c *Channel) Flush() {
	for c.started < c.queued && c.err == nil {
		run := c.requests[c.started%Depth:]
		n, err := c.qp.PostSend(run[:min(uint64(len(run)), c.queued-c.started)])
		if c.started += uint64(n); err != nil {
			c.fail(err)
			return
		}
	}
}

// retire ends the oldest transfer.
func (c *Channel) retire(succeeded bool) {
	i := int(c.retired % Depth)
	t := &c.transfers[i]
	if succeeded && t.posted {
		copy(t.copyTo, c.buffer(i))
		c.succeeded++
	}
	if t.registered != nil {
		c.fail(t.registered.Close())
	}
	*t = transfer{}
	c.retired++
	c.link.Unsettled = true
}
