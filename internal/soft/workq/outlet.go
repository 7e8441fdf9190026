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

	polled *Completions       // whose poller lent direct
	direct []verbs.Completion // its length is the part filled

	batchFor *Completions
	batched  int
	batch    [32]verbs.Completion
	// Queued is set whenever completions are added to a queue.
	Queued bool
}

// Lend offers the spare capacity of out for the completions of queue.
func (o *Outlet) Lend(queue *Completions, out []verbs.Completion) { o.polled, o.direct = queue, out }

// Reclaim ends the loan, and returns out with the new completions appended.
func (o *Outlet) Reclaim() []verbs.Completion {
	out := o.direct
	o.polled, o.direct = nil, nil
	return out
}

// Next returns the place for a completion on queue, for the caller to fill.
func (o *Outlet) Next(queue *Completions) *verbs.Completion {
	// Going direct must overtake nothing, and an armed queue must see it.
	if n := len(o.direct); queue == o.polled && n < cap(o.direct) &&
		uint32(queue.count.Load())|queue.armed.Load() == 0 && (o.batched == 0 || o.batchFor != queue) {
		o.direct = o.direct[:n+1]
		return &o.direct[n]
	}
	if o.batchFor != queue || o.batched == len(o.batch) {
		o.Flush()
		o.batchFor = queue
	}
	o.batched++
	return &o.batch[o.batched-1]
}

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
