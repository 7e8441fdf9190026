package dat

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

var (
	errWaiter     = &Error{Code: ErrInvalidState, Subtype: SubEVDWaiter, Reason: "another goroutine is waiting on the dispatcher"}
	errUnwaitable = &Error{Code: ErrInvalidState, Subtype: SubEVDUnwaitable, Reason: "the dispatcher is unwaitable"}
)

// claim locks the dispatcher for taking an event.
func (evd *EVD) claim(event *Event) error {
	if evd == nil || event == nil {
		return cmp.Or(live(evd, SubHandle1), failure(ErrInvalidParameter, SubArg2, "the place for the event is nil"))
	}
	if !evd.mu.TryLock() {
		if evd.waiting.Load() != 0 {
			return errWaiter
		}
		evd.lockSlowly()
	}
	if evd.open.Load() && evd.waiting.Load() == 0 {
		return nil
	}
	evd.mu.Unlock()
	if !evd.open.Load() {
		return invalidHandle(SubHandle1)
	}
	return errWaiter
}

// Dequeue advances the dispatcher's connections, and moves the oldest event to event. It doesn't block: without
// one, the error is [ErrQueueEmpty] itself.
func (evd *EVD) Dequeue(event *Event) error {
	if err := evd.claim(event); err != nil {
		return err
	}
	// A batch of suppressed completions may hide an event.
	for evd.queue.len() == 0 {
		if full := evd.poll(evd.length); !full && evd.queue.len() == 0 {
			evd.counts.notFound++
			evd.mu.Unlock()
			return ErrQueueEmpty
		}
	}
	evd.counts.found++
	evd.pop(event)
	evd.mu.Unlock()
	return nil
}

// Wait blocks until there are at least threshold events, and moves the oldest to event. It returns how many it has seen
// and left. It spins briefly while that pays, and then sleeps. When ctx ends, the error is [ErrTimeoutExpired] or [ErrInterrupted].
//
// The threshold is from 1 to the dispatcher's length. It must be 1 if an endpoint has [Unsignalled] or [Solicited] in its
// options. Events that don't notify then end no wait, but a wait that finds them there takes the oldest.
func (evd *EVD) Wait(ctx context.Context, threshold int, event *Event) (more int, err error) {
	if err := evd.claim(event); err != nil {
		return 0, err
	}
	evd.counts.waits++
	if threshold != 1 || evd.unwaitable || evd.unsignalled+evd.solicited > 0 {
		err = evd.prepareWait(threshold)
	}
	waits := err == nil && evd.queue.len() < threshold
	if waits {
		sys.Release32(&evd.waiting, 1)
		evd.notified, evd.evicted = false, false
		arrived := evd.spinForBatch(ctx)
		if len(arrived) == 1 && threshold == 1 && evd.handOver(&arrived[0], event) {
			sys.Release32(&evd.waiting, 0)
			evd.mu.Unlock()
			return 0, nil
		}
		err = evd.await(ctx, threshold, arrived)
		sys.Release32(&evd.waiting, 0)
	}
	if err == nil {
		evd.pop(event)
	}
	if waits && evd.cno != nil && evd.notified {
		evd.announceAll() // what came meanwhile and is left
	}
	more = evd.queue.len()
	evd.mu.Unlock()
	return more, err
}

func (evd *EVD) prepareWait(threshold int) error {
	switch {
	case evd.unwaitable:
		return errUnwaitable
	case threshold < 1 || threshold > evd.length:
		return failure(ErrInvalidParameter, SubArg3, "the threshold is %d, but must be from 1 to the length, %d", threshold, evd.length)
	case threshold > 1 && evd.unsignalled > 0:
		return failure(ErrInvalidState, SubEVDConfigNotify, "the threshold must be 1 while an endpoint has Unsignalled")
	case threshold > 1 && evd.solicited > 0:
		return failure(ErrInvalidState, SubEVDConfigSolicited, "the threshold must be 1 while an endpoint has Solicited")
	}
	evd.reap(threshold)
	return nil
}

// await goes on from the first spin, and returns nil once the wait is over. It gives up mu while it sleeps.
func (evd *EVD) await(ctx context.Context, threshold int, arrived []verbs.Completion) (err error) {
	slept := false
	for ; ; arrived = evd.spinForBatch(ctx) {
		if evd.complete(arrived); evd.satisfies(threshold) {
			break
		}
		// Completions that end no wait must not keep it from ending otherwise.
		if len(arrived) == 0 || evd.wanted.Load() > 0 || ctx.Err() != nil {
			if slept, err = true, evd.sleep(ctx, threshold); err != nil || evd.satisfies(threshold) {
				break
			}
		}
	}
	if slept && !evd.dead && evd.watched > 0 {
		// The signal that ended the sleep may have been the watcher's.
		if evd.catchUp(); !evd.evicted && evd.satisfies(threshold) {
			err = nil
		}
	}
	return err
}

func (evd *EVD) satisfies(threshold int) bool { return evd.notified && evd.queue.len() >= threshold }

// spinForBatch returns a batch of completions, if one comes while spinning pays.
func (evd *EVD) spinForBatch(ctx context.Context) []verbs.Completion {
	if evd.cq == nil {
		return nil
	}
	evd.spin.Context, evd.spin.over = ctx, false
	n, _ := evd.cq.Wait(&evd.spin, evd.batch[:min(batchSize, evd.length-evd.queue.len())])
	return evd.batch[:n]
}

func (evd *EVD) sleep(ctx context.Context, threshold int) error {
	var completed <-chan struct{}
	if evd.cq != nil {
		if err := evd.cq.Arm(verbs.ArmNext); err != nil {
			return translate(err, SubResourceEVD, NoSubtype)
		}
		completed = evd.cq.Notified()
		evd.reap(evd.length)
	}
	if evd.satisfies(threshold) {
		return nil
	}
	if ctx.Err() != nil {
		return waitEnded(ctx)
	}
	evd.counts.blocked++
	evd.asleep = true
	evd.mu.Unlock()
	select {
	case <-completed:
	case <-evd.wake:
	case <-ctx.Done():
	}
	evd.lock()
	evd.asleep = false
	switch {
	case evd.dead:
		return errAborted
	case evd.evicted:
		return errUnwaitable
	}
	return nil
}

// A spinContext borrows the adaptive spinning of [verbs.CQ.Wait], but not its sleep, since a dispatcher has other things to wake
// for. It ends when anybody would block on it, or wants the dispatcher's lock.
type spinContext struct {
	context.Context
	wanted *atomic.Int32
	over   bool
}

var closedChannel = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

func (c *spinContext) Done() <-chan struct{} {
	c.over = true
	return closedChannel
}

func (c *spinContext) Err() error {
	if c.over || c.wanted.Load() > 0 {
		return context.Canceled
	}
	return c.Context.Err()
}
