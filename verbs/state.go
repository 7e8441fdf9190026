package verbs

import (
	"errors"
	"fmt"
	"time"
)

// A State is a stage in the life of a queue pair.
type State uint8

// The states, in the order in which a queue pair passes through them.
const (
	// StateReset is empty and unconnected, with the default attributes.
	// Entering it drops outstanding requests without completions.
	StateReset State = iota
	// StateInit takes receives, and can be connected.
	StateInit
	// StateReadyToReceive serves the peer, but can't post sends.
	StateReadyToReceive
	// StateReadyToSend is fully connected.
	StateReadyToSend
	// StateError flushes every request. Only StateReset leads out of it.
	StateError
)

var stateNames = []string{"reset", "init", "ready to receive", "ready to send", "error"}

// String returns the state's name.
func (s State) String() string { return nameOf(stateNames, "State", uint8(s)) }

// A GID is the global identifier of a device's port.
type GID [16]byte

// A QPAddress is what a peer needs to connect to a queue pair out of band. It is
// a plain value; pass on all of its fields. Later versions may add some, so prefer
// an encoding that finds them by itself, such as encoding/json or encoding/gob.
type QPAddress struct {
	// GID identifies the port.
	GID GID
	// QPN is the queue pair's number.
	QPN uint32
	// PSN is the sequence number of its first packet, on a transport that has such.
	PSN uint32
	// MTU is the largest payload of a packet there. A connection has the lower of its ends'.
	MTU uint16
	// LID is the port's local identifier on InfiniBand, and otherwise zero.
	LID uint16
	// UDPPort is the port on RoCE, and otherwise zero.
	UDPPort uint16
	// Via is the number of the datagram queue pair that carries an emulated one, and otherwise zero.
	Via uint32
}

// QPAttrs holds the attributes of a queue pair that can change. It is a plain
// value.
type QPAttrs struct {
	// State is the current state, or the one to enter.
	State State
	// Access is the remote rights that the peer may use through this queue pair,
	// where a key grants them too; by default all three.
	Access Access
	// Peer is the other end of a connection made out of band. It is set on
	// entering StateReadyToReceive, and only then.
	Peer QPAddress
	// Source is set with Peer. On RoCE it is the one of [Device.GIDs] that this end uses, which
	// the peer must be given in place of that of [QP.Address], the default.
	Source GID
	// QKey is the key that a datagram must carry to be received; by default 0x01234567, as
	// with rdma_cm. It and State are all that a datagram queue pair heeds.
	QKey uint32
	// MaxReads is how many reads and atomics this end has outstanding; by default
	// 32. More wait their turn. It is fixed once the queue pair is ready to send,
	// and connecting by address lowers it to the peer's MaxPeerReads.
	MaxReads int
	// MaxPeerReads is how many of the peer's reads and atomics this end serves at
	// once; by default 32. It is fixed once the queue pair is ready to receive.
	MaxPeerReads int
	// Timeout is how long a transfer under way may make no progress before the
	// queue pair fails with [StatusRetryExceeded]; by default 30 s. Zero is for
	// ever. An idle connection never times out. An InfiniBand or RoCE adapter reads it
	// when the connection is made, and gives up on a silent peer after 7.5 s at most.
	Timeout time.Duration
	// ReceiverTimeout is how long a message may wait for the peer to post a
	// receive before it fails with [StatusReceiverNotReady]. The default, zero,
	// is for ever.
	ReceiverTimeout time.Duration
}

// An AttrMask selects fields of [QPAttrs].
type AttrMask uint32

// The bits of an AttrMask, each named after its field. AttrPeer also selects Source.
const (
	AttrState AttrMask = 1 << iota
	AttrPeer
	AttrAccess
	AttrMaxReads
	AttrMaxPeerReads
	AttrTimeout
	AttrReceiverTimeout
	AttrQKey

	allAttrs = AttrQKey<<1 - 1
)

// Address returns what a peer passes to [QP.Modify] to connect to this queue
// pair, which needs [Capabilities.OutOfBand], or what it sends datagrams to.
func (qp *QP) Address() (QPAddress, error) {
	if !qp.device.caps.OutOfBand && qp.options.Type == Reliable {
		return QPAddress{}, qp.device.lacks(outOfBand)
	}
	if err := qp.checkOpen(); err != nil {
		return QPAddress{}, err
	}
	return qp.driver.Address()
}

const outOfBand = "out-of-band connections"

// Query returns the current attributes.
func (qp *QP) Query() QPAttrs { return qp.driver.Query() }

// Modify sets the attributes that mask selects: all of them or, if one is wrong, none.
//
// Any state leads to [StateReset] and [StateError], both of which end the
// connection. The others are entered in order. To connect out of band, each end
// enters [StateReadyToReceive] with the other's [QP.Address] as its Peer, and
// then [StateReadyToSend]. Modify doesn't wait for the other end to do so. A datagram
// queue pair takes the same steps, without a Peer.
//
// When it takes rights away or ends the connection, no write of the peer's lands
// after it has returned nil. If the peer is frozen in the middle of one, the change is
// made, but the result is [ErrTimeout].
func (qp *QP) Modify(attrs QPAttrs, mask AttrMask) error {
	qp.control.Lock()
	defer qp.control.Unlock()
	from, err := qp.settledState()
	if err == nil {
		err = errors.Join(qp.checkAttrs(attrs, mask), qp.checkTransition(from, attrs.State, mask))
	}
	if err == nil {
		err = qp.driver.Modify(attrs, mask)
	}
	if err != nil {
		return fmt.Errorf("modify %s: %w", qp.label(), err)
	}
	return nil
}

// settledState returns the state of an open queue pair that isn't connecting.
// The caller holds qp.control.
func (qp *QP) settledState() (State, error) {
	if err := qp.checkOpen(); err != nil {
		return 0, err
	}
	if qp.cancelConnect != nil {
		return 0, fmt.Errorf("%w: the queue pair is connecting", ErrState)
	}
	return qp.driver.Query().State, nil
}

func (qp *QP) checkAttrs(attrs QPAttrs, mask AttrMask) error {
	switch {
	case mask&^allAttrs != 0:
		return fmt.Errorf("%w: unknown bits %#x in the mask", ErrInvalid, mask&^allAttrs)
	case mask&AttrQKey != 0 && qp.options.Type != Datagram:
		return fmt.Errorf("%w: only a queue pair of type Datagram has a QKey", ErrInvalid)
	case mask&AttrPeer != 0 && qp.options.Type == Datagram:
		return errNoPeer
	case mask&AttrAccess != 0 && attrs.Access&^remoteAccess != 0:
		return fmt.Errorf("%w: a queue pair has only remote rights", ErrInvalid)
	case mask&AttrAccess != 0 && attrs.Access != remoteAccess && !qp.device.caps.QPAccess:
		return qp.device.lacks("rights of a queue pair's own")
	case mask&AttrTimeout != 0 && attrs.Timeout < 0, mask&AttrReceiverTimeout != 0 && attrs.ReceiverTimeout < 0:
		return fmt.Errorf("%w: a timeout can't be negative", ErrInvalid)
	}
	if mask&AttrMaxReads != 0 {
		if err := checkRange("MaxReads", attrs.MaxReads, qp.device.limits.Reads); err != nil {
			return err
		}
	}
	if mask&AttrMaxPeerReads != 0 {
		return checkRange("MaxPeerReads", attrs.MaxPeerReads, qp.device.limits.Reads)
	}
	return nil
}

func (qp *QP) checkTransition(from, to State, mask AttrMask) error {
	if mask&AttrState == 0 {
		to = from
	}
	connects := from == StateInit && to == StateReadyToReceive && qp.options.Type == Reliable
	switch {
	case to > StateError:
		return fmt.Errorf("%w: unknown state %d", ErrInvalid, to)
	case to != StateReset && to != StateError && to != from && to != from+1:
		return fmt.Errorf("%w: %q doesn't lead to %q", ErrState, from, to)
	case connects && !qp.device.caps.OutOfBand:
		return qp.device.lacks(outOfBand)
	case connects != (mask&AttrPeer != 0):
		return fmt.Errorf("%w: AttrPeer goes with the step from %q to %q, and only with it",
			ErrInvalid, StateInit, StateReadyToReceive)
	case mask&AttrMaxReads != 0 && from >= StateReadyToSend,
		mask&AttrMaxPeerReads != 0 && from >= StateReadyToReceive:
		return fmt.Errorf("%w: set the limits on reads before connecting", ErrState)
	}
	return nil
}
