package darter

import (
	"fmt"
	"math/bits"

	"github.com/darter-rdma/darter/internal/match"
)

// A Rule says which of a [Steering]'s queues gets a message. It is a plain value.
type Rule int

// The rules choose among the queues that have a matching receive.
const (
	// RoundRobin has the queues take turns.
	RoundRobin = Rule(match.RoundRobin)
	// LeastLoaded takes the queue with the fewest messages in hand. One counts from when it is
	// matched until the Poll or Wait after that which returned its completion.
	LeastLoaded = Rule(match.LeastLoaded)
	// BySender gives each [Peer] a home queue, by a hash.
	BySender = Rule(match.BySender)
	// ByTag reads the number of a message's home queue from its tag.
	ByTag = Rule(match.ByTag)
)

// SteeringOptions configures a [Steering]. Only Queues must be set. It is a plain value.
type SteeringOptions struct {
	_ [0]func() // rules == out, so that a slice or a function can be added

	// Queues is how many there can be, from 1 to 256. They are numbered from 0.
	Queues int
	// Rule is by default RoundRobin.
	Rule Rule
	// TagBits is for ByTag only, and is a mask of adjacent bits, such as 0xff00. The number in those
	// bits of a tag, modulo Queues, is the message's home.
	TagBits uint64
	// Strict, for BySender and ByTag, keeps each flow in order on one queue. A message then waits
	// until its home has a matching receive, also while that queue isn't open, and a peer's short
	// messages don't complete before its long ones that the queue has matched earlier. Without
	// it, a message whose home has no receive for it goes to any queue that has.
	Strict bool
}

const maxSteeredQueues = 256

// A Steering spreads a node's messages over several queues, with no help from the senders. It is
// safe for concurrent use, and holds nothing that needs closing.
//
// Its rule binds only its own queues. Other queues, blocking receives and probes take whatever
// they match, as always.
type Steering struct {
	node  *Node
	rules match.Steering
}

// NewSteering returns a steering that has no open queue yet.
func (n *Node) NewSteering(options SteeringOptions) (*Steering, error) {
	if err := options.check(); err != nil {
		return nil, fmt.Errorf("new steering: %w", err)
	}
	if n.closed() {
		return nil, errNodeClosed
	}
	return &Steering{n, match.Steering{
		Rule: match.Rule(options.Rule), Places: options.Queues, TagBits: options.TagBits, Strict: options.Strict,
	}}, nil
}

func (o SteeringOptions) check() error {
	largest := o.TagBits >> bits.TrailingZeros64(o.TagBits)
	switch {
	case o.Queues < 1:
		return fmt.Errorf("%w: Queues is %d, but must be at least 1", ErrInvalid, o.Queues)
	case o.Queues > maxSteeredQueues:
		return fmt.Errorf("%w: Queues is %d, but can be at most %d", ErrLimit, o.Queues, maxSteeredQueues)
	case o.Rule < RoundRobin || o.Rule > ByTag:
		return fmt.Errorf("%w: Rule is %d; use RoundRobin, LeastLoaded, BySender or ByTag", ErrInvalid, o.Rule)
	case o.Strict && o.Rule != BySender && o.Rule != ByTag:
		return fmt.Errorf("%w: Strict needs a rule that gives messages a home; use BySender or ByTag", ErrInvalid)
	case o.Rule != ByTag && o.TagBits != 0:
		return fmt.Errorf("%w: TagBits is set, but only the rule ByTag reads it", ErrInvalid)
	case o.Rule != ByTag:
	case largest == 0 || largest&(largest+1) != 0:
		return fmt.Errorf("%w: TagBits is %#x, but must be a mask of adjacent bits, such as 0xff00", ErrInvalid, o.TagBits)
	case largest < uint64(o.Queues-1):
		return fmt.Errorf("%w: TagBits is %#x, which tells only %d of the %d queues apart; use more bits", ErrInvalid, o.TagBits, largest+1, o.Queues)
	}
	return nil
}

// NewQueue is [Node.NewQueue] for the queue with a number. If that is open, the error is [ErrInUse].
// Once it is closed, it can be opened again, and is home to the same messages.
//
// Closing a queue drops the messages that it has matched and not yet returned. To lose none, cancel
// its receives and take their completions first.
func (s *Steering) NewQueue(number int, options QueueOptions) (*Queue, error) {
	if number < 0 || number >= s.rules.Places {
		return nil, fmt.Errorf("new queue: %w: its number is %d, but this steering's are from 0 to %d", ErrInvalid, number, s.rules.Places-1)
	}
	q, err := s.node.NewQueue(options)
	if err != nil {
		return nil, err
	}
	if !s.node.master.Steer(q.domain, &s.rules, number) {
		_ = q.Close() // only an operation can make it fail
		return nil, fmt.Errorf("new queue: %w: number %d is open; close that queue first, or take another number", ErrInUse, number)
	}
	q.steered = steered{rules: &s.rules, number: number}
	return q, nil
}

// steered is a queue's part in a steering.
type steered struct {
	rules  *match.Steering // nil if it has none
	number int
	inHand int // receives that the last harvest has returned
}

func (s *steered) strict() bool { return s.rules != nil && s.rules.Strict }

// recvStrictly posts a receive, unless it plainly asks for another queue's messages.
func (q *Queue) recvStrictly(id uint64, m Match, buf []byte) error {
	// That sends the next receive here too, and spares other queues a test.
	defer func() { q.sourceWatched = false }()
	home := q.number
	switch rules := q.rules; {
	case rules.Rule == match.ByTag && m.Ignore&rules.TagBits == 0:
		home = rules.Home(nil, m.Tag)
	case rules.Rule == match.BySender && m.Peer != nil:
		home = rules.Home(&m.Peer.source, m.Tag)
	}
	if home != q.number {
		return fmt.Errorf("%w: strict steering sends all that this receive matches to queue %d, not %d; post it there, or on a queue that isn't steered",
			ErrInvalid, home, q.number)
	}
	return q.Recv(id, m, buf)
}

// dropLoad notes that the caller has come back, and so is done with the last harvest.
func (q *Queue) dropLoad() {
	if q.inHand > 0 {
		q.domain.AddLoad(-q.inHand)
		q.inHand = 0
	}
}

// countHarvest precedes a harvest of at most n completions.
func (q *Queue) countHarvest(n int) {
	for o := q.ready.first; o != nil && n > 0; o, n = o.next, n-1 {
		if o.receives {
			q.inHand++
		}
	}
}

// beginSteered begins a tagged message that a sated poller would leave, if that is a steered queue
// and a receive is waiting. Only the master knows, since the connection lacks the steered heads.
func (p *Peer) beginSteered() bool {
	return p.visitor != nil && p.visitor.rules != nil && p.length <= maxEager && p.beginMatched()
}
