package progress

import (
	"time"

	"github.com/darter-rdma/darter/internal/sys"
)

// This file serves a protocol that runs on a link and shares its Owner. Its callers
// wait for its operations, and not for completions, so they poll the link themselves.

// A Client is such a protocol.
type Client interface {
	// Settle does what couldn't be done in the middle of the engine's pass, such as
	// answering the peer. The link's owner calls it.
	Settle()
}

func (l *Link) settle() {
	l.Unsettled = false
	l.Client.Settle()
	for l.Unsettled && l.engine == nil { // no later pass would see to it
		l.Unsettled = false
		l.Client.Settle()
	}
}

// Join has the pollers of a set look at the link too.
func (l *Link) Join(s *Set) {
	if l.sets = append(l.sets, s); l.engine != nil {
		s.add(l)
	}
}

// Monitor returns the link's monitor. It needs no Owner.
func (l *Link) Monitor() *Monitor { return l.monitor }

// Tuning returns the tuning of the link's provider. It needs no Owner.
func (l *Link) Tuning() *Tuning { return &l.monitor.tuning }

// passEvery is seldom enough for a receiver that is behind to catch up.
const passEvery = 500 * time.Microsecond

// Claim takes the link from the background for a lease, or renews that. If somebody
// sleeps until the link has news, the caller must LeaveSleepers when it stops polling.
//
// It reports true once in a while, and a caller that has no need of a pass then makes one for
// the peer's sake.
func (l *Link) Claim() (due bool) {
	switch s := &l.lease; l.mode.Load() {
	case claimed:
		l.polled()
		if due = s.renewed-s.lastDue >= passEvery; due {
			s.lastDue = s.renewed
		}
	case detached:
	default:
		l.seize()
	}
	return due
}

// returnsForBrief is how many times a poller hands a link back before it may keep it.
const returnsForBrief = 16

// LeaveSleepers is Release for a poller that leaves others asleep on the link. They can't wait
// for a lease to lapse, so it hands the link back. But a poller that keeps coming back would
// pay for that each time, and gets a brief lease instead.
func (l *Link) LeaveSleepers() {
	switch s := &l.lease; {
	case l.mode.Load() != claimed || s.term == briefTerm:
	case s.returns < returnsForBrief:
		s.returns++
		l.mode.Store(watched)
	default:
		s.returns, s.term, s.polls, s.stride = 0, briefTerm, 1, 1
		l.shortenLease(briefTerm)
	}
	l.Release()
}

// Advance makes one pass, and reports whether it found work.
func (l *Link) Advance() bool { return l.engine != nil && l.passed(l.engine.Advance()) }

// Linger is Advance by way of the engine's Linger.
func (l *Link) Linger() bool { return l.engine != nil && l.passed(l.engine.Linger()) }

func (l *Link) passed(moved bool) bool {
	if l.Unsettled {
		l.settle()
		moved = true
	}
	if l.Outlet.Flush(); moved {
		sys.Release32(&l.active, 1)
	}
	return moved
}
