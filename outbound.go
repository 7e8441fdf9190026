package darter

import (
	"fmt"
	"slices"

	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/soft/workq"
	"github.com/darter-rdma/darter/internal/wire/message"
)

// This file takes turns on the channel. An op that can't be issued at once waits in a lane,
// and holds up only those whose order depends on it.

const (
	// chunkSize is the most that one request moves, and maxInFlight the most that all do.
	// They keep a long transfer from holding up the rest, and let it be cancelled quickly.
	chunkSize   = 1 << 20
	maxInFlight = 4 << 20
)

type outbound struct {
	// The lanes of blocking sends, of blocking accesses, and of rendezvous transfers. Each
	// queue has another.
	sends, accesses, bulk lane
	lanes                 []*lane // those with ops, in turn
	spareLanes            []*lane
	notices               []message.Control // go before any lane

	jammed    bool   // the channel has refused what has the next turn
	unflushed bool   // it holds something back
	turns     uint64 // how often it has taken something

	posted    workq.Ring[posted]
	requests  uint64 // posted in all
	succeeded uint64
	inFlight  int // bytes
	request   channel.Request
	encoded   [message.MaxControl]byte
	receipt   [1]byte  // where reads of the peer's landmark go
	packed    []byte   // a patterned message, on its way to the channel
	windows   *windows // nil until a patterned op takes several requests
	batching
}

// A verdict is the outcome of an attempt to issue an op.
type verdict uint8

const (
	issued verdict = iota // it needs its lane no more
	held                  // it waits for the peer; other lanes may go on
	full                  // the channel has no room
)

func (p *Peer) issue(o *op) verdict {
	switch o.action {
	case actSend:
		return p.issueSend(o, o.size())
	case actNotify:
		return p.issueSend(o, 0)
	case actBorrow:
		return p.issueBorrow(o)
	case actPush, actPull:
		return p.issueBulk(o)
	case actFlush:
		return p.issueFlush(o)
	case actWrite, actCloseWrite:
		return p.issueWrite(o)
	default:
		return p.issueAccess(o)
	}
}

// start issues an op, or adds it to its lane. The caller settles afterwards.
func (p *Peer) start(o *op, l *lane) {
	if p.err != nil {
		p.abort(o, p.err)
	} else if !l.empty() || p.jammed || p.issue(o) != issued {
		p.enqueue(o, l)
	}
}

func (p *Peer) enqueue(o *op, l *lane) {
	if l.empty() {
		p.lanes = append(p.lanes, l)
	}
	l.push(o)
	p.link.Unsettled = true
}

// settle does whatever the last pass or call has made possible.
func (p *Peer) settle() {
	if p.link.Unsettled = false; !p.reap() {
		return
	}
	if p.jammed || len(p.notices)+len(p.lanes) > 0 {
		p.pump()
	}
	if p.roaming != nil && !p.roaming.Steady() {
		p.roam()
	}
	if p.draining != nil && p.needsReceipt && len(p.notices) == 0 && !p.paused() {
		p.needsReceipt = !p.postReceipt(p.draining)
	}
	if p.unflushed {
		p.unflushed = false
		if p.channel.Flush(); p.link.Unsettled && !p.reap() {
			return
		}
	}
	if p.draining != nil && !p.needsReceipt && len(p.notices) == 0 && !p.paused() {
		if _, idle, _ := p.channel.Status(); idle {
			p.finishDraining()
		}
	}
}

// reap retires what has succeeded, and reports whether the connection lives.
func (p *Peer) reap() bool {
	if p.ended {
		return false
	}
	succeeded, _, err := p.channel.Status()
	if p.retire(succeeded); p.fault != nil {
		p.end(p.fault)
	} else if err != nil {
		p.end(err)
	}
	return !p.ended
}

// pump issues what waits, until the channel is full. A lane that has had a turn then goes
// to the back, and one that has had none stays where it is.
func (p *Peer) pump() {
	sent := 0
	for sent < len(p.notices) && !p.muted() && p.sendControl(&p.notices[sent]) {
		sent++
	}
	p.notices = p.notices[:copy(p.notices, p.notices[sent:])]
	p.jammed = len(p.notices) > 0 || p.paused()
	for i := 0; i < len(p.lanes) && !p.jammed; {
		l, before := p.lanes[i], p.turns
		switch p.run(l) {
		case issued:
			p.dropLane(i)
		case held:
			i++
		case full:
			if p.jammed = true; p.turns != before {
				p.lanes = append(slices.Delete(p.lanes, i, i+1), l)
			}
		}
	}
}

func (p *Peer) run(l *lane) verdict {
	for o := l.pop(); o != nil; o = l.pop() {
		if v := p.issue(o); v != issued {
			l.pushFront(o)
			return v
		}
	}
	return issued
}

// maxNotices is how many notices may wait, beyond one for each unexpected message. Only a
// peer that asks without reading the answers gets there.
const maxNotices = 1 << 17

// notify sends a control message as soon as the present pass or call is over.
func (p *Peer) notify(c *message.Control) {
	switch {
	case p.ended:
	case len(p.notices) >= maxNotices+p.budget.granted().messages:
		p.violate(fmt.Sprintf("%d requests without reading an answer", maxNotices))
	default:
		p.notices, p.link.Unsettled = append(p.notices, *c), true
	}
}

func (p *Peer) sendControl(c *message.Control) bool {
	return p.send(c.Kind, c.Word, c.Payload(&p.encoded))
}

func (p *Peer) send(kind message.Kind, word uint64, payload []byte) bool {
	if !p.channel.Send(kind, word, payload, true) {
		return false
	}
	p.unflushed = true
	p.turns++
	return true
}
