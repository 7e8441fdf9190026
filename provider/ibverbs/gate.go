package ibverbs

import (
	"time"

	"github.com/darter-rdma/darter/internal/soft/workq"
	"github.com/darter-rdma/darter/verbs"
)

// gateRetry is how soon a gate looks again while its completion queue is too full to be drained.
const gateRetry = 10 * time.Millisecond

// A gate keeps from siw every request that would have to wait for a read. While one waits there, siw
// answers none of the peer's reads, so two ends that both read would stop for ever. It would also complete
// a request before earlier reads, so here each counts as fenced. The queue pair's lock guards the gate.
type gate struct {
	held    workq.Ring[verbs.SendRequest]
	reads   int           // at the end of the ledger, of which some may have completed since
	news    chan struct{} // there is a request to watch over, or a completion
	running bool
}

func newGate(depth int) *gate {
	return &gate{held: workq.NewRing[verbs.SendRequest](depth), news: make(chan struct{}, 1)}
}

func (q *qp) postThroughGate(requests []verbs.SendRequest) (posted int, err error) {
	g := q.gate
	if !q.sending {
		return q.postUnready(requests)
	}
	posted = q.send.room(g.held.Len()+len(requests)) - g.held.Len()
	for i := range posted {
		q.hold(&requests[i])
	}
	if q.open(); g.held.Len() > 0 {
		if !g.running {
			g.running = true
			q.send.cq.tell(g.news, true)
			go q.keepGate()
		}
		signal(g.news)
	}
	if posted < len(requests) {
		err = verbs.ErrQueueFull
	}
	return posted, err
}

// hold copies a request into the gate. Each place keeps its room for a list and for inline data.
func (q *qp) hold(r *verbs.SendRequest) {
	place := q.gate.held.Push()
	local, inline := place.Local, place.Inline
	if local == nil {
		local, inline = make([]verbs.Piece, q.options.SendPieces), make([]byte, q.options.MaxInline)
	}
	*place = *r
	place.Local, place.Inline = local[:len(r.Local)], inline[:len(r.Inline)]
	copy(place.Local, r.Local)
	copy(place.Inline, r.Inline)
}

// open posts the held requests that needn't wait.
func (q *qp) open() {
	g := q.gate
	for g.held.Len() > 0 {
		g.reads = min(g.reads, q.send.outstanding())
		if g.held.At(0).Op == verbs.OpRead && g.reads < max(q.attrs.MaxReads, 1) {
			g.reads++
		} else if g.reads > 0 {
			return
		}
		// One at a time, since a post that fails has the rest flushed. There is room for each.
		next := g.held.Front()[:1]
		g.held.Drop(1)
		_, _ = q.postSend(next)
	}
}

// keepGate lets requests through while the program isn't calling, until the queue pair is closed.
func (q *qp) keepGate() {
	g, c := q.gate, q.send.cq
	defer c.tell(g.news, false)
	retry := time.NewTimer(gateRetry)
	defer retry.Stop()
	for {
		select {
		case <-g.news:
		case <-retry.C:
		}
		q.mu.Lock()
		closed := q.closed
		if !closed && g.held.Len() > 0 {
			if !c.armAndCollect() {
				retry.Reset(gateRetry)
			}
			q.open()
		}
		q.mu.Unlock()
		if closed {
			return
		}
	}
}

// shutGate hands the held requests to the ledger, to be flushed.
func (q *qp) shutGate() {
	if g := q.gate; g != nil {
		for g.reads = 0; g.held.Len() > 0; {
			r := g.held.Pop()
			q.send.withhold(entry{id: r.ID, op: r.Op})
		}
	}
}
