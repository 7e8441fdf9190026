package ibverbs

import (
	"fmt"
	"time"

	"github.com/darter-rdma/darter/verbs"
)

// slowestRate is the bytes in a second below which a request counts as stuck.
const slowestRate = 1 << 20

// A watchdog keeps the timeout that an adapter doesn't: on iWARP that for any progress, and elsewhere
// that for the peer's receives. All that it sees is whether requests complete.
type watchdog struct {
	timer *time.Timer
	tail  uint32
	since time.Time // when the tail was first seen there with a request to wait for
}

func (w *watchdog) stop() {
	if w.timer != nil {
		w.timer.Stop()
	}
	*w = watchdog{}
}

func (q *qp) patience() time.Duration {
	if q.device.iwarp {
		return q.attrs.Timeout
	}
	return q.attrs.ReceiverTimeout
}

// watch starts the watchdog afresh.
func (q *qp) watch() {
	q.watchdog.stop()
	if q.attrs.State == verbs.StateReadyToSend && !q.datagram && q.patience() > 0 {
		q.watchdog.timer = time.AfterFunc(q.watchPeriod(), q.lookForProgress)
	}
}

func (q *qp) watchPeriod() time.Duration { return max(q.patience()/4, time.Millisecond) }

func (q *qp) lookForProgress() {
	q.mu.Lock()
	defer q.mu.Unlock()
	w, l := &q.watchdog, &q.send
	if w.timer == nil {
		return
	}
	w.timer.Reset(q.watchPeriod())
	var bytes int
	var watched bool
	if l.outstanding() > 0 && l.cq.collect() {
		bytes, watched = q.oldestSends()
	}
	if tail := l.tail.Load(); !watched {
		w.since = time.Time{}
	} else if w.since.IsZero() || tail != w.tail {
		w.tail, w.since = tail, time.Now()
	} else if time.Since(w.since)-time.Duration(bytes/slowestRate)*time.Second > q.patience() { // their sum could overflow
		q.giveUp(tail)
	}
}

// giveUp fails the queue pair, and lays the blame on the request at tail.
func (q *qp) giveUp(tail uint32) {
	fault := &verbs.QPError{Status: verbs.StatusReceiverNotReady, Reason: fmt.Sprintf("the peer posted no receive for %v", q.patience())}
	if q.device.iwarp {
		fault = &verbs.QPError{Status: verbs.StatusRetryExceeded, Reason: fmt.Sprintf("no request completed for %v", q.patience())}
	}
	q.reported.CompareAndSwap(nil, fault)
	l := &q.send
	l.cq.mu.Lock()
	if l.tail.Load() == tail {
		l.at(tail).status, l.at(tail).silent = fault.Status, false
	}
	l.cq.mu.Unlock()
	q.end(endedUnexplained)
}

// oldestSends returns the size of the requests up to the next signalled one, and whether there is one that
// the watchdog is for.
func (q *qp) oldestSends() (bytes int, watched bool) {
	l, applies := &q.send, q.device.iwarp
	for s := l.tail.Load(); s != l.head.Load(); s++ {
		e := l.at(s)
		switch e.op {
		case verbs.OpSend, verbs.OpSendImmediate, verbs.OpSendInvalidate, verbs.OpWriteImmediate:
			applies = true
		}
		if e.op != verbs.OpBind {
			bytes += int(e.length)
		}
		if !e.silent {
			return bytes, applies
		}
	}
	return 0, false
}
