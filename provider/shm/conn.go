//go:build linux

package shm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/soft/region"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// copyBudget bounds the bytes that one pass copies in each direction.
const copyBudget = 2 << 20

// A conn implements soft.Conn. All of it belongs to the owner of qp.Link.
type conn struct {
	qp        *soft.QP
	own, peer *side
	attended  uint32 // the peer's attention, as last seen
	news      uint32 // wake bits for what has been published since the last ring
	ended     bool
	gone      bool // the peer has left or died, which attend has yet to report
	tentative bool // made out of band, and not yet trusted with a request

	// The responder.
	inRequests reader
	told       uint64 // the most of inRequests.taken that the peer has been sent
	urgent     bool   // the peer wants to know at once
	starved    bool   // the next request waits for a receive
	blocked    bool   // or for the peer to take responses
	lentKey    uint32 // of the region that an untaken response refers to

	// The requester.
	inResponses reader
	issued      int    // bytes of the next request that are done
	direct      bool   // and they were copied directly
	eager       bool   // a request is queued, or is one whose end the program may wait for
	unfinished  bool   // the last pass ran out of budget
	urgentMark  uint64 // requests.sent after the last urgent slot
	sendMark    uint64 // requests.sent after the last slot that uses a receive
	lingered    uint64 // sendMark when this end last watched for a message
	wantsRoom   bool   // a channel's client has been refused
	refusedAt   uint64 // requests.acked at that time

	requests, responses writer

	mapping  mapping
	poker    poker
	copier   sys.Copier
	process  *sys.Process // nil unless the peer's memory can be read
	readable bool         // the peer may be told addresses in this process
	ending   ending       // what End tells the peer, if a refusal
	probed   probe

	last     [8]byte   // the end of a write, read apart so that it lands last
	gathered [256]byte // the pieces of a short payload

	patterns *patterns // nil until one is needed

	device *device
	socket *sys.Socket
	memory *sys.SharedMemory // nil once released
}

// newConn sets up one end of a channel. The caller must release it, unless the
// queue pair takes it.
func (d *device) newConn(qp *soft.QP, socket *sys.Socket, memory *sys.SharedMemory, end int, peer neighbour) *conn {
	sides := &sys.View[shared](memory.Bytes()).sides
	c := &conn{qp: qp, own: &sides[end], peer: &sides[1-end], device: d, socket: socket, memory: memory}
	c.eager = true // out of band, requests may be queued already
	c.requests.lane, c.responses.lane = &c.own.requests, &c.own.responses
	c.inRequests.lane, c.inResponses.lane = &c.peer.requests, &c.peer.responses
	c.mapping.allowed, c.mapping.budget = peer.sameUser && !d.options.DisableMapping, &d.imports
	c.readable = peer.sameUser && !d.options.DisableProcessReads
	if c.readable && peer.PID != 0 && peer.NonceAddr != 0 && peer.Read(0, nil, nil) == nil {
		c.process = &peer.Process
		c.own.canRead.Store(1)
	}
	d.Logger().Debug("channel made", "qp", qp.Number(), "peer_pid", peer.PID,
		"mapping", c.mapping.allowed, "process_reads", c.process != nil)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.conns[qp.Number()] = append(d.conns[qp.Number()], c)
	return c
}

// release unmaps the channel. It takes the link itself.
func (c *conn) release() {
	c.qp.Link.Lock()
	c.ended = true
	c.mapping.dropImports()
	c.poker.close()
	_ = c.memory.Close() // unmapping a whole mapping can't fail
	c.memory = nil
	c.qp.Link.Unlock()

	d, number := c.device, c.qp.Number()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.conns[number] = slices.DeleteFunc(d.conns[number], func(other *conn) bool { return other == c }); len(d.conns[number]) == 0 {
		delete(d.conns, number)
	}
}

func (c *conn) Advance() bool {
	if c.peer.attention.Load() != c.attended || c.gone {
		if c.attend(); c.ended {
			return true
		}
	}
	if in := &c.inRequests; !in.ready() && !c.eager && in.taken == in.published && c.qp.Send.InFlight() == 0 && c.news == 0 {
		return false // the usual case of a poll in a loop, without a call
	}
	return c.advance(false)
}

// advance is the rest of a pass, in which something may have moved already.
func (c *conn) advance(moved bool) bool {
	if c.inRequests.ready() {
		moved = c.serve() || moved
	}
	// Requests that nobody is waiting for are retired in a lull.
	if c.eager || !moved && c.qp.Send.InFlight() > 0 {
		moved = c.progressRequests() || moved
	}
	// An acknowledgement that no reply has carried goes out when there is a lull. A
	// starved peer can't see one that is carried.
	if in := &c.inRequests; in.taken != in.published && (c.urgent || !moved && (in.taken != c.told || c.peer.starved.Load() != 0)) {
		c.acknowledge()
	}
	if c.news != 0 {
		c.announce()
	}
	return moved
}

func (c *conn) acknowledge() {
	c.inRequests.publish()
	c.told, c.urgent = c.inRequests.taken, false
	c.news |= wakeForAcks
}

// announce wakes the peer, if it sleeps for what has been published. The fence
// pairs with the one in Rest: either end sees the other's store.
func (c *conn) announce() {
	sys.Fence()
	if c.peer.asleep.Load()&c.news != 0 && c.peer.asleep.Swap(0) != 0 {
		c.ring()
	}
	c.news = 0
}

func (c *conn) ring() {
	// If the socket is full the peer has doorbells to find, and if it is broken this
	// end is about to hear of it.
	_ = c.socket.Send(doorbell, -1)
}

var doorbell = []byte{0}

func (c *conn) Rest() (sys.Interest, bool) {
	if c.inRequests.taken != c.inRequests.published {
		c.acknowledge()
		c.announce()
	}
	var wake uint32 = wakeForResponses
	if !c.starved && !c.blocked {
		wake |= wakeForRequests
	}
	if c.blocked || c.wantsRoom || c.urgentMark > c.requests.acked || !c.qp.Send.Open() {
		wake |= wakeForAcks
	}
	if c.own.asleep.Load() != wake {
		sys.Release32(&c.own.polled, 0)
		c.own.asleep.Store(wake)
	}
	sys.Fence()
	busy := c.unfinished || c.gone || c.peer.attention.Load() != c.attended ||
		wake&wakeForRequests != 0 && c.inRequests.ready() ||
		c.blocked && c.inRequests.ready() && c.responses.hasNews() ||
		c.wantsRoom && (c.requests.hasNews() || c.requests.acked != c.refusedAt) ||
		c.qp.Send.InFlight() > 0 && (c.inResponses.ready() || c.requests.hasNews())
	return sys.Readable, !busy
}

func (c *conn) Foresee(signs *sys.Signs) {
	signs.Busy = signs.Busy || c.unfinished || c.gone
	signs.Expect(&c.peer.attention, c.attended)
	if c.blocked {
		c.responses.foresee(signs)
	} else if !c.starved {
		c.inRequests.foresee(signs)
	}
	if c.inRequests.taken != c.inRequests.published {
		signs.Expect(&c.peer.starved, 0)
	}
	if c.qp.Send.InFlight() > 0 {
		c.requests.foresee(signs)
		c.inResponses.foresee(signs)
	}
}

func (c *conn) Rouse() {
	if c.own.asleep.Store(0); c.qp.Link.Claimed() {
		sys.Release32(&c.own.polled, 1)
	}
}

func (c *conn) Signalled() sys.Interest {
	c.own.pulse.Add(1)
	if c.readSocket(1); c.gone {
		c.attend()
	}
	return sys.Readable
}

// readSocket takes up to limit messages: doorbells, and offers of segments.
func (c *conn) readSocket(limit int) {
	var message [8]byte
	for range limit {
		n, fd, err := c.socket.Receive(message[:])
		if fd >= 0 {
			c.importSegment(binary.LittleEndian.Uint64(message[:]), fd)
		}
		if c.gone = c.gone || err != nil; n == 0 {
			return
		}
	}
}

func (c *conn) raiseAttention() {
	c.own.attention.Add(1)
	c.ring()
}

// attend handles the rare events.
func (c *conn) attend() {
	c.attended = c.peer.attention.Load()
	c.readSocket(segmentCount)
	how := ending(c.peer.ended.Load())
	if how == stillOpen && !c.gone {
		c.dropWithdrawn()
		return
	}
	// Finish what the peer has done its part of.
	if c.qp.Inlet != nil {
		c.qp.Inlet.Drain()
	}
	for range slotCount {
		if !c.serve() {
			break
		}
	}
	for range slotCount {
		if !c.collect() {
			break
		}
	}
	if !c.ended {
		c.reportEnding(how)
	}
}

func (c *conn) reportEnding(how ending) {
	switch fault := region.Fault(how - refusedAccess); {
	case how <= disconnected && c.startOver():
	case how == stillOpen:
		c.qp.PeerLeft("the peer's process ended")
	case how == disconnected:
		c.qp.PeerLeft("the peer closed the connection")
	case how == failed:
		c.qp.PeerLeft("the peer gave the connection up, for a fault or a timeout at its end")
	case how == refusedLength:
		c.qp.FailOldest(verbs.StatusRemoteInvalidRequest, "the message is longer than the peer's receive")
	case how == refusedInvalidate:
		c.qp.FailOldest(verbs.StatusRemoteAccess, "the peer has no such window to invalidate")
	case how == refusedReceive:
		c.qp.FailOldest(verbs.StatusRemoteOperation, "the peer's receive is faulty")
	case how == refusedProtocol:
		c.qp.FailOldest(verbs.StatusRemoteInvalidRequest, "the peer found the shared ring corrupt")
	case how == refusedAccess+ending(region.Misaligned):
		c.qp.FailOldest(verbs.StatusRemoteInvalidRequest, "the peer refused an atomic: "+fault.String())
	case how < refusedAccess+ending(region.Misaligned):
		c.qp.FailOldest(verbs.StatusRemoteAccess, "the peer refused an access: "+fault.String())
	default:
		c.corrupt("an unknown ending")
	}
}

// refuse fails the connection over the peer's current request.
func (c *conn) refuse(how ending, status verbs.Status, reason string) {
	c.ending = how
	c.qp.Fail(status, reason)
}

const impossibleAck = "an acknowledgement of something never sent"

func (c *conn) corrupt(what string) {
	c.ending = refusedProtocol
	c.qp.FailOldest(verbs.StatusBadResponse, fmt.Sprintf("the shared ring is corrupt: it holds %s", what))
}

func (c *conn) End(cause error) soft.Farewell {
	switch {
	case c.ending != stillOpen:
	case cause == nil || errors.Is(cause, verbs.ErrDisconnected):
		c.ending = disconnected
	default:
		c.ending = failed
	}
	c.ended = true
	c.inRequests.publish()
	c.own.ended.Store(uint32(c.ending))
	c.own.attention.Add(1)
	c.mapping.dropImports()
	// The peer looks at ended after it sets its mark, so no write starts from here
	// on. One under way is over when the peer closes its socket.
	writing := c.peer.writing.Load() != 0 && c.mapping.granted
	return soft.Farewell{Settled: !writing, Patient: writing, Release: c.release}
}

// A probe is the counters as the watchdog last saw them.
type probe struct {
	moved, heard uint64
	pulse        uint32
}

func (c *conn) Probe() soft.Health {
	now := probe{
		moved: c.requests.acked + c.inResponses.taken + c.mapping.steps,
		heard: c.inRequests.taken + c.responses.acked,
		pulse: c.peer.pulse.Load(),
	}
	health := soft.Health{
		Waiting: c.qp.Send.InFlight() > 0 || c.inRequests.offset > 0 || c.blocked,
		Moved:   now.moved != c.probed.moved,
		Starved: c.peer.starved.Load() != 0,
		Hint:    "its process may be stopped",
	}
	health.Heard = now.heard != c.probed.heard || health.Starved && now.pulse != c.probed.pulse
	if c.probed = now; health.Waiting && !health.Moved {
		c.ring()
	}
	return health
}
