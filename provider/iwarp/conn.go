package iwarp

import (
	"fmt"
	"syscall"
	"time"

	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/soft/workq"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/mpa"
	"github.com/darter-rdma/darter/internal/wire/rdmap"
	"github.com/darter-rdma/darter/verbs"
)

// passBudget bounds the bytes that one pass moves in each direction.
const passBudget = 1 << 20

// sinkSTag names the destination of every read. Responses come in order and are
// checked against the oldest read, so a real key needn't be given away.
const sinkSTag = 1

// A conn implements soft.Conn. All of it belongs to the owner of qp.Link.
type conn struct {
	qp     *soft.QP
	socket *sys.Socket
	vector sys.Vector
	ended  bool
	broken error // why writing failed; reading goes on to the end of the stream

	out       outbox
	frameSize int
	sentMSN   [rdmap.Queues]uint32
	muted     bool   // a responder sends nothing until it has received a frame, nor does an initiator while held is set
	issued    int    // bytes of the next request that are in the outbox
	announced bool   // and its write is there whole, but not its immediate data
	asked     int    // bytes of the next request, a read, that have been asked for
	answered  int    // bytes of the oldest response that are in the outbox
	answering bool   // responses have the next turn
	readMark  uint64 // where the last response that is left in place ends
	headed    bool   // the next request's message.Header is in the outbox
	wantsRoom bool   // a channel's client has been refused, and has the next turn
	yielded   bool   // the last pass stopped for that
	promised  uint64 // where the client's last message ends
	gathered  [minInPlace]byte

	in          inbox
	receivedMSN [rdmap.Queues]uint32
	sendOffset  int // how much has arrived of the current send,
	readOffset  int // of the oldest read's response,
	writeLength int // and of the current or last write
	messageEnd  int // what sendOffset will reach, in a channel
	writing     bool
	paused      bool // a whole frame has been left for the next pass
	patient     bool // Options.AwaitReceives
	starved     bool // that frame needs a receive, whose post will make the pass
	inbound     workq.Ring[inbound]
	rtr         mpa.RTR // the ready-to-receive Send or Read response that is still due

	dialect   dialect
	awaitsEnd bool      // the peer has asked for rdmap.AwaitMyEnd
	patterns  *patterns // nil until one is needed

	termination rdmap.Termination // what End tells the peer
	probed      probe

	held    mpa.RTR          // the ready-to-receive message that this end has yet to send
	onReady func(ready bool) // nil once it has been called
}

func newConn(qp *soft.QP, socket *sys.Socket, agreed terms, asked staging, frameSize int) *conn {
	c := &conn{
		qp: qp, socket: socket, frameSize: frameSize, muted: !agreed.initiator,
		out: newOutbox(agreed.crc), in: newInbox(), inbound: workq.NewRing[inbound](agreed.peerReads),
	}
	if agreed.rtr == mpa.RTRWrite {
		c.dialect = undecided
	}
	if !agreed.initiator {
		c.rtr = agreed.rtr & mpa.RTRSend // the others are served like any request
	}
	c.stage(agreed, asked)
	return c
}

// readNothing asks for a response that no request waits for. No fetch may be outstanding.
func (c *conn) readNothing() {
	c.rtr = mpa.RTRRead
	c.addRead(&rdmap.Read{SinkSTag: sinkSTag, SourceSTag: sinkSTag})
}

func (c *conn) Advance() bool {
	moved := c.receive()
	if c.yielded = false; c.out.pending() > 0 || c.wantsRoom || c.inbound.Len() > 0 || c.qp.Send.InFlight() > 0 {
		moved = c.transmit() || moved
	}
	if moved && !c.ended && c.midway() {
		c.qp.Watch()
	}
	return moved
}

// midway reports whether a message in either direction is unfinished.
func (c *conn) midway() bool {
	return c.out.pending() > 0 || c.in.active || c.in.start != c.in.end || c.sendOffset > 0 || c.writing
}

// Rest needs no last look: unless a pass has stopped for a channel's client, it leaves no
// whole frame unread, and leaves something in the outbox if it could have sent more.
func (c *conn) Rest() (sys.Interest, bool) {
	interest, idle := sys.Readable, !c.paused && !c.yielded
	if c.starved {
		interest, idle = 0, true
	}
	if c.out.pending() > 0 {
		interest |= sys.Writable
	}
	return interest, idle
}

func (c *conn) Linger() bool { return c.Advance() }

func (c *conn) Foresee(signs *sys.Signs) {
	interest, idle := c.Rest()
	signs.Busy = signs.Busy || !idle
	signs.Await(c.socket, interest)
}

func (*conn) Rouse() {}

func (*conn) Signalled() sys.Interest { return 0 }

func (*conn) Reconfigure() {}

// lost ends the connection after the socket has.
func (c *conn) lost(err error) {
	// A write may have taken the news of a reset, and left only the end of the stream to read.
	if c.broken != nil && (!sys.PeerGone(c.broken) || sys.IsErrno(c.broken, syscall.ECONNRESET)) {
		err = c.broken
	}
	c.broken = err
	switch {
	case sys.IsErrno(err, syscall.ETIMEDOUT):
		c.qp.FailOldest(verbs.StatusRetryExceeded, "TCP gave up: the peer's host is down, or the path drops large packets (check the MTU of every hop)")
	case !sys.PeerGone(err):
		c.qp.FailOldest(verbs.StatusRetryExceeded, "the TCP connection failed: "+err.Error())
	case c.in.active || c.in.start != c.in.end:
		c.qp.PeerFailed("the peer closed the connection in the middle of a frame")
	case sys.IsErrno(err, syscall.ECONNRESET):
		c.qp.PeerFailed("the peer reset the connection, or its process ended")
	default:
		c.qp.PeerLeft("the peer closed the connection, or its process ended")
	}
}

// A probe is the counters as the watchdog last saw them.
type probe struct {
	delivered, received uint64
	messages            uint32
	starved             bool
	ackDue              time.Time // zero if TCP had acknowledged everything
}

// maxAckDelay is how long the peer's TCP may hold back an acknowledgement.
const maxAckDelay = 500 * time.Millisecond

// received also counts what TLS has of a record that isn't whole yet.
func (c *conn) received() uint64 { return c.in.total + c.socket.Arrived() }

func (c *conn) Probe() soft.Health {
	unacknowledged := c.socket.Unacknowledged()
	now := probe{delivered: c.out.written - uint64(unacknowledged), received: c.received(), messages: c.receivedMSN[rdmap.QueueSend], starved: c.starved}
	if c.qp.Send.Fetches() > 0 {
		// A frozen peer's TCP goes on taking what is posted behind an unanswered read.
		now.delivered = min(now.delivered, c.qp.Send.Fetch(0).Mark)
	}
	busy := c.qp.Send.InFlight() > 0 || c.midway()
	health := soft.Health{
		Waiting: busy || unacknowledged > 0,
		Moved:   now.delivered != c.probed.delivered,
		Heard:   now.received != c.probed.received || now.messages != c.probed.messages || c.starved,
		Unready: now.starved && c.probed.starved && now.messages == c.probed.messages,
		Hint:    "its process may be stopped",
	}
	if unacknowledged > 0 {
		if now.ackDue = c.probed.ackDue; health.Moved || now.ackDue.IsZero() {
			now.ackDue = time.Now().Add(maxAckDelay)
		}
		// After the last message, a delayed acknowledgement isn't silence.
		health.Heard = health.Heard || !busy && time.Now().Before(now.ackDue)
	}
	c.probed = now
	if c.muted {
		health.Hint = "without MPA's peer-to-peer mode, the connecting end must send first"
	} else if size, stuck := c.socket.Retransmitting(); stuck {
		health.Hint = fmt.Sprintf("TCP retransmits in vain: its host is down, or the path drops large packets "+
			"(segments have up to %d bytes; check the MTU of every hop)", size)
	}
	return health
}
