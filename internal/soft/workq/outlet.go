package workq

import "github.com/darter-rdma/darter/verbs"

// An Outlet is the way out for one queue pair's completions. While a caller polls,
// they go straight into its slice; otherwise they reach their queue in batches.
// It belongs to the owner of the connection, who calls Flush before letting go.
type Outlet struct {
	// QP is the number that completions carry.
	QP uint32
	// SendCQ and RecvCQ are where they go.
	SendCQ, RecvCQ *Completions

	polled *Completions // whose poller lent direct
	direct []verbs.Completion
	filled int

	batchFor *Completions
	batched  int
	batch    [32]verbs.Completion
	// Queued is set whenever completions are added to a queue.
	Queued bool
}

// Lend offers out for the completions of queue, which must be Quiet.
func (o *Outlet) Lend(queue *Completions, out []verbs.Completion) { o.polled, o.direct = queue, out }

// Reclaim ends the loan, if there is one, and returns how much of it has been filled.
func (o *Outlet) Reclaim() (filled int) {
	filled, o.filled, o.direct = o.filled, 0, o.direct[:0]
	return filled
}

func (o *Outlet) isDirect(queue *Completions) bool {
	return queue == o.polled && o.filled < len(o.direct)
}

// Vacant returns places for the next completions on queue, at least one.
func (o *Outlet) Vacant(queue *Completions) []verbs.Completion {
	if o.isDirect(queue) {
		return o.direct[o.filled:]
	}
	if o.batchFor != queue || o.batched == len(o.batch) {
		o.Flush()
		o.batchFor = queue
	}
	return o.batch[o.batched:]
}

// Extend adds the first n of the places that Vacant has just returned.
func (o *Outlet) Extend(queue *Completions, n int) {
	if o.isDirect(queue) {
		o.filled += n
	} else {
		o.batched += n
	}
}

// Add returns a new completion on queue, for the caller to add to.
func (o *Outlet) Add(queue *Completions, id uint64, op verbs.Op, length int) *verbs.Completion {
	c := &o.Vacant(queue)[0]
	o.Extend(queue, 1)
	// A literal would be built on the stack and copied, which stalls on the narrow stores.
	*c = verbs.Completion{}
	c.ID, c.Len, c.QPN, c.Op = id, length, o.QP, op
	return c
}

// Batched reports whether Flush has anything to do.
func (o *Outlet) Batched() bool { return o.batched > 0 }

// Flush moves the batch to its queue.
func (o *Outlet) Flush() {
	if o.batched > 0 {
		o.flush()
	}
}

func (o *Outlet) flush() {
	o.batchFor.add(o.batch[:o.batched])
	o.batched, o.Queued = 0, true
}
