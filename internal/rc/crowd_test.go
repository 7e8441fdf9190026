package rc

import (
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/sim"
)

func TestCrowdCountsThePeersOfTwoTerms(t *testing.T) {
	var crowd Crowd
	var peers [10]Term
	if crowd.Size() != 1 || crowd.Counted(sim.Start, 0) {
		t.Fatalf("an empty crowd has %d, or has counted a new peer", crowd.Size())
	}
	for _, step := range []struct {
		at           time.Duration
		active, want int
	}{
		{0, 5, 5}, {GrantTerm / 2, 5, 5}, {GrantTerm - 1, 10, 10},
		{GrantTerm, 3, 10}, {2 * GrantTerm, 2, 3}, {4 * GrantTerm, 1, 1},
	} {
		now := sim.Start + step.at
		for i := range step.active {
			if crowd.Count(now, &peers[i]); !crowd.Counted(now, peers[i]) || crowd.Counted(now+GrantTerm, peers[i]) {
				t.Fatalf("at %v a peer isn't counted for just one term", step.at)
			}
		}
		if crowd.Size() != step.want {
			t.Errorf("at %v the size is %d, want %d", step.at, crowd.Size(), step.want)
		}
	}
}
