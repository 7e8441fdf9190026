package darter

import (
	"math"

	"github.com/darter-rdma/darter/internal/match"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/verbs"
)

// This file moves long messages. The sender sends an offer, which is matched like a message.
// With offload the receiver then accepts it, and the bytes come as messages that the device
// places. Without, the sender registers them, and the receiver reads them; but they go as
// short messages if a pattern selects them, or if registering is slower or fails. An adapter takes those
// straight from a region, whose own key would open all of it to the peer. Either way only the
// receiver's side writes to its buffer.

type rendezvous struct {
	exposures int                  // offers that name keys of this connection's device
	offers    map[uint64]*op       // this end's, until they are answered
	offered   map[uint64]*arrival  // the peer's, until a receive has them
	borrowers map[uint64]*borrower // of those that are loans, until they are answered
	accepted  opList               // receives, in the order in which their bytes will come
	convoys   []convoy             // one for each strictly steered queue that waits for bytes
}

func (p *Peer) offer(o *op) verdict {
	c := message.Control{Kind: message.Offer, Word: o.Tag, Serial: p.serial + 1, Length: uint64(o.Len)}
	if p.plain != nil && o.Area == nil && !o.lends && o.exposed == nil && p.mayExpose() {
		if o.exposed = p.node.domains[p.transport].Expose(o.Buf, p.isPinned(o.Buf)); o.exposed != nil {
			p.exposures++
		}
	}
	if o.exposed != nil {
		o.remote = o.exposed.Remote(0)
	}
	if o.exposed != nil || o.lends && o.copied == nil {
		c.Addr, c.DeviceKey = o.remote.Addr, message.Readable|uint64(o.remote.Key)
	}
	if o.lends {
		c.DeviceKey |= message.Lent
	}
	if !p.sendControl(&c) {
		if o.Len <= p.traits.Eager { // the next attempt may need no offer
			p.conceal(o)
		}
		return full
	}
	if p.offers == nil {
		p.offers = make(map[uint64]*op)
	}
	p.serial, o.serial, p.offers[c.Serial] = c.Serial, c.Serial, o
	p.spend(o.Len, 0)
	p.stats.Rendezvous++
	return issued
}

// isPinned reports whether buf lies in a region that the peer's adapter has pinned.
func (p *Peer) isPinned(buf []byte) bool {
	return p.node.pinners[p.transport] != nil && p.node.regions.piece(buf, p.transport, false).Len > 0
}

// conceal ends the peer's access to a send's buffer, if it has any.
func (p *Peer) conceal(o *op) {
	if o.exposed != nil {
		_ = o.exposed.Close() // only a peer that writes can make it fail
		o.exposed = nil
		p.unexpose()
	}
}

func (p *Peer) unexpose() {
	if p.exposures--; p.exposures == 0 && p.roaming != nil {
		p.link.Unsettled = true // a demotion may be waiting
	}
}

func (p *Peer) takeOffer(c *message.Control) {
	if c.Length > math.MaxInt || p.offered[c.Serial] != nil {
		p.violate("an impossible offer")
		return
	}
	a := p.keep(c.Word, 0)
	if a == nil {
		return
	}
	a.offered, a.length, a.serial, a.remote = true, int(c.Length), c.Serial, verbs.Remote{Addr: c.Addr, Key: uint32(c.DeviceKey)}
	a.readable, a.lent = c.DeviceKey&message.Readable != 0, c.DeviceKey&message.Lent != 0
	if r := p.inlet.Match(c.Word); r != nil {
		p.receive(r.Waiter.(*op), a)
		return
	}
	if p.offered == nil {
		p.offered = make(map[uint64]*arrival)
	}
	p.offered[c.Serial] = a
	p.arrive(a)
}

// accept starts the transfer of an offer to its receive.
func (p *Peer) accept(o *op, a *arrival) {
	delete(p.offered, a.serial)
	if p.err != nil {
		o.peer = p
		p.abort(o, p.err)
		return
	}
	p.matched(o, a.Tag, a.length)
	p.holdUp(o)
	switch o.serial = a.serial; {
	case o.Len == 0:
		p.notify(&message.Control{Kind: message.Taken, Word: o.serial})
		p.finish(o)
	case p.plain == nil || !a.readable:
		p.notify(&message.Control{Kind: message.Accept, Word: o.serial, Length: uint64(o.Len)})
		p.accepted.push(o)
	default:
		o.action, o.remote = actPull, a.remote
		p.enqueue(o, &p.bulk)
	}
}

// takeAnswer handles the end of one of this end's offers.
func (p *Peer) takeAnswer(c *message.Control) {
	o := p.offers[c.Word]
	if o != nil && o.copied.putOff(c) {
		return
	}
	if o != nil && !o.copied.sending() && c.Kind == message.Accept && c.Length&message.NextChunk != 0 {
		p.pushChunk(o, c.Length&^message.NextChunk)
		return
	}
	if o == nil || o.copied.busy() || c.Kind == message.Dropped && o.err == nil ||
		c.Kind == message.Accept && (o.exposed != nil || c.Length > uint64(o.Len)) {
		p.violate("an answer that fits no offer")
		return
	}
	delete(p.offers, c.Word)
	switch {
	case c.Kind == message.Dropped:
		p.abort(o, o.err)
	case c.Kind != message.Accept:
		p.abort(o, p.verdictOn(o, c.Kind))
	case p.err != nil:
		p.abort(o, p.err)
	default: // if it was recalled, that came too late
		o.action, o.Len, o.err = actPush, int(c.Length), p.verdictOn(o, c.Kind)
		p.enqueue(o, &p.bulk)
	}
}

func (p *Peer) issueBulk(o *op) verdict {
	for o.offset < o.Len {
		n, ok := p.startChunk(o)
		if !ok {
			return full
		}
		o.offset += n
	}
	if o.action == actPush {
		o.Len = o.size() // whether the receive had room for it is the receiver's affair
	}
	return p.conclude(o)
}

// startChunk returns how many more bytes of a long message it has started, if there was room.
func (p *Peer) startChunk(o *op) (n int, ok bool) {
	if o.action == actPush && p.plain != nil {
		n = min(o.Len-o.offset, p.traits.MaxSend)
		if o.Area != nil || o.chunk || !p.isPinned(o.Buf[o.offset:][:n]) {
			return n, p.send(message.Data, o.serial, p.flatten(o, o.offset, n))
		}
	} else {
		n = min(o.Len-o.offset, chunkSize)
	}
	if r := p.prepareChunk(verbs.OpRead, o, n, o.remote); o.action == actPush {
		r.Op, r.Kind, r.Word = verbs.OpSend, message.Data, o.serial
	}
	return n, p.post(o, nil)
}

func (p *Peer) beginData() bool {
	o := p.accepted.first
	if o == nil || o.serial != p.word || p.length > o.Len-o.offset {
		return p.violate("bytes that no receive had accepted")
	}
	if p.inlet.Aim(o.Area, o.offset); o.Area == nil {
		p.sink = o.Buf[o.offset:]
	}
	return true
}

func (p *Peer) finishData() {
	o := p.accepted.first
	if o.offset += p.length; o.offset == o.Len {
		p.finish(p.accepted.pop())
	}
}

// recall asks for an offer to be dropped. If it is, the send fails for that reason.
func (p *Peer) recall(o *op, why error) {
	if o.err == nil {
		o.err = why
		p.notify(&message.Control{Kind: message.Recall, Word: o.serial})
	}
}

func (p *Peer) takeRecall(serial uint64) {
	switch a := p.offered[serial]; {
	case p.borrowers[serial] != nil:
		p.recallLoan(p.borrowers[serial])
	case a == nil: // a receive has it, and the answer is on its way
	case a.claimed:
		p.drop(a)
	case p.node.master.Remove(&a.Message):
		p.drop(a)
		a.Discard()
	default:
		a.recalled = true
	}
}

func (p *Peer) drop(a *arrival) {
	a.dropped = true
	delete(p.offered, a.serial)
	p.unhold(1, 0)
	p.notify(&message.Control{Kind: message.Dropped, Word: a.serial})
}

func (p *Peer) abortRendezvous() {
	for _, o := range p.offers {
		p.abort(o, p.err)
	}
	// The bytes of the peer's offers will never come. One that has a whole message behind it stays, and
	// fails its receive, which would otherwise get that message in its place.
	p.node.master.Trim(&p.source, func(h match.Held) bool { return h.(*arrival).offered })
	p.offers, p.offered = nil, nil
	p.abortAll(&p.accepted, p.err)
}
