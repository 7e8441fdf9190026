package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/printable"
	"github.com/darter-rdma/darter/internal/wire/roster"
)

// A Job is one rank's part in a job. It owns a node and its peers, and is safe for concurrent use.
type Job struct {
	options    Options
	rank, size int
	id         uint64 // rank 0's random choice

	node    *darter.Node
	host    netip.Addr // that the listeners keep to, or zero
	control net.Listener
	data    *darter.Listener
	card    roster.Card
	badge   darter.Key // which tells this rank's connections from others'

	registry *registry // at rank 0
	tree     *tree
	pairs    *pairs

	lifetime context.Context
	end      context.CancelCauseFunc
	tasks    sync.WaitGroup

	closeOnce sync.Once
	closeErr  error
}

// Rank returns this process's number, from 0 to Size()-1.
func (j *Job) Rank() int { return j.rank }

// Size returns the number of ranks, which is at most 65,536.
func (j *Job) Size() int { return j.size }

// String gives the rank and the size, and leaves the secret out.
func (j *Job) String() string { return fmt.Sprintf("rank %d of %d", j.rank, j.size) }

// Format prints String, also for verbs such as %d and %#v.
func (j *Job) Format(f fmt.State, verb rune) { printable.Format(f, verb, j.String()) }

// Node returns the node that the peers belong to, for receives from any rank, memory and
// queues. The job owns it, and closes it.
func (j *Job) Node() *darter.Node { return j.node }

// Context returns a context that ends when the job has failed, with the [*RankError] as its
// cause, or has finished. Give it to calls of the node that would otherwise wait for ever for
// a rank that is gone, such as a receive from any. Those then return only [context.Canceled];
// [context.Cause] has the reason, and so have Finish and Close.
func (j *Job) Context() context.Context { return j.lifetime }

// Peer returns the connection to another rank. The first call for a pair, at either end, makes
// it, and the other end needn't take part. The job owns the peer, and closes it.
//
// If the rank can't be reached within 30 s, or the node's Timeout if that is longer, this and every
// later call for it return a [*RankError]. After any other error, the next call tries again. A node
// that is at its MaxPeers, at either end, gives a [darter.ErrLimit] and no RankError.
//
// If ctx ends first, connecting goes on in the background. Up to 64 calls connect at once, and
// further ones wait. A rank has no peer for itself.
func (j *Job) Peer(ctx context.Context, rank int) (*darter.Peer, error) {
	switch {
	case rank < 0 || rank >= j.size:
		return nil, fmt.Errorf("%w: there is no rank %d; the job's are from 0 to %d", darter.ErrInvalid, rank, j.size-1)
	case rank == j.rank:
		return nil, fmt.Errorf("%w: rank %d of %d has no peer for itself; copy the data instead", darter.ErrInvalid, rank, j.size)
	case j.lifetime.Err() != nil:
		return nil, context.Cause(j.lifetime)
	}
	return j.pairs.get(ctx, rank)
}

// RankOf returns the rank at the other end of a peer, such as the sender of a message. It
// reports false for a peer that isn't the job's.
func (j *Job) RankOf(peer *darter.Peer) (rank int, ok bool) { return j.pairs.rankOf(peer) }

// Barrier returns once every rank has called it. It takes time in proportion to the logarithm
// of the job's size, and doesn't wait for the program's messages or puts. A rank that calls
// Finish in its place fails the job.
//
// If ctx ends first, this rank still counts as having arrived, and its next call waits for the
// same barrier. So do calls that overlap.
func (j *Job) Barrier(ctx context.Context) error { return j.tree.agree(ctx, roster.Arrive) }

// Abort fails the job: every rank's calls return a [*RankError] with this rank and the text
// of cause. It is for a rank that can't go on, while others may be waiting for its messages.
// The caller must still close the job. Once that has failed or finished, Abort does nothing.
//
// A cause that is another rank's doing names that rank. A RankError keeps its own. For a
// [darter.ErrDisconnected], Abort waits up to a second for the job to learn who was first, and
// otherwise names the rank whose peer gave the error.
func (j *Job) Abort(cause error) {
	failure := blame(j.rank, cmp.Or(cause, errAborted))
	if failure.Rank < 0 || failure.Rank >= j.size || failure.Err == nil {
		failure = &RankError{j.rank, cause}
	} else if errors.Is(cause, darter.ErrDisconnected) && !errors.As(cause, new(*RankError)) {
		j.awaitNews()
		for rank, err := range j.pairs.disconnected() {
			if errors.Is(cause, err) {
				failure = j.lost(rank, cause)
			}
		}
	}
	j.tree.fail(failure)
}

// Finish ends this rank's part in a job that has gone well. It closes this rank's peers, which
// delivers what was sent, and waits until every rank has called Finish, since each helps to watch
// the others. If others may still need this rank's peer or memory, call Barrier first. The caller
// must still close the job.
//
// A failure of the job ends the wait, and is the result. If ctx ends first, the next call goes on
// waiting. Calls may overlap.
func (j *Job) Finish(ctx context.Context) error {
	select {
	case <-j.pairs.close():
	case <-j.lifetime.Done():
	case <-ctx.Done():
		if j.lifetime.Err() == nil {
			return ctx.Err()
		}
	}
	if err := j.tree.agree(ctx, roster.Leave); err != nil {
		return err
	}
	return j.pairs.undelivered
}

// Close closes the node, and frees all that the job holds. Unless Finish has seen every rank
// finish, Close aborts the job first, so it is right to defer it. It waits for no other rank's
// call, and gives up on a stalled connection within a few seconds.
//
// If the job has failed, by this call too, the result is the [*RankError]. Further calls return the same.
func (j *Job) Close() error {
	j.closeOnce.Do(func() {
		j.abandon()
		closing := j.pairs.seal()
		j.closeErr = j.release()
		if closing != nil {
			<-closing
		}
		if failure, ok := errors.AsType[*RankError](context.Cause(j.lifetime)); ok {
			j.closeErr = failure
		}
	})
	return j.closeErr
}

// abandon is Abort without a cause, which may have been the loss of a peer.
func (j *Job) abandon() {
	if j.lifetime.Err() != nil {
		return
	}
	failure, disconnected := &RankError{j.rank, errUnfinished}, j.pairs.disconnected()
	if len(disconnected) > 0 {
		j.awaitNews()
	}
	for rank, err := range disconnected {
		if errors.Is(err, darter.ErrTimeout) { // one that has hung up may merely have finished
			failure = j.lost(rank, err)
		}
	}
	j.tree.fail(failure)
}

// lost blames a rank for the end of a connection to it.
func (j *Job) lost(rank int, err error) *RankError {
	return blame(rank, fmt.Errorf("rank %d has lost it: %w", j.rank, err))
}

// release frees all that the job holds, however far Join has come.
func (j *Job) release() (err error) {
	j.end(errClosed)
	if j.control != nil {
		err = j.control.Close()
	}
	j.tasks.Wait()
	if j.node != nil {
		err = errors.Join(err, j.node.Close())
	}
	return err
}

// awaitNews gives the tree a moment to say which rank was the cause of a broken connection.
func (j *Job) awaitNews() {
	select {
	case <-j.lifetime.Done():
	case <-time.After(time.Second):
	}
}

// within returns a context that ends with ctx, or with the job and its cause.
func (j *Job) within(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(j.lifetime, func() { cancel(context.Cause(j.lifetime)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// exchange returns the context for one exchange with another rank.
func (j *Job) exchange(ctx context.Context) (context.Context, context.CancelFunc) {
	limit := j.options.patience()
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("%w: no answer within %v", darter.ErrTimeout, limit))
}
