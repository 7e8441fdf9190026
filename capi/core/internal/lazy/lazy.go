// Package lazy has a context for timeouts that rarely expire. It allocates nothing, and sets a timer only for a wait that sleeps.
package lazy

import (
	"context"
	"sync"
	"time"
)

// A Timeout is a context for one call, in one goroutine. That call must derive no other context from it, and must
// ask Err after Done has fired: the channel is signalled and not closed, and now and then too early.
type Timeout struct {
	length time.Duration
	end    time.Time // set when somebody first asks, since the clock takes as long as a short wait
	fired  chan struct{}
	timer  *time.Timer
	armed  bool
}

var pool = sync.Pool{New: func() any { return &Timeout{fired: make(chan struct{}, 1)} }}

// Start returns a context that ends after at least length. The caller must stop it.
func Start(length time.Duration) *Timeout {
	t := pool.Get().(*Timeout)
	t.length, t.end = length, time.Time{}
	return t
}

// Stop gives the context up.
func (t *Timeout) Stop() {
	if t.armed {
		t.timer.Stop()
		t.armed = false
	}
	pool.Put(t)
}

// Deadline implements [context.Context].
func (t *Timeout) Deadline() (time.Time, bool) {
	if t.end.IsZero() {
		t.end = time.Now().Add(t.length)
	}
	return t.end, true
}

func (t *Timeout) left() time.Duration {
	end, _ := t.Deadline()
	return time.Until(end)
}

// Err implements [context.Context].
func (t *Timeout) Err() error {
	if t.length == 0 || t.left() <= 0 {
		return context.DeadlineExceeded
	}
	return nil
}

// Done sets the timer, and returns its channel.
func (t *Timeout) Done() <-chan struct{} {
	if t.armed = true; t.timer == nil {
		t.timer = time.AfterFunc(t.left(), t.fire)
	} else {
		t.timer.Reset(t.left())
	}
	return t.fired
}

func (t *Timeout) fire() {
	select {
	case t.fired <- struct{}{}:
	default:
	}
}

// Value implements [context.Context].
func (t *Timeout) Value(any) any { return nil }
