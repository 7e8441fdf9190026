package bench

import (
	"context"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/sys"
)

var getLoops = &peerLoops{
	latency: [2]loop[*peering]{initiator: getLatency, responder: lend},
	rate:    [2]loop[*peering]{initiator: getRate(postGets), responder: lend},
	payload: pulled,
	rights:  darter.Read,
}

func getLatency(ctx context.Context, p *peering, r round) (tally, error) {
	peer, remote, destination := p.peer, p.remote, p.destination

	var count uint64
	clock := p.startWatch(r)
	for more := true; more; count++ {
		if err := peer.Get(ctx, destination, remote); err != nil {
			return tally{}, err
		}
		more = clock.lap()
	}
	return clock.stop(count), p.meet(ctx)
}

func getRate(post batch) loop[*peering] {
	return func(ctx context.Context, p *peering, r round) (tally, error) {
		start := sys.Elapsed()
		count, _, err := p.pipeline(ctx, r, post)
		if err != nil {
			return tally{}, err
		}
		return p.finish(ctx, start, count)
	}
}

func postGets(p *peering, _ round, first, end uint64) error {
	queue, peer, remote, destination := p.queue, p.peer, p.remote, p.destination
	for id := first; id < end; id++ {
		if err := queue.Get(id, peer, destination, remote); err != nil {
			return err
		}
	}
	return nil
}
