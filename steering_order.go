package darter

import "slices"

// This file keeps a peer's messages in order on a strictly steered queue. A long message takes a
// round trip after it is matched, and the short ones behind it would otherwise complete first.

// A convoy is a queue's receives that have a peer's messages, in the order of matching, from the
// oldest whose bytes are still to come.
type convoy struct{ first, last *op }

// convoyOf returns the index of a queue's convoy, or -1.
func (p *Peer) convoyOf(q *Queue) int {
	return slices.IndexFunc(p.convoys, func(l convoy) bool { return l.first.queue == q })
}

// holdUp has a receive that was matched just now hold up later ones until it is finished.
func (p *Peer) holdUp(o *op) {
	if o.queue == nil || !o.queue.strict() {
		return
	}
	o.awaitsBytes = true
	if i := p.convoyOf(o.queue); i >= 0 {
		p.convoys[i].join(o)
	} else {
		p.convoys = append(p.convoys, convoy{o, o})
	}
}

func (l *convoy) join(o *op) { l.last.behind, l.last = o, o }

// finishInConvoy is finish for a receive whose queue has a convoy. It reports whether o is one.
func (p *Peer) finishInConvoy(o *op) bool {
	i := p.convoyOf(o.queue)
	if i < 0 || o.action < actRecv {
		return false
	}
	l := &p.convoys[i]
	if !o.awaitsBytes {
		l.join(o)
	}
	o.awaitsBytes = false
	convoys := p.convoys
	p.convoys = nil // so that finish lets these through
	for l.first != nil && !l.first.awaitsBytes {
		due := l.first
		l.first, due.behind = due.behind, nil
		p.finish(due)
	}
	if p.convoys = convoys; l.first == nil {
		p.convoys = slices.Delete(convoys, i, i+1)
	}
	return true
}
