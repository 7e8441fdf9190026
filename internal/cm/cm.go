// Package cm is InfiniBand's connection manager, as Linux's rdma_cm speaks it over RoCEv2. It makes and
// ends connections, and resolves datagram services.
//
// It does no I/O and reads no clock. A [Host] feeds it messages, calls and the time, which counts from any
// start. A Manager, with its listeners and connections, belongs to one goroutine at a time.
//
// Darter ends know each other by a [wire.Mark]. Only between them, private data has its exact length,
// answers go to the port that a message came from, and DREQ and DREP carry a [wire.Parting].
package cm

import (
	"errors"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/darter-rdma/darter/internal/agenda"
	wire "github.com/darter-rdma/darter/internal/wire/cm"
	"github.com/darter-rdma/darter/internal/wire/ib"
)

// MaxConns is how many connections and requests a Manager holds. Further clients are held back.
const MaxConns = 1 << 17

// The errors of calls.
var (
	ErrFull    = errors.New("cm: the table of connections is full")
	ErrInUse   = errors.New("cm: another listener has the address")
	ErrEnded   = errors.New("cm: the request has ended")
	ErrPrivate = errors.New("cm: the private data doesn't fit the message")
)

// A Host is what a Manager acts through. Its methods must not call the Manager, but for reading a Conn.
// O is what the host knows a connection by.
type Host[O any] interface {
	// Send sends a management datagram, which is valid during the call. It may be lost.
	Send(from netip.Addr, to netip.AddrPort, mad []byte)
	// PathMTU returns the largest payload that the host can exchange with a client, or 0 if it
	// can't tell just now.
	PathMTU(local, remote netip.Addr) int
	// Accepted says that a listener has accepted a Dial. The host readies its queue pair, and then calls
	// Confirm or Close.
	Accepted(*Conn[O])
	// Confirmed says that a client has shown that it has its acceptance, and so takes packets.
	Confirmed(*Conn[O])
	// Leaving says that the peer disconnects. The host stops its queue pair, and then calls Close.
	Leaving(*Conn[O], wire.Parting)
	// Ended is the last call about a connection. It comes once for each that Dial or Next has returned.
	Ended(*Conn[O], Ending)
}

// A Manager is the connection manager of one device.
type Manager[O any] struct {
	host   Host[O]
	random *rand.Rand
	mark   wire.Mark
	serial uint64 // of the latest transaction
	now    time.Duration
	mad    [wire.Size]byte

	limit     int
	listeners map[wire.ServiceID][]*Listener[O]
	byID      map[uint32]*Conn[O] // by this end's ID, those in time-wait included
	byRequest map[name]*Conn[O]   // those that the peer asked for, by its ID
	byQP      map[name]*Conn[O]   // those that aren't ending, by the peer's queue pair
	timers    agenda.Agenda[Conn[O]]
	lingering []*Conn[O]                       // in time-wait, oldest first
	refusals  map[netip.AddrPort]time.Duration // when each of a few addresses was last found to have no listener
}

// New returns a manager. The seed must differ between devices, and be hard to guess.
func New[O any](host Host[O], seed [32]byte) *Manager[O] {
	random := rand.New(rand.NewChaCha8(seed))
	return &Manager[O]{
		host: host, random: random, mark: wire.NewMark(random.Uint32()), serial: uint64(random.Uint32()), limit: MaxConns,
		listeners: map[wire.ServiceID][]*Listener[O]{}, byID: map[uint32]*Conn[O]{},
		byRequest: map[name]*Conn[O]{}, byQP: map[name]*Conn[O]{}, refusals: map[netip.AddrPort]time.Duration{},
	}
}

// An arrival is a message and its addresses.
type arrival struct {
	wire.Message
	from netip.AddrPort
	to   netip.Addr
}

// A device is a peer, as far as a message tells.
type device struct {
	addr netip.AddrPort // where its packets go
	guid wire.Mark      // without the length
}

// A name is a number that a peer has chosen.
type name struct {
	device
	number uint32
}

// sender returns the device that sent a message with this GUID or mark.
func (a *arrival) sender(guid wire.Mark) device {
	if guid.Valid() {
		return device{a.from, guid.With(0)}
	}
	return device{netip.AddrPortFrom(a.from.Addr(), ib.Port), guid}
}

// Receive takes a management datagram, which it doesn't keep. It returns an error if that is malformed.
func (m *Manager[O]) Receive(now time.Duration, from netip.AddrPort, to netip.Addr, mad []byte) error {
	a := arrival{from: from, to: to}
	if err := a.Parse(mad); err != nil {
		return err
	}
	m.setTime(now)
	switch a.Kind {
	case wire.REQ, wire.SIDRREQ:
		m.onRequest(&a)
	case wire.MRA:
		m.onMRA(&a)
	case wire.REJ:
		m.onREJ(&a)
	case wire.REP:
		m.onREP(&a)
	case wire.RTU:
		if c := m.connOf(&a); c != nil && c.state == replied {
			m.Heard(c)
			c.last = nil
		}
	case wire.DREQ:
		m.onDREQ(&a)
	case wire.DREP:
		if c := m.connOf(&a); c != nil && c.state == closing {
			m.end(c, Ending{Cause: Closed, Parting: c.partingIn(&a)})
		}
	case wire.SIDRREP:
		m.onSIDRREP(&a)
	}
	return nil
}

// connOf returns the connection whose two IDs a message has, if it comes from that peer.
func (m *Manager[O]) connOf(a *arrival) *Conn[O] {
	c := m.byID[a.RemoteID]
	if c == nil || c.state == dialling || c.datagram || c.peerID != a.LocalID || a.sender(c.peer.guid) != c.peer {
		return nil
	}
	return c
}

// Unreachable takes the network's report that a message couldn't be delivered: because no socket has the
// port, or else because of a route or a filter. The latter may be of a moment, and ends only a request.
func (m *Manager[O]) Unreachable(now time.Duration, addr netip.AddrPort, noSocket bool) {
	m.setTime(now)
	var affected []*Conn[O]
	for c := range m.timers.Owners() {
		if c.Remote.Addr() == addr.Addr() {
			affected = append(affected, c)
		}
	}
	for _, c := range affected {
		if c.state == dialling {
			m.shutDoorAt(c, addr, noSocket)
		} else if noSocket && c.peer.addr == addr {
			m.end(c, Ending{Cause: Gone})
		}
	}
}

func (m *Manager[O]) send(from netip.Addr, to netip.AddrPort, message *wire.Message) {
	message.Put(m.mad[:])
	m.host.Send(from, to, m.mad[:])
}

// tell sends a message about a connection to its peer.
func (m *Manager[O]) tell(c *Conn[O], message *wire.Message) {
	message.Transaction, message.LocalID, message.RemoteID = c.transaction, c.id, c.peerID
	if message.Kind == wire.SIDRREP {
		message.LocalID = c.peerID
	}
	m.send(c.Local.Addr(), c.peer.addr, message)
}

// answer sends a message about one that has no connection.
func (m *Manager[O]) answer(a *arrival, peer device, message wire.Message) {
	message.Transaction, message.LocalID, message.RemoteID = a.Transaction, a.RemoteID, a.LocalID
	if message.Kind == wire.SIDRREP {
		message.LocalID = a.LocalID
	}
	m.send(a.to, peer.addr, &message)
}

// infoFor returns the Info of a REJ or a SIDR_REP with n bytes of private data.
func (m *Manager[O]) infoFor(peer device, n int) []byte {
	if !peer.guid.Valid() {
		return nil
	}
	return m.mark.With(n).Append(nil)
}
