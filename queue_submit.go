package darter

import "fmt"

// staging holds a queue's posts until they are submitted, so that each lock is taken once for
// all of them, and each peer gets one system call.
type staging struct {
	receives opList
	current  batch // of the peer that was posted to last
	batches  []batch
	batchOf  map[*Peer]int // the index in batches
}

type batch struct {
	peer *Peer
	opList
}

// stage returns a new op, or nil if the post is refused.
func (q *Queue) stage(id uint64, action action, p *Peer, buf []byte) *op {
	o := q.free
	if o == nil || p == nil || p != q.current.peer && !q.turnTo(p) {
		return nil
	}
	q.free, o.id, o.receives = o.next, id, false
	q.outstanding++
	o.begin(action, p, buf)
	q.current.push(o)
	return o
}

// turnTo makes a peer's batch the current one, and reports whether it is of this node.
func (q *Queue) turnTo(p *Peer) bool {
	if p.node != q.node {
		return false
	}
	q.watch(p)
	if last := q.current; !last.empty() {
		if q.batchOf == nil {
			q.batchOf = make(map[*Peer]int)
		}
		if i, ok := q.batchOf[last.peer]; ok {
			q.batches[i].splice(last.first, last.last)
		} else {
			q.batchOf[last.peer], q.batches = len(q.batches), append(q.batches, last)
		}
	}
	q.current = batch{peer: p}
	return true
}

func (q *Queue) stageReceive(id uint64, action action, m Match, buf []byte) error {
	o, p := q.free, m.Peer
	if o == nil || p != nil && p.node != q.node {
		return q.refusal(p)
	}
	if p == nil {
		q.everywhere = true
	} else if len(q.peers) == 0 || q.peers[0] != p {
		q.watch(p)
	}
	q.free, o.id, o.receives, q.receiving = o.next, id, true, true
	q.outstanding++
	o.begin(action, p, buf)
	o.expect(p, m.Tag, m.Ignore)
	q.receives.push(o)
	return nil
}

// refusal returns why a post was refused.
func (q *Queue) refusal(p *Peer) error {
	switch {
	case q.closed:
		return errQueueClosed
	case q.free == nil:
		return ErrQueueFull
	case p == nil:
		return fmt.Errorf("%w: the peer is nil", ErrInvalid)
	}
	return fmt.Errorf("%w: peer %v belongs to another node", ErrInvalid, p)
}

// Submit starts the posts that have been collected. They then go on without further calls.
func (q *Queue) Submit() {
	if len(q.batches) > 0 {
		q.turnTo(q.current.peer)
		for i := range q.batches {
			q.submit(&q.batches[i])
		}
		clear(q.batches)
		clear(q.batchOf)
		q.batches = q.batches[:0]
	}
	if !q.current.empty() {
		q.submit(&q.current)
	}
	if !q.receives.empty() {
		q.submitReceives()
	}
}

func (q *Queue) submit(b *batch) {
	p, o := b.peer, b.first
	b.opList = opList{}
	if !p.link.TryLock() {
		p.link.Lock()
	}
	q.visit(p)
	own := p.laneOf(q)
	for o != nil {
		if own == nil && o.action == actPut {
			o = p.putRun(o)
		} else if own == nil && o.action == actSend {
			o = p.sendRun(o)
		}
		if o == nil {
			break
		}
		next := o.next
		switch {
		case p.err != nil:
			p.abort(o, p.err)
		case own != nil:
			p.enqueue(o, own)
		case p.jammed || p.issue(o) != issued:
			own = p.newLane(q)
			p.enqueue(o, own)
		}
		o = next
	}
	if p.unflushed || p.link.Unsettled {
		p.settle()
	}
	q.depart(p)
}

func (q *Queue) submitReceives() {
	d := q.domain
	for !q.receives.empty() {
		d.Lock()
		o := q.receives.pop()
		for o != nil && d.TryPost(&o.Receive) {
			o = q.receives.pop()
		}
		if d.Unlock(); o != nil {
			q.postToMaster(o)
		}
	}
}

func (q *Queue) postToMaster(o *op) {
	named := o.peer
	switch found, ok := q.node.master.Post(q.domain, &o.Receive); {
	case found != nil:
		a := found.Held.(*arrival)
		p := a.peer
		p.link.Lock()
		q.visit(p)
		p.receive(o, a)
		q.depart(p)
	case ok:
	case named != nil && !q.node.closed():
		o.Abandon(named.Err())
	default:
		o.Abandon(errNodeClosed)
	}
}

// dropStaged forgets the posts that haven't been submitted.
func (q *Queue) dropStaged() {
	for _, b := range append(q.batches, q.current, batch{opList: q.receives}) {
		for o := b.first; o != nil; o = o.next {
			q.outstanding--
			o.markDone()
		}
	}
	q.staging = staging{}
}
