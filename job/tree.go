package job

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/wire/roster"
)

// fanOut is how many children a rank has at most. So 10,000 ranks are 7 links deep.
const fanOut = 4

// A tree is this rank's links to its parent and its children, with rank 0 at the root. Each
// rank is watched by its neighbours, and what one of them sees is passed on to all.
type tree struct {
	job       *Job
	formed    chan struct{} // closed when there is a directory
	directory atomic.Pointer[directory]

	// Frames are sent under mu, so that none overtakes another.
	mu       sync.Mutex
	parent   *link // nil at the root
	children []*link
	ballot
}

type link struct {
	line
	rank int
	vote roster.Kind // of a child, in the present ballot
}

func newTree(j *Job) *tree { return &tree{job: j, formed: make(chan struct{})} }

// attach takes the line to the parent over.
func (t *tree) attach(l line, rank int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.parent = &link{line: l, rank: rank}
	if failure, ok := errors.AsType[*RankError](context.Cause(t.job.lifetime)); ok {
		l.report(failure)
	}
	t.watch(t.parent, roster.Cards, roster.Release)
}

// adopt takes the line to a child over and welcomes it, unless it fails.
func (t *tree) adopt(l line, rank int, welcome roster.Frame) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := context.Cause(t.job.lifetime); err != nil {
		return err
	}
	if len(t.children) == fanOut || t.directory.Load() != nil {
		return fmt.Errorf("%w: rank %d takes no more children", darter.ErrProtocol, t.job.rank)
	}
	child := &link{line: l, rank: rank}
	t.children = append(t.children, child)
	l.send(welcome)
	t.watch(child, roster.Arrive, roster.Leave)
	return nil
}

// watch reads a link until the job ends, and then closes it.
func (t *tree) watch(k *link, kinds ...roster.Kind) {
	t.job.tasks.Go(func() {
		defer k.close()
		for {
			f, err := k.receive(t.job.lifetime, kinds...)
			switch {
			case err != nil:
			case f.Kind == roster.Cards:
				err = t.spread(f.Body)
			default:
				err = t.hear(k, f)
			}
			if err != nil {
				t.fail(t.job.lost(k.rank, err))
				return
			}
		}
	})
}

// spread keeps the cards of all ranks, and passes them down.
func (t *tree) spread(cards []byte) error {
	d, err := newDirectory(cards, t.job.size)
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil || !t.directory.CompareAndSwap(nil, d) {
		return errOutOfTurn(roster.Frame{Kind: roster.Cards})
	}
	for _, child := range t.children {
		child.send(roster.Frame{Kind: roster.Cards, Body: cards})
	}
	close(t.formed)
	return nil
}

// fail ends the job, unless it has ended.
func (t *tree) fail(failure *RankError) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failLocked(failure)
}

// failLocked tells the neighbours first. Otherwise they could lose this rank, and blame it.
func (t *tree) failLocked(failure *RankError) {
	if t.job.lifetime.Err() != nil {
		return
	}
	if t.parent != nil {
		t.parent.report(failure)
	}
	for _, child := range t.children {
		child.report(failure)
	}
	t.job.end(failure)
	t.job.options.Node.Logger.Warn("job failed", "error", failure)
}
