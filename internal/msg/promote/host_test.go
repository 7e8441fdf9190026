package promote_test

import (
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/msg/promote"
	"github.com/darter-rdma/darter/internal/mux"
	"github.com/darter-rdma/darter/internal/mux/muxtest"
	"github.com/darter-rdma/darter/internal/sim"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/verbs"
)

const µs, ms = time.Microsecond, time.Millisecond

// A pair is two hosts in a simulated network.
type pair struct {
	*sim.World
	t     *testing.T
	hosts [2]*host // the leader is first
	mtu   int
	links []*sim.Link
	tasks int
	seen  *tally

	// The chances that an invitation is declined, that a connection fails, and that a Switch finds no room.
	declines, failures, refusals float64
}

// A host does with its switch what a peer of package darter does. Like that, it acts only when its present
// channel has news, and what takes a goroutine there takes a random time here.
type host struct {
	promote.Switch
	pair              *pair
	party             *muxtest.Party
	peer              *host
	common, dedicated *muxtest.Station

	shared, current *attachment
	spare, left     *attachment // before a promotion, and after a demotion
	notices         []notice
	exposures       int
	moves           int
	unsettled       bool
	deciding        bool
}

type notice struct {
	kind message.Kind
	word uint64
}

// An attachment is a line with its keys, and implements mux.Tenant.
type attachment struct {
	host    *host
	station *muxtest.Station
	line    *mux.Line
	remote  verbs.Remote // the peer's memory
	revoke  func()       // the key to this end's
}

func (a *attachment) Inlet() *channel.Inlet {
	if a != a.host.current {
		a.host.pair.t.Fatalf("a message on a channel that isn't in use, for %+v", a.host.Switch)
	}
	a.Stirred()
	return &a.host.party.Inlet
}

func (a *attachment) Stirred() {
	if h := a.host; a == h.current && !h.unsettled {
		h.unsettled = true
		a.station.AfterPass(h.settle)
	}
}

func newPair(t *testing.T, w *sim.World, seen *tally) *pair {
	p := &pair{
		World: w, t: t, seen: seen, mtu: sim.Pick(w, 256, 1024, 4096),
		declines: sim.Pick(w, 0, 0.3), failures: sim.Pick(w, 0, 0.3), refusals: sim.Pick(w, 0, 0.5),
	}
	station := func() *muxtest.Station {
		s := muxtest.NewStation(t, w, 30*time.Second)
		s.Slots, s.Pace = sim.Pick(w, 2, 64), sim.Pick(w, 2*µs, 50*µs)
		return s
	}
	for i, party := range muxtest.NewParties(t, w) {
		h := &host{Switch: promote.Switch{Leads: i == 0}, pair: p, party: party, common: station(), dedicated: station()}
		p.hosts[i], party.Control = h, h.take
	}
	for i, a := range p.connect(p.hosts[0].common, p.hosts[1].common) {
		h := p.hosts[i]
		h.peer, h.shared, h.current, h.party.Remote = p.hosts[1-i], a, a, a.remote
	}
	return p
}

// connect gives each connection links and keys of its own.
func (p *pair) connect(stations ...*muxtest.Station) (ends [2]*attachment) {
	var sides [2]muxtest.Side
	for i, s := range stations {
		ends[i] = &attachment{host: p.hosts[i], station: s}
		sides[i] = muxtest.Side{Station: s, Tenant: ends[i], Out: p.NewLink(muxtest.Weather(p.World))}
		p.links = append(p.links, sides[i].Out)
	}
	for i, line := range muxtest.Connect(p.mtu, sides) {
		ends[i].line = line
		ends[1-i].remote, ends[i].revoke = stations[i].Expose(p.hosts[i].party.Memory)
	}
	return ends
}

// later runs a task of the host's.
func (h *host) later(task func()) {
	p := h.pair
	p.tasks++
	p.After(p.UpTo(sim.Pick(p.World, 0, 20*µs, 500*µs, 5*ms)), func() {
		p.tasks--
		task()
		h.release()
	})
}

func (h *host) release() {
	h.settle()
	h.common.Release()
	h.dedicated.Release()
}

func (h *host) settle() {
	for h.unsettled = true; h.unsettled; {
		line := h.current.line
		if h.unsettled = false; h.party.Reap(line) != nil {
			h.pair.t.Fatalf("the channel in use has ended: %v", h.party.Reap(line))
		}
		for len(h.notices) > 0 && !h.Muted() && line.Send(h.notices[0].kind, h.notices[0].word, nil, true) {
			h.notices = h.notices[1:]
		}
		if len(h.notices) == 0 && !h.Paused() {
			h.pair.seen.note(woken, h.party.Waiting() > 0 && h.current.station.Asleep())
			h.party.Issue(line)
		}
		if !h.Steady() {
			h.Step(h)
		}
		line.Flush()
	}
	if h.Invited() && !h.deciding {
		h.deciding = true
		h.later(h.decide)
	}
}

func (h *host) decide() {
	switch h.deciding = false; {
	case !h.Invited():
	case h.pair.Chance(h.pair.declines):
		h.pair.seen.note(h.either(leaderDeclined, followerDeclined), true)
		h.Decline(h)
	default:
		h.Propose()
	}
}

func (h *host) either(leader, follower event) event {
	if h.Leads {
		return leader
	}
	return follower
}

func (h *host) notify(kind message.Kind, word uint64) {
	h.notices, h.unsettled = append(h.notices, notice{kind, word}), true
}

var offered = []byte("bytes that only a key of the dedicated connection's reaches")

// offer lets the peer read with a key that is good only on the present connection.
func (h *host) offer() {
	if h.Dedicated() && h.Steady() {
		at, _ := h.dedicated.Expose(offered)
		h.exposures++
		h.notify(message.Offer, at.Addr<<32|uint64(at.Key))
	}
}

func (h *host) take(kind message.Kind, word uint64) {
	switch kind {
	case message.Offer:
		h.later(func() {
			h.party.Pull(verbs.Remote{Addr: word >> 32, Key: uint32(word)}, offered, func() { h.notify(message.Taken, 0) })
		})
	case message.Taken:
		h.exposures--
	case message.Ping:
		h.pair.seen.note(noticeHeld, h.Muted())
		h.notify(message.Pong, 0)
	case message.Pong:
	default:
		if err := h.Take(h, kind); err != nil {
			h.pair.t.Fatalf("kind %d for %+v: %v", kind, h.Switch, err)
		}
		h.pair.seen.note(drainedRequests, kind == message.Switch && h.party.Posted() > 0)
	}
}

func (h *host) Tell(kind message.Kind) { h.notify(kind, 0) }

func (h *host) Connect() {
	p := h.pair
	h.later(func() {
		if !h.peer.Expecting() || h.peer.spare != nil {
			p.t.Fatalf("the follower doesn't expect a connection: %+v", h.peer.Switch)
		}
		ok := !p.Chance(p.failures)
		if ok || p.Chance(0.5) { // the follower may have accepted a connection that the leader gives up
			ends := p.connect(h.dedicated, h.peer.dedicated)
			h.spare, h.peer.spare = ends[0], ends[1]
		}
		p.seen.note(failedToConnect, !ok)
		h.later(func() { h.Connected(h, ok) })
	})
}

func (h *host) Abandoned() { h.discard(&h.spare) }

func (h *host) discard(held **attachment) {
	if a := *held; a != nil {
		*held = nil
		h.later(func() {
			a.line.End(nil)
			a.revoke()
		})
	}
}

func (h *host) Exposed() bool {
	h.pair.seen.note(delayedByExposure, h.exposures > 0)
	return h.exposures > 0
}

func (h *host) Drained() bool { return h.party.Posted()+len(h.notices) == 0 }

func (h *host) SendSwitch() bool {
	if h.pair.Chance(h.pair.refusals) {
		h.later(func() {}) // as the channel would, when it has room again
	} else if h.current.line.Send(message.Switch, 0, nil, false) {
		return true
	}
	h.pair.seen.note(h.either(leaderWithoutRoom, followerWithoutRoom), true)
	return false
}

func (h *host) Swap() bool {
	if _, idle, _ := h.current.line.Status(); !idle && !h.Leads && !h.Dedicated() {
		h.pair.seen.note(swapTooEarly, true)
		return false
	}
	h.later(h.swap)
	return true
}

func (h *host) swap() {
	old, seen := h.current, h.pair.seen
	switch {
	case h.Dedicated() && !h.Leads && !h.SendSwitch():
		h.Retry()
		return
	case h.Dedicated():
		seen.note(demoted, h.Leads)
		h.current, h.left = h.shared, old
		h.shared.line.TakeUp()
	case h.spare == nil || !h.Leads && !old.line.Send(message.Switch, 0, nil, false):
		h.pair.t.Fatalf("no connection to move to, or no room on an idle line: %+v", h.Switch)
	default:
		seen.note(promoted, h.Leads)
		h.current, h.spare = h.spare, nil
	}
	old.line.SetAside()
	_, idle, _ := old.line.Status()
	seen.note(leftUnacknowledged, !idle && h.Leads)
	seen.note(heldOperations, h.party.Waiting() > 0)
	h.party.MoveTo(h.current.line, h.current.remote)
	h.moves++
	h.Swapped(h)
}

func (h *host) Resumed() {
	h.unsettled = true
	h.discard(&h.left)
}
