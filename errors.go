package darter

import (
	"errors"
	"fmt"

	"github.com/darter-rdma/darter/internal/msg/handshake"
	"github.com/darter-rdma/darter/verbs"
)

// The kinds of error. Test for them with [errors.Is]; the error's text names the peer and
// the cause. Those that package verbs has too are the same values.
var (
	// ErrInvalid means that an argument or a setting is wrong.
	ErrInvalid = verbs.ErrInvalid
	// ErrLimit means that a stated limit has been reached.
	ErrLimit = verbs.ErrLimit
	// ErrClosed means that this program has closed the object, or its node.
	ErrClosed = verbs.ErrClosed
	// ErrInUse means that an address or a steered queue's number is taken, or that a region is being used.
	ErrInUse = verbs.ErrInUse
	// ErrQueueFull means that a post must be repeated after taking some completions.
	ErrQueueFull = verbs.ErrQueueFull

	// ErrRefused means that nobody listens at the address for this kind of connection.
	ErrRefused = verbs.ErrRefused
	// ErrAuth means that a secret is wrong or missing, or that TLS failed.
	ErrAuth = handshake.ErrAuth
	// ErrVersion means that the peer, or a key, is of an unknown version.
	ErrVersion = handshake.ErrVersion
	// ErrTransport means that the transport that was insisted on is unknown or unusable, or that
	// the two ends have none in common.
	ErrTransport = handshake.ErrTransport

	// ErrDisconnected means that the connection has ended other than by this end's Close.
	// Unless the peer closed it or died, the error is also of the kind that caused that.
	ErrDisconnected = verbs.ErrDisconnected
	// ErrTimeout means that the peer was silent for too long.
	ErrTimeout = verbs.ErrTimeout
	// ErrProtocol means that the peer isn't a Darter node, or broke the protocol.
	ErrProtocol = handshake.ErrProtocol

	// ErrKey means that a key is malformed, forged, revoked, or not of this run of the peer.
	ErrKey = errors.New("the key is not valid")
	// ErrAccess means that an access leaves its grant, lacks the right or is misaligned.
	ErrAccess = errors.New("access denied")
	// ErrTruncated is the kind of a [*TruncatedError].
	ErrTruncated = errors.New("message too long")
	// ErrWithdrawn means that the sender of a claimed message has cancelled it.
	ErrWithdrawn = errors.New("the sender has withdrawn the message")
	// ErrDeclined means that the receiver of an object has refused it, or has given up reading it.
	ErrDeclined = errors.New("the receiver has declined the message")
)

// A TruncatedError reports a message that was longer than its receive's buffer. The
// buffer has the start of it, and the rest is gone. The error belongs to the caller.
type TruncatedError struct {
	// Len is the message's true length.
	Len int

	peer     string
	capacity int
}

// Error implements the error interface.
func (e *TruncatedError) Error() string {
	return fmt.Sprintf("peer %s: %v: it has %d bytes, but the buffer only %d; use a larger one, or Probe for the length first",
		e.peer, ErrTruncated, e.Len, e.capacity)
}

// Unwrap returns [ErrTruncated].
func (*TruncatedError) Unwrap() error { return ErrTruncated }

var errNodeClosed = fmt.Errorf("%w: the node", ErrClosed)

// errorf returns an error of a kind that names the peer.
func (p *Peer) errorf(kind error, format string, args ...any) error {
	return fmt.Errorf("peer %v: %w: %s", p, kind, fmt.Sprintf(format, args...))
}

func (p *Peer) withdrawn() error { return p.errorf(ErrWithdrawn, "its send was cancelled") }

// lost returns the error for a connection that has ended for a cause.
func (p *Peer) lost(cause error) error {
	if fault, ok := errors.AsType[*verbs.QPError](cause); ok {
		switch fault.Status {
		case verbs.StatusRetryExceeded:
			cause = fmt.Errorf("%w: %s", ErrTimeout, fault.Reason)
		case verbs.StatusRemoteAccess, verbs.StatusLocalAccess:
			cause = fmt.Errorf("%w: %s", ErrKey, fault.Reason)
		case verbs.StatusBadResponse, verbs.StatusRemoteInvalidRequest, verbs.StatusReceiverNotReady, verbs.StatusLocalLength:
			cause = fmt.Errorf("%w: %s", ErrProtocol, fault.Reason)
		default:
		}
	}
	if errors.Is(cause, ErrDisconnected) {
		return fmt.Errorf("peer %v: %w", p, cause)
	}
	return fmt.Errorf("peer %v: %w: %w", p, ErrDisconnected, cause)
}
