package verbs

import (
	"errors"
	"slices"
)

// A splitQueue holds a queue pair's tracked requests, and feeds the device their parts. It is
// guarded by the lock of its completion queue.
//
// At most SendDepth parts are in the device. The first and last of a request are signalled, and
// enough between that an adapter never fills up with unsignalled ones.
type splitQueue struct {
	qp        *fallbackQP
	requests  []*splitRequest // in the order of posting
	backlog   int             // how many of the last of them have parts left to post
	patterned int             // how many of them have a pattern
	inFlight  int             // parts that aren't known to be complete
	packed    int             // the bytes in their buffers
	reserved  int             // the room for parts in the completion queue
	failed    bool            // the queue pair is in StateError
	refusal   error           // set once it is closed or reset

	// The batch that is being posted, and where each of its parts ends in the request's stream.
	parts  []SendRequest
	ends   []int
	pieces []Piece
}

// post is PostSend for any requests.
func (s *splitQueue) post(requests []SendRequest) (posted int, err error) {
	if s.refusal != nil {
		return 0, s.refusal
	}
	_, _ = s.advance() // it deals with a failure itself
	for posted < len(requests) {
		rest := requests[posted:]
		if s.backlog == 0 {
			n, err := s.postWhole(rest)
			// The room that parts take mustn't be missing from SendDepth.
			if posted += n; err != nil && (s.patterned == 0 || !errors.Is(err, ErrQueueFull)) {
				return posted, err
			} else if n > 0 {
				continue
			}
		}
		if err := s.add(&rest[0]); err != nil {
			return posted, err
		}
		posted++
	}
	return posted, nil
}

// postWhole posts some of the first requests, which need no tracking. There may be none.
func (s *splitQueue) postWhole(requests []SendRequest) (int, error) {
	device := s.qp.driverQP
	switch i := slices.IndexFunc(requests, func(r SendRequest) bool { return r.patterned() }); {
	case i < 0:
		return device.PostSend(requests)
	case i > 0:
		return device.PostSend(requests[:i])
	}
	r := s.newRequest(&requests[0])
	if s.clearBatch(); s.cut(&r, 0) < r.size {
		return 0, nil
	}
	return device.PostSend(s.parts)
}

// add puts a request in the backlog.
func (s *splitQueue) add(from *SendRequest) error {
	// Plain requests alone don't keep a backlog alive, or a busy queue would never lose it.
	if s.backlog == s.qp.options.SendDepth || s.patterned == 0 && !from.patterned() {
		return ErrQueueFull
	}
	if s.reserved == 0 {
		s.reserved = s.qp.options.SendDepth
		s.qp.sendCQ.reserve(s.reserved)
	}
	r := new(s.newRequest(from))
	r.Local, r.Inline = slices.Clone(r.Local), slices.Clone(r.Inline)
	r.id = s.qp.pd.device.track(r)
	if s.requests = append(s.requests, r); len(s.requests) == 1 {
		s.qp.sendCQ.gate.Add(gateTracker)
		s.qp.diverted.Store(true)
	}
	if s.backlog++; r.patterned() {
		s.patterned++
	}
	if _, err := s.advance(); len(s.requests) == 1 && r.parts == 0 {
		// The device is full of the program's own requests, or in the wrong state.
		s.backlog = 0
		s.qp.sendCQ.noteBacklog(s, false)
		s.remove(r)
		return err
	}
	return nil
}

// advance posts what it can of the backlog. It reports whether there was any, and why the
// device refused more.
func (s *splitQueue) advance() (posted bool, err error) {
	for s.backlog > 0 && err == nil {
		r := s.requests[len(s.requests)-s.backlog]
		if s.plan(r); len(s.parts) == 0 {
			break
		}
		var n int
		if n, err = s.qp.driverQP.PostSend(s.parts); n > 0 {
			posted, s.inFlight, r.parts, r.offset = true, s.inFlight+n, r.parts+n, s.ends[n-1]
			if s.parts[n-1].ID == r.id {
				s.backlog--
			}
		}
		if accepted := len(s.requests) > 1 || r.parts > 0; err != nil && accepted && !errors.Is(err, ErrQueueFull) {
			s.qp.fail(StatusLocalOperation, "the device refused a queued request: "+err.Error())
			r.fail(StatusLocalOperation)
		}
	}
	s.qp.sendCQ.noteBacklog(s, s.backlog > 0)
	return posted, err
}

func (r *splitRequest) complete(c *Completion) bool {
	s := r.queue
	if c.Status != StatusSuccess {
		r.fail(c.Status)
	}
	if c.ID != r.id {
		if c.Status == StatusSuccess {
			known := min(r.known+s.signalEvery(), r.parts)
			if r.known == 0 {
				known = 1
			}
			s.inFlight, r.known = s.inFlight-(known-r.known), known
		}
		return false
	}
	s.remove(r)
	c.ID, c.Op, c.Status = r.ID, r.Op, r.status
	if r.status != StatusSuccess {
		c.Len = 0
		return true
	}
	if r.patterned() {
		c.Len = r.size
	}
	return r.Flags&Unsignalled == 0
}

// fail keeps the first status that says more than that a part was flushed.
func (r *splitRequest) fail(status Status) {
	if r.queue.failed = true; r.status <= StatusFlushed {
		r.status = status
	}
}

func (s *splitQueue) remove(r *splitRequest) {
	if i := slices.Index(s.requests, r); i > 0 { // an overrun has lost completions
		s.requests = slices.Delete(s.requests, i, i+1)
	} else {
		s.requests[0], s.requests = nil, s.requests[1:]
	}
	s.inFlight, s.packed = s.inFlight-(r.parts-r.known), s.packed-len(r.buffer.bytes)
	if r.patterned() {
		s.patterned--
	}
	s.qp.pd.release(&r.buffer)
	s.qp.pd.device.untrack(r.id)
	if len(s.requests) == 0 {
		s.qp.sendCQ.gate.Add(-gateTracker)
		if s.refusal == nil {
			s.qp.diverted.Store(false)
		}
	}
}

// stop ends all posting, before the device ends the connection.
func (s *splitQueue) stop(refusal error) {
	s.refusal = refusal
	s.qp.sendCQ.noteBacklog(s, false)
}

// finish flushes or drops the requests that the device hasn't completed, now that it won't.
func (s *splitQueue) finish(flush bool) {
	q := s.qp.sendCQ
	if q.reserved -= s.reserved; len(s.requests) == 0 {
		return
	}
	for _, r := range s.requests {
		s.qp.pd.release(&r.buffer)
	}
	q.settle(func() {
		for len(s.requests) > 0 {
			r := s.requests[0]
			if s.remove(r); flush {
				q.ready = append(q.ready, Completion{ID: r.ID, QPN: s.qp.number, Op: r.Op, Status: max(r.status, StatusFlushed)})
				q.alert()
			}
		}
	}, flush)
}
