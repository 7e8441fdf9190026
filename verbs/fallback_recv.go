package verbs

import (
	"fmt"
	"sync"

	"github.com/darter-rdma/darter/internal/layout"
)

// A packQueue stands before a receive queue, shared or not, and tracks its packed receives.
type packQueue struct {
	pd     *fallbackPD
	driver interface {
		PostRecv([]RecvRequest) (int, error)
	}
	pieces int

	mu      sync.Mutex
	packed  map[*packedRecv]struct{}
	cqs     map[*fallbackCQ]int // where they may complete, and for how many queue pairs
	refusal error
	dropped bool // their memory is the program's again
	one     [1]RecvRequest
	runs    []Piece
}

// A packedRecv has the device fill a buffer, which is scattered when that completes.
type packedRecv struct {
	queue      *packQueue
	id, callID uint64
	piece      Piece
	layout     *layout.Layout
	buffer     packBuffer
}

type fallbackSRQ struct {
	driverSRQ
	receives *packQueue
}

func (pd *fallbackPD) NewSRQ(options SRQOptions, notify notifier) (driverSRQ, error) {
	srq, err := pd.driverPD.NewSRQ(options, notify)
	if err != nil {
		return nil, err
	}
	return &fallbackSRQ{srq, &packQueue{pd: pd, driver: srq, pieces: options.Pieces}}, nil
}

func (srq *fallbackSRQ) PostRecv(requests []RecvRequest) (int, error) {
	if plainRecvs(requests) == len(requests) {
		return srq.driverSRQ.PostRecv(requests)
	}
	return srq.receives.post(requests)
}

func (srq *fallbackSRQ) Close() error {
	err := srq.driverSRQ.Close()
	if err == nil {
		srq.receives.stop(ErrClosed)
		srq.receives.drop()
	}
	return err
}

// plainRecvs returns how many of the first requests have no pattern.
func plainRecvs(requests []RecvRequest) (n int) {
	for n < len(requests) && requests[n].Pattern == nil {
		n++
	}
	return n
}

func (p *packQueue) post(requests []RecvRequest) (posted int, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for err = p.refusal; err == nil && posted < len(requests); {
		rest := requests[posted:]
		n := plainRecvs(rest)
		if n > 0 {
			n, err = p.driver.PostRecv(rest[:n])
		} else {
			n, err = p.postPatterned(&rest[0])
		}
		posted += n
	}
	return posted, err
}

func (p *packQueue) postPatterned(from *RecvRequest) (int, error) {
	l := (*layout.Layout)(from.Pattern)
	size := min(l.Size(), p.pd.device.limits.MessageSize)
	switch {
	case !p.pd.covers(from.Local, LocalWrite):
		return p.postOne(from.ID, nowhere(size))
	case l.Runs() <= p.pieces:
		p.runs, _ = appendRuns(p.runs[:0], from.Local, l, 0, size, p.pieces)
		return p.postOne(from.ID, p.runs)
	}
	buffer, err := p.pd.newPackBuffer(size)
	if err != nil {
		return 0, fmt.Errorf("register %d bytes to unpack a message from: %w", size, err)
	}
	r := &packedRecv{queue: p, callID: from.ID, piece: from.Local[0], layout: l, buffer: buffer}
	p.add(r)
	n, err := p.postOne(r.id, buffer.local)
	if n == 0 {
		p.remove(r)
	}
	return n, err
}

func (p *packQueue) postOne(id uint64, local []Piece) (int, error) {
	p.one[0] = RecvRequest{ID: id, Local: local}
	return p.driver.PostRecv(p.one[:])
}

func (r *packedRecv) complete(c *Completion) bool {
	p := r.queue
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.remove(r); p.dropped {
		return false
	}
	if c.ID = r.callID; c.Status != StatusSuccess || c.Op == OpRecvWrite || c.Len == 0 {
		return true
	}
	if !p.pd.borrow(r.piece, r.layout, LocalWrite, func(sink layout.Area) { sink.Scatter(0, r.buffer.bytes[:c.Len]) }) {
		c.Status, c.Len = StatusLocalProtection, 0
		if qp := p.pd.device.findQP(c.QPN); qp != nil {
			qp.fail(c.Status, "a region was closed before its receive's completion was polled")
		}
	}
	return true
}

func (p *packQueue) add(r *packedRecv) {
	if p.packed == nil {
		p.packed = make(map[*packedRecv]struct{})
	}
	r.id = p.pd.device.track(r)
	if p.packed[r] = struct{}{}; len(p.packed) == 1 {
		for q := range p.cqs {
			q.gate.Add(gateTracker)
		}
	}
}

func (p *packQueue) remove(r *packedRecv) {
	p.pd.release(&r.buffer)
	p.pd.device.untrack(r.id)
	if delete(p.packed, r); len(p.packed) == 0 {
		for q := range p.cqs {
			q.gate.Add(-gateTracker)
		}
	}
}

// attach records that one more queue pair completes these receives on q.
func (p *packQueue) attach(q *fallbackCQ) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cqs == nil {
		p.cqs = make(map[*fallbackCQ]int)
	}
	if p.cqs[q]++; p.cqs[q] == 1 && len(p.packed) > 0 {
		q.gate.Add(gateTracker)
	}
}

// detach undoes attach for a queue pair that has stopped, once its messages are scattered.
// Flushed says that each of the receives has completed.
func (p *packQueue) detach(q *fallbackCQ, flushed bool) {
	undo := func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.cqs[q]--; p.cqs[q] == 0 {
			if delete(p.cqs, q); len(p.packed) > 0 {
				q.gate.Add(-gateTracker)
			}
		}
		p.forget()
	}
	q.lock()
	defer q.unlock()
	p.mu.Lock()
	idle := len(p.packed) == 0
	p.mu.Unlock()
	if idle {
		undo()
	} else {
		q.settle(undo, flushed)
	}
}

// stop refuses further patterned receives.
func (p *packQueue) stop(refusal error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusal = refusal
}

// drop gives up the receives, which the device no longer has.
func (p *packQueue) drop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dropped = true
	for r := range p.packed {
		p.pd.release(&r.buffer)
	}
	p.forget()
}

// forget removes dropped receives, unless a completion of one may still turn up.
func (p *packQueue) forget() {
	if p.dropped && len(p.cqs) == 0 {
		for r := range p.packed {
			p.remove(r)
		}
	}
}
