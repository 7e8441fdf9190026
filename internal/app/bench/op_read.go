package bench

import (
	"context"

	"github.com/darter-rdma/darter/verbs"
)

var readLoops = &verbsLoops{
	latency: [2]loop[*link]{initiator: readLatency, responder: passive},
	rate:    [2]loop[*link]{initiator: readStream, responder: passive},
	payload: pulled,
}

func (l *link) readRequest() verbs.SendRequest {
	return verbs.SendRequest{Op: verbs.OpRead, Local: []verbs.Piece{l.dst.Slice(0, l.Size)}, Remote: l.peerSrc}
}

func readLatency(ctx context.Context, l *link, r round) (tally, error) {
	return l.oneByOne(ctx, r, l.readRequest())
}

func readStream(ctx context.Context, l *link, r round) (tally, error) {
	return l.stream(ctx, r, l.readRequest())
}

// oneByOne times a read or an atomic from its post to its completion.
func (l *link) oneByOne(ctx context.Context, r round, request verbs.SendRequest) (tally, error) {
	qp, cq, completions := l.qp, l.cq, l.completions[:1]
	requests, c := []verbs.SendRequest{request}, &completions[0]

	var count uint64
	clock := l.startWatch(r)
	for more := true; more; count++ {
		if _, err := qp.PostSend(requests); err != nil {
			return tally{}, err
		}
		if _, err := cq.Wait(ctx, completions); err != nil {
			return tally{}, err
		}
		if c.Status != verbs.StatusSuccess {
			return tally{}, l.failure(c)
		}
		more = clock.lap()
	}
	return clock.stop(count), l.exchangeMarkers(ctx)
}
