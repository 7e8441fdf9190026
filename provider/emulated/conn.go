package emulated

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/darter-rdma/darter/internal/mux"
	"github.com/darter-rdma/darter/internal/rc"
	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/soft/mail"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/soft/reliable"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/ib"
	wire "github.com/darter-rdma/darter/internal/wire/mux"
	"github.com/darter-rdma/darter/verbs"
)

// A conn implements soft.Conn. All of it belongs to the owner of QP.Link, unless noted.
type conn struct {
	reliable.Conn
	session *session
	ends    *mux.Ends // the session's
	route   *route    // its path
	mtu     int       // of datagrams

	box      mail.Box[wire.Header]
	term     rc.Term // belongs to the owner of the port's link
	alarm    progress.Alarm
	packet   ib.Packet
	staged   int // packets since the last flush
	activeAt time.Duration
	reported rc.Counters

	// A listener's end repeats its acceptance on demand, and closes confirmed when the client has it.
	acceptance []byte
	confirmed  chan struct{}
	peerLeft   wire.Kind // how, if it has
	spliced    bool
}

// newConn takes over a session that has a peer, but gets no packets until it is opened.
func (q *qp) newConn(s *session, mtu, peerReads int) *conn {
	c := &conn{session: s, ends: &s.ends, route: s.ends.Path.(*route), mtu: mtu}
	c.box.Link, c.box.Tenant = &q.Link, c
	c.Init(q.QP, rc.Config{
		MTU: wire.Payload(mtu), SendPSN: s.ends.Own.PSN(), ReceivePSN: s.ends.Peer.PSN(), PeerReads: peerReads, Extended: true,
	}, c)
	c.Machine.Share = s.port.share()
	c.alarm.Init(&q.Link)
	return c
}

// open follows the attaching of the connection to its queue pair.
func (c *conn) open() {
	c.session.port.office.Enter()
	c.session.conn.Store(c)
}

// establish connects a queue pair in verbs.StateInit to a peer that serves so many reads at once, and
// tells it so. It takes the link itself.
func (q *qp) establish(c *conn, reads int, kind wire.Kind, payload []byte) error {
	q.Link.Lock()
	defer q.Link.Release()
	if failure := q.device.port.failure.Load(); failure != nil {
		c.alarm.Stop()
		return failure
	}
	if err := q.Adopt(c, nil, reads); err != nil {
		c.alarm.Stop()
		return err
	}
	c.open()
	tell(c.ends, kind, payload)
	return nil
}

// Splice implements mux.Splicer.
func (q *qp) Splice(tenant mux.Tenant) (*mux.Line, error) {
	q.Link.Lock()
	c, connected := q.Conn().(*conn)
	if !connected {
		q.Link.Unlock()
		return nil, cmp.Or(q.Err(), verbs.ErrState)
	}
	c.spliced = true
	c.Machine.Settle()
	bookmark, memory := c.Machine.Bookmark(), q.Memory
	q.Hush()
	q.Link.Release()

	// Until the line is there, the session has what arrives dropped, and the peer repeats that.
	p := q.device.port
	p.office.Link.Lock()
	if c.session.forget(); p.failure.Load() != nil {
		p.office.Link.Release()
		c.route.Close()
		return nil, p.failure.Load()
	}
	p.exchange.Memory = memory
	return p.exchange.Add(*c.ends, c.mtu, bookmark, tenant), nil
}

func (c *conn) Take(h *wire.Header, payload []byte) bool {
	device := c.session.port.device
	switch {
	case h.From != c.ends.Peer:
		device.misaddressed.Add(1)
		return true
	case h.Kind == wire.Request:
		if c.acceptance != nil {
			tell(c.ends, wire.Accept, c.acceptance)
		}
		return true
	case c.confirmed != nil:
		close(c.confirmed)
		c.confirmed = nil
	}
	switch h.Kind {
	case wire.Packet:
		if c.packet.Parse(payload) != nil {
			device.malformed.Add(1)
			break
		}
		c.Received++
		taken := c.Machine.Receive(c.Now, &c.packet, false)
		c.packet.Payload = nil // or it would keep the box's buffer
		return taken
	case wire.Ping:
		tell(c.ends, wire.Pong, nil)
	case wire.Leave, wire.Gone:
		c.peerLeft = h.Kind
		if reliable.TakeParting(c.Now, &c.Machine, wire.PartingIn(payload)); !c.Ended {
			c.QP.PeerLeft(mux.HowLeft(h.Kind))
		}
	default:
	}
	return true
}

func (c *conn) Advance() bool {
	p := c.session.port
	c.Now = progress.Now()
	moved, inside := p.office.Visit(&c.box)
	if inside {
		taken, _ := p.dispatch(c, c.Now)
		moved = moved || taken
		p.office.Depart(&c.box)
	}
	if failure := p.failure.Load(); failure != nil && !c.Ended {
		c.QP.FailOldest(failure.Status, failure.Reason)
	}
	if c.Ended {
		return true
	}
	if c.Digest(moved); moved {
		c.Machine.Share = p.share()
	}
	if moved = c.Transmit(!c.box.Roused()) || moved; moved {
		c.activeAt = c.Now
	}
	p.device.transport.Follow(&c.Machine.Counters, &c.reported)
	return moved
}

// packetsPerFlush is a train of RoCE's, on which the peer can start while the next is built.
const packetsPerFlush = 15

// Room implements reliable.Carrier, as do the next three.
func (c *conn) Room() bool { return c.staged < packetsPerFlush && c.route.Room() }

func (c *conn) Open(p *ib.Packet, n int) []byte { return c.ends.Open(p, n) }

func (c *conn) Seal(keep bool) {
	c.staged++
	c.route.Seal(keep)
}

func (c *conn) Flush() (sent, full bool) {
	if sent, full, c.staged = c.staged > 0, c.staged >= packetsPerFlush, 0; sent {
		c.route.lane.flush()
	}
	return sent, full
}

func (c *conn) Linger() bool { return c.Advance() }

func (c *conn) Rouse() { c.session.port.office.Rouse(&c.box) }

const (
	// stuckPause is the time between two tries of a lane that has no room.
	stuckPause = 200 * time.Microsecond
	// A box that has grown is given up after idleAfter.
	idleAfter = time.Second
)

func (c *conn) Rest() (sys.Interest, bool) {
	p := c.session.port
	c.Machine.Settle()
	c.Flush()
	c.alarm.Set(c.Machine.Deadline())
	switch {
	case !p.office.Rest(&c.box) || p.failure.Load() != nil:
		return 0, false
	case c.Sending() && c.route.Room():
		return 0, false
	case c.Sending():
		c.alarm.Set(progress.Now() + stuckPause)
	case c.box.Peak() <= ib.MaxMTU:
	case progress.Now() < c.activeAt+idleAfter:
		c.alarm.Set(c.activeAt + idleAfter)
	default:
		c.box.Trim()
	}
	return 0, true
}

func (*conn) Signalled() sys.Interest { return 0 }

// The end is repeated for the queue pair's timeout, but for no less than leastPatience. Without a timeout,
// it is for mostPatience.
const leastPatience, mostPatience = 2 * time.Second, time.Minute

func (c *conn) End(error) (farewell soft.Farewell) {
	s := c.session
	c.Ended = true
	c.alarm.Stop()
	c.Machine.Part()
	c.Flush()
	s.conn.Store(nil)
	s.port.office.Leave(&c.box)
	s.port.device.transport.Follow(&c.Machine.Counters, &c.reported)
	switch parting := wire.AppendParting(nil, reliable.Parting(&c.Machine)); {
	case c.spliced:
	case c.peerLeft == wire.Leave:
		tell(c.ends, wire.Gone, parting)
		s.close()
	case c.peerLeft == wire.Gone || c.ends.Own&wire.ByAddress == 0:
		s.close()
	default:
		tell(c.ends, wire.Leave, parting)
		patience := max(cmp.Or(c.QP.Attrs.Timeout, mostPatience), leastPatience)
		farewell.Await = func(ctx context.Context) error { return s.leave(ctx, parting, patience) }
	}
	return farewell
}

func (c *conn) Probe() soft.Health {
	health := c.Health()
	health.Hint = fmt.Sprintf("its process may have ended or be stopped, its host be down, or the path drop large packets "+
		"(datagrams have up to %d bytes; check the MTU of every hop)", c.mtu)
	if c.Received == 0 {
		health.Hint = "nothing ever came from it; check that it is connected, and that datagrams pass both ways"
	}
	return health
}
