package verbs_test

import (
	"context"
	"errors"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

// raise has a queue pair that uses a shared receive queue fail count times, and
// so report as many last receives.
func raise(qp *verbs.QP, count int) {
	for range count {
		check(errors.Join(enter(qp, verbs.StateError), enter(qp, verbs.StateReset)))
	}
}

func TestOldestEventsAreDropped(t *testing.T) {
	const kept, dropped = 4096, 10
	ctx, f := patiently(t), newFixture(t)
	options := verbs.QPOptions{SRQ: keep(t, must(f.pd.NewSRQ(verbs.SRQOptions{})))}
	early, late := f.qp(options), f.qp(options)
	raise(early, dropped+1)
	raise(late, kept-1)

	want := verbs.Event{Kind: verbs.EventLastReceive, QP: early, Lost: dropped}
	for i := range kept {
		if got := must(f.device.NextEvent(ctx)); got != want {
			t.Fatalf("event %d is %+v, want %+v", i, got, want)
		}
		want.QP, want.Lost = late, 0
	}
	ended, cancel := context.WithCancel(ctx)
	cancel()
	rig.Is(t, errorOf(f.device.NextEvent(ended)), context.Canceled)
}

func TestEachEventGoesToOneWaiter(t *testing.T) {
	const waiters, events = 8, 5
	ctx, f := patiently(t), newFixture(t)
	srq := must(f.pd.NewSRQ(verbs.SRQOptions{}))
	qp := f.qp(verbs.QPOptions{SRQ: srq})
	outcomes := make(chan error, waiters)
	for range waiters {
		go func() { outcomes <- errorOf(f.device.NextEvent(ctx)) }()
	}
	raise(qp, events-1)
	check(enter(qp, verbs.StateError))
	for range events {
		check(<-outcomes)
	}
	check(errors.Join(qp.Close(), srq.Close(), f.cq.Close(), f.pd.Close(), f.device.Close()))
	for range waiters - events {
		rig.Is(t, <-outcomes, verbs.ErrClosed)
	}
}

func TestEventsGoWithTheirQueuePair(t *testing.T) {
	ctx, f := patiently(t), newFixture(t)
	options := verbs.QPOptions{SRQ: keep(t, must(f.pd.NewSRQ(verbs.SRQOptions{})))}
	closed, open := f.qp(options), f.qp(options)
	raise(closed, 2)
	raise(open, 1)
	check(closed.Close())
	if got := must(f.device.NextEvent(ctx)); got != (verbs.Event{Kind: verbs.EventLastReceive, QP: open}) {
		t.Fatalf("the first event is %+v", got)
	}
}
