package job

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	"github.com/darter-rdma/darter"
)

// newBadge returns a key to a byte that means nothing. Only this node honours it, so whoever
// has it can tell whether a peer is this rank, with no message and whatever NAT lies between.
func newBadge(node *darter.Node) (darter.Key, error) {
	region, err := node.Register(make([]byte, 1))
	if err != nil {
		return darter.Key{}, err
	}
	grant, err := region.Grant(0, 1, darter.Read)
	if err != nil {
		return darter.Key{}, err
	}
	return grant.Key(), nil
}

// An expectation is the connection that a caller is about to make.
type expectation struct {
	badge darter.Key
	host  netip.Addr // that the call came from
	found chan *darter.Peer
}

// identify hands a new peer to the call that it belongs to, or else closes it.
func (p *pairs) identify(ctx context.Context, peer *darter.Peer) {
	host := peer.Route().Remote.Addr().Unmap()
	var likely, others []*expectation
	p.mu.RLock()
	for _, e := range p.expected {
		if e.host == host {
			likely = append(likely, e)
		} else {
			others = append(others, e)
		}
	}
	p.mu.RUnlock()
	for _, e := range append(likely, others...) {
		err := peer.Get(ctx, make([]byte, 1), e.badge.At(0))
		if err == nil && p.withdraw(e, peer) {
			return
		}
		if !errors.Is(err, darter.ErrKey) {
			break
		}
	}
	_ = peer.Close() // nothing has been sent on it
}

// withdraw ends an expectation with a peer or with nil, and reports whether it still stood.
func (p *pairs) withdraw(e *expectation, peer *darter.Peer) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.Index(p.expected, e)
	if i >= 0 {
		p.expected = slices.Delete(p.expected, i, i+1)
		e.found <- peer
	}
	return i >= 0
}

// forget gives an expectation up, and returns the peer that has come for it, if one has.
func (p *pairs) forget(e *expectation) *darter.Peer {
	p.withdraw(e, nil)
	return <-e.found
}
