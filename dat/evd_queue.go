package dat

import "errors"

// An entry is an event that waits. One that came from a shared receive queue counts there until it is taken.
type entry struct {
	event Event
	srq   *SRQ
}

// An eventQueue is a ring that grows.
type eventQueue struct {
	entries    []entry // a power of two of them
	head, tail uint32
}

func (q *eventQueue) len() int { return int(q.tail - q.head) }

func (q *eventQueue) at(i uint32) *entry { return &q.entries[i&uint32(len(q.entries)-1)] }

func (q *eventQueue) grow() {
	grown := eventQueue{entries: make([]entry, max(2*len(q.entries), batchSize)), head: q.head, tail: q.tail}
	for i := q.head; i != q.tail; i++ {
		*grown.at(i) = *q.at(i)
	}
	*q = grown
}

var errLost = errors.New("the dispatcher is far past its length, and has dropped events; dequeue them sooner")

// push adds an event. Only one that notifies ends a wait, or reaches the CNO. Like all that follows, it needs mu.
func (evd *EVD) push(event Event, srq *SRQ, notifies bool) {
	if e := evd.reserve(srq); e != nil {
		*e = event
		evd.publish(notifies)
	}
}

// reserve returns the place of the next event, whose pointers are nil, or nil if that is dropped.
func (evd *EVD) reserve(srq *SRQ) *Event {
	q := &evd.queue
	if evd.discards || q.len() >= evd.length && !evd.overflow() {
		srq.taken()
		return nil
	}
	if q.len() == len(q.entries) {
		q.grow()
	}
	e := q.at(q.tail)
	e.srq = srq
	return &e.event
}

// publish adds the event that was written there.
func (evd *EVD) publish(notifies bool) {
	q := &evd.queue
	q.tail++
	notifies = notifies || q.len() >= evd.length // or a full queue would hide the event that does
	switch {
	case evd.waiting.Load() != 0:
		if evd.notified = evd.notified || notifies; evd.asleep && evd.notified {
			signal(evd.wake)
		}
	case notifies && evd.cno != nil && !evd.disabled:
		evd.cno.announce(evd, 1)
	}
}

// overflow reports that the queue is past its length, and returns whether it can take another event all the same.
func (evd *EVD) overflow() bool {
	lost := evd.queue.len() >= maxEvents
	if evd != evd.ia.async && (!evd.overflowed || lost && !evd.lost) {
		detail := EventDetail{EVD: evd}
		if lost {
			detail.Err = errLost
		}
		evd.ia.async.deliver(EventOverflow, nil, detail)
	}
	evd.overflowed, evd.lost = true, evd.lost || lost
	return !lost
}

// pop takes the oldest event, of which there must be one.
func (evd *EVD) pop(to *Event) {
	q := &evd.queue
	e := q.at(q.head)
	from := &e.event
	to.Kind, to.Op, to.Status, to.Immediate = from.Kind, from.Op, from.Status, from.Immediate // see complete
	to.Len, to.Cookie, to.EP, to.Detail = from.Len, from.Cookie, from.EP, from.Detail
	e.srq.taken()
	from.EP, from.Detail, e.srq = nil, nil, nil
	q.head++
	if evd.cno != nil || evd.roomMade != nil || evd.overflowed || evd.behind {
		evd.popped()
	}
}

func (evd *EVD) popped() {
	if evd.queue.len() == 0 {
		evd.overflowed, evd.lost = false, false
	}
	if evd.cno != nil {
		evd.cno.retract(evd, evd.queue.len())
	}
	evd.offerRoom()
	if evd.behind && !evd.dead {
		evd.catchUp()
	}
}

func (evd *EVD) offerRoom() {
	if evd.roomMade != nil {
		close(evd.roomMade)
		evd.roomMade = nil
	}
}

// announceAll brings the CNO up to date with the events that are waiting.
func (evd *EVD) announceAll() {
	if evd.cno == nil {
		return
	}
	if evd.cno.retract(evd, 0); !evd.disabled && evd.queue.len() > 0 {
		evd.cno.announce(evd, evd.queue.len())
	}
}

// deliver locks the dispatcher, and adds an event that isn't a completion.
func (evd *EVD) deliver(kind EventKind, ep *EP, detail EventDetail) {
	evd.lock()
	defer evd.mu.Unlock()
	if evd.dead {
		return
	}
	if evd != evd.ia.async {
		evd.counts.connections++
	}
	evd.push(Event{Kind: kind, EP: ep, Detail: &detail}, nil, true)
}

// whenRoom locks the dispatcher. It returns nil if that is below its length, or else a channel that is closed when it may be.
func (evd *EVD) whenRoom() <-chan struct{} {
	evd.lock()
	defer evd.mu.Unlock()
	if evd.queue.len() < evd.length {
		return nil
	}
	if evd.roomMade == nil {
		evd.roomMade = make(chan struct{})
	}
	return evd.roomMade
}
