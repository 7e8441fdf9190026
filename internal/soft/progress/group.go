package progress

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/soft/workq"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// A Group is a completion queue and the links that its pollers advance: all of
// them if they are few, and otherwise those that were last active. The others are
// left to the background. It is safe for concurrent use.
type Group struct {
	// Queue holds the completions that didn't go straight to a poller.
	Queue workq.Completions

	monitor *Monitor
	hot     []atomic.Pointer[Link]
	count   atomic.Int32  // of hot
	misses  atomic.Uint32 // polls in a row that found nothing; only an estimate
	habit   habit
	closed  atomic.Bool
	done    chan struct{}

	mu     sync.Mutex // guards changes to hot
	victim int
}

// Init prepares the group. Its Queue is initialised separately.
func (g *Group) Init(monitor *Monitor) {
	g.monitor, g.done = monitor, make(chan struct{})
	g.hot = make([]atomic.Pointer[Link], monitor.tuning.HotLinks)
}

// Close ends every Wait. It is called once.
func (g *Group) Close() {
	g.closed.Store(true)
	close(g.done)
}

// Closed reports whether Close has been called.
func (g *Group) Closed() bool { return g.closed.Load() }

func (g *Group) links() []atomic.Pointer[Link] { return g.hot[:g.count.Load()] }

func (g *Group) find(l *Link) int {
	for i := range g.links() {
		if g.hot[i].Load() == l {
			return i
		}
	}
	return -1
}

// add makes l hot, in place of each other link by turns. One that is displaced
// stops being touched, so the monitor takes it back.
func (g *Group) add(l *Link) {
	if g.find(l) >= 0 {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.find(l) >= 0 { // the first look may have raced with a removal
		return
	}
	if n := len(g.links()); n < len(g.hot) {
		g.hot[n].Store(l)
		g.count.Add(1)
		return
	}
	g.victim = (g.victim + 1) % len(g.hot)
	g.hot[g.victim].Store(l)
}

func (g *Group) remove(l *Link) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if i := g.find(l); i >= 0 {
		last := len(g.links()) - 1
		g.hot[i].Store(g.hot[last].Load())
		g.count.Add(-1)
		g.hot[last].Store(nil)
	}
}

// HandBack leaves every link to the background. The caller has made the queue
// Awaited, so that they stay there.
func (g *Group) HandBack() {
	for i := range g.links() {
		if l := g.hot[i].Load(); l != nil {
			l.handBack()
		}
	}
}

// sweep advances each hot link once, and fills out with what is complete.
func (g *Group) sweep(out []verbs.Completion, claim bool) (n int, moved bool) {
	found := out[:0:len(out)]
	if !g.Queue.Empty() {
		found = found[:g.Queue.Take(out)]
	}
	for i := range g.links() {
		l := g.hot[i].Load()
		if l == nil {
			continue
		}
		if !l.touched.Load() {
			l.touched.Store(true)
		}
		if !l.TryLock() {
			if !claim || l.mode.Load() != served {
				continue // another caller is at it
			}
			l.Lock()
		}
		if mode := l.mode.Load(); mode != detached {
			if mode != claimed && claim {
				l.claim()
			}
			l.Outlet.Lend(&g.Queue, found)
			moved = l.engine.Advance() || moved
			found = l.Outlet.Reclaim()
		}
		l.Release()
	}
	n = len(found)
	if n < len(out) && !g.Queue.Empty() {
		n += g.Queue.Take(out[n:])
	}
	return n, moved
}

// Poll advances the links, and moves completions to out without waiting.
func (g *Group) Poll(out []verbs.Completion) (int, error) {
	if g.closed.Load() {
		return 0, verbs.ErrClosed
	}
	n, moved := g.sweep(out, true)
	misses := g.misses.Load() + 1
	if n > 0 || moved {
		misses = 0
	} else if int(misses) >= g.monitor.tuning.PollsPerDispatch {
		// A caller that only polls may leave the background no processor.
		misses = 0
		g.monitor.dispatchIfFree()
	}
	sys.Release32(&g.misses, misses)
	return n, nil
}

// Wait is Poll, but spins and then sleeps until there is a completion.
func (g *Group) Wait(ctx context.Context, out []verbs.Completion) (int, error) {
	if g.closed.Load() {
		return 0, verbs.ErrClosed
	}
	if g.habit.shouldSpin() {
		if n := g.spin(ctx, out); n > 0 {
			return n, nil
		}
	} else if n, _ := g.sweep(out, false); n > 0 {
		return n, nil
	}
	return g.sleep(ctx, out)
}

func (g *Group) spin(ctx context.Context, out []verbs.Completion) int {
	var s spin
	for waited := false; ; waited = true {
		n, moved := g.sweep(out, true)
		if n > 0 {
			if waited {
				g.habit.won()
			}
			return n
		}
		if s.note(max(len(g.links()), 1), moved, g.monitor.tuning.PollsPerClock) {
			if s.expired() {
				g.habit.lost()
				return 0
			}
			if ctx.Err() != nil || g.closed.Load() {
				return 0
			}
		}
		sys.Pause()
	}
}

func (g *Group) sleep(ctx context.Context, out []verbs.Completion) (int, error) {
	g.Queue.Sleepers.Add(1)
	defer g.Queue.Sleepers.Add(-1)
	g.HandBack()
	for {
		if n := g.Queue.Take(out); n > 0 {
			return n, nil
		}
		select {
		case <-g.Queue.Wake:
		case <-g.done:
			return 0, verbs.ErrClosed
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}
