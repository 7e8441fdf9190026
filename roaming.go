package darter

import (
	"context"
	"maps"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/msg/handshake"
	"github.com/darter-rdma/darter/internal/msg/promote"
	"github.com/darter-rdma/darter/internal/mux"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/wire/message"
)

// This file moves a peer between the shared transport and a dedicated connection, as package promote
// describes. Each has a link of its own, so the peer's link changes too. Whoever changes it holds both, and
// takes the hub's first. No other holder of a dedicated link waits for the hub's.

// roaming is what a peer has that began on the shared transport.
type roaming struct {
	hub     *hub
	line    *mux.Line // belongs to the owner of the hub's link, as does touched
	touched bool
	current atomic.Pointer[progress.Link]
	fixed   bool // this end insists on the shared transport

	// The rest belongs to the owner of the peer's link.
	promote.Switch
	warm    bool // it is listed for the next review
	account promote.Account
	// served counts the peer's accesses to this end, of which the line had counted lineServed when last asked.
	served, lineServed uint64
	// atSwap is this end's operations when it last moved.
	atSwap uint64
	*tenure
}

// A tenure is what a peer has from when this end wants a promotion until it is back on the shared transport.
type tenure struct {
	ticket   uint64          // by which the leader's connection is known
	port     uint16          // where that goes
	placed   bool            // it counts against the budget
	spare    *handshake.Conn // until the move
	left     attachment      // after the move back, until the leader has made it too
	reported uint64          // accesses that the peer knows of
	reviews  int             // that the present move has lasted
}

// A mover is a peer as its switch sees it, and implements promote.Host.
type mover Peer

func (m *mover) Tell(kind message.Kind) {
	c := message.Control{Kind: kind}
	if r := m.roaming; kind == message.Promote && !r.Leads {
		c.Word, c.Length = r.ticket, uint64(r.port)
	}
	(*Peer)(m).notify(&c)
}

func (m *mover) Exposed() bool { return m.exposures > 0 }

func (m *mover) Drained() bool { return m.posted.Len()|len(m.notices) == 0 }

func (m *mover) SendSwitch() bool { return m.channel.Send(message.Switch, 0, nil, false) }

func (m *mover) Connect() {
	p, r := (*Peer)(m), m.roaming
	ticket, port := r.ticket, r.port
	r.hub.tasks.Go(func() {
		conn, err := r.hub.dialDedicated(p, ticket, port)
		if p.lock(); p.ended {
			r.hub.discard(attachment{conn: conn}, false)
		} else {
			r.spare = conn
			r.Connected(m, err == nil)
			p.link.Unsettled = true
		}
		if p.unlock(); err != nil && !p.node.closed() {
			p.node.options.Logger.Warn("peer not promoted", "peer", p.String(), "error", err)
		}
	})
}

func (m *mover) Abandoned() {
	r := m.roaming
	m.stats.DeclinedPromotions++
	r.hub.policy.Failed(&r.account, progress.Now())
	r.endTenure()
}

// Swap waits for a follower's line to fall idle, which makes sure of room for its last word.
func (m *mover) Swap() bool {
	r := m.roaming
	if _, idle, _ := m.channel.Status(); !idle && !r.Leads && !r.Dedicated() {
		return false
	}
	r.hub.tasks.Go((*Peer)(m).swap)
	return true
}

func (m *mover) Resumed() {
	r := m.roaming
	if m.link.Unsettled = true; !r.Dedicated() {
		r.endTenure()
	}
}

// endTenure lets go of all but the channel in use.
func (r *roaming) endTenure() {
	if t := r.tenure; t != nil {
		if r.tenure = nil; !r.Leads {
			r.hub.withdraw(t.ticket)
		}
		if t.spare != nil {
			t.left.conn = t.spare
		}
		r.hub.discard(t.left, t.placed)
	}
}

// discard closes a connection in the background, if there is one, and then may free its place in the budget.
func (h *hub) discard(a attachment, placed bool) {
	h.tasks.Go(func() {
		if a.channel != nil {
			a.channel.Link().Lock()
			a.channel.End(nil)
			a.channel.Link().Release()
		}
		if _ = a.close(); placed { // the peer has all that it carried, or is gone
			h.placed.Add(-1)
		}
	})
}

// stopRoaming is part of end.
func (p *Peer) stopRoaming() {
	r := p.roaming
	if r.endTenure(); !p.shared() {
		r.hub.promoted.Add(-1)
		r.hub.tasks.Go(func() { r.hub.hangUp(r.line) })
	}
	r.hub.peers.Add(-1)
}

// paused reports whether the peer may start no operation, and muted whether it may send no notice.
func (p *Peer) paused() bool { return p.roaming != nil && p.roaming.Paused() }

func (p *Peer) muted() bool { return p.roaming != nil && p.roaming.Muted() }

// mayExpose reports whether a new message may name keys that are good only on the present connection.
func (p *Peer) mayExpose() bool {
	return p.roaming == nil || p.roaming.Dedicated() && p.roaming.Steady()
}

// roam is part of settle.
func (p *Peer) roam() {
	p.roaming.Step((*mover)(p))
	p.heedPause()
}

// heedPause closes the shortcuts past the lanes.
func (p *Peer) heedPause() {
	if p.roaming.Paused() {
		p.jammed, p.recent = true, &noKey
	}
}

// takeMove handles a message of package promote's.
func (p *Peer) takeMove(c *message.Control) {
	r := p.roaming
	switch {
	case r == nil:
		p.violate("a step of a promotion on a connection that isn't shared")
		return
	case c.Kind == message.Usage:
		if r.Dedicated() { // or else it has crossed a demotion
			r.served += min(c.Word, maxUsage)
		}
		return
	}
	steady := r.Steady()
	if err := r.Take((*mover)(p), c.Kind); err != nil {
		p.violate(err.Error())
		return
	}
	switch {
	case c.Kind == message.Promote && r.Leads:
		r.needTenure().ticket, r.port = c.Word, uint16(c.Length)
	case c.Kind == message.Switch && !r.Dedicated() && r.spare == nil:
		p.violate("a move to a connection that it hasn't made")
	}
	if steady && c.Kind == message.Demote {
		r.hub.policy.Dismissed(&r.account, progress.Now())
	} else if steady {
		r.hub.policy.Moving(&r.account, progress.Now())
	}
	p.link.Unsettled = true
	p.heedPause()
}

func (r *roaming) needTenure() *tenure {
	if r.tenure == nil {
		r.tenure = new(tenure)
	}
	return r.tenure
}

// swap moves the peer to its other channel. It takes the links itself.
func (p *Peer) swap() {
	r := p.roaming
	r.hub.link.Lock()
	old, event := p.currentLink(), "peer demoted"
	if p.shared() {
		r.hub.caller, event = p, "peer promoted"
	} else {
		old.Lock()
	}
	var moved bool
	switch {
	case p.ended || p.fault != nil:
	case p.inlet.Busy(): // ending may take long, and so waits until the hub's link is free
		p.violate("more after its last word on a connection")
	case p.shared():
		moved = p.moveOut()
	default:
		moved = p.moveBack()
	}
	var rate float64
	var transport string
	if moved {
		rate, transport = r.hub.policy.Rate(&r.account, progress.Now()), p.node.transports[p.transport].Name
		p.arriveOnChannel()
	}
	// Neither link is claimed by this goroutine, but nobody may be left who would end a claim.
	dedicated := old
	if !p.shared() {
		dedicated = p.link
	}
	if r.hub.link.Release(); dedicated != r.hub.link {
		dedicated.Unclaim()
	}
	if moved {
		p.node.options.Logger.Log(context.Background(), moveLevel, event, "peer", p.String(), "transport", transport, "rate", int64(rate))
	}
}

// moveOut leaves the caller owning the dedicated link too, if it succeeds.
func (p *Peer) moveOut() bool {
	r := p.roaming
	next, err := p.openChannel(r.spare)
	if err != nil {
		p.end(err)
		return false
	}
	if r.spare = nil; !r.Leads {
		(*mover)(p).SendSwitch()
	}
	p.countServed()
	r.line.SetAside()
	r.hub.caller, r.hub.engaged = nil, r.hub.engaged-1
	p.stats.SharedOperations += p.stats.operations() - r.atSwap
	p.stats.Promotions++
	r.hub.promoted.Add(1)
	r.reported = p.stats.accessLoad()
	p.inlet.Defer()
	p.attachDedicated(next)
	return true
}

func (p *Peer) moveBack() bool {
	r := p.roaming
	if !r.Leads && !(*mover)(p).SendSwitch() {
		r.Retry()
		return false
	}
	p.timer.Stop()
	p.channel.SetAside()
	r.left, p.keepAlive, p.link.Client = p.attachment, keepAlive{}, vacated{}
	p.stats.Demotions++
	r.hub.promoted.Add(-1)
	r.line.TakeUp()
	p.link, r.hub.caller = r.hub.link, p
	p.attachShared()
	return true
}

// vacated is the client of a link that its peer has left.
type vacated struct{}

func (vacated) Settle() {}

// arriveOnChannel follows either move. Each device has keys of its own, so what was said of them is void.
func (p *Peer) arriveOnChannel() {
	r := p.roaming
	maps.DeleteFunc(p.keys, func(_ Key, k *remoteKey) bool { return !k.asking })
	for i, c := range p.notices {
		if c.Kind == message.Found {
			p.notices[i] = p.lookedUp(Key{c.Key})
		}
	}
	r.atSwap, r.reviews = p.stats.operations(), 0
	r.hub.policy.Moved(&r.account, progress.Now())
	r.current.Store(p.link)
	r.Swapped((*mover)(p))
	p.link.Unsettled = true
}
