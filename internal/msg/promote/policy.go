package promote

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// A peer's heat is its count of operations, in which each weighs half as much after every half-life.
const (
	// hot is the heat from which a peer is worth a connection, and cold that below which it gives one back.
	hot, cold = 8, 1
	// margin is how many times as hot a peer must be to take another's place. It must lead by hot on top
	// of that, since small counts differ so much by chance.
	margin = 2
	// tenure is how many half-lives a peer stays where it is, once it has moved.
	tenure = 1
	// maxSetbacks bounds the wait after a failed promotion, which doubles each time, to 64 half-lives.
	maxSetbacks = 6
	// maxStarts is how many promotions one review begins.
	maxStarts = 64
	// reviewsPerHalfLife is how often a host reviews its active peers.
	reviewsPerHalfLife = 10
	// The other end waits for an answer, and knows nothing of this one's half-life.
	maxInterval, maxAnswer = time.Second, 10 * time.Second
	// brief is how many half-lives a promotion has to last, if the other end is not to count as unwilling.
	brief = 16
)

// A Policy chooses the peers that get dedicated connections. It is a plain value.
type Policy struct {
	HalfLife time.Duration
	// Passive leaves every choice to the peers.
	Passive bool
}

// Interval returns the time between two reviews.
func (p Policy) Interval() time.Duration { return min(p.HalfLife/reviewsPerHalfLife, maxInterval) }

// An Account is what a policy knows of one peer. The zero value is of a new one. It belongs to one goroutine
// at a time. Times are positive.
type Account struct {
	heat     float64
	at       time.Duration // when it had that
	counted  uint64
	moved    time.Duration // or began to
	holdOff  time.Duration // no proposal is made before
	setbacks uint8         // promotions in a row that have failed
	// dismissals counts those in a row that the other end has cut short, and dismissed is set while it does.
	dismissals uint8
	dismissed  bool
}

func (p Policy) heat(a *Account, now time.Duration) float64 {
	return a.heat * math.Exp2(-float64(now-a.at)/float64(p.HalfLife))
}

// Count brings an account up to date with the operations in all, and reports whether there were new ones.
func (p Policy) Count(a *Account, now time.Duration, operations uint64) (active bool) {
	added := operations - a.counted
	a.heat, a.at, a.counted = p.heat(a, now)+float64(added), now, operations
	return added > 0
}

// Rate returns the recent operations per second.
func (p Policy) Rate(a *Account, now time.Duration) float64 {
	return p.heat(a, now) * math.Ln2 / p.HalfLife.Seconds()
}

// Moving notes that either end has proposed a change.
func (Policy) Moving(a *Account, now time.Duration) { a.moved = now }

// Dismissed is Moving for a demotion that the other end has proposed.
func (p Policy) Dismissed(a *Account, now time.Duration) {
	if a.dismissals = min(a.dismissals+1, maxSetbacks); now-a.moved >= brief*p.HalfLife || a.heat < hot {
		a.dismissals = 0
	}
	a.moved, a.dismissed = now, true
}

// Moved notes that the change has been made.
func (p Policy) Moved(a *Account, now time.Duration) {
	wait := tenure * p.HalfLife
	if a.dismissed {
		wait <<= a.dismissals
	}
	a.moved, a.holdOff, a.setbacks, a.dismissed = now, now+wait, 0, false
}

// Failed notes that a promotion was declined, or found no way.
func (p Policy) Failed(a *Account, now time.Duration) {
	a.holdOff, a.setbacks = now+p.HalfLife<<a.setbacks, min(a.setbacks+1, maxSetbacks)
}

// Hot reports whether a peer on the shared transport needs reviewing even while it is idle.
func (p Policy) Hot(a *Account) bool { return !p.Passive && a.heat >= hot }

// A Verdict is what to do about a peer.
type Verdict uint8

// The verdicts, which but for Keep are the calls of a Switch.
const (
	Keep Verdict = iota
	Propose
	Decline
)

type standing uint8

const (
	candidate standing = iota
	invited
	doubtful // a candidate that has failed lately, and so is worth no other's place
	holder
	leaving
)

// A Case is a peer that a review has to consider. P is what the host knows it by.
type Case[P any] struct {
	Peer    P
	Verdict Verdict
	// Dedicated is where the peer was. If it has moved since, the verdict is void.
	Dedicated bool

	heat     float64
	standing standing
	overdue  bool // an invitation has waited long enough
}

// Consider appends a peer's case to those of a review, if it has one. Its account is up to date.
func Consider[P any](cases []Case[P], p Policy, peer P, a *Account, s *Switch) []Case[P] {
	c := Case[P]{Peer: peer, Dedicated: s.dedicated, heat: a.heat, overdue: a.at-a.moved >= min(tenure*p.HalfLife, maxAnswer)}
	switch {
	case s.Invited():
		c.standing = invited
	case p.Passive:
		return cases
	case !s.Steady() && s.dedicated && s.phase != resuming && !c.overdue: // beyond that, its place isn't counted on
		c.standing = leaving
	case !s.Steady() || a.at < a.holdOff:
		return cases
	case s.dedicated:
		c.standing = holder
	case a.heat < hot:
		return cases
	case a.setbacks > 0 && a.at < a.holdOff+p.HalfLife<<maxSetbacks:
		c.standing = doubtful
	}
	return append(cases, c)
}

// Review gives each case its verdict, if so many more peers fit the budget. It reorders them.
func Review[P any](cases []Case[P], free int) {
	slices.SortFunc(cases, func(a, b Case[P]) int { return cmp.Compare(b.heat, a.heat) })
	coming := 0 // places that are about to be free
	for i := range cases {
		if c := &cases[i]; c.standing == leaving {
			coming++
		} else if c.standing == holder && c.heat < cold {
			c.Verdict, c.standing = Propose, leaving
			coming++
		}
	}
	coldest, starts := len(cases)-1, 0
	for i := range cases {
		c := &cases[i]
		for coldest >= 0 && cases[coldest].standing != holder {
			coldest--
		}
		switch {
		case c.standing >= doubtful || starts == maxStarts:
		case free > 0:
			c.Verdict, free, starts = Propose, free-1, starts+1
		case c.standing == invited && c.overdue:
			c.Verdict = Decline
		case coming > 0:
			coming--
		case coldest >= 0 && c.heat > margin*cases[coldest].heat+hot:
			cases[coldest].Verdict, cases[coldest].standing = Propose, leaving
		case c.standing == invited:
			c.Verdict = Decline
		}
	}
	for i := range cases {
		if c := &cases[i]; c.standing == doubtful && free > 0 && starts < maxStarts {
			c.Verdict, free, starts = Propose, free-1, starts+1
		}
	}
}
