// Package mux runs any number of channels over one source of datagrams, and under one link. Each is a Line,
// on the state machine of package rc. An idle line is a record of about 150 bytes; the machine and its
// queues come from a pool for as long as there is traffic.
//
// It does no I/O and has no clock of its own. Everything belongs to the owner of the link.
package mux

import (
	"time"

	"github.com/darter-rdma/darter/internal/agenda"
	"github.com/darter-rdma/darter/internal/rc"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/soft/region"
	"github.com/darter-rdma/darter/internal/soft/reliable"
	"github.com/darter-rdma/darter/internal/wire/ib"
	wire "github.com/darter-rdma/darter/internal/wire/mux"
)

// A Provider is the driver of a device that can have an exchange.
type Provider interface {
	// OpenExchange returns the exchange, whose lines give a silent peer up within a timeout. It works
	// once, and the exchange lasts as long as the device. It is safe for concurrent use.
	OpenExchange(timeout time.Duration) (*Exchange, error)
}

// A Splicer is the driver of such a device's queue pair.
type Splicer interface {
	// Splice makes a line of a connection made by address, on which nothing is outstanding. All lines must
	// come from one protection domain. The queue pair is left disconnected, and the peer notices nothing.
	// On success, the caller owns the exchange's link.
	Splice(Tenant) (*Line, error)
}

// Config is what an exchange runs on.
type Config struct {
	Link *progress.Link
	// Now returns the time, as package rc wants it.
	Now func() time.Duration
	// Flush sends what the lines' paths hold back.
	Flush func()
	// Room is how many datagrams can wait to be received, and Crowd counts those who share it.
	Room  int
	Crowd *rc.Crowd
	// Timeout is the time within which a silent peer is given up. That can take an eighth more while other
	// lines end, which changes the order of the patrol.
	Timeout time.Duration
}

// An Exchange holds lines.
type Exchange struct {
	// Memory resolves the keys of peers' accesses. It is set before the first line is added.
	Memory region.View
	// Counters sums those of the lines, up to when each last fell idle. Malformed counts bad packets.
	Counters  rc.Counters
	Malformed uint64

	config    Config
	lines     map[wire.ID]*Line
	due       []*activity // to be looked at in the next pass
	awake     agenda.Agenda[activity]
	leaving   int
	kept      int // bytes of messages that may have to be sent again
	packet    ib.Packet
	target    reliable.Target
	describer reliable.Describer
	vigil
}

// New returns an empty exchange.
func New(config Config) *Exchange {
	x := &Exchange{config: config, lines: make(map[wire.ID]*Line)}
	x.target.Memory = &x.Memory
	return x
}

// Link returns the link. It needs no owner.
func (x *Exchange) Link() *progress.Link { return x.config.Link }

// Len returns the number of lines, and of those among them that wait for their peer to confirm the end.
func (x *Exchange) Len() (lines, leaving int) { return len(x.lines), x.leaving }

// Add takes over a connection whose datagrams have up to mtu bytes, and its path. The line lasts until it has ended.
func (x *Exchange) Add(ends Ends, mtu int, at rc.Bookmark, tenant Tenant) *Line {
	l := &Line{exchange: x, ends: ends, tenant: tenant, bookmark: at, mtu: uint16(wire.Payload(mtu))}
	x.lines[ends.Own] = l
	x.watch(l)
	return l
}

func (x *Exchange) remove(l *Line) {
	if a := l.activity; a != nil {
		x.leaving--
		x.retire(a)
	}
	delete(x.lines, l.ends.Own)
	x.unwatch(l)
	l.ends.Path.Close()
	l.ends.Path, l.tenant = nil, nil
}

// Abandon ends every line for a cause, and tells no peer.
func (x *Exchange) Abandon(cause error) {
	for _, l := range x.lines {
		l.fail(cause)
		x.remove(l)
	}
}

// Receive takes a datagram, and reports whether it was for a line. Transmit follows the last.
func (x *Exchange) Receive(now time.Duration, h wire.Header, payload []byte) bool {
	l := x.lines[h.To]
	if l == nil || l.ends.Peer != h.From {
		return false
	}
	switch l.silent = 0; {
	case h.Kind == wire.Leave || h.Kind == wire.Gone:
		l.hangUp(now, h.Kind, payload)
	case l.err != nil:
	case h.Kind == wire.Packet:
		x.takePacket(now, l, payload)
	case h.Kind == wire.Ping:
		l.ends.Tell(wire.Pong, nil)
	}
	return true
}

func (x *Exchange) takePacket(now time.Duration, l *Line, b []byte) {
	p := &x.packet
	if p.Parse(b) != nil {
		x.Malformed++
		return
	}
	a := l.wake(now)
	if p.Opcode != ib.Acknowledge {
		x.config.Crowd.Count(now, &a.term)
		a.machine.Share = max(x.config.Room/x.config.Crowd.Size(), 1)
	}
	l.heard++
	a.machine.Receive(now, p, false) // only a tenant that is about to end the line leaves a packet for later
	p.Payload = nil
	x.schedule(a)
}

func (x *Exchange) schedule(a *activity) {
	if !a.due {
		a.due, x.due = true, append(x.due, a)
	}
}

// Transmit sends what is due on any line, but leaves the flush to the caller.
func (x *Exchange) Transmit(now time.Duration) {
	for a := x.awake.Overdue(now); a != nil; a = x.awake.Overdue(now) {
		x.schedule(a)
		x.postpone(a, now+restAfter)
	}
	due := x.due
	x.due = x.due[:0] // each adds at most itself
	for _, a := range due {
		if a.due = false; a.line != nil {
			a.line.attend(now)
		} else {
			a.recycle()
		}
	}
	clear(due[len(x.due):])
	x.patrol(now)
}

// Settle sends the acknowledgements that wait for company, for a host that is about to rest. It
// reports whether Transmit has nothing to do before the Deadline, and leaves the flush to the caller.
func (x *Exchange) Settle() (idle bool) {
	idle = true
	for _, a := range x.due {
		if a.line != nil && a.line.err == nil {
			a.machine.Settle()
			idle = idle && !a.machine.Pending()
		}
	}
	return idle
}

// Deadline returns when Transmit is to be called even if nothing arrives, or zero.
func (x *Exchange) Deadline() time.Duration {
	if next, ok := x.awake.Next(); ok {
		return min(next, x.nextPatrol)
	}
	return x.nextPatrol
}

func (x *Exchange) postpone(a *activity, to time.Duration) { x.awake.Set(&a.timer, a, to) }

// hasten has an activity attended to by a deadline, unless that is zero.
func (x *Exchange) hasten(a *activity, deadline time.Duration) {
	if deadline != 0 && deadline < a.timer.Due() {
		x.postpone(a, deadline)
	}
}
