package promote_test

import (
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/sim"
	"github.com/darter-rdma/darter/internal/wire/message"
	wire "github.com/darter-rdma/darter/internal/wire/mux"
)

// An event is something that the seeds must have between them, or the test shows less than it seems to.
type event string

const (
	promoted            event = "promotions"
	demoted             event = "demotions"
	leaderProposed      event = "proposals by the leader"
	followerProposed    event = "proposals by the follower"
	crossedPromotions   event = "promotions proposed by both"
	crossedDemotions    event = "demotions proposed by both"
	leaderDeclined      event = "invitations declined by the leader"
	followerDeclined    event = "invitations declined by the follower"
	failedToConnect     event = "failed connections"
	leaderWithoutRoom   event = "refusals of the leader's Switch"
	followerWithoutRoom event = "refusals of the follower's Switch"
	swapTooEarly        event = "swaps that waited for an idle line"
	delayedByExposure   event = "waits for an exposure"
	drainedRequests     event = "Switches that met outstanding requests"
	heldOperations      event = "moves with operations waiting"
	noticeHeld          event = "notices held back"
	leftUnacknowledged  event = "channels left before their last acknowledgement"
	woken               event = "lines woken"
	partitionedMove     event = "partitions during a move"
	retransmitted       event = "seeds with retransmissions"
	duplicated          event = "seeds with duplicates"
	outOfSequence       event = "seeds with packets out of sequence"
)

var events = []event{
	promoted, demoted, leaderProposed, followerProposed, crossedPromotions, crossedDemotions, leaderDeclined, followerDeclined,
	failedToConnect, leaderWithoutRoom, followerWithoutRoom, swapTooEarly, delayedByExposure, drainedRequests, heldOperations,
	noticeHeld, leftUnacknowledged, woken, partitionedMove, retransmitted, duplicated, outOfSequence,
}

type tally struct {
	counts            map[event]int
	seeds, operations int
}

func (t *tally) note(e event, happened bool) {
	if happened {
		t.counts[e]++
	}
}

func TestMovesLoseRepeatAndReorderNothing(t *testing.T) {
	const seeds = 250
	seen := &tally{counts: make(map[event]int)}
	sim.Seeds(t, seeds, func(w *sim.World) {
		p := newPair(t, w, seen)
		for range 100 {
			p.act(sim.Pick(w, p.hosts[:]...))
			w.Run(w.UpTo(sim.Pick(w, 0, 10*µs, 100*µs, ms, 5*ms, 40*ms)))
		}
		p.finish()
		seen.seeds++
	})
	t.Logf("%d seeds, %d operations", seen.seeds, seen.operations)
	for _, e := range events {
		if t.Logf("%8d %s", seen.counts[e], e); seen.seeds >= seeds && seen.counts[e] < seen.seeds/20 {
			t.Errorf("there were too few %s", e)
		}
	}
}

func (p *pair) act(h *host) {
	switch p.IntN(16) {
	case 0, 1:
		p.propose(h)
	case 2:
		p.propose(h)
		p.propose(h.peer)
	case 3:
		h.offer()
	case 4, 5:
		h.notify(message.Ping, 0)
	case 6:
		p.seen.note(partitionedMove, !h.Steady())
		recent := p.links[len(p.links)-2:]
		sim.Partition(p.UpTo(10*ms), sim.Pick(p.World, p.links, p.links[:2], recent, recent[:1], recent[1:])...)
	default:
	}
	for _, h := range p.hosts {
		for range sim.Pick(p.World, 0, 0, 1, 1, 4) {
			h.party.Improvise(wire.Payload(p.mtu))
			p.seen.operations++
		}
		h.release()
	}
}

func (p *pair) propose(h *host) {
	if !h.Steady() {
		return
	}
	// A steady end hasn't heard what the other has proposed.
	crossed := !h.peer.Steady() && !h.peer.Paused() && h.moves == h.peer.moves
	p.seen.note(crossedPromotions, crossed && !h.Dedicated())
	p.seen.note(crossedDemotions, crossed && h.Dedicated())
	p.seen.note(h.either(leaderProposed, followerProposed), true)
	h.Propose()
}

func (p *pair) quiet() bool {
	for _, h := range p.hosts {
		if _, idle, _ := h.current.line.Status(); p.tasks > 0 || !h.Steady() || !idle || len(h.notices)+h.exposures > 0 || !h.party.Done() {
			return false
		}
	}
	return true
}

// finish checks that all has arrived, that the ends agree, and that only the channels in use are left.
func (p *pair) finish() {
	leader, follower := p.hosts[0], p.hosts[1]
	if !p.RunUntil(time.Minute, p.quiet) {
		for _, h := range p.hosts {
			p.t.Errorf("%+v is stuck with %d operations waiting, %d posted and %d notices; done: %v",
				h.Switch, h.party.Waiting(), h.party.Posted(), len(h.notices), h.party.Done())
		}
		return
	}
	if p.Run(2 * time.Second); !p.quiet() {
		p.t.Error("late datagrams have changed something")
	}
	if leader.moves != follower.moves || leader.Dedicated() != follower.Dedicated() {
		p.t.Errorf("the leader has moved %d times, and the follower %d", leader.moves, follower.moves)
	}
	for _, h := range p.hosts {
		if lines, _ := h.dedicated.Len(); lines != h.moves%2 || h.dedicated.Paths != lines {
			p.t.Errorf("after %d moves there are %d dedicated lines, with %d paths", h.moves, lines, h.dedicated.Paths)
		}
		if _, idle, err := h.shared.line.Status(); !idle || err != nil {
			p.t.Errorf("the shared line is idle: %v, with the error %v", idle, err)
		}
	}
	counters := leader.common.Counters
	p.seen.note(retransmitted, counters.Retransmitted > 0)
	p.seen.note(duplicated, counters.Duplicates > 0)
	p.seen.note(outOfSequence, counters.OutOfSequence > 0)
}
