package datcm

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/darter-rdma/darter/internal/agenda"
	wire "github.com/darter-rdma/darter/internal/wire/datcm"
	"github.com/darter-rdma/darter/verbs"
)

// This file makes lines out of datagrams, which may be lost, repeated, reordered or stale.
//
// Request, Reply and Disconnect are repeated until they are answered. No answer is repeated unasked: a Request
// that comes again gets Wait or the old answer, and a Reply that comes again gets Ready. Each end names an
// exchange with 64 random bits, so a stale message, or a stranger's, finds none.

const (
	// A message is repeated after about firstRetry, and then half as often each time, down to once in lastRetry.
	firstRetry = 20 * time.Millisecond
	lastRetry  = time.Second
	// maxTries is how often it is sent to a peer that says nothing, which takes about 15 s.
	maxTries = 20
	// remembered is how many requests are recognised after their end. An older one that turns up again is offered
	// to the program, but can't be accepted.
	remembered = 4096
)

var errSilent = fmt.Errorf("%w: nothing came back from it in %d tries", verbs.ErrTimeout, maxTries)

// A route leads to a peer's manager.
type route struct {
	path      verbs.Path
	qpn, qkey uint32
}

// A verdict is what becomes of a new request.
type verdict uint8

const (
	admitted verdict = iota
	heldBack
	unwanted
)

// A host is what a machine runs in. Its methods don't call the machine, and keep no message's private data.
type host interface {
	// transmit sends a datagram, or loses it.
	transmit(route, wire.Message)
	// admit decides on a request, and keeps its talk only if that is admitted.
	admit(*talk, wire.Message) verdict
}

// A stage is what a talk waits for.
type stage uint8

const (
	dialling    stage = iota // the peer's Reply
	answered                 // this end's Ready
	requested                // this end's Reply
	replied                  // the peer's Ready
	established              // either's Disconnect
	closing                  // the peer's Disconnected
	over
)

// A talk is one end of an exchange.
type talk struct {
	route    route
	id, peer uint64 // the peer's is zero while dialling
	dialled  bool
	stage    stage
	last     wire.Message // what is repeated

	// inbox gets the peer's messages, each once and in order. It is closed at the end, after err is set.
	inbox chan wire.Message
	err   error

	timer    agenda.Timer[talk] // runs while there is something to wait for
	interval time.Duration
	tries    int
}

// A machine is the protocol, with no I/O and no clock. It is not safe for concurrent use.
type machine struct {
	host     host
	random   *rand.Rand
	counters *counters

	byID    map[uint64]*talk
	byPeer  map[uint64]*talk // those that a peer began, also the remembered ones
	past    []uint64         // the keys of the latter, oldest first
	timers  agenda.Agenda[talk]
	closing int // talks in that stage
}

func newMachine(h host, random *rand.Rand, c *counters) *machine {
	return &machine{host: h, random: random, counters: c, byID: make(map[uint64]*talk), byPeer: make(map[uint64]*talk)}
}

// newID returns a name that isn't zero.
func (m *machine) newID() uint64 { return m.random.Uint64() | 1 }

func (m *machine) newTalk(to route) *talk {
	const mostMessages = 2 // Reply or Ready, and the last
	return &talk{route: to, id: m.newID(), inbox: make(chan wire.Message, mostMessages)}
}

// dial begins a talk with a request, whose To names the listener.
func (m *machine) dial(now time.Duration, to route, request wire.Message) *talk {
	t := m.newTalk(to)
	t.dialled, m.byID[t.id] = true, t
	m.insist(now, t, dialling, request)
	return t
}

// say sends this end's next message. It fails if the talk is over.
func (m *machine) say(now time.Duration, t *talk, message wire.Message) error {
	switch kind := message.Kind; {
	case t.stage == over:
		return t.err
	case t.stage == requested && kind == wire.Reply:
		m.insist(now, t, replied, message)
	case t.stage == requested && kind == wire.Reject:
		m.tell(t, message)
		m.end(t, errHungUp)
	case t.stage == answered && kind == wire.Ready:
		t.stage = established
		m.tell(t, message)
	default:
		m.hangUp(now, t)
	}
	return nil
}

// hangUp ends a talk in any stage. If the peer may think itself connected, the machine goes on until it knows better.
func (m *machine) hangUp(now time.Duration, t *talk) {
	switch t.stage {
	case dialling, answered, requested:
		m.tell(t, wire.Message{Kind: wire.Refuse})
		m.end(t, errHungUp)
	case replied, established:
		m.closing++
		m.insist(now, t, closing, wire.Message{Kind: wire.Disconnect})
	case closing, over:
	}
}

// receive takes a datagram, and keeps nothing of it.
func (m *machine) receive(now time.Duration, from route, message wire.Message) {
	t := m.byID[message.To]
	if message.Kind == wire.Request || message.Kind == wire.Refuse && message.To == 0 {
		t = m.byPeer[message.From] // the dialler doesn't know this end's name
	}
	switch {
	case t == nil && message.Kind == wire.Request && message.From != 0:
		m.consider(now, from, message)
	case t == nil || t.stage != dialling && t.peer != message.From:
		m.turnAway(from, message)
	case message.Kind == wire.Request:
		m.answerAgain(now, t)
	case t.stage != over:
		m.advance(t, message)
	}
}

// consider deals with a new request.
func (m *machine) consider(now time.Duration, from route, request wire.Message) {
	t := m.newTalk(from)
	t.peer, t.stage = request.From, requested
	switch m.host.admit(t, request) {
	case admitted:
		m.byID[t.id], m.byPeer[t.peer] = t, t
		m.await(now, t, lastRetry)
	case heldBack:
		m.counters.add("cm_err_req_fullq")
		m.answer(from, request, wire.Wait)
	case unwanted:
		m.answer(from, request, wire.Refuse)
	}
}

// turnAway deals with a message for no talk. Its sender may be waiting for an answer that was lost.
func (m *machine) turnAway(from route, message wire.Message) {
	switch message.Kind {
	case wire.Reply:
		m.answer(from, message, wire.Refuse)
	case wire.Disconnect:
		m.answer(from, message, wire.Disconnected)
	default:
		m.counters.add("cm_err_unexpected")
	}
}

// answerAgain deals with a request that is known.
func (m *machine) answerAgain(now time.Duration, t *talk) {
	m.counters.add("cm_err_req_dup")
	switch {
	case t.stage == requested:
		m.await(now, t, lastRetry) // the dialler is alive
		m.answer(t.route, wire.Message{From: t.peer}, wire.Wait)
	case t.stage == replied, t.last.Kind == wire.Reject:
		m.host.transmit(t.route, t.last)
	case t.stage == over:
		m.answer(t.route, wire.Message{From: t.peer, To: t.id}, wire.Refuse)
	}
}

// advance takes the peer's other messages.
func (m *machine) advance(t *talk, message wire.Message) {
	switch kind := message.Kind; {
	case kind == wire.Wait && t.stage == dialling:
		m.counters.received(kind)
		t.tries = 0
	case kind == wire.Reply && t.stage == dialling:
		t.peer = message.From
		m.deliver(t, answered, message)
	case kind == wire.Reply && t.dialled:
		if m.counters.add("cm_err_rep_dup"); t.stage == established {
			m.counters.add("cm_err_rtu_retry")
			m.host.transmit(t.route, t.last)
		}
	case kind == wire.Ready && t.stage == replied:
		m.deliver(t, established, message)
	case kind == wire.Ready:
		m.counters.add("cm_err_rtu_dup")
	case kind == wire.Disconnect:
		if t.stage == replied { // only a dialler that was connected says that, so its Ready was lost
			m.deliver(t, established, wire.Message{Kind: wire.Ready})
		}
		m.answer(t.route, message, wire.Disconnected)
		m.finish(t, message)
	case kind == wire.Refuse, kind == wire.Reject && t.stage == dialling, kind == wire.Disconnected && t.stage == closing:
		m.finish(t, message)
	default:
		m.counters.add("cm_err_unexpected")
	}
}

func (m *machine) deliver(t *talk, next stage, message wire.Message) {
	m.timers.Stop(&t.timer)
	message.Private = bytes.Clone(message.Private)
	t.stage = next
	t.inbox <- message
}

// finish delivers the last message.
func (m *machine) finish(t *talk, message wire.Message) {
	m.deliver(t, t.stage, message)
	m.end(t, errHungUp)
}

func (m *machine) end(t *talk, err error) {
	if m.timers.Stop(&t.timer); t.stage == closing {
		m.closing--
	}
	t.stage, t.err = over, err
	close(t.inbox)
	if delete(m.byID, t.id); t.dialled {
		return
	}
	m.byPeer[t.peer] = &talk{route: t.route, id: t.id, peer: t.peer, stage: over, last: t.last} // without the inbox
	if m.past = append(m.past, t.peer); len(m.past) > remembered {
		delete(m.byPeer, m.past[0])
		m.past = m.past[1:]
	}
}

// answer sends a message that needs no talk.
func (m *machine) answer(to route, about wire.Message, kind wire.Kind) {
	m.counters.sent(kind)
	m.host.transmit(to, wire.Message{Kind: kind, From: about.To, To: about.From})
}

// tell sends a message, and keeps a copy.
func (m *machine) tell(t *talk, message wire.Message) {
	if message.From, message.Private = t.id, bytes.Clone(message.Private); message.Kind != wire.Request {
		message.To = t.peer
	}
	t.last = message
	m.host.transmit(t.route, message)
}

// insist is tell for a message that is repeated until the talk leaves a stage.
func (m *machine) insist(now time.Duration, t *talk, during stage, message wire.Message) {
	t.stage = during
	m.tell(t, message)
	m.await(now, t, firstRetry)
}

// deadline returns when tick is next due, if ever. Any other call may change it.
func (m *machine) deadline() (time.Duration, bool) { return m.timers.Next() }

// tick repeats the messages whose answers are overdue, or gives up on them. It counts tries and not time, so a
// process that was itself frozen doesn't blame its peer.
func (m *machine) tick(now time.Duration) {
	for t := m.timers.Overdue(now); t != nil; t = m.timers.Overdue(now) {
		if t.tries++; t.tries == maxTries {
			m.counters.add("cm_err_timeout")
			m.end(t, errSilent)
			continue
		}
		if m.schedule(now, t, min(2*t.interval, lastRetry)); t.stage != requested {
			m.counters.add("cm_err_" + stems[t.last.Kind] + "_retry")
			m.host.transmit(t.route, t.last)
		}
	}
}

// await starts the timer afresh.
func (m *machine) await(now time.Duration, t *talk, interval time.Duration) {
	t.tries = 0
	m.schedule(now, t, interval)
}

// schedule sets the timer, with jitter so that a crowd doesn't return in step.
func (m *machine) schedule(now time.Duration, t *talk, interval time.Duration) {
	t.interval = interval
	m.timers.Set(&t.timer, t, now+interval*3/4+time.Duration(m.random.Int64N(int64(interval/2))))
}
