package darter

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/soft/progress"
)

// An inbox takes the ops that other goroutines finish. It is safe for concurrent use.
type inbox struct {
	filled   atomic.Bool
	mu       sync.Mutex
	finished opList
	parked   bool
	wake     chan struct{}
}

// deliver reports whether it has woken the queue's goroutine.
func (in *inbox) deliver(o *op) (woke bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.finished.push(o)
	in.filled.Store(true)
	if woke, in.parked = in.parked, false; woke {
		in.wake <- struct{}{}
	}
	return woke
}

// collect empties the inbox.
func (q *Queue) collect() {
	if q.filled.Load() {
		q.collectSlowly()
	}
}

func (q *Queue) collectSlowly() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.ready.splice(q.finished.first, q.finished.last)
	q.finished = opList{}
	q.filled.Store(false)
}

func (q *Queue) hasReady() bool {
	q.collect()
	return !q.ready.empty()
}

// await waits until an op is ready, and reports false if stop ends first.
func (q *Queue) await(stop interrupter) bool {
	switch {
	case q.hasReady():
		q.sweep(&sweep{claim: true})
		return true
	case q.habit.ShouldSpin():
		q.spin(stop)
	default:
		q.sweep(&sweep{})
	}
	if q.hasReady() {
		if q.crowded {
			q.leaveSleepers()
		}
		return true
	}
	q.park(stop)
	return q.hasReady()
}

func (q *Queue) spin(stop interrupter) {
	for spin := (progress.Spin{}); ; {
		s := sweep{spinning: true, claim: true}
		if q.sweep(&s); q.hasReady() {
			q.habit.Won()
			return
		}
		if s.tuning == nil { // there is nothing to poll
			return
		}
		look := spin.Note(s.polls, s.moved, s.tuning.PollsPerClock)
		if look && spin.Expired(&q.habit) {
			q.habit.Lost()
			return
		}
		if look && stop.Err() != nil {
			return
		}
		if s.woke {
			runtime.Gosched()
		}
	}
}

// leaveSleepers follows a spin that has claimed links that others sleep on.
func (q *Queue) leaveSleepers() {
	q.crowded = false
	for link := range q.polled {
		link.Lock()
		if client, ok := link.Client.(interface{ watched() bool }); ok && client.watched() {
			link.LeaveSleepers()
		} else {
			link.Unlock()
		}
	}
}

// handBack leaves the links that the queue polls to the background.
func (q *Queue) handBack() {
	if q.crowded = false; q.everywhere {
		for _, set := range *q.node.sets.Load() {
			set.Monitor().HandBack()
		}
		return
	}
	for _, p := range q.peers {
		p.currentLink().HandBack()
	}
}

func (q *Queue) countSleepers(change int32) {
	if q.everywhere {
		q.node.sleepers.Add(change)
		return
	}
	for _, p := range q.peers {
		p.countSleepers(change)
	}
}

func (q *Queue) park(stop interrupter) {
	q.countSleepers(+1)
	defer q.countSleepers(-1)
	q.handBack()
	q.mu.Lock()
	sleep := q.finished.empty()
	q.parked = sleep
	q.mu.Unlock()
	if !sleep {
		return
	}
	select {
	case <-q.wake:
	case <-stop.Done():
		q.mu.Lock()
		defer q.mu.Unlock()
		if !q.parked {
			<-q.wake
		}
		q.parked = false
	}
}
