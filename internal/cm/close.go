package cm

import (
	"time"

	wire "github.com/darter-rdma/darter/internal/wire/cm"
)

// An ended connection is remembered for timeWait, which outlasts Linux's pause between two tries, so that a
// duplicate gets the same answer and makes no new connection. At most maxLingering are.
const (
	timeWait     = 5 * time.Second
	maxLingering = 4096
)

// Close ends a connection or a request, in any state. If the peer has to confirm, Ended comes when it does,
// or after patience; otherwise during the call, unless it has come before.
func (m *Manager[O]) Close(now time.Duration, c *Conn[O], parting wire.Parting, patience time.Duration) {
	m.setTime(now)
	switch c.state {
	case dialling, accepted:
		m.abandon(c, Ending{Cause: Closed})
	case requested:
		m.deny(c, wire.ByProgram, nil)
	case replied, established:
		m.releaseQP(c)
		c.state, c.last = closing, m.farewell(wire.DREQ, c.peer, c.Peer.QP, parting)
		m.tell(c, c.last)
		m.await(c, patience)
	case leaving:
		c.last = m.farewell(wire.DREP, c.peer, 0, parting)
		m.tell(c, c.last)
		m.end(c, Ending{Cause: Closed})
	}
}

// farewell returns a DREQ or a DREP.
func (m *Manager[O]) farewell(kind wire.Kind, peer device, qp uint32, parting wire.Parting) *wire.Message {
	message := &wire.Message{Kind: kind, QP: qp}
	if peer.guid.Valid() {
		message.Private = parting.Append(nil, m.mark)
	}
	return message
}

func (c *Conn[O]) partingIn(a *arrival) wire.Parting {
	if !c.Darter() {
		return wire.Parting{}
	}
	return wire.PartingIn(a.Private)
}

func (m *Manager[O]) onDREQ(a *arrival) {
	c := m.connOf(a)
	if c == nil || c.state == ended && (c.last == nil || c.last.Kind != wire.DREP) {
		peer := a.sender(wire.MarkIn(a.Private))
		m.answer(a, peer, *m.farewell(wire.DREP, peer, 0, wire.Parting{}))
		if c := m.dialOf(a, a.RemoteID); c != nil && !c.datagram && c.qp == a.QP {
			m.end(c, Ending{Cause: HungUp})
		}
		return
	}
	if c.qp != a.QP || c.state == requested {
		return
	}
	switch c.transaction = a.Transaction; c.state {
	case accepted, replied, established:
		m.stopTimer(c)
		m.releaseQP(c)
		c.state, c.last = leaving, nil
		m.host.Leaving(c, c.partingIn(a))
	case closing: // the two have crossed
		c.last.Kind = wire.DREP
		m.tell(c, c.last)
		m.end(c, Ending{Cause: Closed, Parting: c.partingIn(a)})
	case ended:
		c.askedAt = m.now
		m.tell(c, c.last)
	}
}

func (m *Manager[O]) onREJ(a *arrival) {
	if c := m.dialOf(a, a.RemoteID); c != nil {
		if !c.datagram {
			m.onDenial(c, a)
		}
		return
	}
	c := m.connOf(a)
	if c == nil && a.Reason == wire.GaveUp && len(a.Info) >= wire.MarkSize {
		c = m.byRequest[name{a.sender(wire.MarkIn(a.Info)), a.LocalID}]
	}
	switch {
	case c == nil || c.state == leaving || c.state == ended:
	case c.listener == nil && a.Subject == wire.AboutREQ: // it answers a late copy of the request
	case c.state == closing:
		m.end(c, Ending{Cause: Closed})
	default:
		m.end(c, Ending{Cause: Rejected, Reason: a.Reason})
	}
}

// abandon ends a connection at once, with one word to the peer. If that is lost, the peer's next message
// is answered as one about an unknown connection.
func (m *Manager[O]) abandon(c *Conn[O], ending Ending) {
	gaveUp := wire.Message{Kind: wire.REJ, Subject: wire.AboutNothing, Reason: wire.GaveUp, LocalID: c.id, Transaction: c.transaction}
	if c.last != nil {
		gaveUp.Info = wire.Mark(c.last.GUID).Append(nil)
	}
	switch {
	case c.datagram:
	case c.state == dialling:
		for d, asked := range c.asked {
			if asked && !c.shut[d] {
				m.send(c.Local.Addr(), c.addressOf(door(d)), &gaveUp)
			}
		}
	case c.state == accepted, c.state == replied:
		m.tell(c, &gaveUp)
	case c.state == established:
		m.tell(c, m.farewell(wire.DREQ, c.peer, c.Peer.QP, wire.Parting{}))
	}
	m.end(c, ending)
}

// releaseQP lets the peer use its queue pair for another connection.
func (m *Manager[O]) releaseQP(c *Conn[O]) {
	if key := (name{c.peer, c.Peer.QP}); m.byQP[key] == c {
		delete(m.byQP, key)
	}
}

// end puts a connection in time-wait, if a duplicate could matter, and tells the host.
func (m *Manager[O]) end(c *Conn[O], ending Ending) {
	m.stopTimer(c)
	m.releaseQP(c)
	c.state, c.until = ended, m.now+timeWait
	if c.last != nil && c.last.Kind != wire.REJ && c.last.Kind != wire.DREP && c.last.Kind != wire.SIDRREP {
		c.last = nil
	}
	if c.listener == nil && c.last == nil {
		delete(m.byID, c.id)
	} else if m.lingering = append(m.lingering, c); len(m.lingering) > maxLingering {
		m.forgetOldest()
	}
	if c.place != nil {
		c.listener.waiting.Remove(c.place)
		c.place = nil
		return
	}
	m.host.Ended(c, ending)
	c.Owner = *new(O)
}

// setTime starts every call that has the time. Time-wait ends here, so that it needs no timer.
func (m *Manager[O]) setTime(now time.Duration) {
	m.now = now
	for len(m.lingering) > 0 && m.lingering[0].until <= now {
		if c := m.lingering[0]; c.askedAt+timeWait > now { // the peer has yet to get its answer
			c.until, m.lingering[0] = now+timeWait, nil
			m.lingering = append(m.lingering[1:], c)
		} else {
			m.forgetOldest()
		}
	}
}

func (m *Manager[O]) forgetOldest() {
	c := m.lingering[0]
	m.lingering[0], m.lingering = nil, m.lingering[1:]
	if delete(m.byID, c.id); c.listener != nil {
		delete(m.byRequest, name{c.peer, c.peerID})
	}
}
