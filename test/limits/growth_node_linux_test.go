package limits

import (
	"context"
	"errors"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

func dedicatedPeers(m *meter, n int) { peers(m, n, darter.Options{Transport: "iwarp"}) }
func sharedPeers(m *meter, n int)    { peers(m, n, darter.Options{Sharing: new(darter.Sharing)}) }

// peers closes each while a receive names it.
func peers(m *meter, n int, options darter.Options) {
	d, ctx := newDuo(m, options), m.Context()
	near, far := make([]*darter.Peer, n), make([]*darter.Peer, n)
	m.each("connect", n, func(i int) { near[i], far[i] = d.connect() })
	m.each("message", n, func(i int) {
		rig.Check(m, near[i].Send(ctx, 0, nil), errorOf(d.server.Recv(ctx, darter.Match{}, nil)))
	})
	q := newQueue(m, d.server, n)
	for _, peer := range far {
		rig.Check(m, q.Recv(0, darter.Match{Peer: peer}, nil))
	}
	q.Submit()
	m.each("close", n, func(i int) { rig.Check(m, far[i].Close(), near[i].Close()) })
	complete(m, q, n, darter.ErrClosed)
}

func newQueue(m *meter, node *darter.Node, depth int) *darter.Queue {
	q := must(node.NewQueue(darter.QueueOptions{Depth: depth}))(m)
	rig.CloseAtEnd(m, q)
	return q
}

// complete takes n completions, each of which must have an outcome.
func complete(m *meter, q *darter.Queue, n int, outcome error) {
	out := make([]darter.Completion, 64)
	for n > 0 {
		taken := out[:must(q.Wait(m.Context(), out[:min(n, len(out))]))(m)]
		for _, c := range taken {
			if !errors.Is(c.Err, outcome) {
				m.Fatalf("operation %d ended with %v, want %v", c.ID, c.Err, outcome)
			}
		}
		n -= len(taken)
	}
}

const regionSize = 4096

func regions(m *meter, n int) {
	memory := make([]byte, n*regionSize)
	useRegions(m, n, func(node *darter.Node, i int) (*darter.Region, error) {
		return node.Register(memory[i*regionSize:][:regionSize])
	})
}

func allocations(m *meter, n int) {
	useRegions(m, n, func(node *darter.Node, _ int) (*darter.Region, error) { return node.Alloc(regionSize) })
}

// useRegions gets into each region as soon as it is made.
func useRegions(m *meter, n int, newRegion func(*darter.Node, int) (*darter.Region, error)) {
	d := newDuo(m, darter.Options{Transport: "iwarp"})
	peer, _ := d.connect()
	key := must(must(d.server.Alloc(regionSize))(m).Grant(0, regionSize, darter.Read))(m).Key()
	all := make([]*darter.Region, n)
	m.each("use", n, func(i int) {
		all[i] = must(newRegion(d.client, i))(m)
		rig.Check(m, peer.Get(m.Context(), all[i].Bytes(), key.At(0)))
	})
	m.each("close", n, func(i int) { rig.Check(m, all[i].Close()) })
}

func grants(m *meter, n int) {
	d := newDuo(m, darter.Options{})
	peer, _ := d.connect()
	region, all, buf := must(d.server.Alloc(n))(m), make([]*darter.Grant, n), make([]byte, 1)
	m.each("grant", n, func(i int) { all[i] = must(region.Grant(i, 1, darter.Read))(m) })
	m.each("use", n, func(i int) { rig.Check(m, peer.Get(m.Context(), buf, all[i].Key().At(0))) })
	m.each("revoke", n, func(i int) { rig.Check(m, all[i].Revoke(m.Context())) })
}

// regionsAmongPeers makes and closes a region for each of n idle peers.
func regionsAmongPeers(m *meter, n int) {
	d, buf := newDuo(m, darter.Options{Sharing: new(darter.Sharing)}), make([]byte, regionSize)
	for range n {
		d.connect()
	}
	m.each("close", n, func(int) { rig.Check(m, must(d.server.Register(buf))(m).Close()) })
}

func postedReceives(m *meter, n int) {
	d := newDuo(m, darter.Options{})
	peer, _ := d.connect()
	q := newQueue(m, d.server, n)
	post := func() {
		for i := range uint64(n) {
			rig.Check(m, q.Recv(i, darter.Match{Tag: i}, nil))
		}
		q.Submit()
	}
	m.step("post", post)
	m.each("match", n, func(i int) {
		rig.Check(m, peer.Send(m.Context(), uint64(i), nil))
		complete(m, q, 1, nil)
	})
	cancelAndClose(m, q, n, post)
}

// cancelAndClose ends n operations that wait: one by one, and then all at once.
func cancelAndClose(m *meter, q *darter.Queue, n int, post func()) {
	post()
	m.each("cancel", n, func(i int) {
		if !q.Cancel(uint64(i)) {
			m.Fatalf("operation %d isn't found", i)
		}
	})
	complete(m, q, n, context.Canceled)
	m.each("cancel-late", n, func(i int) {
		if q.Cancel(uint64(i)) {
			m.Fatalf("operation %d is found after its end", i)
		}
	})
	post()
	m.step("close", func() { rig.Check(m, q.Close()) })
}

// blockedSends has sends that wait for room at the receiver.
func blockedSends(m *meter, n int) {
	d := newDuo(m, darter.Options{UnexpectedMessages: 1})
	peer, _ := d.connect()
	rig.Check(m, peer.Send(m.Context(), 0, nil))
	waitingSends(m, d, peer, n, nil)
}

// longSends has sends that wait for their receives.
func longSends(m *meter, n int) {
	d := newDuo(m, darter.Options{UnexpectedMessages: 2 * n})
	peer, _ := d.connect()
	waitingSends(m, d, peer, n, make([]byte, 1<<20))
}

func waitingSends(m *meter, d *duo, peer *darter.Peer, n int, message []byte) {
	q := newQueue(m, d.client, n)
	cancelAndClose(m, q, n, func() {
		for i := range uint64(n) {
			rig.Check(m, q.Send(i, peer, i, message))
		}
		q.Submit()
	})
}

func unexpectedMessages(m *meter, n int) {
	d, ctx := newDuo(m, darter.Options{UnexpectedMessages: 2 * n}), m.Context()
	sender, receiver := d.connect()
	flood := func() {
		for i := range uint64(n + 1) {
			rig.Check(m, sender.Send(ctx, i, nil))
		}
		must(receiver.Recv(ctx, uint64(n), nil))(m)
	}
	m.step("keep", flood)
	m.each("receive", n, func(i int) { must(receiver.Recv(ctx, uint64(i), nil))(m) })
	flood()
	m.step("close", func() { rig.Check(m, receiver.Close()) })
}
