package dat

import (
	"context"
	"slices"
	"sync"
)

// A CNO is a consumer notification object: one place to wait for the events of many dispatchers. It is told of each
// event that notifies, unless the dispatcher is disabled or has a waiter of its own. It forgets notices once their events are taken. So where
// all events notify, a program can dequeue one for each notice, or all. It is safe for concurrent use, with any number of waiters.
type CNO struct {
	object
	notified chan struct{}
	done     chan struct{}

	mu      sync.Mutex
	notices []notice // the dispatchers take turns
	waiters int
	wake    chan struct{}
	agent   func(*EVD)
}

type notice struct {
	evd    *EVD
	events int
}

// CNOAttrs describes a notification object. It is a plain value.
type CNOAttrs struct {
	// IA is its adapter.
	IA *IA
	// HasAgent reports whether an agent is waiting to be called.
	HasAgent bool
}

// NewCNO creates a notification object, which the caller must close.
func (ia *IA) NewCNO() (*CNO, error) {
	if _, err := enter(ia, SubHandleIA); err != nil {
		return nil, err
	}
	defer ia.mu.Unlock()
	if err := ia.room(kindCNO, ia.attrs.Limits.CompletionQueues, SubResourceMemory); err != nil {
		return nil, err
	}
	cno := &CNO{notified: make(chan struct{}, 1), wake: make(chan struct{}, 1), done: make(chan struct{})}
	ia.admit(cno, kindCNO)
	return cno, nil
}

// Take returns a dispatcher that has had an event, and uses up that notice. Without one, the error is [ErrQueueEmpty] itself.
func (cno *CNO) Take() (*EVD, error) {
	if err := live(cno, SubHandleCNO); err != nil {
		return nil, err
	}
	cno.mu.Lock()
	defer cno.mu.Unlock()
	if len(cno.notices) == 0 {
		return nil, ErrQueueEmpty
	}
	return cno.take(), nil
}

func (cno *CNO) take() *EVD {
	first := cno.notices[0]
	cno.notices = slices.Delete(cno.notices, 0, 1)
	if first.events--; first.events > 0 {
		cno.notices = append(cno.notices, first)
	}
	if len(cno.notices) > 0 {
		cno.ring()
	}
	return first.evd
}

// Wait is [CNO.Take], but blocks until there is a notice. When ctx ends, the error is [ErrTimeoutExpired] or [ErrInterrupted].
func (cno *CNO) Wait(ctx context.Context) (*EVD, error) {
	if err := live(cno, SubHandleCNO); err != nil {
		return nil, err
	}
	cno.mu.Lock()
	defer cno.mu.Unlock()
	for len(cno.notices) == 0 {
		switch {
		case !cno.open.Load():
			return nil, errAborted
		case ctx.Err() != nil:
			return nil, waitEnded(ctx)
		}
		cno.waiters++
		cno.mu.Unlock()
		select {
		case <-cno.wake:
		case <-cno.done:
		case <-ctx.Done():
		}
		cno.mu.Lock()
		cno.waiters--
	}
	return cno.take(), nil
}

// Notified returns a channel for a select, which is signalled at a notice, and again after a Take that leaves some. It holds one
// signal, and is never closed. That of a nil object is nil.
func (cno *CNO) Notified() <-chan struct{} {
	if cno == nil {
		return nil
	}
	return cno.notified
}

// SetAgent has a function called once, in a goroutine of its own, at the next notice that finds no waiter. It leaves
// the notice in place. Nil withdraws the agent.
func (cno *CNO) SetAgent(agent func(*EVD)) error {
	if err := live(cno, SubHandleCNO); err != nil {
		return err
	}
	cno.mu.Lock()
	defer cno.mu.Unlock()
	cno.agent = agent
	return nil
}

// announce notes new events of a dispatcher.
func (cno *CNO) announce(evd *EVD, events int) {
	cno.mu.Lock()
	defer cno.mu.Unlock()
	if i := cno.find(evd); i >= 0 {
		cno.notices[i].events += events
	} else {
		cno.notices = append(cno.notices, notice{evd, events})
	}
	if cno.ring(); cno.agent != nil && cno.waiters == 0 {
		go cno.agent(evd)
		cno.agent = nil
	}
}

// retract leaves a dispatcher no more notices than it has events.
func (cno *CNO) retract(evd *EVD, events int) {
	cno.mu.Lock()
	defer cno.mu.Unlock()
	switch i := cno.find(evd); {
	case i < 0:
	case events == 0:
		cno.notices = slices.Delete(cno.notices, i, i+1)
	default:
		cno.notices[i].events = min(cno.notices[i].events, events)
	}
}

func (cno *CNO) find(evd *EVD) int {
	return slices.IndexFunc(cno.notices, func(n notice) bool { return n.evd == evd })
}

func (cno *CNO) ring() {
	if signal(cno.notified); cno.waiters > 0 {
		signal(cno.wake)
	}
}

// Query describes the object.
func (cno *CNO) Query() (CNOAttrs, error) {
	if err := live(cno, SubHandleCNO); err != nil {
		return CNOAttrs{}, err
	}
	cno.mu.Lock()
	defer cno.mu.Unlock()
	return CNOAttrs{IA: cno.ia, HasAgent: cno.agent != nil}, nil
}

// Close releases the object. It fails with [ErrInvalidState] while a dispatcher uses it, or a goroutine waits on it.
func (cno *CNO) Close() error {
	return closeMember(cno, SubHandleCNO, func() error {
		cno.mu.Lock()
		defer cno.mu.Unlock()
		if cno.waiters > 0 {
			return failure(ErrInvalidState, SubCNOInUse, "a goroutine is waiting on it; end that wait first")
		}
		return cno.unused(SubCNOInUse, "dispatchers")
	})
}

func (cno *CNO) destroy() error {
	close(cno.done)
	cno.ia.forget(cno)
	return nil
}
