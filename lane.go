package darter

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
