//go:build linux

package emulated_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	wire "github.com/darter-rdma/darter/internal/wire/mux"
	"github.com/darter-rdma/darter/verbs"
)

func TestStoppedPeerHoldsUpNoOther(t *testing.T) {
	const connections, writes, size = 4, 64, 64 << 10 // far more than the shared rings hold
	test := func(t *testing.T, open func() (*verbs.Device, error), killed bool) {
		victim := rig.Declare(t, "victim", func(parent *rig.Pipe) {
			h := rig.NewHost(t, open)
			ln := h.ListenLocally()
			rig.Tell(parent, ln.Addr().String())
			rig.Tell(parent, h.Heap(connections*size).Remote(0))
			for range connections {
				h.NewEnd().Accept(ln)
			}
			parent.Signal()
			parent.Linger()
		}).Start()
		h, other := rig.NewHost(t, open), rig.NewHost(t, open)
		address, remote, source := rig.Hear[string](victim.Pipe), rig.Hear[verbs.Remote](victim.Pipe), h.Heap(size)
		write := func(i int) verbs.SendRequest { return rig.Request(verbs.OpWrite, source, size, remote.At(i*size)) }
		var stuck []*rig.End
		for i := range connections {
			stuck = append(stuck, h.NewEnd().Connect(address))
			stuck[i].Do(write(i))
		}
		if victim.Await(); killed {
			victim.Kill()
		} else {
			victim.Freeze()
		}
		for i, e := range stuck {
			e.SetTimeout(0)
			for range writes {
				e.Post(write(i))
			}
		}

		ln := other.ListenLocally()
		for range 4 { // on each of the shared queue pairs
			c := newConnection(t, h, other).join(ln)
			for range 10 {
				c.use()
			}
		}
		if killed && strings.Contains(t.Name(), "/roce/") { // the closed port is reported, so it takes no time-out
			for _, e := range stuck {
				expectMention(t, e.Failure(), "its process has ended")
			}
			return
		}
		for _, e := range stuck {
			if n, err := e.CQ.Poll(make([]verbs.Completion, 1)); n > 0 || err != nil {
				t.Fatalf("a write to the stopped peer has completed: %v, %v", err, e.QP.Err())
			}
		}

		if killed {
			for _, e := range stuck {
				e.SetTimeout(100 * time.Millisecond)
			}
			for _, e := range stuck {
				expectGivenUp(t, e.Failure(), "its process may have ended")
			}
			return
		}
		victim.Thaw()
		for _, e := range stuck {
			for range writes {
				e.Succeed()
			}
		}
	}
	overEach(t, func(t *testing.T, open func() (*verbs.Device, error)) {
		t.Run("frozen", func(t *testing.T) { test(t, open, false) })
		t.Run("killed", func(t *testing.T) { test(t, open, true) })
	})
}

func TestLossShowsInTheCounters(t *testing.T) {
	client, clientTap := newTappedHost(t)
	server, serverTap := newTappedHost(t)
	c := newConnection(t, client, server).join(server.ListenLocally())
	clientTap.lose(wire.Packet, 1)
	c.use()
	serverTap.lose(wire.Packet, 1)
	c.client.Do(rig.Request(verbs.OpWrite, c.near, 8, c.far.Remote(0)))
	c.client.Post(rig.Request(verbs.OpSend, c.near, 8, verbs.Remote{}))
	rig.Eventually(t, "the message finds no receive", func() bool { return countersOf(t, client)["receiver_not_ready"] > 0 })
	rig.Check(t, c.client.QP.Close(), c.server.QP.Close())

	for h, names := range map[*rig.Host][]string{client: {"retransmitted", "timeouts"}, server: {"out_of_sequence", "duplicate_requests"}} {
		counters := countersOf(t, h)
		for _, name := range names {
			if counters[name] == 0 || counters["dropped_malformed"] != 0 {
				t.Errorf("for %s, the counters are %v", name, counters)
			}
		}
	}
}

func TestFailureBeneathEndsEveryConnection(t *testing.T) {
	const reason = "the datagrams of roce have failed"
	h, tap := newTappedHost(t)
	other := rig.NewHost(t, onRoCE.Open)
	ln := other.ListenLocally()
	idle, busy := newConnection(t, h, other).join(ln), newConnection(t, h, other).join(ln)
	busy.client.Post(rig.Request(verbs.OpSend, busy.near, 8, verbs.Remote{}))
	connecting := dial(rig.Context(t), h.NewEnd(), ln)
	unanswered := next(t, ln)
	defer func() { rig.Check(t, unanswered.Reject(nil)) }()
	own := h.ListenLocally()
	ctx, cancel := context.WithCancel(rig.Context(t))
	defer cancel()
	incoming := dial(ctx, other.NewEnd(), own)
	pending := next(t, own)

	rig.Check(t, tap.breakQueuePair())
	if done := busy.client.Next(); done.Status != verbs.StatusRetryExceeded {
		t.Errorf("the request has ended with %v", done.Status)
	}
	expectGivenUp(t, busy.client.Failure(), reason)
	expectGivenUp(t, idle.client.Failure(), reason)
	expectGivenUp(t, <-connecting, reason)
	expectGivenUp(t, <-dial(rig.Context(t), h.NewEnd(), other.ListenLocally()), reason)
	expectGivenUp(t, pending.Accept(rig.Context(t), h.NewEnd().QP, verbs.ConnOptions{}), reason)
	_, err := h.ListenLocally().Next(rig.Context(t))
	expectGivenUp(t, err, reason)
	if cancel(); <-incoming == nil {
		t.Error("a client has connected to the failed device")
	}
	rig.WantIdle(t, "after the failure")
}
