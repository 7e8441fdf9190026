package verbs_test

import (
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

// An adapter would overrun here, so the conformance suite can't ask for this.
func TestSoftwareCQKeepsWhatDoesNotFit(t *testing.T) {
	const depth, receives = 4, 20
	f := newFixture(t)
	cq := keep(t, must(f.device.NewCQ(verbs.CQOptions{Depth: depth})))
	qp := f.qp(verbs.QPOptions{SendCQ: cq})
	for id := range uint64(receives) {
		must(qp.PostRecv([]verbs.RecvRequest{{ID: id}}))
	}
	check(enter(qp, verbs.StateError))
	rig.Is(t, errorOf(qp.PostSend(make([]verbs.SendRequest, 1))), verbs.ErrQueueFull)
	rig.Is(t, errorOf(qp.PostRecv(make([]verbs.RecvRequest, 1))), verbs.ErrQueueFull)

	got := make([]verbs.Completion, 1)
	for id := range uint64(receives) {
		if n := must(cq.Poll(got)); n != 1 || got[0].ID != id {
			t.Fatalf("got the completions %+v, want that of receive %d", got[:n], id)
		}
	}
	must(qp.PostSend(make([]verbs.SendRequest, 1)))
}
