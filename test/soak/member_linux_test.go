package soak

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

// A member is one process of the eight.
type member struct {
	casting
	t       *testing.T
	node    *darter.Node
	life    context.Context
	workers sync.WaitGroup
	orders  atomic.Pointer[order]
	pace    pace
	board   board
	checked atomic.Int64
	proved  [members]atomic.Int64

	mu          sync.Mutex
	news        status
	connections map[*connection]struct{}
	busy        int                 // goroutines that are dialling, or serving a stream
	oldKeys     [members]darter.Key // that each member has revoked, in this life of its or an earlier
	quarantine  []*memory           // of exercises that have failed, and which a late peer must not touch
}

func playMember(t *testing.T, director *rig.Pipe) {
	life, leave := context.WithCancel(t.Context())
	t.Cleanup(leave)
	m := &member{casting: rig.Hear[casting](director), t: t, life: life, connections: map[*connection]struct{}{}}
	m.news.Done = map[string]int{}
	m.orders.Store(new(order)) // with no Proof, nobody dials yet
	var err error
	m.node, err = darter.Open(m.options())
	rig.Check(t, err)
	peers, err := m.node.Listen(address(m.Over, m.Number, peerPort))
	rig.Check(t, err)
	streams, err := m.node.ListenStream(address(m.Over, m.Number, streamPort))
	rig.Check(t, err)
	m.workers.Go(func() { m.pace.run(life, m.Cores) })
	m.workers.Go(func() { m.acceptPeers(peers) })
	m.workers.Go(func() { m.acceptStreams(streams) })
	for partner := range members {
		if dials(m.Number, partner) {
			m.workers.Go(func() { m.keepDialling(partner) })
		}
	}
	director.Signal()

	for {
		if !director.More() {
			os.Exit(1) // the director has failed, and says why
		}
		o := rig.Hear[order](director)
		m.orders.Store(&o)
		rig.Tell(director, m.obey(o))
		if o.Leave {
			break
		}
	}
	leave()
	rig.Check(t, m.node.Close())
	m.workers.Wait()
}

// options makes the members differ, so that each pair has another mixture.
func (m *member) options() darter.Options {
	options := darter.Options{Timeout: silence, DisableOffload: m.Number%4 == 3}
	if m.Number%2 == 1 {
		options.UnexpectedMessages, options.UnexpectedBytes = 64, 256<<10
	}
	switch {
	case m.Over != shared:
		options.Transport = string(m.Over)
	case m.Number != 6: // one end is enough to ask
		options.Sharing = &darter.Sharing{Budget: 3, HalfLife: 50 * time.Millisecond, Transport: map[int]string{2: "roce", 5: "roce"}[m.Number]}
	}
	return options
}

func (m *member) obey(o order) status {
	if o.HangUp {
		m.hangUp()
	}
	resting := o.Quiet && m.settle()
	var proved [members]int // first, so that the news has their exercises
	for partner := range members {
		proved[partner] = int(m.proved[partner].Load())
	}
	m.mu.Lock()
	s := m.news
	s.Proved = proved
	m.news = status{Done: map[string]int{}}
	for c := range m.connections {
		if partner := c.partner; partner != unknown && (s.Oldest[partner] == 0 || c.opened < s.Oldest[partner]) {
			s.Oldest[partner] = c.opened
		}
	}
	m.mu.Unlock()
	stats := m.node.Stats()
	s.Resting, s.Promotions, s.Demotions = resting, stats.Promotions, stats.Demotions
	s.Stalls, s.Credit, s.Checked = m.pace.takeStalls(), m.pace.balance(), m.checked.Swap(0)
	if o.Count && m.Number < elders || o.Explain {
		s.Holdings = m.count()
	}
	if o.Explain {
		s.Details = m.explain()
	}
	return s
}

func (m *member) open() []*connection {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Keys(m.connections))
}

func (m *member) hangUp() {
	for _, c := range m.open() {
		c.hungUp.Store(true)
		m.workers.Go(c.close)
	}
}

// settle reports whether all work has ended, and then lets go of what that has left.
func (m *member) settle() bool {
	var kept int
	if m.Number < spared {
		kept = spared - 1
	}
	m.mu.Lock()
	idle := m.busy == 0 && len(m.connections) == kept
	for c := range m.connections {
		idle = idle && c.kept() && !c.visiting.Load()
	}
	var quarantine []*memory
	if idle {
		quarantine, m.quarantine = m.quarantine, nil
	}
	m.mu.Unlock()
	if !idle {
		return false
	}
	for _, memory := range quarantine {
		memory.release()
	}
	m.board.takeDown()
	counts := m.node.PeerCounts()
	return counts.Open == kept && counts.Promoted == 0
}

// occupy keeps the member from counting as quiet.
func (m *member) occupy() (release func()) {
	add := func(n int) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.busy += n
	}
	add(+1)
	return func() { add(-1) }
}

func (m *member) count() holdings {
	held := holdings{Census: rig.TakeCensus(m.t)} // before finalizers close what was forgotten
	runtime.GC()                                  // a pool's contents survive one collection
	debug.FreeOSMemory()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	var size, resident int
	_, err := fmt.Sscan(rig.ProcFile(m.t, os.Getpid(), "statm"), &size, &resident)
	rig.Check(m.t, err)
	held.HeapKiB, held.ResidentKiB = int(stats.HeapAlloc>>10), resident*os.Getpagesize()>>10
	return held
}

// explain describes all that the member is doing and holding.
func (m *member) explain() string {
	var text strings.Builder
	fmt.Fprintf(&text, "Its node has %+v.\n", m.node.PeerCounts())
	for _, c := range m.open() {
		fmt.Fprintf(&text, "%v, now on %s, with the error %v and %+v\n", c.peer, c.peer.Route().Transport, c.peer.Err(), c.peer.Stats())
		for lane := range c.doing {
			if s := c.doing[lane].Load(); s != nil {
				fmt.Fprintf(&text, "\tfor %v in %v\n", (now() - s.began).Round(time.Millisecond), s)
			}
		}
	}
	fmt.Fprintf(&text, "Its descriptors are %q.\n", rig.Descriptors(m.t, os.Getpid()))
	var heap strings.Builder
	rig.Check(m.t, pprof.Lookup("goroutine").WriteTo(&text, 1), pprof.Lookup("heap").WriteTo(&heap, 1))
	for site := range strings.SplitSeq(heap.String(), "\n\n") {
		if !strings.HasPrefix(site, "0: 0 ") && !strings.HasPrefix(site, "\n# runtime.MemStats") {
			fmt.Fprintf(&text, "%s\n\n", site)
		}
	}
	return text.String()
}

// fail reports what no fault excuses. It ends the process at once, lest a kill come first.
func (m *member) fail(format string, args ...any) {
	fmt.Printf("member %d: %s\n", m.Number, fmt.Sprintf(format, args...))
	os.Exit(1)
}

// report hands an error to the director, if it is of one of the kinds.
func (m *member) report(i incident, what any, err error, kinds ...error) {
	if m.life.Err() != nil {
		return
	}
	if errors.Is(err, darter.ErrProtocol) || !slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) }) {
		m.fail("%v: the error is %q, but can only be one of %q", what, err, kinds)
	}
	i.Member, i.Connection.Until, i.Text = m.Number, now(), fmt.Sprint(what, ": ", err)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.news.Incidents = append(m.news.Incidents, i)
}
