package darter

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/darter-rdma/darter/internal/soft/progress"
)

// This file is how a blocking call on a peer waits. It polls the link itself for a while,
// and then sleeps and leaves the link to the background.

// grace is how long a transfer that has started gets to end, once nobody wants it.
const grace = 2 * time.Second

type waiting struct {
	awaited  *op    // whose goroutine is making the present pass
	visitor  *Queue // likewise
	spinning bool   // one goroutine polls, and so the others needn't
	// woken counts the goroutines that are about to come back from sleep. The last of them
	// polls or hands the link back for all.
	woken int
	habit progress.Habit

	spare *op   // for blocking calls
	made  []*op // all of those
}

// An interrupter is the part of a context that ends a wait.
type interrupter interface {
	Done() <-chan struct{}
	Err() error
}

func (p *Peer) newOp(action action, buf []byte) *op {
	o := p.spare
	if o == nil {
		o = &op{wake: make(chan struct{}, 1)}
		o.Waiter, p.made = o, append(p.made, o)
	}
	p.spare = o.next
	o.begin(action, p, buf)
	return o
}

// complete sees a blocking call's op to its end, and returns its error. The caller may read
// the op's results until it calls leave.
func (p *Peer) complete(ctx context.Context, o *op) error {
	if !o.done() {
		p.wait(ctx, o)
	}
	if !o.done() {
		p.giveUp(o, ctx.Err())
	}
	return p.recycle(o)
}

func (p *Peer) recycle(o *op) (err error) {
	err, o.err, o.Buf, o.next, p.spare = o.err, nil, nil, p.spare, o
	return err
}

// leave lets go of the link after a wait.
func (p *Peer) leave() {
	switch {
	case p.watched() && p.woken == 0:
		p.link.LeaveSleepers()
	case p.link.Tidy():
		p.link.Unlock()
	default:
		p.link.Release()
	}
}

// watched reports whether anybody sleeps until the peer has news. It needs no link.
func (p *Peer) watched() bool {
	return p.sleepers.Load()|p.node.sleepers.Load() != 0 || p.roaming != nil && p.neighbourSleeps()
}

func (p *Peer) neighbourSleeps() bool { return p.shared() && p.roaming.hub.watched() }

// countSleepers needs no link.
func (p *Peer) countSleepers(change int32) {
	if p.sleepers.Add(change); p.roaming != nil {
		p.roaming.hub.sleepers.Add(change)
	}
}

// wait returns when o is done or stop has ended. It lets go of the link meanwhile.
func (p *Peer) wait(stop interrupter, o *op) {
	switch p.stopBatching(); {
	case p.woken > 0 && !p.wantsOnlyRoom(o):
	case p.spinning || !p.habit.ShouldSpin():
		if p.awaited = o; p.spinning {
			p.link.Claim()
		}
		p.link.Advance()
		p.awaited, p.inlet.Sated = nil, false
	default:
		p.spin(stop, o)
	}
	if !o.done() {
		p.park(stop, o)
	}
}

// wantsOnlyRoom reports whether o is a short message. Its goroutine keeps the processor while it
// waits. Otherwise all senders would soon be queued, and would each sleep for every message.
func (p *Peer) wantsOnlyRoom(o *op) bool {
	return o.action == actSend && o.Len <= p.traits.Eager && !o.lends
}

// mayLinger reports whether wait would do nothing but spin.
func (p *Peer) mayLinger() bool {
	p.streak = 0
	return p.staged|p.woken == 0 && !p.spinning && p.habit.Keen()
}

func (p *Peer) beginLinger(o *op) {
	p.link.Claim()
	p.awaited, p.inlet.Polled, p.link.Outlet.Queued = o, &p.inlet.Own, false
}

func (p *Peer) endLinger() { p.awaited, p.inlet.Polled, p.inlet.Sated = nil, nil, false }

func (p *Peer) spin(stop interrupter, o *op) {
	p.spinning = true
	for s, more := (progress.Spin{}), true; more && !o.done(); {
		link, tuning := p.link, p.link.Tuning()
		p.beginLinger(o)
		moved := link.Linger()
		if p.endLinger(); o.done() {
			break
		}
		woke := link.Outlet.Queued && !p.wantsOnlyRoom(o)
		if link.Unlock(); woke {
			runtime.Gosched()
		}
		if s.Note(tuning.PollsPerLinger, moved, tuning.PollsPerClock) {
			if more = !s.Expired(&p.habit); !more {
				p.habit.Lost()
			}
			more = more && stop.Err() == nil
		}
		p.lock()
	}
	if p.spinning = false; o.done() {
		p.habit.Won()
	}
}

func (p *Peer) park(stop interrupter, o *op) {
	o.parked = true
	p.countSleepers(+1)
	if p.woken > 0 {
		p.link.Release()
	} else {
		p.link.Unclaim()
	}
	signalled := true
	if done := stop.Done(); done == nil {
		<-o.wake
	} else {
		select {
		case <-o.wake:
		case <-done:
			signalled = false
		}
	}
	p.countSleepers(-1)
	if p.lock(); o.parked {
		o.parked = false
		return
	}
	if p.woken--; !signalled {
		<-o.wake
	}
}

// giveUp ends an op whose caller has stopped waiting, at the cost of the connection if
// there is no other way to get its buffer back.
func (p *Peer) giveUp(o *op, why error) {
	if o.action != actRecv || !p.node.master.Cancel(&p.inlet.Own, &o.Receive) {
		p.cancel(o, why)
	} else {
		o.Abandon(why)
	}
	if p.settle(); o.done() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	if p.wait(ctx, o); !o.done() {
		if p.end(errStuck); o.err != nil {
			o.err = fmt.Errorf("%w (%w)", why, p.err)
		}
	}
}

var errStuck = fmt.Errorf("%w: a transfer that was cancelled didn't end within %v", ErrTimeout, grace)

// cancel stops what can be stopped of an op that isn't a posted receive.
func (p *Peer) cancel(o *op, why error) {
	switch {
	case o.done() || o.action == actPush || o.action >= actRecv: // both ends count on the message
	case o.action == actSend && p.offers[o.serial] == o:
		p.recall(o, why)
	case p.unqueue(o):
		p.abort(o, why)
	}
}
