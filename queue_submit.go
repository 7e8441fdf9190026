package darter

import "fmt"

// staging holds a queue's posts until they are submitted, so that each lock is taken once for
// all of them, and each peer gets one system call.
type staging struct {
	receives opList
	// source is the peer of the last receive, while sourceWatched.
	source        *Peer
	sourceWatched bool

	current batch // of the peer that was posted to last
	batches []batch
	batchOf map[*Peer]int // the index in batches
}

type batch struct {
	peer *Peer
	opList
}

// takes reports whether a post to p can be staged as things stand. If not, admit decides.
func (q *Queue) takes(p *Peer) bool { return q.free != nil && p == q.current.peer && p != nil }

// admit prepares for a post to p, or returns why it is refused.
func (q *Queue) admit(p *Peer) error {
	if q.free == nil || p == nil || p.node != q.node {
		return q.refusal(p)
	}
	if p != q.current.peer {
		q.turnTo(p)
	}
	return nil
}

// admitSend and admitRecv prepare for a post, and repeat it. They are apart so that the usual
// post keeps its arguments in registers.
func (q *Queue) admitSend(id uint64, p *Peer, tag uint64, buf []byte) error {
	if err := q.admit(p); err != nil {
		return err
	}
	return q.Send(id, p, tag, buf)
}

func (q *Queue) admitRecv(id uint64, m Match, buf []byte) error {
	if err := q.watchSource(m.Peer); err != nil {
		return err
	}
	if q.strict() {
		return q.recvStrictly(id, m, buf)
	}
	return q.Recv(id, m, buf)
}

// stage adds an op to the current batch, for the caller to begin.
func (q *Queue) stage(id uint64) *op {
	o := q.free
	q.free, o.id, o.receives = o.next, id, false
	q.outstanding++
	q.current.push(o)
	return o
}

// stageAccess is a whole post, for those that aren't worth spelling out.
func (q *Queue) stageAccess(id uint64, action action, p *Peer, at Location, buf []byte) (*op, error) {
	if err := q.admit(p); err != nil {
		return nil, err
	}
	o := q.stage(id)
	o.begin(action, p, buf)
	o.at = at
	return o, nil
}

// turnTo makes a peer's batch the current one.
func (q *Queue) turnTo(p *Peer) {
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
}

// watchSource has the queue poll where a receive's message may come from, or returns why the
// receive is refused.
func (q *Queue) watchSource(p *Peer) error {
	switch {
	case q.free == nil || p != nil && p.node != q.node:
		return q.refusal(p)
	case p == nil:
		q.everywhere = true
	default:
		q.watch(p)
	}
	q.source, q.sourceWatched, q.receiving = p, true, true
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
	if q.index != nil {
		q.indexStaged()
	}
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
	p.lock()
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
	o := q.receives.first
	q.receives = opList{}
	for o != nil {
		d.Hold()
		for room := d.Vacancies(); room > 0 && o != nil && d.Admits(&o.Receive); room, o = room-1, o.next {
			d.Push(&o.Receive)
		}
		if d.Release(); o != nil {
			next := o.next
			q.postToMaster(o)
			o = next
		}
	}
}

func (q *Queue) postToMaster(o *op) {
	named := o.peer
	switch found, ok := q.node.master.Post(q.domain, &o.Receive); {
	case found != nil:
		a := found.Held.(*arrival)
		p := a.peer
		p.lock()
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
