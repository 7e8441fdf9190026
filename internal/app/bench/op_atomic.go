package bench

import (
	"context"

	"github.com/darter-rdma/darter/verbs"
)

var atomicLoops = &verbsLoops{
	latency: [2]loop[*link]{initiator: atomicLatency, responder: passive},
	rate:    [2]loop[*link]{initiator: atomicStream, responder: passive},
	payload: counter{},
}

func (l *link) addRequest(r round) verbs.SendRequest {
	old := []verbs.Piece{l.dst.Slice(0, wordSize)}
	return verbs.SendRequest{Op: verbs.OpFetchAdd, Local: old, Remote: l.peerDst, Add: r.addend()}
}

func atomicLatency(ctx context.Context, l *link, r round) (tally, error) {
	return l.oneByOne(ctx, r, l.addRequest(r))
}

func atomicStream(ctx context.Context, l *link, r round) (tally, error) {
	return l.stream(ctx, r, l.addRequest(r))
}
