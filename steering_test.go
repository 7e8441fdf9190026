package darter_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

var everything = darter.Match{Ignore: ^uint64(0)}

// longEverywhere is a length that is long on every path.
const longEverywhere = 130 << 10

func steer(t *testing.T, node *darter.Node, options darter.SteeringOptions) *darter.Steering {
	t.Helper()
	steering, err := node.NewSteering(options)
	rig.Check(t, err)
	return steering
}

// A desk is a connection to a node whose steered queues the test's goroutine drives.
type desk struct {
	*testing.T
	ctx            context.Context
	client, server end
	steering       *darter.Steering
	queues         []*darter.Queue
}

func newDesk(t *testing.T, options darter.Options, rules darter.SteeringOptions) *desk {
	d := &desk{T: t, ctx: rig.Context(t), queues: make([]*darter.Queue, rules.Queues)}
	d.client, d.server = pair(t, options)
	d.steering = steer(t, d.server.node, rules)
	for i := range d.queues {
		d.open(i)
	}
	return d
}

func (d *desk) open(queue int) {
	q, err := d.steering.NewQueue(queue, darter.QueueOptions{})
	rig.Check(d, err)
	rig.CloseAtEnd(d, q)
	d.queues[queue] = q
}

// post posts so many receives, with ids from 0 up.
func (d *desk) post(queue, count int, m darter.Match) {
	for id := range uint64(count) {
		rig.Check(d, d.queues[queue].Recv(id, m, nil))
	}
	d.queues[queue].Submit()
}

// send returns once empty messages with the tags have been matched, or are in the backlog.
func (d *desk) send(tags ...uint64) {
	arrived := func() uint64 { s := d.server.Stats(); return s.MessagesReceived + s.Unexpected }
	want := arrived() + uint64(len(tags))
	for _, tag := range tags {
		rig.Check(d, d.client.Send(d.ctx, tag, nil))
	}
	rig.Eventually(d, "the messages have arrived", func() bool { return arrived() == want })
}

// expect polls a queue once, which must return just those tags.
func (d *desk) expect(queue int, tags ...uint64) {
	d.Helper()
	done := make([]darter.Completion, 256)
	n, err := d.queues[queue].Poll(done)
	rig.Check(d, err)
	var got []uint64
	for _, c := range done[:n] {
		rig.Check(d, c.Err)
		got = append(got, c.Tag)
	}
	if !slices.Equal(got, tags) {
		d.Fatalf("queue %d has the tags %#x, want %#x", queue, got, tags)
	}
}

func (d *desk) next(queue int) darter.Completion {
	var done [1]darter.Completion
	_, err := d.queues[queue].Wait(d.ctx, done[:])
	rig.Check(d, err)
	return done[0]
}

func series(first, step uint64, count int) (tags []uint64) {
	for i := range uint64(count) {
		tags = append(tags, first+i*step)
	}
	return tags
}

func TestSteeringRoundRobin(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		const each = 100 // more than a head holds
		d := newDesk(t, options, darter.SteeringOptions{Queues: 3})
		for i := range d.queues {
			d.post(i, each, everything)
			d.expect(i) // a queue that has polled gets no more than the others
		}
		d.send(series(0, 1, 3*each)...)
		for i := range d.queues {
			d.expect(i, series(uint64(i), 3, each)...)
		}

		d.post(0, 2, darter.Match{Tag: 7})
		d.post(1, 1, darter.Match{Tag: 8})
		d.post(2, 1, darter.Match{Tag: 7})
		d.send(7, 7, 7, 9, 10) // only queues with a matching receive have a turn
		d.expect(0, 7, 7)
		d.expect(1)
		d.expect(2, 7)
		d.post(2, 2, everything) // and the backlog goes to whoever asks
		d.expect(2, 9, 10)
	})
}

func TestSteeringLeastLoaded(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		d := newDesk(t, options, darter.SteeringOptions{Queues: 2, Rule: darter.LeastLoaded})
		d.send(1, 2, 3)
		d.post(0, 20, everything)
		d.post(1, 20, everything)
		d.expect(0, 1, 2, 3) // which it has in hand until it polls again
		d.send(4, 5, 6, 7, 8)
		d.expect(1, 4, 5, 6, 8)
		d.expect(0, 7)
		d.send(9, 10)
		d.expect(1)
		d.send(11, 12, 13)
		d.expect(0, 9, 10)
		d.expect(1, 11, 12, 13)

		// A cancelled receive leaves no load behind, and no credit.
		d.queues[1].Cancel(19)
		rig.Is(t, d.next(1).Err, context.Canceled)
		d.expect(0)
		d.expect(1)
		d.send(14, 15, 16, 17)
		d.expect(0, 14, 16)
		d.expect(1, 15, 17)
	})
}

func TestSteeringByTagSpills(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		d := newDesk(t, options, darter.SteeringOptions{Queues: 3, Rule: darter.ByTag, TagBits: 0xf0})
		for i := range d.queues {
			d.post(i, 3, everything)
		}
		d.send(0x21, 0x122, 0x03, 0x54, 0x25, 0x46)
		d.expect(0, 0x03, 0x25)
		d.expect(1, 0x46)
		d.expect(2, 0x21, 0x122, 0x54)
	})
}

func TestSteeringBySender(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		const senders = 4
		d := newDesk(t, options, darter.SteeringOptions{Queues: 2, Rule: darter.BySender})
		clients := d.client.node
		var homes [2][]uint64
		for sender := range uint64(senders) {
			if sender > 0 {
				d.client, d.server = connect(t, clients, d.server.node)
			}
			for i := range d.queues {
				d.post(i, 3, darter.Match{Tag: sender << 8, Ignore: 0xff})
			}
			tags := series(sender<<8, 1, 4)
			d.send(tags...)
			var first [1]darter.Completion
			_, err := d.queues[0].Poll(first[:])
			rig.Check(t, err)
			if first[0].Tag == tags[0] {
				d.expect(0, tags[1:3]...)
				d.expect(1, tags[3]) // its home has run out
				homes[0] = append(homes[0], sender)
			} else {
				d.expect(1, tags[:3]...)
				homes[1] = append(homes[1], sender)
			}
		}
		if len(homes[0]) != len(homes[1]) {
			t.Fatalf("the queues are home to the senders %v", homes)
		}
	})
}

var strictlyByTag = darter.SteeringOptions{Queues: 2, Rule: darter.ByTag, TagBits: 1, Strict: true}

func TestSteeringStrictBacklog(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		d := newDesk(t, options, strictlyByTag)
		d.post(0, 10, everything)
		d.send(series(1, 2, 40)...) // more than a receive tries in order
		d.send(series(0, 2, 12)...)
		d.expect(0, series(0, 2, 10)...)
		d.post(0, 10, everything)
		d.expect(0, 20, 22)
		d.post(1, 30, everything)
		d.expect(1, series(1, 2, 30)...)

		// The flow waits while its queue is closed, but not for those whom the rule doesn't bind.
		rig.Check(t, d.queues[1].Close())
		d.send(81)
		d.expect(0)
		claim, err := d.server.node.Probe(d.ctx, everything)
		rig.Check(t, err)
		msg, err := d.server.node.Recv(d.ctx, everything, nil)
		if rig.Check(t, err); claim.Tag != 61 || msg.Tag != 63 {
			t.Fatalf("a probe got the tag %d, and a blocking receive %d", claim.Tag, msg.Tag)
		}
		d.open(1)
		d.post(1, 30, everything)
		d.expect(1, series(65, 2, 9)...)
	})
}

func TestSteeringStrictLongMessages(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		d := newDesk(t, options, strictlyByTag)
		sends, lengths := d.client.queue(t, 0), []int{longEverywhere, 8, 0, longEverywhere, 8, longEverywhere + 1, 8}
		src := rig.Pattern(1, longEverywhere+1)
		for round, backlog := range []bool{false, true} {
			bufs := make([][]byte, len(lengths))
			post := func() {
				for id := range bufs {
					bufs[id] = make([]byte, longEverywhere)
					rig.Check(t, d.queues[round].Recv(uint64(id), everything, bufs[id]))
				}
				d.queues[round].Submit()
			}
			if !backlog {
				post()
			}
			for _, n := range lengths {
				rig.Check(t, sends.Send(0, d.client.Peer, uint64(round), src[:n]))
			}
			if sends.Submit(); backlog {
				rig.Eventually(t, "all wait", func() bool { return d.server.Stats().Unexpected == uint64(len(lengths)) })
				post()
			}
			for id, n := range lengths {
				c := d.next(round)
				if c.ID != uint64(id) || (c.Err != nil) != (n > longEverywhere) {
					t.Fatalf("completion %d is %+v", id, c)
				}
				same(t, bufs[id][:c.Len], src[:min(n, longEverywhere)])
			}
		}
	})
}

// However far a long message has got when its sender leaves, what waits behind it completes.
func TestSteeringStrictSenderLeaves(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		d := newDesk(t, options, strictlyByTag)
		sends, lengths := d.client.queue(t, 0), []int{8 << 20, 8, longEverywhere, 8}
		for id, n := range lengths {
			rig.Check(t, d.queues[0].Recv(uint64(id), darter.Match{Peer: d.server.Peer}, make([]byte, n)))
			rig.Check(t, sends.Send(0, d.client.Peer, 0, make([]byte, n)))
		}
		d.queues[0].Submit()
		sends.Submit()
		rig.Check(t, d.client.Close())
		for id := range uint64(len(lengths)) {
			if c := d.next(0); c.ID != id || c.Err != nil && !errors.Is(c.Err, darter.ErrDisconnected) {
				t.Fatalf("completion %d is %+v", id, c)
			}
		}
	})
}

func TestSteeringEndings(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		const each = 70 // more than a head holds
		d := newDesk(t, options, darter.SteeringOptions{Queues: 2})
		d.post(0, each, darter.Match{Peer: d.server.Peer})
		d.post(1, each, everything)
		rig.Check(t, d.client.Close())
		for range each {
			rig.Is(t, d.next(0).Err, darter.ErrDisconnected)
		}
		d.expect(1)
		rig.Check(t, d.server.node.Close())
		d.post(1, 1, everything)
		for range each + 1 {
			rig.Is(t, d.next(1).Err, darter.ErrClosed)
		}
	})
}

func TestSteeringAllocatesNothing(t *testing.T) {
	// With more, a backlog this long keeps growing the pool of whichever processor drains it.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	withOffload(t, func(t *testing.T, options darter.Options) {
		const count = 80 // more than a head holds
		m := newMeter(t, options)
		m.steps = 10
		for _, rules := range []darter.SteeringOptions{{Queues: 2, Rule: darter.LeastLoaded}, strictlyByTag} {
			d := &desk{T: t, steering: steer(t, m.b.node, rules), queues: make([]*darter.Queue, 2)}
			d.open(0)
			d.open(1)
			m.dst = make([]byte, longEverywhere)
			m.src = make([]byte, longEverywhere)
			send := func() {
				for i := range uint64(2 * count) {
					m.check(m.qa.Send(0, m.a.Peer, i/count, m.src[:max(8, longEverywhere*(1-int(i%count)))]))
				}
				m.qa.Submit()
			}
			post := func() {
				for _, q := range slices.Backward(d.queues) { // the last has to pass the first's backlog
					for range count {
						m.check(q.Recv(0, darter.Match{Ignore: 1}, m.dst))
					}
					q.Submit()
				}
			}
			finish := func() { m.await(d.queues[0], count); m.await(d.queues[1], count) }
			m.measure("steered messages", func() { m.awaitTurn(m.a); send(); m.await(m.qa, 2*count) },
				func() { post(); m.check(m.b.Send(m.ctx, barrierTag, nil)); finish() })
			m.measure("a steered backlog", func() { send(); m.check(m.a.Send(m.ctx, barrierTag, nil)); m.await(m.qa, 2*count) },
				func() { m.awaitTurn(m.b); post(); finish() })
		}
	})
}

func TestSteeringBadInput(t *testing.T) {
	d := newDesk(t, darter.Options{}, strictlyByTag)
	node := d.server.node
	for cure, options := range map[string]darter.SteeringOptions{
		"is 0, but must be at least 1":  {},
		"is -1, but must be at least 1": {Queues: -1},
		"Rule is -1; use RoundRobin":    {Queues: 2, Rule: -1},
		"Rule is 256; use RoundRobin":   {Queues: 2, Rule: 256},
		"use BySender or ByTag":         {Queues: 2, Rule: darter.LeastLoaded, Strict: true},
		"only the rule ByTag":           {Queues: 2, TagBits: 1},
		"0x0, but must be a mask":       {Queues: 1, Rule: darter.ByTag},
		"0x50, but must be a mask":      {Queues: 2, Rule: darter.ByTag, TagBits: 0x50},
		"only 4 of the 5":               {Queues: 5, Rule: darter.ByTag, TagBits: 0x30},
	} {
		_, err := node.NewSteering(options)
		rig.Is(t, err, darter.ErrInvalid, cure)
	}
	_, err := node.NewSteering(darter.SteeringOptions{Queues: 257})
	rig.Is(t, err, darter.ErrLimit, "at most 256")
	for _, bits := range []uint64{^uint64(0), 0xff << 56} {
		steer(t, node, darter.SteeringOptions{Queues: 256, Rule: darter.ByTag, TagBits: bits})
	}

	for _, number := range []int{-1, 2} {
		_, err = d.steering.NewQueue(number, darter.QueueOptions{})
		rig.Is(t, err, darter.ErrInvalid, "from 0 to 1")
	}
	_, err = d.steering.NewQueue(1, darter.QueueOptions{})
	rig.Is(t, err, darter.ErrInUse, "close that queue first")
	d.post(1, 1, darter.Match{Tag: 3})
	rig.Is(t, d.queues[1].Recv(0, darter.Match{Tag: 2}, nil), darter.ErrInvalid, "to queue 0, not 1")
	d.send(3)
	d.expect(1, 3) // neither refusal has harmed it

	d.steering = steer(t, node, darter.SteeringOptions{Queues: 2, Rule: darter.BySender, Strict: true})
	_, err = d.steering.NewQueue(0, darter.QueueOptions{Depth: -1})
	rig.Is(t, err, darter.ErrInvalid, "Depth")
	d.open(0)
	d.open(1)
	named := darter.Match{Peer: d.server.Peer}
	if first, second := d.queues[0].Recv(0, named, nil), d.queues[1].Recv(0, named, nil); (first == nil) == (second == nil) {
		t.Errorf("just one queue is the peer's home, but they answer %v and %v", first, second)
	}

	rig.Check(t, d.queues[0].Close(), node.Close())
	_, err = d.steering.NewQueue(0, darter.QueueOptions{})
	rig.Is(t, err, darter.ErrClosed)
	_, err = node.NewSteering(strictlyByTag)
	rig.Is(t, err, darter.ErrClosed)
}
