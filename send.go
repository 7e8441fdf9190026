package darter

import (
	"context"

	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/verbs"
)

// Send sends buf as one message with a tag, and returns once buf can be reused.
//
// A short message is sent at once, unless the peer has no room for it; see
// [Options.UnexpectedMessages]. A long one waits for its receive, and is kept nowhere
// on the way. If Send returns ctx's error alone, no receive gets the message.
func (p *Peer) Send(ctx context.Context, tag uint64, buf []byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	p.lock()
	if p.err == nil && !p.jammed && p.sends.empty() && p.credit.messages > 0 && p.eager(len(buf)) {
		if p.traits.CostlyFlush && p.shouldBatch() {
			if p.sendBatched(tag, buf) {
				return nil
			}
		} else if p.channel.Send(message.Tagged, tag, buf, false) {
			if p.spend(len(buf), cost(len(buf))); p.link.Tidy() {
				p.link.Unlock()
			} else {
				p.link.Release()
			}
			return nil
		}
	}
	return p.sendAndWait(ctx, tag, buf)
}

func (p *Peer) sendAndWait(ctx context.Context, tag uint64, buf []byte) error {
	defer p.leave()
	if len(buf) <= p.traits.Eager && !p.eager(len(buf)) {
		p.link.Advance() // credit may be waiting, which would spare the message a rendezvous
	}
	o := p.newOp(actSend, buf)
	o.Tag = tag
	return p.perform(ctx, o, &p.sends)
}

// perform starts a blocking call's op, and completes it.
func (p *Peer) perform(ctx context.Context, o *op, l *lane) error {
	p.start(o, l)
	p.settle()
	return p.complete(ctx, o)
}

// sendRun sends a queue's tiny messages, from first on, and returns the op that follows them.
func (p *Peer) sendRun(first *op) *op {
	if p.err != nil || p.jammed {
		return first
	}
	var last *op
	var count, bytes int
	o, channel := first, p.channel
	for room := p.credit.messages - 1; o != nil && o.action == actSend && count < room; last, o = o, o.next {
		if len(o.Buf) > freePayload || o.Area != nil || !channel.Send(message.Tagged, o.Tag, o.Buf, true) {
			break
		}
		count, bytes = count+1, bytes+len(o.Buf)
		o.markDone()
	}
	if last != nil {
		first.queue.ready.splice(first, last)
		p.credit.messages -= count
		p.stats.MessagesSent += uint64(count)
		p.stats.BytesSent += uint64(bytes)
		p.unflushed = true
	}
	return o
}

// issueSend sends o as a message of n bytes, which are all that it has or none.
func (p *Peer) issueSend(o *op, n int) verdict {
	switch {
	case p.credit.messages == 0:
		return held
	case !p.eager(n) || o.lends:
		return p.offer(o)
	case n >= p.traits.PostFrom && o.queue != nil:
		r := p.prepareChunk(verbs.OpSend, o, n, verbs.Remote{})
		if r.Kind, r.Word = message.Tagged, o.Tag; !p.post(o, nil) {
			return full
		}
	case !p.send(message.Tagged, o.Tag, p.flatten(o, 0, n)):
		return full
	}
	p.spend(n, cost(n))
	return p.conclude(o)
}
