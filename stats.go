package darter

import (
	"maps"
	"slices"

	"github.com/darter-rdma/darter/internal/soft/progress"
)

// Stats holds the counters of one end of a connection, or their sums over a node. It is a plain value.
type Stats struct {
	// MessagesSent and BytesSent count the messages that have been started, or the bytes
	// written to a stream.
	MessagesSent, BytesSent uint64
	// MessagesReceived and BytesReceived count what receives or reads have taken.
	MessagesReceived, BytesReceived uint64
	// Rendezvous counts the messages sent whose bytes waited here for their receive.
	Rendezvous uint64
	// Unexpected counts the messages that came before their receive.
	Unexpected uint64
	// Stalls counts the times that this end ran out of room at the peer.
	Stalls uint64
	// Puts, BytesPut, Gets, BytesGot and Atomics count this end's accesses to the peer's memory.
	Puts, BytesPut, Gets, BytesGot, Atomics uint64

	// SharedOperations is how many of the messages and accesses above were counted while the peer
	// was on the shared transport. It and the fields below are zero without [Sharing].
	SharedOperations uint64
	// Promotions and Demotions count the moves to a dedicated connection, and back.
	Promotions, Demotions uint64
	// DeclinedPromotions counts those that this end wanted, but that the other had no room for, or
	// that found no way to connect.
	DeclinedPromotions uint64
	// Rate is the recent messages and accesses per second, of both ends. Every 16 KiB count as one more.
	Rate float64
}

// Stats returns this end's counters.
func (p *Peer) Stats() Stats {
	p.peek()
	defer p.link.Unlock()
	stats := p.stats
	if r := p.roaming; r != nil {
		if stats.Rate = r.hub.policy.Rate(&r.account, progress.Now()); p.shared() {
			stats.SharedOperations += stats.operations() - r.atSwap
		}
	}
	return stats
}

// Stats returns the sum of the counters of all peers and streams that the node has ever had, so none
// of them falls. Rate is of those that it has now. It visits each, and briefly holds up its transfers.
func (n *Node) Stats() Stats {
	n.mu.Lock()
	totals, peers := n.departed, slices.Collect(maps.Keys(n.peers))
	n.mu.Unlock()
	for _, p := range peers {
		totals.add(p.Stats())
	}
	return totals
}

// dismiss forgets a closed peer, but for its counters.
func (n *Node) dismiss(p *Peer) {
	last := p.Stats()
	last.Rate = 0
	n.mu.Lock()
	defer n.mu.Unlock()
	n.departed.add(last)
	delete(n.peers, p)
	delete(n.settled, p)
}

func (s *Stats) add(other Stats) {
	s.MessagesSent += other.MessagesSent
	s.BytesSent += other.BytesSent
	s.MessagesReceived += other.MessagesReceived
	s.BytesReceived += other.BytesReceived
	s.Rendezvous += other.Rendezvous
	s.Unexpected += other.Unexpected
	s.Stalls += other.Stalls
	s.Puts += other.Puts
	s.BytesPut += other.BytesPut
	s.Gets += other.Gets
	s.BytesGot += other.BytesGot
	s.Atomics += other.Atomics
	s.SharedOperations += other.SharedOperations
	s.Promotions += other.Promotions
	s.Demotions += other.Demotions
	s.DeclinedPromotions += other.DeclinedPromotions
	s.Rate += other.Rate
}

// PeerCounts says how many peers a node has now. It is a plain value.
type PeerCounts struct {
	// Open counts the peers and streams that haven't been closed, as [Options.MaxPeers] does.
	Open int
	// Shared counts the peers that are on the shared transport, and Promoted those that have left it for
	// a dedicated connection. Neither counts a peer whose connection has ended.
	Shared, Promoted int
}

// PeerCounts returns the counts, each as of a moment of its own. It visits no peer.
func (n *Node) PeerCounts() (counts PeerCounts) {
	n.mu.Lock()
	counts.Open = len(n.peers)
	n.mu.Unlock()
	if h := n.hub.Load(); h != nil {
		counts.Promoted = int(h.promoted.Load())
		counts.Shared = max(int(h.peers.Load())-counts.Promoted, 0)
	}
	return counts
}
