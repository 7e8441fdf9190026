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
	// Client, if set, is a protocol that runs on the link in place of completion queues.
	// Unsettled is set by whatever makes work for it.
	Client    Client
	Unsettled bool

	monitor *Monitor
	sets    []*Set
	socket  *sys.Socket // nil if the engine calls Signal instead
	token   int32
	armed   sys.Interest
	unarmed int    // passes since the socket was last armed
	serving bool   // a goroutine is in serve
	start   func() // serve, bound once so that starting it allocates nothing
	habit   Habit
}

// Init prepares a detached link for the pollers of its completion queues.
func (l *Link) Init(monitor *Monitor, qp uint32, send, recv *Group) {
	l.InitAlone(monitor)
	if l.sets = append(l.sets, &send.Set); recv != send {
		l.sets = append(l.sets, &recv.Set)
	}
	l.Outlet.QP, l.Outlet.SendCQ, l.Outlet.RecvCQ = qp, &send.Queue, &recv.Queue
}

// InitAlone is Init for a link that is to have a Client, and no queues.
func (l *Link) InitAlone(monitor *Monitor) { l.monitor, l.start = monitor, l.serve }

// Attach starts to schedule an engine. The socket remains the caller's. An engine that
// has none calls Signal when it has work after a Rest.
func (l *Link) Attach(engine Engine, socket *sys.Socket) error {
	if socket != nil {
		if err := l.monitor.add(l, socket); err != nil {
			return err
		}
	}
	l.engine, l.socket, l.armed, l.unarmed = engine, socket, sys.Readable, 0
	l.mode.Store(watched)
	l.promote()
	return nil
}

// Detach stops scheduling the engine.
func (l *Link) Detach() {
	if l.socket != nil {
		l.monitor.remove(l)
	}
	l.mode.Store(detached)
	l.engine, l.socket = nil, nil
	for _, s := range l.sets {
		s.remove(l)
	}
	l.RecallLookouts()
}

// Claimed reports whether pollers have the link.
func (l *Link) Claimed() bool { return l.mode.Load() == claimed }

// Tidy reports whether Release would do no more than Unlock, which costs no call.
func (l *Link) Tidy() bool { return l.mode.Load() == claimed && !l.Outlet.Batched() && !l.Unsettled }

// Release unlocks the link after anything that may have made work for its engine
// or changed what that waits for.
func (l *Link) Release() {
	l.tidyUp()
	l.Unlock()
}

func (l *Link) tidyUp() {
	if l.Unsettled {
		l.settle()
	}
	if l.mode.Load() == watched {
		l.watch()
	}
	l.Outlet.Flush()
}

// watch leaves the link to its socket, or to a goroutine if it has work.
func (l *Link) watch() {
	interest, idle := l.engine.Rest()
	if !idle || l.Unsettled {
		l.delegate()
		return
	}
	if l.mode.Load() != watched {
		l.mode.Store(watched)
	}
	if !l.arm(interest) {
		l.delegate() // which tries again
	}
}

func (l *Link) arm(interest sys.Interest) (ok bool) {
	if interest&^l.armed != 0 {
		if !l.monitor.poller.Arm(l.socket, l.token, interest) {
			return false
		}
		l.armed, l.unarmed = interest, 0
	}
	return true
}

// withdrawAfter is how many passes take so long that leaving the poller and coming back is nothing beside them.
const withdrawAfter = 1024

// countPasses counts those of pollers or the server. If those go on, they have the socket to themselves.
func (l *Link) countPasses(n int) {
	if l.armed == 0 && l.socket != nil && l.unarmed < withdrawAfter {
		if l.unarmed += n; l.unarmed >= withdrawAfter {
			l.monitor.poller.Withdraw(l.socket)
		}
	}
}

func (l *Link) delegate() {
	l.mode.Store(served)
	l.engine.Rouse()
	if !l.serving {
		l.serving = true
		l.monitor.countServers(+1)
		go l.start()
	}
}

// HandBack ends the pollers' claim, if they have one. It takes the Owner itself.
func (l *Link) HandBack() {
	l.Lock()
	l.Unclaim()
}

// Unclaim is Release, and ends the pollers' claim.
func (l *Link) Unclaim() {
	if l.mode.Load() == claimed {
		l.mode.Store(watched)
	}
	l.Release()
}

// Wrest takes the Owner, after a TryLock has failed, if the background has it. Another
// caller is left to do the work. It needs no Owner.
func (l *Link) Wrest() bool {
	if l.mode.Load() != served {
		return false
	}
	l.Lock()
	return true
}

// Evict is HandBack for a caller that owns another link, and so mustn't wait.
func (l *Link) Evict() {
	if l.TryLock() {
		l.Unclaim()
	} else {
		l.endLease()
	}
}

// promote has the pollers of the link's queues look at it.
func (l *Link) promote() {
	for _, s := range l.sets {
		s.add(l)
	}
}

// Signal stands in for an event on the socket. It takes the Owner itself.
func (l *Link) Signal() { l.signalled(0) }

// TrySignal is Signal for a caller that mustn't wait, and reports whether it got the Owner. Unless inline,
// it leaves the pass to a goroutine.
func (l *Link) TrySignal(inline bool) bool {
	if !l.TryLock() {
		return false
	}
	if inline {
		l.handle(0)
	} else if l.mode.Load() == watched {
		l.promote()
	}
	l.Release()
	return true
}

// signalled handles an event on the socket. It takes the Owner itself.
func (l *Link) signalled(token int32) {
	l.Lock()
	defer l.Release()
	l.handle(token)
}

func (l *Link) handle(token int32) {
	if l.engine == nil || l.token != token {
		return
	}
	l.armed, l.Outlet.Queued = 0, false
	always := l.engine.Signalled()
	if l.mode.Load() == watched {
		l.promote()
		moved := l.Advance()
		// After a completion the program will poll. After a one-sided operation
		// it won't, and more are likely to follow.
		if moved && l.engine != nil && !l.Outlet.Queued && l.habit.ShouldSpin() {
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
	defer m.countServers(-1)
	hopeful := l.habit.ShouldSpin() && m.spinning.CompareAndSwap(false, true)
	if hopeful {
		defer m.spinning.Store(false)
	}
	var s Spin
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
		l.countPasses(1)
		l.Outlet.Queued = false
		moved := l.Advance()
		completed := l.Outlet.Queued
		hopeful = hopeful && !completed
		if moved && waited {
			l.habit.Won()
		}
		waited = !moved
		if hopeful && s.Note(1, moved, m.tuning.PollsPerClock) && s.Expired(&l.habit) {
			hopeful = false
			l.habit.Lost()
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
