package darter

import (
	"math/bits"
	"sync"

	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/match"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/verbs"
)

// This file takes what the channel's heads don't: messages for the tail or for nobody yet,
// and the protocol's own. It runs in the middle of a pass, and so sends nothing itself.

type inbound struct {
	inlet channel.Inlet
	fault error // the peer's, for which the connection is to end

	// The message under way.
	kind    message.Kind
	word    uint64
	length  int
	sink    []byte
	filling *op      // the receive that the master has given it
	kept    *arrival // where it goes otherwise
	control [message.MaxControl]byte
}

// An arrival is a message, or the offer of one, that has no receive yet.
type arrival struct {
	match.Message
	peer   *Peer
	length int
	bytes  []byte // as long as its class, whatever the length

	offered  bool
	serial   uint64
	readable bool // at remote
	lent     bool
	remote   verbs.Remote
	claimed  bool // by a probe
	recalled bool // by its sender, when it had just been taken
	dropped  bool // for that
}

const (
	// maxEager is the longest message that a peer may send without an offer.
	maxEager = 1 << 20
	// maxCopiedFirst is the longest that is cheaper to copy twice than to match twice.
	maxCopiedFirst = 256
)

// arrivals has a pool for each power of two.
var arrivals [21]sync.Pool

func arrivalClass(n int) int { return bits.Len(uint(max(n, freePayload) - 1)) }

// keep returns an arrival with room for n bytes, or nil if the peer had no room for it.
func (p *Peer) keep(tag uint64, n int) *arrival {
	if !p.hold(1, cost(n)) {
		return nil
	}
	a, _ := arrivals[arrivalClass(n)].Get().(*arrival)
	if a == nil {
		a = &arrival{bytes: make([]byte, 1<<arrivalClass(n))}
	}
	a.Held, a.From, a.Tag, a.peer, a.length = a, &p.source, tag, p, n
	return a
}

// Discard implements match.Held.
func (a *arrival) Discard() {
	*a = arrival{bytes: a.bytes}
	arrivals[arrivalClass(len(a.bytes))].Put(a)
}

// An endpoint is a peer as its channel and its link see it.
type endpoint Peer

// Settle implements progress.Client.
func (e *endpoint) Settle() { (*Peer)(e).settle() }

func (e *endpoint) watched() bool { return (*Peer)(e).watched() }

// Matched implements channel.Receiver.
func (e *endpoint) Matched(r *match.Receive, tag uint64, length int) {
	p, o := (*Peer)(e), r.Waiter.(*op)
	p.free(1, cost(length))
	p.matched(o, tag, length)
	p.finish(o)
}

// Filled implements channel.Receiver.
func (e *endpoint) Filled(receives []*match.Receive) {
	p := (*Peer)(e)
	var bytes int
	if o := p.awaited; o != nil && &o.Receive == receives[0] && len(receives) == 1 {
		o.markDone()
		bytes, p.inlet.Sated = o.Len, true
	} else {
		bytes = p.finishRun(receives)
	}
	p.stats.MessagesReceived += uint64(len(receives))
	p.stats.BytesReceived += uint64(bytes)
	p.free(len(receives), 0)
}

// finishRun is finish for each of the receives, and returns the sum of their lengths.
func (p *Peer) finishRun(receives []*match.Receive) (bytes int) {
	if q := p.visitor; q != nil && q.domain != &p.node.receives { // whose head has others' ops too
		first := receives[0].Waiter.(*op)
		last := first
		for _, r := range receives {
			o := r.Waiter.(*op)
			last.next, o.peer, last, bytes = o, p, o, bytes+r.Len
			o.markDone()
		}
		q.ready.splice(first, last)
		p.inlet.Sated, q.fed = true, true
		return bytes
	}
	for _, r := range receives {
		o := r.Waiter.(*op)
		o.peer, bytes = p, bytes+r.Len
		p.finish(o)
	}
	return bytes
}

// matched gives a receive the particulars of its message.
func (p *Peer) matched(o *op, tag uint64, length int) {
	if o.peer, o.Tag, o.Len = p, tag, length; length > len(o.Buf) || o.Area != nil {
		p.checkLength(o)
	}
	p.stats.MessagesReceived++
	p.stats.BytesReceived += uint64(o.Len)
}

func (p *Peer) checkLength(o *op) {
	if o.Area == nil {
		o.err, o.Len = &TruncatedError{o.Len, p.String(), len(o.Buf)}, len(o.Buf)
	} else if o.Len != o.size() {
		o.err, o.Len = p.errorf(layout.ErrSize, "a message of %d bytes met a pattern of %d, and was dropped; Probe tells the length first", o.Len, o.size()), 0
	}
}

// Begin implements channel.Receiver.
func (e *endpoint) Begin(kind message.Kind, word uint64, length int) bool {
	p := (*Peer)(e)
	p.kind, p.word, p.length = kind, word, length
	switch {
	case p.fault != nil:
		return false
	case length < 0 || !p.speaks(kind):
		return p.violate("a message that doesn't belong on this connection")
	case kind == message.Stream:
		return p.stream.begin(length)
	case kind == message.Data:
		return p.beginData()
	case (kind == message.Tagged || kind == message.Offer) && p.inlet.Enough():
		return kind == message.Tagged && p.beginSteered()
	case kind == message.Tagged:
		return p.beginTagged()
	case length > len(p.control):
		return p.violate(message.ErrLength.Error())
	}
	p.sink = p.control[:length]
	return true
}

func (p *Peer) speaks(kind message.Kind) bool {
	if kind >= message.Ready && kind <= message.Credit {
		return true
	}
	return p.ready && (kind == message.Stream || kind == message.Finish) == (p.stream != nil)
}

func (p *Peer) beginTagged() bool {
	if p.length > maxEager {
		return p.violate("a long message without an offer")
	}
	if p.length > maxCopiedFirst && p.beginMatched() {
		return true
	}
	if p.kept = p.keep(p.word, p.length); p.kept != nil {
		p.sink = p.kept.bytes
	}
	return p.kept != nil
}

// beginMatched reports whether the master has a receive for the message, to go straight into.
func (p *Peer) beginMatched() bool {
	if p.filling = p.taken(p.node.master.Match(&p.source, p.word)); p.filling != nil {
		p.sink = p.filling.Buf
		p.inlet.Aim(p.filling.AreaFor(p.length), 0)
	}
	return p.filling != nil
}

// taken returns the op of a receive that the master has found, or nil. The next message
// will look at its domain's head first.
func (p *Peer) taken(r *match.Receive, d *match.Domain) *op {
	if d != nil {
		p.inlet.Recent = d
	}
	if r == nil {
		return nil
	}
	return r.Waiter.(*op)
}

// Sink implements channel.Receiver.
func (e *endpoint) Sink(offset int) []byte {
	if e.kind == message.Stream {
		return e.stream.sink(offset)
	}
	return e.sink[min(offset, len(e.sink)):]
}

// Finish implements channel.Receiver.
func (e *endpoint) Finish() {
	p := (*Peer)(e)
	o, a, payload := p.filling, p.kept, p.sink
	p.filling, p.kept, p.sink = nil, nil, nil
	switch {
	case p.kind == message.Stream:
		p.stream.finish()
	case p.kind == message.Data:
		p.finishData()
	case p.kind != message.Tagged:
		var c message.Control
		if err := c.Parse(p.kind, p.word, payload); err != nil {
			p.violate(err.Error())
		} else {
			p.handle(&c)
		}
	case a == nil:
		e.Matched(&o.Receive, p.word, p.length)
	default:
		p.arrive(a)
	}
}

// arrive gives an arrival to a receive, or leaves it with the master.
func (p *Peer) arrive(a *arrival) {
	if o := p.taken(p.node.master.Arrive(&a.Message)); o != nil {
		p.receive(o, a)
	} else {
		p.stats.Unexpected++
	}
}

// receive gives an arrival to the receive or probe that has taken it.
func (p *Peer) receive(o *op, a *arrival) {
	switch {
	case o.action == actProbe:
		o.peer, o.Tag, o.Len, o.claimed = p, a.Tag, a.length, a
		p.claim(a)
		p.finish(o)
		return
	case a.dropped:
		p.abort(o, p.withdrawn())
	case a.offered:
		p.unhold(1, 0)
		p.accept(o, a)
	case p.err != nil && p.node.closed(): // the buffer may have gone with the node
		o.peer = p
		p.abort(o, errNodeClosed)
	default:
		p.unhold(1, cost(a.length))
		o.Fill(a.bytes[:a.length])
		p.matched(o, a.Tag, a.length)
		p.finish(o)
	}
	a.Discard()
}

func (p *Peer) handle(c *message.Control) {
	switch c.Kind {
	case message.Ready:
		p.greet()
	case message.Ping:
		p.notify(&message.Control{Kind: message.Pong})
	case message.Credit:
		p.takeCredit(c)
	case message.Offer:
		p.takeOffer(c)
	case message.Accept, message.Taken, message.Borrowed, message.Dropped:
		p.takeAnswer(c)
	case message.Recall:
		p.takeRecall(c.Word)
	case message.Lookup:
		p.notify(new(p.lookedUp(Key{c.Key})))
	case message.Found:
		p.takeFound(c)
	case message.Revoke:
		p.giveKeyUp(Key{c.Key})
	case message.Revoked:
		p.takeRevoked(Key{c.Key})
	case message.FetchAdd, message.CompareSwap:
		p.answerAtomic(c)
	case message.Fetched, message.Refused:
		p.takeFetched(c)
	case message.Promote, message.Demote, message.Stay, message.Switch, message.Resume, message.Usage:
		p.takeMove(c)
	case message.Finish:
		p.stream.finished = true
		p.stream.wakeReader()
	default:
		p.ponged = true
	}
}

// fillers returns the receives that the message under way has taken. Either may be nil.
func (p *Peer) fillers() [2]*op {
	if r := p.inlet.Filling(); r != nil {
		return [2]*op{r.Waiter.(*op), p.filling}
	}
	return [2]*op{p.filling}
}

func (p *Peer) abortIncoming() {
	for _, o := range p.fillers() {
		if o != nil {
			o.peer = p
			p.abort(o, p.err)
		}
	}
	p.inlet.Reset()
	p.filling, p.kept, p.sink = nil, nil, nil
}
