package bench

import (
	"context"

	"github.com/darter-rdma/darter/verbs"
)

// In the ping-pong each side watches the last byte of its destination, which
// lands last, and adds one to the last byte of its source for every new write.
var writeLoops = &verbsLoops{
	latency: [2]loop[*link]{initiator: writePing, responder: writePong},
	rate:    [2]loop[*link]{initiator: writeStream, responder: passive},
	payload: watched{pushed},
}

func writePing(ctx context.Context, l *link, r round) (tally, error) {
	ping, last := []verbs.SendRequest{l.outgoing(verbs.OpWrite)}, l.Size-1
	out, in := &l.source[last], &l.destination[last]
	first, seen := *out, ^r.filling(responder).byteAt(last)

	var count uint64
	clock := l.startWatch(r)
	for more := true; more; count++ {
		store(out, first+byte(count))
		ping[0].Flags = pingPongFlags(count)
		_, err := l.qp.PostSend(ping)
		if err != nil {
			return tally{}, err
		}
		if seen, _, err = l.watch(in, seen); err != nil {
			return tally{}, err
		}
		more = clock.lap()
	}
	return clock.stop(count), l.exchangeMarkers(ctx)
}

func writePong(_ context.Context, l *link, r round) (t tally, err error) {
	pong, last := []verbs.SendRequest{l.outgoing(verbs.OpWrite)}, l.Size-1
	out, in := &l.source[last], &l.destination[last]
	first, seen := *out, ^r.filling(initiator).byteAt(last)

	for ; ; t.count++ {
		var closed bool
		if seen, closed, err = l.watch(in, seen); err != nil {
			return t, err
		}
		if closed {
			return t, l.answerMarker()
		}
		store(out, first+byte(t.count))
		pong[0].Flags = pingPongFlags(t.count)
		if _, err := l.qp.PostSend(pong); err != nil {
			return t, err
		}
	}
}

// watch polls until *in is no longer seen, or a marker arrives.
func (l *link) watch(in *byte, seen byte) (now byte, closed bool, _ error) {
	cq, completions := l.cq, l.completions[:1]
	for {
		n, err := cq.Poll(completions)
		if err != nil {
			return seen, false, err
		}
		if c := &completions[0]; n > 0 {
			if c.Status != verbs.StatusSuccess {
				return seen, false, l.failure(c)
			}
			if isMarker(c) {
				return seen, true, nil
			}
		}
		if now := load(in); now != seen {
			return now, false, nil
		}
	}
}

// load and store reach a byte that the device also uses. The ping-pong orders
// these accesses by the byte's own value, which the race detector can't follow. The
// calls around them keep the compiler from merging or moving them.
//
//go:norace
func load(b *byte) byte { return *b }

//go:norace
func store(b *byte, value byte) { *b = value }

func writeStream(ctx context.Context, l *link, r round) (tally, error) {
	return l.stream(ctx, r, l.outgoing(verbs.OpWrite))
}

// watched is a payload whose last byte counts the writes of a ping-pong.
type watched struct{ flow }

func (w watched) verify(s *side, r round, count uint64) error {
	if s.Mode == Latency {
		s.destination[s.Size-1] -= byte(count - 1) // back to the filling, if no write was missed
	}
	return w.flow.verify(s, r, count)
}
