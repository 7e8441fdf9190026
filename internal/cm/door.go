package cm

import (
	"net/netip"
	"time"

	"github.com/darter-rdma/darter/internal/wire/ib"
)

// A door is a UDP port at which a listener may be found. Only one process on an address can have the
// standard port, so a Darter listener also takes requests at the port with its service's number. A
// dialler turns to that after a refusal or a first silence at the standard one.
type door uint8

const (
	standardDoor door = iota
	serviceDoor
)

// doorShift places the door in a transaction ID, which answers echo. A Mark has its length below.
const doorShift = 8

func doorOf(transaction uint64) door { return door(transaction >> doorShift & 1) }

const (
	// lastTries is how often a dialler asks where silence probably means that nobody listens: at the
	// service's port of another stack, which a firewall may guard, and at an address that has just
	// refused, since hosts send only about one ICMP error a second.
	lastTries = 4
	// A refusal is remembered for refusalMemory, and at most maxRefusals are.
	refusalMemory = 3 * time.Second
	maxRefusals   = 256
)

type doors struct {
	asked, shut [2]bool
	reached     bool // the listener's host has answered in some way
	triesLeft   int  // or 0, for as many as there is time for
}

// choose makes d the only door, since the listener has answered there.
func (ds *doors) choose(d door) {
	if ds.asked[d] {
		ds.shut[d], ds.shut[1-d], ds.triesLeft = false, true, 0
	}
}

func (c *Conn[O]) addressOf(d door) netip.AddrPort {
	if d == serviceDoor {
		return c.Remote
	}
	return netip.AddrPortFrom(c.Remote.Addr(), ib.Port)
}

// knock sends the request for the first time.
func (m *Manager[O]) knock(c *Conn[O]) {
	c.shut[serviceDoor] = c.Remote.Port() == ib.Port || c.Remote.Port() == 0
	if at, ok := m.refusals[c.Remote]; ok && m.now-at < refusalMemory {
		c.triesLeft = lastTries
	}
	m.ask(c, standardDoor)
}

func (m *Manager[O]) ask(c *Conn[O], d door) {
	c.asked[d] = true
	c.last.LocalID, c.last.Transaction = c.id, c.transaction|uint64(d)<<doorShift
	m.send(c.Local.Addr(), c.addressOf(d), c.last)
}

// askAgain asks at each door that hasn't refused.
func (m *Manager[O]) askAgain(c *Conn[O]) {
	if c.triesLeft == 1 {
		m.abandon(c, Ending{Cause: Refused})
		return
	}
	c.triesLeft = max(c.triesLeft-1, 0)
	for d, shut := range c.shut {
		if !shut {
			m.ask(c, door(d))
		}
	}
}

func (m *Manager[O]) shutDoorAt(c *Conn[O], addr netip.AddrPort, noSocket bool) {
	switch c.reached = c.reached || noSocket; addr {
	case c.addressOf(standardDoor):
		m.shutDoor(c, standardDoor, false)
	case c.addressOf(serviceDoor):
		m.shutDoor(c, serviceDoor, false)
	}
}

// shutDoor takes a refusal, which another stack's manager may have sent.
func (m *Manager[O]) shutDoor(c *Conn[O], d door, foreign bool) {
	if !c.asked[d] || c.shut[d] {
		return
	}
	switch c.shut[d] = true; {
	case c.shut[1-d] && !c.reached:
		m.end(c, Ending{Cause: Blocked})
	case c.shut[1-d]:
		if len(m.refusals) >= maxRefusals {
			clear(m.refusals)
		}
		m.refusals[c.Remote] = m.now
		m.end(c, Ending{Cause: Refused})
	default:
		if foreign {
			c.triesLeft = lastTries
		}
		if !c.asked[1-d] {
			m.ask(c, 1-d)
			m.schedule(c, c.interval)
		}
	}
}
