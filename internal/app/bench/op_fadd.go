package bench

import (
	"context"
	"encoding/binary"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/sys"
)

var faddLoops = &peerLoops{
	latency: [2]loop[*peering]{initiator: faddLatency, responder: lend},
	rate:    [2]loop[*peering]{initiator: faddRate, responder: lend},
	payload: counter{},
	rights:  darter.Atomic,
}

func faddLatency(ctx context.Context, p *peering, r round) (_ tally, err error) {
	peer, remote, addend := p.peer, p.remote, r.addend()

	var count, last uint64
	clock := p.startWatch(r)
	for more := true; more; count++ {
		if last, err = peer.FetchAdd(ctx, remote, addend); err != nil {
			return tally{}, err
		}
		more = clock.lap()
	}
	binary.NativeEndian.PutUint64(p.destination, last)
	return clock.stop(count), p.meet(ctx)
}

func faddRate(ctx context.Context, p *peering, r round) (tally, error) {
	start := sys.Elapsed()
	count, last, err := p.pipeline(ctx, r, postAdds)
	if err != nil {
		return tally{}, err
	}
	binary.NativeEndian.PutUint64(p.destination, last)
	return p.finish(ctx, start, count)
}

func postAdds(p *peering, r round, first, end uint64) error {
	queue, peer, remote, addend := p.queue, p.peer, p.remote, r.addend()
	for id := first; id < end; id++ {
		if err := queue.FetchAdd(id, peer, remote, addend); err != nil {
			return err
		}
	}
	return nil
}
