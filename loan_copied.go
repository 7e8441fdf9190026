package darter

import (
	"context"

	"github.com/darter-rdma/darter/internal/msg/loan"
	"github.com/darter-rdma/darter/internal/wire/message"
)

// This file moves a loan that its sender couldn't register, or whose keys a move to another transport would void.
// The borrower asks for the head and then the parts, in their order and a chunk at a time, so that either
// end can give up in between. The bytes come as those of an accepted offer do.

// A copiedLoan is the sender's side. It belongs to the owner of the link.
type copiedLoan struct {
	rest [][]byte // that hasn't been asked for
	push op       // of the last chunk
	// early is an answer that has overtaken the transport's acknowledgement of that chunk.
	early *message.Control
}

// busy reports whether a chunk is still being read from the lender's memory. The loan may be nil.
func (l *copiedLoan) busy() bool { return l != nil && !l.push.done() }

// putOff keeps an answer until the last chunk is done, and reports whether a sound peer could have sent it.
func (l *copiedLoan) putOff(c *message.Control) bool {
	if !l.busy() || !l.push.issued || l.early != nil {
		return false
	}
	l.early = new(*c)
	return true
}

// chunkDone takes up the answer that was put off for a chunk, if there is one.
func (p *Peer) chunkDone(push *op) {
	if o := p.offers[push.serial]; o != nil && o.copied.early != nil {
		c := o.copied.early
		o.copied.early = nil
		p.takeAnswer(c)
	}
}

// pushChunk answers a request for n more bytes of o's loan.
func (p *Peer) pushChunk(o *op, n uint64) {
	l := o.copied
	for l != nil && len(l.rest) > 0 && len(l.rest[0]) == 0 {
		l.rest = l.rest[1:]
	}
	if l == nil || len(l.rest) == 0 || n > uint64(len(l.rest[0])) {
		p.violate("a request for bytes that weren't lent")
		return
	}
	if p.err == nil {
		l.push.begin(actPush, p, l.rest[0][:n])
		l.push.serial, l.push.chunk, l.rest[0] = o.serial, true, l.rest[0][n:]
		p.enqueue(&l.push, &p.bulk)
	}
}

// askForParts fills the parts, unless the loan is recalled first.
func (p *Peer) askForParts(ctx context.Context, b *borrower, parts []loan.Part) error {
	for _, part := range parts {
		for to := part.To; len(to) > 0 && !b.recalled; {
			if p.err != nil {
				return p.err
			}
			if err := ctx.Err(); err != nil {
				return err
			}
			o := p.newOp(actPull, to[:min(len(to), chunkSize)])
			o.serial, to = b.serial, to[o.Len:]
			p.notify(&message.Control{Kind: message.Accept, Word: o.serial, Length: message.NextChunk | uint64(o.Len)})
			p.accepted.push(o)
			p.settle()
			if err := p.complete(ctx, o); err != nil {
				return err
			}
		}
	}
	return nil
}
