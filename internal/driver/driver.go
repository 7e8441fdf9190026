// Package driver defines what a provider implements behind the handles of
// package verbs.
//
// The handles check arguments, capabilities, limits and lifetimes, fill in
// defaults, and close each object once, after everything that holds it. A
// driver owns what can change under the caller: the state of a queue pair, and
// the validity of keys. Its methods must be safe for concurrent use, also with
// Close, after which they return verbs.ErrClosed. Unless noted, a method does
// what its namesake in verbs documents.
package driver

import (
	"context"
	"log/slog"
	"net"
	"net/netip"

	"github.com/darter-rdma/darter/internal/driver/hook"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// Wrap returns the public handle of a device, which then owns it. The assertion
// stops every program at start-up if verbs/driver.go and this file disagree.
var Wrap = hook.NewDevice.(func(Device) *verbs.Device)

// Unwrap returns the driver of a device, which may have optional interfaces. If that has no objects
// yet, a test can drop the handle, and put the provider in disguise.
var Unwrap = hook.DeviceDriver.(func(*verbs.Device) Device)

// Behind returns the driver of a queue pair, which may have optional interfaces.
var Behind = hook.QPDriver.(func(*verbs.QP) QP)

// BehindCQ returns the driver of a completion queue, which may have optional interfaces.
var BehindCQ = hook.CQDriver.(func(*verbs.CQ) CQ)

// BehindAH returns the driver of an address handle.
var BehindAH = hook.AHDriver.(func(*verbs.AH) AH)

// A Notifier queues an asynchronous event about the object that it was made
// for. It never blocks and never calls the driver.
type Notifier = func(verbs.EventKind, error)

// A Device is an open provider.
type Device = interface {
	Describe() (name string, _ verbs.Capabilities, _ verbs.Limits)
	Logger() *slog.Logger
	Addresses(peer netip.Addr) ([]netip.Addr, error)
	GIDs() ([]verbs.GID, error)
	// Resolve makes one attempt, as QP.Connect does.
	Resolve(_ context.Context, address string, _ verbs.ConnOptions) (verbs.Service, error)
	NewPD() (PD, error)
	// NewCQ takes the channel to signal, without blocking, when an armed queue fires.
	NewCQ(depth int, notified chan<- struct{}, _ Notifier) (CQ, error)
	Listen(address string, _ verbs.ListenOptions) (Listener, error)
	Close() error
}

// Counting is what a Device with counters has too.
type Counting = interface{ Counters() map[string]uint64 }

// Identified is what a Device with a standard wire has too.
type Identified = interface{ Identify() (wire, adapter string) }

// Roomy is what a Device has too whose other messages take more private data than a connection request.
type Roomy = interface {
	PrivateRoom() (acceptance, rejection, serviceRequest, serviceAnswer int)
}

// Watched is what a Device has too that has events of its own. Watch is called once, before
// any object is made. Like a [Notifier], report never blocks and never calls the driver.
type Watched = interface {
	Watch(report func(verbs.Event))
}

// Admitting is what a Device has too whose peers can store into registered memory by themselves, when nobody
// polls it. AdmitWriters allows that. It is called before any object is made.
type Admitting = interface{ AdmitWriters() }

// A PD is a protection domain.
type PD = interface {
	// Register takes the shared memory that buf lies in, or nil. That memory
	// stays open for longer than the region.
	Register(buf []byte, backing *sys.SharedMemory, _ verbs.MROptions) (MR, error)
	NewMW(verbs.MWOptions) (MW, error)
	NewAH(verbs.Path) (AH, error)
	NewSRQ(verbs.SRQOptions, Notifier) (SRQ, error)
	// NewQP takes queues of the same device; the SRQ may be nil.
	NewQP(_ verbs.QPOptions, send, recv CQ, _ SRQ, _ Notifier) (QP, error)
	Close() error
}

// An MR is a memory region.
type MR = interface {
	Describe() (addr uint64, localKey, remoteKey uint32)
	// Close may fail and be called again. It returns verbs.ErrInUse itself,
	// unwrapped, if a window is bound to the region.
	Close() error
}

// An MW is a memory window.
type MW = interface {
	// Key returns the first key. Later ones differ in the low 8 bits.
	Key() uint32
	// BoundTo identifies the region that the window holds, or is zero.
	BoundTo() (localKey uint32)
	Close() error
}

// An AH is an address handle.
type AH = interface {
	MTU() int
	Close() error
}

// A CQ is a completion queue.
type CQ = interface {
	Poll([]verbs.Completion) (int, error)
	Wait(context.Context, []verbs.Completion) (int, error)
	Arm(verbs.ArmMode) error
	Resize(depth int) error
	Close() error
}

// Watchable is what a CQ has too that can be polled from outside Go, by a lookout that comes in only if there may be news.
type Watchable = interface {
	// PostLookout is called once, before a queue pair uses the queue. Recall voids all signs that Glance has given or is
	// giving, and returns once the lookout has let go of their words and sockets. It mustn't wait for a call of the driver.
	PostLookout(recall func())
	// Glance is Poll, and also sets the signs.
	Glance([]verbs.Completion, *sys.Signs) (int, error)
}

// An SRQ is a shared receive queue.
type SRQ = interface {
	PostRecv([]verbs.RecvRequest) (int, error)
	SetLimit(limit int) error
	Resize(depth int) error
	Close() error
}

// A QP is a queue pair. It starts in verbs.StateInit.
type QP = interface {
	Number() uint32
	Address() (verbs.QPAddress, error)
	PostSend([]verbs.SendRequest) (int, error)
	PostRecv([]verbs.RecvRequest) (int, error)
	Query() verbs.QPAttrs
	// Modify gets only transitions that were legal at the last Query.
	Modify(verbs.QPAttrs, verbs.AttrMask) error
	Err() error
	// Connect makes one attempt. It wraps verbs.ErrRefused if another may work.
	Connect(_ context.Context, address string, _ verbs.ConnOptions) (verbs.ConnInfo, error)
	Disconnect(context.Context) error
	// JoinGroup and LeaveGroup are for datagrams, which get no Connect or Disconnect. They
	// alternate for each group, overlap neither each other nor Modify, and the last before
	// Close is LeaveGroup.
	JoinGroup(verbs.GID) error
	LeaveGroup(verbs.GID) error
	// Close releases the queue pair even if it returns an error.
	Close() error
}

// Patterned is what the queue pairs of a device with verbs.Capabilities.Patterns have too.
// Only such a device is given receives with a pattern. For any other, package verbs turns
// patterns into plain requests, among them writes of no bytes with no key. It also relies on
// Poll to return less than there is room for only if that empties the queue.
type Patterned = interface {
	// PostPatterned is PostSend for a batch in which some request has a pattern. PostSend
	// gets none.
	PostPatterned([]verbs.SendRequest) (int, error)
}

// Bouncing is what a datagram queue pair has too, if its network says when nobody is at a destination.
type Bouncing = interface {
	// ReportBounces is called at most once, before the first send. The function gets the start of each such
	// payload, keeps none of it, and mustn't block. By then a poll finds the datagrams that came before the report.
	ReportBounces(func(start []byte))
}

// SocketQP is what the queue pairs of a device with verbs.Capabilities.Sockets have too.
type SocketQP = interface {
	// ConnectSocket takes over the connection, whatever the result.
	ConnectSocket(context.Context, *net.TCPConn, verbs.ConnOptions) (verbs.ConnInfo, error)
}

// SocketDevice is what that device has too.
type SocketDevice = interface {
	// AwaitRequest takes over the connection, whatever the result.
	AwaitRequest(context.Context, *net.TCPConn) (ConnRequest, error)
}

// A Listener receives connection requests.
type Listener = interface {
	Addr() netip.AddrPort
	Next(context.Context) (ConnRequest, error)
	Close() error
}

// A ConnRequest is answered once, which frees it whatever the outcome.
type ConnRequest = interface {
	Info() verbs.ConnInfo
	// Accept gets a queue pair of the listener's type.
	Accept(context.Context, QP, verbs.ConnOptions) error
	Reject(privateData []byte) error
}
