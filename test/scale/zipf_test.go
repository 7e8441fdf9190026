//go:build linux

package scale

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

var (
	halfLife  = flag.Duration("half-life", 200*time.Millisecond, "the hub's Sharing.HalfLife")
	zipfPhase = flag.Duration("phase", 0, "how `long` each hot set lasts at least")
)

// A tally is the messages that the hub has sent and received: by peer, and over dedicated connections.
type tally struct {
	byPeer    []uint64
	dedicated uint64
}

func (h *hub) tally() (t tally) {
	for _, p := range h.peers {
		s := p.Stats()
		t.byPeer = append(t.byPeer, s.MessagesSent+s.MessagesReceived)
		t.dedicated += s.MessagesSent + s.MessagesReceived - s.SharedOperations
	}
	return t
}

// share compares what went over dedicated connections since an earlier tally with the best fixed choice.
func (t tally) share(earlier tally, budget int) float64 {
	counts := slices.Clone(t.byPeer)
	for i := range counts {
		counts[i] -= earlier.byPeer[i]
	}
	slices.Sort(counts)
	var best uint64
	for _, n := range counts[len(counts)-budget:] {
		best += n
	}
	return float64(t.dedicated-earlier.dedicated) / float64(best)
}

func TestHotPeersGetTheConnections(t *testing.T) {
	const peers, budget, exponent, goal, batch = 1000, 32, 1.2, 0.9, 10_000
	if rig.UnderRaceDetector() {
		t.Skip("lacks speed: under the race detector, too few peers would count as busy")
	}
	crowd := declareCrowd(t)
	h := newHub(t, darter.Sharing{Budget: budget, HalfLife: *halfLife}, peers)
	h.hire(crowd)
	h.gather(peers, false)
	random := rand.New(rand.NewPCG(1, 2))
	zipf := rand.NewZipf(random, exponent, 1, peers-1)

	for phase := range 3 {
		ranking, first, start := random.Perm(peers), h.tally(), time.Now()
		last, share, reached := first, 0.0, time.Duration(0)
		for reached == 0 || time.Since(start) < *zipfPhase {
			h.exchange(batch, func() *darter.Peer { return h.peers[ranking[zipf.Uint64()]] })
			now := h.tally()
			if share, last = now.share(last, budget), now; share >= goal && reached == 0 {
				reached = time.Since(start)
			}
			if stats := h.node.PeerCounts(); stats.Promoted > budget || reached == 0 && time.Since(start) > timeout {
				t.Fatalf("in phase %d the share is %.2f, and the hub has %+v", phase, share, stats)
			}
		}
		t.Logf("phase %d: %.2f of the best choice after %v, %.2f at the end, and %.2f over all %v; %+v",
			phase, goal, reached.Round(time.Millisecond), share, last.share(first, budget), time.Since(start).Round(time.Millisecond), h.node.Stats())
	}
	rig.Eventually(t, "idle peers give their connections back", func() bool { return h.node.PeerCounts().Promoted == 0 })
}
