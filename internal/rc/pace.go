package rc

import "time"

// A pace spaces out the responses to reads that ask for more than a window, as other stacks' do. It
// is off until there is a sign of congestion, and wears off again.
type pace struct {
	gap     time.Duration // between two packets; zero while it is off
	next    time.Duration // when the next may go
	changed time.Duration
	waiting bool // one is held back until then
}

const (
	firstGap, maxGap = 2 * time.Microsecond, 100 * time.Microsecond
	// A host's timer may be paceSlack late, and that much is made up for, in bursts of up to maxBurst.
	paceSlack = time.Millisecond
	maxBurst  = 32
	// The gap doubles at most once in slowEvery, and loses an eighth in each hastenEvery without a sign.
	slowEvery, hastenEvery = 200 * time.Microsecond, time.Millisecond
)

func (p *pace) slow(now time.Duration) {
	if p.gap == 0 || now-p.changed >= slowEvery {
		p.gap, p.changed = min(max(2*p.gap, firstGap), maxGap), now
	}
}

// take reports whether a packet may go now.
func (p *pace) take(now time.Duration) bool {
	for ; p.gap != 0 && now-p.changed >= hastenEvery; p.changed += hastenEvery {
		if p.gap -= p.gap / 8; p.gap < firstGap/8 {
			p.gap = 0
		}
	}
	if p.waiting = p.gap != 0 && now < p.next; !p.waiting && p.gap != 0 {
		p.next = max(p.next, now-min(paceSlack, maxBurst*p.gap)) + p.gap
	}
	return !p.waiting
}
