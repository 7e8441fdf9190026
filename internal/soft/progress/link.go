package progress

import (
	"runtime"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/soft/workq"
	"github.com/darter-rdma/darter/internal/sys"
)

// An Engine is a provider's end of a connection. Its methods are called by the
// link's owner, and never block. Advance and Signalled may detach the link.
type Engine interface {
	// Advance does a bounded amount of work, and reports whether it found any.
	Advance() bool
	// Linger is Advance, but may first watch for work for a fraction of a
	// microsecond, if that costs less than being called again.
	Linger() bool
	// Rest arranges for the socket to signal new work, and returns what to watch
	// it for. If there is work already, idle is false.
	Rest() (_ sys.Interest, idle bool)
	// Rouse ends a Rest: somebody will keep calling Advance.
	Rouse()
	// Signalled reports an event on the socket, and returns what to watch it for
	// even while the engine isn't resting.
	Signalled() sys.Interest
}

// Who sees to a link.
const (
	detached uint32 = iota
	watched         // nobody, until its socket signals
	served          // a background goroutine
	claimed         // polling callers
)

// A Link schedules the engine of one queue pair. Except for Init and the Owner's
// own, its methods and fields need the Owner held.
type Link struct {
	Owner
	mode   atomic.Uint32
	active atomic.Uint32 // nonzero if a sweep has found work lately
	lease  lease
	engine Engine
	// Outlet takes the engine's completions.
	Outlet workq.Outlet

	monitor *Monitor
	groups  []*Group
	socket  *sys.Socket
	token   int32
	armed   sys.Interest
	serving bool   // a goroutine is in serve
	start   func() // serve, bound once so that starting it allocates nothing
	habit   habit
}

// Init prepares a detached link for the pollers of its completion queues.
func (l *Link) Init(monitor *Monitor, qp uint32, send, recv *Group) {
	l.monitor, l.groups = monitor, []*Group{send}
	if recv != send {
		l.groups = append(l.groups, recv)
	}
	l.Outlet.QP, l.Outlet.SendCQ, l.Outlet.RecvCQ = qp, &send.Queue, &recv.Queue
	l.start = l.serve
}

// Attach starts to schedule an engine. The socket remains the caller's.
func (l *Link) Attach(engine Engine, socket *sys.Socket) error {
	if err := l.monitor.add(l, socket); err != nil {
		return err
	}
	l.engine, l.socket, l.armed = engine, socket, sys.Readable
	l.mode.Store(watched)
	l.promote()
	return nil
}

// Detach stops scheduling the engine.
func (l *Link) Detach() {
	l.monitor.remove(l)
	l.mode.Store(detached)
	l.engine, l.socket = nil, nil
	for _, g := range l.groups {
		g.remove(l)
	}
}

// Tidy reports whether Release would do no more than Unlock, which costs no call.
func (l *Link) Tidy() bool { return l.mode.Load() == claimed && !l.Outlet.Batched() }

// Release unlocks the link after anything that may have made work for its engine
// or changed what that waits for.
func (l *Link) Release() {
	if l.mode.Load() == watched {
		l.watch()
	}
	l.Outlet.Flush()
	l.Unlock()
}

// watch leaves the link to its socket, or to a goroutine if it has work.
func (l *Link) watch() {
	interest, idle := l.engine.Rest()
	if !idle {
		l.delegate()
		return
	}
	if l.mode.Load() != watched {
		l.mode.Store(watched)
	}
	l.arm(interest)
}

func (l *Link) arm(interest sys.Interest) {
	if interest&^l.armed != 0 {
		l.armed = interest
		l.monitor.poller.Arm(l.socket, l.token, interest)
	}
}

func (l *Link) delegate() {
	l.engine.Rouse()
	l.mode.Store(served)
	if !l.serving {
		l.serving = true
		l.monitor.servers.Add(1)
		l.monitor.serving.Add(1)
		go l.start()
	}
}

// handBack ends the pollers' claim, if they have one. It takes the Owner itself.
func (l *Link) handBack() {
	l.Lock()
	l.unclaim()
}

func (l *Link) unclaim() {
	if l.mode.Load() == claimed {
		l.mode.Store(watched)
	}
	l.Release()
}

// evict is handBack for a caller that owns another link, and so mustn't wait.
func (l *Link) evict() {
	if l.TryLock() {
		l.unclaim()
	} else {
		l.endLease()
	}
}

// promote has the pollers of the link's queues look at it.
func (l *Link) promote() {
	for _, g := range l.groups {
		g.add(l)
	}
}

// signalled handles an event on the socket. It takes the Owner itself.
func (l *Link) signalled(token int32) {
	l.Lock()
	defer l.Release()
	if l.engine == nil || l.token != token {
		return
	}
	l.armed, l.Outlet.Queued = 0, false
	always := l.engine.Signalled()
	if l.mode.Load() == watched {
		l.promote()
		moved := l.engine.Advance()
		l.Outlet.Flush()
		// After a completion the program will poll. After a one-sided operation
		// it won't, and more are likely to follow.
		if moved && l.engine != nil && !l.Outlet.Queued && l.habit.shouldSpin() {
			l.delegate()
		}
	}
	if l.engine != nil {
		l.arm(always)
	}
}

// serve advances the link until it falls idle or is claimed. One goroutine per
// device may go on spinning for a while, in the hope of more.
func (l *Link) serve() {
	m := l.monitor
	defer m.servers.Done()
	defer m.serving.Add(-1)
	hopeful := l.habit.shouldSpin() && m.spinning.CompareAndSwap(false, true)
	if hopeful {
		defer m.spinning.Store(false)
	}
	var s spin
	for waited := false; ; {
		for tries := 0; !l.TryLock(); tries++ {
			if l.mode.Load() != served { // a poller rarely lets go unless it is asked to
				l.Lock()
				break
			}
			Backoff(tries)
		}
		if l.mode.Load() != served {
			l.serving = false
			l.Unlock()
			return
		}
		l.Outlet.Queued = false
		moved := l.engine.Advance()
		l.Outlet.Flush()
		completed := l.Outlet.Queued
		hopeful = hopeful && !completed
		if moved && waited {
			l.habit.won()
		}
		waited = !moved
		if hopeful && s.note(1, moved, m.tuning.PollsPerClock) && s.expired(&l.habit) {
			hopeful = false
			l.habit.lost()
		}
		if !moved && !hopeful && l.engine != nil {
			l.watch()
		}
		l.Unlock()
		if completed || moved && !hopeful {
			runtime.Gosched() // for the goroutine just woken, or other links' servers
		}
	}
}
