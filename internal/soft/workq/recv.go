package workq

import (
	"math"

	"github.com/darter-rdma/darter/verbs"
)

// A Receive is a posted receive. It belongs to its queue.
type Receive struct {
	ID uint64
	// Capacity is the sum of the pieces' lengths.
	Capacity int
	Pieces   []verbs.Piece
	// Status, if set, is what a flush reports for this receive.
	Status verbs.Status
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
func (q *Recv) Post(requests []verbs.RecvRequest) int {
	for i := range requests {
		if q.Full() {
			return i
		}
		q.add(requests[i].ID, requests[i].Local)
	}
	return len(requests)
}

func (q *Recv) add(id uint64, pieces []verbs.Piece) {
	r := q.Push()
	r.ID, r.Status, r.Pieces = id, verbs.StatusSuccess, r.Pieces[:len(pieces)]
	var capacity uint
	for i := range pieces { // faster than copy for the usual one or two
		r.Pieces[i] = pieces[i]
		capacity = min(capacity+uint(pieces[i].Len), math.MaxInt)
	}
	r.Capacity = int(capacity)
}

// MoveTo transfers the oldest receive to another queue, which must have room.
func (q *Recv) MoveTo(to *Recv) {
	r := q.Pop()
	to.add(r.ID, r.Pieces)
}

// Flush fails every receive, in order.
func (q *Recv) Flush(out *Outlet) {
	for q.Len() > 0 {
		r := q.Pop()
		status := max(r.Status, verbs.StatusFlushed)
		*out.Next(out.RecvCQ) = verbs.Completion{ID: r.ID, QP: out.QP, Op: verbs.OpRecv, Status: status}
	}
}
