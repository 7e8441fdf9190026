package ibverbs

import (
	"context"
	"slices"

	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/verbs"
)

// pollsPerClock is how often a spinning Wait polls before it looks at the clock and its context.
const pollsPerClock = 64

func (c *cq) Wait(ctx context.Context, completions []verbs.Completion) (int, error) {
	if n, err := c.Poll(completions); n > 0 || err != nil {
		return n, err
	}
	if c.habit.ShouldSpin() {
		for spin := (progress.Spin{}); !spin.Note(1, false, pollsPerClock) || ctx.Err() == nil && !spin.Expired(&c.habit); {
			if n, err := c.Poll(completions); n > 0 || err != nil {
				c.habit.Won()
				return n, err
			}
		}
		c.habit.Lost()
	}
	return c.sleep(ctx, completions)
}

func (c *cq) sleep(ctx context.Context, completions []verbs.Completion) (int, error) {
	c.sleepers.Add(1)
	defer func() {
		// The notification that this one used up may have been another's too.
		if c.sleepers.Add(-1) > 0 {
			signal(c.wake)
		}
	}()
	for {
		if n, err := c.armAndPoll(completions); n > 0 || err != nil {
			return n, err
		}
		select {
		case <-c.wake:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
		if n, err := c.Poll(completions); n > 0 || err != nil {
			return n, err
		}
	}
}

func (c *cq) armAndPoll(completions []verbs.Completion) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.arm(false); err != nil {
		return 0, err
	}
	return c.poll(completions)
}

func (c *cq) arm(solicitedOnly bool) error {
	for _, p := range c.parts {
		// The queue pairs of a lost adapter are still flushed, which wakes whoever waits.
		if err := c.poller.Arm(p.raw, solicitedOnly); err != nil && !c.device.fatal.Load() {
			return c.device.explain("arm a completion queue", err)
		}
	}
	return nil
}

func (c *cq) Arm(mode verbs.ArmMode) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return verbs.ErrClosed
	}
	// Some libraries let the narrower request replace the wider.
	wider := c.sleepers.Load() > 0 || c.armed.Load() && c.armedForAll
	c.armedForAll = mode == verbs.ArmNext || wider || c.device.siw // which overlooks solicited receives
	if !c.armed.Swap(true) {
		c.fetchedAtArm = c.fetched
	}
	return c.arm(!c.armedForAll)
}

// heard handles the adapter's notification. That may be left from an earlier wait, or be for a completion
// that the program doesn't get, and then an armed queue stays so.
func (c *cq) heard() {
	if c.armed.Load() {
		c.mu.Lock()
		if c.armed.Load() && (c.hasNews() || c.arm(!c.armedForAll) != nil || c.hasNews()) {
			c.announce()
		}
		c.mu.Unlock()
	}
	c.rouse()
}

func (c *cq) hasNews() bool { return !c.drain(c.depth) || c.fetched != c.fetchedAtArm }

func (c *cq) announce() {
	if c.armed.Swap(false) {
		signal(c.notified)
	}
}

// rouse has those who sleep on the queue look at it.
func (c *cq) rouse() {
	signal(c.wake)
	if gates := c.gates.Load(); gates != nil {
		for _, news := range *gates {
			signal(news)
		}
	}
}

// tell starts or stops signalling news whenever the queue fires.
func (c *cq) tell(news chan<- struct{}, wanted bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var gates []chan<- struct{}
	if old := c.gates.Load(); old != nil {
		gates = slices.DeleteFunc(slices.Clone(*old), func(g chan<- struct{}) bool { return g == news })
	}
	if wanted {
		gates = append(gates, news)
	}
	c.gates.Store(&gates)
}

// armAndCollect is collect, and has the queue fire at the next completion.
func (c *cq) armAndCollect() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.arm(false) == nil && c.drain(c.depth)
}

func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
