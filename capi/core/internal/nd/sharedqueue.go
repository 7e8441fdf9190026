package nd

import (
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter/verbs"
)

// A SharedQueue is a shared receive queue.
type SharedQueue struct {
	adapter  *Adapter
	srq      *verbs.SRQ
	users    users
	receiver receiver

	mu               sync.Mutex
	depth, threshold uint32
	waiters          waiters
	// The device's limit is kept set, so that a queue that has run low before Notify isn't missed.
	limitSet atomic.Bool
	low      bool // it has run low, with no notification or receive since
}

// NewSharedQueue returns a queue, which the caller must release.
func (a *Adapter) NewSharedQueue(depth, pieces, threshold uint32) (*SharedQueue, Status) {
	switch {
	case depth == 0 || exceeds(depth, a.limits.QueueDepth):
		return nil, InvalidArgument(3)
	case exceeds(pieces, a.limits.Pieces):
		return nil, InvalidArgument(4)
	}
	pieces = max(pieces, minPieces)
	srq, err := a.pd.NewSRQ(verbs.SRQOptions{Depth: int(depth), Pieces: int(pieces)})
	if err != nil {
		return nil, a.provider.report(err)
	}
	q := &SharedQueue{adapter: a, srq: srq, depth: depth, threshold: threshold}
	q.receiver.init(a, pieces, srq.PostRecv)
	a.users.join()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sharedQueues[srq] = q
	return q, Success
}

// Receive posts a receive.
func (q *SharedQueue) Receive(context uint64, list []Piece) Status {
	if !q.limitSet.Load() {
		q.mu.Lock()
		q.low = false
		q.setLimit()
		q.mu.Unlock()
	}
	return q.receiver.post(context, list)
}

func (q *SharedQueue) setLimit() {
	q.limitSet.Store(true)
	q.adapter.warn(q.srq.SetLimit(int(min(q.threshold, q.depth))))
}

func (q *SharedQueue) ranLow() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.threshold > 0 {
		q.limitSet.Store(false)
		q.low = len(q.waiters) == 0
		q.waiters.finish(Success)
	}
}

// Notify finishes call when a message leaves fewer receives than the threshold.
func (q *SharedQueue) Notify(call Call) Status {
	q.mu.Lock()
	defer q.mu.Unlock()
	status := q.waiters.add(call)
	if q.setLimit(); q.low {
		q.low = false
		q.waiters.finish(Success)
	}
	return status
}

// Modify changes whichever of the depth and the threshold isn't zero, or on failure neither.
func (q *SharedQueue) Modify(depth, threshold uint32) Status {
	if exceeds(depth, q.adapter.limits.QueueDepth) {
		return InvalidParameter
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if depth != 0 {
		if status := q.adapter.provider.resizeStatus(q.srq.Resize(int(depth))); status != Success {
			return status
		}
		q.depth = depth
	}
	if threshold != 0 {
		q.threshold, q.low = threshold, q.low && threshold >= q.threshold
	}
	if !q.low {
		q.setLimit()
	}
	return Success
}

// Cancel finishes the pending calls with [Canceled].
func (q *SharedQueue) Cancel() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiters.finish(Canceled)
}

// Release cancels the pending calls, and lets go of the queue. Its receives serve for as long as it has queue pairs.
func (q *SharedQueue) Release() {
	q.Cancel()
	q.leave()
}

func (q *SharedQueue) leave() {
	if !q.users.leave() {
		return
	}
	a := q.adapter
	a.mu.Lock()
	delete(a.sharedQueues, q.srq)
	a.mu.Unlock()
	a.warn(q.srq.Close())
	a.leave()
}
