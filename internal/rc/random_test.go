package rc

import (
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/sim"
	"github.com/darter-rdma/darter/internal/wire/ib"
)

func randomConfig(w *sim.World) Config {
	psn := func() uint32 {
		return sim.Pick(w, w.Uint32(), -w.Uint32N(300), -w.Uint32N(3), 1<<23-w.Uint32N(300)) & ib.NumberMask
	}
	config := Config{
		MTU: ib.MinMTU << w.IntN(5), SendPSN: psn(), ReceivePSN: psn(), PeerReads: sim.Pick(w, 1, 2, 16, 128),
		Extended: w.Chance(0.5), Timeout: sim.Pick(w, 100*µs, 4*ms, customary),
	}
	if config.Fixed = w.Chance(0.15); config.Fixed {
		config.Timeout = sim.Pick(w, 500*µs, 4*ms)
	}
	return config
}

func randomConditions(w *sim.World) sim.Conditions {
	delay := sim.Pick(w, 2*µs, 25*µs, 25*µs, 500*µs)
	return sim.Conditions{
		Bandwidth: sim.Pick(w, 0, 1e8, 1e10), Queue: sim.Pick(w, 0, 8, 100), Mark: sim.Pick(w, 0, 0, 4, 30),
		Delay: delay, Jitter: sim.Pick(w, 0, delay),
		Loss: sim.Pick(w, 0, 0.01, 0.2*w.Float64(), 0.2), Burst: sim.Pick(w, 1, 1, 5),
		Reorder: sim.Pick(w, 0, 0, 0.01, 0.2), Duplicate: sim.Pick(w, 0, 0, 0.01, 0.2), Lag: sim.Pick(w, delay, 10*delay, 20*ms),
	}
}

func randomOpcodes(w *sim.World, extended bool) []ib.Opcode {
	all := []ib.Opcode{
		ib.SendOnly, ib.SendOnlyImmediate, ib.SendOnlyInvalidate, ib.WriteOnly, ib.WriteOnlyImmediate,
		ib.ReadRequest, ib.ReadRequest, ib.FetchAdd, ib.CompareSwap,
	}
	if extended {
		all = append(all, ib.PatternWrite, ib.PatternRead)
	}
	w.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all[:sim.Pick(w, 1, 3, len(all), len(all))]
}

func (n *node) postRandom(o ib.Opcode) {
	w, mtu := n.world, n.config.MTU
	length := sim.Pick(w, 0, w.IntN(64), w.IntN(mtu), mtu*(1+w.IntN(3))+w.IntN(3)-1, w.IntN(8*mtu), w.IntN(sim.Pick(w, 2, 2, 60)*mtu))
	if o == ib.PatternWrite {
		length = min(length, mtu)
	}
	n.post(Message[*job]{
		Opcode: o, Length: length, Addr: w.Uint64N(1 << 20), Solicited: o.Sends() && w.Chance(0.3), Urgent: w.Chance(0.3),
		Operand: w.Uint64(), Compare: sim.Pick(w, n.model, 1),
	})
}

// harass gives a node work and trouble, all of which begins within span.
func (n *node) harass(span time.Duration) {
	w := n.world
	n.burst, n.pace = sim.Pick(w, 1, 4, 64, 1000), sim.Pick(w, µs, µs, 20*µs)
	opcodes := randomOpcodes(w, n.config.Extended)
	for range w.IntN(8) {
		w.After(w.UpTo(span), func() {
			for range sim.Pick(w, 1, 3, 10, 40) {
				n.postRandom(sim.Pick(w, opcodes...))
			}
		})
	}
	for range w.IntN(4) {
		w.After(w.UpTo(span), func() { n.Share = sim.Pick(w, 0, 1, 3, 20, 1000) })
	}
	for range w.IntN(3) {
		w.After(w.UpTo(span), func() {
			n.refuse = Later
			w.After(w.UpTo(5*ms), func() { n.refuse = nil; n.wake() })
		})
	}
	if w.Chance(0.3) {
		n.receives = 0
		n.trickleReceives(sim.Pick(w, 50*µs, 2*ms, 30*ms))
	}
}

func (n *node) trickleReceives(every time.Duration) {
	n.world.After(n.world.UpTo(every), func() {
		if n.receives == 0 {
			n.receives = 1 + n.world.IntN(8)
			n.Ready()
			n.wake()
		}
		n.trickleReceives(every)
	})
}

// The hosts check that everything happens once, in order, and with the right bytes.
func TestRandomNetworks(t *testing.T) {
	var seeds, messages, packets, lost int
	var total, longest time.Duration
	sim.Seeds(t, 300, func(w *sim.World) {
		config, forth := randomConfig(w), randomConditions(w)
		back := sim.Pick(w, forth, randomConditions(w))
		defer func() {
			if t.Failed() {
				t.Logf("%+v\nforth %+v\nback %+v", config, forth, back)
			}
		}()
		p, span := connect(t, w, config, w.NewLink(forth), w.NewLink(back)), sim.Pick(w, 100*µs, 5*ms, 50*ms)
		p.a.harass(span)
		p.b.harass(span)
		for range w.IntN(3) {
			cut := sim.Pick(w, []*sim.Link{p.forth}, []*sim.Link{p.back}, []*sim.Link{p.forth, p.back})
			w.After(w.UpTo(span), func() { sim.Partition(w.UpTo(sim.Pick(w, ms, 100*ms)), cut...) })
		}
		w.Run(span)
		took := span + p.finish(time.Minute)

		// What is still on its way must change nothing, and then there must be silence.
		w.Run(200 * ms)
		sent := p.forth.Sent + p.back.Sent
		w.Run(20 * ms)
		for _, n := range []*node{p.a, p.b} {
			if n.reason != "" || n.word != n.peer.model || n.Pending() || n.Deadline() != 0 || n.Midway() || n.Expected() != n.peer.tail.psn() {
				t.Errorf("at the end: %q, %+v", n.reason, n.Conn)
			}
		}
		if more := p.forth.Sent + p.back.Sent - sent; more > 0 {
			t.Errorf("%d packets were sent long after the end", more)
		}
		seeds, messages, packets, lost = seeds+1, messages+p.a.done+p.b.done, packets+sent, lost+p.forth.Lost+p.back.Lost
		total, longest = total+took, max(longest, took)
	})
	t.Logf("%d seeds: %d messages in %d packets, of which %d were lost; %v a seed on average, and at most %v",
		seeds, messages, packets, lost, total/time.Duration(max(seeds, 1)), longest)
}
