package launcher

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/darter-rdma/darter/verbs"
)

const (
	// signInTime is about how long a rank waits before it signs in. Until then it may be taken for absent.
	signInTime = time.Second
	// rollCallTime bounds the search for a rank that is absent.
	rollCallTime = 2 * time.Second
)

// An AbsentError names a rank that hasn't reached the launcher's barrier. It belongs to the caller.
type AbsentError struct{ Rank int }

// Error implements the error interface.
func (e *AbsentError) Error() string { return fmt.Sprintf("rank %d is absent", e.Rank) }

// barrier waits for the other ranks. The launcher doesn't say who is missing, and shows no
// keys until nobody is. But its name service works meanwhile, so a rank that has to wait long
// signs in there. That costs a request to the launcher's head, which a quick start is spared.
func (c *Client) barrier(ctx context.Context, deadline time.Time) error {
	if err := c.send("barrier_in"); err != nil {
		return err
	}
	c.waiting = true
	pause := max(0, min(time.Until(deadline)/4, signInTime))
	pause += rand.N(pause/2 + 1) // so that the head isn't asked by all at once
	if err := c.await(ctx, pause); err != nil || !c.waiting {
		return err
	}
	if err := c.publish(ctx, strconv.Itoa(c.Rank), c.Rank); err != nil {
		return err
	}
	if err := c.await(ctx, time.Until(deadline)); err != nil || !c.waiting {
		return err
	}
	rank, err := c.findAbsent(ctx)
	if !c.waiting && !errors.Is(err, context.DeadlineExceeded) { // after which a reply is still owed
		return ctx.Err() // the last rank has come meanwhile
	}
	if err != nil {
		return fmt.Errorf("%w: some rank hasn't joined, and the launcher doesn't say which (%w)", verbs.ErrTimeout, err)
	}
	return &AbsentError{rank}
}

// await waits for the end of the barrier, and takes the end of its time for no error.
func (c *Client) await(ctx context.Context, limit time.Duration) error {
	if !c.waiting {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	_, err := c.reply(limited, "barrier_out")
	if errors.Is(err, context.DeadlineExceeded) {
		return ctx.Err()
	}
	return err
}

// findAbsent looks for a rank that hasn't signed in. Each starts with its successor and
// publishes what it finds, so that in a large job none has to ask for all.
func (c *Client) findAbsent(ctx context.Context) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, rollCallTime)
	defer cancel()
	const verdict = "absent"
	if _, err := c.lookUp(ctx, strconv.Itoa(c.Rank)); err != nil {
		return 0, err // without a name service, all would seem absent
	}
	for step := 1; step < c.Size && c.waiting; step++ {
		if rank, err := c.lookUp(ctx, verdict); !errors.Is(err, errRefused) {
			return rank, err
		}
		rank := (c.Rank + step) % c.Size
		if _, err := c.lookUp(ctx, strconv.Itoa(rank)); errors.Is(err, errRefused) {
			return rank, c.publish(ctx, verdict, rank)
		} else if err != nil {
			return 0, err
		}
	}
	return 0, errors.New("all have signed in")
}

// service has the job in it, since several may share a name service.
func (c *Client) service(name string) string { return "darter-" + name + "-" + c.store }

// publish takes a refusal for no error: another rank may have been first.
func (c *Client) publish(ctx context.Context, name string, rank int) error {
	_, err := c.ask(ctx, "publish_name", "publish_result", field("service", c.service(name)), field("port", strconv.Itoa(rank)))
	if errors.Is(err, errRefused) {
		return nil
	}
	return err
}

func (c *Client) lookUp(ctx context.Context, name string) (int, error) {
	m, err := c.ask(ctx, "lookup_name", "lookup_result", field("service", c.service(name)))
	if err != nil {
		return 0, err
	}
	if rank, ok := m.Int("port"); ok && rank >= 0 && rank < c.Size {
		return rank, nil
	}
	return 0, fmt.Errorf("the launcher says %v, and no rank", m)
}
