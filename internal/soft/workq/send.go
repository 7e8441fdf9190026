package workq

import (
	"slices"

	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/soft/region"
	"github.com/darter-rdma/darter/verbs"
)

// A Request is a posted send request, with its own copy of the pieces and the
// inline data. It belongs to its queue.
type Request struct {
	ID     uint64
	Length int
	// Mark is the position that the engine's stream must reach for the request
	// to be complete.
	Mark  uint64
	Op    verbs.Op
	Flags verbs.Flags
	// Status, if set, is what a flush reports for this request.
	Status verbs.Status
	// awaiting is how many responses are still to come.
	awaiting uint8

	Access         verbs.Access
	Immediate, Key uint32
	Remote         verbs.Remote
	// Operand is what an atomic adds or swaps in.
	Operand, Compare uint64
	region.List
	Inline []byte
	// RemotePattern is nil if the request is empty, as is the List's.
	RemotePattern *layout.Layout
	// To is set only for a datagram.
	To verbs.Destination
}

// A Fetch is a read or an atomic whose response is awaited. A read with a remote pattern
// may take several.
type Fetch struct {
	*Request
	// Source is what was asked for, and Offset and Length are its part of the request.
	Source         verbs.Remote
	Offset, Length int
}

// Headed marks a send that is a message of a channel. Its kind is in Immediate, and its
// word in Remote.Addr. No program can set this flag.
const Headed verbs.Flags = 1 << 7

// Uses reports whether the request has a piece of the region with the given key.
func (r *Request) Uses(key uint32) bool {
	return slices.ContainsFunc(r.Pieces, func(p verbs.Piece) bool { return p.Key == key && p.Len > 0 })
}

// Patterned reports whether the request has a pattern on either side.
func (r *Request) Patterned() bool { return r.Pattern != nil || r.RemotePattern != nil }

// Reach returns how far the request reaches from Remote on.
func (r *Request) Reach() int {
	if r.RemotePattern != nil {
		return r.RemotePattern.Extent()
	}
	return r.Length
}

// Fetches reports whether the request is a read or an atomic.
func (r *Request) Fetches() bool { return r.Op >= verbs.OpRead && r.Op <= verbs.OpCompareSwap }

// Send is a send queue in two parts. Requests enter a cyclic ring, and leave it
// for the table of requests in flight as soon as that has room. So whatever waits
// for the peer holds no slot of the ring. The table keeps the order of posting,
// in which requests are both issued and retired.
//
// It belongs to one goroutine at a time.
type Send struct {
	ring     Ring[Request]
	inFlight Ring[Request]
	issued   int    // how many of inFlight the engine has finished sending
	retired  uint64 // the highest mark among completed requests
	fetches  Ring[Fetch]
}

// NewSend returns an empty queue. It allocates all that it will ever need.
func NewSend(options verbs.QPOptions, maxFetches int) Send {
	return Send{
		ring:     newRequests(options.SendDepth, options),
		inFlight: newRequests(options.InFlight, options),
		fetches:  NewRing[Fetch](maxFetches),
	}
}

func newRequests(depth int, options verbs.QPOptions) Ring[Request] {
	ring := NewRing[Request](depth)
	pieces := make([]verbs.Piece, len(ring.slots)*options.SendPieces)
	inline := make([]byte, len(ring.slots)*options.MaxInline)
	for i := range ring.slots {
		ring.slots[i].Pieces = carve(pieces, i, options.SendPieces)
		ring.slots[i].Inline = carve(inline, i, options.MaxInline)
	}
	return ring
}

// Post copies a request into the queue, and reports whether there was room.
func (q *Send) Post(from *verbs.SendRequest) bool {
	var r *Request
	switch {
	case !q.inFlight.Full(): // then the ring is empty
		r = q.inFlight.Push()
	case !q.ring.Full():
		r = q.ring.Push()
	default:
		return false
	}
	r.ID, r.Op, r.Flags, r.Status, r.awaiting = from.ID, from.Op, from.Flags, verbs.StatusSuccess, 0
	r.Access, r.Immediate, r.Key, r.Remote = from.Access, from.Immediate, from.Key, from.Remote
	r.Operand, r.Compare = from.Add, from.Compare
	if r.Op == verbs.OpCompareSwap {
		r.Operand = from.Swap
	}
	if from.To.AH != nil {
		r.To = from.To
	}
	r.Inline = append(r.Inline[:0], from.Inline...)
	r.Pieces = append(r.Pieces[:0], from.Local...)
	r.Length = len(r.Inline)
	if r.Op < verbs.OpBind {
		for i := range r.Pieces {
			r.Length += r.Pieces[i].Len
		}
	}
	if r.Pattern, r.RemotePattern = (*layout.Layout)(from.LocalPattern), (*layout.Layout)(from.RemotePattern); r.Pattern != nil {
		r.Length = r.Pattern.Size()
	}
	if r.Length == 0 {
		r.Pattern, r.RemotePattern = nil, nil
	}
	return true
}

// Open reports whether a new request would be the next to issue. The engine may
// then send it straight from the caller's hands, and Track it.
func (q *Send) Open() bool { return q.issued == q.inFlight.Len() && !q.inFlight.Full() }

// Room returns how many requests an Open queue can Track.
func (q *Send) Room() int { return int(q.inFlight.limit) - q.inFlight.Len() }

// Track records a request that the engine issued while the queue was Open, and
// that needs its pieces no more.
func (q *Send) Track(from *verbs.SendRequest, length int, mark uint64) {
	r := q.inFlight.Push()
	r.ID, r.Length, r.Mark = from.ID, length, mark
	r.Op, r.Flags, r.Status, r.awaiting = from.Op, from.Flags, verbs.StatusSuccess, 0
	r.Pieces = r.Pieces[:0]
	if r.Patterned() {
		r.Pattern, r.RemotePattern = nil, nil
	}
	q.issued++
}

// Next returns the request to issue, or nil.
func (q *Send) Next() *Request {
	if q.issued == q.inFlight.Len() {
		return nil
	}
	return q.inFlight.At(q.issued)
}

// Issue records that Next has been sent, and is complete at mark.
func (q *Send) Issue(mark uint64) {
	q.inFlight.At(q.issued).Mark = mark
	q.issued++
}

// IssueFetch is Issue for a request that also needs a response.
func (q *Send) IssueFetch(mark uint64) { q.IssuePart(mark, q.Next().Remote, 0, q.Next().Length) }

// IssuePart is IssueFetch for n bytes at offset in the request, which stays Next until its
// last part.
func (q *Send) IssuePart(mark uint64, source verbs.Remote, offset, n int) {
	r := q.Next()
	r.awaiting++
	*q.fetches.Push() = Fetch{r, source, offset, n}
	if r.Mark = mark; offset+n == r.Length {
		q.issued++
	}
}

// Fetches returns the number of responses awaited.
func (q *Send) Fetches() int { return q.fetches.Len() }

// Fetch returns the fetch that has i before it.
func (q *Send) Fetch(i int) *Fetch { return q.fetches.At(i) }

// Answered records that the oldest fetch has its response.
func (q *Send) Answered() { q.fetches.Pop().awaiting-- }

// Issued returns the number of requests issued and not retired.
func (q *Send) Issued() int { return q.issued }

// Retired returns how far into the stream the completed requests reach.
func (q *Send) Retired() uint64 { return q.retired }

// InFlight returns the number of requests in the table.
func (q *Send) InFlight() int { return q.inFlight.Len() }

// Len returns the number of requests in the ring and the table.
func (q *Send) Len() int { return q.ring.Len() + q.inFlight.Len() }

// Capacity returns the most that Len can be.
func (q *Send) Capacity() int { return int(q.ring.limit + q.inFlight.limit) }

// At returns the request that has i before it in the table.
func (q *Send) At(i int) *Request { return q.inFlight.At(i) }

// Retire completes, in order, the requests that are done once the stream has
// reached mark. It reports whether there were any.
func (q *Send) Retire(mark uint64, out *Outlet) bool {
	before := q.issued
	for more := true; more && q.issued > 0; {
		run, done := q.inFlight.Front(), 0
		for run = run[:min(len(run), q.issued)]; done < len(run); done++ {
			r := &run[done]
			if r.Mark > mark || r.awaiting > 0 {
				break
			}
			if r.Flags&verbs.Unsignalled == 0 {
				out.Add(out.SendCQ, r.ID, r.Op, r.Length)
			}
		}
		if done > 0 {
			q.retired = max(q.retired, run[done-1].Mark)
		}
		q.inFlight.Drop(done)
		q.issued -= done
		more = done == len(run)
	}
	for q.ring.Len() > 0 && !q.inFlight.Full() {
		// Swapping trades the two entries' storage instead of copying it.
		from, to := q.ring.Pop(), q.inFlight.Push()
		*from, *to = *to, *from
	}
	return q.issued != before
}

// Flush fails every request, signalled or not, in order.
func (q *Send) Flush(out *Outlet) {
	for _, requests := range [...]*Ring[Request]{&q.inFlight, &q.ring} {
		for requests.Len() > 0 {
			r := requests.Pop()
			out.Add(out.SendCQ, r.ID, r.Op, 0).Status = max(r.Status, verbs.StatusFlushed)
		}
	}
	q.Clear()
}

// Clear drops every request.
func (q *Send) Clear() {
	q.ring.Clear()
	q.inFlight.Clear()
	q.fetches.Clear()
	q.issued, q.retired = 0, 0
}
