package rc

import (
	"slices"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/sim"
	"github.com/darter-rdma/darter/internal/wire/ib"
)

// A crowd is many connections whose payloads meet in one queue.
type crowd struct {
	*sim.World
	t      *testing.T
	narrow *sim.Link
	pairs  []*pair
}

// socket stands for a stock receive buffer, and a reader that takes a packet every microsecond.
var socket = sim.Conditions{Bandwidth: 1e9, Queue: 92, Delay: 5 * µs}

func newCrowd(t *testing.T, config Config, narrow sim.Conditions, o ib.Opcode, size, share int) *crowd {
	w := sim.New(1)
	c := &crowd{World: w, t: t, narrow: w.NewLink(narrow)}
	for range size {
		forth, back, length := c.narrow, w.NewLink(sim.Conditions{Delay: 5 * µs, Jitter: 2 * µs}), 64<<10
		if o == ib.ReadRequest {
			forth, back, length = back, forth, max(min(share, firstWindow)/4, 1)*config.MTU
		}
		config.SendPSN = w.Uint32() & ib.NumberMask
		p := connect(t, w, config, forth, back)
		p.a.Share, p.b.Share = share, share
		p.a.stream(message(o, length), 16, 1<<30)
		c.pairs = append(c.pairs, p)
	}
	return c
}

// measure returns the share of packets that overflow, how much of the bandwidth carries new payload,
// and the ratio of the slowest connection to the fastest.
func (c *crowd) measure(span time.Duration) (loss, use, fairness float64) {
	before, moved := c.narrow.Counters, make([]float64, len(c.pairs))
	for i, p := range c.pairs {
		moved[i] = -float64(p.a.Progress())
	}
	c.Run(span)
	for i, p := range c.pairs {
		if moved[i] += float64(p.a.Progress()); p.failed() {
			c.t.Fatal(p.a.reason, p.b.reason)
		}
		use += moved[i] * float64(p.a.config.MTU) / c.narrow.Bandwidth / span.Seconds()
	}
	return float64(c.narrow.Overflowed-before.Overflowed) / float64(c.narrow.Sent-before.Sent), use, slices.Min(moved) / slices.Max(moved)
}

func (c *crowd) expect(name string, span time.Duration, mostLoss, leastUse, leastFairness float64) {
	c.t.Helper()
	c.Run(10 * ms)
	first := c.narrow.Overflowed
	loss, use, fairness := c.measure(span)
	c.t.Logf("%d %s: %d lost at the start, then %.2f%%; %.0f%% of the bandwidth; the slowest gets %.2f of the fastest",
		len(c.pairs), name, first, 100*loss, 100*use, fairness)
	if loss > mostLoss || use < leastUse || fairness < leastFairness {
		c.t.Error("that falls short")
	}
}

func TestSharesKeepAQueueFromOverflowing(t *testing.T) {
	for _, size := range []int{1, 16, 64} {
		newCrowd(t, usual(true), socket, ib.WriteOnly, size, socket.Queue/size).expect("writers", 5*ms, 0, 0.95, 0.9)
		for _, extended := range []bool{false, true} {
			newCrowd(t, usual(extended), socket, ib.ReadRequest, size, socket.Queue/size).expect("readers", 5*ms, 0, 0.95, 0.9)
		}
	}
}

// Another stack grants no shares.
func TestLossAloneKeepsAQueueUseful(t *testing.T) {
	for _, size := range []int{1, 16} {
		newCrowd(t, usual(false), socket, ib.WriteOnly, size, maxWindow).expect("writers", 20*ms, 0.1, 0.75, 0.3)
	}
	// The least windows of so many overflow the queue, and timers decide who gets a turn, which is
	// fair only over the better part of a second.
	newCrowd(t, usual(false), socket, ib.WriteOnly, 64, maxWindow).expect("writers", 20*ms, 0.3, 0.6, 0)
}

func TestMarksKeepAQueueFromOverflowing(t *testing.T) {
	marking := socket
	marking.Mark = 30
	bothModes(t, func(t *testing.T, config Config) {
		for _, size := range []int{1, 16} {
			newCrowd(t, config, marking, ib.WriteOnly, size, maxWindow).expect("writers", 5*ms, 0, 0.95, 0.5)
			newCrowd(t, config, marking, ib.ReadRequest, size, maxWindow).expect("readers", 5*ms, 0, 0.95, 0.5)
		}
	})
}
