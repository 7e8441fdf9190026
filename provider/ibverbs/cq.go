package ibverbs

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/ibv"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/verbs"
)

// A cq is the completions that are ready, and behind them those still in the adapter's queues.
type cq struct {
	device   *device
	notify   driver.Notifier
	notified chan<- struct{}
	armed    atomic.Bool // by the user
	wake     chan struct{}
	sleepers atomic.Int32
	habit    progress.Habit
	gates    atomic.Pointer[[]chan<- struct{}] // that wait for completions; replaced under mu

	mu                    sync.Mutex
	poller                *ibv.Poller
	parts                 []*part
	nextPart              int
	ledgers               []*ledger // by the index in a request's identifier
	vacant                []int     // indexes
	sharers               map[uint32]*qp
	ready                 []verbs.Completion
	taken                 int // of ready
	depth                 int
	fetched, fetchedAtArm uint64 // completions ever
	armedForAll           bool   // the mode, while armed
	closed                bool
}

func (d *device) NewCQ(depth int, notified chan<- struct{}, notify driver.Notifier) (driver.CQ, error) {
	return &cq{
		device: d, notify: notify, notified: notified, depth: depth,
		wake: make(chan struct{}, 1), poller: ibv.NewPoller(), sharers: map[uint32]*qp{},
	}, nil
}

func (c *cq) Poll(completions []verbs.Completion) (int, error) {
	c.mu.Lock()
	n, err := c.poll(completions)
	c.mu.Unlock()
	return n, err
}

func (c *cq) poll(out []verbs.Completion) (n int, _ error) {
	if c.closed {
		return 0, verbs.ErrClosed
	}
	if len(c.ready) > 0 {
		n = copy(out, c.ready[c.taken:])
		if c.taken += n; c.taken == len(c.ready) {
			c.ready, c.taken = c.ready[:0], 0
		}
	}
	return n + c.fetch(out[n:]), nil
}

// fetch polls the adapter's queues in turn, until out is full or they are empty.
func (c *cq) fetch(out []verbs.Completion) (n int) {
	for range c.parts {
		if n == len(out) {
			break
		}
		if c.nextPart++; c.nextPart >= len(c.parts) {
			c.nextPart = 0
		}
		for p := c.parts[c.nextPart]; n < len(out); {
			wanted := min(len(out)-n, ibv.PollSize)
			wcs, err := c.poller.Poll(p.raw, wanted)
			if err != nil {
				c.device.blameAll(errCompletionQueue, func(q *qp) bool { return q.send.cq == c || q.recv.cq == c })
			}
			if n += c.translate(wcs, out[n:]); len(wcs) < wanted {
				break
			}
		}
	}
	c.fetched += uint64(n)
	return n
}

func (c *cq) waiting() int { return len(c.ready) - c.taken }

// reserve makes room for n more ready completions.
func (c *cq) reserve(n int) {
	if cap(c.ready)-len(c.ready) < n {
		c.ready, c.taken = c.ready[:copy(c.ready, c.ready[c.taken:])], 0
		c.ready = slices.Grow(c.ready, max(n, len(c.ready)))
	}
}

// drain makes the adapter's completions ready, until limit are. It reports whether that was all of them.
func (c *cq) drain(limit int) bool {
	for {
		wanted := min(limit-c.waiting(), ibv.PollSize)
		if wanted <= 0 {
			return false
		}
		c.reserve(wanted)
		n := c.fetch(c.ready[len(c.ready):][:wanted])
		if c.ready = c.ready[:len(c.ready)+n]; n < wanted {
			return true
		}
	}
}

// collect drains as much as the queue is deep.
func (c *cq) collect() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.drain(c.depth)
}

// add makes a failure ready.
func (c *cq) add(failure verbs.Completion) {
	c.reserve(1)
	c.ready = append(c.ready, failure)
	c.announce()
	c.rouse()
}

// addFlushed reports a request that was posted after its queue pair failed, if there is room.
func (c *cq) addFlushed(failure verbs.Completion, queueDepth int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiting() >= c.depth+queueDepth {
		return false
	}
	c.add(failure)
	return true
}

func (c *cq) Resize(depth int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return verbs.ErrClosed
	}
	if c.drain(depth + 1); c.waiting() > depth {
		return fmt.Errorf("%w: more than %d completions are waiting; poll first", verbs.ErrInvalid, depth)
	}
	c.depth = depth
	return nil
}

func (c *cq) Close() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.parts {
		strike(c.device, c.device.cqs, p.raw)
		err = errors.Join(err, c.device.released("a completion queue", p.raw.Close()))
	}
	c.closed, c.parts, c.ready, c.taken = true, nil, nil, 0
	signal(c.wake)
	return err
}
