package soft

import (
	"fmt"
	"sync"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/soft/workq"
	"github.com/darter-rdma/darter/verbs"
)

// An srq's lock is taken inside a connection's, never around it.
type srq struct {
	pieces int
	notify driver.Notifier

	mu     sync.Mutex
	queue  workq.Recv
	depth  int
	limit  int
	closed bool
	// The queue pairs with a message that waits for a receive, oldest first.
	firstStarved, lastStarved *QP
}

func (*pd) NewSRQ(options verbs.SRQOptions, notify driver.Notifier) (driver.SRQ, error) {
	return &srq{
		pieces: options.Pieces,
		notify: notify,
		queue:  workq.NewRecv(options.Depth, options.Pieces),
		depth:  options.Depth,
	}, nil
}

func (s *srq) PostRecv(requests []verbs.RecvRequest) (int, error) {
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return 0, verbs.ErrClosed
	}
	posted := s.queue.Post(requests)
	for s.firstStarved != nil && s.queue.Len() > 0 {
		qp := s.firstStarved
		s.firstStarved, qp.nextStarved, qp.awaitsSRQ = qp.nextStarved, nil, false
		s.mu.Unlock()
		qp.Link.Lock()
		qp.resume()
		qp.Link.Release()
		s.mu.Lock()
	}
	s.mu.Unlock()
	return posted, fullUnless(posted == len(requests))
}

// supply moves a receive to qp's own queue, or notes that qp wants the next one.
func (s *srq) supply(qp *QP) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.queue.Len() == 0 {
		s.enlist(qp)
		return false
	}
	s.queue.MoveTo(&qp.recv)
	if s.queue.Len() < s.limit {
		s.limit = 0
		s.notify(verbs.EventSRQLimit, nil)
	}
	return true
}

func (s *srq) enlist(qp *QP) {
	if qp.awaitsSRQ {
		return
	}
	if s.firstStarved == nil {
		s.firstStarved = qp
	} else {
		s.lastStarved.nextStarved = qp
	}
	s.lastStarved, qp.awaitsSRQ = qp, true
}

// forget drops a closed queue pair from the starved.
func (s *srq) forget(qp *QP) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !qp.awaitsSRQ {
		return
	}
	other := s.firstStarved
	for s.firstStarved = nil; other != nil; {
		next := other.nextStarved
		other.nextStarved, other.awaitsSRQ = nil, false
		if other != qp {
			s.enlist(other)
		}
		other = next
	}
}

func (s *srq) SetLimit(limit int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return verbs.ErrClosed
	case limit > s.depth:
		return fmt.Errorf("%w: a limit of %d is above the queue's depth, %d", verbs.ErrInvalid, limit, s.depth)
	}
	s.limit = limit
	return nil
}

func (s *srq) Resize(depth int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return verbs.ErrClosed
	case depth < s.queue.Len():
		return fmt.Errorf("%w: a depth of %d can't hold the %d receives posted", verbs.ErrInvalid, depth, s.queue.Len())
	}
	queue := workq.NewRecv(depth, s.pieces)
	for s.queue.Len() > 0 {
		s.queue.MoveTo(&queue)
	}
	s.queue, s.depth = queue, depth
	return nil
}

func (s *srq) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed, s.queue = true, workq.Recv{}
	return nil
}
