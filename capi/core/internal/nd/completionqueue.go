package nd

import (
	"context"
	"slices"
	"sync"

	"github.com/darter-rdma/darter/verbs"
)

// A NotifyType selects what finishes a [CompletionQueue.Notify].
type NotifyType uint32

// The types of notification.
const (
	NotifyErrors NotifyType = iota
	NotifyAny
	NotifySolicited
)

const pollBatch = 64

// A CompletionQueue collects the results of requests.
//
// Every completion passes through its backlog. So Notify can see those that came before it, and a result keeps the context
// of a queue pair that has gone.
type CompletionQueue struct {
	adapter *Adapter
	cq      *verbs.CQ
	users   users
	watcher *task

	mu      sync.Mutex
	pairs   map[uint32]*QueuePair // by number
	backlog backlog
	batch   [pollBatch]verbs.Completion
	overrun bool

	forResults, forErrors waiters
	anyResult             bool // one of forResults wants more than the urgent ones
}

// NewCompletionQueue returns a queue, which the caller must release.
func (a *Adapter) NewCompletionQueue(depth uint32) (*CompletionQueue, Status) {
	if depth == 0 || exceeds(depth, a.limits.CQDepth) {
		return nil, InvalidArgument(3)
	}
	cq, err := a.device.NewCQ(verbs.CQOptions{Depth: int(depth)})
	if err != nil {
		return nil, a.provider.report(err)
	}
	q := &CompletionQueue{adapter: a, cq: cq, pairs: make(map[uint32]*QueuePair)}
	q.backlog.results = make([]completed, 0, 2*pollBatch)
	q.watcher = start(q.watch)
	a.users.join()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.queues[cq] = q
	return q, Success
}

// Results moves the oldest results to out, and returns their number. Unless invalidated is nil, it is as long as out, and
// gets for each result the remote token of the window that its message unbound, or zero.
func (q *CompletionQueue) Results(out []Result, invalidated []uint32) (n int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for more := true; n < len(out); {
		held := q.backlog.all()
		if len(held) == 0 {
			if !more {
				break
			}
			more = q.collect(len(out) - n)
			q.announce()
			continue
		}
		held = held[:min(len(held), len(out)-n)]
		for i := range held {
			if out[n+i] = held[i].Result; invalidated != nil {
				invalidated[n+i] = held[i].invalidated
			}
		}
		q.backlog.drop(len(held))
		n += len(held)
	}
	return n
}

// collect moves a batch of at most n completions to the backlog, and reports whether there may be more.
func (q *CompletionQueue) collect(n int) (more bool) {
	batch := q.batch[:min(n, pollBatch)]
	polled, _ := q.cq.Poll(batch) // fails only once it is closed
	for i := range batch[:polled] {
		q.backlog.push(translate(&batch[i], q.pairs[batch[i].QPN]))
	}
	return polled == len(batch)
}

// collectAll empties the device's queue, unless the backlog has outgrown the deepest queue that a program can ask for.
func (q *CompletionQueue) collectAll() {
	for more := true; more && !q.overrun; {
		if more = q.collect(pollBatch); len(q.backlog.all()) > q.adapter.limits.CQDepth {
			q.fail()
		}
	}
	q.announce()
}

// announce finishes the waiters if a result has come for them.
func (q *CompletionQueue) announce() {
	if len(q.forResults) == 0 {
		return
	}
	if slices.ContainsFunc(q.backlog.unannounced(), func(r completed) bool { return q.anyResult || r.urgent }) {
		q.backlog.announced = len(q.backlog.all())
		q.finish(Success)
	}
}

func (q *CompletionQueue) finish(status Status) {
	q.forResults.finish(status)
	q.anyResult = false
}

// Notify finishes call when there is a result of that type which no notification has covered.
func (q *CompletionQueue) Notify(wanted NotifyType, call Call) Status {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case wanted > NotifySolicited:
		return InvalidArgument(1)
	case q.overrun:
		return BufferOverflow
	case wanted == NotifyErrors:
		return q.forErrors.add(call)
	}
	status := q.forResults.add(call)
	if status == Pending {
		q.anyResult = q.anyResult || wanted == NotifyAny
		q.serve()
	}
	return status
}

// serve finishes the waiters, or has the device signal when it may be time to.
func (q *CompletionQueue) serve() {
	// Look before arming, since that takes the connections from their pollers.
	if q.collectAll(); len(q.forResults) == 0 {
		return
	}
	mode := verbs.ArmSolicited
	if q.anyResult {
		mode = verbs.ArmNext
	}
	if err := q.cq.Arm(mode); err != nil {
		q.finish(q.adapter.provider.report(err))
	}
	q.collectAll()
}

func (q *CompletionQueue) watch(ctx context.Context) {
	for {
		select {
		case <-q.cq.Notified():
		case <-ctx.Done():
			return
		}
		q.mu.Lock()
		if len(q.forResults) > 0 {
			q.serve()
		}
		q.mu.Unlock()
	}
}

func (q *CompletionQueue) overran() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.fail()
}

func (q *CompletionQueue) fail() {
	q.overrun = true
	q.finish(BufferOverflow)
	q.forErrors.finish(BufferOverflow)
}

// Resize changes the depth, and loses no result.
func (q *CompletionQueue) Resize(depth uint32) Status {
	if depth == 0 || exceeds(depth, q.adapter.limits.CQDepth) {
		return InvalidParameter
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.collectAll(); len(q.backlog.all()) > int(depth) {
		return BufferOverflow
	}
	return q.adapter.provider.resizeStatus(q.cq.Resize(int(depth)))
}

// Cancel finishes the pending calls with [Canceled].
func (q *CompletionQueue) Cancel() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.finish(Canceled)
	q.forErrors.finish(Canceled)
}

// Release cancels the pending calls, and lets go of the queue.
func (q *CompletionQueue) Release() {
	q.watcher.stop()
	q.Cancel()
	q.leave()
}

func (q *CompletionQueue) attach(pair *QueuePair) {
	q.users.join()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pairs[pair.qp.Number()] = pair
}

// detach undoes attach, for a queue pair that is closed.
func (q *CompletionQueue) detach(number uint32) {
	q.mu.Lock()
	q.collectAll()
	delete(q.pairs, number)
	q.mu.Unlock()
	q.leave()
}

func (q *CompletionQueue) leave() {
	if !q.users.leave() {
		return
	}
	a := q.adapter
	a.mu.Lock()
	delete(a.queues, q.cq)
	a.mu.Unlock()
	a.warn(q.cq.Close())
	a.leave()
}
