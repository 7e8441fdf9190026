package bench

import (
	"context"
	"time"

	"github.com/darter-rdma/darter/internal/sys"
)

// A batch posts an operation to a peering's queue, once for each id from first up to end.
type batch func(p *peering, r round, first, end uint64) error

// pipeline is the initiator's loop of every rate case on a queue. It keeps up to a
// window of operations uncompleted, and returns with none. last is the Old of the
// last that was posted.
func (p *peering) pipeline(ctx context.Context, r round, post batch) (count, last uint64, _ error) {
	window := p.Window
	if r.Duration == 0 {
		window = 1
	}
	queue, completions, room, stride := p.queue, p.completions, window, p.clockStride()

	var nextClock uint64
	start := sys.Elapsed()
	for posting := true; posting || room < window; {
		if posting {
			if err := post(p, r, count, count+uint64(room)); err != nil {
				return 0, 0, err
			}
			if room, count = 0, count+uint64(room); count >= nextClock {
				posting, nextClock = sys.Elapsed()-start < r.Duration, count+stride
			}
		}
		n, err := queue.Wait(ctx, completions)
		if err != nil {
			return 0, 0, err
		}
		for i := range completions[:n] {
			switch c := &completions[i]; {
			case c.Err != nil:
				return 0, 0, c.Err
			case c.ID == count-1:
				last = c.Old
			}
		}
		room += n
	}
	return count, last, nil
}

// drain waits for n successful completions, which must be all that are due.
func (p *peering) drain(ctx context.Context, n int) error {
	for n > 0 {
		got, err := p.queue.Wait(ctx, p.completions)
		if err != nil {
			return err
		}
		for _, c := range p.completions[:got] {
			if c.Err != nil {
				return c.Err
			}
		}
		n -= got
	}
	return nil
}

// finish stops the clock of a rate once the responder has answered.
func (p *peering) finish(ctx context.Context, start time.Duration, count uint64) (tally, error) {
	err := p.meet(ctx)
	return tally{count: count, elapsed: sys.Elapsed() - start}, err
}
