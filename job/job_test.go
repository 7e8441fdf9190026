//go:build linux

package job

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

func TestCrossingCallsMakeOnePeer(t *testing.T) {
	rig.Each(t, []string{"shm", "iwarp", "roce"}, func(t *testing.T, transport string) {
		const size = 6
		jobs := byMaster(size).joinAll(t, size, Options{Node: darter.Options{Transport: transport}})
		rig.Check(t, atOnce(2*size*size, func(i int) error {
			from, to := i%size, i/size%size
			if from == to {
				return nil
			}
			peer, err := jobs[from].Peer(rig.Context(t), to)
			if err == nil && peer.Route().Transport != transport {
				return fmt.Errorf("the route is %+v", peer.Route())
			}
			return err
		})...)
		inEach(t, jobs, func(j *Job) error { return errors.Join(greetAll(rig.Context(t), j), finish(j)) })
		for _, j := range jobs {
			if len(j.pairs.ranks) != size-1 {
				t.Errorf("rank %d has made %d connections", j.rank, len(j.pairs.ranks))
			}
		}
	})
}

func TestPeerIsOnlyForOtherRanks(t *testing.T) {
	jobs := byMaster(2).joinAll(t, 2, Options{})
	for rank, want := range map[int]string{-1: "from 0 to 1", 0: "for itself", 2: "no rank 2"} {
		if _, err := jobs[0].Peer(rig.Context(t), rank); !errors.Is(err, darter.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("rank %d gave %v, which should say %q", rank, err, want)
		}
	}
	inEach(t, jobs, finish)
}

func TestReceiveFromAnyGetsOnlyTheProgramsMessages(t *testing.T) {
	t.Parallel()
	const size = 6
	jobs, ctx := byMaster(size).joinAll(t, size, Options{}), rig.Context(t)
	queue, err := jobs[1].Node().NewQueue(darter.QueueOptions{})
	rig.Check(t, err)
	for range size {
		rig.Check(t, queue.Recv(0, anyMessage, nil))
	}
	queue.Submit()
	inEach(t, jobs, func(j *Job) error {
		if err := j.Barrier(ctx); err != nil || j.Rank() == 1 {
			return err
		}
		peer, err := j.Peer(ctx, 1)
		if err != nil {
			return err
		}
		return peer.Send(ctx, uint64(100+j.Rank()), nil)
	})
	var c [1]darter.Completion
	for range size - 1 {
		_, err := queue.Wait(ctx, c[:])
		rig.Check(t, err, c[0].Err)
		if rank, ok := jobs[1].RankOf(c[0].Peer); !ok || c[0].Tag != uint64(100+rank) {
			t.Fatalf("the tag %d came from rank %d (%v)", c[0].Tag, rank, ok)
		}
	}
	inEach(t, jobs, func(j *Job) error { return j.Barrier(ctx) })
	if n, err := queue.Poll(c[:]); n > 0 || err != nil {
		t.Errorf("the last receive got %+v, with the error %v", c[0], err)
	}
	inEach(t, jobs, finish)
}

func TestBarrierHoldsEveryRank(t *testing.T) {
	t.Parallel()
	const size, rounds = 7, 21
	var arrivals atomic.Int64
	inEach(t, byMaster(size).joinAll(t, size, Options{}), func(j *Job) error {
		for round := range int64(rounds) {
			if int(round)%size == j.Rank() {
				time.Sleep(time.Millisecond)
			}
			arrivals.Add(1)
			if err := j.Barrier(rig.Context(t)); err != nil {
				return err
			}
			if n := arrivals.Load(); n < (round+1)*size {
				return fmt.Errorf("barrier %d let rank %d go after %d arrivals", round, j.Rank(), n)
			}
		}
		return finish(j)
	})
}

func TestCancelledCallsAreResumed(t *testing.T) {
	t.Parallel()
	jobs := byMaster(2).joinAll(t, 2, Options{})
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	rig.Is(t, jobs[1].Barrier(ended), context.Canceled)
	rig.Check(t, jobs[0].Barrier(rig.Context(t)), jobs[1].Barrier(rig.Context(t)))
	if _, err := jobs[1].Peer(ended, 0); err != nil {
		rig.Is(t, err, context.Canceled)
	}
	inEach(t, jobs, func(j *Job) error { return errors.Join(greetAll(rig.Context(t), j), finish(j)) })
}

func TestRankThatFinishesFirst(t *testing.T) {
	t.Parallel()
	jobs, ctx := byMaster(4).joinAll(t, 4, Options{}), rig.Context(t)
	peer, err := jobs[0].Peer(ctx, 1)
	rig.Check(t, err)
	rig.Check(t, peer.Send(ctx, 7, nil))
	finished := make(chan error, 1)
	go func() { finished <- finish(jobs[0]) }()

	peer, err = jobs[1].Peer(ctx, 0)
	rig.Check(t, err)
	_, err = peer.Recv(ctx, 7, nil)
	rig.Check(t, err)
	_, err = peer.Recv(ctx, 7, nil)
	rig.Is(t, err, darter.ErrDisconnected)
	_, err = jobs[2].Peer(ctx, 0)
	rig.Check(t, blames(err, 0))
	wantText(t, err, "it has finished")

	_, err = jobs[2].Peer(ctx, 3)
	rig.Check(t, err)
	inEach(t, jobs[1:], finish)
	rig.Check(t, <-finished)
}

func TestFinishInPlaceOfBarrierFailsTheJob(t *testing.T) {
	rig.Each(t, []int{0, 6}, func(t *testing.T, leaver int) {
		inEach(t, byMaster(7).joinAll(t, 7, Options{}), func(j *Job) error {
			if j.Rank() == leaver {
				return blames(finish(j), leaver)
			}
			return blames(j.Barrier(rig.Context(t)), leaver)
		})
	})
}

func TestAbortReachesEveryRankAsText(t *testing.T) {
	t.Parallel()
	jobs := byMaster(7).joinAll(t, 7, Options{})
	jobs[5].Abort(errors.New("no \x1b[2J input"))
	inEach(t, append(jobs[:5:5], jobs[6]), func(j *Job) error {
		_, err := j.Node().Recv(j.Context(), anyMessage, nil)
		if cause := context.Cause(j.Context()); err == nil || cause.Error() != `rank 5: no \x1b[2J input` {
			return errors.Join(errors.New("the receive ended wrongly"), err, cause)
		}
		return blames(finish(j), 5)
	})
}

func TestCloseWithoutFinishAborts(t *testing.T) {
	t.Parallel()
	jobs := byMaster(4).joinAll(t, 4, Options{})
	rig.Check(t, blames(jobs[2].Close(), 2)) // while no other rank is in a call
	inEach(t, jobs, func(j *Job) error {
		err := j.Finish(rig.Context(t))
		wantText(t, err, "without finishing")
		return errors.Join(blames(err, 2), blames(j.Close(), 2))
	})
}

func TestCancelledFinish(t *testing.T) {
	rig.Each(t, []string{"resumed", "closed"}, func(t *testing.T, then string) {
		jobs := byMaster(2).joinAll(t, 2, Options{})
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		rig.Is(t, jobs[0].Finish(ctx), context.DeadlineExceeded)
		if then == "closed" {
			rig.Check(t, blames(jobs[0].Close(), 0), blames(finish(jobs[1]), 0))
			return
		}
		rig.Check(t, atOnce(4, func(i int) error { return jobs[i%2].Finish(jobs[i%2].Context()) })...)
		inEach(t, jobs, (*Job).Close)
	})
}

func TestAbortNamesTheRankAtFault(t *testing.T) {
	rig.Each(t, []string{"peer", "rank error", "no such rank", "stranger"}, func(t *testing.T, source string) {
		t.Parallel()
		jobs, ctx := byMaster(3).joinAll(t, 3, Options{}), rig.Context(t)
		inEach(t, jobs, func(j *Job) error { return greetAll(ctx, j) })
		// Only the pair breaks, so the tree has no news.
		ours, err := jobs[1].Peer(ctx, 2)
		rig.Check(t, err)
		theirs, err := jobs[2].Peer(ctx, 1)
		rig.Check(t, err)
		rig.Check(t, theirs.Close())
		_, cause := ours.Recv(ctx, 1, nil)
		want := 2
		switch source {
		case "rank error":
			cause, want = &RankError{0, cause}, 0
		case "no such rank":
			cause, want = &RankError{3, cause}, 1
		case "stranger":
			cause, want = darter.ErrDisconnected, 1
		}
		jobs[1].Abort(fmt.Errorf("step 5: %w", cause))
		inEach(t, jobs, func(j *Job) error { return blames(j.Barrier(ctx), want) })
	})
}

func TestConnectionWithoutCallIsClosed(t *testing.T) {
	t.Parallel()
	jobs := byMaster(2).joinAll(t, 2, Options{})
	peer, err := jobs[0].Node().Dial(rig.Context(t), jobs[1].data.Addr().String())
	rig.Check(t, err)
	_, err = peer.Recv(rig.Context(t), 0, nil)
	rig.Is(t, err, darter.ErrDisconnected)
	if _, ok := jobs[0].RankOf(peer); ok {
		t.Error("it has a rank")
	}
}

func TestTransportsThatDoNotMeet(t *testing.T) {
	t.Parallel()
	l, jobs := byMaster(2), make([]*Job, 2)
	rig.Check(t, atOnce(2, func(rank int) (err error) {
		jobs[rank], err = l.join(t, rank, Options{Node: darter.Options{Transport: []string{"shm", "iwarp"}[rank]}})
		return err
	})...)
	_, err := jobs[0].Peer(rig.Context(t), 1)
	rig.Check(t, blames(err, 1))
	rig.Is(t, err, darter.ErrTransport)
	_, err = jobs[1].Peer(rig.Context(t), 0)
	rig.Check(t, blames(err, 0))
	inEach(t, jobs, finish)
}

func TestPairConnectsOnceThereIsRoom(t *testing.T) {
	// Rank 0 has a link, and room for a call's stream and its peer. With two others, even the stream has none.
	rig.Each(t, []int{1, 2}, func(t *testing.T, others int) {
		t.Parallel()
		l, jobs, ctx := byMaster(2), make([]*Job, 2), rig.Context(t)
		rig.Check(t, atOnce(2, func(rank int) (err error) {
			jobs[rank], err = l.join(t, rank, Options{Node: darter.Options{MaxPeers: []int{3, 0}[rank]}})
			return err
		})...)
		listener, err := jobs[1].Node().Listen("127.0.0.1:0")
		rig.Check(t, err)
		peers := make([]*darter.Peer, others)
		for i := range peers {
			peers[i], err = jobs[0].Node().Dial(ctx, listener.Addr().String())
			rig.Check(t, err)
		}
		_, err = jobs[0].Peer(ctx, 1)
		if rig.Is(t, err, darter.ErrLimit); errors.As(err, new(*RankError)) {
			t.Errorf("%q blames a rank", err)
		}
		for _, peer := range peers {
			rig.Check(t, peer.Close())
		}
		_, err = jobs[0].Peer(ctx, 1)
		rig.Check(t, err)
		inEach(t, jobs, func(j *Job) error { return errors.Join(greetAll(ctx, j), finish(j)) })
	})
}

func TestPrintingAJobHidesTheSecret(t *testing.T) {
	jobs := byMaster(2).joinAll(t, 2, Options{Node: darter.Options{Secret: darter.Secret("what both ends know")}})
	if got := fmt.Sprintf("%+v, %#[1]v, %[1]d", jobs[1]); got != "rank 1 of 2, rank 1 of 2, rank 1 of 2" {
		t.Errorf("it prints as %q", got)
	}
	inEach(t, jobs, finish)
}
