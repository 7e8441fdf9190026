package darter

import "slices"

// This file keeps a peer's messages in order on a strictly steered queue. A long message takes a
// round trip after it is matched, and the short ones behind it would otherwise complete first.

// A line is a queue's receives that have a peer's messages, in the order of matching, from the
// oldest whose bytes are still to come.
type line struct{ first, last *op }

// lineOf returns the index of a queue's line, or -1.
func (p *Peer) lineOf(q *Queue) int {
	return slices.IndexFunc(p.lines, func(l line) bool { return l.first.queue == q })
}

// lineUp has a receive that was matched just now hold up later ones until it is finished.
func (p *Peer) lineUp(o *op) {
	if o.queue == nil || !o.queue.strict() {
		return
	}
	o.awaitsBytes = true
	if i := p.lineOf(o.queue); i >= 0 {
		p.lines[i].join(o)
	} else {
		p.lines = append(p.lines, line{o, o})
	}
}

func (l *line) join(o *op) { l.last.behind, l.last = o, o }

// finishInLine is finish for a receive whose queue has a line. It reports whether o is one.
func (p *Peer) finishInLine(o *op) bool {
	i := p.lineOf(o.queue)
	if i < 0 || o.action < actRecv {
		return false
	}
	l := &p.lines[i]
	if !o.awaitsBytes {
		l.join(o)
	}
	o.awaitsBytes = false
	lines := p.lines
	p.lines = nil // so that finish lets these through
	for l.first != nil && !l.first.awaitsBytes {
		due := l.first
		l.first, due.behind = due.behind, nil
		p.finish(due)
	}
	if p.lines = lines; l.first == nil {
		p.lines = slices.Delete(lines, i, i+1)
	}
	return true
}
