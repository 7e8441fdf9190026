package cm

import (
	"container/list"
	"net/netip"
	"slices"
	"time"

	wire "github.com/darter-rdma/darter/internal/wire/cm"
	"github.com/darter-rdma/darter/internal/wire/ib"
)

// Terms are one end's part in a connection, or in resolving a datagram service.
type Terms struct {
	// QP is the end's queue pair, and QKey its key if it is for datagrams.
	QP, QKey uint32
	// PSN is the first that the end expects to receive.
	PSN uint32
	// MaxReads is how many reads and atomics the end has outstanding at most, and MaxPeerReads how many it serves.
	MaxReads, MaxPeerReads uint8
	// Private is the program's. From an end that isn't Darter it is padded to the size of its field.
	Private []byte
}

type state uint8

const (
	dialling    state = iota // REQ or SIDR_REQ is sent
	accepted                 // REP has come, and awaits Confirm
	requested                // REQ or SIDR_REQ has come, and awaits the program
	replied                  // REP is sent
	established              // RTU is sent, or has come
	leaving                  // DREQ has come, and awaits Close
	closing                  // DREQ is sent
	ended                    // in time-wait, or forgotten
)

// A Conn is a connection, or a request for one or for a datagram service. The host may set Owner, and
// read the other fields. Those are final once Next has returned it, or the host has had Accepted or Ended.
type Conn[O any] struct {
	// Owner is cleared after Ended.
	Owner O
	// Local and Remote are the ends as rdma_cm names them: the listener's port is the service's.
	Local, Remote netip.AddrPort
	// Peer is what the other end said.
	Peer Terms
	// MTU is the payload of a full packet.
	MTU int
	// TrafficClass is what a client has asked for, which holds for both directions.
	TrafficClass uint8

	state       state
	datagram    bool
	id, peerID  uint32
	peer        device
	transaction uint64
	qp          uint32
	// last is what is repeated when the timer expires or the peer repeats itself, or nil.
	last *wire.Message
	timer[O]

	doors
	pending  bool
	restarts int

	listener *Listener[O]  // nil on the end that dialled
	place    *list.Element // in its backlog, until Next
	until    time.Duration // when time-wait ends
	askedAt  time.Duration // when the peer last repeated itself
}

// Endpoint returns the address and UDP port that the peer's packets go to.
func (c *Conn[O]) Endpoint() netip.AddrPort { return c.peer.addr }

// Darter reports whether the peer is Darter too.
func (c *Conn[O]) Darter() bool { return c.peer.guid.Valid() }

// Pending reports whether a listener has said that its answer will take longer.
func (c *Conn[O]) Pending() bool { return c.pending }

// A Cause is why a connection has ended.
type Cause uint8

// The causes.
const (
	// Closed means that the host has called Close or Reject, and the peer has confirmed if it had to.
	Closed Cause = iota
	// Resolved means that a request for a datagram service has been granted.
	Resolved
	// Refused means that nobody listens.
	Refused
	// Blocked means that the network delivers to none of the listener's ports.
	Blocked
	// HungUp means that the listener disconnected before its acceptance arrived.
	HungUp
	// Rejected means that the peer sent a REJ, or a SIDR_REP that gives no queue pair.
	Rejected
	// Silent means that the peer didn't answer in time.
	Silent
	// Gone means that the peer's socket is closed.
	Gone
	// Stale means that the peer has put its queue pair to another use.
	Stale
)

// An Ending says how a connection has ended. It belongs to the host.
type Ending struct {
	Cause Cause
	// Reason comes with Rejected, and Private with wire.ByProgram.
	Reason  wire.Reason
	Private []byte
	// Parting may come with Closed.
	Parting wire.Parting
}

// add gives a connection an ID, which is random so that only who is on the path can name it.
func (m *Manager[O]) add(c *Conn[O]) {
	for c.id = 0; c.id == 0 || m.byID[c.id] != nil; {
		c.id = m.random.Uint32()
	}
	m.byID[c.id] = c
}

func (m *Manager[O]) full() bool { return len(m.byID)-len(m.lingering) >= m.limit }

// termsIn returns the terms in a REQ or a REP, or in their like for datagrams.
func termsIn(a *arrival, mark wire.Mark, private []byte) Terms {
	return Terms{
		QP: a.QP, QKey: a.QKey, PSN: a.PSN, MaxReads: a.InitiatorDepth, MaxPeerReads: a.ResponderResources,
		Private: slices.Clone(mark.Trim(private)),
	}
}

// What a peer that isn't Darter is asked to do. Linux takes its own settings from these.
const (
	endless    = 7 // RNR retries
	ackRetries = 7
	cmRetries  = 15
	hopLimit   = 64
	// ackDelay is about 134 ms, so that an adapter's eight tries outlast a process that waits for a core.
	ackDelay wire.Timeout = 15
	// cmDelay is about 1 s: how soon the peer repeats a REP or a DREQ.
	cmDelay wire.Timeout = 18
)

// message returns a REQ or a REP with the terms, but for the private data itself.
func (m *Manager[O]) message(kind wire.Kind, t Terms) *wire.Message {
	return &wire.Message{
		Kind: kind, GUID: uint64(m.mark.With(len(t.Private))), PKey: ib.DefaultPKey, QP: t.QP, QKey: t.QKey, PSN: t.PSN,
		InitiatorDepth: t.MaxReads, ResponderResources: t.MaxPeerReads, RNRRetries: endless,
	}
}
