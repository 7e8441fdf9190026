package promote_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/msg/promote"
	"github.com/darter-rdma/darter/internal/sim"
)

// reviewed is long enough for one review, and the moves that it starts.
const reviewed = halfLife/10 + 20*ms

func TestRateFollowsTheTraffic(t *testing.T) {
	policy, now := promote.Policy{HalfLife: 2 * time.Second}, sim.Start
	var account promote.Account
	for i := range uint64(200) {
		if now += policy.Interval(); !policy.Count(&account, now, (i+1)*100) {
			t.Fatal("new operations aren't noticed")
		}
	}
	rate := policy.Rate(&account, now)
	if math.Abs(rate-500) > 25 || !policy.Hot(&account) {
		t.Errorf("the rate is %v, want 500", rate)
	}
	if later := policy.Rate(&account, now+2*policy.HalfLife); math.Abs(later-rate/4) > 1e-6 {
		t.Errorf("two half-lives later it is %v", later)
	}
	if policy.Count(&account, now+time.Hour, 200*100) || policy.Hot(&account) {
		t.Error("an idle peer is active, or stays hot")
	}
}

func TestThresholds(t *testing.T) {
	c := newCluster(t, sim.New(1), 3, 3)
	c.peers[0].operations, c.peers[1].operations, c.peers[2].operations = 7, 8, 32
	c.Run(reviewed)
	c.expect("-DD")
	// Each gives its connection back once its operations have decayed to one.
	c.Run(3*halfLife - reviewed)
	c.expect("-DD")
	c.Run(2 * reviewed)
	c.expect("--D")
	c.Run(2 * halfLife)
	c.expect("---")
	if c.placed != 0 {
		t.Errorf("%d places are still taken", c.placed)
	}
}

func TestOnlyAMuchHotterPeerTakesTheColdestsPlace(t *testing.T) {
	c := newCluster(t, sim.New(1), 3, 2)
	c.setRates(3000, 1000)
	c.Run(5 * halfLife)
	c.setRates(3000, 1000, 1600)
	c.Run(20 * halfLife)
	c.expect("DD-")
	c.setRates(3000, 1000, 2500)
	c.Run(5 * halfLife)
	if c.expect("D-D"); c.moves != 4 {
		t.Errorf("there were %d moves, want 4", c.moves)
	}
}

func TestPeerKeepsANewPlaceForAHalfLife(t *testing.T) {
	c := newCluster(t, sim.New(1), 2, 1)
	c.peers[0].operations = 100
	c.Run(reviewed)
	c.peers[1].operations = 1e6
	c.Run(halfLife - reviewed)
	c.expect("D-")
	c.Run(3 * reviewed)
	c.expect("-D")
}

func TestEqualPeersDoNotFlap(t *testing.T) {
	for name, c := range map[string]struct {
		rate             float64
		budget, byChance int
	}{"busy": {1000, 4, 0}, "light": {60, 4, 0}, "very light": {10, 4, 8}, "at the threshold": {6, 16, 0}} {
		t.Run(name, func(t *testing.T) {
			sim.Seeds(t, 5, func(w *sim.World) {
				cluster := newCluster(t, w, 16, c.budget)
				cluster.setRates(slices.Repeat([]float64{c.rate}, 16)...)
				if w.Run(100 * halfLife); cluster.moves < c.budget || cluster.moves > c.budget+c.byChance {
					t.Errorf("%d moves for %d places", cluster.moves, c.budget)
				}
			})
		})
	}
}

func TestPeersThatTakeQuickTurnsDoNotFlap(t *testing.T) {
	c := newCluster(t, sim.New(1), 2, 1)
	for turn := range 200 {
		c.setRates(float64(1-turn%2)*1000, float64(turn%2)*1000)
		c.Run(halfLife / 2)
	}
	if c.moves != 1 {
		t.Errorf("there were %d moves", c.moves)
	}
}

func TestSlowDemotionCostsNoSecondPlaceAtOnce(t *testing.T) {
	c := newCluster(t, sim.New(1), 3, 2)
	c.setRates(100, 200)
	c.Run(3 * halfLife)
	c.peers[0].exposed = true
	c.setRates(100, 200, 1e5)
	c.Run(halfLife)
	c.expect("DD-")
	// After a half-life, that place isn't counted on.
	c.Run(halfLife)
	c.expect("D-D")
}

func TestBudgetIsNeverExceeded(t *testing.T) {
	sim.Seeds(t, 30, func(w *sim.World) {
		c := newCluster(t, w, 30, sim.Pick(w, 0, 1, 5))
		for range 300 {
			p := sim.Pick(w, c.peers...)
			p.operations += sim.Pick[uint64](w, 1, 40, 1000, 1e5)
			p.refuses, p.exposed = w.Chance(0.2), w.Chance(0.1)
			if p.near.Step(&p.near); p.far.Steady() && w.Chance(0.3) {
				p.far.Propose()
			}
			p.far.Step(&p.far)
			w.Run(w.UpTo(sim.Pick(w, ms, 200*ms)))
		}
		for _, p := range c.peers {
			p.exposed = false
			p.near.Step(&p.near)
			p.far.Step(&p.far)
		}
		if w.Run(30 * halfLife); c.placed != 0 || (c.moves == 0) != (c.budget == 0) {
			t.Errorf("%d places of %d stay taken, after %d moves", c.placed, c.budget, c.moves)
		}
	})
}

func TestOneReviewStartsOnlySoManyAndTheHottestFirst(t *testing.T) {
	c := newCluster(t, sim.New(1), 200, 1000)
	for i, p := range c.peers {
		p.operations = uint64(100 + i)
	}
	if c.Run(reviewed); c.placed != 64 || slices.ContainsFunc(c.peers[200-64:], func(p *peer) bool { return !p.placed }) {
		t.Errorf("%d were started, or not the hottest", c.placed)
	}
	if c.Run(3 * reviewed); c.moves != 200 {
		t.Errorf("only %d have moved", c.moves)
	}
}

func TestInvitations(t *testing.T) {
	for name, c := range map[string]struct {
		budget         int
		rate           float64 // of the inviter, beside a holder with 100
		holderIsPinned bool
		want           string
		declined       int
	}{
		"a free place, however cold": {2, 10, false, "DD", 0},
		"no budget":                  {0, 1e5, false, "--", 1},
		"no hotter than the holder":  {1, 100, false, "D-", 1},
		"much hotter":                {1, 1e5, false, "-D", 0},
		"the place never comes free": {1, 1e5, true, "D-", 1},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := newCluster(t, sim.New(1), 2, c.budget)
			holder, inviter := cluster.peers[0], cluster.peers[1]
			cluster.setRates(100)
			cluster.Run(3 * halfLife)
			holder.exposed = c.holderIsPinned
			cluster.setRates(100, c.rate)
			inviter.far.propose()
			cluster.Run(halfLife + 2*reviewed)
			if cluster.expect(c.want); inviter.declined != c.declined || !inviter.far.Steady() {
				t.Errorf("it was declined %d times, and is %+v", inviter.declined, inviter.far.Switch)
			}
		})
	}
}

func TestPassivePolicyOnlyAgrees(t *testing.T) {
	c := newCluster(t, sim.New(1), 2, 2)
	c.policy.Passive = true
	c.setRates(1e5)
	c.peers[1].far.propose()
	c.Run(20 * halfLife)
	if c.expect("-D"); c.policy.Hot(&c.peers[0].account) {
		t.Error("it wants to review a peer that it won't promote")
	}
	c.peers[1].far.propose()
	c.Run(reviewed)
	c.expect("--")
}

func TestFailedPromotionsBackOff(t *testing.T) {
	c := newCluster(t, sim.New(1), 1, 1)
	p := c.peers[0]
	expectWaits := func(want ...int) {
		t.Helper()
		var waits []int
		for i, at := range p.proposed[1:] {
			waits = append(waits, int((at-p.proposed[i])/halfLife))
		}
		if !slices.Equal(waits, want) {
			t.Fatalf("the waits are %v half-lives, want %v", waits, want)
		}
	}
	p.refuses = true
	c.setRates(1000)
	c.Run(200 * halfLife)
	expectWaits(1, 2, 4, 8, 16, 32, 64, 64)

	p.refuses = false
	c.Run(64 * halfLife)
	c.expect("D")
	p.refuses, p.proposed = true, nil
	p.far.propose()
	c.Run(7 * halfLife) // the first try waits for two, since the peer has cut a promotion short
	expectWaits(1, 2)
}

func TestPeerThatDeclinesTakesNoPlaceFromAnother(t *testing.T) {
	c := newCluster(t, sim.New(1), 2, 1)
	c.setRates(100)
	c.Run(3 * halfLife)
	c.peers[1].refuses = true
	c.setRates(100, 1e4)
	c.Run(10 * halfLife) // in which it is believed
	moves := c.moves
	c.Run(50 * halfLife)
	if c.expect("D-"); c.moves != moves {
		t.Errorf("the holder has moved %d more times", c.moves-moves)
	}
}

func TestPromotionsThatTheOtherEndUndoesBackOff(t *testing.T) {
	c := newCluster(t, sim.New(1), 1, 1)
	p := c.peers[0]
	c.setRates(1000)
	for range 100 {
		if c.Run(halfLife); p.far.Dedicated() {
			p.far.propose()
		}
	}
	if len(p.proposed) < 3 || len(p.proposed) > 7 {
		t.Errorf("it was proposed at %v", p.proposed)
	}
}

func TestLongHalfLifeDelaysNoAnswer(t *testing.T) {
	if interval := (promote.Policy{HalfLife: time.Hour}).Interval(); interval > time.Second {
		t.Errorf("reviews are %v apart", interval)
	}
}

func TestZipfTrafficWithAMovingHotSet(t *testing.T) {
	const peers, budget, settling, measured = 1000, 32, 2 * halfLife, 4 * halfLife
	sim.Seeds(t, 5, func(w *sim.World) {
		c := newCluster(t, w, peers, budget)
		zipf, perTick := rand.NewZipf(w.Rand, 1.2, 1, peers-1), sim.Pick(w, 10, 50, 500) // with much less, fewer than 32 peers are hot
		least := map[int]float64{10: 0.87, 50: 0.9, 500: 0.9}[perTick]
		for range 3 {
			ranking, counts, dedicated := w.Perm(peers), make([]int, peers), 0
			c.traffic = func() {
				for range perTick {
					i := ranking[zipf.Uint64()]
					c.peers[i].operations++
					if counts[i]++; c.peers[i].near.Dedicated() {
						dedicated++
					}
				}
			}
			// share compares with the best fixed choice, in hindsight.
			share := func(span time.Duration) float64 {
				clear(counts)
				dedicated, c.moves = 0, 0
				w.Run(span)
				best := 0
				for _, n := range slices.Sorted(slices.Values(counts))[peers-budget:] {
					best += n
				}
				return float64(dedicated) / float64(best)
			}
			early, late := share(settling), share(measured)
			t.Logf("%d operations a second: %.1f%% while it adapts, then %.1f%% with %d moves", perTick*100, 100*early, 100*late, c.moves)
			if late < least || c.moves > 2*budget {
				t.Error("that is too little, or too many")
			}
		}
	})
}
