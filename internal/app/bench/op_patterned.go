package bench

import (
	"context"
	"errors"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/pattern"
)

// This file has the patterned forms of put, get and tag. They have loops of their
// own, so that the plain ones pay for no choice.

var (
	stridedLoops = patternedPutLoops(spaced)
	indexedLoops = patternedPutLoops(shuffled)

	stridedGetLoops = &peerLoops{
		latency:     [2]loop[*peering]{initiator: patternedGetLatency, responder: lend},
		rate:        [2]loop[*peering]{initiator: getRate(postPatternedGets), responder: lend},
		payload:     pulled,
		rights:      darter.Read,
		arrangement: spaced,
	}
	stridedTagLoops = &peerLoops{
		latency:     [2]loop[*peering]{initiator: patternedTagPing, responder: patternedTagPong},
		rate:        [2]loop[*peering]{initiator: tagRate(postPatternedSends), responder: tagSink(postPatternedReceives)},
		payload:     pushed,
		arrangement: spaced,
	}
)

func patternedPutLoops(a arrangement) *peerLoops {
	return &peerLoops{
		latency:     [2]loop[*peering]{initiator: patternedPutPing, responder: patternedPutPong},
		rate:        [2]loop[*peering]{initiator: putRate(postPatternedPuts), responder: lend},
		payload:     pushed,
		rights:      darter.Write,
		arrangement: a,
	}
}

func patternedPutPing(ctx context.Context, p *peering, r round) (tally, error) {
	var count uint64
	clock := p.startWatch(r)
	for more := true; more; count++ {
		if err := p.peer.PutNotifyPattern(ctx, p.remote, p.into, p.source, p.from, dataTag); err != nil {
			return tally{}, err
		}
		if _, err := p.peer.Recv(ctx, dataTag, nil); err != nil {
			return tally{}, err
		}
		more = clock.lap()
	}
	return clock.stop(count), p.peer.Send(ctx, dataTag, []byte{0})
}

func patternedPutPong(ctx context.Context, p *peering, _ round) (tally, error) {
	closing := []byte{0}
	for count := uint64(0); ; count++ {
		if m, err := p.peer.Recv(ctx, dataTag, closing); err != nil || m.Len > 0 {
			return tally{count: count}, err
		}
		if err := p.peer.PutNotifyPattern(ctx, p.remote, p.into, p.source, p.from, dataTag); err != nil {
			return tally{}, err
		}
	}
}

func postPatternedPuts(p *peering, _ round, first, end uint64) error {
	for id := first; id < end; id++ {
		if err := p.queue.PutPattern(id, p.peer, p.remote, p.into, p.source, p.from); err != nil {
			return err
		}
	}
	return nil
}

func patternedGetLatency(ctx context.Context, p *peering, r round) (tally, error) {
	var count uint64
	clock := p.startWatch(r)
	for more := true; more; count++ {
		if err := p.peer.GetPattern(ctx, p.destination, p.into, p.remote, p.from); err != nil {
			return tally{}, err
		}
		more = clock.lap()
	}
	return clock.stop(count), p.meet(ctx)
}

func postPatternedGets(p *peering, _ round, first, end uint64) error {
	for id := first; id < end; id++ {
		if err := p.queue.GetPattern(id, p.peer, p.destination, p.into, p.remote, p.from); err != nil {
			return err
		}
	}
	return nil
}

// refusedAsEmpty reports whether a patterned receive has met the message that ends a round.
func refusedAsEmpty(m darter.Message, err error) bool {
	return m.Len == 0 && errors.Is(err, pattern.ErrSize)
}

func patternedTagPing(ctx context.Context, p *peering, r round) (tally, error) {
	var count uint64
	clock := p.startWatch(r)
	for more := true; more; count++ {
		if err := p.peer.SendPattern(ctx, dataTag, p.source, p.from); err != nil {
			return tally{}, err
		}
		if _, err := p.peer.RecvPattern(ctx, dataTag, p.destination, p.into); err != nil {
			return tally{}, err
		}
		more = clock.lap()
	}
	return clock.stop(count), p.peer.Send(ctx, dataTag, nil)
}

func patternedTagPong(ctx context.Context, p *peering, _ round) (tally, error) {
	for count := uint64(0); ; count++ {
		switch m, err := p.peer.RecvPattern(ctx, dataTag, p.destination, p.into); {
		case refusedAsEmpty(m, err):
			return tally{count: count}, nil
		case err != nil:
			return tally{}, err
		}
		if err := p.peer.SendPattern(ctx, dataTag, p.source, p.from); err != nil {
			return tally{}, err
		}
	}
}

func postPatternedSends(p *peering, _ round, first, end uint64) error {
	for id := first; id < end; id++ {
		if err := p.queue.SendPattern(id, p.peer, dataTag, p.source, p.from); err != nil {
			return err
		}
	}
	return nil
}

func postPatternedReceives(p *peering, n int) error {
	for range n {
		if err := p.queue.RecvPattern(0, darter.Match{Peer: p.peer, Tag: dataTag}, p.destination, p.into); err != nil {
			return err
		}
	}
	return nil
}
