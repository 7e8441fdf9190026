package progress

import (
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// This file serves a lookout: a poller outside Go, which comes in only when its signs say that there may be news.
// It renews no lease meanwhile, so work that a sign misses waits for the background, but is never lost.

// A Foreseer is an Engine that can give such signs.
type Foreseer interface {
	// Foresee follows a pass that found no work, and adds what will show that the next may.
	Foresee(*sys.Signs)
}

// PostLookout implements driver.Watchable.
func (g *Group) PostLookout(recall func()) { g.recall = recall }

// RecallLookouts returns once no lookout uses the signs that the engine has given. Detach calls it.
func (l *Link) RecallLookouts() {
	for _, s := range l.sets {
		s.recallLookout()
	}
}

func (s *Set) recallLookout() {
	if s.recall != nil {
		s.recall()
	}
}

// Glance implements driver.Watchable.
func (g *Group) Glance(out []verbs.Completion, signs *sys.Signs) (n int, _ error) {
	if g.closed.Load() {
		return 0, verbs.ErrClosed
	}
	signs.Reset()
	n, enough := g.takeQueued(out)
	for i := 0; !enough && i < len(g.Links()); i++ {
		if l := g.hot[i].Load(); l != nil && l.approach(signs) {
			n += l.glance(g, out[n:], signs)
		}
	}
	if !enough && n < len(out) && !g.Queue.Empty() {
		n += g.Queue.Take(out[n:])
	}
	if signs.Busy = signs.Busy || n > 0; !signs.Busy {
		g.Queue.Foresee(signs)
	}
	return n, nil
}

// approach takes the Owner for a glance, and reports whether it did.
func (l *Link) approach(signs *sys.Signs) bool {
	if l.mode.Load() != served {
		taken := l.TryLock()
		signs.Busy = signs.Busy || !taken
		return taken
	}
	if !l.lease.trust.ShouldSpin() {
		signs.Expect(&l.mode, served)
		return false
	}
	if l.Lock(); l.mode.Load() == served {
		l.claimForLookout()
	}
	return true
}

// glance makes a pass, returns the completions that went to out, and releases the Owner.
func (l *Link) glance(g *Group, out []verbs.Completion, signs *sys.Signs) (n int) {
	if l.engine == nil {
		l.Release()
		return 0
	}
	if l.mode.Load() == claimed {
		l.polled()
	}
	if g.Queue.Quiet() {
		l.Outlet.Lend(&g.Queue, out)
	}
	moved := l.engine.Advance()
	n = l.Outlet.Reclaim()
	if foreseer, can := l.engine.(Foreseer); can && !moved && n == 0 {
		// The link's other queue has a lookout too, which mustn't be called in for this.
		l.tidyUp()
		foreseer.Foresee(signs)
		signs.ExpectLow(&l.word, l.unlockUnchanged())
		return 0
	}
	// An idle link isn't claimed, or each lapse of the lease would call the lookout in to claim it again.
	if signs.Busy = true; moved && l.engine != nil {
		sys.Release32(&l.active, 1)
		if l.mode.Load() != claimed && l.lease.trust.ShouldSpin() {
			l.claimForLookout()
		}
	}
	l.Release()
	return n
}

func (l *Link) claimForLookout() {
	l.claim()
	l.lease.onTrust = l.mode.Load() == claimed
}

// lapse is HandBack for a lease that has run out. A C program often polls for its own request, and then only
// watches its memory, where the peer's write must wait out the lease. Such a lookout gets fewer and fewer.
func (l *Link) lapse() {
	l.Lock()
	if s := &l.lease; s.onTrust && l.mode.Load() == claimed {
		s.onTrust, l.Outlet.Queued = false, false
		if l.Advance() && !l.Outlet.Queued {
			s.trust.Lost()
		} else {
			s.trust.Won()
		}
	}
	l.Unclaim()
}
