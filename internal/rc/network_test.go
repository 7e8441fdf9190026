package rc

import (
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/sim"
	"github.com/darter-rdma/darter/internal/wire/ib"
)

// A node is a host in a simulated network. It wakes only for a packet, a post, or what Pending and
// Deadline ask for, so a connection that forgets to ask hangs.
type node struct {
	host
	world *sim.World
	alarm *sim.Alarm
	inbox []sim.Packet

	burst int           // room at each turn
	pace  time.Duration // between turns, so that packets come in batches
	// more, if not nil, is called at each turn, to add jobs.
	more func()
}

func newNode(t testing.TB, w *sim.World, config Config) *node {
	n := &node{world: w, burst: 64, pace: µs}
	n.init(t, config)
	n.alarm = w.NewAlarm(n.turn)
	return n
}

func (n *node) wake() { n.alarm.Set(n.world.Now() + n.pace) }

func (n *node) arrive(p sim.Packet) {
	n.inbox = append(n.inbox, p)
	n.wake()
}

func (n *node) post(m Message[*job]) {
	n.add(m)
	n.wake()
}

func (n *node) turn() {
	now, waiting := n.world.Now(), len(n.inbox)
	for n.room = n.burst; len(n.inbox) > 0; n.inbox = n.inbox[1:] {
		if p := decode(n.t, n.inbox[0].Bytes); !n.Receive(now, &p, n.inbox[0].Marked) {
			break
		}
	}
	if n.more != nil {
		n.more()
	}
	n.feed()
	n.Transmit(now, len(n.inbox) == waiting)
	if n.Pending() {
		n.wake()
	}
	deadline := n.Deadline()
	if deadline != 0 && deadline <= now {
		n.t.Fatalf("the deadline passed %v ago", now-deadline)
	}
	n.alarm.Set(deadline)
}

// stream keeps depth messages outstanding, until count have been posted.
func (n *node) stream(m Message[*job], depth, count int) {
	count += len(n.jobs)
	n.more = func() {
		for len(n.jobs) < min(n.done+depth, count) {
			n.add(m)
		}
	}
	n.more()
	n.wake()
}

// A pair is a connection, with a link each way.
type pair struct {
	*sim.World
	a, b        *node
	forth, back *sim.Link
}

// connect gives config to a, and its mirror image to b.
func connect(t testing.TB, w *sim.World, config Config, forth, back *sim.Link) *pair {
	a := newNode(t, w, config)
	config.SendPSN, config.ReceivePSN = config.ReceivePSN, config.SendPSN
	b := newNode(t, w, config)
	a.peer, a.path = &b.host, forth.To(b.arrive)
	b.peer, b.path = &a.host, back.To(a.arrive)
	return &pair{w, a, b, forth, back}
}

func newPair(t testing.TB, w *sim.World, config Config, c sim.Conditions) *pair {
	return connect(t, w, config, w.NewLink(c), w.NewLink(c))
}

func (p *pair) idle() bool { return p.a.done == len(p.a.jobs) && p.b.done == len(p.b.jobs) }

func (p *pair) failed() bool { return p.a.reason != "" || p.b.reason != "" }

// finish runs until all that was posted is done, and returns how long that took.
func (p *pair) finish(limit time.Duration) time.Duration {
	p.a.t.Helper()
	start := p.Now()
	if !p.RunUntil(limit, func() bool { return p.idle() || p.failed() }) || p.failed() {
		for _, n := range []*node{p.a, p.b} {
			p.a.t.Errorf("%d of %d jobs are done after %v: %q\n%+v\n%+v %+v", n.done, len(n.jobs), p.Now()-start, n.reason, n.Counters, n.timer, n.window)
		}
		p.a.t.FailNow()
	}
	return p.Now() - start
}

// usual is the configuration of every test that isn't about another.
func usual(extended bool) Config {
	return Config{MTU: 1024, PeerReads: 16, Extended: extended, Timeout: customary, Retries: 7}
}

func bothModes(t *testing.T, test func(*testing.T, Config)) {
	t.Run("standard", func(t *testing.T) { test(t, usual(false)) })
	t.Run("extended", func(t *testing.T) { test(t, usual(true)) })
}

func message(o ib.Opcode, length int) Message[*job] {
	return Message[*job]{Opcode: o, Length: length, Urgent: true, Operand: 1}
}
