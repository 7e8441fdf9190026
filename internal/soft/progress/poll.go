package progress

import (
	"context"
	"time"

	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// maxSkips is how many sweeps in a row may leave the links be.
const maxSkips = 3

// sweep advances each hot link once, and fills out with what is complete. With claim,
// it takes the links from the background.
func (g *Group) sweep(out []verbs.Completion, claim bool) (n int, moved bool) {
	if !g.Queue.Empty() {
		n = g.Queue.Take(out)
	}
	// A caller that gets completions comes back, so now and then is enough for it.
	if skips := g.skips.Load(); n > 0 && skips < maxSkips {
		sys.Release32(&g.skips, skips+1)
		return n, false
	}
	sys.Release32(&g.skips, 0)
	for i := range g.links() {
		l := g.hot[i].Load()
		if l == nil {
			continue
		}
		if !l.TryLock() {
			if !claim || l.mode.Load() != served {
				continue // another caller is at it
			}
			l.Lock()
		}
		if mode := l.mode.Load(); mode != detached {
			if mode == claimed {
				l.polled()
			} else if claim {
				l.claim()
			}
			if g.Queue.Quiet() {
				l.Outlet.Lend(&g.Queue, out[n:])
			}
			if l.engine.Advance() {
				moved = true
				sys.Release32(&l.active, 1)
			}
			n += l.Outlet.Reclaim()
		}
		l.Release()
	}
	if n < len(out) && !g.Queue.Empty() {
		n += g.Queue.Take(out[n:])
	}
	return n, moved
}

// poll is a sweep that claims, with a shortcut for the case where latency is lowest:
// one link, already claimed. That link may linger.
func (g *Group) poll(out []verbs.Completion, linger bool) (n int, moved bool) {
	l := g.sole.Load()
	if l == nil || !l.TryLock() {
		return g.sweep(out, true)
	}
	if l.mode.Load() != claimed || !g.Queue.Quiet() {
		l.Unlock()
		return g.sweep(out, true)
	}
	l.polled()
	l.Outlet.Lend(&g.Queue, out)
	if linger {
		moved = l.engine.Linger()
	} else {
		moved = l.engine.Advance()
	}
	if n = l.Outlet.Reclaim(); l.Tidy() {
		l.Unlock()
	} else {
		l.Release()
	}
	return n, moved
}

// Poll advances the links, and moves completions to out without waiting.
func (g *Group) Poll(out []verbs.Completion) (int, error) {
	if g.closed.Load() {
		return 0, verbs.ErrClosed
	}
	n, moved := g.poll(out, false)
	misses := g.misses.Load() + 1
	switch {
	case n > 0 || moved:
		misses = 0
	case int(misses) >= g.tuning.PollsPerDispatch:
		misses = 0
		g.monitor.lendProcessor()
		giveWay(time.Since(epoch))
	case misses%8 == 0 && coreShared.Load():
		giveWay(time.Since(epoch))
	}
	sys.Release32(&g.misses, misses)
	return n, nil
}

// Wait is Poll, but spins and then sleeps until there is a completion.
func (g *Group) Wait(ctx context.Context, out []verbs.Completion) (int, error) {
	if g.closed.Load() {
		return 0, verbs.ErrClosed
	}
	if !g.habit.shouldSpin() {
		if n, _ := g.sweep(out, false); n > 0 {
			return n, nil
		}
		return g.sleep(ctx, out)
	}
	if n, _ := g.poll(out, true); n > 0 {
		return n, nil
	}
	return g.spin(ctx, out)
}

func (g *Group) spin(ctx context.Context, out []verbs.Completion) (int, error) {
	for s := (spin{}); ; {
		n, moved := g.poll(out, true)
		if n > 0 {
			g.habit.won()
			return n, nil
		}
		polls := len(g.links())
		if polls <= 1 {
			polls = g.tuning.PollsPerLinger
		}
		if !s.note(polls, moved, g.tuning.PollsPerClock) {
			continue
		}
		if s.expired(&g.habit) {
			g.habit.lost()
			return g.sleep(ctx, out)
		}
		if ctx.Err() != nil || g.closed.Load() {
			return g.sleep(ctx, out)
		}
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
