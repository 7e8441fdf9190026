package mux

import (
	"cmp"
	"fmt"
	"time"

	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/rc"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/soft/reliable"
	wire "github.com/darter-rdma/darter/internal/wire/mux"
	"github.com/darter-rdma/darter/verbs"
)

// A Tenant is a line's client. It calls nothing of the line's from these methods.
type Tenant interface {
	// Inlet returns where the packet at hand goes. That has to take every message at once, since the
	// other lines' come behind it.
	Inlet() *channel.Inlet
	// Stirred stands in for an unsettled link, which wouldn't say whose news it has.
	Stirred()
}

// A Line is a connection of an exchange, and implements channel.Channel.
type Line struct {
	exchange *Exchange
	ends     Ends
	tenant   Tenant
	activity *activity   // nil while it is idle
	bookmark rc.Bookmark // and this is what it then remembers
	err      error

	succeeded, heard uint64
	served           uint64 // accesses of the peer's
	place            int32  // in the patrol's round
	mtu              uint16
	silent           uint8 // patrols
	aside            bool
}

// Link implements channel.Channel.
func (l *Line) Link() *progress.Link { return l.exchange.config.Link }

// Traits implements channel.Channel.
func (*Line) Traits() channel.Traits {
	return channel.Traits{MaxSend: maxSend, Eager: maxSend, PostFrom: 8 << 10, CostlyFlush: true}
}

// Map implements channel.Channel.
func (*Line) Map(verbs.Remote, int, verbs.Access) []byte { return nil }

// Unmap implements channel.Channel.
func (*Line) Unmap(verbs.Access) bool { return false }

// Status implements channel.Channel.
func (l *Line) Status() (succeeded uint64, idle bool, _ error) {
	a := l.activity
	return l.succeeded, a == nil || l.err != nil || !a.cutting && a.machine.Outstanding() == 0, l.err
}

// Heard implements channel.Channel.
func (l *Line) Heard() uint64 { return l.heard }

// Served returns how many accesses the peer has made, in the parts that it asked for.
func (l *Line) Served() uint64 { return l.served }

// SetAside implements channel.Channel. The line then doesn't look whether its peer lives.
func (l *Line) SetAside() { l.aside = true }

// TakeUp undoes SetAside.
func (l *Line) TakeUp() { l.aside, l.silent = false, 0 }

// Flush implements channel.Channel.
func (l *Line) Flush() {
	if config := &l.exchange.config; l.activity != nil && l.err == nil {
		l.transmit(config.Now())
		config.Flush()
	}
}

// End implements channel.Channel. What the peer has yet to acknowledge may be lost.
func (l *Line) End(cause error) {
	if l.err == nil {
		l.leave(cmp.Or(cause, verbs.ErrDisconnected))
		l.exchange.config.Flush()
	}
}

// fail stops the line, unless it has stopped. It keeps an activity until it is removed.
func (l *Line) fail(cause error) {
	if x := l.exchange; l.err == nil {
		a := l.wake(x.config.Now())
		a.machine.Stop()
		x.kept -= a.kept
		l.err, a.parting, a.requests = cause, reliable.Parting(&a.machine), requests{}
		x.leaving++
		l.tenant.Stirred()
	}
}

// leave is fail, and tells the peer.
func (l *Line) leave(cause error) {
	l.fail(cause)
	l.repeatLeave(l.activity.activeAt)
}

// A peer is told of the end so many times, after pauses that double from the first.
const (
	leaveTries = 8
	firstPause = 4 * time.Millisecond
)

func (l *Line) repeatLeave(now time.Duration) {
	a, x := l.activity, l.exchange
	switch {
	case now < a.partAt:
	case a.tries == leaveTries:
		x.remove(l)
		return
	default:
		l.part(wire.Leave)
		a.partAt = now + firstPause<<a.tries
		a.tries++
	}
	x.postpone(a, a.partAt)
}

func (l *Line) part(kind wire.Kind) {
	var buf [wire.PartingSize]byte
	l.ends.Tell(kind, wire.AppendParting(buf[:0], l.activity.parting))
}

// hangUp takes the peer's word that the connection has ended.
func (l *Line) hangUp(now time.Duration, kind wire.Kind, payload []byte) {
	if l.err == nil {
		reliable.TakeParting(now, &l.wake(now).machine, wire.PartingIn(payload))
	}
	if l.fail(fmt.Errorf("%w: %s", verbs.ErrDisconnected, HowLeft(kind))); kind == wire.Leave {
		l.part(wire.Gone)
	}
	l.exchange.remove(l)
}

// HowLeft explains a Leave or a Gone.
func HowLeft(kind wire.Kind) string {
	if kind == wire.Leave {
		return "the peer closed the connection"
	}
	return "the peer no longer has the connection: it has closed it or given it up, or its process has ended"
}
