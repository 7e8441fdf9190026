package job

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/darter-rdma/darter/internal/wire/roster"
)

// A registry is rank 0's list of the ranks that have come. Each takes the next place in the
// tree, which so spans them at all times, and can tell them who is missing. Rank 0 keeps no line
// to any but its children.
type registry struct {
	job      *Job
	complete chan struct{}
	alarm    *time.Timer // at the deadline

	mu       sync.Mutex
	cards    [][]byte // by rank
	order    []int    // of arrival
	linked   []bool   // by rank
	awaited  int
	deadline time.Time // the earliest of any rank's
}

// lead is rank 0's part of forming the job.
func (j *Job) lead(ctx context.Context, deadline time.Time) error {
	j.registry = newRegistry(j, deadline)
	j.startAnswering()
	return j.registry.await(ctx)
}

func newRegistry(j *Job, deadline time.Time) *registry {
	r := &registry{
		job: j, complete: make(chan struct{}), alarm: time.NewTimer(time.Until(deadline)), deadline: deadline,
		cards: make([][]byte, j.size), order: []int{0}, linked: make([]bool, j.size), awaited: j.size - 1,
	}
	r.cards[0], r.linked[0] = j.card.Append(nil), true
	return r
}

// await spreads the cards once all ranks have come.
func (r *registry) await(ctx context.Context) error {
	defer r.alarm.Stop()
	select {
	case <-r.complete:
	case <-r.alarm.C:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	cards, err := r.conclude()
	if err != nil {
		return err
	}
	return r.job.tree.spread(cards)
}

func (r *registry) conclude() ([]byte, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.awaited > 0 {
		// One that has come, and is still on its way to its parent, is less to blame.
		missing := slices.IndexFunc(r.cards, func(card []byte) bool { return card == nil })
		if missing < 0 {
			missing = slices.Index(r.linked, false)
		}
		err := errAbsent(r.awaited - 1)
		if r.job.host.IsValid() {
			err = fmt.Errorf("%w; rank 0 listens only on loopback, so for ranks on other hosts name their network in DARTER_JOB_NETWORK", err)
		}
		return nil, &RankError{missing, err}
	}
	cards := slices.Concat(r.cards...)
	r.cards, r.order, r.linked = nil, nil, nil
	return cards, nil
}

// enrol reports whether the line has become a link of the tree.
func (r *registry) enrol(l line, request roster.Frame) (linked bool, _ error) {
	j := r.job
	place, err := r.admit(request)
	if err != nil {
		return false, err
	}
	if linked = place.Rank == 0; linked {
		err = j.tree.adopt(l, request.Rank, place)
	} else {
		l.send(place)
		// The rank bounds its own try at the parent, and the node finds a silent one.
		if _, err = l.receive(j.lifetime, roster.Done); err == nil {
			l.say(roster.Done)
		}
	}
	if err != nil {
		j.tree.fail(blame(request.Rank, err))
		return false, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.linked[request.Rank], r.awaited = true, r.awaited-1
	j.options.Node.Logger.Debug("rank enrolled", "rank", request.Rank, "parent", place.Rank, "awaited", r.awaited)
	if r.awaited == 0 {
		close(r.complete)
	}
	return linked, nil
}

// admit notes a rank, and returns its place in the tree.
func (r *registry) admit(request roster.Frame) (roster.Frame, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	size, enrolment := r.job.size, request.Enrolment()
	_, rest, err := roster.ParseCard(request.Body)
	switch {
	case int(enrolment.Size) != size:
		return roster.Frame{}, fmt.Errorf("its job has %d ranks, not %d; give all the same WORLD_SIZE, and each job its own MASTER_PORT",
			size, enrolment.Size)
	case err != nil || len(rest) > 0 || request.Rank >= size:
		return roster.Frame{}, errors.New("the enrolment is malformed")
	case r.cards == nil || r.cards[request.Rank] != nil:
		return roster.Frame{}, fmt.Errorf("its job has a rank %d already; give each process its own RANK, and each job its own MASTER_PORT",
			request.Rank)
	}
	patience := time.Duration(enrolment.Patience) * time.Millisecond
	if deadline := time.Now().Add(patience); deadline.Before(r.deadline) {
		r.deadline = deadline
		r.alarm.Reset(patience)
	}
	parent := r.order[(len(r.order)-1)/fanOut]
	r.cards[request.Rank], r.order = request.Body, append(r.order, request.Rank)
	return roster.Frame{Kind: roster.Place, Rank: parent, Body: r.cards[parent]}, nil
}
