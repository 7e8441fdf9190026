package verbs

import "github.com/darter-rdma/darter/pattern"

// An Op names what a request does, or what a completion reports.
type Op uint8

// The operations of a [SendRequest]. Its completion carries the same Op.
const (
	// OpSend delivers a message to the peer's next receive.
	OpSend Op = iota
	// OpSendImmediate is OpSend, and hands Immediate to the peer's completion.
	OpSendImmediate
	// OpSendInvalidate is OpSend, and unbinds the peer's window with Key.
	OpSendInvalidate
	// OpWrite stores bytes at Remote.
	OpWrite
	// OpWriteImmediate is OpWrite, and then uses up one of the peer's receives
	// to hand it Immediate.
	OpWriteImmediate
	// OpRead copies bytes from Remote into Local.
	OpRead
	// OpFetchAdd adds Add to the aligned 64-bit word at Remote. The old value
	// lands in Local, one piece of 8 bytes, in this host's byte order.
	OpFetchAdd
	// OpCompareSwap replaces the word at Remote with Swap if it equals
	// Compare, and returns the old value as OpFetchAdd does.
	OpCompareSwap
	// OpBind opens Window on the one piece in Local, with Access, under Key.
	OpBind
	// OpInvalidate unbinds this end's window with Key.
	OpInvalidate
)

// The operations that a completed [RecvRequest] reports.
const (
	// OpRecv is a message.
	OpRecv Op = OpInvalidate + 1 + iota
	// OpRecvImmediate is a message that came with immediate data.
	OpRecvImmediate
	// OpRecvInvalidate is a message that unbound a window.
	OpRecvInvalidate
	// OpRecvWrite announces a write with immediate data. The receive's own
	// pieces are untouched.
	OpRecvWrite
)

var opNames = []string{
	"send", "send with immediate", "send with invalidate", "write", "write with immediate",
	"read", "fetch-and-add", "compare-and-swap", "bind", "invalidate",
	"receive", "receive with immediate", "receive with invalidate", "receive of a write",
}

// String returns the operation's name.
func (o Op) String() string { return nameOf(opNames, "Op", uint8(o)) }

// Flags modify a [SendRequest].
type Flags uint8

const (
	// Unsignalled suppresses the completion if the request succeeds. Adapters
	// reclaim queue space only at a completion, so portable programs signal at
	// least one request in every [QPOptions.SendDepth].
	Unsignalled Flags = 1 << iota
	// Fence holds the request back until earlier reads and atomics finish.
	Fence
	// Solicited marks the peer's completion, for [ArmSolicited].
	Solicited

	allFlags = Unsignalled | Fence | Solicited
)

// A Piece is one element of a scatter-gather list: a range of a local region.
// [MR.Slice] makes them. A piece that its region doesn't cover fails its request
// with [StatusLocalProtection].
type Piece struct {
	// Addr is the first byte, counted as [MR.Addr] is.
	Addr uint64
	// Len is the number of bytes.
	Len int
	// Key is the region's local key.
	Key uint32
}

// A Remote is a place in a peer's memory: a plain value, which the peer gets
// from [MR.Remote] and passes on by any means.
type Remote struct {
	// Addr is the first byte, counted as the peer's [MR.Addr] is.
	Addr uint64
	// Key is the remote key of the peer's region or window.
	Key uint32
}

// At returns the place offset bytes further on.
func (r Remote) At(offset int) Remote { return Remote{r.Addr + uint64(offset), r.Key} }

// A SendRequest is one operation for [QP.PostSend], which copies it. Fields that
// its Op doesn't use are ignored.
type SendRequest struct {
	// ID comes back in the completion.
	ID uint64
	// Op selects the operation.
	Op Op
	// Flags modify it.
	Flags Flags
	// Access is the remote rights that OpBind grants.
	Access Access
	// Immediate goes with OpSendImmediate and OpWriteImmediate.
	Immediate uint32
	// Local is the source of a send or write, or the destination of a read or
	// atomic, which needs [LocalWrite].
	Local []Piece
	// Inline is the source of a send or write, in place of Local. It needn't be
	// registered, is copied during the post, and holds at most
	// [QPOptions.MaxInline] bytes.
	Inline []byte
	// Remote is the target of a write, read or atomic.
	Remote Remote
	// LocalPattern, if set, selects the bytes of a send, write or read from the one
	// piece in Local.
	LocalPattern *pattern.Pattern
	// RemotePattern, if set, selects those of a write or read from Remote on, and must
	// be of the same size as the local side. The key must cover its whole extent. With
	// either pattern, bytes land in no particular order.
	RemotePattern *pattern.Pattern
	// Add is the operand of OpFetchAdd.
	Add uint64
	// Compare and Swap are the operands of OpCompareSwap.
	Compare, Swap uint64
	// Window is what OpBind binds.
	Window *MW
	// Key is the window's new key for OpBind, from [MW.NextKey], or the key to
	// revoke for OpInvalidate and OpSendInvalidate.
	Key uint32
	// To is where a datagram goes.
	To Destination
}

// A RecvRequest offers memory for one incoming message. Posting copies it.
type RecvRequest struct {
	// ID comes back in the completion.
	ID uint64
	// Local is filled in order, and needs [LocalWrite]. A datagram takes [GRHSize]
	// bytes more than were sent.
	Local []Piece
	// Pattern, if set, selects the bytes to fill from the one piece in Local. A
	// shorter message fills the first of them.
	Pattern *pattern.Pattern
}
