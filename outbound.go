package darter

import (
	"fmt"
	"slices"

	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/soft/workq"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/verbs"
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

// A posted is a request that the channel has, or a marker that retires with the one before it.
type posted struct {
	op     *op
	key    *remoteKey // of an access
	bytes  int
	marker bool
	reads  bool // through the key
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

// laneOf returns a queue's lane, or nil if it has no op waiting.
func (p *Peer) laneOf(q *Queue) *lane {
	for _, l := range p.lanes {
		if l.queue == q {
			return l
		}
	}
	return nil
}

func (p *Peer) newLane(q *Queue) (l *lane) {
	if last := len(p.spareLanes) - 1; last >= 0 {
		l, p.spareLanes = p.spareLanes[last], p.spareLanes[:last]
	} else {
		l = new(lane)
	}
	l.queue = q
	return l
}

func (p *Peer) dropLane(i int) {
	if l := p.lanes[i]; l.queue != nil {
		l.queue, p.spareLanes = nil, append(p.spareLanes, l)
	}
	p.lanes = slices.Delete(p.lanes, i, i+1)
}

// unqueue takes an op out of its lane, and reports whether it was in one.
func (p *Peer) unqueue(o *op) bool {
	l := o.lane
	if l == nil {
		return false
	}
	if l.remove(o); l.empty() {
		p.dropLane(slices.Index(p.lanes, l))
	}
	p.link.Unsettled = true
	return true
}

func (p *Peer) abortLanes(why error, chosen func(*lane) bool) {
	for i, l := range slices.Backward(p.lanes) {
		if chosen(l) {
			for o := l.pop(); o != nil; o = l.pop() {
				p.abort(o, why)
			}
			p.dropLane(i)
			p.link.Unsettled = true
		}
	}
}

func everyLane(*lane) bool { return true }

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

// minInRegion is the buffer from which it is worth looking for its region.
const minInRegion = 1 << 10

// prepare returns the request for post to post.
func (p *Peer) prepare(op verbs.Op, buf []byte, remote verbs.Remote) *channel.Request {
	r := &p.request
	r.Op, r.Fence, r.Local.Bytes, r.Remote = op, false, buf, remote
	return r
}

// prepareChunk is prepare for n bytes of an op from its offset on, whose far side starts at remote.
func (p *Peer) prepareChunk(op verbs.Op, o *op, n int, remote verbs.Remote) *channel.Request {
	if o.Area != nil {
		return p.preparePatterned(op, o, n, remote)
	}
	return p.prepare(op, o.Buf[o.offset:][:n], remote.At(o.offset))
}

// post hands the prepared request to the channel, and reports whether there was room.
func (p *Peer) post(o *op, key *remoteKey) bool {
	r := &p.request
	n := r.Local.Size()
	ok := !p.posted.Full() && p.inFlight+n <= maxInFlight
	if r.Piece = (verbs.Piece{}); ok && n >= minInRegion {
		r.Piece = p.node.regions.piece(r.Local.Bytes, p.transport, r.Op == verbs.OpRead)
	}
	ok = ok && p.channel.Post(r)
	if ok {
		entry := p.track(o, key, n, false)
		if entry.reads = key != nil && r.Op != verbs.OpWrite; entry.reads {
			p.reads.add(r.Remote.Addr, r.Reach())
		}
		p.unflushed = true
		p.turns++
		p.requests++
	}
	r.Local, r.RemotePattern = layout.Area{}, nil
	return ok
}

// postReceipt posts a read that succeeds once the peer has all that went before, and reports whether
// there was room.
func (p *Peer) postReceipt(o *op) bool {
	if at := p.conn.Landmark; at != (verbs.Remote{}) { // the shared transport needs no receipts
		p.prepare(verbs.OpRead, p.receipt[:], at)
	} else {
		p.prepare(verbs.OpRead, nil, p.recent.remote)
	}
	return p.post(o, nil)
}

func (p *Peer) track(o *op, key *remoteKey, bytes int, marker bool) *posted {
	entry := p.posted.Push()
	entry.op, entry.key, entry.bytes, entry.marker = o, key, bytes, marker
	p.inFlight += bytes
	if o.pending++; key != nil {
		key.busy++
		p.accessing++
	}
	return entry
}

// retire accounts for the requests that have succeeded, of which there are so many in all.
func (p *Peer) retire(succeeded uint64) {
	for p.posted.Len() > 0 {
		if !p.posted.At(0).marker {
			if p.succeeded == succeeded {
				return
			}
			p.succeeded++
		}
		p.retireOldest()
	}
}

func (p *Peer) retireOldest() {
	entry := p.posted.Pop()
	o := entry.op
	if p.inFlight -= entry.bytes; entry.key != nil {
		p.release(entry.key)
	}
	if entry.reads {
		p.reads.requests--
	}
	entry.op, entry.key, entry.reads = nil, nil, false
	if o.pending--; o.pending == 0 && o.issued {
		if o.action == actPull && o.offset == o.Len {
			p.notify(&message.Control{Kind: message.Taken, Word: o.serial})
		}
		chunk := o.chunk // a finished op is its owner's again
		if p.finish(o); chunk {
			p.chunkDone(o)
		}
	}
}
