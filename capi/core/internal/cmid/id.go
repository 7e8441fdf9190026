//go:build linux

package cmid

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"syscall"

	"github.com/darter-rdma/darter/verbs"
)

type state uint8

const (
	idle state = iota
	bound
	listening
	addrResolved
	routeResolved
	requested // a client awaits the answer
	connecting
	connected
	disconnecting
	finished
	closed
)

var stateNames = [...]string{
	"unbound", "bound", "listening", "waiting for rdma_resolve_route", "ready to connect", "a request", "connecting", "connected",
	"disconnecting", "past its use", "destroyed",
}

// An ID is an identifier: rdma_cm's counterpart of a socket.
type ID struct {
	*Manager
	service verbs.QPType
	channel *Channel
	state   state
	view    View
	port    *port // nil unless it is bound
	sharing sharing

	unacknowledged int
	room           int // of a listener, for further requests in its channel
	request        *verbs.ConnRequest
	memberships    []*Membership

	qp               *verbs.QP
	abandon          context.CancelFunc // ends a handshake
	lost             bool               // the queue pair has left its connection
	owesEstablish    bool
	owesDisconnected bool
}

// A View is what an identifier shows of itself. It is a plain value.
type View struct {
	// Device is nil unless the identifier has an address other than the wildcard.
	Device        *verbs.Device
	Local, Remote netip.AddrPort
	// Routed says that the way to Remote is known.
	Routed bool
	// PeerQPN, MaxReads and MaxPeerReads are those of the connection, or what a request suggests.
	PeerQPN                uint32
	MaxReads, MaxPeerReads int
	// TrafficClass and AckTimeout are options. The second is an exponent, as in ibv_modify_qp(3).
	TrafficClass, AckTimeout uint8
}

// usualAckTimeout stands for 67 ms.
const usualAckTimeout = 14

// NewID returns an identifier in the port space of a type of queue pair. The caller must close it.
func (c *Channel) NewID(service verbs.QPType) *ID {
	return &ID{Manager: c.manager, service: service, channel: c, view: View{AckTimeout: usualAckTimeout}}
}

// Service returns the type of the identifier's queue pairs.
func (id *ID) Service() verbs.QPType { return id.service }

// View returns how the identifier is now.
func (id *ID) View() View {
	id.mu.Lock()
	defer id.mu.Unlock()
	return id.view
}

func (id *ID) errState(wanted string) error {
	return fmt.Errorf("%w: the identifier is %s, but must be %s", syscall.EINVAL, stateNames[id.state], wanted)
}

// Acknowledge ends the hold of an event that has been taken.
func (id *ID) Acknowledge() error {
	id.mu.Lock()
	defer id.mu.Unlock()
	if id.unacknowledged == 0 {
		return fmt.Errorf("%w: the identifier's events are all acknowledged", syscall.EINVAL)
	}
	id.unacknowledged--
	id.changed.Broadcast()
	return nil
}

func (id *ID) withdrawEvents() []Event {
	return id.channel.withdraw(func(e *Event) bool { return e.Owner() == id })
}

// Migrate moves the identifier, and its events that haven't been taken. It waits until the others are acknowledged.
func (id *ID) Migrate(to *Channel) {
	id.mu.Lock()
	defer id.mu.Unlock()
	for id.unacknowledged > 0 {
		id.changed.Wait()
	}
	events := id.withdrawEvents()
	id.channel = to
	for _, event := range events {
		to.push(event)
	}
}

// Close ends whatever the identifier is doing, and waits until its events are acknowledged. An error leaves it closed all the same.
func (id *ID) Close() error {
	id.mu.Lock()
	defer id.mu.Unlock()
	id.abandonHandshake()
	var errs []error
	if id.state == connected {
		id.hangUp()
	}
	if id.state == requested {
		errs = append(errs, id.request.Reject(nil))
	}
	id.state = closed
	errs = append(errs, id.leaveAll(), id.unbind())
	for _, event := range id.withdrawEvents() {
		if event.Kind == ConnectRequest {
			errs = append(errs, event.ID.request.Reject(nil))
		}
	}
	for id.changed.Broadcast(); id.unacknowledged > 0; {
		id.changed.Wait()
	}
	return errors.Join(errs...)
}

// SetTrafficClass sets the class of the paths in later events.
func (id *ID) SetTrafficClass(class uint8) {
	id.mu.Lock()
	defer id.mu.Unlock()
	id.view.TrafficClass = class
}

// SetAckTimeout sets [View.AckTimeout].
func (id *ID) SetAckTimeout(exponent uint8) error {
	const largest = 31
	if id.service != verbs.Reliable || exponent > largest {
		return fmt.Errorf("%w: only a connection has a timeout, whose exponent is at most %d", syscall.EINVAL, largest)
	}
	id.mu.Lock()
	defer id.mu.Unlock()
	id.view.AckTimeout = exponent
	return nil
}

// SetReuse lets identifiers that all have it bind to one port, until one of them listens.
func (id *ID) SetReuse(reuse bool) error {
	id.mu.Lock()
	defer id.mu.Unlock()
	if id.state != idle {
		return id.errState(stateNames[idle])
	}
	id.sharing.reuse = reuse
	return nil
}

// SetOnlyIPv6 keeps a listener on IPv6's wildcard from taking clients of IPv4.
func (id *ID) SetOnlyIPv6(only bool) error {
	id.mu.Lock()
	defer id.mu.Unlock()
	if id.state > bound || !only && id.port != nil && len(id.port.holders) > 1 {
		return id.errState("unbound, or bound alone")
	}
	id.sharing.onlyIPv6 = only
	return nil
}
