package roce

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"syscall"
	"time"

	"github.com/darter-rdma/darter/internal/rc"
	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/sys"
	wire "github.com/darter-rdma/darter/internal/wire/cm"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

// terms is what the ends of a connection have agreed.
type terms struct {
	port                *port
	local               netip.Addr
	peer                netip.AddrPort
	peerQPN             uint32
	sendPSN, receivePSN uint32
	mtu, peerReads      int
	// extended means that the peer is Darter.
	extended bool
	// record is nil out of band.
	record record
}

// A record is a connection as the manager knows it. The owner of the link calls it, and mustn't be blocked.
type record interface {
	// heard reports the peer's first packet.
	heard()
	// leave reports that the connection has ended at this end, and what to tell the peer. It
	// returns what waits until the peer has confirmed that, or nil if there is nothing to wait for.
	leave(wire.Parting) func(context.Context) error
}

// A conn implements soft.Conn, and is the host of its state machine. All of it belongs to the owner of
// qp.Link, unless noted.
type conn struct {
	qp *soft.QP
	terms
	machine rc.Conn[part]
	ended   bool
	now     time.Duration // at the start of the pass

	box      mailbox
	checker  checker
	received uint64
	heardAt  time.Duration
	out      outbox
	obstacle error // why the last train that failed couldn't be sent

	requests
	patterns *patterns // nil until one is needed
	channel  *offload  // likewise

	alarm    alarm
	reported rc.Counters
	probed   probe
}

// newConn returns a connection, which gets no packets until it is opened.
func (q *qp) newConn(t terms) *conn {
	c, o := &conn{qp: q.QP, terms: t}, &q.device.options
	c.box.link, c.box.tenant, c.box.number, c.box.peer, c.box.peerQPN = &q.Link, c, q.Number(), t.peer, t.peerQPN
	c.out.init(t.port)
	c.out.aim(t.local, t.peer)
	c.machine.Init(rc.Config{
		MTU: t.mtu, SendPSN: t.sendPSN, ReceivePSN: t.receivePSN, PeerReads: t.peerReads, Extended: t.extended,
		Timeout: o.AckTimeout, FirstPeriod: o.AckTimeout, Fixed: o.FixedTimeout, Retries: o.Retries, ReceiverRetries: o.ReceiverRetries,
	}, c)
	if c.alarm.init(&q.Link); t.record != nil {
		c.heardAt = clock()
	}
	return c
}

// open follows the attaching of the connection to its queue pair.
func (c *conn) open() {
	c.port.enter(&c.box)
	c.port.device.LogAside(slog.LevelDebug, "connection opened", slog.Uint64("qp", uint64(c.box.number)), slog.String("local", c.local.String()),
		slog.String("peer", c.peer.String()), slog.Int("mtu", c.mtu), slog.Bool("extended", c.extended))
}

// establish connects a queue pair in verbs.StateInit to a peer that serves so many reads at once. It takes
// the link itself.
func (q *qp) establish(t terms, reads int) (*conn, error) {
	c := q.newConn(t)
	q.Link.Lock()
	defer q.Link.Release()
	if err := q.Adopt(c, nil, reads); err != nil {
		return nil, err
	}
	c.open()
	return c, nil
}

// hangUp ends the connection at the peer's wish, behind the packets that came before. A parting stands in for
// its last ACK or NAK, which may have been lost. It takes the link itself.
func (c *conn) hangUp(how string, parting wire.Parting) {
	c.qp.Link.Lock()
	defer c.qp.Link.Release()
	if c.takeLast(); parting.Refusal > ib.SequenceError {
		c.machine.Receive(c.now, &ib.Packet{Opcode: ib.Acknowledge, PSN: parting.Expected, Syndrome: parting.Refusal}, false)
	} else if parting.Known {
		c.machine.Acknowledge(parting.Expected)
	}
	if !c.ended {
		c.qp.PeerLeft(how)
	}
}

func (c *conn) takeLast() {
	if !c.ended && c.qp.Inlet != nil {
		c.qp.Inlet.Drain()
	}
	if c.now = clock(); !c.ended {
		c.box.drain()
	}
}

func (c *conn) take(from *origin, b []byte) bool {
	counters := &c.port.device.counters
	if from.remote.Addr() != c.peer.Addr() {
		counters.misaddressed.Add(1)
		return true
	}
	p := c.checker.open(counters, c.port.number, from, b)
	switch {
	case p == nil:
		return true
	case p.Opcode.Datagram():
		counters.misaddressed.Add(1)
		return true
	case c.received == 0 && c.record != nil:
		c.record.heard()
	}
	c.received, c.heardAt = c.received+1, c.now
	taken := c.machine.Receive(c.now, p, from.marked())
	p.Payload = nil // or it would keep the mailbox's buffer
	return taken
}

func (c *conn) Advance() bool {
	c.now = clock()
	moved := c.port.poll(&c.box, c.now)
	if fault := c.box.fault.Load(); fault != nil && !c.ended {
		c.takeFault(fault)
	}
	if c.ended {
		return true
	}
	if c.machine.Unready() && c.qp.Receive() != nil {
		c.machine.Ready()
	}
	if moved {
		if c.machine.Share = c.port.packets(c.mtu); c.machine.Midway() {
			c.qp.Watch()
		}
	}
	moved = c.transmit(!c.box.roused.Load()) || moved
	if counters := &c.machine.Counters; *counters != c.reported {
		c.port.device.counters.add(counters, &c.reported)
		c.reported = *counters
	}
	return moved
}

// trainsPerPass bounds a pass to about a megabyte.
const trainsPerPass = 16

// transmit issues and sends what it can, and reports whether anything moved.
func (c *conn) transmit(lull bool) (moved bool) {
	for range trainsPerPass {
		if moved = c.issue() || moved; c.ended {
			break
		}
		if c.machine.Transmit(c.now, lull); c.ended || c.out.empty() {
			break
		}
		full := !c.out.room()
		if c.flush(); !c.out.empty() {
			break
		}
		if moved = true; !full {
			break
		}
	}
	if c.channel != nil && !c.ended {
		c.channel.offerRoom()
	}
	return moved
}

// trustFor is how long a peer that has been heard may leave a request unanswered, and be silent, before it
// counts as unreachable.
const trustFor = time.Second

func (c *conn) flush() {
	c.out.trusted = c.heardAt != 0 && min(c.machine.Unanswered(c.now), c.now-c.heardAt) < trustFor
	if err := c.out.flush(); err != nil {
		if c.obstacle = err; errors.Is(err, syscall.EMSGSIZE) {
			c.box.fault.Store(&sys.UDPFault{Err: syscall.EMSGSIZE})
		}
	}
}

func (c *conn) takeFault(fault *sys.UDPFault) {
	switch c.takeLast(); {
	case c.ended:
	case fault.Err == syscall.ECONNREFUSED:
		c.qp.PeerLeft("the peer's port is closed: its process has ended")
	default:
		c.qp.FailOldest(verbs.StatusRetryExceeded, fmt.Sprintf(
			"the path drops packets with a payload of %d bytes; check the MTU of every hop, or lower Options.MTU or DARTER_ROCE_MTU", c.mtu))
	}
}

func (c *conn) Linger() bool { return c.Advance() }

func (c *conn) Rouse() { c.port.rouse(&c.box) }

func (c *conn) Rest() (sys.Interest, bool) {
	if c.out.empty() {
		if c.machine.Settle(); !c.out.empty() {
			c.flush()
		}
	}
	c.alarm.set(c.machine.Deadline())
	return 0, settle(&c.box, &c.out, &c.alarm, c.heardAt, c.machine.Pending() || c.unfinished)
}

func (*conn) Signalled() sys.Interest { return 0 }

func (*conn) Reconfigure() {}

// End sends what is in the outbox, as that may hold the last acknowledgement or a NAK.
func (c *conn) End(error) (farewell soft.Farewell) {
	c.ended = true
	c.alarm.timer.Stop()
	if _ = c.out.flush(); !c.out.room() { // nothing can be done about an error, or a full socket
		c.out.discard()
	}
	c.machine.Part()
	_ = c.out.flush()
	c.port.leave(&c.box)
	c.port.device.counters.add(&c.machine.Counters, &c.reported)
	if c.reported = c.machine.Counters; c.record != nil {
		parting := wire.Parting{Known: true}
		if parting.Refusal, parting.Expected = c.machine.Refused(); parting.Refusal == 0 {
			parting.Expected = c.machine.Expected()
		}
		farewell.Await = c.record.leave(parting)
	}
	return farewell
}

// A probe is the counters as the watchdog last saw them.
type probe struct {
	progress, notReady uint64
	expected           uint32
}

func (c *conn) Probe() soft.Health {
	m := &c.machine
	now := probe{m.Progress(), m.Counters.NotReady, m.Expected()}
	health := soft.Health{
		Waiting: m.Outstanding() > 0 || c.qp.Send.InFlight() > 0 || m.Midway() && !m.Unready(),
		Moved:   now.progress != c.probed.progress,
		// The peer's own requests don't excuse it from answering this end's.
		Heard:   m.Starved() && now.notReady != c.probed.notReady || m.Outstanding() == 0 && now.expected != c.probed.expected,
		Starved: m.Starved(),
		Hint: fmt.Sprintf("its process may be stopped, its host down, or the path may drop large packets "+
			"(payloads have up to %d bytes; check the MTU of every hop)", c.mtu),
	}
	if c.probed = now; health.Moved {
		c.obstacle = nil
	}
	switch {
	case !c.out.empty():
		health.Hint = "the socket has no room to send; packets for hosts that are down may be filling it"
	case c.obstacle != nil:
		health.Hint = "packets couldn't be sent: " + c.obstacle.Error()
	case c.received == 0:
		health.Hint = fmt.Sprintf("nothing ever came from it; check that it is connected, and that UDP passes between %v and port %d", c.peer, c.port.number)
	}
	return health
}
