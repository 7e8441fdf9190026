package ibverbs

import (
	"github.com/darter-rdma/darter/internal/ibv"
)

// A part is a completion queue of the adapter's. To overrun one is fatal, so it has room for every request
// that its queue pairs can hold. A cq has more than one only if the adapter can't make one large enough.
type part struct {
	raw      *ibv.CQ
	depth    int
	promised int
	shares   map[*srq]share
}

// A share is the room for a shared receive queue, which all of its queue pairs in a part have in common.
type share struct{ users, depth int }

// attach gives ledgers their indexes, and room in one part, which keeps their completions in order. The
// shared queue may be nil.
func (c *cq) attach(shared *srq, ledgers ...*ledger) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	own, common := 0, 0
	for _, l := range ledgers {
		own += l.places()
	}
	if shared != nil {
		common = shared.capacity()
	}
	p, err := c.partFor(func(p *part) int { return own + max(common-p.shares[shared].depth, 0) })
	if err != nil {
		return err
	}
	p.promised += own
	if shared != nil {
		p.setShare(shared, share{p.shares[shared].users + 1, max(common, p.shares[shared].depth)})
	}
	for _, l := range ledgers {
		index := len(c.ledgers)
		if last := len(c.vacant) - 1; last >= 0 {
			index, c.vacant = c.vacant[last], c.vacant[:last]
		} else {
			c.ledgers = append(c.ledgers, nil)
		}
		c.ledgers[index], l.part, l.tag = l, p, uint64(index)<<32
	}
	return nil
}

// places returns how many completions the adapter may hold for the ledger.
func (l *ledger) places() int {
	if l == &l.owner.send {
		return int(l.limit) + spareSends
	}
	return int(l.limit)
}

func (p *part) setShare(shared *srq, s share) {
	p.promised += s.depth - p.shares[shared].depth
	if p.shares[shared] = s; s.users == 0 {
		p.promised -= s.depth
		delete(p.shares, shared)
	}
}

// detach undoes attach for a ledger whose completions have all been drained.
func (c *cq) detach(shared *srq, l *ledger) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p, index := l.part, int(l.tag>>32)
	p.promised -= l.places()
	if s := p.shares[shared]; shared != nil {
		p.setShare(shared, share{s.users - 1, s.depth})
	}
	c.ledgers[index], c.vacant = nil, append(c.vacant, index)
}

// partFor returns a part with room for what is needed there.
func (c *cq) partFor(needed func(*part) int) (*part, error) {
	size := c.depth
	for _, p := range c.parts {
		if p.promised+needed(p) <= p.depth {
			return p, nil
		}
	}
	if len(c.parts) > 0 {
		last := c.parts[len(c.parts)-1]
		if c.grow(last, needed(last)) == nil {
			return last, nil
		}
		size = 2 * last.depth
	}
	d, p := c.device, &part{shares: map[*srq]share{}}
	p.depth = max(min(size, d.limits.CQDepth), needed(p), 1)
	var err error
	if p.raw, err = d.context.NewCQ(p.depth, d.channel); err != nil {
		return nil, d.explain("create a completion queue", err)
	}
	enrol(d, d.cqs, p.raw, c)
	c.parts = append(c.parts, p)
	if c.armed.Load() || c.sleepers.Load() > 0 {
		return p, c.arm(false)
	}
	return p, nil
}

// grow makes room for more in a part.
func (c *cq) grow(p *part, more int) error {
	if p.promised+more <= p.depth {
		return nil
	}
	depth := max(min(2*p.depth, c.device.limits.CQDepth), p.promised+more)
	err := p.raw.Resize(depth)
	if err == nil {
		p.depth = depth
	}
	return err
}

// widen makes room for a shared receive queue that is about to have depth.
func (c *cq) widen(shared *srq, depth int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.parts {
		if s, uses := p.shares[shared]; uses && s.depth < depth {
			if err := c.grow(p, depth-s.depth); err != nil {
				return c.device.explain("enlarge a completion queue", err)
			}
			p.setShare(shared, share{s.users, depth})
		}
	}
	return nil
}
