package plain

import (
	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/verbs"
)

// outgoing is a ring of transfers.
type outgoing struct {
	requests                 [Depth]verbs.SendRequest
	transfers                [Depth]transfer
	queued, started, retired uint64
	succeeded                uint64 // of those that were posted
	credits                  int    // receives that the peer has posted
	maxInline                int
	gathers                  bool // a send can have two pieces
	pool                     pool
	copier
}

type transfer struct {
	pieces     [2]verbs.Piece // the second is a payload that follows its header from a region
	posted     bool           // it is the last of a request, as opposed to a message
	pooled     uint64         // the pool's position behind its bytes, if it has any there
	bounce     []byte         // what a fetch lands in, if its bytes then go elsewhere
	copyTo     layout.Area    // which is here
	copyAt     int            // and so far in
	registered *verbs.MR      // for this transfer alone
}

func (c *Channel) hasRoom() bool {
	return c.err == nil && c.failed == nil && c.queued-c.retired < Depth
}

// queue adds a transfer of a piece, for which there must be room.
func (c *Channel) queue(piece verbs.Piece) (*verbs.SendRequest, *transfer) {
	i := c.queued % Depth
	c.queued++
	r, t := &c.requests[i], &c.transfers[i]
	r.ID, r.Op, r.Flags, r.Local, r.Inline, t.pieces[0] = i, verbs.OpSend, 0, t.pieces[:1], nil, piece
	r.LocalPattern, r.RemotePattern = nil, nil
	return r, t
}

// queuePooled adds a transfer of n bytes of the pool, and returns nil if there is no room.
func (c *Channel) queuePooled(n int) (*verbs.SendRequest, *transfer, []byte) {
	if !c.hasRoom() {
		return nil, nil, nil
	}
	offset, ok := c.pool.take(n)
	if !ok {
		return nil, nil, nil
	}
	r, t := c.queue(c.buffers.Slice(offset, n))
	t.pooled = c.pool.taken
	return r, t, c.buffers.Bytes()[offset:][:n]
}

// Send implements channel.Channel.
func (c *Channel) Send(kind message.Kind, word uint64, payload []byte, more bool) bool {
	// The last credit is kept for giving credits back, or both ends could run out.
	if c.credits <= 1 || c.copying || !c.queueMessage(kind, word, payload) {
		return false
	}
	if !more {
		c.Flush()
	}
	return true
}

// queueMessage reports whether there was room.
func (c *Channel) queueMessage(kind message.Kind, word uint64, payload []byte) bool {
	r, _, buffer := c.queuePooled(message.HeaderSize + len(payload))
	if r == nil {
		return false
	}
	message.Header{Word: word, Length: uint32(len(payload)), Kind: kind, Receives: uint16(c.owed)}.Put(buffer)
	copy(buffer[message.HeaderSize:], payload)
	if len(buffer) <= c.maxInline {
		r.Local, r.Inline = nil, buffer
	}
	c.credits, c.owed = c.credits-1, 0
	return true
}

const (
	longWrite = 256 << 10
	// minListedRun is the run from which a request of its own costs less than packing.
	minListedRun = 4 << 10
)

// Post implements channel.Channel.
func (c *Channel) Post(from *channel.Request) bool {
	if c.copying || !c.hasRoom() {
		return false
	}
	if from.Op == verbs.OpSend {
		return c.postMessage(from)
	}
	piece, registered := c.pieceFor(from)
	if piece.Len == 0 {
		c.startCopying(from)
		return true
	}
	r, t := c.queue(piece)
	from.Fill(r)
	t.posted, t.registered = true, registered
	c.showLife(from)
	return true
}

// postMessage is Post for a send, which has no pattern and fits a buffer. Only its header is copied,
// if the device can take the rest from a region.
func (c *Channel) postMessage(from *channel.Request) bool {
	if c.credits <= 1 {
		return false
	}
	if from.Piece.Len == 0 || !c.gathers {
		if !c.queueMessage(from.Kind, from.Word, from.Local.Bytes) {
			return false
		}
		c.transfers[(c.queued-1)%Depth].posted = true
		return true
	}
	r, t, header := c.queuePooled(message.HeaderSize)
	if r == nil {
		return false
	}
	message.Header{Word: from.Word, Length: uint32(from.Piece.Len), Kind: from.Kind, Receives: uint16(c.owed)}.Put(header)
	r.Local, t.pieces[1], t.posted = t.pieces[:], from.Piece, true
	c.credits, c.owed = c.credits-1, 0
	return true
}

// pieceFor returns how the device reaches a request's own memory, or nothing if that is to be copied.
func (c *Channel) pieceFor(from *channel.Request) (_ verbs.Piece, registered *verbs.MR) {
	switch local := from.Local; {
	case local.Layout != nil && !c.domain.can.Patterns && local.Layout.MeanRun() < minListedRun:
		return verbs.Piece{}, nil
	case local.Layout != nil || from.Piece.Len > 0 || len(local.Bytes) <= maxPayload:
		return from.Piece, nil
	}
	access := verbs.LocalWrite
	if from.Op == verbs.OpWrite {
		access = 0
	}
	if registered = c.domain.Register(from.Local.Bytes, access); registered == nil {
		return verbs.Piece{}, nil
	}
	return registered.Slice(0, len(from.Local.Bytes)), registered
}

// showLife follows a long write with a message. The peer can't see writes, and on a slow link would
// take a long run of them for silence.
func (c *Channel) showLife(after *channel.Request) {
	if after.Op == verbs.OpWrite && after.Local.Size() >= longWrite && c.credits > 1 {
		c.queueMessage(message.OnlyReceives, 0, nil)
	}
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
	if succeeded && len(t.bounce) > 0 {
		t.copyTo.Scatter(t.copyAt, t.bounce)
	}
	if succeeded && t.posted {
		c.succeeded++
	}
	if c.pool.free(t.pooled); t.registered != nil {
		c.fail(t.registered.Close())
	}
	*t = transfer{}
	c.retired++
	c.link.Unsettled = true
}
