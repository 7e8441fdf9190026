package darter

import (
	"context"
	"errors"
	"fmt"

	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/msg/loan"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/verbs"
)

// This file implements package loan. A loan is an offer that its receiver reads by itself, whatever
// the channel, and answers only once it has read the parts too. So it is matched, cancelled and ended
// with its connection like any long message.

func init() {
	loan.OfPeer = func(p *Peer) loan.Lender { return (*lender)(p) }
	loan.OfClaim = func(c *Claim) loan.Borrower { return &borrower{claim: c} }
	loan.NodeOf = func(p *Peer) *Node { return p.node }
}

type lender Peer

func (l *lender) Lend(ctx context.Context, tag uint64, parts [][]byte, head func([]verbs.Remote) []byte) (err error) {
	p := (*Peer)(l)
	if len(parts) > loan.MaxParts {
		return fmt.Errorf("%w: a loan has at most %d parts", ErrLimit, loan.MaxParts)
	}
	if err := p.node.begin(&p.node.lenders); err != nil {
		return err
	}
	defer p.node.lenders.Done()

	// Closing a region waits for every link of the device, so the op can't do it.
	exposed, places := make([]*verbs.MR, 0, len(parts)+1), make([]verbs.Remote, len(parts))
	defer func() {
		if failed := closeAll(exposed); failed != nil {
			err = errors.Join(err, failed)
		}
	}()
	expose := func(b []byte) (verbs.Remote, error) {
		mr, err := p.conn.Transport.PD.Register(b, verbs.MROptions{Access: verbs.RemoteRead})
		if err != nil {
			return verbs.Remote{}, err
		}
		exposed = append(exposed, mr)
		return mr.Remote(0), nil
	}
	for i, part := range parts {
		if places[i], err = expose(part); err != nil {
			return err
		}
	}
	buf := head(places)
	at, err := expose(buf)
	if err != nil {
		return err
	}
	return p.lend(ctx, tag, buf, at)
}

func (p *Peer) lend(ctx context.Context, tag uint64, head []byte, at verbs.Remote) error {
	if err := p.enter(ctx); err != nil {
		return err
	}
	defer p.leave()
	o := p.newOp(actSend, head)
	o.Tag, o.remote, o.lends = tag, at, true
	err := p.perform(ctx, o, &p.sends)
	o.lends = false
	return err
}

// verdictOn returns the outcome of a send whose offer has had that kind of answer.
func (p *Peer) verdictOn(o *op, answer message.Kind) error {
	if o.lends && answer != message.Borrowed {
		return p.errorf(ErrDeclined, "it refused the value, gave up reading it, or took it with an ordinary receive")
	}
	return nil
}

type borrower struct {
	claim *Claim
	// While open, the offer awaits its answer, and its sender can't recall it.
	open   bool
	serial uint64
	lane   lane
}

func (b *borrower) Head(ctx context.Context, buf []byte) error {
	if a := b.claim.arrival; a == nil {
		return errClaimSpent
	} else if !a.lent { // it is taken even if ctx has just ended, since its sender may count on that
		_, err := b.claim.receive(ctx, layout.Area{Bytes: buf})
		return err
	}
	from, err := b.take()
	if err != nil {
		return err
	}
	return b.Read(ctx, []loan.Part{{From: from, To: buf}})
}

// take opens the loan, and returns where its head is.
func (b *borrower) take() (verbs.Remote, error) {
	a, p := b.claim.arrival, b.claim.arrival.peer
	b.claim.arrival = nil
	p.link.Lock()
	defer p.link.Release()
	defer a.Discard()
	if a.dropped {
		return verbs.Remote{}, p.withdrawn()
	}
	p.unhold(1, 0)
	delete(p.offered, a.serial)
	p.stats.MessagesReceived++
	p.stats.BytesReceived += uint64(a.length)
	b.open, b.serial = true, a.serial
	return a.remote, nil
}

func (b *borrower) Read(ctx context.Context, parts []loan.Part) error {
	p := b.claim.Peer
	if !b.open {
		return p.errorf(ErrProtocol, "its message names memory that it hasn't lent")
	}
	if err := p.enter(ctx); err != nil {
		return err
	}
	defer p.leave()
	o := p.newOp(actBorrow, nil)
	o.parts = parts
	err := p.perform(ctx, o, &b.lane)
	o.parts = nil
	return err
}

func (p *Peer) issueBorrow(o *op) verdict {
	for ; len(o.parts) > 0; o.parts, o.offset = o.parts[1:], 0 {
		part := &o.parts[0]
		sys.Release64(&o.address, max(sys.Address(part.To), noAddress))
		for o.offset < len(part.To) {
			chunk := part.To[o.offset:min(o.offset+chunkSize, len(part.To))]
			if p.prepare(verbs.OpRead, chunk, part.From.At(o.offset)); !p.post(o, nil) {
				return full
			}
			o.offset += len(chunk)
		}
	}
	return p.conclude(o)
}

func (b *borrower) Return(satisfied bool) {
	// Neither error matters to a caller that has no use for the message.
	if a := b.claim.arrival; a != nil && a.lent {
		_, _ = b.take()
	} else if a != nil {
		_, _ = b.claim.Recv(context.Background(), nil)
	}
	if !b.open {
		return
	}
	answer := message.Control{Kind: message.Taken, Word: b.serial}
	if b.open = false; satisfied {
		answer.Kind = message.Borrowed
	}
	p := b.claim.Peer
	p.link.Lock()
	defer p.link.Release()
	p.notify(&answer)
}
