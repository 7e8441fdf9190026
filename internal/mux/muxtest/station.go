// Package muxtest runs exchanges in the simulator, and has traffic for their lines that checks itself.
//
// Everything belongs to the goroutine of its world.
package muxtest

import (
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/mux"
	"github.com/darter-rdma/darter/internal/rc"
	"github.com/darter-rdma/darter/internal/sim"
	"github.com/darter-rdma/darter/internal/soft/region"
	wire "github.com/darter-rdma/darter/internal/wire/mux"
	"github.com/darter-rdma/darter/verbs"
)

// A Station is a device with an exchange. It wakes only for a datagram, or for what Settle and Deadline
// ask, so a line that forgets to ask hangs.
type Station struct {
	*mux.Exchange
	// Slots is how many datagrams its paths take in each Pace, which is also how long it takes to wake.
	Slots int
	Pace  time.Duration
	// Paths counts those that are open.
	Paths int

	t       testing.TB
	world   *sim.World
	alarm   *sim.Alarm
	table   region.Table
	inbox   []arrival
	stirred []func()

	room           int
	refill, thawed time.Duration
}

type arrival struct {
	datagram []byte
	back     sim.Path
}

const remoteAccess = verbs.RemoteRead | verbs.RemoteWrite | verbs.RemoteAtomic

// NewStation returns one without lines, which gives silent peers up within a timeout.
func NewStation(t testing.TB, w *sim.World, timeout time.Duration) *Station {
	s := &Station{Slots: 64, Pace: 2 * time.Microsecond, t: t, world: w}
	s.Exchange = mux.New(mux.Config{Now: w.Now, Flush: func() {}, Room: 256, Crowd: new(rc.Crowd), Timeout: timeout})
	s.Memory = s.table.View(1, 0)
	s.Memory.Rights = remoteAccess
	s.alarm = w.NewAlarm(s.pass)
	return s
}

// Expose lets the station's peers reach memory, until revoke is called.
func (s *Station) Expose(memory []byte) (_ verbs.Remote, revoke func()) {
	e := &region.Entry{Domain: 1, Addr: 1 << 20, Bytes: memory, Access: remoteAccess}
	s.table.Add(e)
	return verbs.Remote{Addr: e.Addr, Key: e.Key()}, func() { s.table.Remove(e) }
}

// AfterPass has f called when the present pass is over, as a link's client is.
func (s *Station) AfterPass(f func()) { s.stirred = append(s.stirred, f) }

// Freeze stops the station for a while. What arrives meanwhile waits.
func (s *Station) Freeze(span time.Duration) { s.thawed = s.world.Now() + span }

// Asleep reports whether all lines rest. It may miss that, shortly before a patrol.
func (s *Station) Asleep() bool {
	return s.Deadline() == 0 || s.Deadline() > s.world.Now()+rc.GrantTerm
}

// Release follows calls of the station's lines.
func (s *Station) Release() {
	for len(s.stirred) > 0 {
		f := s.stirred[0]
		s.stirred = s.stirred[1:]
		f()
	}
	// Sometimes the program polls once more, which leaves acknowledgements waiting.
	if s.world.Chance(0.25) || !s.Settle() {
		s.wake()
	}
	s.alarm.Set(s.Deadline())
}

func (s *Station) wake() { s.alarm.Set(max(s.world.Now()+s.Pace, s.thawed)) }

func (s *Station) pass() {
	now := s.world.Now()
	if now < s.thawed {
		s.wake()
		return
	}
	for _, in := range s.inbox {
		h, err := wire.ParseHeader(in.datagram)
		if err != nil {
			s.t.Fatalf("%v: %x", err, in.datagram)
		}
		if !s.Receive(now, h, in.datagram[wire.HeaderSize:]) && h.Kind != wire.Gone {
			gone := make([]byte, wire.HeaderSize)
			h.Answer(wire.Gone).Put(gone)
			in.back(sim.Packet{Bytes: gone})
		}
	}
	s.inbox = s.inbox[:0]
	s.Transmit(now)
	s.Release()
}

// A path implements mux.Path.
type path struct {
	from   *Station
	onward sim.Path
	mtu    int
	opened []byte
	closed bool
}

func (p *path) Room() bool {
	s := p.from
	if now := s.world.Now(); now >= s.refill {
		s.room, s.refill = s.Slots, now+s.Pace
	}
	return s.room > 0
}

func (p *path) Open(n int) []byte {
	if p.closed || p.opened != nil || n > p.mtu {
		p.from.t.Fatalf("a datagram of %d bytes on a path for %d, which is closed: %v, or has one open: %v", n, p.mtu, p.closed, p.opened != nil)
	}
	p.opened = make([]byte, n)
	return p.opened
}

func (p *path) Seal(keep bool) {
	if keep && p.Room() {
		p.from.room--
		p.onward(sim.Packet{Bytes: p.opened})
	}
	p.opened = nil
}

func (p *path) Close() {
	if p.closed {
		p.from.t.Fatal("a path is closed twice")
	}
	p.closed = true
	p.from.Paths--
}

// A Side is one end of a connection to be.
type Side struct {
	Station *Station
	Tenant  mux.Tenant
	// Out carries its datagrams.
	Out *sim.Link
}

// Connect returns the lines of a new connection, whose datagrams have up to mtu bytes.
func Connect(mtu int, sides [2]Side) (lines [2]*mux.Line) {
	var ids [2]wire.ID
	var paths [2]sim.Path
	for i, side := range sides {
		w, to := side.Station.world, sides[1-i].Station
		if ids[i] = wire.ID(w.Uint64()) | wire.ByAddress; w.Chance(0.25) {
			ids[i] |= 0xffffe0 // the PSNs soon wrap
		}
		paths[i] = side.Out.To(func(p sim.Packet) {
			to.inbox = append(to.inbox, arrival{p.Bytes, paths[1-i]})
			to.wake()
		})
	}
	for i, side := range sides {
		s := side.Station
		ends := mux.Ends{Path: &path{from: s, onward: paths[i], mtu: mtu}, Own: ids[i], Peer: ids[1-i]}
		lines[i] = s.Add(ends, mtu, Beginning(ends), side.Tenant)
		s.Paths++
		s.alarm.Set(s.Deadline())
	}
	return lines
}

// Beginning returns the bookmark of a connection that has carried nothing.
func Beginning(ends mux.Ends) rc.Bookmark {
	var c rc.Conn[struct{}]
	c.Init(rc.Config{SendPSN: ends.Own.PSN(), ReceivePSN: ends.Peer.PSN()}, nil)
	return c.Bookmark()
}

// Weather returns random conditions, from perfect to dreadful, under which a connection can last.
func Weather(w *sim.World) sim.Conditions {
	const µs = time.Microsecond
	delay := sim.Pick(w, 2*µs, 20*µs, 200*µs, 2000*µs)
	return sim.Conditions{
		Delay: delay, Jitter: w.UpTo(delay), Lag: sim.Pick(w, delay, 10*delay, 15_000*µs),
		Loss: sim.Pick(w, 0, 0.01, 0.05, 0.15), Burst: sim.Pick(w, 1, 4),
		Reorder: sim.Pick(w, 0, 0.02, 0.1), Duplicate: sim.Pick(w, 0, 0.02, 0.1),
	}
}
