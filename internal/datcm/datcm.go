// Package datcm has DAT's three ways to connect two queue pairs, behind one interface: the device's
// connection manager, addresses exchanged over a socket, and addresses exchanged over datagrams.
//
// Errors wrap those of package verbs. A rejection by the peer's program is a [*verbs.RejectError], an absent
// listener [verbs.ErrRefused], a peer that can't be reached [ErrUnreachable], and a qualifier that is taken
// [verbs.ErrInUse]. Everything here is safe for concurrent use.
package datcm

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"

	"github.com/darter-rdma/darter/verbs"
)

// ErrUnreachable means that there is no way to the peer's address.
var ErrUnreachable = errors.New("the address is unreachable")

// Options configures a manager. It is a plain value.
type Options struct {
	// Logger must be set.
	Logger *slog.Logger
	// Addr is the one address to listen at. By default it is all of the host's.
	Addr netip.Addr
}

// A Manager makes the connections of one device, which it borrows. It is closed last, after
// its listeners, requests and connections.
type Manager interface {
	// PrivateData returns the most bytes that go with a request, an acceptance or a rejection.
	PrivateData() int
	// Listen takes requests for a qualifier, or with zero for one that is free. A valid address replaces that of the options.
	Listen(addr netip.Addr, qualifier uint64) (Listener, error)
	// Connect brings a reliable queue pair from StateInit to StateReadyToSend. Of one for datagrams, which must be
	// ready, it only exchanges the address. It gives up when ctx ends, and has no deadline of its own for a listener
	// that is slow to answer.
	Connect(ctx context.Context, qp *verbs.QP, to netip.Addr, qualifier uint64, privateData []byte) (Connection, error)
	// Counters returns what it has sent, received and repeated, in a new map. The names are DAT's, as "cm_req_tx".
	Counters() map[string]uint64
	// Close releases it.
	Close() error
}

// A Listener receives requests. Those that nobody asks for are held back, up to a limit.
type Listener interface {
	// Qualifier returns the one that it serves.
	Qualifier() uint64
	// Next waits for a request, which the caller must answer, though it may close the listener first.
	Next(ctx context.Context) (Request, error)
	// Close refuses the requests that Next hasn't returned.
	Close() error
}

// A Request is a peer's wish to connect. Any of its three answers releases it, whatever the result.
type Request interface {
	// Peer returns what the peer said.
	Peer() Peer
	// Accept is the other end of [Manager.Connect].
	Accept(ctx context.Context, qp *verbs.QP, privateData []byte) (Connection, error)
	// Reject turns the peer down in the name of the program.
	Reject(privateData []byte) error
	// Refuse turns it down as if nobody had listened, where the wire can say so.
	Refuse()
}

// A Connection is what the manager keeps for a connected queue pair. The caller closes it before the queue pair.
// That of a datagram queue pair has only its Peer, and holds nothing.
type Connection interface {
	// Peer returns what the peer said.
	Peer() Peer
	// Ended is closed when the manager hears that the peer has disconnected or gone. It is nil if only
	// the queue pair's own events say so.
	Ended() <-chan struct{}
	// Close leaves the queue pair in StateError, and tells the peer, which first receives all that completed as sent.
	// It waits for the peer's confirmation until ctx ends. The result is as that of [verbs.QP.Disconnect].
	Close(ctx context.Context) error
}

// A Peer describes the other end. It belongs to the caller.
type Peer struct {
	// Local and Remote are the two ends. A port is zero if the method has none.
	Local, Remote netip.AddrPort
	// PrivateData is the peer's.
	PrivateData []byte
	// Type is that of the peer's queue pair.
	Type verbs.QPType
	// Path and QPN lead to it, if it is for datagrams.
	Path verbs.Path
	QPN  uint32
}
