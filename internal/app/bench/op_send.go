package bench

import (
	"context"

	"github.com/darter-rdma/darter/verbs"
)

var sendLoops = &verbsLoops{
	latency: [2]loop[*link]{initiator: sendPing, responder: sendPong},
	rate:    [2]loop[*link]{initiator: sendStream, responder: sendSink},
	payload: pushed,
}

// Where a message that finds no receive is fatal, the sender spends a credit on
// each. The receiver returns them creditGrant at a time, by a one-byte message.
const (
	creditedReceives = 4 * MaxWindow
	initialCredits   = creditedReceives - 1 // one is for the closing marker
	creditGrant      = creditedReceives / 4
)

var credit = []verbs.SendRequest{{Op: verbs.OpSend, Inline: []byte{0}}}

func sendPing(ctx context.Context, l *link, r round) (tally, error) {
	qp, cq, completions, receive := l.qp, l.cq, l.completions[:1], l.receives[:1]
	ping, c := []verbs.SendRequest{l.outgoing(verbs.OpSend)}, &completions[0]

	var count uint64
	clock := l.startWatch(r)
	for more := true; more; count++ {
		ping[0].Flags = pingPongFlags(count)
		if _, err := qp.PostSend(ping); err != nil {
			return tally{}, err
		}
		if _, err := qp.PostRecv(receive); err != nil {
			return tally{}, err
		}
		for {
			if _, err := cq.Wait(ctx, completions); err != nil {
				return tally{}, err
			}
			if c.Status != verbs.StatusSuccess {
				return tally{}, l.failure(c)
			}
			if c.Op == verbs.OpRecv {
				break
			}
		}
		if c.Len != l.Size {
			return tally{}, l.wrongLength(c.Len)
		}
		more = clock.lap()
	}
	return clock.stop(count), l.exchangeMarkers(ctx)
}

func sendPong(ctx context.Context, l *link, _ round) (tally, error) {
	qp, cq, completions, receive := l.qp, l.cq, l.completions[:1], l.receives[:1]
	pong, c := []verbs.SendRequest{l.outgoing(verbs.OpSend)}, &completions[0]

	var t tally
	for {
		if _, err := cq.Wait(ctx, completions); err != nil {
			return t, err
		}
		switch {
		case c.Status != verbs.StatusSuccess:
			return t, l.failure(c)
		case c.Op != verbs.OpRecv:
			continue
		case c.Len == 0:
			return t, l.answerMarker()
		case c.Len != l.Size:
			return t, l.wrongLength(c.Len)
		}
		pong[0].Flags = pingPongFlags(t.count)
		if _, err := qp.PostSend(pong); err != nil {
			return t, err
		}
		if _, err := qp.PostRecv(receive); err != nil {
			return t, err
		}
		t.count++
	}
}

func sendStream(ctx context.Context, l *link, r round) (tally, error) {
	return l.stream(ctx, r, l.outgoing(verbs.OpSend))
}

func sendSink(ctx context.Context, l *link, _ round) (tally, error) {
	qp, cq, completions, size := l.qp, l.cq, l.completions[:], l.Size

	var t tally
	var granted uint64
	for closed := false; !closed; {
		n, err := cq.Wait(ctx, completions)
		if err != nil {
			return t, err
		}
		received := 0
		for i := range completions[:n] {
			switch c := &completions[i]; {
			case c.Status != verbs.StatusSuccess:
				return t, l.failure(c)
			case c.Op != verbs.OpRecv:
			case c.Len == size:
				received++
			case c.Len == 0:
				closed = true
			default:
				return t, l.wrongLength(c.Len)
			}
		}
		if _, err := qp.PostRecv(l.receives[:received]); err != nil {
			return t, err
		}
		t.count += uint64(received)
		if l.credited && t.count-granted >= creditGrant {
			granted += creditGrant
			if _, err := qp.PostSend(credit); err != nil {
				return t, err
			}
		}
	}
	return t, l.answerMarker()
}
