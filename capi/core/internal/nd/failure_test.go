package nd

import (
	"bytes"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

// bareClient connects a plain socket to the end, and has read the acceptance.
func (h *host) bareClient(server *end) *net.TCPConn {
	l, address := h.listen()
	conn, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(address))
	rig.Check(h.t, err)
	h.t.Cleanup(func() { _ = conn.Close() })
	const request = "MPA ID Req Frame\x40\x01\x00\x00" // with CRCs, revision 1, no private data
	_, err = io.WriteString(conn, request)
	rig.Check(h.t, err)
	want(h.t, server.await(l).wait(), Success)
	want(h.t, server.accept().wait(), Success)
	_, err = io.ReadFull(conn, make([]byte, len(request)))
	rig.Check(h.t, err)
	return conn
}

func (e *end) setTimeout(timeout time.Duration) {
	rig.Check(e.t, e.qp.Modify(verbs.QPAttrs{Timeout: timeout}, verbs.AttrTimeout))
}

func TestOldestRequestTellsOfAFailure(t *testing.T) {
	for name, c := range map[string]struct {
		sent          string
		reset, silent bool
		oldest        Status
	}{
		"orderly close":      {oldest: Canceled},
		"reset":              {reset: true, oldest: IOTimeout},
		"close in a frame":   {sent: "\x00", oldest: IOTimeout},
		"silence in a frame": {sent: "\x00", silent: true, oldest: IOTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t)
			e := h.newEnd(nil)
			if c.silent {
				e.setTimeout(100 * time.Millisecond)
			}
			want(t, max(e.Receive(1, nil), e.Receive(2, nil)), Success)
			peer := h.bareClient(e)
			_, err := io.WriteString(peer, c.sent)
			rig.Check(t, err)
			if c.reset {
				rig.Check(t, peer.SetLinger(0))
			}
			if !c.silent {
				rig.Check(t, peer.Close())
			}
			want(t, pend(t, e.connector.NotifyDisconnect).wait(), Success)
			want(t, pend(t, e.connector.Disconnect).wait(), Success)
			e.expect(1, TypeReceive, c.oldest)
			e.expect(2, TypeReceive, Canceled)
		})
	}
}

func TestPeersOwnFaultOnlyCancels(t *testing.T) {
	client, server := newHost(t).pair()
	want(t, max(server.Receive(1, nil), client.Send(2, []Piece{{Addr: client.at(0), Len: 1}}, 0)), Success)
	client.expect(2, TypeSend, AccessViolation)
	server.expect(1, TypeReceive, Canceled)
}

func TestRefusalReachesARequest(t *testing.T) {
	client, server := newHost(t).pair()
	want(t, max(client.Receive(1, nil), client.Receive(2, nil)), Success)
	want(t, client.Write(3, client.piece(0, 8), uint64(server.at(0))-8, server.region.RemoteToken(), SilentSuccess), Success)
	var results []Result
	rig.Eventually(t, "the last receive", func() bool {
		var out [4]Result
		results = append(results, out[:client.cq.Results(out[:], nil)]...)
		return len(results) > 0 && results[len(results)-1].Context == 2
	})
	want(t, results[0].Status, RemoteError) // the write's own, if the refusal came in time
	for _, r := range results[1:] {
		want(t, r.Status, Canceled)
	}
}

func TestDisconnectOnlyLogsAPeerThatDoesNotConfirm(t *testing.T) {
	for _, name := range []string{"slow", "resetting"} {
		t.Run(name, func(t *testing.T) {
			var log bytes.Buffer
			h := newHost(t)
			h.provider.log = slog.New(slog.NewTextHandler(&log, nil))
			e := h.newEnd(nil)
			if name == "slow" {
				e.setTimeout(100 * time.Millisecond)
			}
			want(t, e.Receive(1, nil), Success)
			peer := h.bareClient(e)
			parting := pend(t, e.connector.Disconnect)
			if name == "resetting" {
				_, err := io.Copy(io.Discard, peer)
				rig.Check(t, err)
				rig.Check(t, peer.SetLinger(0))
				rig.Check(t, peer.Close())
			}
			want(t, parting.wait(), Success)
			e.expect(1, TypeReceive, Canceled)
			if !strings.Contains(log.String(), "may lack") {
				t.Errorf("the log has %q", &log)
			}
		})
	}
}

func TestLastSendMayCrossThePeersLeaving(t *testing.T) {
	for range 20 {
		h := newHost(t)
		client, server := h.pair()
		want(t, server.Receive(0, nil), Success)
		var leaving sync.WaitGroup
		leaving.Go(func() { h.release(server.QueuePair) })
		want(t, client.Send(0, nil, 0), Success)
		want(t, pend(t, client.connector.Disconnect).wait(), Success)
		leaving.Wait()
	}
}

func TestReleaseAtOnceDuringEachStep(t *testing.T) {
	for name, begin := range map[string]func(h *host, client, server *end) []*testCall{
		"connect": func(h *host, client, server *end) []*testCall {
			l, address := h.listen()
			return []*testCall{server.await(l), client.dial(address)}
		},
		"accept": func(h *host, client, server *end) []*testCall {
			l, address := h.listen()
			connecting := client.dial(address)
			want(h.t, server.await(l).wait(), Success)
			return []*testCall{connecting, server.accept()}
		},
		"answered": func(h *host, client, server *end) []*testCall {
			return []*testCall{h.answer(client, server), pend(h.t, server.connector.NotifyDisconnect)}
		},
		"complete": func(h *host, client, server *end) []*testCall {
			accepting := h.answer(client, server)
			want(h.t, client.connector.CompleteConnect(), Success)
			return []*testCall{accepting}
		},
		"disconnect": func(h *host, client, server *end) []*testCall {
			h.join(client, server)
			return []*testCall{
				pend(h.t, server.connector.NotifyDisconnect), pend(h.t, client.connector.Disconnect), pend(h.t, server.connector.Disconnect),
			}
		},
	} {
		for range 30 {
			t.Run(name, func(t *testing.T) {
				h := newHost(t)
				client, server := h.newEnd(nil), h.newEnd(nil)
				want(t, max(client.Receive(0, nil), server.Receive(0, nil)), Success)
				calls := append([]*testCall{client.notify(NotifyAny), server.notify(NotifyAny)}, begin(h, client, server)...)
				var all sync.WaitGroup
				for _, release := range h.releases {
					all.Go(func() {
						time.Sleep(rand.N(300 * time.Microsecond))
						release()
					})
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
}

func TestLocalAddressWhileConnecting(t *testing.T) {
	h := newHost(t)
	client, server := h.newEnd(nil), h.newEnd(nil)
	l, address := h.listen()
	connecting := client.dial(address)
	if local := made(client.connector.LocalAddress()); local != loopback {
		t.Errorf("while connecting, the address is %v", local)
	}
	want(t, server.await(l).wait(), Success)
	server.accept()
	want(t, connecting.wait(), Success)
	if local := made(client.connector.LocalAddress()); local != made(server.connector.PeerAddress()) {
		t.Errorf("once accepted, the address is %v", local)
	}
}

func TestResizeTellsShortageFromOverflow(t *testing.T) {
	p := newHost(t).provider
	want(t, p.resizeStatus(verbs.ErrInvalid), BufferOverflow)
	want(t, p.resizeStatus(verbs.ErrLimit), InsufficientResources)
}
