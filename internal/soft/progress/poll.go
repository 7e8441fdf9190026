package progress

import (
	"context"

	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// maxSkips is how many sweeps in a row may leave the links be.
const maxSkips = 3

// takeQueued starts a sweep, and reports whether that is enough for this one.
func (g *Group) takeQueued(out []verbs.Completion) (n int, enough bool) {
	if !g.Queue.Empty() {
		n = g.Queue.Take(out)
	}
	// A caller that gets completions comes back, so now and then is enough for it.
	if skips := g.skips.Load(); n > 0 && skips < maxSkips {
		sys.Release32(&g.skips, skips+1)
		return n, true
	}
	sys.Release32(&g.skips, 0)
	return n, false
}

// sweep advances each hot link once, and fills out with what is complete. With claim,
// it takes the links from the background.
func (g *Group) sweep(out []verbs.Completion, claim bool) (n int, moved bool) {
	n, enough := g.takeQueued(out)
	if enough {
		return n, false
	}
	for i := range g.Links() {
		l := g.hot[i].Load()
		if l == nil || !l.TryLock() && (!claim || !l.Wrest()) {
			continue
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
	var misses uint32
	if n == 0 && !moved {
		misses = g.misses.Load() + 1
		g.NoteMisses(misses)
	}
	sys.Release32(&g.misses, misses)
	return n, nil
}

// Wait is Poll, but spins and then sleeps until there is a completion.
func (g *Group) Wait(ctx context.Context, out []verbs.Completion) (int, error) {
	if g.closed.Load() {
		return 0, verbs.ErrClosed
	}
	if !g.habit.ShouldSpin() {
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
	for s := (Spin{}); ; {
		n, moved := g.poll(out, true)
		if n > 0 {
			g.habit.Won()
			return n, nil
		}
		polls := len(g.Links())
		if polls <= 1 {
			polls = g.tuning.PollsPerLinger
		}
		if !s.Note(polls, moved, g.tuning.PollsPerClock) {
			continue
		}
		if s.Expired(&g.habit) {
			g.habit.Lost()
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
