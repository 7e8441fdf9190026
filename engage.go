package darter

import (
	"slices"
	"sync"

	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/msg/handshake"
	"github.com/darter-rdma/darter/internal/msg/plain"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/soft/workq"
)

// This file takes a peer's link, and gives the peer the state that it needs only while it is busy. A peer
// with a connection of its own always has that. One on the shared transport borrows it.

// engaged is that state. It belongs to the owner of the peer's link.
type engaged struct {
	attachment
	traits    channel.Traits
	transport int // its index in the node

	allowance
	waiting
	outbound
	inbound
	rendezvous
	keyCache
	keepAlive
	revoking map[Key]chan struct{} // closed when the peer has given the key up
	draining *op                   // Close, while it waits
	// needsReceipt means that Close has yet to ask whether the peer has everything.
	needsReceipt bool
}

// An attachment is a channel, and what has to be closed after it.
type attachment struct {
	channel channel.Channel
	conn    *handshake.Conn // nil on the shared transport
	plain   *plain.Channel  // nil with offload
}

// close follows the end of the channel. The caller must not own its link.
func (a attachment) close() error {
	if a.plain != nil {
		a.plain.Close()
	}
	if a.conn == nil {
		return nil
	}
	return a.conn.Close()
}

var engagements = sync.Pool{New: func() any { return &engaged{outbound: outbound{posted: workq.NewRing[posted](channel.MaxPosted)}} }}

// fewEngaged is how many idle peers keep their state until the next review. Beyond it they give it up at
// once, and so the same few serve any number of peers from the cache.
const fewEngaged = 64

// lock takes the link, and engages the peer.
func (p *Peer) lock() {
	if p.roaming != nil {
		p.lockRoaming()
	} else if !p.link.TryLock() {
		p.link.Lock()
	}
}

// unlock is Release of whichever link the peer is on by now.
func (p *Peer) unlock() { p.link.Release() }

func (p *Peer) lockRoaming() {
	if p.peek(); !p.shared() {
		return
	}
	h := p.roaming.hub
	if last := h.caller; last != p {
		if h.caller = p; last != nil && last.engaged != nil && h.engaged > fewEngaged {
			last.disengage()
		}
	}
	p.engage()
}

// peek takes the link, and leaves an idle peer as it is.
func (p *Peer) peek() {
	for {
		link := p.currentLink()
		if link.Lock(); link == p.currentLink() {
			return
		}
		link.Unlock()
	}
}

// currentLink is for a caller that doesn't own the link, and so may be out of date at once.
func (p *Peer) currentLink() *progress.Link {
	if r := p.roaming; r != nil {
		return r.current.Load()
	}
	return p.link
}

// shared reports whether the peer is on the shared transport. It needs no link.
func (p *Peer) shared() bool {
	return p.roaming != nil && p.roaming.current.Load() == p.roaming.hub.link
}

func (p *Peer) takeState() {
	p.engaged = engagements.Get().(*engaged)
	p.inlet.Open(p.node.master, &p.source, (*endpoint)(p))
	if p.budget = p.node.budget(handshake.Messages); p.stream != nil {
		p.budget = p.node.budget(handshake.Stream)
	}
	p.batch = p.budget.batch()
}

// engage is for a peer on the shared transport.
func (p *Peer) engage() {
	if p.engaged == nil {
		p.takeState()
		p.attachShared()
		p.roaming.hub.warmUp(p)
	}
}

func (p *Peer) attachShared() {
	r := p.roaming
	p.attach(attachment{channel: r.line}, r.hub.transport)
	p.inlet.Drain()
	r.hub.engaged++
}

// attach has the peer use a channel on which it has no request outstanding.
func (p *Peer) attach(a attachment, transport int) {
	device := p.node.transports[transport].Device
	can := device.Capabilities()
	p.attachment, p.traits, p.transport = a, a.channel.Traits(), transport
	p.succeeded, _, _ = a.channel.Status()
	p.recent, p.unconfirmed, p.acknowledged, p.hostAtomics = &noKey, false, can.Acknowledged, can.Atomics && can.HostAtomics
	// An iWARP adapter may drop what it has reported as sent, when its connection is closed.
	p.needsReceipt = !can.Acknowledged && device.Adapter() != ""
}

// disengage undoes engage, if the peer is idle.
func (p *Peer) disengage() {
	if !p.idle() {
		return
	}
	if p.inlet.Recent = nil; !p.ended {
		engagements.Put(p.engaged)
	}
	p.engaged, p.source.Own = nil, nil
	p.roaming.hub.engaged--
}

func (p *Peer) idle() bool {
	switch {
	case p.spinning || p.leading || p.woken > 0 || slices.ContainsFunc(p.made, func(o *op) bool { return !o.done() }):
		return false // a blocking call is under way
	case p.ended:
		return true
	}
	return p.roaming.Steady() && p.fault == nil && !p.inlet.Busy() && !p.jammed && !p.unflushed && p.accepted.empty() &&
		p.staged|p.askedKeys|p.askedCount|p.posted.Len()|len(p.lanes)|len(p.notices) == 0 &&
		len(p.offers)|len(p.offered)|len(p.borrowers)|len(p.revoking) == 0
}
