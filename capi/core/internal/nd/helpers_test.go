package nd

import (
	"bytes"
	"errors"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/verbs"
)

const patience = 30 * time.Second

var loopback = netip.MustParseAddrPort("127.0.0.1:0")

func want(t *testing.T, got, wanted Status) {
	t.Helper()
	if got != wanted {
		t.Fatalf("the status is %v, want %v", got, wanted)
	}
}

// made takes the results of a constructor that must succeed.
func made[T any](value T, status Status) T {
	if status != Success {
		panic("the status is " + status.String())
	}
	return value
}

// A testCall fails its test unless it is used as [Call] says.
type testCall struct {
	t               *testing.T
	begun, finished atomic.Int32
	done            chan Status
}

func newCall(t *testing.T) *testCall { return &testCall{t: t, done: make(chan Status, 2)} }

func (c *testCall) Begin() { c.begun.Add(1) }

func (c *testCall) Finish(status Status) {
	if c.finished.Add(1) != 1 || c.begun.Load() != 1 {
		c.t.Errorf("a call was begun %d times, and finished %d", c.begun.Load(), c.finished.Load())
	}
	c.done <- status
}

func (c *testCall) wait() Status {
	select {
	case status := <-c.done:
		return status
	case <-time.After(patience):
		return Pending
	}
}

func (c *testCall) now() Status {
	if c.finished.Load() == 0 {
		return Pending
	}
	return c.wait()
}

// pend makes a call that must be left pending.
func pend(t *testing.T, method func(Call) Status) *testCall {
	t.Helper()
	c := newCall(t)
	want(t, method(c), Pending)
	return c
}

// A host is an adapter, and fails its test unless releasing everything closes the device.
type host struct {
	*Adapter
	t        *testing.T
	stderr   bytes.Buffer
	releases map[interface{ Release() }]func()
}

func newHost(t *testing.T) *host {
	h := &host{t: t, releases: make(map[interface{ Release() }]func())}
	p, err := NewProvider(func() (*verbs.Device, error) { return iwarp.Open(iwarp.Options{}) }, &h.stderr)
	rig.Check(t, err)
	h.Adapter = own(h, made(p.OpenAdapter(AdapterID)))
	t.Cleanup(func() {
		for _, release := range h.releases {
			release()
		}
		if _, err := h.device.Addresses(netip.Addr{}); !errors.Is(err, verbs.ErrClosed) {
			t.Errorf("the device is still open: %v", h.device.Close())
		}
		if len(p.bound) > 0 {
			t.Errorf("ports are still reserved: %v", p.bound)
		}
	})
	return h
}

// own has an object released when the test ends, in no particular order, unless release comes first.
func own[T interface{ Release() }](h *host, object T) T {
	h.releases[object] = sync.OnceFunc(object.Release)
	return object
}

func (h *host) release(object interface{ Release() }) { h.releases[object]() }

func (h *host) listen() (*Listener, netip.AddrPort) {
	l := own(h, h.NewListener())
	want(h.t, l.Bind(loopback), Success)
	want(h.t, l.Listen(), Success)
	return l, made(l.LocalAddress())
}

// An end is a queue pair with all that it needs.
type end struct {
	*QueuePair
	t         *testing.T
	cq        *CompletionQueue
	connector *Connector
	region    *Region
	bytes     []byte
}

const endContext = 0xfeed_0000_0000_0001

func (h *host) newEnd(shared *SharedQueue) *end {
	e := &end{t: h.t, cq: own(h, made(h.NewCompletionQueue(256))), connector: own(h, h.NewConnector()), bytes: make([]byte, 4096)}
	e.QueuePair = own(h, made(h.NewQueuePair(QueuePairOptions{
		ReceiveQueue: e.cq, InitiatorQueue: e.cq, Shared: shared, Context: endContext,
		ReceiveDepth: 200, InitiatorDepth: 200, ReceivePieces: 2, InitiatorPieces: 2, Inline: 64,
	})))
	e.region = own(h, h.NewRegion())
	want(h.t, e.region.Register(e.at(0), uint64(len(e.bytes)), AllowRemoteRead|AllowRemoteWrite), Success)
	return e
}

func (e *end) at(offset int) uintptr { return cmem.Address(&e.bytes[offset]) }

func (e *end) piece(offset int, n uint32) []Piece {
	return []Piece{{Addr: e.at(offset), Len: n, Token: e.region.LocalToken()}}
}

func (e *end) offer() Offer { return Offer{QueuePair: e.QueuePair, InboundReads: 4, OutboundReads: 4} }

func (e *end) dial(address netip.AddrPort) *testCall {
	e.t.Helper()
	return pend(e.t, func(c Call) Status { return e.connector.Connect(address, e.offer(), c) })
}

func (e *end) await(l *Listener) *testCall {
	e.t.Helper()
	return pend(e.t, func(c Call) Status { return l.NextRequest(e.connector, c) })
}

func (e *end) accept() *testCall {
	e.t.Helper()
	return pend(e.t, func(c Call) Status { return e.connector.Accept(e.offer(), c) })
}

func (e *end) notify(wanted NotifyType) *testCall {
	e.t.Helper()
	return pend(e.t, func(c Call) Status { return e.cq.Notify(wanted, c) })
}

// answer takes a handshake as far as the client's CompleteConnect, and returns the server's call.
func (h *host) answer(client, server *end) (accepting *testCall) {
	h.t.Helper()
	l, address := h.listen()
	connecting := client.dial(address)
	want(h.t, server.await(l).wait(), Success)
	accepting = server.accept()
	want(h.t, connecting.wait(), Success)
	return accepting
}

func (h *host) join(client, server *end) {
	h.t.Helper()
	accepting := h.answer(client, server)
	want(h.t, client.connector.CompleteConnect(), Success)
	want(h.t, accepting.wait(), Success)
}

func (h *host) pair() (client, server *end) {
	client, server = h.newEnd(nil), h.newEnd(nil)
	h.join(client, server)
	return client, server
}

// expect waits for the next result.
func (e *end) expect(context uint64, kind RequestType, status Status) Result {
	e.t.Helper()
	var out [1]Result
	rig.Eventually(e.t, "a result", func() bool { return e.cq.Results(out[:], nil) == 1 })
	if r := out[0]; r.Context != context || r.Type != kind || r.Status != status || r.QueuePairContext != endContext {
		e.t.Fatalf("the result is %+v, want context %d, type %d and status %v", r, context, kind, status)
	}
	return out[0]
}

// deliver sends an empty message, and returns once it is in the peer's queue.
func (e *end) deliver(peer *end, flags Flags) {
	e.t.Helper()
	want(e.t, e.Send(0, nil, flags|SilentSuccess), Success)
	want(e.t, e.Read(0, e.piece(0, 1), uint64(peer.at(0)), peer.region.RemoteToken(), 0), Success)
	e.expect(0, TypeRead, Success)
}
