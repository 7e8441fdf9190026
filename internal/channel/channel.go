// Package channel is what package darter needs of a connection. A provider with
// verbs.Capabilities.TagOffload implements it itself, and internal/msg/plain does so
// for any other.
//
// A channel and its client share one progress.Link. Everything here belongs to the
// owner of that, and nothing blocks. Messages come in only during the link's passes,
// and whatever else is news makes the link Unsettled.
package channel

import (
	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/pattern"
	"github.com/darter-rdma/darter/verbs"
)

// MaxPosted is how many requests a client may have outstanding.
const MaxPosted = 128

// An Offloader is the driver of a queue pair that can become a channel.
type Offloader interface {
	// Offload hands all later messages to the inlet. The peer must do the same. On
	// success, the caller owns the link.
	Offload(*Inlet) (Channel, error)
}

// A Channel carries messages and accesses, in the order of the calls. When it refuses
// one for want of room, it unsettles the link once it is worth trying again.
type Channel interface {
	Link() *progress.Link
	Traits() Traits

	// Send takes a message of up to Traits.MaxSend bytes, and reports whether it had
	// room. The payload is the caller's again at once. With more, Flush will follow.
	Send(kind message.Kind, word uint64, payload []byte, more bool) bool
	// Post queues a request, and reports whether it had room. Flush will follow.
	Post(*Request) bool
	// Flush starts whatever is held back.
	Flush()

	// Map returns n bytes of the peer's memory, or nil if they can't be reached directly
	// just now. No other call may come before Unmap.
	Map(at verbs.Remote, n int, need verbs.Access) []byte
	// Unmap ends an access that Map allowed, and reports whether what was read is good.
	Unmap(need verbs.Access) bool

	// Status returns how many requests have succeeded in all, and whether ending now
	// would lose no message. With an error the channel has ended, and has let go of the
	// other requests.
	Status() (succeeded uint64, idle bool, _ error)
	// Heard returns a number that changes when anything comes from the peer.
	Heard() uint64
	// SetAside has the channel let go of its inlet, and take no more messages. What it has been given is
	// still delivered.
	SetAside()
	// End ends the connection, and lets go of all requests. The cause is nil if what has
	// been sent is still to be delivered.
	End(cause error)
}

// Traits describes a channel.
type Traits struct {
	// MaxSend is the longest payload of a Send.
	MaxSend int
	// Eager is the longest message that goes faster at once than by rendezvous. It is at
	// most MaxSend.
	Eager int
	// PostFrom is the length from which posting a message beats sending it. It is
	// beyond Eager if messages can't be posted.
	PostFrom int
	// CostlyFlush means that a flush is a system call, which is worth sharing.
	CostlyFlush bool
}

// A Request is a transfer that uses its buffer and patterns until it has succeeded.
type Request struct {
	// Op is a send, a write, a read or an atomic.
	Op    verbs.Op
	Fence bool
	// Kind and Word go with a send, which must have a payload.
	Kind message.Kind
	Word uint64
	// Local is the source or the destination, of at most a megabyte. If its bytes lie in a
	// region of the queue pair's domain, Piece names them; otherwise Piece is zero.
	Local layout.Area
	Piece verbs.Piece

	Remote           verbs.Remote
	RemotePattern    *layout.Layout
	Operand, Compare uint64
}

// Reach returns how far the request reaches from Remote on.
func (r *Request) Reach() int {
	if r.RemotePattern != nil {
		return r.RemotePattern.Extent()
	}
	return r.Local.Size()
}

// Fill sets the fields of to that don't depend on how the buffer is named.
func (r *Request) Fill(to *verbs.SendRequest) {
	to.Op, to.Remote, to.Add, to.Swap, to.Compare = r.Op, r.Remote, r.Operand, r.Operand, r.Compare
	to.LocalPattern, to.RemotePattern = (*pattern.Pattern)(r.Local.Layout), (*pattern.Pattern)(r.RemotePattern)
	if to.Flags = 0; r.Fence {
		to.Flags = verbs.Fence
	}
}
