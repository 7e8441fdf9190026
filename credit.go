package darter

import (
	"math/bits"

	"github.com/darter-rdma/darter/internal/msg/handshake"
	"github.com/darter-rdma/darter/internal/wire/message"
)

// This file bounds what a peer can make this end keep. A sender spends room on each
// message, and gets it back in batches once receives have taken them.

// A room is an amount of space for unexpected messages. A stream uses only bytes.
type room struct{ messages, bytes int }

type credits struct {
	credit room // what this end may still send
	held   room // what is kept for it now
	freed  room // what is to be given back
}

// An allowance is what the peer is promised, and how much of that is given back at once.
type allowance struct{ budget, batch room }

// streamWindow is how much a stream holds for its reader.
const streamWindow = 3 << 20

func (n *Node) budget(service handshake.Service) room {
	if service == handshake.Stream {
		return room{bytes: streamWindow}
	}
	return room{n.options.UnexpectedMessages, n.options.UnexpectedBytes}
}

func (r room) batch() room { return room{max(r.messages/4, 1), max(r.bytes/4, 1)} }

// granted returns what a sender starts with, so that it has r however much waits to be
// given back.
func (r room) granted() room {
	batch := r.batch()
	return room{r.messages + batch.messages - 1, r.bytes + batch.bytes - 1}
}

// freePayload is the longest message that costs no bytes.
const freePayload = 64

// cost returns the bytes that an eager message of length n takes.
func cost(n int) int {
	if n <= freePayload {
		return 0
	}
	return 1 << bits.Len(uint(n-1))
}

// eager reports whether a message of length n goes at once, given room for a message.
func (p *Peer) eager(n int) bool { return n <= p.traits.Eager && cost(n) <= p.credit.bytes }

// spend accounts for a message of length n, of which bytes went with it.
func (p *Peer) spend(n, bytes int) {
	p.stats.MessagesSent++
	p.stats.BytesSent += uint64(n)
	p.credit.bytes -= bytes
	if p.credit.messages--; p.credit.messages == 0 {
		p.stats.Stalls++
	}
}

// hold accounts for something that is kept, unless the peer had no room for it.
func (p *Peer) hold(messages, bytes int) bool {
	granted := p.budget.granted()
	if messages > granted.messages-p.held.messages || bytes > granted.bytes-p.held.bytes {
		return p.violate("more than it was given room for")
	}
	p.held.messages += messages
	p.held.bytes += bytes
	return true
}

// unhold is free for what was held.
func (p *Peer) unhold(messages, bytes int) {
	p.held.messages -= messages
	p.held.bytes -= bytes
	p.free(messages, bytes)
}

func (p *Peer) free(messages, bytes int) {
	p.freed.messages += messages
	if p.freed.bytes += bytes; p.freed.messages >= p.batch.messages || p.freed.bytes >= p.batch.bytes {
		p.giveBack()
	}
}

func (p *Peer) giveBack() {
	p.notify(&message.Control{Kind: message.Credit, Word: uint64(p.freed.messages), Length: uint64(p.freed.bytes)})
	p.freed = room{}
}

func (p *Peer) takeCredit(c *message.Control) {
	terms := &p.terms
	if c.Word > uint64(int(terms.Messages)-p.credit.messages) || c.Length > uint64(int(terms.Bytes)-p.credit.bytes) {
		p.violate("credit for what it never got")
		return
	}
	p.credit.messages += int(c.Word)
	p.credit.bytes += int(c.Length)
	p.link.Unsettled = true
}
