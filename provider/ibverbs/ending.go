package ibverbs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/darter-rdma/darter/internal/ibv"
	"github.com/darter-rdma/darter/verbs"
)

// An ending is the first sign that a queue pair's connection is over.
type ending uint8

const (
	endedHere ending = iota
	endedByPeer
	endedUnexplained // by the adapter
	endedByReset     // which reports nothing
)

const (
	// flushPatience bounds the wait for an adapter to give back its requests. On iWARP, it may never give
	// back those that were posted after the connection ended.
	flushPatience      = time.Second
	iwarpFlushPatience = 50 * time.Millisecond
	// flushGrace is the wait for what an adapter may or may not have left to say.
	flushGrace = 5 * time.Millisecond
)

var (
	errEndedHere   = fmt.Errorf("%w: this end closed the connection", verbs.ErrDisconnected)
	errEndedByPeer = fmt.Errorf("%w: the peer closed the connection, or its process ended", verbs.ErrDisconnected)
	errRefusedPeer = &verbs.QPError{
		Status: verbs.StatusLocalAccess,
		Reason: "the adapter refused an access without saying which: one of the peer's, or a piece of this end's with a wrong key, bounds or rights",
	}
)

// suspect has the queue pair fail soon. It takes no lock.
func (q *qp) suspect() {
	if !q.suspected.Swap(true) {
		go func() { _ = q.Err() }()
	}
}

// blame is suspect with a cause.
func (q *qp) blame(fault *verbs.QPError) {
	q.announced.CompareAndSwap(nil, fault)
	q.suspect()
}

// heed acts on a suspicion. During a handshake that waits: a failed attempt leaves the queue pair whole.
func (q *qp) heed() {
	if q.suspected.Load() && !q.connecting && !q.closed && q.attrs.State != verbs.StateReset {
		q.end(endedUnexplained)
	}
}

func (q *qp) Err() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.heed()
	return q.err
}

// peerLeft is called when the connection manager reports the end of the connection at e.
func (q *qp) peerLeft(e *endpoint) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.endpoint == e {
		q.end(endedByPeer)
	}
}

// end takes the queue pair to StateError, and reports every request that is outstanding.
func (q *qp) end(how ending) {
	if q.attrs.State == verbs.StateError {
		return
	}
	q.shutGate()
	q.drainQueues()
	q.device.catchUp()
	earlier := cmp.Or(q.reported.Load(), q.announced.Load())
	byItself := q.failedByItself()
	q.stop()
	q.sending, q.early, q.attrs.State = false, nil, verbs.StateError
	q.connectedBy.Store(0)
	q.watchdog.stop()

	fault := earlier
	if how == endedByPeer || how == endedUnexplained || byItself {
		q.device.catchUp()
		fault = cmp.Or(q.reported.Load(), q.announced.Load())
	}
	if fault == nil && byItself {
		fault = errRefusedPeer
	}
	q.flush(&q.send, how != endedByReset)
	q.flush(&q.recv, how != endedByReset)
	switch {
	case how == endedByReset:
		return
	case fault != nil:
		q.err = fault
		q.device.log.Debug("queue pair failed", "qp", q.number, "error", fault)
		q.notify(verbs.EventQPError, q.err)
	case how == endedHere:
		q.err = errEndedHere
	default:
		q.err = errEndedByPeer
		q.notify(verbs.EventDisconnected, q.err)
	}
	if q.shared != nil {
		q.notify(verbs.EventLastReceive, nil)
	}
}

// failedByItself reports whether the adapter has ended the connection. Some do so without an event when
// they refuse a peer's request. On iWARP it happens at every disconnection, and so tells nothing.
func (q *qp) failedByItself() bool {
	if q.device.iwarp || q.raw == nil || q.rawState < ibv.StateRTR {
		return false
	}
	state, err := q.raw.State()
	return err == nil && state == ibv.StateError
}

// stop returns once the adapter is done with the queue pair, and the ledgers have all that it reported.
func (q *qp) stop() {
	if q.raw == nil {
		return
	}
	d, live := q.device, q.rawState >= ibv.StateRTR
	if q.endpoint != nil && d.iwarp {
		q.endpoint.disconnect() // In order, so that what was sent is delivered.
	}
	if live {
		err := q.raw.Modify(ibv.QPAttr{State: ibv.StateError}, ibv.AttrState)
		if q.endpoint != nil && !d.iwarp {
			q.endpoint.disconnect()
		}
		if err == nil || d.iwarp {
			q.awaitFlush()
		}
	}
	// Some libraries now discard the queue pair's completions.
	if d.iwarp || q.raw.Modify(ibv.QPAttr{State: ibv.StateReset}, ibv.AttrState) != nil && len(q.groups) == 0 {
		_ = q.destroy()
	}
	q.rawState = ibv.StateReset
	q.drainQueues()
}

// awaitFlush waits for the adapter to report the requests that it had, so that the successes count.
func (q *qp) awaitFlush() {
	patience := flushPatience
	if q.device.iwarp {
		patience = iwarpFlushPatience
	}
	marker := false
	for start := time.Now(); !q.device.fatal.Load(); time.Sleep(20 * time.Microsecond) {
		waited, sharing := time.Since(start), false
		if q.shared != nil {
			q.device.catchUp()
			sharing = !q.lastReceive.Load() // The last completion precedes the event.
		}
		q.drainQueues()
		receives, _, _ := q.recv.awaited()
		sends, silent, marked := q.send.awaited()
		// Unsignalled requests are reported only if they failed. What comes back behind them shows that they didn't.
		if silent && !marker && !q.datagram && !q.device.iwarp {
			marker = q.postAside(ibv.SendSignalled)
		}
		// iWARP adapters and older versions of rxe have no event for the last shared receive.
		receives = receives || sharing && !q.device.iwarp && !q.device.rxe
		unsure := silent && !marker || sharing
		if !receives && !sends && (!silent || !marker || marked) && (!unsure || waited > flushGrace) {
			q.send.passSilent()
			return
		}
		if waited > patience {
			q.device.log.Debug("the adapter did not flush its requests", "qp", q.number)
			return
		}
	}
}

func (q *qp) drainQueues() {
	for _, c := range []*cq{q.send.cq, q.recv.cq} {
		c.mu.Lock()
		c.drain(math.MaxInt)
		c.mu.Unlock()
	}
}

// flush empties a ledger, with completions or without.
func (q *qp) flush(l *ledger, report bool) {
	c := l.cq
	c.mu.Lock()
	defer c.mu.Unlock()
	if l == &q.recv {
		for _, failure := range q.spoiled {
			c.add(failure)
		}
		q.spoiled = nil
	}
	for s := l.tail.Load(); s != l.head.Load(); s++ {
		e := l.at(s)
		if e.op == verbs.OpBind && e.length != 0 {
			q.pd.bindFailed(e.length)
		}
		if report {
			c.add(verbs.Completion{ID: e.id, QPN: q.number, Op: e.op, Status: cmp.Or(e.status, verbs.StatusFlushed)})
		}
	}
	l.tail.Store(l.head.Load())
	l.forgive()
}

func (q *qp) Disconnect(ctx context.Context) error {
	q.mu.Lock()
	if q.closed {
		q.mu.Unlock()
		return verbs.ErrClosed
	}
	q.heed()
	q.end(endedHere)
	e, err, timeout := q.endpoint, q.err, q.attrs.Timeout
	q.mu.Unlock()
	if !errors.Is(err, verbs.ErrDisconnected) {
		return err
	}
	if e == nil {
		return nil // Out of band there is nobody to confirm.
	}
	var expired <-chan time.Time
	if timeout > 0 {
		expired = time.After(timeout)
	}
	select {
	case <-e.over:
		return nil
	case <-expired:
		return verbs.ErrTimeout
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (q *qp) dropEndpoint() {
	if q.endpoint != nil {
		q.endpoint.close()
		q.endpoint = nil
	}
}
