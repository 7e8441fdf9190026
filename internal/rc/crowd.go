package rc

import (
	"sync/atomic"
	"time"
)

// A Crowd counts the peers among which a host divides its room: those that have sent more than
// acknowledgements in this GrantTerm or the last. It belongs to one goroutine at a time, but for Size.
type Crowd struct {
	term             Term
	ends             time.Duration
	active, previous int
	size             atomic.Int64
}

// A Term is when a crowd has last counted a peer. The zero value is never.
type Term uint32

// Counted reports whether Count would do nothing for a peer.
func (c *Crowd) Counted(now time.Duration, last Term) bool { return last == c.term && now < c.ends }

// Count notes a request or a response of a peer's.
func (c *Crowd) Count(now time.Duration, last *Term) {
	if now >= c.ends {
		if c.previous = c.active; now >= c.ends+GrantTerm {
			c.previous = 0
		}
		c.term, c.ends, c.active = c.term+1, now+GrantTerm, 0
	}
	if *last != c.term {
		*last, c.active = c.term, c.active+1
		c.size.Store(int64(max(c.active, c.previous)))
	}
}

// Size returns the count, which is at least one. It is safe for concurrent use.
func (c *Crowd) Size() int { return max(int(c.size.Load()), 1) }
