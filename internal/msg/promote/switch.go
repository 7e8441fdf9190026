// Package promote moves a peer between the shared transport and a dedicated connection. A [Policy] says which
// peers and when, and a [Switch] is the protocol. Neither does I/O or reads a clock.
//
// # The protocol
//
// The end that dialled leads. All messages go on the channel in use, and so keep their order with the traffic.
//
//	leader                        follower
//	Promote   <---------------->  Promote    in either order or at once; Stay declines
//	  the leader makes a connection, or else says Stay
//	  it starts nothing more, and waits for its requests
//	Switch    ----------------->
//	                              it does likewise, and moves to the new channel
//	          <-----------------  Switch     its last word on the old one
//	  the leader moves too
//	Resume    - - - - - - - - ->             on the new one; only now does the follower speak there
//
// So each end has carried out all that came on the old channel before anything comes on the new one, and
// traffic pauses for about one round trip. A demotion starts with Demote instead, which can't be declined.
// An end says it once the peer has no more use for keys that are good only on the dedicated connection.
package promote

import (
	"errors"

	"github.com/darter-rdma/darter/internal/wire/message"
)

// A Host is the peer that a switch moves. Its methods call nothing of the switch's.
type Host interface {
	// Tell sends a message behind the host's other notices.
	Tell(message.Kind)
	// Connect starts to make the dedicated connection. The host then calls Connected.
	Connect()
	// Abandoned reports that a promotion won't take place.
	Abandoned()
	// Exposed reports whether the peer may yet use a key of the dedicated connection's.
	Exposed() bool

	// Drained reports whether the host has no request outstanding, and no notice waiting.
	Drained() bool
	// SendSwitch sends the leader's Switch at once, and reports whether there was room.
	SendSwitch() bool
	// Swap starts the move to the other channel, unless it is too early, and reports which. A follower sends
	// its Switch on the way, such that the leader can't answer before the move. The host then calls Swapped, or
	// Retry if there was no room.
	Swap() bool
	// Resumed reports that the move is over, and the old channel is needed no more.
	Resumed()
}

type phase uint8

const (
	agreeing   phase = iota // which is also how it rests
	connecting              // or the follower waits for Switch
	draining
	awaiting // the leader waits for Switch
	ready    // for the host to swap
	swapping
	resuming // the follower waits for Resume
)

// A Switch is one end's state. The zero value follows, and is on the shared transport. It belongs to one
// goroutine at a time.
type Switch struct {
	// Leads is set before any call.
	Leads bool

	dedicated          bool
	phase              phase
	wants, said, heard bool // the change
}

// Dedicated reports whether the host is on a dedicated connection.
func (s *Switch) Dedicated() bool { return s.dedicated }

// Steady reports whether no change is under way, or proposed.
func (s *Switch) Steady() bool { return s.phase == agreeing && !s.wants && !s.heard }

// Agreed reports whether both ends have proposed the change that is under way.
func (s *Switch) Agreed() bool { return s.said && s.heard }

// Invited reports whether the peer has proposed a promotion, and waits for Propose or Decline.
func (s *Switch) Invited() bool { return s.heard && !s.wants }

// Expecting reports whether a follower may be offered the dedicated connection.
func (s *Switch) Expecting() bool { return !s.Leads && !s.dedicated && s.said && s.phase <= connecting }

// Paused reports whether the host must start no operation.
func (s *Switch) Paused() bool { return s.phase >= draining }

// Muted reports whether it must send no notice either.
func (s *Switch) Muted() bool { return s.phase > draining }

// Propose asks for the other channel, or agrees to the peer's proposal. It must be Steady or Invited. As
// after every call, the host then calls Step until the switch is steady, whenever it has news.
func (s *Switch) Propose() { s.wants = true }

// Decline answers an invitation.
func (s *Switch) Decline(h Host) {
	h.Tell(message.Stay)
	s.reset()
}

func (s *Switch) reset() { s.phase, s.wants, s.said, s.heard = agreeing, false, false, false }

// ErrOutOfTurn means that the peer has broken the protocol.
var ErrOutOfTurn = errors.New("a step of a promotion or demotion out of turn")

// Take handles a Promote, Demote, Stay, Switch or Resume.
func (s *Switch) Take(h Host, kind message.Kind) error {
	switch {
	case kind == s.proposal() && s.phase == agreeing && !s.heard:
		s.heard, s.wants = true, s.wants || s.dedicated
	case kind == message.Stay && !s.dedicated && s.said && (!s.heard || !s.Leads) && s.phase <= connecting:
		s.reset()
		h.Abandoned()
	case kind == message.Switch && s.Leads && s.phase == awaiting:
		s.phase = ready
	case kind == message.Switch && !s.Leads && s.said && s.heard && s.phase <= connecting:
		s.phase = draining
	case kind == message.Resume && s.phase == resuming:
		s.reset()
		h.Resumed()
	default:
		return ErrOutOfTurn
	}
	return nil
}

func (s *Switch) proposal() message.Kind {
	if s.dedicated {
		return message.Demote
	}
	return message.Promote
}

// Step does what has become possible.
func (s *Switch) Step(h Host) {
	if s.wants && !s.said && (!s.dedicated || !h.Exposed()) {
		s.said = true
		h.Tell(s.proposal())
	}
	if s.phase == agreeing && s.said && s.heard {
		if s.phase = connecting; s.Leads && s.dedicated {
			s.phase = draining
		} else if s.Leads {
			h.Connect()
		}
	}
	if s.phase == draining && h.Drained() {
		if !s.Leads {
			s.phase = ready
		} else if h.SendSwitch() {
			s.phase = awaiting
		}
	}
	if s.phase == ready && h.Swap() {
		s.phase = swapping
	}
}

// Connected follows Host.Connect.
func (s *Switch) Connected(h Host, ok bool) {
	if s.phase = draining; !ok {
		s.Decline(h)
		h.Abandoned()
	}
}

// Retry follows a Host.Swap that found no room.
func (s *Switch) Retry() { s.phase = ready }

// Swapped follows one that has succeeded.
func (s *Switch) Swapped(h Host) {
	if s.dedicated, s.phase = !s.dedicated, resuming; s.Leads {
		s.reset()
		h.Tell(message.Resume)
		h.Resumed()
	}
}
