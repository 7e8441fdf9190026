package rc

import (
	"fmt"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/sim"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

// nearby has a round trip of 50 µs, with the microsecond that each node takes.
var nearby = sim.Conditions{Delay: 24 * µs, Bandwidth: 1e10}

// A workload is a number of like messages outstanding.
type workload struct {
	opcode        ib.Opcode
	length, depth int
}

var workloads = []workload{
	{ib.SendOnly, 8, 1}, {ib.SendOnly, 8, 64}, {ib.WriteOnly, 64 << 10, 1}, {ib.WriteOnly, 64 << 10, 8},
	{ib.ReadRequest, 8, 1}, {ib.ReadRequest, 4 << 10, 16}, {ib.FetchAdd, 8, 16},
}

func (l workload) String() string { return fmt.Sprintf("%d of %v, %d B", l.depth, l.opcode, l.length) }

// run returns how long some rounds of it take.
func (l workload) run(p *pair, rounds int) time.Duration {
	p.a.t.Helper()
	p.a.stream(message(l.opcode, l.length), l.depth, rounds*l.depth)
	goal, start := len(p.a.jobs)+(rounds-1)*l.depth, p.Now()
	p.RunUntil(time.Minute, func() bool { return len(p.a.jobs) == goal || p.failed() })
	p.finish(time.Minute)
	return p.Now() - start
}

// loseTail returns the time from the loss of the last packets of a round to the end of that.
func (l workload) loseTail(p *pair, packets int) time.Duration {
	var lostAt time.Duration
	m := message(l.opcode, l.length)
	each := p.a.packets(l.length)
	if m.fetches() {
		packets *= int(each)
	}
	from, seen := p.a.tail+sequence(max(l.depth*int(each)-packets, 0)), map[sequence]bool{}
	p.forth.Drop = func(packet sim.Packet) bool {
		at := from.near(decode(p.a.t, packet.Bytes).PSN)
		lose := at >= from && !seen[at]
		if seen[at] = true; lose && lostAt == 0 {
			lostAt = p.Now()
		}
		return lose
	}
	l.run(p, 1)
	if p.forth.Drop = nil; lostAt == 0 {
		p.a.t.Fatal("nothing was lost")
	}
	return p.Now() - lostAt
}

// One configuration has to suit both a short round trip and a sudden long one.
func TestAdaptiveTimeout(t *testing.T) {
	bothModes(t, func(t *testing.T, config Config) {
		for _, l := range workloads {
			var worst, sum time.Duration
			var losses int
			var needless float64
			sim.Seeds(t, 2, func(w *sim.World) {
				p := newPair(t, w, config, nearby)
				l.run(p, 1) // all that the connection gets to learn from
				for _, packets := range []int{1, 1, 3, 8} {
					took := l.loseTail(p, packets)
					worst, sum, losses = max(worst, took), sum+took, losses+1
					l.run(p, 1+w.IntN(10))
					w.Run(sim.Pick(w, 0, w.UpTo(ms)))
				}

				p.a.stream(message(l.opcode, l.length), l.depth, 1<<30)
				w.Run(ms + w.UpTo(ms))
				p.forth.Delay, p.back.Delay = 2499*µs, 2499*µs
				sent, again := p.forth.Sent, p.a.Counters.Retransmitted
				w.Run(time.Second) // nothing is lost, so every retransmission is needless
				needless = max(needless, float64(p.a.Counters.Retransmitted-again)/float64(p.forth.Sent-sent))
				p.a.more = nil
				p.finish(time.Second)
			})
			t.Logf("%v: tail loss takes %v on average and %v at worst, %.0f times sooner; %.2f%% needless in the second after the jump",
				l, sum/time.Duration(losses), worst, float64(67*ms)/float64(worst), 100*needless)
			if worst > 67*ms/20 || needless >= 0.05 {
				t.Error("that falls short")
			}
		}
	})
}

func TestFixedTimeoutWaitsItsTime(t *testing.T) {
	bothModes(t, func(t *testing.T, config Config) {
		config.Fixed = true
		p, l := newPair(t, sim.New(1), config, nearby), workloads[0]
		for range 3 {
			l.run(p, 100)
			took := l.loseTail(p, 1)
			if took < customary || took > customary+ms || p.a.Period() != customary {
				t.Errorf("recovered in %v, and the period is %v", took, p.a.Period())
			}
			p.Run(p.UpTo(3 * customary))
		}
	})
}

func TestDeadPeerGetsItsTime(t *testing.T) {
	bothModes(t, func(t *testing.T, config Config) {
		const allowed = 8 * customary
		for _, config.Fixed = range []bool{false, true} {
			for _, rounds := range []int{1, 500} {
				p, l := newPair(t, sim.New(1), config, nearby), workloads[0]
				l.run(p, rounds)
				sim.Partition(allowed-2*customary, p.forth, p.back)
				l.run(p, 1)

				l.run(p, rounds)
				period, start := p.a.Period(), p.Now()
				sim.Partition(time.Hour, p.forth, p.back)
				p.a.post(message(ib.SendOnly, 8))
				p.RunUntil(time.Minute, p.failed)
				took := p.Now() - start
				if t.Logf("from a period of %v: %v", period, took); took < allowed || took > allowed+2*customary || p.a.status != verbs.StatusRetryExceeded {
					t.Errorf("the end was %v: %q", p.a.status, p.a.reason)
				}
			}
		}
	})
}

// The short packets get through, and each has the gap reported again.
func TestPathThatLosesLongPacketsEndsTheConnection(t *testing.T) {
	bothModes(t, func(t *testing.T, config Config) {
		for _, o := range []ib.Opcode{ib.SendOnly, ib.ReadRequest} {
			p := newPair(t, sim.New(1), config, sim.Conditions{Delay: 200 * µs})
			workloads[0].run(p, 3)
			p.forth.Drop = func(p sim.Packet) bool { return len(p.Bytes) > 1000 }
			p.back.Drop = p.forth.Drop
			p.a.post(message(o, 2100))
			if p.RunUntil(2*time.Second, p.failed); p.a.status != verbs.StatusRetryExceeded || p.forth.Sent > 200 {
				t.Errorf("%v: after %d packets the end is %q", o, p.forth.Sent, p.a.reason)
			}
		}
	})
}

func TestBadNetworksCostInProportion(t *testing.T) {
	bothModes(t, func(t *testing.T, config Config) {
		config.Retries = 0
		for _, c := range []struct {
			name                     string
			loss, reorder, duplicate float64
			each                     time.Duration // the most for a packet of payload
		}{
			{"no fault", 0, 0, 0, 55 * µs},
			{"1% loss", 0.01, 0, 0, 70 * µs},
			{"10% loss", 0.1, 0, 0, 300 * µs},
			{"20% loss", 0.2, 0, 0, 5 * ms},
			{"5% reordered", 0, 0.05, 0, 70 * µs},
			{"5% duplicated", 0, 0, 0.05, 55 * µs},
		} {
			figures := c.name + ":"
			for _, l := range workloads {
				conditions := nearby
				conditions.Loss, conditions.Reorder, conditions.Duplicate, conditions.Lag = c.loss, c.reorder, c.duplicate, 20*µs
				p := newPair(t, sim.New(1), config, conditions)
				round := l.depth * int(p.a.packets(l.length))
				packets := 3000 / round * round
				each := l.run(p, packets/round) / time.Duration(packets)
				cost := float64(max(p.forth.Sent, p.back.Sent)) / float64(packets)
				if figures += fmt.Sprintf("  %8v x%.2f", each.Round(µs/10), cost); each > c.each || cost > 4 {
					t.Errorf("%s, %v: a packet takes %v and %.2f tries", c.name, l, each, cost)
				}
			}
			t.Log(figures)
		}
	})
}
