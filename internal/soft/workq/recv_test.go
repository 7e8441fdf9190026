package workq

import (
	"math"
	"slices"
	"testing"

	"github.com/darter-rdma/darter/verbs"
)

func TestRecvKeepsOrderAcrossTheWrap(t *testing.T) {
	q, moved := NewRecv(3, 1), NewRecv(1, 1)
	var next uint64
	for want := range uint64(300) {
		batch := make([]verbs.RecvRequest, 4)
		for i := range batch {
			id := next + uint64(i)
			batch[i] = verbs.RecvRequest{ID: id, Local: []verbs.Piece{{Addr: id}}}
		}
		if want%3 != 1 {
			if next += uint64(q.Post(batch)); q.Len() != 3 {
				t.Fatalf("a long batch left %d receives in a queue of 3", q.Len())
			}
		}
		clear(batch[0].Local)
		q.MoveTo(&moved)
		if r := moved.Pop(); r.ID != want || r.Pieces[0].Addr != want {
			t.Fatalf("receive %d is %+v", want, r)
		}
	}
}

func TestRecvFlush(t *testing.T) {
	q, out := NewRecv(2, 1), newOutlet()
	q.Post([]verbs.RecvRequest{{ID: 1}, {ID: 2}})
	q.At(0).Status = verbs.StatusLocalLength
	q.Flush(out)
	want := []verbs.Completion{
		{ID: 1, QPN: out.QP, Op: verbs.OpRecv, Status: verbs.StatusLocalLength},
		{ID: 2, QPN: out.QP, Op: verbs.OpRecv, Status: verbs.StatusFlushed},
	}
	if got := drain(out); !slices.Equal(got, want) {
		t.Errorf("flushed %+v, want %+v", got, want)
	}
}

func TestCapacitySaturates(t *testing.T) {
	var r Receive
	r.Pieces = slices.Repeat([]verbs.Piece{{Len: math.MaxInt}}, 3)
	if got := r.Capacity(); got != math.MaxInt {
		t.Errorf("the capacity is %d", got)
	}
}
