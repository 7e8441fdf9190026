package darter

import "slices"

// A lane is a line of ops that wait for their turn on the channel. Unlike in an opList, any can leave it at once.
type lane struct {
	first, last *op
	queue       *Queue // nil unless it is a queue's
}

func (l *lane) empty() bool { return l.first == nil }

func (l *lane) push(o *op)      { l.insert(l.last, o, nil) }
func (l *lane) pushFront(o *op) { l.insert(nil, o, l.first) }

func (l *lane) insert(before, o, after *op) {
	o.lane = l
	l.connect(before, o)
	l.connect(o, after)
}

func (l *lane) pop() *op {
	o := l.first
	if o != nil {
		l.remove(o)
	}
	return o
}

func (l *lane) remove(o *op) {
	o.lane = nil
	l.connect(o.before, o.next)
}

// connect makes two ops neighbours. Nil stands for an end of the lane.
func (l *lane) connect(before, after *op) {
	if before == nil {
		l.first = after
	} else {
		before.next = after
	}
	if after == nil {
		l.last = before
	} else {
		after.before = before
	}
}

// laneOf returns a queue's lane, or nil if it has no op waiting.
func (p *Peer) laneOf(q *Queue) *lane {
	for _, l := range p.lanes {
		if l.queue == q {
			return l
		}
	}
	return nil
}

func (p *Peer) newLane(q *Queue) (l *lane) {
	if last := len(p.spareLanes) - 1; last >= 0 {
		l, p.spareLanes = p.spareLanes[last], p.spareLanes[:last]
	} else {
		l = new(lane)
	}
	l.queue = q
	return l
}

func (p *Peer) dropLane(i int) {
	if l := p.lanes[i]; l.queue != nil {
		l.queue, p.spareLanes = nil, append(p.spareLanes, l)
	}
	p.lanes = slices.Delete(p.lanes, i, i+1)
}

// unqueue takes an op out of its lane, and reports whether it was in one.
func (p *Peer) unqueue(o *op) bool {
	l := o.lane
	if l == nil {
		return false
	}
	if l.remove(o); l.empty() {
		p.dropLane(slices.Index(p.lanes, l))
	}
	p.link.Unsettled = true
	return true
}

func (p *Peer) abortLanes(why error, chosen func(*lane) bool) {
	for i, l := range slices.Backward(p.lanes) {
		if chosen(l) {
			for o := l.pop(); o != nil; o = l.pop() {
				p.abort(o, why)
			}
			p.dropLane(i)
			p.link.Unsettled = true
		}
	}
}

func everyLane(*lane) bool { return true }
