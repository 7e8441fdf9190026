package verbs

import "context"

// This file passes a fallbackCQ's turn around. Except for lock, its methods are called with the
// lock held, and those that block release it meanwhile.

// lock also makes a direct caller of the device come by when it returns.
func (q *fallbackCQ) lock() {
	q.mu.Lock()
	q.gate.Or(gateBusy)
}

func (q *fallbackCQ) unlock() {
	switch {
	case q.followers > 0:
		if q.held() > 0 || q.gate.Load()&gateTurn == 0 {
			signal(q.wake)
		}
	case q.held() == 0 && len(q.chores) == 0 && !q.missed && !q.closed:
		q.gate.And(^gateBusy)
	}
	q.mu.Unlock()
}

// enter reports whether it got the turn.
func (q *fallbackCQ) enter() bool { return q.gate.Or(gateTurn)&gateTurn == 0 }

// leave gives up the turn, with which the caller has taken completions from the device.
func (q *fallbackCQ) leave(completions []Completion) {
	q.admit(completions)
	if len(q.chores) > 0 {
		_ = q.fetch(true) // if the device fails, nothing more will come
		for _, chore := range q.chores {
			chore()
		}
		q.chores = nil
	}
	// A failed backlog is flushed by way of the device, and the caller shouldn't find nothing.
	for q.advance() && q.held() == 0 {
		_ = q.fetch(false) // the next poll reports an error
	}
	if q.missed {
		q.missed = false
		q.alert()
	}
	q.gate.And(^gateTurn)
}

// fetch empties the device's queue. Unless all is set, it stops at something for the program.
func (q *fallbackCQ) fetch(all bool) error {
	for {
		n, err := q.driverCQ.Poll(q.scratch[:])
		if q.admit(q.scratch[:n]); n < len(q.scratch) || !all && q.held() > 0 {
			return err
		}
	}
}

// sleep waits once for the device, and gives up the turn.
//
// A wait can't be interrupted if it began while nothing was tracked, as that would cost every
// wait an allocation. It needn't be: a send is tracked only once the device has taken a
// signalled part of it, which ends the wait.
func (q *fallbackCQ) sleep(ctx context.Context) error {
	limited := ctx
	if q.tracking() {
		limited, q.interrupt = context.WithCancel(ctx)
		defer q.interrupt()
	}
	q.unlock()
	n, err := q.driverCQ.Wait(limited, q.scratch[:])
	q.lock()
	q.interrupt = nil
	q.leave(q.scratch[:n])
	if err == nil || limited.Err() != nil {
		return ctx.Err()
	}
	return err
}

// follow waits until there may be a completion, or the turn may be free.
func (q *fallbackCQ) follow(ctx context.Context) error {
	q.followers++
	q.unlock()
	select {
	case <-q.wake:
	case <-ctx.Done():
	}
	q.lock()
	q.followers--
	return ctx.Err()
}

// settle runs a chore once all that the device has completed so far is translated. It waits for
// that, unless the turn is with a caller who may sleep on. None does if certain is set.
func (q *fallbackCQ) settle(chore func(), certain bool) {
	done := make(chan struct{})
	q.chores = append(q.chores, func() {
		chore()
		close(done)
	})
	switch {
	case q.enter():
		q.leave(nil)
		return
	case q.interrupt != nil:
		q.interrupt()
	case !certain:
		return
	}
	q.unlock()
	<-done
	q.lock()
}
