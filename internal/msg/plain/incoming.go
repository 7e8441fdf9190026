package plain

import (
	"cmp"

	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/verbs"
)

// incoming is the completion queue's side of a channel.
type incoming struct {
	completions [32]verbs.Completion
	polled      []verbs.Completion // those yet to be handled
	armed       bool
	failed      error // what ends the channel once the queue is empty
	heard       uint64
	// hearsReads is set on a stream transport, where a Pong may wait behind the responses to
	// reads. Elsewhere those can come from a peer whose process is frozen.
	hearsReads bool

	receives [Depth]verbs.RecvRequest
	pieces   [Depth]verbs.Piece
	emptied  int // how many of receives are to be posted
	owed     int // receives posted that the peer doesn't know of
}

var errMalformed = &verbs.QPError{Status: verbs.StatusBadResponse, Reason: "the peer sent a malformed message"}

// handle reports false if the completion is to be left for a later pass, or the channel has ended.
func (c *Channel) handle(done *verbs.Completion) bool {
	succeeded := done.Status == verbs.StatusSuccess
	if !succeeded {
		c.fail(cmp.Or(c.qp.Err(), verbs.ErrDisconnected))
	}
	if done.ID < Depth {
		if c.retired < c.started { // or else it is the handshake's last send, flushed
			c.retire(succeeded)
		}
		if c.hearsReads && succeeded && done.Op == verbs.OpRead {
			c.heard++
		}
		return true
	}
	if !succeeded {
		return true
	}
	b := c.buffer(int(done.ID))[:min(done.Len, bufferSize)]
	h, err := message.ParseHeader(b)
	if err != nil || done.Op != verbs.OpRecv || int64(h.Length) != int64(len(b)-message.HeaderSize) || c.credits+int(h.Receives) > Depth {
		c.End(cmp.Or[error](c.failed, errMalformed)) // at once, or what follows would be delivered behind a hole
		return false
	}
	if h.Kind != message.OnlyReceives && !c.inlet.Deliver(h.Kind, h.Word, b[message.HeaderSize:]) {
		return false
	}
	if c.credits += int(h.Receives); h.Receives > 0 {
		c.link.Unsettled = true
	}
	c.heard++
	c.repost(int(done.ID))
	return true
}

func (c *Channel) repost(buffer int) {
	i := c.emptied
	c.pieces[i] = c.buffers.Slice(buffer*bufferSize, bufferSize)
	c.receives[i] = verbs.RecvRequest{ID: uint64(buffer), Local: c.pieces[i : i+1]}
	c.emptied++
}

func (c *Channel) postReceives() error {
	if c.emptied == 0 {
		return nil
	}
	n, err := c.qp.PostRecv(c.receives[:c.emptied])
	c.emptied, c.owed = 0, c.owed+n
	return err
}
