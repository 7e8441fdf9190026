package bench

import (
	"context"
	"errors"
	"net/netip"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/pattern"
)

// The tags of a peering's messages.
const (
	dataTag = iota + 1
	markerTag
	keyTag
)

// usualDepth is the depth of a default queue, which only a wider window changes.
const usualDepth = 256

// peerLoops is an operation on a peer of the package darter.
type peerLoops struct {
	latency, rate [2]loop[*peering] // by role
	payload       payload
	rights        darter.Rights // what each side grants the other, if anything
	arrangement   arrangement   // if it has one, the calls are patterned and the payload is a flow
}

// A peering is an endpoint on the package darter: one peer, and for a rate one queue.
type peering struct {
	nodeSide
	loops *peerLoops

	listener *darter.Listener
	peer     *darter.Peer
	remote   darter.Location // what the peer has granted

	from, into *pattern.Pattern // of every source and every destination, in a patterned case

	queue       *darter.Queue
	completions []darter.Completion
}

func (v *peerLoops) open(c Case, r role, t token) (endpoint, error) {
	p, err := newPeering(v, c, r, t)
	if err != nil {
		return nil, err
	}
	return p, nil
}

func newPeering(v *peerLoops, c Case, r role, t token) (*peering, error) {
	p := &peering{loops: v}
	p.side = side{Case: c, role: r, token: t, payload: v.payload}
	extent, err := p.arrange()
	if err != nil {
		return nil, err
	}
	if err := p.open(extent); err != nil {
		return nil, err
	}
	if c.Mode == Rate {
		queue, err := p.node.NewQueue(darter.QueueOptions{Depth: max(usualDepth, c.Window)})
		if err != nil {
			return nil, errors.Join(err, p.close())
		}
		p.queue, p.completions = queue, make([]darter.Completion, c.Window)
	}
	return p, nil
}

// arrange compiles the patterns if there are any, and returns the size of a buffer.
func (p *peering) arrange() (extent int, err error) {
	if p.loops.arrangement == adjacent {
		return p.Size, nil
	}
	source, destination := p.loops.arrangement.place(p.Case)
	p.payload = &blockFlow{p.payload.(flow), source, destination}
	if p.from, err = source.compile(); err == nil {
		p.into, err = destination.compile()
	}
	return source.extent(), err
}

// orInBlocks returns an opener that takes other for a payload of several blocks.
func (v *peerLoops) orInBlocks(other *peerLoops) func(Case, role, token) (endpoint, error) {
	return func(c Case, r role, t token) (endpoint, error) {
		if c.Blocks > 1 {
			return other.open(c, r, t)
		}
		return v.open(c, r, t)
	}
}

func (p *peering) listen(wanted netip.Addr) (netip.AddrPort, error) {
	local, err := p.node.ListenAddress(wanted)
	if err == nil {
		p.listener, err = p.node.Listen(netip.AddrPortFrom(local, 0).String())
	}
	if err != nil {
		return netip.AddrPort{}, err
	}
	return p.listener.Addr(), nil
}

func (p *peering) accept(ctx context.Context) (err error) {
	if p.peer, err = p.listener.Accept(ctx); err != nil {
		return err
	}
	return errors.Join(p.exchangeKeys(ctx), p.listener.Close())
}

func (p *peering) connect(ctx context.Context, peer netip.AddrPort) (err error) {
	if p.peer, err = p.node.Dial(ctx, peer.String()); err != nil {
		return err
	}
	return p.exchangeKeys(ctx)
}

func (p *peering) exchangeKeys(ctx context.Context) error {
	if p.loops.rights == 0 {
		return nil
	}
	grant, err := p.grant()
	if err != nil {
		return err
	}
	wire, err := grant.Key().MarshalBinary()
	if err != nil {
		return err
	}
	if err := p.peer.Send(ctx, keyTag, wire); err != nil {
		return err
	}
	m, err := p.peer.Recv(ctx, keyTag, wire)
	if err != nil {
		return err
	}
	var key darter.Key
	if err := key.UnmarshalBinary(wire[:m.Len]); err != nil {
		return err
	}
	p.remote = key.At(0)
	return nil
}

// grant lends the source for reading, or else the destination. It is the only
// slice of the heap that gets registered.
func (p *peering) grant() (_ *darter.Grant, err error) {
	region, buf := p.destinationRegion, p.destination
	if p.loops.rights == darter.Read {
		region, buf = p.sourceRegion, p.source
	}
	if region == nil {
		if region, err = p.node.Register(buf); err != nil {
			return nil, err
		}
	}
	return region.Grant(0, len(buf), p.loops.rights)
}

func (p *peering) run(ctx context.Context, r round) (tally, error) {
	play := p.loops.rate[p.role]
	if p.Mode == Latency {
		play = p.loops.latency[p.role]
	}
	// A call that never has to wait needn't look at ctx.
	defer context.AfterFunc(ctx, func() { _ = p.peer.Close() })()

	// Neither side starts until the other has prepared its memory.
	if err := p.meet(ctx); err != nil {
		return tally{}, err
	}
	return play(ctx, p, r)
}

// meet returns once the other side has called it too. The responder answers the
// initiator's message, so at the initiator it takes a whole round trip.
func (p *peering) meet(ctx context.Context) error {
	if p.role == initiator {
		if err := p.peer.Send(ctx, markerTag, nil); err != nil {
			return err
		}
	}
	if _, err := p.peer.Recv(ctx, markerTag, nil); err != nil || p.role == initiator {
		return err
	}
	return p.peer.Send(ctx, markerTag, nil)
}

// lend is the loop of a target, which only waits for the closing message.
func lend(ctx context.Context, p *peering, _ round) (tally, error) {
	return tally{passive: true}, p.meet(ctx)
}
