// Package loan is what package object needs of package darter beyond its public API: a message
// that lets its receiver read more of the sender's memory, until the receiver says that it is done.
//
// The message, its head, is matched like any other. An ordinary receive takes only that, and so
// declines the loan.
package loan

import (
	"context"

	"github.com/darter-rdma/darter/verbs"
)

// MaxParts is how many parts a loan can have.
const MaxParts = 1 << 16

// A Lender is a peer as the sender sees it. It is safe for concurrent use.
type Lender interface {
	// Lend opens parts for reading, and sends what head returns, given their places, as one message.
	// It returns, as a long Send does, once the receiver is done, and no part can be read any more.
	// If there is no room to register the parts, they are copied, and head is called again with zero places.
	Lend(ctx context.Context, tag uint64, parts [][]byte, head func(places []verbs.Remote) []byte) error
}

// A Part is what a borrower reads, and where to.
type Part struct {
	From verbs.Remote
	To   []byte
}

// A Borrower is a claimed message. It belongs to one goroutine at a time.
type Borrower interface {
	// Head reads the message into buf, which has its length. It is called at most once.
	Head(ctx context.Context, buf []byte) error
	// Hold keeps the regions that memory lies in from being closed, and the node's Close from freeing
	// them, until Return. It is called at most once, and the caller mustn't block from then on but in Read.
	Hold(memory [][]byte) error
	// Read fills the parts, once and in the order in which they were lent.
	// It fails with darter.ErrWithdrawn if the sender has given up, and
	// it fails with darter.ErrProtocol if the message is no loan. A place that
	// wasn't lent costs the connection.
	Read(ctx context.Context, parts []Part) error
	// Return is the last call, whatever the outcome of the others, and drops a message that wasn't
	// read. Unless the borrower is satisfied, Lend fails with darter.ErrDeclined.
	Return(satisfied bool)
}

// Package darter sets these. They have no type here, since it imports this package.
var (
	OfPeer  any // a func(*darter.Peer) Lender
	OfClaim any // a func(*darter.Claim) Borrower
	NodeOf  any // a func(*darter.Peer) *darter.Node
)
