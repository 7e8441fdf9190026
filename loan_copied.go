package darter

import (
	"context"
	"slices"

	"github.com/darter-rdma/darter/internal/msg/loan"
	"github.com/darter-rdma/darter/internal/wire/message"
)

// This file moves a loan that its sender couldn't register, or whose keys a move to another transport would void.
// The borrower asks for the head and then the parts, in their order and a chunk at a time, so that either
// end can give up in between. The bytes come as those of an accepted offer do.

// A copiedLoan is the sender's side. It belongs to the owner of the link.
type copiedLoan struct {
	rest [][]byte // that hasn't been asked for
	// pushes has more than one op under way if a request has overtaken the transport's acknowledgement of the
	// chunk before it. The request can't wait for that, since bytes go in the order of asking.
	pushes []*op
	early  *message.Control // the last answer, if it has done so
}

// busy reports whether a chunk is still being read from the lender's memory. The loan may be nil.
func (l *copiedLoan) busy() bool {
	return l != nil && slices.ContainsFunc(l.pushes, func(o *op) bool { return !o.done() })
}

// sending reports whether the peer can't have the last chunk yet. The loan may be nil.
func (l *copiedLoan) sending() bool {
	return l != nil && slices.ContainsFunc(l.pushes, func(o *op) bool { return !o.done() && !o.issued })
}

func (l *copiedLoan) newPush() *op {
	if i := slices.IndexFunc(l.pushes, (*op).done); i >= 0 {
		return l.pushes[i]
	}
	l.pushes = append(l.pushes, &op{chunk: true})
	return l.pushes[len(l.pushes)-1]
}

// putOff keeps the last answer until the chunks are done, and reports whether a sound peer could have sent it.
func (l *copiedLoan) putOff(c *message.Control) bool {
	if !l.busy() || l.sending() || l.early != nil || c.Kind == message.Accept {
		return false
	}
	l.early = new(*c)
	return true
}

// chunkDone takes up the answer that was put off, if it was for this chunk.
func (p *Peer) chunkDone(push *op) {
	if o := p.offers[push.serial]; o != nil && o.copied.early != nil && !o.copied.busy() {
		p.takeAnswer(o.copied.early)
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
		push := l.newPush()
		push.begin(actPush, p, l.rest[0][:n])
		push.serial, l.rest[0] = o.serial, l.rest[0][n:]
		p.enqueue(push, &p.bulk)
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
