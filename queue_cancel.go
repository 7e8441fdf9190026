package darter

import (
	"context"
	"fmt"
	"slices"
)

// Cancel submits the posts, asks for the operation with an id to be stopped, and reports whether
// there is one that hasn't ended. It still completes: with [context.Canceled], or as usual if it was too
// late. A message whose send completes with that is never received.
func (q *Queue) Cancel(id uint64) bool {
	q.Submit()
	o := q.find(id)
	if o != nil {
		q.cancel(o, context.Canceled)
	}
	return o != nil
}

func (q *Queue) cancel(o *op, why error) {
	if o.receives {
		if q.node.master.Cancel(q.domain, &o.Receive) {
			o.Abandon(why)
		}
		return
	}
	p := o.peer
	p.lock()
	defer p.unlock()
	if q.closed { // all at once, or what waits behind o would take its turn
		p.abortLanes(why, func(l *lane) bool { return l.queue == q })
	}
	p.cancel(o, why)
}

var errQueueClosed = fmt.Errorf("%w: the queue", ErrClosed)

// Close cancels the outstanding operations and drops their completions. When it returns, their
// buffers are the caller's again. A transfer that has started and doesn't end within two seconds
// costs its connection, and the result is then [ErrTimeout].
//
// Like every method, it must not overlap another. To end a [Queue.Wait], cancel its context.
func (q *Queue) Close() (err error) {
	if q.closed {
		return nil
	}
	q.closed, q.free = true, nil
	q.dropStaged()
	for i := range q.ops {
		if o := &q.ops[i]; !o.done() {
			q.cancel(o, context.Canceled)
		}
	}
	if !q.drain() {
		err = fmt.Errorf("close a queue: %w", errStuck)
	}
	q.node.master.Forget(q.domain)
	leave(q.node, q.node.queues, q)
	q.ready, q.peers, q.batches, q.index = opList{}, nil, nil, nil
	for i := range q.ops { // a peer's inlet may still know the domain, and so keep all that the ops refer to
		o := &q.ops[i]
		o.Buf, o.From, o.peer = nil, nil, nil
	}
	return err
}

// drain waits until every outstanding op is ready. If that takes ending the connections that
// have them, it returns false.
func (q *Queue) drain() (inTime bool) {
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	var finished opList
	inTime = true
	for left := q.outstanding; left > 0; {
		if !q.await(ctx) {
			q.endPeers()
			inTime, ctx = false, context.Background()
		}
		for o := q.ready.pop(); o != nil; o = q.ready.pop() {
			finished.push(o)
			left--
		}
	}
	q.ready = finished
	return inTime
}

// endPeers ends the connections that have an op of the queue's.
func (q *Queue) endPeers() {
	for _, p := range members(q.node, q.node.peers) {
		p.lock()
		if p.has(func(o *op) bool { return o != nil && o.queue == q }) {
			p.end(errStuck)
		}
		p.unlock()
	}
}

// has reports whether the peer is working on a chosen op.
func (p *Peer) has(chosen func(*op) bool) bool {
	fillers := p.fillers()
	ops := fillers[:]
	for i := range p.posted.Len() {
		ops = append(ops, p.posted.At(i).op)
	}
	for _, o := range p.offers {
		ops = append(ops, o)
	}
	for _, o := range [...]*op{p.bulk.first, p.accepted.first, p.askedAtomics.first} {
		for ; o != nil; o = o.next {
			ops = append(ops, o)
		}
	}
	return slices.ContainsFunc(ops, chosen)
}
