package progress

import (
	"net"
	"sync/atomic"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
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

// A readingEngine takes a byte at a time from a socket.
type readingEngine struct {
	idleEngine
	socket *sys.Socket
	taken  atomic.Int32
}

func (e *readingEngine) Advance() bool {
	var v sys.Vector
	v.Add(make([]byte, 1))
	n, _ := e.socket.Read(&v) // after an error, the count falls short
	e.taken.Add(int32(n))
	return n > 0
}

func (*readingEngine) Rest() (sys.Interest, bool) { return sys.Readable, true }

func (*readingEngine) Signalled() sys.Interest { return 0 }

func TestBackgroundTakesOverAWithdrawnSocket(t *testing.T) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	near, err := net.Dial("tcp", ln.Addr().String())
	rig.Check(t, err)
	far, err := ln.Accept()
	rig.Check(t, err, ln.Close())
	rig.CloseAtEnd(t, far)
	socket, err := sys.TakeSocket(near.(*net.TCPConn))
	rig.Check(t, err)
	t.Cleanup(socket.Close)
	monitor, err := NewMonitor(Tuning{PollsPerClock: 8})
	rig.Check(t, err)
	rig.CloseAtEnd(t, monitor)

	engine, l := &readingEngine{socket: socket}, new(Link)
	l.InitAlone(monitor)
	l.Lock()
	err = l.Attach(engine, socket)
	l.Release()
	rig.Check(t, err)
	t.Cleanup(func() { l.Lock(); l.Detach(); l.Unlock() })
	send := func() {
		_, err := far.Write([]byte{0})
		rig.Check(t, err)
	}
	for round, giveUp := range []func(){l.Unclaim, l.Release, l.LeaveSleepers} { // after Release, the lease lapses
		l.Lock()
		l.handle(l.token) // as after an event that a poller's claim leaves unanswered
		for l.Claim(); l.unarmed < withdrawAfter; {
			l.Claim()
		}
		send()
		giveUp()
		rig.Eventually(t, "the byte that came meanwhile is taken", func() bool { return int(engine.taken.Load()) == 2*round+1 })
		send()
		rig.Eventually(t, "a later byte is taken", func() bool { return int(engine.taken.Load()) == 2*round+2 })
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
