package darter

import (
	"fmt"
	"log/slog"
	"math"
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
	peers, promoted, placed         atomic.Int32
	promotions, demotions, declined atomic.Uint64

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
	maxUsage = 1 << 32
	// promotionPatience is the time that a peer which lives has for its part.
	promotionPatience = time.Minute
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
			c.Peer.obey(c.Verdict)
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
	switch {
	case p.ended:
		return shared && p.engaged != nil
	case !shared:
		p.reportUsage()
	case r.tenure != nil && !r.Dedicated():
		if r.reviews++; time.Duration(r.reviews)*h.policy.Interval() > promotionPatience+p.node.options.Timeout && r.placed {
			h.caller = p
			p.end(fmt.Errorf("%w: it has left a promotion unfinished for %v", ErrTimeout, promotionPatience))
		}
	}
	if r.insist != sharedName || r.Invited() {
		h.cases = promote.Consider(h.cases, h.policy, p, &r.account, &r.Switch)
	}
	return !shared || p.engaged != nil || h.budget > 0 && h.policy.Hot(&r.account)
}

// reportUsage tells the peer of the accesses that its device has served without its knowledge.
func (p *Peer) reportUsage() {
	if r, load := p.roaming, p.stats.accessLoad(); load > r.reported {
		p.notify(&message.Control{Kind: message.Usage, Word: load - r.reported})
		r.reported = load
	}
}

// obey carries a verdict out, unless events have overtaken it. It takes the link itself.
func (p *Peer) obey(verdict promote.Verdict) {
	r := p.roaming
	h, shared := r.hub, p.shared()
	var port uint16
	if verdict == promote.Propose && shared && !r.Leads && r.insist != sharedName {
		var err error
		if port, err = h.openDoor(p); err != nil {
			p.node.options.Logger.Warn("peer not promoted", "peer", p.String(), "error", err)
			verdict = promote.Decline
		}
	}
	p.lock()
	defer p.unlock()
	switch now := progress.Now(); {
	case p.ended || !p.ready || !r.Steady() && !r.Invited() || shared == r.Dedicated():
		return
	case verdict == promote.Decline || r.insist == sharedName:
		if !r.Invited() {
			h.policy.Failed(&r.account, now)
			return
		}
		r.Decline((*mover)(p))
		r.endTenure()
	default:
		if shared {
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
