package darter

import (
	"fmt"
	"sync"
	"time"
)

// abandoned closes the connections that dials have given up on an adapter. It is safe for concurrent use.
type abandoned struct {
	mu      sync.Mutex
	closing int
	closed  chan struct{} // closed when closing falls to zero
}

func (a *abandoned) start(closing func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closing++; a.closing == 1 {
		a.closed = make(chan struct{})
	}
	go func() {
		closing()
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.closing--; a.closing == 0 {
			close(a.closed)
		}
	}()
}

// wait waits briefly for all that have been started.
func (a *abandoned) wait() error {
	a.mu.Lock()
	closed := a.closed
	a.mu.Unlock()
	if closed == nil {
		return nil
	}
	select {
	case <-closed:
		return nil
	case <-time.After(grace):
		return fmt.Errorf("close a node: %w: the kernel is still trying a connection on the adapter that got no answer, for up to "+
			"two minutes; exit, or call Close again before closing the adapter", ErrTimeout)
	}
}
