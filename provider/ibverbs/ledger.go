package ibverbs

import (
	"math"
	"math/bits"
	"sync/atomic"

	"github.com/darter-rdma/darter/verbs"
)

// The identifier that an adapter gets with a request is a ledger's index, above an entry's sequence
// number. Either of these bits gives it another meaning.
const (
	// sharedBit marks a receive of a shared queue, and leaves the number of its slot.
	sharedBit = 1 << 63
	// asideBit marks a request of the provider's own, which has no entry.
	asideBit = 1 << 62
)

// An entry is what a completion needs of its request.
type entry struct {
	id     uint64
	length uint32 // of a bind, the window's key
	op     verbs.Op
	silent bool         // success isn't reported
	status verbs.Status // what to report, if it is known to fail
}

// A ledger lists the requests in a send or receive queue. Adapters tell little about a request that
// fails, and after some failures nothing, so every failure is reported from here, once the adapter is
// done with the queue pair.
//
// The queue pair's lock guards the head, and the completion queue's the tail.
type ledger struct {
	owner   *qp
	cq      *cq
	part    *part
	tag     uint64
	entries []entry // as many as a power of two
	limit   uint32

	head   atomic.Uint32
	unsent uint32 // the last entries, which the adapter never got

	tail   atomic.Uint32
	failed bool   // the adapter has reported a failure, so the tail moves no more
	heard  uint32 // if so, the end of what it has reported
	marked bool   // a request with asideBit has completed
}

func (l *ledger) init(owner *qp, c *cq, depth int) {
	l.owner, l.cq, l.limit = owner, c, uint32(depth)
	// The sequence wraps soon, so that no fault there can hide behind four billion requests.
	l.head.Store(math.MaxUint32 - 100)
	l.tail.Store(l.head.Load())
	l.entries = make([]entry, 1<<bits.Len(uint(max(depth, 1)-1)))
}

func (l *ledger) at(sequence uint32) *entry { return &l.entries[sequence&uint32(len(l.entries)-1)] }

func (l *ledger) outstanding() int { return int(l.head.Load() - l.tail.Load()) }

// room returns how many of the wanted requests can be posted. What has completed takes no room, even if
// nobody has polled.
func (l *ledger) room(wanted int) int {
	if int(l.limit)-l.outstanding() < wanted {
		l.cq.collect()
	}
	return min(wanted, int(l.limit)-l.outstanding())
}

// withhold adds an entry that the adapter doesn't get.
func (l *ledger) withhold(e entry) {
	head := l.head.Load()
	*l.at(head) = e
	l.unsent++
	l.head.Store(head + 1)
}

// noteFailure records the adapter's verdict on an entry.
func (l *ledger) noteFailure(sequence uint32, status verbs.Status) {
	if e := l.at(sequence); e.status == verbs.StatusSuccess {
		e.status = status
	}
	if !l.failed {
		l.skipSilent(sequence)
		l.failed, l.heard = true, sequence
	}
	if int32(sequence+1-l.heard) > 0 {
		l.heard = sequence + 1
	}
}

// skipSilent takes the unsignalled requests at the tail, up to end, for successes.
func (l *ledger) skipSilent(end uint32) {
	tail := l.tail.Load()
	for tail != end && l.at(tail).silent {
		tail++
	}
	l.tail.Store(tail)
}

// awaited reports what the adapter has had but not yet reported: a signalled request, or else only
// unsignalled ones. The caller holds the queue pair's lock.
func (l *ledger) awaited() (signalled, silent, marked bool) {
	l.cq.mu.Lock()
	defer l.cq.mu.Unlock()
	from := l.tail.Load()
	if l.failed {
		from = l.heard
	}
	for end := l.head.Load() - l.unsent; int32(end-from) > 0 && !signalled; from++ {
		signalled, silent = !l.at(from).silent, true
	}
	return signalled, silent && !signalled, l.marked
}

// passSilent takes the last unsignalled requests for successes, if the adapter has finished without a
// failure. The caller holds the queue pair's lock.
func (l *ledger) passSilent() {
	l.cq.mu.Lock()
	defer l.cq.mu.Unlock()
	if !l.failed {
		l.skipSilent(l.head.Load() - l.unsent)
	}
}

// forgive forgets the failures, and leaves the entries for a new queue of the adapter's.
func (l *ledger) forgive() {
	for s := l.tail.Load(); s != l.head.Load(); s++ {
		l.at(s).status = verbs.StatusSuccess
	}
	l.failed, l.marked, l.unsent = false, false, 0
}
