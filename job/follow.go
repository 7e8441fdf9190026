package job

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/hostaddr"
	"github.com/darter-rdma/darter/internal/wire/roster"
)

var errNoLeader = fmt.Errorf("%w: it doesn't answer; check that it was started, can be reached and listens beyond loopback "+
	"if it is on another host, or raise DARTER_JOB_TIMEOUT", darter.ErrTimeout)

// follow is the part of every rank but 0 in forming the job.
func (j *Job) follow(ctx context.Context, leader destination, deadline time.Time) error {
	search, cancel := context.WithDeadlineCause(ctx, deadline, errNoLeader)
	select {
	case <-time.After(min(spacing*time.Duration(j.rank), time.Until(deadline)/4)):
	case <-search.Done():
	}
	a, err := j.reach(search, leader)
	if cancel(); err != nil {
		return unlessEnded(ctx, 0, err)
	}
	j.id = a.job
	if err := j.advertise(hostaddr.AddrPort(a.conn.RemoteAddr()).Addr()); err != nil {
		a.close()
		return err
	}
	j.startAnswering()

	// From here rank 0 keeps the deadline, since it knows who is missing.
	ctx, cancel = context.WithDeadlineCause(ctx, deadline.Add(j.options.patience()), &RankError{0, errNoLeader})
	defer cancel()
	if err := j.enrol(ctx, a.line, deadline); err != nil {
		return err
	}
	select {
	case <-j.tree.formed:
	case <-ctx.Done():
	}
	if j.tree.directory.Load() == nil {
		return context.Cause(ctx)
	}
	return nil
}

// unlessEnded blames a rank for an error, unless that is only the end of ctx.
func unlessEnded(ctx context.Context, rank int, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return blame(rank, err)
}

// enrol takes the line to rank 0 over, and links this rank into the tree.
func (j *Job) enrol(ctx context.Context, l line, deadline time.Time) error {
	enrolment := roster.Enrolment{Size: uint32(j.size), Patience: uint32(max(0, time.Until(deadline).Milliseconds()))}
	l.send(roster.Frame{Kind: roster.Enrol, Rank: j.rank, Number: enrolment.Number(), Body: j.card.Append(nil)})
	place, err := l.receive(ctx, roster.Place)
	if err == nil && place.Rank == 0 {
		j.tree.attach(l, 0)
		return nil
	}
	defer l.close()
	if errors.As(err, new(*refusal)) {
		return fmt.Errorf("%w: rank 0 refuses this process: %w", darter.ErrInvalid, err)
	} else if err != nil {
		return unlessEnded(ctx, 0, err)
	}

	// Until this rank is in the tree, news of a failure travels on this line.
	counted := make(chan error, 1)
	go func() {
		_, err := l.receive(ctx, roster.Done)
		if err != nil && ctx.Err() == nil {
			j.tree.fail(blame(0, err))
		}
		counted <- err
	}()
	if err := j.attach(ctx, place); err == nil {
		l.say(roster.Done)
	} else if ctx.Err() == nil {
		l.report(blame(place.Rank, err)) // which rank 0 answers with the job's first failure
	}
	if err := <-counted; err != nil {
		return unlessEnded(ctx, 0, err)
	}
	return nil
}

func (j *Job) attach(ctx context.Context, place roster.Frame) error {
	card, rest, err := roster.ParseCard(place.Body)
	if err != nil || len(rest) > 0 || place.Rank >= j.size {
		return &RankError{0, errOutOfTurn(place)}
	}
	ctx, cancel := j.exchange(ctx)
	defer cancel()
	a, err := j.reach(ctx, j.locate(place.Rank, card))
	if err != nil {
		return fmt.Errorf("rank %d can't reach it: %w", j.rank, err)
	}
	a.send(roster.Frame{Kind: roster.Attach, Rank: j.rank})
	if _, err := a.receive(ctx, roster.Done); err != nil {
		a.close()
		return err
	}
	j.tree.attach(a.line, place.Rank)
	return nil
}
