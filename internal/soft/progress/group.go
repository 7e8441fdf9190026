package progress

import (
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/soft/workq"
	"github.com/darter-rdma/darter/internal/sys"
)

// A Group is a completion queue and the links that its pollers advance: all of
// them if they are few, and otherwise those that were last active. The others are
// left to the background. It is safe for concurrent use.
type Group struct {
	// Queue holds the completions that didn't go straight to a poller.
	Queue workq.Completions

	monitor *Monitor
	tuning  Tuning
	hot     []atomic.Pointer[Link]
	count   atomic.Int32         // of hot
	sole    atomic.Pointer[Link] // the hot link, if there is exactly one
	misses  atomic.Uint32        // polls in a row that found nothing; only an estimate
	skips   atomic.Uint32        // sweeps in a row that advanced no link; likewise
	habit   habit
	closed  atomic.Bool
	done    chan struct{}

	mu   sync.Mutex // guards changes to hot
	hand int        // where the search for a link to displace goes on
}

// Init prepares the group. Its Queue is initialised separately.
func (g *Group) Init(monitor *Monitor) {
	g.monitor, g.tuning, g.done = monitor, monitor.tuning, make(chan struct{})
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

// add makes l hot, and leaves a link that it displaces to the background.
func (g *Group) add(l *Link) {
	if g.find(l) >= 0 {
		return
	}
	if displaced := g.insert(l); displaced != nil {
		displaced.evict()
	}
}

func (g *Group) insert(l *Link) (displaced *Link) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.find(l) >= 0 { // the first look may have raced with a removal
		return nil
	}
	sys.Release32(&l.active, 1)
	if n := len(g.links()); n < len(g.hot) {
		g.hot[n].Store(l)
		g.recount(n + 1)
		return nil
	}
	// The hand passes over links that have moved since it last came by.
	for range g.hot {
		if g.hand = (g.hand + 1) % len(g.hot); g.hot[g.hand].Load().active.Swap(0) == 0 {
			break
		}
	}
	return g.hot[g.hand].Swap(l)
}

func (g *Group) remove(l *Link) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if i := g.find(l); i >= 0 {
		last := len(g.links()) - 1
		g.hot[i].Store(g.hot[last].Load())
		g.recount(last)
		g.hot[last].Store(nil)
	}
}

func (g *Group) recount(n int) {
	g.count.Store(int32(n))
	if n == 1 {
		g.sole.Store(g.hot[0].Load())
	} else {
		g.sole.Store(nil)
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
