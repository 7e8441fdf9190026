package job

import (
	"context"
	"errors"
	"fmt"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/wire/roster"
)

// maxAnswering is how many callers are served at once, on each of the two ports.
const maxAnswering = 256

// startAnswering needs the job's id.
func (j *Job) startAnswering() {
	serve(j, func() (line, error) {
		conn, err := j.control.Accept()
		return line{conn, j.size}, err
	}, j.answer)
	serve(j, func() (*darter.Peer, error) { return j.data.Accept(j.lifetime) }, j.pairs.identify)
}

// serve handles what a listener accepts, until that is closed or the job ends.
func serve[T line | *darter.Peer](j *Job, accept func() (T, error), handle func(context.Context, T)) {
	places := make(chan struct{}, maxAnswering)
	j.tasks.Go(func() {
		for {
			places <- struct{}{}
			client, err := accept()
			if err != nil {
				return
			}
			j.tasks.Go(func() {
				ctx, cancel := j.exchange(j.lifetime)
				defer cancel()
				handle(ctx, client)
				<-places
			})
		}
	})
}

func (j *Job) answer(ctx context.Context, l line) {
	l.send(roster.Frame{Kind: roster.Hello, Rank: j.rank, Number: j.id})
	request, err := l.receive(ctx, roster.Enrol, roster.Attach, roster.Call)
	linked := false
	switch {
	case err != nil:
	case request.Kind == roster.Enrol && j.registry != nil:
		linked, err = j.registry.enrol(l, request)
	case request.Kind == roster.Enrol || request.Rank >= j.size || request.Rank == j.rank:
		err = fmt.Errorf("%w: rank %d of %d can't serve rank %d", darter.ErrProtocol, j.rank, j.size, request.Rank)
	case request.Kind == roster.Attach:
		err = j.tree.adopt(l, request.Rank, roster.Frame{Kind: roster.Done})
		linked = err == nil
	default:
		err = j.pairs.answer(ctx, l, request)
	}
	if linked {
		return
	}
	if failure, ok := errors.AsType[*RankError](context.Cause(j.lifetime)); ok {
		l.report(failure)
	} else if err != nil {
		l.refuse(err)
	}
	l.close()
}
