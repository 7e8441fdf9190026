package bench

import (
	"context"

	"github.com/darter-rdma/darter/verbs"
)

// A marker is an empty message; payloads never are. The initiator sends one to
// open a round and one to close it, and the responder answers each. A message is
// received after all that was posted before it, so the closing answer proves that
// the last byte has arrived.
var marker = []verbs.SendRequest{{ID: markerID, Op: verbs.OpSend}}

const markerID = 1 << 63

func isMarker(c *verbs.Completion) bool { return c.Op == verbs.OpRecv && c.Len == 0 }

// exchangeMarkers is the initiator's part. It leaves the completion queue empty.
func (l *link) exchangeMarkers(ctx context.Context) error {
	if _, err := l.qp.PostSend(marker); err != nil {
		return err
	}
	for sent, answered := false, false; !sent || !answered; {
		c, err := l.next(ctx)
		if err != nil {
			return err
		}
		sent, answered = sent || c.ID == markerID, answered || isMarker(c)
		if c.Op == verbs.OpRecv { // the answer, or a late credit
			if err := l.replace(1); err != nil {
				return err
			}
		}
	}
	return nil
}

// awaitMarker is the responder's part, when no message comes before the marker.
func (l *link) awaitMarker(ctx context.Context) error {
	for {
		c, err := l.next(ctx)
		if err != nil {
			return err
		}
		if isMarker(c) {
			return l.answerMarker()
		}
	}
}

// answerMarker is the responder's part once it has received the marker.
func (l *link) answerMarker() error {
	if err := l.replace(1); err != nil {
		return err
	}
	_, err := l.qp.PostSend(marker)
	return err
}

// next waits for one successful completion, which is valid until the next poll.
func (l *link) next(ctx context.Context) (*verbs.Completion, error) {
	if _, err := l.cq.Wait(ctx, l.completions[:1]); err != nil {
		return nil, err
	}
	c := &l.completions[0]
	if c.Status != verbs.StatusSuccess {
		return nil, l.failure(c)
	}
	return c, nil
}

// passive is the loop of a target that only lends its memory.
func passive(ctx context.Context, l *link, _ round) (tally, error) {
	return tally{passive: true}, l.awaitMarker(ctx)
}
