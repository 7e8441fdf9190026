package darter

import (
	"math/rand/v2"
	"time"

	"github.com/darter-rdma/darter/internal/msg/promote"
)

// Move proposes the other channel for a peer that began on the shared transport, whatever its heat and
// the budget.
func (p *Peer) Move() { p.propose(func() bool { return !p.shared() }) }

// Promote is Move for a peer that is on the shared transport, and otherwise does nothing.
func (p *Peer) Promote() { p.propose(func() bool { return false }) }

func (p *Peer) propose(dedicated func() bool) {
	h := p.roaming.hub
	h.reviewing.Lock()
	defer h.reviewing.Unlock()
	if !p.node.closed() {
		p.obey(promote.Propose, dedicated())
	}
}

// KeepMoving has the node move its peers back and forth until it is closed, with pauses of up to most.
func (n *Node) KeepMoving(most time.Duration) {
	go func() {
		for ; !n.closed(); time.Sleep(rand.N(most)) {
			for _, p := range members(n, n.peers) {
				if p.roaming != nil {
					p.Move()
				}
			}
		}
	}()
}
