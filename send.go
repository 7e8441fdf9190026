package darter

import (
	"context"
	"runtime"

	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/verbs"
)

// Send sends buf as one message with a tag, and returns once buf can be reused.
//
// A short message is sent at once, unless the peer has no room for it; see
// [Options.UnexpectedMessages]. A long one waits for its receive, and is then copied straight
// to it. If Send returns ctx's error alone, no receive gets the message.
func (p *Peer) Send(ctx context.Context, tag uint64, buf []byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if !p.link.TryLock() {
		p.link.Lock()
	}
	if p.err == nil && !p.jammed && p.sends.empty() && p.credit.messages > 0 && p.eager(len(buf)) {
		share := p.traits.CostlyFlush && p.shouldShare()
		if p.channel.Send(message.Tagged, tag, buf, share) {
			if p.spend(len(buf), cost(len(buf))); share {
				p.shareFlush()
			}
			if p.link.Tidy() {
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
		if len(o.Buf) > freePayload || !channel.Send(message.Tagged, o.Tag, o.Buf, true) {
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

func (p *Peer) issueSend(o *op, payload []byte) verdict {
	n := len(payload)
	switch {
	case p.credit.messages == 0:
		return held
	case !p.eager(n):
		return p.offer(o)
	case n >= p.traits.PostFrom && o.queue != nil:
		r := p.prepare(verbs.OpSend, payload, verbs.Remote{})
		if r.Kind, r.Word = message.Tagged, o.Tag; !p.post(o, nil) {
			return full
		}
	case !p.send(message.Tagged, o.Tag, payload):
		return full
	}
	p.spend(n, cost(n))
	return p.conclude(o)
}

// sharing lets goroutines that send in a loop share system calls. Each stages its message
// and yields, and the first to come back flushes them all. So a Send still returns only once
// its message is on its way.
type sharing struct {
	streak  int    // sends since anybody last waited
	sharers int    // messages staged in this round
	round   uint64 // flushes so far
	company progress.Habit
}

// minStreak keeps a request that awaits an answer from ever yielding.
const minStreak = 4

func (p *Peer) shouldShare() bool {
	p.streak++
	return p.sharers > 0 || p.streak > minStreak && p.company.ShouldSpin()
}

func (p *Peer) shareFlush() {
	round := p.round
	p.sharers++
	p.link.Unlock()
	runtime.Gosched()
	p.link.Lock()
	if p.round != round {
		return
	}
	if p.sharers > 1 {
		p.company.Won()
	} else {
		p.company.Lost()
	}
	p.round, p.sharers = round+1, 0
	p.channel.Flush()
}
