package cm

import (
	"container/list"
	"net/netip"
	"slices"
	"time"

	wire "github.com/darter-rdma/darter/internal/wire/cm"
)

// What an MRA asks for. Linux heeds only the first, and then waits so long before each of 15 more tries.
const (
	thinking        wire.Timeout = 24 // 69 s: the request waits for the program
	heldBack        wire.Timeout = 12 // 17 ms, so that Darter's own backoff decides: there was no room for it
	heldBackForeign wire.Timeout = 20 // 4.3 s
)

// A Listener takes the requests for a service. The host sets its exported fields before Listen.
type Listener[O any] struct {
	// Addr is the local address, or unspecified for all.
	Addr    netip.Addr
	Service wire.ServiceID
	// Backlog is how many requests can wait for Next. Further clients are told to ask again.
	Backlog int
	// Patience is how long a client has to confirm its acceptance.
	Patience time.Duration
	// Notify says that Next has another request. It must not call the Manager.
	Notify func()

	waiting list.List // of *Conn[O]
}

func (l *Listener[O]) covers(addr netip.Addr) bool {
	return l.Addr.IsUnspecified() || l.Addr.WithZone("") == addr.WithZone("")
}

// Listen starts a listener, or returns ErrInUse.
func (m *Manager[O]) Listen(l *Listener[O]) error {
	others := m.listeners[l.Service]
	if slices.ContainsFunc(others, func(o *Listener[O]) bool { return o.covers(l.Addr) || l.covers(o.Addr) }) {
		return ErrInUse
	}
	m.listeners[l.Service] = append(others, l)
	return nil
}

// Unlisten stops a listener, and refuses the requests that Next hasn't returned.
func (m *Manager[O]) Unlisten(now time.Duration, l *Listener[O]) {
	m.setTime(now)
	m.listeners[l.Service] = slices.DeleteFunc(m.listeners[l.Service], func(o *Listener[O]) bool { return o == l })
	if len(m.listeners[l.Service]) == 0 {
		delete(m.listeners, l.Service)
	}
	for l.waiting.Len() > 0 {
		m.deny(l.waiting.Front().Value.(*Conn[O]), wire.UnknownService, nil)
	}
}

// Waiting returns the number of requests that Next has yet to return.
func (l *Listener[O]) Waiting() int { return l.waiting.Len() }

// Next returns the oldest request, for Accept or Reject, or nil.
func (l *Listener[O]) Next() *Conn[O] {
	if l.waiting.Len() == 0 {
		return nil
	}
	c := l.waiting.Remove(l.waiting.Front()).(*Conn[O])
	c.place = nil
	return c
}

// onRequest takes a REQ or a SIDR_REQ.
func (m *Manager[O]) onRequest(a *arrival) {
	datagram, mark := a.Kind == wire.SIDRREQ, wire.Mark(a.GUID)
	if datagram && wire.Mark(a.Transaction).Valid() {
		mark = wire.Mark(a.Transaction) &^ (1 << doorShift)
	}
	peer := a.sender(mark)
	if c := m.byRequest[name{peer, a.LocalID}]; c != nil {
		if c.datagram == datagram {
			m.onDuplicate(c, a)
		}
		return
	}
	var header wire.IPHeader
	l, refusal := m.admit(a, peer, &header)
	if l == nil {
		if refusal.Kind != 0 {
			m.answer(a, peer, refusal)
		}
		return
	}
	c := &Conn[O]{
		Local: netip.AddrPortFrom(a.to, a.Service.Port()), Remote: netip.AddrPortFrom(a.from.Addr(), header.Source.Port()),
		Peer: termsIn(a, mark, a.Private[wire.IPHeaderSize:]), MTU: a.Path.MTU.Bytes(), TrafficClass: a.Path.TrafficClass,
		state: requested, datagram: datagram, peerID: a.LocalID, peer: peer, transaction: a.Transaction, listener: l,
	}
	m.add(c)
	if m.byRequest[name{peer, a.LocalID}] = c; !datagram {
		m.byQP[name{peer, a.QP}] = c
	}
	c.place = l.waiting.PushBack(c)
	l.Notify()
}

// admit returns the listener that takes a new request, or else the answer, which is zero if there is none.
// Nothing is kept of a request that isn't taken.
func (m *Manager[O]) admit(a *arrival, peer device, header *wire.IPHeader) (*Listener[O], wire.Message) {
	datagram := a.Kind == wire.SIDRREQ
	deny := func(reason wire.Reason) wire.Message { return m.denial(peer, datagram, a.Service, reason, nil) }
	i := slices.IndexFunc(m.listeners[a.Service], func(l *Listener[O]) bool { return l.covers(a.to) })
	if i < 0 || datagram != (a.Service.At(0) == wire.DatagramPorts) {
		return nil, deny(wire.UnknownService)
	}
	l := m.listeners[a.Service][i]
	if header.Parse(a.Private) != nil {
		return nil, deny(wire.Unsupported)
	}
	if !datagram {
		if a.Transport != wire.ReliableConnected {
			return nil, deny(wire.InvalidTransport)
		}
		// A queue pair has one connection. Darter's transactions show which request is the later.
		if old := m.byQP[name{peer, a.QP}]; old != nil {
			if old.Darter() && old.listener != nil && a.Transaction < old.transaction {
				return nil, wire.Message{}
			}
			if m.abandon(old, Ending{Cause: Stale}); !old.Darter() {
				return nil, deny(wire.Stale)
			}
		}
	}
	switch crowded := l.waiting.Len() >= l.Backlog || m.full(); {
	case crowded && peer.guid.Valid():
		return nil, wire.Message{Kind: wire.MRA, Delay: heldBack}
	case crowded && datagram: // only Darter knows an MRA for these
		return nil, wire.Message{}
	case crowded:
		return nil, wire.Message{Kind: wire.MRA, Delay: heldBackForeign}
	case datagram:
		return l, wire.Message{}
	}
	switch most := m.host.PathMTU(a.to, a.from.Addr()); {
	case most == 0:
		return nil, wire.Message{}
	case a.Path.MTU == 0 || a.Path.MTU > wire.MTUFor(most):
		return nil, wire.Message{Kind: wire.REJ, Reason: wire.InvalidMTU, Info: []byte{byte(wire.MTUFor(most)) << 4}}
	}
	return l, wire.Message{}
}

// onDuplicate answers a request again.
func (m *Manager[O]) onDuplicate(c *Conn[O], a *arrival) {
	c.askedAt, c.transaction = m.now, a.Transaction // which names the door
	switch {
	case c.state == requested && (c.Darter() || !c.datagram):
		m.tell(c, &wire.Message{Kind: wire.MRA, Delay: thinking})
	case c.state == ended && (c.last == nil || c.last.Kind == wire.DREP):
		m.tell(c, &wire.Message{Kind: wire.REJ, Reason: wire.Stale})
	case c.last != nil:
		m.tell(c, c.last)
	}
}

// Accept grants a request that Next has returned. Packets may flow at once; if the client doesn't confirm,
// the connection ends. A request for a datagram service ends now, as Resolved.
func (m *Manager[O]) Accept(now time.Duration, c *Conn[O], t Terms) error {
	if c.state != requested {
		return ErrEnded
	}
	reply := m.message(wire.REP, t)
	if c.datagram {
		reply.Kind, reply.Service, reply.Info = wire.SIDRREP, c.listener.Service, m.infoFor(c.peer, len(t.Private))
	}
	if len(t.Private) > reply.Kind.PrivateSize() {
		return ErrPrivate
	}
	m.setTime(now)
	reply.Private, reply.Delay, reply.InitiatorDepth = slices.Clone(t.Private), ackDelay, min(t.MaxReads, c.Peer.MaxPeerReads)
	if !c.Darter() { // Linux would take it for its own limit, even one that its adapter can't reach
		reply.ResponderResources = min(t.MaxPeerReads, c.Peer.MaxReads)
	}
	c.state, c.qp, c.last = replied, t.QP, reply
	if m.tell(c, reply); c.datagram {
		m.end(c, Ending{Cause: Resolved})
	} else {
		m.await(c, c.listener.Patience)
	}
	return nil
}

// Heard says that a packet has come on an accepted connection, which shows that the client has the REP.
// That is kept all the same, since the packet may be a stray from the queue pair's last connection.
func (m *Manager[O]) Heard(c *Conn[O]) {
	if c.state == replied {
		c.state = established
		m.stopTimer(c)
		m.host.Confirmed(c)
	}
}

// Reject turns down a request that Next has returned, unless it has ended.
func (m *Manager[O]) Reject(now time.Duration, c *Conn[O], private []byte) error {
	if len(private) > wire.REJ.PrivateSize() || c.datagram && len(private) > wire.SIDRREP.PrivateSize() {
		return ErrPrivate
	}
	if m.setTime(now); c.state == requested {
		m.deny(c, wire.ByProgram, slices.Clone(private))
	}
	return nil
}

func (m *Manager[O]) deny(c *Conn[O], reason wire.Reason, private []byte) {
	denial := m.denial(c.peer, c.datagram, c.listener.Service, reason, private)
	c.last = &denial
	m.tell(c, c.last)
	m.end(c, Ending{Cause: Closed})
}

// denial returns a REJ, or a SIDR_REP to the same effect.
func (m *Manager[O]) denial(peer device, datagram bool, service wire.ServiceID, reason wire.Reason, private []byte) wire.Message {
	denial := wire.Message{Kind: wire.REJ, Reason: reason, Info: m.infoFor(peer, len(private)), Private: private}
	if datagram {
		denial.Kind, denial.Service, denial.Status = wire.SIDRREP, service, wire.NoSuchService
		if reason != wire.UnknownService {
			denial.Status = wire.Declined
		}
	}
	return denial
}
