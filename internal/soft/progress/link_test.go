package progress

import (
	"testing"

	"github.com/darter-rdma/darter/internal/sys"
)

// An idleEngine never has work, and counts how often it is asked.
type idleEngine struct {
	Engine
	advances int
}

func (e *idleEngine) Advance() bool {
	e.advances++
	return false
}

func (*idleEngine) Rouse() {}

func (*idleEngine) Rest() (sys.Interest, bool) { return 0, true }

// A link also goes to the background when it finds work just as it comes to rest,
// which on a shared core happens at every message.
func TestServerSpinsOnlyWhileThatPays(t *testing.T) {
	const pollsPerClock = 8
	coreShared.Store(false) // an earlier test's yields would shorten the first spin
	engine := new(idleEngine)
	l := &Link{engine: engine, monitor: &Monitor{tuning: Tuning{PollsPerClock: pollsPerClock}}}
	l.start = l.serve
	serve := func() int {
		l.Lock()
		engine.advances = 0
		l.delegate()
		l.Unlock()
		await(t, start(l.monitor.servers.Wait), "the server")
		return engine.advances
	}
	if n := serve(); n < pollsPerClock {
		t.Errorf("a new server gave up after %d advances", n)
	}
	serve() // one loss is forgiven
	if n := serve(); n != 1 {
		t.Errorf("after two spins in vain, the server made %d advances", n)
	}
}

func TestNewcomerDisplacesAnIdleLink(t *testing.T) {
	var g Group
	g.Init(&Monitor{tuning: Tuning{HotLinks: 3}})
	links := make([]*Link, 4)
	for i := range links {
		links[i] = &Link{engine: new(idleEngine)}
		links[i].mode.Store(claimed)
	}
	for _, l := range links[:3] {
		g.add(l)
	}
	idle := links[2]
	idle.active.Store(0)
	g.add(links[3])
	for i, l := range links {
		if hot, polled := g.find(l) >= 0, l.mode.Load() == claimed; hot != (l != idle) || polled != hot {
			t.Errorf("link %d: hot %t, claimed %t", i, hot, polled)
		}
	}
}
