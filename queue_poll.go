package darter

import (
	"slices"

	"github.com/darter-rdma/darter/internal/soft/progress"
)

// polling is how a queue makes progress. It polls the peers that it has ops with, and so
// shares no lock with a queue that has others. With many peers, or a receive from any, it
// polls the node's active ones.
type polling struct {
	ready      opList
	peers      []*Peer
	everywhere bool
	receiving  bool // it has posted a receive
	fed        bool // ready has one
	crowded    bool // it has claimed a link that somebody sleeps on
	lastCount  int  // of the links in the last sweep
	misses     uint32
	habit      progress.Habit
}

// maxPolledPeers is how many peers a queue keeps track of.
const maxPolledPeers = 8

func (q *Queue) watch(p *Peer) {
	switch {
	case q.everywhere || slices.Contains(q.peers, p):
	case q.outstanding == 0:
		q.forgetPeers()
		fallthrough
	case len(q.peers) < maxPolledPeers:
		q.peers = append(q.peers, p)
	default:
		q.everywhere = true
	}
}

func (q *Queue) forgetPeers() {
	clear(q.peers)
	q.peers, q.everywhere, q.current.peer, q.sourceWatched = q.peers[:0], false, nil, false
}

// visit has a peer finish the queue's ops straight into ready, behind those that it has
// finished before. The caller owns the link, and departs to let go of it.
func (q *Queue) visit(p *Peer) {
	q.collect()
	p.visitor = q
}

func (q *Queue) depart(p *Peer) {
	if p.visitor, p.inlet.Polled, p.inlet.Sated = nil, nil, false; p.link.Tidy() {
		p.link.Unlock()
	} else {
		p.link.Release()
	}
}

// A sweep is one round of polls.
type sweep struct {
	// spinning claims even the links that others sleep on. The queue must hand them back.
	spinning bool
	claim    bool
	// What it came to.
	moved, woke bool
	polls       int
	tuning      *progress.Tuning // of the link with the dearest polls
}

// polled yields the links that the queue polls. Their peers may have moved on by the time that they are taken.
func (q *Queue) polled(yield func(*progress.Link) bool) {
	if !q.everywhere {
		var hub *progress.Link
		for _, p := range q.peers {
			link := p.currentLink()
			if link == hub {
				continue
			} else if p.shared() {
				hub = link
			}
			if !yield(link) {
				return
			}
		}
		return
	}
	for _, set := range *q.node.sets.Load() {
		links := set.Links()
		for i := range links {
			if link := links[i].Load(); link != nil && !yield(link) {
				return
			}
		}
	}
}

func (q *Queue) sweep(s *sweep) {
	if len(q.peers) == 1 && !q.everywhere {
		q.poll(q.peers[0].currentLink(), s, true)
		return
	}
	count := 0
	for link := range q.polled {
		q.poll(link, s, q.lastCount == 1)
		count++
	}
	q.lastCount = count
}

func (q *Queue) poll(link *progress.Link, s *sweep, alone bool) {
	if tuning := link.Tuning(); s.tuning == nil || tuning.PollsPerClock < s.tuning.PollsPerClock {
		s.tuning = tuning
	}
	s.polls++
	if !link.TryLock() && (!s.claim || !link.Wrest()) {
		return
	}
	client, dedicated := link.Client.(*endpoint)
	if !dedicated {
		q.pollShared(link, s)
		return
	}
	p, due := (*Peer)(client), false
	if watched := p.watched(); s.claim && (s.spinning || !watched) {
		due = link.Claim()
		q.crowded = q.crowded || watched
	}
	if q.visit(p); q.receiving && q.rules == nil { // a steered head would get round its rule
		p.inlet.Recent, p.inlet.Polled = q.domain, q.domain
	}
	p.inlet.Sated, link.Outlet.Queued = q.fed && !due, false
	if alone && s.spinning {
		s.moved, s.polls = link.Linger() || s.moved, s.tuning.PollsPerLinger
	} else {
		s.moved = link.Advance() || s.moved
	}
	s.woke = s.woke || link.Outlet.Queued
	q.depart(p)
}

// pollShared is the rest of poll for a link that isn't one peer's. What it finishes comes by the inbox.
func (q *Queue) pollShared(link *progress.Link, s *sweep) {
	if h, ok := link.Client.(*hub); ok {
		if watched := h.watched(); s.claim && (s.spinning || !watched) {
			link.Claim()
			q.crowded = q.crowded || watched
		}
		link.Outlet.Queued = false
		s.moved = link.Advance() || s.moved
		s.woke = s.woke || link.Outlet.Queued
	}
	link.Release()
}

// sweepOnce is the sweep of a caller that doesn't wait.
func (q *Queue) sweepOnce() {
	s := sweep{claim: true}
	if q.sweep(&s); s.moved || q.hasReady() {
		q.misses = 0
		return
	}
	q.misses++
	for _, set := range *q.node.sets.Load() {
		set.NoteMisses(q.misses)
	}
}
