package progress

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/darter-rdma/darter/internal/sys"
)

// claimPeriod is how often claims are reviewed. A link that nobody has polled for
// a whole period goes back to the background.
const claimPeriod = time.Millisecond

// Tuning adapts the scheduling to what an idle Advance costs a provider.
type Tuning struct {
	// HotLinks is how many links one poll advances.
	HotLinks int
	// PollsPerLinger is how many idle advances take as long as one that lingers.
	PollsPerLinger int
	// PollsPerClock is how many idle advances take a few microseconds.
	PollsPerClock int
	// PollsPerDispatch is how many take about a hundred.
	PollsPerDispatch int
}

// A Monitor is the background of one device. It has one goroutine, which sleeps
// in Go's poller, and a timer that runs only while callers poll. It is safe for
// concurrent use.
type Monitor struct {
	tuning   Tuning
	poller   *sys.Poller
	servers  sync.WaitGroup
	spinning atomic.Bool // a server is spinning

	dispatching sync.Mutex
	closed      bool // guarded by dispatching

	reviewing sync.Mutex
	lapsed    []*Link // scratch space, guarded by reviewing

	mu        sync.Mutex
	links     map[int32]*Link
	lastToken int32
	claims    []*Link
	review    *time.Timer
}

// NewMonitor starts a monitor, which the caller must close.
func NewMonitor(tuning Tuning) (*Monitor, error) {
	poller, err := sys.NewPoller()
	if err != nil {
		return nil, err
	}
	m := &Monitor{tuning: tuning, poller: poller, links: make(map[int32]*Link)}
	m.review = time.AfterFunc(math.MaxInt64, m.reviewClaims)
	m.servers.Go(func() {
		poller.Run(func() {
			m.dispatching.Lock()
			defer m.dispatching.Unlock()
			for m.dispatch() == sys.PollBatch { //nolint:revive // the work is in the condition
			}
		})
	})
	return m, nil
}

// Close stops the monitor, after every link has been detached.
func (m *Monitor) Close() error {
	m.dispatching.Lock()
	m.closed = true
	m.dispatching.Unlock()
	m.review.Stop()
	err := m.poller.Close()
	m.servers.Wait()
	return err
}

func (m *Monitor) add(l *Link, socket *sys.Socket) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for m.lastToken++; m.links[m.lastToken] != nil; {
		m.lastToken++
	}
	if err := m.poller.Add(socket, m.lastToken); err != nil {
		return err
	}
	l.token, m.links[m.lastToken] = m.lastToken, l
	return nil
}

func (m *Monitor) remove(l *Link) {
	m.poller.Remove(l.socket)
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.links, l.token)
}

// dispatch handles one batch of events, and returns their number.
func (m *Monitor) dispatch() int {
	if m.closed {
		return 0
	}
	var buf [sys.PollBatch]int32
	tokens := m.poller.Ready(&buf)
	for _, token := range tokens {
		m.mu.Lock()
		l := m.links[token]
		m.mu.Unlock()
		if l != nil {
			l.signalled(token)
		}
	}
	return len(tokens)
}

func (m *Monitor) dispatchIfFree() {
	if m.dispatching.TryLock() {
		defer m.dispatching.Unlock()
		m.dispatch()
	}
}

func (m *Monitor) noteClaim(l *Link) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if l.listed {
		return
	}
	if len(m.claims) == 0 {
		m.review.Reset(claimPeriod)
	}
	l.listed, m.claims = true, append(m.claims, l)
}

func (m *Monitor) reviewClaims() {
	m.reviewing.Lock()
	defer m.reviewing.Unlock()
	m.mu.Lock()
	kept := m.claims[:0]
	for _, l := range m.claims {
		if l.listed = l.touched.Swap(0) != 0; l.listed {
			kept = append(kept, l)
		} else {
			m.lapsed = append(m.lapsed, l)
		}
	}
	clear(m.claims[len(kept):])
	if m.claims = kept; len(kept) > 0 {
		m.review.Reset(claimPeriod)
	}
	m.mu.Unlock()

	for _, l := range m.lapsed {
		l.handBack()
	}
	clear(m.lapsed)
	m.lapsed = m.lapsed[:0]
}
