package darter

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/darter-rdma/darter/internal/wire/message"
)

// This file ends connections: at the program's wish, for a fault, or for silence.

// Close ends the connection and every operation on it, and drops the peer's messages that
// no receive has taken.
//
// Whatever was reported as sent is still delivered, so call Close before the program exits.
// It waits while the peer takes bytes. If that stalls, it gives up within a few seconds with
// [ErrTimeout], and the peer is closed all the same.
func (p *Peer) Close() (err error) {
	p.closeOnce.Do(func() {
		last, failed, undelivered := p.drainAndEnd()
		// The loss of what a failed connection still held is no news.
		if closing := last.close(); !failed {
			err = cmp.Or(undelivered, closing)
		}
		if err != nil {
			err = fmt.Errorf("close peer %v: %w", p, err)
		}
		p.node.dismiss(p)
	})
	return err
}

// closesAtOnce reports whether Close has nothing to wait for. It takes the link itself.
func (p *Peer) closesAtOnce() bool {
	p.peek()
	defer p.link.Unlock()
	if p.engaged != nil {
		return false
	}
	_, idle, _ := p.roaming.line.Status()
	return idle
}

// drainAndEnd returns what is left to close, and whether that had failed already. It takes the link itself.
func (p *Peer) drainAndEnd() (last attachment, failed bool, undelivered error) {
	p.lock()
	defer p.unlock()
	if failed = p.ended; !failed {
		p.err = fmt.Errorf("%w: peer %v", ErrClosed, p)
		p.abortLanes(p.err, everyLane)
		undelivered = p.drain()
		p.end(nil)
	}
	p.node.master.Discard(&p.source)
	return p.attachment, failed, undelivered
}

// drain waits for the requests under way. A message that was reported as sent may lie
// behind one.
func (p *Peer) drain() error {
	o := p.newOp(actDrain, nil)
	p.draining = o
	p.settle()
	for before := -1; !o.done(); {
		left := p.posted.Len() + len(p.notices)
		if before >= 0 && left >= before {
			break
		}
		before = left
		ctx, cancel := context.WithTimeout(context.Background(), grace)
		p.wait(ctx, o)
		cancel()
	}
	if _, idle, _ := p.channel.Status(); !o.done() && (!idle || p.paused()) {
		return fmt.Errorf("%w: it has taken nothing for %v, so the last messages may be lost", ErrTimeout, grace)
	}
	return nil
}

// violate has the connection ended for the peer's fault, once the present pass is over. It
// returns false, for the convenience of Begin.
func (p *Peer) violate(what string) bool {
	if p.fault == nil {
		p.fault, p.link.Unsettled = fmt.Errorf("%w: it sent %s", ErrProtocol, what), true
	}
	return false
}

// end ends the channel, and then every operation. The cause is nil for Close.
func (p *Peer) end(cause error) {
	if p.ended {
		return
	}
	if p.ended = true; p.err == nil {
		p.err = p.lost(cause)
	}
	if p.channel.End(cause); p.timer != nil {
		p.timer.Stop()
	}
	if p.roaming != nil {
		p.stopRoaming()
	}

	succeeded, _, _ := p.channel.Status()
	p.retire(succeeded)
	for p.posted.Len() > 0 {
		o := p.posted.At(0).op
		o.err = p.err
		p.retireOldest()
	}
	p.abortLanes(p.err, everyLane)
	p.abortIncoming()
	p.abortRendezvous()
	p.abortAll(&p.askedAtomics, p.err)
	p.node.master.End(&p.source, p.err)
	if p.stream != nil {
		p.stream.wakeReader()
	}
	p.finishDraining()
	p.node.grants.forget(p)
	for _, given := range p.revoking {
		close(given)
	}
	p.revoking, p.notices, p.keys, p.recent = nil, nil, nil, &noKey
	if p.endGreeting(); p.done != nil {
		close(p.done)
	}
}

func (p *Peer) finishDraining() {
	if o := p.draining; o != nil {
		p.draining = nil
		p.finish(o)
	}
}

// A keepAlive finds a silent peer. It counts its own ticks instead of reading the clock, so
// that a process that was frozen itself doesn't blame the peer.
type keepAlive struct {
	timer  *time.Timer // nil on the shared transport, which finds such a peer itself
	heard  uint64
	silent int  // ticks
	ponged bool // a Pong has come since the last
}

const (
	ticksPerTimeout = 8
	ticksToPing     = 2
)

func (p *Peer) startKeepAlive() {
	p.timer = time.AfterFunc(p.node.options.Timeout/ticksPerTimeout, p.tick)
}

// tick takes the link itself.
func (p *Peer) tick() {
	p.lock()
	defer p.unlock()
	if p.link.Advance(); p.ended || p.timer == nil {
		return
	}
	if p.stream != nil {
		p.stream.ring.Shrink()
	}
	if p.plain != nil && p.channel.Heard() == p.heard {
		p.plain.Examine()
	}
	timeout := p.node.options.Timeout
	p.silent++
	heard := p.channel.Heard()
	if p.paused() { // the peer may have said its last word here, and only takes what is left
		heard += p.succeeded
	}
	switch {
	case heard != p.heard:
		// A peer that is sending can't get a Ping through a slow link, so it is told unasked.
		if p.heard, p.silent = heard, 0; !p.ponged && p.ready {
			p.notify(&message.Control{Kind: message.Pong})
		}
	case p.silent == ticksToPing && p.ready:
		p.notify(&message.Control{Kind: message.Ping})
	case p.silent == ticksPerTimeout-1: // the silence began up to a tick earlier
		p.end(fmt.Errorf("%w: it was silent for %v; its process may be stopped, its host down, or the path may drop large packets", ErrTimeout, timeout))
		return
	}
	p.ponged = false
	p.timer.Reset(timeout / ticksPerTimeout)
}
