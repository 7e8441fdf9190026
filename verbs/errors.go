package verbs

import (
	"errors"
	"fmt"

	"github.com/darter-rdma/darter/internal/layout"
)

// The kinds of error that calls return. Test for them with [errors.Is]; the
// error's text gives the particulars.
var (
	// ErrInvalid means that an argument is wrong.
	ErrInvalid = layout.ErrInvalid
	// ErrState means that the queue pair's state doesn't allow the call.
	ErrState = errors.New("wrong state")
	// ErrLimit means that the call exceeds one of the device's [Limits].
	ErrLimit = layout.ErrLimit
	// ErrUnsupported means that the device lacks one of the [Capabilities].
	ErrUnsupported = errors.ErrUnsupported
	// ErrClosed means that the object has been closed.
	ErrClosed = errors.New("use of a closed object")
	// ErrInUse means that the object can't be closed, or the address taken,
	// because something holds it.
	ErrInUse = errors.New("still in use")
	// ErrQueueFull means that a post must be repeated after polling.
	ErrQueueFull = errors.New("queue full: poll for completions, then post again")
	// ErrRefused means that nobody listens at the address.
	ErrRefused = errors.New("connection refused")
	// ErrAuth means that the ends couldn't prove to each other who they are, or
	// that only one of them tried. Connecting again won't help.
	ErrAuth = errors.New("the peer could not be authenticated")
	// ErrTimeout means that the peer didn't answer in time.
	ErrTimeout = errors.New("the peer did not answer in time")
	// ErrDisconnected means that one of the ends closed the connection.
	ErrDisconnected = errors.New("disconnected")
)

// A RejectError reports that the listener turned a connection down. It belongs
// to the caller.
type RejectError struct {
	// PrivateData is what the listener passed to [ConnRequest.Reject], and may be padded as
	// [ConnInfo.PrivateData] is.
	PrivateData []byte
}

// Error implements the error interface.
func (*RejectError) Error() string { return "rejected by the listener" }

// A QPError says why a queue pair entered [StateError]. It is shared, and must
// not be changed.
type QPError struct {
	// Status classifies the fault.
	Status Status
	// Reason describes it for people.
	Reason string
}

// Error implements the error interface.
func (e *QPError) Error() string { return e.Status.String() + ": " + e.Reason }

// checkRange returns an error unless value is between 0 and limit.
func checkRange(name string, value, limit int) error {
	switch {
	case value < 0:
		return fmt.Errorf("%w: %s is %d, but can't be negative", ErrInvalid, name, value)
	case value > limit:
		return fmt.Errorf("%w: %s is %d, but can be at most %d", ErrLimit, name, value, limit)
	}
	return nil
}

// A setting is an option whose zero value selects a default.
type setting struct {
	name          string
	value         *int
	preset, limit int
}

func settle(settings ...setting) error {
	for _, s := range settings {
		if err := checkRange(s.name, *s.value, s.limit); err != nil {
			return err
		}
		if *s.value == 0 {
			*s.value = min(s.preset, s.limit)
		}
	}
	return nil
}

// nameOf returns the name of an enumerated value.
func nameOf(names []string, kind string, value uint8) string {
	if int(value) < len(names) {
		return names[value]
	}
	return fmt.Sprintf("%s(%d)", kind, value)
}
