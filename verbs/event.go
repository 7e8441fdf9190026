package verbs

import (
	"context"
	"slices"
	"sync"
)

// An EventKind says what an [Event] reports.
type EventKind uint8

// The kinds of event. Later versions may add more.
const (
	// EventDisconnected means that the peer closed Event.QP's connection, or
	// that its process ended. The queue pair is in [StateError].
	EventDisconnected EventKind = iota
	// EventQPError means that a fault put Event.QP in [StateError].
	EventQPError
	// EventLastReceive means that Event.QP, now in [StateError], will take no
	// more from its shared receive queue.
	EventLastReceive
	// EventSRQLimit means that Event.SRQ fell below its limit.
	EventSRQLimit
	// EventCQOverrun means that Event.CQ lost completions.
	EventCQOverrun
	// EventPortDown means that Event.Port has lost its link. Its connections fail.
	EventPortDown
	// EventPortUp means that it has one again.
	EventPortUp
	// EventDeviceFatal means that an adapter has failed, or is being removed. All of its
	// connections fail, and the program should close it.
	EventDeviceFatal
)

var eventNames = []string{
	"disconnected", "queue pair error", "last receive", "shared receive limit", "completion queue overrun",
	"port down", "port up", "device fatal",
}

// String returns the kind's name.
func (k EventKind) String() string { return nameOf(eventNames, "EventKind", uint8(k)) }

// An Event is something that happened outside any call. It is a plain value, and
// the object that it names may have been closed since it was returned.
type Event struct {
	// Kind says what happened, and which of QP, SRQ, CQ and Port is set, if any.
	Kind EventKind
	// QP is the queue pair concerned, or nil.
	QP *QP
	// SRQ is the shared receive queue concerned, or nil.
	SRQ *SRQ
	// CQ is the completion queue concerned, or nil.
	CQ *CQ
	// Port is the number of the adapter's port concerned, which counts from 1, or zero.
	Port uint8
	// Err is the cause, if the event reports a failure.
	Err error
	// Lost counts the events dropped just before this one.
	Lost int
}

const maxEvents = 4096

// NextEvent waits for the device's next event, until ctx ends or the device is
// closed. Each event goes to one caller. Reading events is optional: the device
// keeps the latest 4096. Those of a queue pair go when that is closed.
func (d *Device) NextEvent(ctx context.Context) (Event, error) {
	for {
		if event, ok := d.events.pop(); ok {
			return event, nil
		}
		select {
		case <-d.events.ready:
		case <-d.events.closed:
			return Event{}, ErrClosed
		case <-ctx.Done():
			return Event{}, ctx.Err()
		}
	}
}

// notifier returns the function by which a driver reports on subject's object.
func (d *Device) notifier(subject Event) notifier {
	return func(kind EventKind, err error) {
		event := subject
		event.Kind, event.Err = kind, err
		d.events.push(event)
	}
}

type eventQueue struct {
	mu      sync.Mutex
	pending []Event
	ready   chan struct{}
	closed  chan struct{}
	close   func()
}

func (q *eventQueue) init() {
	q.ready, q.closed = make(chan struct{}, 1), make(chan struct{})
	q.close = sync.OnceFunc(func() { close(q.closed) })
}

func (q *eventQueue) push(event Event) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.pending) == maxEvents {
		dropped := q.shift()
		q.pending[0].Lost += dropped.Lost + 1
	}
	q.pending = append(q.pending, event)
	signal(q.ready)
}

func (q *eventQueue) pop() (Event, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.pending) == 0 {
		return Event{}, false
	}
	if len(q.pending) > 1 {
		signal(q.ready) // for the next waiter
	}
	return q.shift(), true
}

// forget drops a closed queue pair's events, which would keep its memory.
func (q *eventQueue) forget(qp *QP) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.pending) == 0 {
		return
	}
	lost := q.pending[0].Lost // no other has any
	if q.pending = slices.DeleteFunc(q.pending, func(e Event) bool { return e.QP == qp }); len(q.pending) > 0 {
		q.pending[0].Lost = lost
	}
}

func (q *eventQueue) shift() Event {
	event := q.pending[0]
	q.pending[0] = Event{}
	q.pending = q.pending[1:]
	return event
}

// signal leaves a token in c, unless it has one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
