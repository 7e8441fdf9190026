package darter

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/darter-rdma/darter/internal/match"
)

// QueueOptions configures a queue. The zero value works.
type QueueOptions struct {
	_ [0]func() // rules == out, so that a slice or a function can be added

	// Depth is how many operations can be outstanding, from their post until their completion
	// is taken; by default 256, and at most 1<<20.
	Depth int
}

const maxDepth = 1 << 20

// A Queue pipelines operations, to any number of a node's peers. It belongs to one goroutine at
// a time, and queues in different goroutines work in parallel.
//
// Posts are collected, and go out together at Submit, Poll or Wait. A post that returns nil has
// exactly one [Completion], with the same id, and its buffer is the queue's until then. With
// Depth operations outstanding, a post returns [ErrQueueFull].
//
// Completions can come in any order. Receives are matched in the order of posting, and so are the
// messages to one peer. Puts, gets and atomics on the same bytes of a peer take effect in that order too,
// and a message arrives after earlier puts. Nothing else is ordered: a put or a message may overtake a
// get, for one. So wait for a get's completion before telling anyone that its bytes may change.
type Queue struct {
	node        *Node
	domain      *match.Domain
	ops         []op
	free        *op
	outstanding int
	closed      bool
	index       *opIndex // nil unless Cancel has needed it lately

	staging
	polling
	inbox
	steered
}

// A Completion reports the end of an operation. It is a plain value.
type Completion struct {
	// ID is the post's.
	ID uint64
	// Message has the peer, the tag of a message, and the number of bytes that were moved.
	Message
	// Old is what an atomic has found.
	Old uint64
	// Err is what the blocking call would have returned.
	Err error
}

// NewQueue returns a queue, which the caller must close.
func (n *Node) NewQueue(options QueueOptions) (*Queue, error) {
	switch {
	case options.Depth < 0:
		return nil, fmt.Errorf("new queue: %w: Depth is %d, but can't be negative", ErrInvalid, options.Depth)
	case options.Depth > maxDepth:
		return nil, fmt.Errorf("new queue: %w: Depth is %d, but can be at most %d", ErrLimit, options.Depth, maxDepth)
	case options.Depth == 0:
		options.Depth = 256
	}
	if n.closed() {
		return nil, errNodeClosed
	}
	q := n.newQueue(options.Depth)
	q.domain = new(match.Domain)
	q.domain.Init(n.master, match.HeadSize)
	return q, nil
}

func (n *Node) newQueue(depth int) *Queue {
	q := &Queue{node: n, ops: make([]op, depth)}
	q.wake = make(chan struct{}, 1)
	for i := range slices.Backward(q.ops) {
		o := &q.ops[i]
		o.queue, o.Waiter, o.next, q.free = q, o, q.free, o
	}
	join(n, n.queues, q)
	return q
}

// Send posts [Peer.Send].
func (q *Queue) Send(id uint64, p *Peer, tag uint64, buf []byte) error {
	if !q.takes(p) {
		return q.admitSend(id, p, tag, buf)
	}
	o := q.stage(id)
	o.Tag = tag
	o.begin(actSend, p, buf)
	return nil
}

// Recv posts [Node.Recv].
func (q *Queue) Recv(id uint64, m Match, buf []byte) error {
	if q.free == nil || m.Peer != q.source || !q.sourceWatched {
		return q.admitRecv(id, m, buf)
	}
	o := q.free
	q.free, o.id, o.receives = o.next, id, true
	q.outstanding++
	o.begin(actRecv, m.Peer, buf)
	o.expect(m.Peer, m.Tag, m.Ignore)
	q.receives.push(o)
	return nil
}

// Put posts a put that completes when src can be reused. The peer can see the bytes once a
// later Flush has completed, or it has received a later message. Those go ahead even if the put
// fails or is cancelled; PutNotify's message doesn't.
func (q *Queue) Put(id uint64, p *Peer, to Location, src []byte) error {
	if !q.takes(p) {
		_, err := q.stageAccess(id, actPut, p, to, src)
		return err
	}
	o := q.stage(id)
	o.at = to
	o.begin(actPut, p, src)
	return nil
}

// PutNotify posts [Peer.PutNotify]. If the put fails, no message is sent.
func (q *Queue) PutNotify(id uint64, p *Peer, to Location, src []byte, tag uint64) error {
	o, err := q.stageAccess(id, actPutNotify, p, to, src)
	if err == nil {
		o.Tag = tag
	}
	return err
}

// Get posts [Peer.Get].
func (q *Queue) Get(id uint64, p *Peer, dst []byte, from Location) error {
	_, err := q.stageAccess(id, actGet, p, from, dst)
	return err
}

// FetchAdd posts [Peer.FetchAdd].
func (q *Queue) FetchAdd(id uint64, p *Peer, at Location, add uint64) error {
	o, err := q.stageAccess(id, actFetchAdd, p, at, nil)
	if err == nil {
		o.operand = add
	}
	return err
}

// CompareSwap posts [Peer.CompareSwap].
func (q *Queue) CompareSwap(id uint64, p *Peer, at Location, compare, swap uint64) error {
	o, err := q.stageAccess(id, actCompareSwap, p, at, nil)
	if err == nil {
		o.operand, o.compare = swap, compare
	}
	return err
}

// Flush posts an operation that completes once the peer can see the queue's earlier puts.
func (q *Queue) Flush(id uint64, p *Peer) error {
	_, err := q.stageAccess(id, actFlush, p, Location{}, nil)
	return err
}

// Poll submits the posts, makes progress, moves completions to out, and returns their number.
// It doesn't block.
func (q *Queue) Poll(out []Completion) (int, error) {
	if q.closed {
		return 0, errQueueClosed
	}
	q.dropLoad()
	q.Submit()
	q.sweepOnce()
	return q.harvest(out), nil
}

// Wait is Poll, but blocks until there is a completion. It looks at ctx only while there is none,
// and leaves the operations outstanding if that ends. With none outstanding, it fails with
// [ErrInvalid].
func (q *Queue) Wait(ctx context.Context, out []Completion) (int, error) {
	switch {
	case q.closed:
		return 0, errQueueClosed
	case len(out) == 0:
		return 0, fmt.Errorf("%w: Wait needs room for at least one completion", ErrInvalid)
	case q.outstanding == 0:
		return 0, fmt.Errorf("%w: Wait has no operation to wait for", ErrInvalid)
	}
	q.dropLoad()
	if q.Submit(); !q.await(ctx) {
		return 0, ctx.Err()
	}
	return q.harvest(out), nil
}

func (q *Queue) harvest(out []Completion) (n int) {
	if q.collect(); q.rules != nil {
		q.countHarvest(len(out))
	}
	o, free := q.ready.first, q.free
	for ; o != nil && n < len(out); n++ {
		c := &out[n]
		c.ID, c.Tag, c.Len, c.Old = o.id, o.Tag, o.Len, o.old
		if o.Tag|o.old != 0 {
			o.Tag, o.old = 0, 0
		}
		if o.err != nil || c.Err != nil {
			c.Len, c.Err = o.takeError()
		}
		c.Peer, o.Buf = o.peer, nil
		o, o.next, free = o.next, free, o
	}
	q.ready.first, q.free, q.fed = o, free, false
	if q.outstanding -= n; q.outstanding == 0 && (q.everywhere || len(q.peers) > 1) {
		q.forgetPeers()
	}
	return n
}

// takeError returns a finished op's error, and the length that goes with it.
func (o *op) takeError() (length int, err error) {
	err, o.err = o.err, nil
	switch {
	case err == nil || truncated(err):
		return o.Len, err
	case o.receives && o.From == nil && o.peer != nil && errors.Is(err, ErrClosed) && !o.peer.node.closed():
		// A receive from any peer keeps ErrClosed for the node.
		return 0, o.peer.errorf(ErrDisconnected, "it was closed while its message was arriving")
	}
	return 0, err
}
