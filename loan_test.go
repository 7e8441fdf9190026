package darter_test

import (
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/object"
)

// A shared peer's objects are copied, a chunk at a time. The receiver has a chunk, and answers, before the
// sender need have learnt that it has arrived.
func TestAnswerOvertakesTheAcknowledgementOfAChunk(t *testing.T) {
	a, b := pair(t, darter.Options{Sharing: &darter.Sharing{}})
	ctx, want := rig.Context(t), rig.Pattern(1, object.LargeMember)
	for _, limit := range []int{0, len(want) / 2} { // the receiver asks for more, or declines
		release := a.HoldAcknowledgements()
		var got []byte
		sent := started(func() error { return object.Send(ctx, a.Peer, 1, &want) })
		received := started(func() error { return object.Recv(ctx, b.Peer, 1, &got, object.Options{MaxBytes: limit}) })
		rig.Eventually(t, "the answer has come", func() bool { return a.HasEarlyAnswer() || a.Err() != nil })
		if release(); limit == 0 {
			rig.Check(t, <-sent, <-received)
			same(t, got, want)
		} else {
			rig.Is(t, <-sent, darter.ErrDeclined)
			rig.Is(t, <-received, darter.ErrLimit)
		}
	}
}

func TestChunksKeepTheirPlaceAmongLongMessages(t *testing.T) {
	a, b := pair(t, darter.Options{Sharing: &darter.Sharing{}})
	ctx, want := rig.Context(t), rig.Pattern(1, object.LargeMember)
	release := a.HoldAcknowledgements()
	var got []byte
	sent := started(func() error { return object.Send(ctx, a.Peer, 1, &want) })
	sentLong := started(func() error { return a.Send(ctx, 2, letterText[:64<<10]) })
	received := started(func() error { return object.Recv(ctx, b.Peer, 1, &got, object.Options{}) })
	rig.Eventually(t, "the member has been asked for", func() bool { return a.HasEarlyAnswer() || a.Err() != nil })
	b.expectText(t, 2, letterText[:64<<10])
	release()
	rig.Check(t, <-sent, <-sentLong, <-received)
	same(t, got, want)
}
