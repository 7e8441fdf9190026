package cm

import (
	"net/netip"
	"slices"
	"time"

	wire "github.com/darter-rdma/darter/internal/wire/cm"
	"github.com/darter-rdma/darter/internal/wire/ib"
)

const (
	// dialPatience is how long a dialler bears silence. It is about as long as Linux does.
	dialPatience = time.Minute
	// maxRestarts bounds the fresh starts of one Dial: enough to try every MTU, and a few more.
	maxRestarts = 8
)

// Dial asks the listener at remote for a connection. The host gets Accepted or Ended, and can give up by
// Close. The port of local is only told to the peer. The listener may lower the MTU.
func (m *Manager[O]) Dial(now time.Duration, owner O, local, remote netip.AddrPort, mtu int, t Terms) (*Conn[O], error) {
	request := m.message(wire.REQ, t)
	request.Service = wire.ConnectedPorts.At(remote.Port())
	request.RemoteTimeout, request.LocalTimeout, request.Retries, request.CMRetries = cmDelay, cmDelay, ackRetries, cmRetries
	request.Path = wire.Path{
		Local: local.Addr(), Remote: remote.Addr(), MTU: wire.MTUFor(mtu),
		FlowLabel: m.random.Uint32N(1 << 20), HopLimit: hopLimit, AckTimeout: ackDelay,
	}
	c := &Conn[O]{Owner: owner, Local: local, Remote: remote, MTU: request.Path.MTU.Bytes(), qp: t.QP, last: request}
	return m.dial(now, c, t.Private)
}

// Resolve asks the listener at remote for the queue pair of its datagram service. The host gets Ended,
// and with Resolved the answer is in Peer and Endpoint. It can give up by Close.
func (m *Manager[O]) Resolve(now time.Duration, owner O, local, remote netip.AddrPort, private []byte) (*Conn[O], error) {
	request := &wire.Message{Kind: wire.SIDRREQ, PKey: ib.DefaultPKey, Service: wire.DatagramPorts.At(remote.Port())}
	return m.dial(now, &Conn[O]{Owner: owner, Local: local, Remote: remote, datagram: true, last: request}, private)
}

func (m *Manager[O]) dial(now time.Duration, c *Conn[O], private []byte) (*Conn[O], error) {
	if wire.IPHeaderSize+len(private) > c.last.Kind.PrivateSize() {
		return nil, ErrPrivate
	}
	if m.setTime(now); m.full() {
		return nil, ErrFull
	}
	c.last.Private = append(make([]byte, wire.IPHeaderSize), private...)
	(&wire.IPHeader{Source: c.Local, Dest: c.Remote.Addr()}).Put(c.last.Private)
	m.begin(c)
	m.knock(c)
	return c, nil
}

// begin gives a request an ID, a transaction and a timer. A REQ's transaction is higher than all before it.
func (m *Manager[O]) begin(c *Conn[O]) {
	m.add(c)
	m.serial++
	if c.transaction = m.serial << (doorShift + 1); c.datagram {
		c.transaction = uint64(wire.NewMark(uint32(m.serial << 1)).With(len(c.last.Private) - wire.IPHeaderSize))
	}
	m.await(c, dialPatience)
}

// dialOf returns the request with that ID, if it is unanswered and the message comes from where it went.
func (m *Manager[O]) dialOf(a *arrival, id uint32) *Conn[O] {
	if c := m.byID[id]; c != nil && c.state == dialling && c.Remote.Addr() == a.from.Addr() {
		c.reached = true
		return c
	}
	return nil
}

// onDenial takes the REJ of a REQ.
func (m *Manager[O]) onDenial(c *Conn[O], a *arrival) {
	mark := wire.MarkIn(a.Info)
	switch {
	case a.Reason == wire.UnknownService:
		m.shutDoor(c, doorOf(a.Transaction), !mark.Valid())
	case a.Reason == wire.InvalidMTU && c.MTU > ib.MinMTU && c.restarts < maxRestarts:
		if c.MTU /= 2; len(a.Info) > 0 && wire.MTU(a.Info[0]>>4).Bytes() > 0 {
			c.MTU = min(c.MTU, wire.MTU(a.Info[0]>>4).Bytes())
		}
		c.last.Path.MTU = wire.MTUFor(c.MTU)
		m.restart(c, doorOf(a.Transaction))
	case a.Reason == wire.Stale && c.restarts < maxRestarts: // the listener has now dropped what was in the way
		m.restart(c, doorOf(a.Transaction))
	case a.Reason == wire.ByProgram:
		m.end(c, Ending{Cause: Rejected, Reason: a.Reason, Private: slices.Clone(mark.Trim(a.Private))})
	default:
		m.end(c, Ending{Cause: Rejected, Reason: a.Reason})
	}
}

// restart asks again under a new ID, so that the request isn't taken for a duplicate, nor a late REJ for its answer.
func (m *Manager[O]) restart(c *Conn[O], d door) {
	delete(m.byID, c.id)
	c.restarts++
	c.choose(d)
	m.begin(c)
	m.askAgain(c)
}

func (m *Manager[O]) onREP(a *arrival) {
	peer := a.sender(wire.Mark(a.GUID))
	if c := m.connOf(a); c != nil && c.state != ended {
		if c.state == established {
			m.tell(c, &wire.Message{Kind: wire.RTU})
		}
		return
	}
	c := m.dialOf(a, a.RemoteID)
	if c == nil || c.datagram {
		m.answer(a, peer, wire.Message{Kind: wire.REJ, Subject: wire.AboutREP, Reason: wire.UnknownID})
		return
	}
	m.stopTimer(c)
	delete(m.refusals, c.Remote)
	c.state, c.peer, c.peerID, c.transaction = accepted, peer, a.LocalID, a.Transaction
	c.Peer = termsIn(a, wire.Mark(a.GUID), a.Private)
	if old := m.byQP[name{peer, a.QP}]; old != nil {
		m.abandon(old, Ending{Cause: Stale})
	}
	m.byQP[name{peer, a.QP}] = c
	m.host.Accepted(c)
}

// Confirm tells the listener that the queue pair is ready, unless the connection is ending.
func (m *Manager[O]) Confirm(c *Conn[O]) {
	if c.state == accepted {
		c.state, c.last = established, nil
		m.tell(c, &wire.Message{Kind: wire.RTU})
	}
}

func (m *Manager[O]) onSIDRREP(a *arrival) {
	c, mark := m.dialOf(a, a.LocalID), wire.MarkIn(a.Info)
	if c == nil || !c.datagram {
		return
	}
	switch a.Status {
	case wire.Resolved:
		c.peer, c.Peer = a.sender(mark), termsIn(a, mark, a.Private)
		m.end(c, Ending{Cause: Resolved})
	case wire.NoSuchService:
		m.shutDoor(c, doorOf(a.Transaction), !mark.Valid())
	case wire.Declined:
		m.end(c, Ending{Cause: Rejected, Reason: wire.ByProgram, Private: slices.Clone(mark.Trim(a.Private))})
	default:
		m.end(c, Ending{Cause: Rejected, Reason: wire.Unsupported})
	}
}
