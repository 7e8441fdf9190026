package workq

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

const (
	// MaxCompletions is the greatest depth of a completion queue.
	MaxCompletions = 1 << 20
	// overrunAt is where an overfull queue starts to drop. Posts are refused long
	// before, so only a shared receive queue or huge work queues can get here.
	overrunAt = 4 * MaxCompletions
)

// The bits of Completions.armed.
const (
	armedSolicited = 1 << iota
	armedNext
)

// Completions holds completions until they are polled. It is safe for concurrent
// use.
type Completions struct {
	count atomic.Uint32 // ring.Len(), for a look without the lock
	depth atomic.Uint32
	armed atomic.Uint32
	// Sleepers counts the goroutines that wait on Wake.
	Sleepers atomic.Int32
	// Wake gets a signal when there are completions and Sleepers.
	Wake chan struct{}

	mu       sync.Mutex
	ring     Ring[verbs.Completion]
	overrun  bool
	notified chan<- struct{}
	notify   func(verbs.EventKind, error)
}

// Init prepares the queue. It signals notified when armed, and reports an overrun
// to notify.
func (q *Completions) Init(depth int, notified chan<- struct{}, notify func(verbs.EventKind, error)) {
	q.ring, q.Wake, q.notified, q.notify = NewRing[verbs.Completion](depth), make(chan struct{}, 1), notified, notify
	q.depth.Store(uint32(depth))
}

// Empty reports whether there is nothing to take.
func (q *Completions) Empty() bool { return q.count.Load() == 0 }

// Foresee adds the sign that the queue isn't empty.
func (q *Completions) Foresee(signs *sys.Signs) { signs.Expect(&q.count, 0) }

// Quiet reports whether new completions can bypass the queue: they would overtake
// none, and it isn't armed.
func (q *Completions) Quiet() bool { return q.count.Load()|q.armed.Load() == 0 }

// Overfull reports whether the queue holds more than its depth.
func (q *Completions) Overfull() bool { return q.count.Load() > q.depth.Load() }

// Awaited reports whether someone is asleep until the next completion, and so
// relies on the background to make progress.
func (q *Completions) Awaited() bool { return q.armed.Load() != 0 || q.Sleepers.Load() != 0 }

// Arm asks for one notification. A request for any completion outranks one for
// a solicited one.
func (q *Completions) Arm(mode verbs.ArmMode) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if mode == verbs.ArmSolicited {
		q.armed.Or(armedSolicited)
	} else {
		q.armed.Or(armedNext)
	}
}

// Take moves the oldest completions to out, and returns their number.
func (q *Completions) Take(out []verbs.Completion) int {
	q.mu.Lock()
	n := min(len(out), q.ring.Len())
	for i := range out[:n] {
		out[i] = *q.ring.Pop()
	}
	q.overrun = q.overrun && q.ring.Len() > 0
	q.publish()
	return n
}

func (q *Completions) add(completions []verbs.Completion) {
	q.mu.Lock()
	for i := range completions {
		if q.ring.Full() && !q.grow() {
			break
		}
		*q.ring.Push() = completions[i]
	}
	if armed := q.armed.Load(); armed&armedNext != 0 || armed != 0 && slices.ContainsFunc(completions, urgent) {
		q.count.Store(uint32(q.ring.Len())) // whoever is notified may poll at once
		q.armed.Store(0)
		signal(q.notified)
	}
	q.publish()
}

func urgent(c verbs.Completion) bool { return c.Solicited || c.Status != verbs.StatusSuccess }

// publish unlocks the queue, and wakes one sleeper if there is work for it. That
// one's Take wakes the next.
func (q *Completions) publish() {
	n := q.ring.Len()
	q.count.Store(uint32(n))
	q.mu.Unlock()
	if n > 0 && q.Sleepers.Load() > 0 {
		signal(q.Wake)
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (q *Completions) grow() bool {
	if q.ring.Len() < overrunAt {
		q.reallocate(min(2*q.ring.Len(), overrunAt))
		return true
	}
	if !q.overrun {
		q.overrun = true
		q.notify(verbs.EventCQOverrun, fmt.Errorf("%w: %d completions are waiting to be polled", verbs.ErrLimit, overrunAt))
	}
	return false
}

func (q *Completions) reallocate(size int) {
	ring := NewRing[verbs.Completion](size)
	for q.ring.Len() > 0 {
		*ring.Push() = *q.ring.Pop()
	}
	q.ring = ring
}

// Resize changes the depth, unless the queue holds more than that.
func (q *Completions) Resize(depth int) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if held := q.ring.Len(); held > depth {
		return fmt.Errorf("%w: a depth of %d can't hold the %d completions queued; poll first", verbs.ErrInvalid, depth, held)
	}
	q.reallocate(depth)
	q.depth.Store(uint32(depth))
	return nil
}

// Discard drops the completions and their memory, once nothing can add any.
func (q *Completions) Discard() {
	q.mu.Lock()
	q.ring = Ring[verbs.Completion]{}
	q.publish()
}
