package progress

import (
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/soft/workq"
)

// A Group is a completion queue and the links that its pollers advance. It is safe for
// concurrent use.
type Group struct {
	// Queue holds the completions that didn't go straight to a poller.
	Queue workq.Completions
	Set

	misses atomic.Uint32 // polls in a row that found nothing; only an estimate
	skips  atomic.Uint32 // sweeps in a row that advanced no link; likewise
	habit  Habit
	closed atomic.Bool
	done   chan struct{}
}

// Init prepares the group. Its Queue is initialised separately.
func (g *Group) Init(monitor *Monitor) {
	g.Set.Init(monitor)
	g.done = make(chan struct{})
}

// Close ends every Wait. It is called once.
func (g *Group) Close() {
	g.closed.Store(true)
	close(g.done)
}

// Closed reports whether Close has been called.
func (g *Group) Closed() bool { return g.closed.Load() }

// HandBack leaves every link to the background. The caller has made the queue
// Awaited, so that they stay there.
func (g *Group) HandBack() {
	for i := range g.Links() {
		if l := g.hot[i].Load(); l != nil {
			l.HandBack()
		}
	}
}
