package dat

import (
	"slices"
	"sync"

	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

const (
	batchSize = 16
	// A request's ID is its stream's place at the dispatcher in the high half, and its own number in the low. A receive
	// of a shared queue has this bit instead, and its place in that queue.
	sharedID = 1 << 63
)

// reaper is the part of a dispatcher that turns completions into events. All of its methods need mu.
type reaper struct {
	batch    [batchSize]verbs.Completion
	sources  []*stream
	shared   map[uint32]*stream // by queue pair, for those with a shared receive queue
	capacity int                // the most completions that the sources can have in cq
}

// poll takes a batch of completions, leaving at most limit events, and reports whether there may be more.
func (evd *EVD) poll(limit int) bool {
	if evd.cq == nil {
		return false
	}
	room := min(batchSize, limit-evd.queue.len())
	n, _ := evd.cq.Poll(evd.batch[:room]) // it fails only when closed, which the callers rule out
	evd.complete(evd.batch[:n])
	return n == room
}

// reap takes the completions that were there when it began, until there are limit events.
func (evd *EVD) reap(limit int) {
	if evd.cq == nil {
		return
	}
	// A short batch may have stopped short of the connections, so only an empty one ends this.
	for left := evd.capacity; left > 0 && evd.queue.len() < limit; {
		n, _ := evd.cq.Poll(evd.batch[:min(batchSize, limit-evd.queue.len())])
		if n == 0 {
			return
		}
		evd.complete(evd.batch[:n])
		left -= n
	}
}

// unlimited lets reap take everything.
const unlimited = 2 * maxEvents

func (evd *EVD) complete(completions []verbs.Completion) {
	for i := range completions {
		c := &completions[i]
		var s *stream
		var srq *SRQ
		var posted slot
		if c.ID&sharedID == 0 {
			s = evd.sources[c.ID>>32]
			posted = *s.slot(uint32(c.ID))
			sys.Release32(&s.head, s.head.Load()+1)
			if s.drained != nil {
				signal(s.drained)
			}
		} else {
			s = evd.shared[c.QPN]
			srq, posted = s.srq, slot{cookie: s.srq.completed(uint32(c.ID)), op: s.recvOp()}
		}
		op, value, notifies := posted.op, uint32(0), posted.flags&Unsignalled == 0
		switch {
		case c.Status != verbs.StatusSuccess:
			evd.push(posted.failed(s.ep, statusOf(c.Status)), srq, true)
			continue
		case s.receives:
			op, value = s.received(c)
			notifies = notifies && (!s.solicited || c.Solicited)
		case posted.flags&Suppress != 0:
			continue
		case posted.bind != nil:
			evd.push(Event{Kind: EventBind, Op: OpBind, Cookie: posted.cookie, EP: s.ep, Detail: &EventDetail{RMR: posted.bind.rmr}}, nil, notifies)
			continue
		}
		// Field by field: to copy a struct that was just written stalls the processor, which here would double the cost.
		if e := evd.reserve(srq); e != nil {
			e.Kind, e.Op, e.Status, e.Immediate = EventTransfer, op, StatusSuccess, value
			e.Len, e.Cookie, e.EP = c.Len, posted.cookie, s.ep
			evd.publish(notifies)
		}
	}
}

// handOver is complete and pop on an empty queue, for a plain send or receive that has succeeded. It reports whether c is one.
func (evd *EVD) handOver(c *verbs.Completion, to *Event) bool {
	if c.ID&sharedID != 0 || c.Status != verbs.StatusSuccess || evd.cno != nil || evd.behind {
		return false
	}
	s := evd.sources[c.ID>>32]
	posted := s.slot(uint32(c.ID))
	if posted.flags&(Suppress|Unsignalled) != 0 || posted.bind != nil || s.solicited || s.drained != nil {
		return false
	}
	to.Kind, to.Op, to.Status, to.Immediate = EventTransfer, posted.op, StatusSuccess, 0
	to.Len, to.Cookie, to.EP, to.Detail = c.Len, posted.cookie, s.ep, nil
	if sys.Release32(&s.head, s.head.Load()+1); s.receives {
		to.Op, to.Immediate = s.received(c)
	}
	return true
}

// attach makes a stream a source of completions, and returns the high half of its IDs. It locks the dispatcher.
func (evd *EVD) attach(s *stream, qp uint32) uint64 {
	evd.lock()
	defer evd.mu.Unlock()
	if s.srq != nil {
		if evd.shared[qp] != nil {
			evd.reap(unlimited) // the number has come round before its last owner detached
		} else if evd.shared == nil {
			evd.shared = map[uint32]*stream{}
		}
		evd.shared[qp] = s
		evd.capacity += evd.ia.attrs.Limits.QueueDepth // which the queue may grow to
		return sharedID
	}
	evd.capacity += int(s.depth)
	place := slices.Index(evd.sources, nil)
	if place < 0 {
		place, evd.sources = len(evd.sources), append(evd.sources, nil)
	}
	evd.sources[place] = s
	return uint64(place) << 32
}

// detach takes the last completions of a stream whose queue pair is closed. It locks the dispatcher.
func (evd *EVD) detach(s *stream, qp uint32) {
	evd.lock()
	defer evd.mu.Unlock()
	if s.srq != nil {
		evd.reap(unlimited)
		if evd.shared[qp] == s {
			delete(evd.shared, qp)
		}
		evd.capacity -= evd.ia.attrs.Limits.QueueDepth
		return
	}
	if s.head.Load() != s.tail {
		evd.reap(unlimited)
	}
	evd.sources[s.id>>32] = nil
	evd.capacity -= int(s.depth)
}

// watcher is the part of a dispatcher that takes completions while the program doesn't: for a CNO, and for an endpoint
// that disconnects once its requests are done.
type watcher struct {
	watched  int
	draining int // those of watched that can't wait for the program to make room
	stop     chan struct{}
	watchers sync.WaitGroup
}

func (evd *EVD) watch() {
	if evd.cq == nil {
		return
	}
	if evd.watched++; evd.watched == 1 {
		stop := make(chan struct{})
		evd.stop = stop
		evd.watchers.Go(func() { evd.follow(stop) })
	}
	evd.catchUp()
}

func (evd *EVD) unwatch() {
	if evd.cq == nil {
		return
	}
	if evd.watched--; evd.watched == 0 {
		close(evd.stop)
	}
}

func (evd *EVD) follow(stop <-chan struct{}) {
	for {
		select {
		case <-stop:
			return
		case <-evd.cq.Notified():
		}
		if evd.lock(); !evd.dead {
			evd.catchUp()
		}
		evd.mu.Unlock()
	}
}

// catchUp takes what has completed, and asks for a signal at the next.
func (evd *EVD) catchUp() {
	if err := evd.cq.Arm(verbs.ArmNext); err != nil {
		evd.ia.log.Error("a dispatcher can't ask for notice of completions", "error", err)
	}
	limit := evd.length
	if evd.draining > 0 {
		limit = unlimited
	}
	evd.reap(limit)
	evd.behind = evd.watched > 0 && evd.queue.len() >= limit
}
