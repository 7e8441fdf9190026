package progress

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/sys"
)

// Tuning adapts the scheduling to what an idle Advance costs a provider.
type Tuning struct {
	// HotLinks is how many links one poll advances.
	HotLinks int
	// PollsPerLinger is how many idle advances take as long as one that lingers.
	PollsPerLinger int
	// PollsPerClock is how many idle advances outlast a round trip, so that a short
	// wait neither reads the clock nor yields.
	PollsPerClock int
	// PollsPerDispatch is how many take about a hundred.
	PollsPerDispatch int
}

// A Monitor is the background of one device. It has one goroutine, which sleeps
// in Go's poller. It is safe for concurrent use.
type Monitor struct {
	tuning   Tuning
	poller   *sys.Poller
	servers  sync.WaitGroup
	serving  atomic.Int32 // how many links have a server
	spinning atomic.Bool  // a server is spinning

	dispatching sync.Mutex
	closed      bool    // guarded by dispatching
	lapsed      []*Link // scratch space, likewise

	mu        sync.Mutex
	links     map[int32]*Link
	lastToken int32
	claims    []*Link
	alarm     atomic.Int64 // when claims are next reviewed, as sys.Elapsed counts; zero if never
}

// NewMonitor starts a monitor, which the caller must close.
func NewMonitor(tuning Tuning) (*Monitor, error) {
	poller, err := sys.NewPoller()
	if err != nil {
		return nil, err
	}
	m := &Monitor{tuning: tuning, poller: poller, links: make(map[int32]*Link)}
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
	err := m.poller.Close()
	m.servers.Wait()
	return err
}

func (m *Monitor) countServers(change int) {
	m.serving.Add(int32(change))
	m.servers.Add(change)
}

func (m *Monitor) add(l *Link, socket *sys.Socket) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for m.lastToken++; m.lastToken == sys.AlarmToken || m.links[m.lastToken] != nil; {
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
		if token == sys.AlarmToken {
			m.reviewClaims()
			continue
		}
		m.mu.Lock()
		l := m.links[token]
		m.mu.Unlock()
		if l != nil {
			l.signalled(token)
		}
	}
	return len(tokens)
}

// lendProcessor does the background's work, or lets it run, for a caller that only
// polls and so may leave it no processor.
func (m *Monitor) lendProcessor() {
	if m.dispatching.TryLock() {
		m.dispatch()
		m.dispatching.Unlock()
	}
	if m.serving.Load() > 0 {
		runtime.Gosched()
	}
}
