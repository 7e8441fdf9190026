//go:build linux

package datcm

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	wire "github.com/darter-rdma/darter/internal/wire/datcm"
	"github.com/darter-rdma/darter/verbs"
)

func TestConnection(t *testing.T) {
	rig.Each(t, allWays, func(t *testing.T, w way) {
		ctx, client, server := rig.Context(t), w.node(t).endpoint(verbs.Reliable), w.node(t).endpoint(verbs.Reliable)
		rig.Check(t, client.qp.Modify(verbs.QPAttrs{MaxReads: 9, MaxPeerReads: 3}, verbs.AttrMaxReads|verbs.AttrMaxPeerReads))
		rig.Check(t, server.qp.Modify(verbs.QPAttrs{MaxReads: 2, MaxPeerReads: 5}, verbs.AttrMaxReads|verbs.AttrMaxPeerReads))
		ln, question, answer := server.listen(), strings.Repeat("q", client.PrivateData()), strings.Repeat("a", server.PrivateData())
		rig.Is(t, client.connect(ctx, ln.Qualifier(), question+"!"), verbs.ErrLimit)
		var got string
		traded := aside(func() (err error) {
			if err = client.connect(ctx, ln.Qualifier(), question); err == nil {
				got, err = client.trade(ctx, "from the client")
			}
			return err
		})
		r := next(t, ln)
		equal(t, "the request's private data", string(r.Peer().PrivateData), question)
		rig.Check(t, ln.Close(), server.accept(ctx, r, answer))
		heard, err := server.trade(ctx, "from the server")
		rig.Check(t, err, traded())
		rig.Is(t, r.Reject(nil), verbs.ErrClosed)

		at := netip.AddrPortFrom(loopback, uint16(ln.Qualifier()))
		equal(t, "the messages", heard+", "+got, "from the client, from the server")
		equal(t, "the reply's private data", string(client.conn.Peer().PrivateData), answer)
		equal(t, "the client's peer", client.conn.Peer().Remote, at)
		equal(t, "the server's address", server.conn.Peer().Local, at)
		equal(t, "the client's address", client.conn.Peer().Local, server.conn.Peer().Remote)
		equal(t, "the client's reads", client.qp.Query().MaxReads, 5)
		equal(t, "the server's reads", server.qp.Query().MaxReads, 2)
		equal(t, "connections made", client.Counters()["cm_active_est"], 1)
		equal(t, "requests received", server.Counters()["cm_req_rx"], 1)

		rig.Check(t, client.conn.Close(ctx), server.awaitEnd(ctx), server.conn.Close(ctx))
		equal(t, "the client's state", client.qp.Query().State, verbs.StateError)
		equal(t, "the server's state", server.qp.Query().State, verbs.StateError)
	})
}

// A queue pair's own GID is never a loopback address if the host has another.
func TestRoCEGoesByTheExchangesAddress(t *testing.T) {
	rig.Each(t, []way{{"scm", "roce"}, {"ucm", "roce"}}, func(t *testing.T, w way) {
		client, server := w.node(t).endpoint(verbs.Reliable), w.node(t).endpoint(verbs.Reliable)
		rig.Check(t, join(rig.Context(t), client, server, server.listen()))
		for _, e := range []*endpoint{client, server} {
			equal(t, "the source", e.qp.Query().Source, loopback.As16())
			equal(t, "the peer", e.qp.Query().Peer.GID, loopback.As16())
		}
	})
}

func TestConnectToItself(t *testing.T) {
	rig.Each(t, allWays, func(t *testing.T, w way) {
		n, ctx := w.node(t), rig.Context(t)
		client, server := n.endpoint(verbs.Reliable), n.endpoint(verbs.Reliable)
		rig.Check(t, join(ctx, client, server, n.listen()), client.send("hello", verbs.Destination{}))
		got, err := server.succeed(ctx, 1)
		rig.Check(t, err)
		equal(t, "the message", got, "hello")
	})
}

func TestRejectionAndRefusal(t *testing.T) {
	rig.Each(t, allWays, func(t *testing.T, w way) {
		ctx, clients, servers := rig.Context(t), w.node(t), w.node(t)
		kinds := []verbs.QPType{verbs.Reliable, verbs.Datagram}
		if w.transport == "iwarp" {
			kinds = kinds[:1]
		}
		ln := servers.listen()
		for _, kind := range kinds {
			client := clients.endpoint(kind)
			attempt := func(answer func(Request)) error {
				result := aside(func() error { return client.connect(ctx, ln.Qualifier(), "") })
				answer(next(t, ln))
				return result()
			}
			for _, reason := range []string{"", strings.Repeat("r", servers.PrivateData())} {
				err := attempt(func(r Request) { rig.Check(t, r.Reject([]byte(reason))) })
				if rejection, ok := errors.AsType[*verbs.RejectError](err); !ok || string(rejection.PrivateData) != reason {
					t.Fatalf("got %#v, want a rejection with %q", err, reason)
				}
			}
			rig.Is(t, attempt(Request.Refuse), verbs.ErrRefused)
			rig.Is(t, attempt(func(r Request) { rig.Is(t, r.Reject(make([]byte, 1000)), verbs.ErrLimit) }), verbs.ErrRefused)
			server := servers.endpoint(kind)
			rig.Is(t, attempt(func(r Request) { rig.Is(t, server.accept(ctx, r, strings.Repeat("a", 1000)), verbs.ErrLimit) }), verbs.ErrRefused)
			rig.Check(t, join(ctx, client, server, ln))
		}
	})
}

func TestClosedListenerRefuses(t *testing.T) {
	rig.Each(t, allWays, func(t *testing.T, w way) {
		ctx, client, servers := rig.Context(t), w.node(t).endpoint(verbs.Reliable), w.node(t)
		ln := servers.listen()
		_, err := servers.Listen(netip.Addr{}, ln.Qualifier())
		rig.Is(t, err, verbs.ErrInUse)
		waiting := aside(func() error { return client.connect(ctx, ln.Qualifier(), "") })
		rig.Eventually(t, "the request waits", func() bool { return len(ln.(*listener).ready) == 1 })
		rig.Check(t, ln.Close())
		rig.Is(t, waiting(), verbs.ErrRefused)
		_, err = ln.Next(ctx)
		rig.Is(t, err, verbs.ErrClosed)
		rig.Is(t, client.connect(ctx, 0, ""), verbs.ErrRefused)
	})
}

// In a network of its own, the ports are free and no other host has a route.
func TestAddressesAndQualifiers(t *testing.T) {
	rig.InOwnNetwork(t, func() {
		rig.IP(t, "link set lo up")
		const wide, port = 0x1122334455, 0x1122334455%32001 + 33534
		for _, w := range allWays {
			ctx, client, server := rig.Context(t), w.node(t).endpoint(verbs.Reliable), w.node(t).endpoint(verbs.Reliable)
			_, err := client.Connect(ctx, client.qp, netip.MustParseAddr("198.51.100.1"), 1234, nil)
			rig.Is(t, err, ErrUnreachable)
			_, err = client.Connect(ctx, client.qp, netip.Addr{}, 1234, nil)
			rig.Is(t, err, verbs.ErrInvalid)
			if w.method == "scm" { // the conformance suite shows this for the others
				began := time.Now()
				if rig.Is(t, client.connect(ctx, wide, ""), verbs.ErrRefused); time.Since(began) < 400*time.Millisecond {
					t.Error("a refusal wasn't retried for half a second")
				}
			}
			ln, err := server.Listen(netip.IPv4Unspecified(), wide)
			rig.Check(t, err)
			if w.method != "cma" {
				rig.Is(t, client.connect(ctx, port, ""), verbs.ErrRefused)
			}
			rig.Check(t, join(ctx, client, server, ln), ln.Close())
			equal(t, "the qualifier", ln.Qualifier(), wide)
			equal(t, "the port", client.conn.Peer().Remote.Port(), port)
		}
	})
}

func TestClientGivesUp(t *testing.T) {
	rig.Each(t, outOfBandWays, func(t *testing.T, w way) {
		ctx, cancel := context.WithCancel(rig.Context(t))
		client, servers := w.node(t).endpoint(verbs.Reliable), w.node(t)
		ln := servers.listen()
		result := aside(func() error { return client.connect(ctx, ln.Qualifier(), "") })
		r := next(t, ln)
		cancel()
		rig.Is(t, result(), context.Canceled)
		rig.Is(t, servers.endpoint(verbs.Reliable).accept(rig.Context(t), r, ""), verbs.ErrDisconnected)
		rig.Check(t, join(rig.Context(t), client, servers.endpoint(verbs.Reliable), ln))
	})
}

func TestDatagrams(t *testing.T) {
	rig.Each(t, datagramWays, func(t *testing.T, w way) {
		ctx, client, server := rig.Context(t), w.node(t).endpoint(verbs.Datagram), w.node(t).endpoint(verbs.Datagram)
		ln, long := server.listen(), strings.Repeat("p", client.PrivateData())
		connected := aside(func() error { return client.connect(ctx, ln.Qualifier(), long) })
		r := next(t, ln)
		equal(t, "the type", r.Peer().Type, verbs.Datagram)
		rig.Check(t, server.accept(ctx, r, long), connected())
		for _, e := range []*endpoint{client, server} {
			peer := e.conn.Peer()
			equal(t, "the private data", string(peer.PrivateData), long)
			ah, err := e.pd.NewAH(peer.Path)
			rig.Check(t, err, e.conn.Close(ctx))
			rig.CloseAtEnd(t, ah)
			rig.Check(t, e.send("hello", verbs.Destination{AH: ah, QPN: peer.QPN, QKey: verbs.OwnQKey}))
		}
		for _, e := range []*endpoint{client, server} {
			got, err := e.succeed(ctx, 2)
			rig.Check(t, err)
			equal(t, "the datagram", got[verbs.GRHSize:], "hello")
		}

		// The same listener takes the other kind, but not with this queue pair.
		reliable := client.endpoint(verbs.Reliable)
		connected = aside(func() error { return reliable.connect(ctx, ln.Qualifier(), "") })
		rig.Is(t, server.accept(ctx, next(t, ln), ""), verbs.ErrInvalid)
		rig.Is(t, connected(), verbs.ErrRefused)
		rig.Check(t, join(ctx, reliable, server.endpoint(verbs.Reliable), ln))
	})
}

func TestUnsupported(t *testing.T) {
	device := way{"cma", "iwarp"}.node(t).device
	for _, method := range []string{"scm", "ucm"} {
		_, err := methods[method](device, Options{Logger: slog.Default()})
		if rig.Is(t, err, verbs.ErrUnsupported); !strings.Contains(err.Error(), "use cma") {
			t.Errorf("%q names no cure", err)
		}
	}
}

// crowd connects n pairs at once, checks that each has its own partner, and disconnects them.
func crowd(t *testing.T, clients, servers *node, n int) {
	ctx, ln := rig.Context(t), servers.listen()
	failures := make(chan error, 2*n)
	var all, traded sync.WaitGroup
	traded.Add(2 * n)
	play := func(e *endpoint, connect func() (name string, _ error)) {
		all.Go(func() {
			name, err := connect()
			var got string
			if err == nil {
				got, err = e.trade(ctx, name)
			}
			if err == nil && got != name {
				err = fmt.Errorf("%q is connected to %q", name, got)
			}
			// The first failure is the cause, and leaves a partner to time out.
			if traded.Done(); err == nil {
				traded.Wait()
				err = e.conn.Close(ctx)
			}
			failures <- err
		})
	}
	for i := range n {
		client, server, name := clients.endpoint(verbs.Reliable), servers.endpoint(verbs.Reliable), strconv.Itoa(i)
		play(client, func() (string, error) { return name, client.connect(ctx, ln.Qualifier(), name) })
		play(server, func() (string, error) {
			r, err := ln.Next(ctx)
			if err != nil {
				return "", err
			}
			return string(r.Peer().PrivateData), server.accept(ctx, r, "")
		})
	}
	all.Wait()
	for range 2 * n {
		rig.Check(t, <-failures)
	}
	equal(t, "requests received", servers.Counters()["cm_req_rx"], uint64(n))
}

func TestFiveHundredAtOnce(t *testing.T) {
	for _, w := range allWays {
		t.Run(w.String(), func(t *testing.T) { crowd(t, w.node(t), w.node(t), 500) })
	}
}

func TestLostAndRepeatedDatagrams(t *testing.T) {
	rig.Each(t, []way{{"ucm", "shm"}, {"ucm", "roce"}}, func(t *testing.T, w way) {
		clients, servers := w.node(t), w.node(t)
		for _, n := range []*node{clients, servers} {
			m, lost := n.Manager.(*ucm), make(map[uint64]int)
			m.lock()
			m.copies = func(message *wire.Message) int {
				copies := rand.N(3)
				if copies == 0 {
					if lost[message.From]++; lost[message.From] > 2 { // which keeps the test short
						copies = 1
					}
				}
				return copies
			}
			m.unlock()
		}
		crowd(t, clients, servers, 100)
		for _, name := range []string{"cm_err_req_dup", "cm_err_rep_retry"} {
			if servers.Counters()[name] == 0 {
				t.Errorf("%s is zero", name)
			}
		}
	})
}

// The receiver of a last message closes at once, and so does the sender when it hears of that. The message
// must count as sent.
func TestRoundsLoseAndLeakNothing(t *testing.T) {
	rig.Alone(t, func() {
		for _, w := range allWays {
			rig.LeaksNothing(t, func() {
				for range 40 {
					round(t, w)
				}
			})
		}
	})
}

func round(t *testing.T, w way) {
	ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
	defer cancel()
	clients, servers := w.start(t), w.start(t)
	defer clients.stop()
	defer servers.stop()
	client, server := clients.open(verbs.Reliable), servers.open(verbs.Reliable)
	defer client.release()
	defer server.release()
	ln, err := servers.Listen(netip.Addr{}, 0)
	rig.Check(t, err)
	rig.Check(t, join(ctx, client, server, ln), ln.Close())
	closed := aside(func() error {
		_, err := server.succeed(ctx, 1)
		return errors.Join(err, server.conn.Close(ctx))
	})
	rig.Check(t, client.send("last", verbs.Destination{}), client.awaitEnd(ctx), client.conn.Close(ctx))
	_, err = client.succeed(ctx, 1)
	if err = errors.Join(closed(), err); err != nil {
		t.Fatalf("%v: %v", w, err)
	}
}
