package darter_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/emulated"
	"github.com/darter-rdma/darter/verbs"
)

// brisk has peers promoted and demoted within a fraction of a second.
func brisk(budget int) darter.Options {
	return darter.Options{Sharing: &darter.Sharing{Budget: budget, HalfLife: 50 * time.Millisecond}}
}

// burst is many times what makes a peer busy. It returns once the other end has it all.
func burst(t *testing.T, from, to end) {
	t.Helper()
	const count = 200
	ctx := rig.Context(t)
	for range count {
		rig.Check(t, from.Send(ctx, 0, nil))
	}
	for range count {
		rig.Check(t, errorOf(to.Recv(ctx, 0, nil)))
	}
}

func (e end) isOn(transport string) bool { return e.Route().Transport == transport }

func awaitRoute(t *testing.T, a, b end, transport string, meanwhile func()) {
	t.Helper()
	rig.Eventually(t, "both ends are on "+transport, func() bool {
		if a.isOn(transport) && b.isOn(transport) {
			return true
		}
		meanwhile()
		return false
	})
}

func idle() {}

func TestBusyPeerIsPromotedAndIdleOneDemoted(t *testing.T) {
	for name, shares := range map[string][2]bool{"dialler": {true, false}, "listener": {false, true}, "both": {true, true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var options [2]darter.Options
			var log rig.Log
			for i := range options {
				if shares[i] {
					options[i] = brisk(1)
				}
			}
			options[0].Logger = slog.New(slog.NewTextHandler(&log, nil))
			a, b := connect(t, open(t, options[0]), open(t, options[1]))
			if !a.isOn("emulated") || a.node.PeerCounts() != (darter.PeerCounts{Open: 1, Shared: 1}) {
				t.Fatalf("a new peer has %+v, and its node %+v", a.Route(), a.node.PeerCounts())
			}
			for range 2 {
				awaitRoute(t, a, b, "shm", func() { burst(t, a, b) })
				awaitRoute(t, a, b, "emulated", idle)
			}
			log.Await(t, `msg="peer promoted" peer="`+a.String()+`" transport=shm rate=`)
			log.Await(t, `msg="peer demoted"`)
			for _, e := range []end{a, b} {
				peer, node, counts := e.Stats(), e.node.Stats(), e.node.PeerCounts()
				if peer.Promotions < 2 || peer.Demotions != peer.Promotions || peer.SharedOperations == 0 || peer.Rate <= 0 ||
					node.Promotions != peer.Promotions || node.Demotions != peer.Demotions || counts != (darter.PeerCounts{Open: 1, Shared: 1}) {
					t.Errorf("the peer has %+v, and its node %+v and %+v", peer, node, counts)
				}
			}
		})
	}
}

func TestBudgetOfZeroKeepsEveryPeerShared(t *testing.T) {
	for name, options := range map[string]darter.Options{"budget": brisk(0), "insisting": {Transport: "emulated"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b := connect(t, open(t, brisk(1)), open(t, options))
			rig.Eventually(t, "the other end has declined twice", func() bool {
				burst(t, a, b)
				return a.node.Stats().DeclinedPromotions >= 2
			})
			if stats := b.Stats(); stats.Promotions > 0 || stats.SharedOperations != stats.MessagesReceived {
				t.Fatalf("the peer has %+v", stats)
			}
		})
	}
}

func TestBusierPeerTakesTheOnlyPlace(t *testing.T) {
	hub := open(t, brisk(1))
	first, firstAtHub := connect(t, open(t, darter.Options{}), hub)
	secondAtHub, second := connect(t, hub, open(t, darter.Options{}))
	lead := func(busy, busyAtHub, other, otherAtHub end) {
		awaitRoute(t, busy, busyAtHub, "shm", func() {
			burst(t, other, otherAtHub)
			for range 8 {
				burst(t, busy, busyAtHub)
			}
			if stats := hub.PeerCounts(); stats.Promoted > 1 {
				t.Fatalf("the hub has %+v", stats)
			}
		})
	}
	lead(first, firstAtHub, second, secondAtHub)
	lead(second, secondAtHub, first, firstAtHub)
	rig.Check(t, second.Close()) // which frees the place too
	awaitRoute(t, first, firstAtHub, "shm", func() { burst(t, first, firstAtHub) })
}

// The target's program takes no part, and once the memory is mapped neither does its device.
func TestAccessesKeepTheirTargetBusy(t *testing.T) {
	a, b := connect(t, open(t, darter.Options{}), open(t, brisk(1)))
	ctx, key := rig.Context(t), b.grant(t, b.buffer(t, 8, true), darter.Atomic).Key()
	var count uint64
	add := func() {
		for range 100 {
			if old, err := a.FetchAdd(ctx, key.At(0), 1); old != count || err != nil {
				t.Fatalf("add %d found %d, %v", count, old, err)
			}
			count++
		}
	}
	awaitRoute(t, a, b, "shm", add)
	before := b.Stats().Rate
	rig.Eventually(t, "the target's rate rises", func() bool {
		add()
		return b.isOn("shm") && b.Stats().Rate > 2*before
	})
	awaitRoute(t, a, b, "emulated", idle)
	add()
}

// An offer that the receiver is to read by the dedicated connection's key can't follow it to another.
func TestDemotionWaitsForAnOfferAndHoldsUpNothing(t *testing.T) {
	options := darter.Options{Sharing: &darter.Sharing{Budget: 1, HalfLife: time.Hour}, DisableOffload: true}
	a, b := pair(t, options)
	move := func() { a.Move(); b.Move() }
	move()
	awaitRoute(t, a, b, "shm", idle)
	burst(t, b, a)
	ctx, text, q := rig.Context(t), rig.Pattern(1, 1<<20), a.queue(t, 0)
	rig.Check(t, q.Send(0, a.Peer, 1, text))
	q.Submit()
	move()
	burst(t, a, b)
	burst(t, b, a)
	if !a.isOn("shm") {
		t.Fatal("the peer was demoted with the offer unanswered")
	}
	got := make([]byte, len(text))
	rig.Check(t, errorOf(b.Recv(ctx, 1, got)))
	same(t, got, text)
	allSucceed(t, q, 1)
	awaitRoute(t, a, b, "emulated", idle)
}

func TestPromotionThatFindsNoWayLeavesThePeerShared(t *testing.T) {
	var log rig.Log
	from, to := brisk(1), brisk(1)
	from.Sharing.Transport, to.Sharing.Transport, from.Logger = "shm", "iwarp", slog.New(slog.NewTextHandler(&log, nil))
	a, b := connect(t, open(t, from), open(t, to))
	rig.Eventually(t, "two promotions have failed", func() bool {
		burst(t, a, b)
		return a.node.Stats().DeclinedPromotions >= 2 && b.node.Stats().DeclinedPromotions >= 2
	})
	log.Await(t, "the dialer insists on shm")
	useEveryOperation(t, a, b, 1<<20+1)
}

func TestPeerThatCannotShareGetsAConnectionOfItsOwn(t *testing.T) {
	a, b := connect(t, open(t, darter.Options{Transport: "iwarp"}), open(t, brisk(0)))
	if route := b.Route(); route.Transport != "iwarp" || route.Skipped[0] != (darter.Skip{Transport: "emulated", Reason: "the dialer insists on iwarp"}) {
		t.Fatalf("the route is %+v", route)
	}
	if burst(t, a, b); b.node.PeerCounts() != (darter.PeerCounts{Open: 1}) {
		t.Fatalf("the node has %+v", b.node.PeerCounts())
	}
}

func emulatedSHM(t *testing.T) *verbs.Device {
	over, err := openSHM()
	rig.Check(t, err)
	rig.CloseAtEnd(t, over)
	device, err := emulated.Open(over, emulated.Options{})
	rig.Check(t, err)
	rig.CloseAtEnd(t, device)
	return device
}

func TestSharingOnAGivenDevice(t *testing.T) {
	rig.NeedLinux(t, "shm")
	given := func() darter.Options {
		return darter.Options{Sharing: &darter.Sharing{Device: emulatedSHM(t)}, TLS: rig.TLSConfig(t)}
	}
	options := given()
	a, b := connect(t, open(t, options), open(t, given()))
	if useEveryOperation(t, a, b, 1<<20+1); !a.isOn("emulated") {
		t.Fatalf("the route is %+v", a.Route())
	}
	rig.Is(t, openError(options), darter.ErrInUse, "another node")
}

func TestInvalidSharing(t *testing.T) {
	rig.NeedLinux(t, "shm")
	shm := disguised(t, "shm", openSHM, nil)
	for word, options := range map[string]darter.Options{
		"Budget":            {Sharing: &darter.Sharing{Budget: -1}},
		"HalfLife":          {Sharing: &darter.Sharing{HalfLife: time.Millisecond}},
		"emulated.Open":     {Sharing: &darter.Sharing{Device: shm}},
		"Sharing.Device":    {Devices: []*verbs.Device{emulatedSHM(t)}},
		"TLS":               {Sharing: &darter.Sharing{}, TLS: rig.TLSConfig(t)},
		"Sharing.Transport": {Sharing: &darter.Sharing{}, Transport: "shm"},
		"dedicated":         {Sharing: &darter.Sharing{Transport: "emulated"}},
		"MaxPeers":          {MaxPeers: -1},
	} {
		rig.Is(t, openError(options), darter.ErrInvalid, word)
	}
	rig.Is(t, errorOf(open(t, darter.Options{}).DialStream(context.Background(), "emulated://127.0.0.1:1")), darter.ErrTransport, "stream")
}

func TestPeerBeyondTheLimitIsRefused(t *testing.T) {
	for name, sharing := range map[string]*darter.Sharing{"dedicated": nil, "shared": {}} {
		t.Run(name, func(t *testing.T) {
			ctx, full, other := rig.Context(t), open(t, darter.Options{MaxPeers: 2, Sharing: sharing}), open(t, darter.Options{})
			a, b := connect(t, other, full)
			c, d := connect(t, full, other)
			for _, nodes := range [][2]*darter.Node{{other, full}, {full, other}} {
				ln, err := nodes[1].Listen(anyPort(t))
				rig.Check(t, err)
				rig.Is(t, errorOf(nodes[0].Dial(ctx, ln.Addr().String())), darter.ErrLimit, "MaxPeers")
			}
			burst(t, a, b)
			burst(t, c, d)
			rig.Check(t, b.Close())
			a, b = connect(t, other, full)
			burst(t, a, b)
		})
	}
}

func TestCrowdBeyondTheLimitIsToldSo(t *testing.T) {
	const limit, crowd = 2, 8
	ctx, other := rig.Context(t), open(t, darter.Options{})
	ln, err := open(t, darter.Options{MaxPeers: limit}).Listen(anyPort(t))
	rig.Check(t, err)
	var results []<-chan error
	for range crowd {
		results = append(results, started(func() error { return errorOf(other.Dial(ctx, ln.Addr().String())) }))
	}
	for _, result := range results {
		if err := <-result; err != nil {
			rig.Is(t, err, darter.ErrLimit)
		}
	}
	if stats := other.PeerCounts(); stats.Open != limit {
		t.Fatalf("the node has %+v", stats)
	}
}

func TestSchemeGivesAConnectionFromTheStart(t *testing.T) {
	ln, err := open(t, brisk(0)).Listen(anyPort(t))
	rig.Check(t, err)
	peer, err := open(t, brisk(0)).Dial(rig.Context(t), "iwarp://"+ln.Addr().String())
	if err != nil || peer.Route().Transport != "iwarp" {
		t.Fatalf("Dial gives %v, %v", peer, err)
	}
}

// So many peers that they give their state up after every message, and get another's for the next.
func TestManyPeersShareTheirState(t *testing.T) {
	const peers = 150
	from, to := open(t, brisk(4)), open(t, brisk(4))
	ctx := rig.Context(t)
	start := make(chan struct{})
	var waits []func()
	for i := range peers {
		a, b := connect(t, from, to)
		key := b.grant(t, make([]byte, 9000), everyRight).Key()
		waits = append(waits, aside(t, func() error {
			<-start
			return converse(ctx, a, b, key, rig.Pattern(uint64(i), 40<<10))
		}))
	}
	close(start)
	for _, wait := range waits {
		wait()
	}
}

func converse(ctx context.Context, a, b end, key darter.Key, text []byte) error {
	for round, n := range []int{0, 8, 9000, len(text), 100, 5000} {
		sent, got := started(func() error { return a.Send(ctx, 1, text[:n]) }), make([]byte, n)
		if _, err := b.Recv(ctx, 1, got); errors.Join(err, <-sent) != nil || !bytes.Equal(got, text[:n]) {
			return fmt.Errorf("message %d is wrong, or failed: %w", round, err)
		}
		put := text[round:][:min(n, 9000)]
		if err := errors.Join(a.Put(ctx, key.At(0), put), a.Get(ctx, got[:len(put)], key.At(0))); err != nil || !bytes.Equal(got[:len(put)], put) {
			return fmt.Errorf("access %d is wrong, or failed: %w", round, err)
		}
	}
	return nil
}
