//go:build linux

package cmid

import (
	"net/netip"
	"slices"

	"github.com/darter-rdma/darter/verbs"
)

// A Kind says what an event reports.
type Kind uint8

// The kinds, which are named as in rdma_get_cm_event(3).
const (
	AddrResolved Kind = iota
	AddrError
	RouteResolved
	ConnectRequest
	ConnectResponse
	ConnectError
	Unreachable
	Rejected
	Established
	Disconnected
	MulticastJoin
	TimewaitExit
)

// An Event is what has happened to an identifier. It belongs to whoever takes it.
type Event struct {
	Kind Kind
	// ID is new with ConnectRequest, which alone has a Listener.
	ID, Listener *ID
	// Status is zero, a negated errno, or one of InfiniBand's reasons.
	Status int
	// Peer is what the other end said. Of a datagram service or a group it has only the private data and the number.
	Peer verbs.ConnInfo
	// Path and QKey lead to a datagram service or a group.
	Path verbs.Path
	QKey uint32
	// Membership comes with MulticastJoin.
	Membership *Membership
}

// Owner returns the identifier on which the event must be acknowledged.
func (e *Event) Owner() *ID {
	if e.Listener != nil {
		return e.Listener
	}
	return e.ID
}

// A Bell counts the events of a channel, where the program can wait for them. Its methods must not block.
type Bell interface {
	// Ring counts one more.
	Ring()
	// Retract counts one less, unless a waiter has just done so.
	Retract()
}

// A Channel queues events. Each identifier has at most a few in it, besides its backlog and its groups.
type Channel struct {
	manager *Manager
	bell    Bell // nil once it is closed
	events  []Event
}

// NewChannel returns a channel, which the caller must close.
func (m *Manager) NewChannel(bell Bell) *Channel { return &Channel{manager: m, bell: bell} }

// Close lets go of the bell. Identifiers may outlive their channel, as some programs have them do.
func (c *Channel) Close() {
	c.manager.mu.Lock()
	defer c.manager.mu.Unlock()
	c.bell = nil
}

// Take returns the oldest event, to a caller who has counted the bell down. Its owner is held until [ID.Acknowledge].
func (c *Channel) Take() (Event, bool) {
	c.manager.mu.Lock()
	defer c.manager.mu.Unlock()
	if len(c.events) == 0 {
		return Event{}, false
	}
	event := c.events[0]
	c.events[0], c.events = Event{}, c.events[1:]
	event.Owner().unacknowledged++
	switch event.Kind {
	case ConnectRequest:
		event.ID.channel = c
		event.Listener.room++
		c.manager.changed.Broadcast()
	case Disconnected:
		event.ID.owesDisconnected = false
	default:
	}
	return event, true
}

func (c *Channel) push(event Event) {
	if c.events = append(c.events, event); c.bell != nil {
		c.bell.Ring()
	}
}

// withdraw removes the events that match, and returns them.
func (c *Channel) withdraw(matches func(*Event) bool) (removed []Event) {
	c.events = slices.DeleteFunc(c.events, func(event Event) bool {
		if !matches(&event) {
			return false
		}
		if removed = append(removed, event); c.bell != nil {
			c.bell.Retract()
		}
		return true
	})
	return removed
}

// report queues an event about the identifier.
func (id *ID) report(event Event) {
	event.ID = id
	id.channel.push(event)
}

// reportFailure is report for an event with a cause, which only the log has room for.
func (id *ID) reportFailure(event Event, peer netip.AddrPort, cause error) {
	id.options.Logger.Info("rdma_cm reports a failure", "peer", peer, "status", event.Status, "cause", cause)
	id.report(event)
}
