package verbs

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
)

// A fallbackCQ hands the program its completions, and keeps those of parts from it.
//
// Only the goroutine that has the turn takes from the device's queue. Otherwise two, of which
// one may be the helper, could pass completions on in the wrong order. That holds also while
// nothing is tracked, because a request may be posted in the middle of a poll.
type fallbackCQ struct {
	driverCQ
	device   *fallbackDevice
	notified chan<- struct{}
	gate     atomic.Int32
	armed    atomic.Bool
	wake     chan struct{} // for one follower

	mu        sync.Mutex   // also guards the send queues that complete here
	depth     int          // what the program asked for
	reserved  int          // what parts may need beyond that
	capacity  int          // what the device's queue has
	ready     []Completion // the program's, from index first on
	first     int
	followers int  // calls of Wait that lack the turn
	missed    bool // a Poll has lacked it
	closed    bool
	interrupt context.CancelFunc // makes the holder of the turn give it up
	chores    []func()           // see settle
	helper    helper
	scratch   [64]Completion // belongs to the turn
}

// The parts of the gate. While it is zero, a call goes straight to the device.
const (
	gateTurn    = 1 << iota // someone has the turn
	gateBusy                // there is something to see to under the lock
	gateTracker             // the unit in which queues with tracked requests are counted
)

func (d *fallbackDevice) NewCQ(depth int, notified chan<- struct{}, notify notifier) (driverCQ, error) {
	cq, err := d.driverDevice.NewCQ(depth, notified, notify)
	if err != nil {
		return nil, err
	}
	return &fallbackCQ{driverCQ: cq, device: d, notified: notified, wake: make(chan struct{}, 1), depth: depth, capacity: depth}, nil
}

func (q *fallbackCQ) Poll(out []Completion) (n int, err error) {
	direct := q.gate.CompareAndSwap(0, gateTurn)
	if direct {
		if n, err = q.driverCQ.Poll(out); q.gate.CompareAndSwap(gateTurn, 0) {
			return n, err
		}
	}
	q.lock()
	defer q.unlock()
	if direct {
		q.leave(out[:n])
	}
	if q.dismissHelper() {
		q.settle(func() {}, true)
	}
	switch {
	case q.closed:
		return 0, ErrClosed
	case q.held() > 0:
	case q.enter():
		err = q.fetch(false)
		q.leave(nil)
	default:
		q.missed = true // whatever there is goes to another of the program's goroutines
	}
	if n = q.take(out); n > 0 {
		return n, nil
	}
	return 0, err
}

func (q *fallbackCQ) Wait(ctx context.Context, out []Completion) (n int, err error) {
	direct := q.gate.CompareAndSwap(0, gateTurn)
	if direct {
		if n, err = q.driverCQ.Wait(ctx, out); q.gate.CompareAndSwap(gateTurn, 0) {
			return n, err
		}
	}
	q.lock()
	defer q.unlock()
	if direct {
		q.leave(out[:n])
	}
	for q.held() == 0 && err == nil {
		if q.dismissHelper(); q.enter() {
			err = q.sleep(ctx)
		} else {
			err = q.follow(ctx)
		}
	}
	if n = q.take(out); n > 0 {
		return n, nil
	}
	return 0, err
}

func (q *fallbackCQ) Arm(mode ArmMode) error {
	q.armed.Store(true)
	return q.driverCQ.Arm(mode)
}

func (q *fallbackCQ) Resize(depth int) error {
	q.lock()
	defer q.unlock()
	if q.reserved > 0 {
		q.settle(func() {}, false) // to count the program's completions, and no parts
	}
	if held := q.held(); held > depth {
		return fmt.Errorf("%w: a depth of %d can't hold the %d completions queued; poll first", ErrInvalid, depth, held)
	}
	err := q.setCapacity(depth + q.reserved)
	if err == nil {
		q.depth = depth
	}
	return err
}

// reserve makes room for the completions of n more parts, which the program doesn't expect.
func (q *fallbackCQ) reserve(n int) {
	if q.reserved += n; q.depth+q.reserved <= q.capacity || q.capacity == q.device.limits.CQDepth {
		return
	}
	if err := q.setCapacity(q.depth + 2*q.reserved); err != nil {
		q.device.log.Warn("can't deepen a completion queue for the parts of patterned requests", "error", err)
	}
}

func (q *fallbackCQ) setCapacity(n int) error {
	n = min(n, q.device.limits.CQDepth)
	err := q.driverCQ.Resize(n)
	if err == nil {
		q.capacity = n
	}
	return err
}

func (q *fallbackCQ) Close() error {
	err := q.driverCQ.Close()
	if err == nil {
		q.lock()
		defer q.unlock()
		q.closed, q.ready, q.first = true, nil, 0
	}
	return err
}

func (q *fallbackCQ) tracking() bool { return q.gate.Load() >= gateTracker }

func (q *fallbackCQ) held() int { return len(q.ready) - q.first }

// admit translates the device's completions, and keeps the program's.
func (q *fallbackCQ) admit(completions []Completion) {
	if q.first > q.held() {
		q.ready, q.first = q.ready[:copy(q.ready, q.ready[q.first:])], 0
	}
	for i := range completions {
		c := &completions[i]
		status := c.Status
		if q.tracking() && !q.device.translate(c) {
			continue
		}
		if q.ready = append(q.ready, *c); c.Status != status {
			q.alert()
		}
	}
}

func (q *fallbackCQ) take(out []Completion) int {
	n := copy(out, q.ready[q.first:])
	q.first += n
	return n
}

// alert signals an armed queue, where the device may not have.
func (q *fallbackCQ) alert() {
	if q.armed.Swap(false) {
		signal(q.notified)
	}
}
