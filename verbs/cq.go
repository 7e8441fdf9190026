package verbs

import (
	"context"
	"fmt"
)

// CQOptions configures a completion queue.
type CQOptions struct {
	// Depth is how many completions can wait to be polled; by default 1024.
	// Make it as large as the requests outstanding on the queues that it serves.
	// Past it a device keeps the completions, and may refuse posts with
	// [ErrQueueFull] until it is polled.
	Depth int
}

// An ArmMode selects the completions that fire an armed [CQ].
type ArmMode uint8

const (
	// ArmNext fires at any completion.
	ArmNext ArmMode = iota
	// ArmSolicited fires at a failure, or a receive marked [Solicited].
	ArmSolicited
)

// A CQ is a completion queue, which any number of queue pairs can share. It is
// safe for concurrent use; each completion goes to one caller. Completions
// outlive their queue pair.
type CQ struct {
	object
	driver   driverCQ
	notified chan struct{}
}

// NewCQ creates a completion queue, which the caller must close.
func (d *Device) NewCQ(options CQOptions) (*CQ, error) {
	cq := &CQ{notified: make(chan struct{}, 1)}
	err := d.create(&cq.object, kindCQ, d.limits.CompletionQueues, func() (err error) {
		if err := settle(setting{"Depth", &options.Depth, 1024, d.limits.CQDepth}); err != nil {
			return err
		}
		cq.driver, err = d.driver.NewCQ(options.Depth, cq.notified, d.notifier(Event{CQ: cq}))
		return err
	})
	if err != nil {
		return nil, err
	}
	return cq, nil
}

// Poll advances the queue's connections, moves the oldest completions into
// completions, and returns their number, which may be zero. It doesn't block.
func (cq *CQ) Poll(completions []Completion) (int, error) { return cq.driver.Poll(completions) }

// Wait is Poll, but blocks until there is a completion, ctx ends or the queue is
// closed. It spins briefly while that pays, and then sleeps. Requests stay
// outstanding when it gives up.
func (cq *CQ) Wait(ctx context.Context, completions []Completion) (int, error) {
	if len(completions) == 0 {
		return 0, fmt.Errorf("%w: Wait needs room for at least one completion", ErrInvalid)
	}
	return cq.driver.Wait(ctx, completions)
}

// Arm asks for one signal on [CQ.Notified] when a completion that fits mode is
// next added. Those already there don't count, so poll after arming.
func (cq *CQ) Arm(mode ArmMode) error {
	if mode > ArmSolicited {
		return fmt.Errorf("%w: unknown ArmMode %d", ErrInvalid, mode)
	}
	return cq.driver.Arm(mode)
}

// Notified returns the channel that an armed queue signals. It holds one signal,
// and is never closed.
func (cq *CQ) Notified() <-chan struct{} { return cq.notified }

// Resize changes the depth, keeping the completions. It fails with [ErrInvalid]
// if they wouldn't fit.
func (cq *CQ) Resize(depth int) error {
	if err := checkDepth(depth, cq.device.limits.CQDepth); err != nil {
		return err
	}
	return cq.driver.Resize(depth)
}

// Close releases the queue and ends any Wait with [ErrClosed]. It fails with
// [ErrInUse] while a queue pair uses the queue.
func (cq *CQ) Close() error { return cq.close(cq.driver.Close) }

func checkDepth(depth, limit int) error {
	if depth == 0 {
		return fmt.Errorf("%w: the depth must be positive", ErrInvalid)
	}
	return checkRange("the depth", depth, limit)
}
