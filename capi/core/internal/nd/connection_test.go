package nd

import (
	"math/rand/v2"
	"net/netip"
	"strings"
	"sync"
	"testing"

	"github.com/darter-rdma/darter/internal/hostaddr"
	"github.com/darter-rdma/darter/internal/rig"
)

func TestReleaseInAnyOrder(t *testing.T) {
	for round := range 60 {
		t.Run("", func(t *testing.T) {
			h := newHost(t)
			shared := own(h, made(h.NewSharedQueue(4, 1, 1)))
			client, server := h.newEnd(nil), h.newEnd(shared)
			h.join(client, server)
			want(t, client.Bind(0, client.region, own(h, made(h.NewWindow())), client.at(0), 8, AllowRead), Success)
			want(t, client.Receive(0, client.piece(0, 8)), Success)

			l, address := h.listen()
			unanswered := h.newEnd(nil)
			calls := []*testCall{
				h.newEnd(nil).dial(address), h.newEnd(nil).dial(address), unanswered.await(l), pend(t, shared.Notify),
				server.notify(NotifyErrors), pend(t, client.connector.NotifyDisconnect), pend(t, server.connector.NotifyDisconnect),
			}
			if round%3 == 0 {
				calls = append(calls, pend(t, client.connector.Disconnect))
			}
			var releases []func()
			for _, release := range h.releases {
				releases = append(releases, release)
			}
			rand.Shuffle(len(releases), func(i, j int) { releases[i], releases[j] = releases[j], releases[i] })
			var all sync.WaitGroup
			for _, release := range releases {
				if round%2 == 0 {
					release()
				} else {
					all.Go(release)
				}
			}
			all.Wait()
			for i, call := range calls {
				if call.now() == Pending {
					t.Errorf("call %d has outlived its object", i)
				}
			}
		})
	}
}

func TestReferenceDebugging(t *testing.T) {
	t.Setenv("DARTER_DEBUG", "refs")
	h := newHost(t)
	h.newEnd(nil)
	h.release(h.Adapter)
	for _, part := range []string{"queue pair 1, made at", "completion queue 1, made at", "memory region 1, made at"} {
		if !strings.Contains(h.stderr.String(), part) {
			t.Errorf("the report lacks %q:\n%s", part, &h.stderr)
		}
	}
}

func TestFailedConnectLeavesTheQueuePairAsItWas(t *testing.T) {
	h := newHost(t)
	client, server := h.newEnd(nil), h.newEnd(nil)
	want(t, client.Receive(7, nil), Success)

	l := own(h, h.NewListener())
	want(t, l.Bind(loopback), Success)
	want(t, client.dial(l.address).wait(), ConnectionRefused) // bound, but not listening
	want(t, l.Listen(), Success)

	connecting := client.dial(l.address)
	want(t, server.await(l).wait(), Success)
	copy(server.bytes, "no")
	want(t, server.connector.Reject(Buffer{server.at(0), 2}), Success)
	want(t, connecting.wait(), ConnectionRefused)
	if data := made(client.connector.PrivateData()); string(data) != "no" {
		t.Errorf("the private data is %q", data)
	}

	connecting = client.dial(l.address)
	client.connector.Cancel()
	want(t, connecting.now(), Canceled)

	h.join(client, server)
	server.deliver(client, 0)
	client.expect(7, TypeReceive, Success)
}

func TestQueuePairEndsItsHandshake(t *testing.T) {
	h := newHost(t)
	_, address := h.listen()
	e := h.newEnd(nil)
	want(t, e.Receive(1, nil), Success)
	connecting := e.dial(address)
	want(t, e.Flush(), Success)
	want(t, connecting.now(), Canceled)
	e.expect(1, TypeReceive, Canceled)

	connecting = e.dial(address)
	h.release(e.QueuePair)
	want(t, connecting.now(), Canceled)
}

func TestEveryEndOfAConnectionIsNoticed(t *testing.T) {
	for name, hangUp := range map[string]func(*host, *end){
		"disconnect": func(h *host, e *end) { want(h.t, pend(h.t, e.connector.Disconnect).wait(), Success) },
		"flush":      func(h *host, e *end) { want(h.t, e.Flush(), Success) },
		"connector":  func(h *host, e *end) { h.release(e.connector) },
		"queue pair": func(h *host, e *end) { h.release(e.QueuePair) },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t)
			client, server := h.pair()
			want(t, max(client.Receive(1, nil), server.Receive(2, nil), server.Receive(3, nil)), Success)
			notified := pend(t, server.connector.NotifyDisconnect)
			want(t, client.Send(0, nil, SilentSuccess), Success)
			hangUp(h, client)
			want(t, notified.wait(), Success)
			want(t, pend(t, server.connector.NotifyDisconnect).now(), Success)
			client.expect(1, TypeReceive, Canceled)
			server.expect(2, TypeReceive, Success)
			server.expect(3, TypeReceive, Canceled)

			want(t, pend(t, server.connector.Disconnect).wait(), Success)
			want(t, server.Send(0, nil, 0), ConnectionInvalid)
			want(t, server.connector.Connect(loopback, server.offer(), newCall(t)), ConnectionInvalid)
			fresh := h.newEnd(nil)
			fresh.connector = server.connector // which, unlike its queue pair, serves again
			h.join(h.newEnd(nil), fresh)
		})
	}
}

func TestLostEventsAreMadeUpFor(t *testing.T) {
	h := newHost(t)
	client, server := h.pair()
	h.watcher.stop()
	notified := pend(t, server.connector.NotifyDisconnect)
	want(t, client.Flush(), Success)
	rig.Eventually(t, "the end of the connection", func() bool { return server.qp.Err() != nil })
	want(t, notified.now(), Pending)
	h.mu.Lock()
	h.catchUp()
	h.mu.Unlock()
	want(t, notified.now(), Success)
}

func TestDisconnectReportsARefusedWrite(t *testing.T) {
	client, server := newHost(t).pair()
	want(t, client.Write(1, client.piece(0, 8), uint64(server.at(0))-8, server.region.RemoteToken(), 0), Success)
	want(t, pend(t, client.connector.Disconnect).wait(), RemoteError)
	want(t, pend(t, server.connector.Disconnect).wait(), Success)
}

func TestManyClientsWaitTheirTurn(t *testing.T) {
	h := newHost(t)
	l, address := h.listen()
	var connecting []*testCall
	for range 40 {
		connecting = append(connecting, h.newEnd(nil).dial(address))
	}
	for range connecting {
		server := h.newEnd(nil)
		want(t, server.await(l).wait(), Success)
		server.accept()
	}
	for _, call := range connecting {
		want(t, call.wait(), Success)
	}
}

func TestConnectorHoldsItsPort(t *testing.T) {
	h := newHost(t)
	l, address := h.listen()
	first, second := own(h, h.NewConnector()), own(h, h.NewConnector())
	want(t, first.Bind(address), SharingViolation)
	h.release(l)
	want(t, first.Bind(address), Success)
	want(t, second.Bind(address), SharingViolation)
	want(t, first.Bind(loopback), Success)
	want(t, second.Bind(address), Success)
	want(t, second.Bind(netip.AddrPort{}), InvalidAddress)
}

func TestIPv6WithoutReads(t *testing.T) {
	if up, _ := hostaddr.IsUp(netip.IPv6Loopback()); !up {
		t.Skip("this host lacks the address ::1")
	}
	h := newHost(t)
	client, server, l := h.newEnd(nil), h.newEnd(nil), own(h, h.NewListener())
	source := netip.AddrPortFrom(netip.IPv6Loopback(), 0)
	want(t, max(l.Bind(source), l.Listen(), client.connector.Bind(source), server.Receive(1, nil)), Success)
	want(t, client.connector.Connect(netip.AddrPortFrom(loopback.Addr(), 1), client.offer(), newCall(t)), InvalidAddress)
	connecting := pend(t, func(c Call) Status { return client.connector.Connect(l.address, Offer{QueuePair: client.QueuePair}, c) })
	want(t, server.await(l).wait(), Success)
	accepting := server.accept()
	want(t, max(connecting.wait(), client.connector.CompleteConnect(), accepting.wait()), Success)
	if seen := made(server.connector.PeerAddress()); seen != made(client.connector.LocalAddress()) || !seen.Addr().Is6() {
		t.Errorf("the client is at %v", seen)
	}
	want(t, client.Send(0, nil, SilentSuccess), Success)
	server.expect(1, TypeReceive, Success)
	want(t, client.Read(2, nil, 0, 0, 0), Success)
	client.expect(2, TypeRead, InvalidDeviceRequest)
}
