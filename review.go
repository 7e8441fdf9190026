package darter

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/darter-rdma/darter/internal/msg/promote"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/wire/message"
)

// This file looks at the peers that have been active, ten times in a half-life. It disengages the idle ones,
// and applies the policy. The others cost no time, and without any there are no reviews.

type reviews struct {
	policy promote.Policy
	budget int

	// placed counts the peers that have a dedicated connection, or are making or closing one.
	peers, promoted, placed atomic.Int32

	listing   sync.Mutex // is taken after a link
	warm      []*Peer
	timer     *time.Timer
	scheduled bool // or under way
	stopped   bool

	reviewing sync.Mutex
	cases     []promote.Case[*Peer]
}

const (
	moveLevel = slog.LevelInfo
	// bytesPerOperation is how many bytes heat a peer as much as one more operation.
	bytesPerOperation = 16 << 10
	// maxUsage is more than any peer does between two reviews.
	maxUsage = 1 << 28
	// movePatience is the time, beyond the node's Timeout, that a peer which lives has for its part in a move.
	movePatience = time.Minute
)

func (h *hub) initReviews(s *Sharing) {
	if h.policy, h.budget = (promote.Policy{HalfLife: defaultHalfLife, Passive: true}), math.MaxInt32; s != nil {
		h.policy, h.budget = promote.Policy{HalfLife: s.HalfLife}, s.Budget
	}
	h.timer = time.AfterFunc(math.MaxInt64, h.review)
}

func (h *hub) stopReviews() {
	h.listing.Lock()
	h.stopped = true
	h.timer.Stop()
	h.listing.Unlock()
	h.reviewing.Lock()
	defer h.reviewing.Unlock()
	h.cases = nil
}

// warmUp lists a peer for the next review. The caller owns its link.
func (h *hub) warmUp(p *Peer) {
	if p.roaming.warm {
		return
	}
	p.roaming.warm = true
	h.listing.Lock()
	defer h.listing.Unlock()
	if h.warm = append(h.warm, p); !h.scheduled {
		h.schedule()
	}
}

// warmPeers returns those that the next review is to look at, among which are all that are engaged.
func (h *hub) warmPeers() []*Peer {
	h.reviewing.Lock() // a review has them off the list
	defer h.reviewing.Unlock()
	h.listing.Lock()
	defer h.listing.Unlock()
	return slices.Clone(h.warm)
}

func (h *hub) schedule() {
	if h.scheduled = len(h.warm) > 0 && !h.stopped; h.scheduled {
		h.timer.Reset(h.policy.Interval())
	}
}

func (h *hub) review() {
	h.reviewing.Lock()
	defer h.reviewing.Unlock()
	h.listing.Lock()
	peers, stopped := h.warm, h.stopped
	h.warm = nil
	if h.listing.Unlock(); stopped {
		return
	}
	now, kept := progress.Now(), peers[:0]
	for _, p := range peers {
		p.peek()
		if p.roaming.warm = p.assess(now); p.roaming.warm {
			kept = append(kept, p)
		}
		if p.link.Unsettled {
			p.unlock()
		} else {
			p.link.Unlock()
		}
	}
	clear(peers[len(kept):])
	promote.Review(h.cases, h.budget-int(h.placed.Load()))
	for _, c := range h.cases {
		if c.Verdict != promote.Keep {
			c.Peer.obey(c.Verdict, c.Dedicated)
		}
	}
	clear(h.cases)
	h.cases = h.cases[:0]

	h.listing.Lock()
	defer h.listing.Unlock()
	h.warm = append(h.warm, kept...)
	h.schedule()
}

func (s *Stats) operations() uint64 {
	return s.MessagesSent + s.MessagesReceived + s.Puts + s.Gets + s.Atomics
}

// accessLoad and load are operations as they heat a peer.
func (s *Stats) accessLoad() uint64 {
	return s.Puts + s.Gets + s.Atomics + (s.BytesPut+s.BytesGot)/bytesPerOperation
}

func (s *Stats) load() uint64 {
	return s.accessLoad() + s.MessagesSent + s.MessagesReceived + (s.BytesSent+s.BytesReceived)/bytesPerOperation
}

// countServed needs the hub's link.
func (p *Peer) countServed() {
	r := p.roaming
	r.served, r.lineServed = r.served+r.line.Served()-r.lineServed, r.line.Served()
}

// assess is a peer's part of a review, and reports whether it needs the next.
func (p *Peer) assess(now time.Duration) (warm bool) {
	r := p.roaming
	h, shared := r.hub, p.shared()
	if shared {
		p.countServed()
	}
	active := h.policy.Count(&r.account, now, p.stats.load()+r.served)
	if shared && p.engaged != nil && !active {
		p.disengage()
	}
	if p.ended {
		return shared && p.engaged != nil
	}
	if !shared {
		p.reportUsage()
	}
	p.timeMove()
	if !r.fixed || r.Invited() {
		h.cases = promote.Consider(h.cases, h.policy, p, &r.account, &r.Switch)
	}
	return !shared || p.engaged != nil || h.budget > 0 && h.policy.Hot(&r.account)
}

// timeMove counts reviews, so that a process that was frozen itself blames nobody. A demotion may rightly
// wait for ever to be agreed.
func (p *Peer) timeMove() {
	r := p.roaming
	switch {
	case r.tenure == nil:
	case r.Steady() || r.Invited() || r.Dedicated() && !r.Agreed():
		r.reviews = 0
	case time.Duration(r.reviews)*r.hub.policy.Interval()-movePatience < p.node.options.Timeout: // their sum could overflow
		r.reviews++
	default:
		p.fault = cmp.Or(p.fault, fmt.Errorf("%w: it has left a promotion or demotion unfinished for over %v", ErrTimeout, movePatience))
		p.unsettle()
	}
}

// unsettle is for a caller that has only peeked.
func (p *Peer) unsettle() {
	if p.link.Unsettled = true; p.shared() {
		p.roaming.hub.caller = p
	}
}

// reportUsage tells the peer of the accesses that its device has served without its knowledge.
func (p *Peer) reportUsage() {
	if r, load := p.roaming, p.stats.accessLoad(); load > r.reported {
		p.notify(&message.Control{Kind: message.Usage, Word: load - r.reported})
		r.reported = load
	}
}

// obey carries out a verdict on a peer that was on a dedicated connection or not, unless events have
// overtaken it. It takes the link itself.
func (p *Peer) obey(verdict promote.Verdict, dedicated bool) {
	r := p.roaming
	h := r.hub
	if !dedicated && (r.fixed || int(h.placed.Load()) >= h.budget) {
		verdict = promote.Decline
	}
	var port uint16
	if verdict == promote.Propose && !dedicated && !r.Leads {
		var err error
		if port, err = h.openDoor(p); err != nil {
			p.node.options.Logger.Warn("peer not promoted", "peer", p.String(), "error", err)
			verdict = promote.Decline
		}
	}
	p.lock()
	defer p.unlock()
	switch now := progress.Now(); {
	case p.ended || !p.ready || !r.Steady() && !r.Invited() || dedicated != r.Dedicated():
		return
	case verdict == promote.Decline:
		if !r.Invited() {
			h.policy.Failed(&r.account, now)
			return
		}
		r.Decline((*mover)(p))
		r.endTenure()
	default:
		if !dedicated {
			p.takePlace(port)
		}
		h.policy.Moving(&r.account, now)
		r.Propose()
	}
	p.link.Unsettled = true
}

func (p *Peer) takePlace(port uint16) {
	r := p.roaming
	r.hub.placed.Add(1)
	if r.needTenure().placed = true; !r.Leads {
		r.ticket, r.port = r.hub.invite(p), port
	}
}
