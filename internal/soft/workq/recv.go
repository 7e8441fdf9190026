package workq

import (
	"math"

	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/soft/region"
	"github.com/darter-rdma/darter/verbs"
)

// A Receive is a posted receive. It belongs to its queue.
type Receive struct {
	ID uint64
	region.List
	// Status, if set, is what a flush reports for this receive.
	Status verbs.Status
}

// Flat reports whether a message starts at the start of the first piece.
func (r *Receive) Flat() bool { return len(r.Pieces) > 0 && r.Pattern == nil }

// Capacity returns the length of the longest message that fits.
func (r *Receive) Capacity() int {
	if r.Pattern != nil {
		return r.Pattern.Size()
	}
	var sum uint
	for i := range r.Pieces {
		sum = min(sum+uint(r.Pieces[i].Len), math.MaxInt)
	}
	return int(sum)
}

// Recv is a receive queue. It belongs to one goroutine at a time.
type Recv struct{ Ring[Receive] }

// NewRecv returns an empty queue. It allocates all that it will ever need.
func NewRecv(depth, pieces int) Recv {
	q := Recv{NewRing[Receive](depth)}
	block := make([]verbs.Piece, len(q.slots)*pieces)
	for i := range q.slots {
		q.slots[i].Pieces = carve(block, i, pieces)
	}
	return q
}

// Post copies requests into the queue, and returns how many fitted.
func (q *Recv) Post(requests []verbs.RecvRequest) (posted int) {
	for posted < len(requests) && !q.Full() {
		places, batch := q.Vacant(), requests[posted:]
		batch = batch[:min(len(batch), len(places))]
		for i := range batch {
			places[i].set(batch[i].ID, batch[i].Local, (*layout.Layout)(batch[i].Pattern))
		}
		q.Extend(len(batch))
		posted += len(batch)
	}
	return posted
}

func (r *Receive) set(id uint64, pieces []verbs.Piece, pattern *layout.Layout) {
	if r.ID, r.Status = id, verbs.StatusSuccess; r.Pattern != pattern {
		r.Pattern = pattern
	}
	r.Pieces = r.Pieces[:len(pieces)]
	for i, own := 0, r.Pieces; i < len(own); i++ { // faster than copy for the usual one
		own[i] = pieces[i]
	}
}

// MoveTo transfers the oldest receive to another queue, which must have room.
func (q *Recv) MoveTo(to *Recv) {
	r := q.Pop()
	to.Push().set(r.ID, r.Pieces, r.Pattern)
}

// Flush fails every receive, in order.
func (q *Recv) Flush(out *Outlet) {
	for q.Len() > 0 {
		r := q.Pop()
		out.Add(out.RecvCQ, r.ID, verbs.OpRecv, 0).Status = max(r.Status, verbs.StatusFlushed)
	}
}
