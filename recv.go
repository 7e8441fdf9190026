package darter

import (
	"context"
	"fmt"

	"github.com/darter-rdma/darter/internal/match"
	"github.com/darter-rdma/darter/pattern"
)

// A Match selects messages. The zero value selects those with the tag 0, from any peer. It is a plain value.
type Match struct {
	// Peer is the sender, or nil for any. A receive that names a peer fails once its connection
	// has ended and no message of its own is left to match.
	Peer *Peer
	// Tag is what a message's tag must equal, but for the bits that are set in Ignore.
	// So an Ignore of math.MaxUint64 selects every tag.
	Tag, Ignore uint64
}

// A Message describes one that has been received. It is a plain value.
type Message struct {
	// Peer is the sender.
	Peer *Peer
	// Tag is the sender's tag, with all its bits.
	Tag uint64
	// Len is the number of bytes that were stored. A [TruncatedError] has the length of a longer message.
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
	p.lock()
	o, own := p.newOp(actRecv, buf), &p.inlet.Own
	if o.expect(p, tag, ignore); !own.TryPost(&o.Receive) {
		p.postToMaster(o)
	} else if p.mayLinger() { // the first turn of a spin, spelled out for the lowest latency
		p.beginLinger(o)
		p.link.Linger()
		if p.endLinger(); o.done() && o.err == nil {
			tag, length := o.Tag, o.Len
			o.Buf, o.next, p.spare = nil, p.spare, o
			p.leave()
			return Message{p, tag, length}, nil
		}
	}
	return p.completeReceive(ctx, o)
}

// postToMaster posts a blocking call's receive.
func (p *Peer) postToMaster(o *op) {
	if found, ok := p.node.master.Post(&p.inlet.Own, &o.Receive); found != nil {
		p.receive(o, found.Held.(*arrival))
		// Left to the background, the link would keep this caller behind for ever.
		if p.settle(); p.link.Claim() {
			p.link.Advance()
		}
	} else if !ok {
		o.Abandon(p.refusal())
	}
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
//
// A receive from any peer outlives peers, unless one is lost with the bytes of the message that it
// has matched. The error is then [ErrDisconnected], and the Message has that Peer.
func (n *Node) Recv(ctx context.Context, m Match, buf []byte) (Message, error) {
	if m.Peer != nil && m.Peer.node == n {
		return m.Peer.recv(ctx, m.Tag, m.Ignore, buf)
	}
	return n.recv(ctx, m, buf, nil)
}

func (n *Node) recv(ctx context.Context, m Match, buf []byte, into *pattern.Pattern) (Message, error) {
	if err := ctx.Err(); err != nil {
		return Message{}, err
	}
	c, _ := n.await(ctx, &n.receives, m, buf, into)
	if c.Err != nil && !truncated(c.Err) {
		return Message{Peer: c.Peer}, c.Err
	}
	return c.Message, c.Err
}

// await carries out a receive in one of the node's domains, on a queue of its own.
func (n *Node) await(ctx context.Context, domain *match.Domain, m Match, buf []byte, into *pattern.Pattern) (_ Completion, claimed *arrival) {
	q := n.borrowQueue()
	defer n.returnQueue(q)
	if err := q.RecvPattern(0, m, buf, into); err != nil {
		return Completion{Err: err}, nil
	}
	o := &q.ops[0]
	if q.domain = domain; domain == &n.probes {
		o.action = actProbe
	}
	if q.Submit(); !q.await(ctx) {
		if q.cancel(o, ctx.Err()); !q.hasReady() && !q.drain() && o.err != nil {
			o.err = fmt.Errorf("%w (%w)", ctx.Err(), o.err)
		}
	}
	claimed, o.claimed = o.claimed, nil
	var out [1]Completion
	q.harvest(out[:])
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

// returnQueue has the queue forget its peer, which may be closed long before the queue is used again.
func (n *Node) returnQueue(q *Queue) {
	if q.ops[0].peer, q.ops[0].From = nil, nil; q.source != nil {
		q.source = nil
		q.forgetPeers()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.spare = append(n.spare, q)
}
