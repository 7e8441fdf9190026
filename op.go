package darter

import (
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/match"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// An action is what an operation has to do next.
type action uint8

const (
	actSend action = iota
	actPush        // the bytes of an offer that has been accepted

	actPut
	actPutVisibly // a put, and then a flush
	actPutNotify  // a put, and then actNotify
	actGet
	actFetchAdd
	actCompareSwap
	actFlush
	actNotify
	actBorrow // the parts of a loan

	actWrite // to a stream
	actCloseWrite
	actDrain

	// These take something in.
	actRecv
	actProbe
	actPull // the bytes of an offer
	actRead // from a stream
)

// An op is one operation, blocking or of a queue. Once started it belongs to the owner of
// its peer's link, or to package match, until it is finished.
type op struct {
	match.Receive // Buf, Len and Tag serve the other actions too

	next  *op
	peer  *Peer
	queue *Queue // nil for a blocking call on a peer
	id    uint64
	err   error
	// address is zero if the op is finished, and otherwise that of Buf, or noAddress. A region
	// that is being closed looks for it.
	address atomic.Uint64

	action      action
	receives    bool // it was posted as a receive or a probe; it belongs to the queue's goroutine
	lends       bool // it is a send whose receiver reads it at remote, however short
	chunk       bool // it pushes part of a loan, and must be done before the peer's last answer is taken
	parked      bool // its goroutine waits on wake
	awaitsBytes bool // it holds up a convoy

	// These three are zero in a finished op.
	issued  bool // it needs only its pending requests
	pending int  // requests outstanding
	offset  int  // how much has been started

	// A patterned op has no Buf, and Area points to local. Either layout may be nil.
	local layout.Area
	far   *layout.Layout

	at               Location
	operand, compare uint64
	old              uint64 // what an atomic has found

	serial   uint64       // of an offer
	remote   verbs.Remote // where that is pulled from
	exposed  *verbs.MR    // and what the sender has registered for it
	claimed  *arrival     // what a probe has taken
	borrower *borrower
	copied   *copiedLoan // of a send that lends what it couldn't register
	wake     chan struct{}
	behind   *op   // the next in its convoy
	lane     *lane // nil unless it waits in one
	before   *op   // in that
}

const noAddress = 1

// begin readies a finished op for another use.
func (o *op) begin(action action, p *Peer, buf []byte) {
	o.action, o.peer, o.Buf, o.Len = action, p, buf, len(buf)
	sys.Release64(&o.address, max(sys.Address(buf), noAddress))
}

// spread gives a begun op its patterns, if it has any.
func (o *op) spread(local layout.Area, far *layout.Layout) {
	if local.Layout != nil || far != nil {
		o.local, o.far, o.Area, o.Buf, o.Len = local, far, &o.local, nil, local.Size()
	}
}

// size returns how many bytes the op has, or has room for.
func (o *op) size() int {
	if o.Area != nil {
		return o.local.Size()
	}
	return len(o.Buf)
}

// reach returns how far a put or a get reaches from its location.
func (o *op) reach() int {
	if o.far != nil {
		return o.far.Extent()
	}
	return o.size()
}

func (o *op) forgetPatterns() {
	if o.Area != nil {
		o.local, o.far, o.Area = layout.Area{}, nil, nil
	}
}

func (o *op) done() bool { return o.address.Load() == 0 }

func (o *op) markDone() { sys.Release64(&o.address, 0) }

// expect makes a receive of o.
func (o *op) expect(from *Peer, tag, ignore uint64) {
	var source *match.Source
	if from != nil {
		source = &from.source
	}
	o.Tag, o.Mask, o.From = tag&^ignore, ^ignore, source
}

// Abandon implements match.Waiter.
func (o *op) Abandon(cause error) {
	if o.err, o.Len = cause, 0; o.queue == nil {
		o.peer.finish(o)
	} else {
		o.forgetPatterns()
		o.markDone()
		o.queue.domain.AddLoad(+1) // its completion will be counted off like a message's
		o.queue.deliver(o)
	}
}

// An opList is a first-in, first-out list. An op is on at most one.
type opList struct{ first, last *op }

func (l *opList) empty() bool { return l.first == nil }

func (l *opList) push(o *op) { l.splice(o, o) }

// splice adds a chain of ops.
func (l *opList) splice(first, last *op) {
	if last.next = nil; l.first == nil {
		l.first = first
	} else {
		l.last.next = first
	}
	l.last = last
}

func (l *opList) pop() *op {
	o := l.first
	if o != nil {
		l.first = o.next
	}
	return o
}

// finish hands an op back to whoever started it.
func (p *Peer) finish(o *op) {
	if len(p.convoys) > 0 && p.finishInConvoy(o) {
		return
	}
	o.issued, o.offset = false, 0
	o.forgetPatterns()
	o.markDone()
	switch q := o.queue; {
	case q == nil && o.parked:
		o.parked, p.link.Outlet.Queued = false, true
		p.woken++
		// What follows may be for that goroutine's next receive.
		p.inlet.Sated = p.inlet.Sated || p.awaited != nil && o.action >= actRecv
		o.wake <- struct{}{}
	case q == nil:
		p.inlet.Sated = p.inlet.Sated || o == p.awaited
	case q == p.visitor:
		if q.ready.push(o); o.action >= actRecv {
			p.inlet.Sated, q.fed = true, true
		}
	case q.deliver(o):
		p.link.Outlet.Queued = true
	}
}

// conclude finishes an op that is on no list, at once or with its last request.
func (p *Peer) conclude(o *op) verdict {
	if o.pending > 0 {
		o.issued = true
	} else {
		p.finish(o)
	}
	return issued
}

// abort is conclude for an op that has failed.
func (p *Peer) abort(o *op, err error) verdict {
	o.err = err
	p.conceal(o)
	return p.conclude(o)
}

func (p *Peer) abortAll(l *opList, why error) {
	for o := l.pop(); o != nil; o = l.pop() {
		p.abort(o, why)
	}
}
