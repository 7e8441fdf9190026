package workq

import (
	"errors"
	"slices"
	"testing"

	"github.com/darter-rdma/darter/verbs"
)

func newQueue(depth int, notified chan<- struct{}) *Completions {
	q := new(Completions)
	q.Init(depth, notified, func(verbs.EventKind, error) {})
	return q
}

func newOutlet() *Outlet {
	q := newQueue(16, nil)
	return &Outlet{QP: 7, SendCQ: q, RecvCQ: q}
}

func takeAll(q *Completions) []verbs.Completion {
	out := make([]verbs.Completion, 128)
	return out[:q.Take(out)]
}

func drain(out *Outlet) []verbs.Completion {
	out.Flush()
	return takeAll(out.SendCQ)
}

func ids(completions []verbs.Completion) (ids []uint64) {
	for _, c := range completions {
		ids = append(ids, c.ID)
	}
	return ids
}

func TestOverfullQueueLosesNothing(t *testing.T) {
	q := newQueue(2, nil)
	var want []uint64
	for id := range uint64(100) {
		q.add([]verbs.Completion{{ID: id}})
		if want = append(want, id); q.Overfull() != (len(want) > 2) {
			t.Fatalf("Overfull is %v with %d completions", q.Overfull(), len(want))
		}
	}
	if err := q.Resize(99); !errors.Is(err, verbs.ErrInvalid) {
		t.Errorf("a resize that would lose one gave %v", err)
	}
	if err := q.Resize(100); err != nil || q.Overfull() {
		t.Errorf("a resize that fits gave %v, and Overfull is %v", err, q.Overfull())
	}
	if got := ids(takeAll(q)); !slices.Equal(got, want) || !q.Empty() {
		t.Errorf("took %v", got)
	}
}

func TestArm(t *testing.T) {
	plain, solicited, failed := verbs.Completion{}, verbs.Completion{Solicited: true}, verbs.Completion{Status: verbs.StatusFlushed}
	for _, test := range []struct {
		modes []verbs.ArmMode
		added verbs.Completion
		fires bool
	}{
		{nil, solicited, false},
		{[]verbs.ArmMode{verbs.ArmNext}, plain, true},
		{[]verbs.ArmMode{verbs.ArmSolicited}, plain, false},
		{[]verbs.ArmMode{verbs.ArmSolicited}, solicited, true},
		{[]verbs.ArmMode{verbs.ArmSolicited}, failed, true},
		{[]verbs.ArmMode{verbs.ArmNext, verbs.ArmSolicited}, plain, true},
	} {
		notified := make(chan struct{}, 2)
		q := newQueue(4, notified)
		for _, mode := range test.modes {
			q.Arm(mode)
		}
		q.add([]verbs.Completion{test.added})
		q.add([]verbs.Completion{test.added})
		if signals := len(notified); signals > 1 || (signals == 1) != test.fires {
			t.Errorf("%+v: %d signals", test, signals)
		}
	}
}

func TestOutletFillsTheLoanFirst(t *testing.T) {
	send, recv := newQueue(4, nil), newQueue(4, nil)
	out, loan := Outlet{SendCQ: send, RecvCQ: recv}, make([]verbs.Completion, 3)
	out.Lend(send, loan)
	var sends, receives []uint64
	for id := range uint64(2 * len(out.batch)) {
		if id < 8 && id%2 == 1 {
			out.Add(recv, id, verbs.OpRecv, 0)
			receives = append(receives, id)
		} else {
			out.Add(send, id, verbs.OpSend, 0)
			sends = append(sends, id)
		}
	}
	if filled := out.Reclaim(); filled != len(loan) {
		t.Fatalf("%d of the loan's %d places were filled", filled, len(loan))
	}
	if got := ids(append(loan, drain(&out)...)); !slices.Equal(got, sends) {
		t.Errorf("the sends are %v, want %v", got, sends)
	}
	if got := ids(takeAll(recv)); !slices.Equal(got, receives) {
		t.Errorf("the receives are %v, want %v", got, receives)
	}
}
