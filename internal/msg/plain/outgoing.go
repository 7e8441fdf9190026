package plain

import (
	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/layout"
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
	posted     bool        // as opposed to sent
	bounce     []byte      // what a fetch lands in, if its bytes then go elsewhere
	copyTo     layout.Area // which is here
	registered *verbs.MR   // for this transfer alone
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
	r.LocalPattern, r.RemotePattern = nil, nil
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

const (
	longWrite = 256 << 10
	// minListedRun is the run from which a request of its own costs less than packing.
	minListedRun = 4 << 10
)

// Post implements channel.Channel.
func (c *Channel) Post(from *channel.Request) bool {
	if !c.hasRoom() {
		return false
	}
	local, size, fetches := from.Local, from.Local.Size(), from.Op != verbs.OpWrite
	piece, bytes := from.Piece, local.Bytes
	packs := local.Layout != nil && (piece.Len == 0 || !c.patterns && local.Layout.MeanRun() < minListedRun)
	if packs {
		if piece, bytes = (verbs.Piece{}), nil; size > maxPayload {
			bytes = make([]byte, size)
		}
	}
	var registered *verbs.MR
	if piece.Len == 0 && size > maxPayload {
		var options verbs.MROptions
		if fetches {
			options.Access = verbs.LocalWrite
		}
		var err error
		if registered, err = c.pd.Register(bytes, options); err != nil {
			c.End(err)
			return false
		}
		piece = registered.Slice(0, size)
	}
	r, t, buffer := c.queue(min(size, maxPayload))
	from.Fill(r)
	if t.posted, t.registered = true, registered; piece.Len > 0 {
		t.piece[0], buffer = piece, bytes
	}
	if packs || piece.Len == 0 {
		if r.LocalPattern = nil; fetches {
			t.bounce, t.copyTo = buffer, local
		} else {
			local.Gather(buffer, 0)
		}
	}
	// The peer can't see writes, and on a slow link would take a long run of them for silence.
	if !fetches && size >= longWrite {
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
		t.copyTo.Scatter(0, t.bounce)
		c.succeeded++
	}
	if t.registered != nil {
		c.fail(t.registered.Close())
	}
	*t = transfer{}
	c.retired++
	c.link.Unsettled = true
}
