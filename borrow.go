package darter

import (
	"context"

	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/msg/loan"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/verbs"
)

// A borrower implements loan.Borrower.
type borrower struct {
	claim  *Claim
	lent   bool
	copied bool // the loan can't be read, but is asked for
	hold   *hold

	// The rest belongs to the owner of the peer's link. While the peer lists the borrower, the offer
	// awaits its answer.
	serial   uint64
	lane     lane
	parts    []loan.Part // that are still to be asked for
	reading  bool
	recalled bool // by the sender
	complete bool // the parts are in, and a recall comes too late
}

func (b *borrower) Head(ctx context.Context, buf []byte) error {
	switch a := b.claim.arrival; {
	case a == nil:
		return errClaimSpent
	case !a.lent: // it is taken even if ctx has just ended, since its sender may count on that
		_, err := b.claim.receive(ctx, layout.Area{Bytes: buf})
		return err
	}
	return b.read(ctx, []loan.Part{{From: b.open(), To: buf}}, false)
}

// open takes the claimed offer, and returns where its head is.
func (b *borrower) open() verbs.Remote {
	a, p := b.claim.arrival, b.claim.arrival.peer
	b.claim.arrival, b.lent, b.copied = nil, true, !a.readable
	p.lock()
	defer p.unlock()
	defer a.Discard()
	if b.serial, b.recalled = a.serial, a.dropped; a.dropped {
		return verbs.Remote{}
	}
	p.unhold(1, 0)
	delete(p.offered, a.serial)
	if p.borrowers == nil {
		p.borrowers = make(map[uint64]*borrower)
	}
	p.borrowers[a.serial] = b
	p.stats.MessagesReceived++
	p.stats.BytesReceived += uint64(a.length)
	return a.remote
}

func (b *borrower) Hold(memory [][]byte) (err error) {
	b.hold, err = b.claim.Peer.node.hold(memory)
	return err
}

func (b *borrower) Read(ctx context.Context, parts []loan.Part) error {
	if !b.lent {
		return b.claim.Peer.errorf(ErrProtocol, "its message names memory that it hasn't lent")
	}
	return b.read(ctx, parts, true)
}

func (b *borrower) read(ctx context.Context, parts []loan.Part, last bool) (err error) {
	p := b.claim.Peer
	if err := p.enter(ctx); err != nil {
		return err
	}
	defer p.leave()
	if b.reading = true; b.copied {
		err = p.askForParts(ctx, b, parts)
	} else {
		o := p.newOp(actBorrow, nil)
		o.borrower, b.parts = b, parts
		err = p.perform(ctx, o, &b.lane)
		o.borrower, b.parts = nil, nil
	}
	if b.reading = false; b.recalled {
		p.answerLoan(b, message.Dropped)
		return p.withdrawn()
	}
	b.complete = last && err == nil
	return err
}

func (p *Peer) issueBorrow(o *op) verdict {
	for b := o.borrower; len(b.parts) > 0 && !b.recalled; b.parts, o.offset = b.parts[1:], 0 {
		for part := &b.parts[0]; o.offset < len(part.To); {
			chunk := part.To[o.offset:min(o.offset+chunkSize, len(part.To))]
			if p.prepare(verbs.OpRead, chunk, part.From.At(o.offset)); !p.post(o, nil) {
				return full
			}
			o.offset += len(chunk)
		}
	}
	return p.conclude(o)
}

// recallLoan ends a loan as soon as no read is under way, whatever the borrower's program is doing.
func (p *Peer) recallLoan(b *borrower) {
	if b.recalled = !b.complete; b.recalled && !b.reading {
		p.answerLoan(b, message.Dropped)
	}
}

func (p *Peer) answerLoan(b *borrower, answer message.Kind) {
	if p.borrowers[b.serial] == b {
		delete(p.borrowers, b.serial)
		p.notify(&message.Control{Kind: answer, Word: b.serial})
	}
}

func (b *borrower) Return(satisfied bool) {
	p := b.claim.Peer
	if b.hold != nil {
		defer p.node.letGo(b.hold)
	}
	if a := b.claim.arrival; a != nil && a.lent {
		b.open()
	} else if a != nil {
		_, _ = b.claim.Recv(context.Background(), nil) // a caller that has no use for it has none for the error
	}
	if !b.lent {
		return
	}
	answer := message.Taken
	if satisfied {
		answer = message.Borrowed
	}
	p.lock()
	defer p.unlock()
	if satisfied || p.err == nil && !p.node.closed() {
		p.answerLoan(b, answer)
	} else { // the sender is about to learn the real cause
		delete(p.borrowers, b.serial)
	}
}
