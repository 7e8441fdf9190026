//go:build linux

package roce

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"syscall"
	"time"

	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/rc"
	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/soft/reliable"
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
	// class is IP's traffic class, whose bits for congestion don't count.
	class uint8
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

// A conn implements soft.Conn. All of it belongs to the owner of QP.Link, unless noted.
type conn struct {
	reliable.Conn
	terms

	box      mailbox
	checker  checker
	heardAt  time.Duration
	out      outbox
	obstacle error // why the last train that failed couldn't be sent

	alarm    progress.Alarm
	reported rc.Counters
}

func (q *qp) Offload(inlet *channel.Inlet) (channel.Channel, error) {
	return reliable.Offload(q.QP, inlet)
}

// newConn returns a connection, which gets no packets until it is opened.
func (q *qp) newConn(t terms) *conn {
	c, o := &conn{terms: t}, &q.device.options
	c.box.Link, c.box.Tenant, c.box.number, c.box.peer, c.box.peerQPN = &q.Link, c, q.Number(), t.peer, t.peerQPN
	c.out.init(t.port)
	c.out.aim(t.local, t.peer)
	c.out.class = t.class&^congestionBits | sys.DefaultClass
	c.Init(q.QP, rc.Config{
		MTU: t.mtu, SendPSN: t.sendPSN, ReceivePSN: t.receivePSN, PeerReads: t.peerReads, Extended: t.extended,
		Timeout: o.AckTimeout, FirstPeriod: o.AckTimeout, Fixed: o.FixedTimeout, Retries: o.Retries, ReceiverRetries: o.ReceiverRetries,
	}, c)
	if c.alarm.Init(&q.Link); t.record != nil {
		c.heardAt = progress.Now()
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

// hangUp ends the connection at the peer's wish, behind the packets that came before. It takes the link itself.
func (c *conn) hangUp(how string, parting wire.Parting) {
	c.QP.Link.Lock()
	defer c.QP.Link.Release()
	c.takeLast()
	reliable.TakeParting(c.Now, &c.Machine, parting)
	if !c.Ended {
		c.QP.PeerLeft(how)
	}
}

func (c *conn) takeLast() {
	if !c.Ended && c.QP.Inlet != nil {
		c.QP.Inlet.Drain()
	}
	if c.Now = progress.Now(); !c.Ended {
		c.box.Drain()
	}
}

func (c *conn) Take(from *origin, b []byte) bool {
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
	case c.Received == 0 && c.record != nil:
		c.record.heard()
	}
	c.Received, c.heardAt = c.Received+1, c.Now
	taken := c.Machine.Receive(c.Now, p, from.marked())
	p.Payload = nil // or it would keep the mailbox's buffer
	return taken
}

func (c *conn) Advance() bool {
	c.Now = progress.Now()
	moved := c.port.poll(&c.box, c.Now)
	if fault := c.box.fault.Load(); fault != nil && !c.Ended {
		c.takeFault(fault)
	}
	if c.Ended {
		return true
	}
	if c.Digest(moved); moved {
		c.Machine.Share = c.port.packets(c.mtu)
	}
	moved = c.Transmit(!c.box.Roused()) || moved
	c.port.device.counters.transport.Follow(&c.Machine.Counters, &c.reported)
	return moved
}

// Room implements reliable.Carrier, as do the next three.
func (c *conn) Room() bool { return c.out.room() }

func (c *conn) Open(p *ib.Packet, n int) (payload []byte) {
	p.PKey, p.DestQP = ib.DefaultPKey, c.peerQPN
	return c.out.open(p, n)
}

func (c *conn) Seal(keep bool) {
	if keep {
		c.out.seal()
	}
}

func (c *conn) Flush() (sent, full bool) {
	if c.out.empty() {
		return false, false
	}
	full = !c.out.room()
	c.flush()
	return c.out.empty(), full && c.out.empty()
}

// trustFor is how long a peer that has been heard may leave a request unanswered, and be silent, before it
// counts as unreachable.
const trustFor = time.Second

func (c *conn) flush() {
	c.out.trusted = c.heardAt != 0 && min(c.Machine.Unanswered(c.Now), c.Now-c.heardAt) < trustFor
	if err := c.out.flush(); err != nil {
		if c.obstacle = err; errors.Is(err, syscall.EMSGSIZE) {
			c.box.fault.Store(&sys.UDPFault{Err: syscall.EMSGSIZE})
		}
	}
}

func (c *conn) takeFault(fault *sys.UDPFault) {
	switch c.takeLast(); {
	case c.Ended:
	case fault.Err == syscall.ECONNREFUSED:
		c.QP.PeerLeft("the peer's port is closed: its process has ended")
	default:
		c.QP.FailOldest(verbs.StatusRetryExceeded, fmt.Sprintf(
			"the path drops packets with a payload of %d bytes; check the MTU of every hop, or lower Options.MTU or DARTER_ROCE_MTU", c.mtu))
	}
}

func (c *conn) Linger() bool { return c.Advance() }

func (c *conn) Foresee(signs *sys.Signs) {
	foresee(signs, &c.box, &c.out, c.Sending())
	if deadline := c.Machine.Deadline(); deadline != 0 {
		signs.Expire(deadline - c.Now)
	}
}

func (c *conn) Rouse() { c.port.office.Rouse(&c.box.Box) }

func (c *conn) Rest() (sys.Interest, bool) {
	if c.out.empty() {
		if c.Machine.Settle(); !c.out.empty() {
			c.flush()
		}
	}
	c.alarm.Set(c.Machine.Deadline())
	return 0, settle(&c.box, &c.out, &c.alarm, c.heardAt, c.Sending())
}

func (*conn) Signalled() sys.Interest { return 0 }

// End sends what is in the outbox, as that may hold the last acknowledgement or a NAK.
func (c *conn) End(error) (farewell soft.Farewell) {
	c.Ended = true
	c.alarm.Stop()
	if _ = c.out.flush(); !c.out.room() { // nothing can be done about an error, or a full socket
		c.out.discard()
	}
	c.Machine.Part()
	_ = c.out.flush()
	c.port.leave(&c.box)
	c.port.device.counters.transport.Follow(&c.Machine.Counters, &c.reported)
	if c.record != nil {
		farewell.Await = c.record.leave(reliable.Parting(&c.Machine))
	}
	return farewell
}

func (c *conn) Probe() soft.Health {
	health := c.Health()
	health.Hint = fmt.Sprintf("its process may be stopped, its host down, or the path may drop large packets "+
		"(payloads have up to %d bytes; check the MTU of every hop)", c.mtu)
	if health.Moved {
		c.obstacle = nil
	}
	switch {
	case !c.out.empty():
		health.Hint = "the socket has no room to send; packets for hosts that are down may be filling it"
	case c.obstacle != nil:
		health.Hint = "packets couldn't be sent: " + c.obstacle.Error()
	case c.Received == 0:
		health.Hint = fmt.Sprintf("nothing ever came from it; check that it is connected, and that UDP passes between %v and port %d", c.peer, c.port.number)
	}
	return health
}
