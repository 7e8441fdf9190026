package darter_test

import (
	"context"
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

func TestProbeWaitsAndGivesTheLength(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		a, b := pair(t, options)
		ctx := rig.Context(t)
		for i, n := range []int{0, 5, 3000, 30 << 10, longLength} {
			m := darter.Match{Peer: []*darter.Peer{nil, b.Peer}[i%2], Tag: 0x1f, Ignore: 0xf}
			var claim *darter.Claim
			probed := started(func() (err error) { claim, err = b.node.Probe(ctx, m); return err })
			rig.Check(t, a.Send(ctx, 0x22, nil))
			stillWaits(t, probed)
			sent := aside(t, func() error { return a.Send(ctx, 0x12, letterText[:n]) })
			want := darter.Message{Peer: b.Peer, Tag: 0x12, Len: n}
			if rig.Check(t, <-probed); claim.Message != want {
				t.Fatalf("the probe found %+v, not %+v", claim.Message, want)
			}
			if again, err := b.node.TryProbe(m); again != nil || err != nil {
				t.Fatalf("a claimed message was found again: %+v, %v", again, err)
			}

			buf := make([]byte, n)
			rig.Is(t, errorOf(claim.Recv(endedContext(), buf)), context.Canceled)
			if msg, err := claim.Recv(ctx, buf); err != nil || msg != want {
				t.Fatalf("the claim gave %+v, %v", msg, err)
			}
			same(t, buf, letterText[:n])
			rig.Is(t, errorOf(claim.Recv(ctx, buf)), darter.ErrInvalid)
			sent()
		}
	})
}

func TestProbeThatGivesUpTakesNothing(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		a, b := pair(t, options)
		ctx, cancel := context.WithCancel(rig.Context(t))
		probed := started(func() error { return errorOf(b.node.Probe(ctx, darter.Match{})) })
		stillWaits(t, probed)
		cancel()
		rig.Is(t, <-probed, context.Canceled)
		rig.Check(t, a.Send(rig.Context(t), 0, []byte("later")))
		b.expectText(t, 0, []byte("later"))
	})
}

func TestTryProbeInALoopGetsEveryMessage(t *testing.T) {
	const count = 200
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		options.UnexpectedMessages = 3
		a, b := pair(t, options)
		ctx, buf := rig.Context(t), make([]byte, longLength)
		text := func(i int) []byte { return letterText[i:][:[]int{1, 300, 30 << 10, 100 << 10, longLength}[i%5]] }
		sent := aside(t, func() (err error) {
			for i := 0; i < count && err == nil; i++ {
				err = a.Send(ctx, 0, text(i))
			}
			return err
		})
		for i := 0; i < count; {
			claim, err := b.node.TryProbe(darter.Match{})
			if rig.Check(t, err, ctx.Err()); claim != nil {
				rig.Check(t, errorOf(claim.Recv(ctx, buf)))
				same(t, buf[:claim.Len], text(i))
				i++
			}
		}
		sent()
	})
}

func TestClaimHoldsItsRoomUntilRecv(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		options.UnexpectedMessages = 1
		a, b := pair(t, options)
		ctx := rig.Context(t)
		rig.Check(t, a.Send(ctx, 1, []byte("first")))
		claim, err := b.node.Probe(ctx, darter.Match{Tag: 1})
		rig.Check(t, err)
		sent := started(func() error { return a.Send(ctx, 2, nil) })
		stillWaits(t, sent)
		rig.Is(t, errorOf(claim.Recv(ctx, nil)), darter.ErrTruncated)
		rig.Check(t, <-sent)
	})
}

func TestClaimOfACancelledSend(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		options.UnexpectedMessages = 1
		a, b := pair(t, options)
		ctx, cancel := context.WithCancel(rig.Context(t))
		sent := started(func() error { return a.Send(ctx, 1, letterText) })
		claim, err := b.node.Probe(ctx, darter.Match{Tag: 1})
		rig.Check(t, err)
		cancel()
		rig.Is(t, <-sent, context.Canceled)
		expectSilence(t, a, b)
		rig.Is(t, errorOf(claim.Recv(rig.Context(t), make([]byte, claim.Len))), darter.ErrWithdrawn)
		expectSilence(t, a, b) // so its room was given back just once
	})
}

func TestClaimsOfAPeerThatHasLeft(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		a, b := pair(t, options)
		ctx, q, buf := rig.Context(t), a.queue(t, 0), make([]byte, len(letterText))
		rig.Check(t, q.Send(0, a.Peer, 0, []byte("short")), q.Send(1, a.Peer, 0, letterText))
		q.Submit()
		short, err := b.node.Probe(ctx, darter.Match{})
		rig.Check(t, err)
		long, err := b.node.Probe(ctx, darter.Match{})
		rig.Check(t, err, a.Close())
		<-b.Done()
		rig.Check(t, b.Close(), errorOf(short.Recv(ctx, buf)))
		same(t, buf[:short.Len], []byte("short"))
		rig.Is(t, errorOf(long.Recv(ctx, buf)), darter.ErrDisconnected)
	})
}

func TestMatchWithAPeerOfAnotherNode(t *testing.T) {
	a, b := pair(t, darter.Options{})
	ctx, foreign := rig.Context(t), darter.Match{Peer: b.Peer}
	rig.Is(t, errorOf(a.node.Recv(ctx, foreign, nil)), darter.ErrInvalid)
	rig.Is(t, errorOf(a.node.Probe(ctx, foreign)), darter.ErrInvalid)
	rig.Is(t, errorOf(a.node.TryProbe(foreign)), darter.ErrInvalid)
	expectSilence(t, b, a)
}
