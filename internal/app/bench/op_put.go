package bench

import (
	"context"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/sys"
)

// A notification is empty, so the initiator ends a ping-pong with one byte.
var putLoops = &peerLoops{
	latency: [2]loop[*peering]{initiator: putPing, responder: putPong},
	rate:    [2]loop[*peering]{initiator: putRate(postPuts), responder: lend},
	payload: pushed,
	rights:  darter.Write,
}

func putPing(ctx context.Context, p *peering, r round) (tally, error) {
	peer, remote, source := p.peer, p.remote, p.source

	var count uint64
	clock := p.startWatch(r)
	for more := true; more; count++ {
		if err := peer.PutNotify(ctx, remote, source, dataTag); err != nil {
			return tally{}, err
		}
		if _, err := peer.Recv(ctx, dataTag, nil); err != nil {
			return tally{}, err
		}
		more = clock.lap()
	}
	return clock.stop(count), peer.Send(ctx, dataTag, []byte{0})
}

func putPong(ctx context.Context, p *peering, _ round) (tally, error) {
	peer, remote, source, closing := p.peer, p.remote, p.source, []byte{0}

	for count := uint64(0); ; count++ {
		if m, err := peer.Recv(ctx, dataTag, closing); err != nil || m.Len > 0 {
			return tally{count: count}, err
		}
		if err := peer.PutNotify(ctx, remote, source, dataTag); err != nil {
			return tally{}, err
		}
	}
}

func putRate(post batch) loop[*peering] {
	return func(ctx context.Context, p *peering, r round) (tally, error) {
		start := sys.Elapsed()
		count, _, err := p.pipeline(ctx, r, post)
		if err != nil {
			return tally{}, err
		}
		if err := p.queue.Flush(count, p.peer); err != nil {
			return tally{}, err
		}
		if err := p.drain(ctx, 1); err != nil {
			return tally{}, err
		}
		return p.finish(ctx, start, count)
	}
}

func postPuts(p *peering, _ round, first, end uint64) error {
	queue, peer, remote, source := p.queue, p.peer, p.remote, p.source
	for id := first; id < end; id++ {
		if err := queue.Put(id, peer, remote, source); err != nil {
			return err
		}
	}
	return nil
}
