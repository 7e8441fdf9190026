package ipoib

import (
	"maps"
	"net/netip"
	"time"

	"github.com/darter-rdma/darter/internal/app/ipoib/neighbour"
	"github.com/darter-rdma/darter/verbs"
)

const (
	// maxBinding is how many links are made at once.
	maxBinding = 16
	// maxHeld is how many messages of one neighbour wait for its link.
	maxHeld = 8
	// shunned is how long a path that has failed isn't tried again.
	shunned = 5 * time.Second
)

// A binder makes links in the background, since each may take seconds on an adapter. It belongs to the resolver.
type binder struct {
	linkTo func(*neighbour.Peer) (*link, error)
	// done delivers the jobs that have ended, each of which must be given to finish.
	done chan *binding

	jobs    map[netip.Addr]*binding // by neighbour; at most mailbox
	queue   []*binding              // those that haven't started
	running int
	failed  map[verbs.Path]time.Time // at most mailbox
}

// A binding is the making of one link.
type binding struct {
	cause arrival
	held  []arrival // the neighbour's later messages, which mustn't overtake that
	link  *link
	err   error // neither is set if the path is shunned
}

func newBinder(linkTo func(*neighbour.Peer) (*link, error)) *binder {
	return &binder{
		linkTo: linkTo, done: make(chan *binding, maxBinding),
		jobs: make(map[netip.Addr]*binding), failed: make(map[verbs.Path]time.Time),
	}
}

// busyWith reports whether a link to a neighbour is being made.
func (b *binder) busyWith(addr netip.Addr) bool { return b.jobs[addr] != nil }

// add has the link to a message's sender made, or holds the message if that is under way. It reports whether there was room.
func (b *binder) add(a *arrival, now time.Time) bool {
	switch job := b.jobs[a.Sender]; {
	case job == nil && len(b.jobs) < mailbox:
		job = &binding{cause: *a}
		b.jobs[a.Sender], b.queue = job, append(b.queue, job)
		b.dispatch(now)
	case job != nil && len(job.held) < maxHeld:
		job.held = append(job.held, *a)
	default:
		return false
	}
	return true
}

func (b *binder) dispatch(now time.Time) {
	for ; len(b.queue) > 0 && b.running < maxBinding; b.running++ {
		job := b.queue[0]
		b.queue[0], b.queue = nil, b.queue[1:]
		peer := job.cause.peer()
		if now.Sub(b.failed[pathTo(peer)]) < shunned {
			b.done <- job
			continue
		}
		go func() {
			job.link, job.err = b.linkTo(peer)
			b.done <- job
		}()
	}
}

// finish leaves a job's link to the caller.
func (b *binder) finish(job *binding, now time.Time) {
	if job.err != nil {
		maps.DeleteFunc(b.failed, func(_ verbs.Path, when time.Time) bool { return now.Sub(when) >= shunned })
		if len(b.failed) < mailbox {
			b.failed[pathTo(job.cause.peer())] = now
		}
	}
	delete(b.jobs, job.cause.Sender)
	b.running--
	b.dispatch(now)
}

// close waits for the jobs that have started, since nothing interrupts them.
func (b *binder) close() {
	for ; b.running > 0; b.running-- {
		if job := <-b.done; job.link != nil {
			job.link.release()
		}
	}
}
