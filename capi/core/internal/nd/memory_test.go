package nd

import (
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
)

func (e *end) bind(r *Region, w *Window) {
	e.t.Helper()
	want(e.t, e.Bind(1, r, w, e.at(8), 8, AllowRead), Success)
	e.expect(1, TypeBind, Success)
}

func (e *end) readWindow(peer *end, token uint32, status Status) {
	e.t.Helper()
	want(e.t, e.Read(2, e.piece(0, 8), uint64(peer.at(8)), token, 0), Success)
	e.expect(2, TypeRead, status)
}

func TestReleasingARegionRevokesItsWindowsOnly(t *testing.T) {
	h := newHost(t)
	client, server := h.pair()
	other := own(h, h.NewRegion())
	want(t, other.Register(server.at(0), 16, 0), Success)
	stays, moves := own(h, made(h.NewWindow())), own(h, made(h.NewWindow()))
	server.bind(other, stays)
	server.bind(other, moves)
	want(t, server.Invalidate(0, moves, SilentSuccess), Success)
	server.bind(server.region, moves)

	want(t, other.Deregister(), DeviceBusy)
	client.readWindow(server, stays.RemoteToken(), Success)
	h.release(other)
	client.readWindow(server, moves.RemoteToken(), Success)
	revoked := stays.RemoteToken()
	server.bind(server.region, stays)
	client.readWindow(server, stays.RemoteToken(), Success)
	client.readWindow(server, revoked, RemoteError)
}

func TestFailedMoveDoesNotKeepARegion(t *testing.T) {
	h := newHost(t)
	_, server := h.pair()
	other, w := own(h, h.NewRegion()), own(h, made(h.NewWindow()))
	want(t, other.Register(server.at(0), 16, 0), Success)
	server.bind(other, w)
	want(t, server.Bind(1, server.region, w, server.at(0), 8, AllowRead), Success)
	server.expect(1, TypeBind, InvalidDeviceRequest)
	h.release(other)
	if other.mr.Load() != nil {
		t.Error("the buffer is still registered")
	}
}

func TestWindowOutlivesItsConnection(t *testing.T) {
	h := newHost(t)
	_, server := h.pair()
	reused, left := own(h, made(h.NewWindow())), own(h, made(h.NewWindow()))
	server.bind(server.region, reused)
	server.bind(server.region, left)
	h.release(server.QueuePair)

	client, next := h.pair()
	next.bind(next.region, reused)
	want(t, server.region.Deregister(), Success)
	client.readWindow(next, reused.RemoteToken(), Success)
}

func TestPeerInvalidatesAWindow(t *testing.T) {
	h := newHost(t)
	client, server := h.pair()
	w := own(h, made(h.NewWindow()))
	server.bind(server.region, w)
	want(t, server.Receive(3, nil), Success)
	want(t, client.SendAndInvalidate(4, nil, w.RemoteToken(), 0), Success)
	client.expect(4, TypeSend, Success)
	out, invalidated := make([]Result, 1), make([]uint32, 1)
	rig.Eventually(t, "the message", func() bool { return server.cq.Results(out, invalidated) == 1 })
	if out[0].Status != Success || invalidated[0] != w.RemoteToken() {
		t.Fatalf("got %+v and token %#x, want %#x", out[0], invalidated[0], w.RemoteToken())
	}
	server.bind(server.region, w)
}
