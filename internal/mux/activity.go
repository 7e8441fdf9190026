package mux

import (
	"sync"
	"time"

	"github.com/darter-rdma/darter/internal/agenda"
	"github.com/darter-rdma/darter/internal/rc"
	"github.com/darter-rdma/darter/internal/soft/reliable"
	"github.com/darter-rdma/darter/internal/wire/cm"
)

// An activity is what a line has only while there is traffic, or while it takes leave.
type activity struct {
	line *Line // nil once it is retired

	due      bool
	timer    agenda.Timer[activity] // when it needs attention in any case
	activeAt time.Duration
	term     rc.Term

	assembler reliable.Assembler
	requests

	// What the last patrol saw.
	progress uint64
	stalled  int

	parting cm.Parting
	partAt  time.Duration // when it is next sent
	tries   int

	machine rc.Conn[part]
}

var activities = sync.Pool{New: func() any { return new(activity) }}

const (
	// restAfter is how long an idle line stays awake, and so keeps its window.
	restAfter = rc.GrantTerm
	// fewAwake is how many lines may do that. Beyond it they rest at once, and the same few activities
	// serve any number of peers from the cache.
	fewAwake = 64
	// stuckPause is the time between two tries of a path that has no room.
	stuckPause = 200 * time.Microsecond
	// maxFetches is how many reads and atomics each end may have outstanding.
	maxFetches = 16
)

// wake returns the line's activity, and notes that there is traffic.
func (l *Line) wake(now time.Duration) *activity {
	a := l.activity
	if a == nil {
		a = activities.Get().(*activity)
		a.line, a.term, a.progress, a.stalled, a.requests = l, 0, 0, 0, requests{}
		a.machine.Reopen(rc.Config{MTU: int(l.mtu), PeerReads: maxFetches, Extended: true}, (*host)(a), l.bookmark)
		l.activity, l.bookmark = a, rc.Bookmark{}
		l.exchange.postpone(a, now+restAfter)
	}
	a.activeAt = now
	return a
}

// attend is a line's part of a pass.
func (l *Line) attend(now time.Duration) {
	a, x := l.activity, l.exchange
	if l.err != nil {
		l.repeatLeave(now)
		return
	}
	if l.transmit(now); l.err != nil {
		return
	}
	if a.news {
		a.news = false
		l.tenant.Stirred()
	}
	if !a.due && !a.cutting && a.machine.Idle() && (x.awake.Len() > fewAwake || now-a.activeAt >= restAfter) {
		l.bookmark = a.machine.Bookmark()
		x.retire(a)
	}
}

// transmit sends what the line can, and sees to it that the rest follows.
func (l *Line) transmit(now time.Duration) {
	a, x := l.activity, l.exchange
	a.cutOn()
	switch a.machine.Transmit(now, x.awake.Len() > fewAwake); {
	case l.err != nil:
		return
	case !a.machine.Pending():
	case l.ends.Path.Room():
		x.schedule(a)
	default:
		x.hasten(a, now+stuckPause)
	}
	x.hasten(a, a.machine.Deadline())
}

// retire takes an activity from its line.
func (x *Exchange) retire(a *activity) {
	x.awake.Stop(&a.timer)
	x.Counters.Add(&a.machine.Counters)
	failed := a.line.err != nil
	if a.line.activity, a.line = nil, nil; failed {
		*a = activity{due: a.due} // its queues may still name the program's buffers
	}
	if !a.due {
		a.recycle()
	}
}

func (a *activity) recycle() { activities.Put(a) }
