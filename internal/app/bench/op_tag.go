package bench

import (
	"context"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/sys"
)

// A payload is never empty, so the initiator ends a round with an empty message
// for each receive that the responder has posted.
var tagLoops = &peerLoops{
	latency: [2]loop[*peering]{initiator: tagPing, responder: tagPong},
	rate:    [2]loop[*peering]{initiator: tagRate(postSends), responder: tagSink(postReceives)},
	payload: pushed,
}

func tagPing(ctx context.Context, p *peering, r round) (tally, error) {
	peer, source, destination := p.peer, p.source, p.destination

	var count uint64
	clock := p.startWatch(r)
	for more := true; more; count++ {
		if err := peer.Send(ctx, dataTag, source); err != nil {
			return tally{}, err
		}
		m, err := peer.Recv(ctx, dataTag, destination)
		if err != nil {
			return tally{}, err
		}
		if m.Len != len(destination) {
			return tally{}, p.wrongLength(m.Len)
		}
		more = clock.lap()
	}
	return clock.stop(count), peer.Send(ctx, dataTag, nil)
}

func tagPong(ctx context.Context, p *peering, _ round) (tally, error) {
	peer, source, destination := p.peer, p.source, p.destination

	for count := uint64(0); ; count++ {
		m, err := peer.Recv(ctx, dataTag, destination)
		switch {
		case err != nil, m.Len == 0:
			return tally{count: count}, err
		case m.Len != len(destination):
			return tally{}, p.wrongLength(m.Len)
		}
		if err := peer.Send(ctx, dataTag, source); err != nil {
			return tally{}, err
		}
	}
}

func tagRate(post batch) loop[*peering] {
	return func(ctx context.Context, p *peering, r round) (tally, error) {
		start := sys.Elapsed()
		count, _, err := p.pipeline(ctx, r, post)
		if err != nil {
			return tally{}, err
		}
		for range p.Window {
			if err := p.queue.Send(count, p.peer, dataTag, nil); err != nil {
				return tally{}, err
			}
		}
		if err := p.drain(ctx, p.Window); err != nil {
			return tally{}, err
		}
		return p.finish(ctx, start, count)
	}
}

func postSends(p *peering, _ round, first, end uint64) error {
	queue, peer, source := p.queue, p.peer, p.source
	for id := first; id < end; id++ {
		if err := queue.Send(id, peer, dataTag, source); err != nil {
			return err
		}
	}
	return nil
}

// tagSink keeps a window of receives posted.
func tagSink(post func(_ *peering, n int) error) loop[*peering] {
	return func(ctx context.Context, p *peering, _ round) (tally, error) {
		queue, completions, size := p.queue, p.completions, p.Size

		var count uint64
		for open, due := p.Window, p.Window; open > 0; count += uint64(due) {
			if err := post(p, due); err != nil {
				return tally{}, err
			}
			n, err := queue.Wait(ctx, completions)
			if err != nil {
				return tally{}, err
			}
			due = 0
			for i := range completions[:n] {
				switch c := &completions[i]; {
				case c.Err != nil && !refusedAsEmpty(c.Message, c.Err):
					return tally{}, c.Err
				case c.Len == size:
					due++
				case c.Len == 0:
					open--
				default:
					return tally{}, p.wrongLength(c.Len)
				}
			}
		}
		return tally{count: count}, p.meet(ctx)
	}
}

func postReceives(p *peering, n int) error {
	queue, match, destination := p.queue, darter.Match{Peer: p.peer, Tag: dataTag}, p.destination
	for range n {
		if err := queue.Recv(0, match, destination); err != nil {
			return err
		}
	}
	return nil
}
