package job

import (
	"context"
	"errors"

	"github.com/darter-rdma/darter/internal/wire/roster"
)

// A ballot is one barrier, or the finishing of the job. Each rank votes Arrive or Leave, and passes
// that up once its children have too. The root then sends Release down. Mixed votes fail the job.
type ballot struct {
	own      roster.Kind
	passed   bool          // up, so Release is due
	released chan struct{} // of the last vote, until a call has seen it closed
	leaving  bool
	finished bool // every rank has left
}

var (
	errLeftEarly = errors.New("it has finished while others are in a barrier")
	errLeftAmid  = errors.New("it has finished in the middle of a barrier")
)

// agree casts this rank's vote, and waits for all others'.
func (t *tree) agree(ctx context.Context, vote roster.Kind) error {
	released, err := t.cast(vote)
	if err != nil {
		return err
	}
	select {
	case <-released:
	case <-ctx.Done():
	case <-t.job.lifetime.Done():
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	select {
	case <-released: // which counts even if a rank has failed since
		if t.released == released && !t.leaving {
			t.released = nil
		}
		return nil
	default:
	}
	if err := context.Cause(t.job.lifetime); err != nil {
		return err
	}
	return ctx.Err()
}

func (t *tree) cast(vote roster.Kind) (released chan struct{}, _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if vote == roster.Leave && t.own == roster.Arrive {
		t.failLocked(&RankError{t.job.rank, errLeftAmid})
	}
	switch err := context.Cause(t.job.lifetime); {
	case vote == roster.Leave && t.finished:
	case err != nil:
		return nil, err
	case vote == roster.Leave && t.leaving:
	case t.leaving:
		return nil, errClosed
	case vote == roster.Leave || t.released == nil:
		t.own, t.leaving, t.released = vote, vote == roster.Leave, make(chan struct{})
		t.count()
	}
	return t.released, nil
}

// hear takes a child's vote, or the parent's release.
func (t *tree) hear(from *link, f roster.Frame) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.leaving && t.job.lifetime.Err() != nil: // so that Finish and Close agree on the outcome
	case f.Kind == roster.Release && t.passed:
		t.release()
	case f.Kind != roster.Release && from.vote == 0:
		from.vote = f.Kind
		t.count()
	default:
		return errOutOfTurn(f)
	}
	return nil
}

func (t *tree) count() {
	arrived, complete, leaver := t.own == roster.Arrive, t.own != 0, -1
	if t.own == roster.Leave {
		leaver = t.job.rank
	}
	for _, child := range t.children {
		arrived, complete = arrived || child.vote == roster.Arrive, complete && child.vote != 0
		if child.vote == roster.Leave {
			leaver = child.rank
		}
	}
	switch {
	case arrived && leaver >= 0:
		t.failLocked(&RankError{leaver, errLeftEarly})
	case !complete || t.job.lifetime.Err() != nil:
	case t.parent == nil:
		t.release()
	default:
		t.passed = true
		t.parent.say(t.own)
	}
}

func (t *tree) release() {
	for _, child := range t.children {
		child.vote = 0
		child.say(roster.Release)
	}
	t.own, t.passed = 0, false
	close(t.released)
	if t.leaving {
		t.finished = true
		t.job.end(errClosed) // so that links that end from now on are no failure
	}
}
