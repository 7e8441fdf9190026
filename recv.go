package darter

import (
	"context"
	"fmt"
)

// A Match selects messages. It is a plain value.
type Match struct {
	// Peer is the sender, or nil for any. A receive that names a peer ends when that does.
	Peer *Peer
	// Tag is what a message's tag must equal, but for the bits that are set in Ignore.
	Tag, Ignore uint64
}

// A Message describes one that has been received. It is a plain value.
type Message struct {
	// Peer is the sender.
	Peer *Peer
	// Tag is the sender's tag, with all its bits.
	Tag uint64
	// Len is the number of bytes.
	Len int
}

// Recv waits for the peer's oldest message with a tag, and stores it in buf.
//
// If the message is longer, buf is filled, and the error is a [*TruncatedError]. If Recv
// returns ctx's error alone, it has taken no message.
func (p *Peer) Recv(ctx context.Context, tag uint64, buf []byte) (Message, error) {
	return p.recv(ctx, tag, 0, buf)
}

func (p *Peer) recv(ctx context.Context, tag, ignore uint64, buf []byte) (Message, error) {
	if err := ctx.Err(); err != nil {
		return Message{}, err
	}
	if !p.link.TryLock() {
		p.link.Lock()
	}
	o, own := p.newOp(actRecv, buf), &p.inlet.Source.Own
	if o.expect(p, tag, ignore); !own.TryPost(&o.Receive) {
		if found, ok := p.node.master.Post(own, &o.Receive); found != nil {
			p.link.Claim() // or the background would keep this caller behind for ever
			p.receive(o, found.Held.(*arrival))
			p.settle()
		} else if !ok {
			o.Abandon(p.refusal())
		}
	}
	return p.completeReceive(ctx, o)
}

// refusal returns why a receive can't be posted.
func (p *Peer) refusal() error {
	if p.err != nil {
		return p.err
	}
	return errNodeClosed
}

func (p *Peer) completeReceive(ctx context.Context, o *op) (Message, error) {
	err := p.complete(ctx, o)
	tag, length := o.Tag, o.Len
	p.leave()
	if err != nil {
		return outcome(p, tag, length, err)
	}
	return Message{p, tag, length}, nil
}

// outcome returns what a blocking receive does. Only a truncated message is still described.
func outcome(p *Peer, tag uint64, length int, err error) (Message, error) {
	if err != nil && !truncated(err) {
		return Message{}, err
	}
	return Message{p, tag, length}, err
}

func truncated(err error) bool {
	_, is := err.(*TruncatedError) //nolint:errorlint // it is never wrapped
	return is
}

// Recv is [Peer.Recv] for the oldest message that m selects.
func (n *Node) Recv(ctx context.Context, m Match, buf []byte) (Message, error) {
	if m.Peer != nil && m.Peer.node == n {
		return m.Peer.recv(ctx, m.Tag, m.Ignore, buf)
	}
	c, _ := n.await(ctx, actRecv, m, buf)
	return outcome(c.Peer, c.Tag, c.Len, c.Err)
}

// await carries out a receive or a probe on a queue of its own.
func (n *Node) await(ctx context.Context, action action, m Match, buf []byte) (c Completion, claimed *arrival) {
	if c.Err = ctx.Err(); c.Err != nil {
		return c, nil
	}
	q := n.borrowQueue()
	defer n.returnQueue(q)
	if q.domain = &n.receives; action == actProbe {
		q.domain = &n.probes
	}
	if c.Err = q.stageReceive(0, action, m, buf); c.Err != nil {
		return c, nil
	}
	o, stuck := &q.ops[0], false
	if q.Submit(); !q.await(ctx) {
		q.cancel(o, ctx.Err())
		stuck = !q.drain()
	}
	claimed, o.claimed = o.claimed, nil
	var out [1]Completion
	if q.harvest(out[:]); stuck && out[0].Err != nil {
		out[0].Err = fmt.Errorf("%w (%w)", ctx.Err(), out[0].Err)
	}
	return out[0], claimed
}

func (n *Node) borrowQueue() (q *Queue) {
	n.mu.Lock()
	if last := len(n.spare) - 1; last >= 0 {
		q, n.spare = n.spare[last], n.spare[:last]
	}
	n.mu.Unlock()
	if q == nil {
		q = n.newQueue(1)
	}
	return q
}

func (n *Node) returnQueue(q *Queue) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.spare = append(n.spare, q)
}

// A Claim is a message that a probe has taken, so that no receive can get it. It counts as
// unexpected until its Recv is called. It belongs to one goroutine at a time.
type Claim struct {
	// Message has the true length.
	Message
	arrival *arrival
}

// Probe waits for the oldest message that m selects, and takes it without its bytes.
func (n *Node) Probe(ctx context.Context, m Match) (*Claim, error) {
	c, claimed := n.await(ctx, actProbe, m, nil)
	if c.Err != nil {
		return nil, c.Err
	}
	return &Claim{c.Message, claimed}, nil
}

// TryProbe is Probe, but doesn't wait. If no such message has arrived, it returns nil and nil.
func (n *Node) TryProbe(m Match) (*Claim, error) {
	q := n.borrowQueue()
	defer n.returnQueue(q)
	q.domain = &n.probes
	if err := q.stageReceive(0, actProbe, m, nil); err != nil {
		return nil, err
	}
	o := &q.ops[0]
	q.Submit()
	if q.sweepOnce(); !q.hasReady() {
		q.cancel(o, errNoMessage)
		q.drain()
	}
	claimed := o.claimed
	var out [1]Completion
	o.claimed = nil
	switch q.harvest(out[:]); {
	case claimed != nil:
		return &Claim{out[0].Message, claimed}, nil
	case out[0].Err == errNoMessage: //nolint:errorlint // it is never wrapped
		return nil, nil
	}
	return nil, out[0].Err
}

var errNoMessage = fmt.Errorf("%w: no message", ErrCanceled)

// Recv stores the message in buf, as [Peer.Recv] does. It works once, unless ctx has ended
// beforehand. If the sender has cancelled the message, the error is [ErrWithdrawn].
func (c *Claim) Recv(ctx context.Context, buf []byte) (Message, error) {
	a := c.arrival
	if a == nil {
		return Message{}, fmt.Errorf("%w: the claimed message has been received already", ErrInvalid)
	}
	if err := ctx.Err(); err != nil {
		return Message{}, err
	}
	p := a.peer
	c.arrival = nil
	p.link.Lock()
	o := p.newOp(actRecv, buf)
	p.receive(o, a)
	p.settle()
	return p.completeReceive(ctx, o)
}
