package stream

import (
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// A Deadline is one of a net.Conn's, which can move while a call waits for it. It is safe for
// concurrent use, and its zero value never passes.
type Deadline struct {
	passed atomic.Bool

	mu    sync.Mutex
	when  time.Time
	timer *time.Timer
	done  chan struct{} // made at first need
}

// Set moves the deadline. The zero time is never.
func (d *Deadline) Set(when time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.when = when
	d.review()
}

func (d *Deadline) fire() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.review()
}

func (d *Deadline) review() {
	left := time.Until(d.when)
	passed := !d.when.IsZero() && left <= 0
	if passed != d.passed.Swap(passed) && d.done != nil {
		if passed {
			close(d.done)
		} else {
			d.done = nil
		}
	}
	switch {
	case left > 0 && d.timer == nil:
		d.timer = time.AfterFunc(left, d.fire)
	case left > 0:
		d.timer.Reset(left)
	case d.timer != nil:
		d.timer.Stop()
	}
}

// Done returns a channel that is closed when the deadline passes.
func (d *Deadline) Done() <-chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.done == nil {
		if d.done = make(chan struct{}); d.passed.Load() {
			close(d.done)
		}
	}
	return d.done
}

// Err returns os.ErrDeadlineExceeded if the deadline has passed, and otherwise nil.
func (d *Deadline) Err() error {
	if d.passed.Load() {
		return os.ErrDeadlineExceeded
	}
	return nil
}
