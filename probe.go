package darter

import (
	"context"
	"fmt"

	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/pattern"
)

// A Claim is a message that a probe has taken, so that no receive can get it. It counts as
// unexpected until its Recv is called, which with a nil buffer drops it. It belongs to one
// goroutine at a time.
type Claim struct {
	// Message has the whole length in Len.
	Message
	arrival *arrival
}

// Probe waits for the oldest message that m selects, and takes it without its bytes.
func (n *Node) Probe(ctx context.Context, m Match) (*Claim, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c, claimed := n.await(ctx, &n.probes, m, nil, nil)
	if c.Err != nil {
		return nil, c.Err
	}
	return &Claim{c.Message, claimed}, nil
}

// TryProbe is Probe, but doesn't wait. If no such message has arrived, it returns nil and nil.
func (n *Node) TryProbe(m Match) (*Claim, error) {
	q := n.borrowQueue()
	defer n.returnQueue(q)
	if err := q.watchSource(m.Peer); err != nil {
		return nil, err
	}
	q.domain = &n.probes
	q.sweepOnce()
	q.forgetPeers()

	var gone error // is read first, so that no last message is missed
	if n.closed() {
		gone = errNodeClosed
	} else if m.Peer != nil {
		gone = m.Peer.Err()
	}
	wish := &q.ops[0]
	wish.expect(m.Peer, m.Tag, m.Ignore)
	found := n.master.Take(&wish.Receive)
	if found == nil {
		return nil, gone
	}
	a := found.Held.(*arrival)
	p := a.peer
	p.lock()
	defer p.unlock()
	p.claim(a)
	return &Claim{Message{p, a.Tag, a.length}, a}, nil
}

// claim notes that a probe has taken an arrival.
func (p *Peer) claim(a *arrival) {
	if a.claimed = true; a.recalled {
		p.drop(a)
	}
}

// Recv stores the message in buf, as [Peer.Recv] does. It works once, unless ctx has ended
// beforehand. If the sender has cancelled the message, the error is [ErrWithdrawn].
func (c *Claim) Recv(ctx context.Context, buf []byte) (Message, error) {
	return c.RecvPattern(ctx, buf, nil)
}

var errClaimSpent = fmt.Errorf("%w: the claimed message has been received already", ErrInvalid)

// RecvPattern is Recv into what a pattern selects of buf. If the pattern is unfit, or of another size
// than the message, that stays claimed.
func (c *Claim) RecvPattern(ctx context.Context, buf []byte, into *pattern.Pattern) (Message, error) {
	a := c.arrival
	if a == nil {
		return Message{}, errClaimSpent
	}
	area, err := sink(buf, into)
	if err == nil && into != nil {
		err = layout.Match(into.Size(), a.length)
	}
	if err != nil {
		return Message{}, err
	}
	if err := ctx.Err(); err != nil {
		return Message{}, err
	}
	return c.receive(ctx, area)
}

func (c *Claim) receive(ctx context.Context, area layout.Area) (Message, error) {
	a, p := c.arrival, c.arrival.peer
	c.arrival = nil
	p.lock()
	o := p.newOp(actRecv, area.Bytes)
	o.spread(area, nil)
	p.receive(o, a)
	p.settle()
	return p.completeReceive(ctx, o)
}
