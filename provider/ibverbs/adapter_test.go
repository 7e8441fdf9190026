//go:build linux

package ibverbs_test

import (
	"errors"
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

// connectedEnds returns the two ends of a connection on the adapter under test.
func connectedEnds(t *testing.T) (h *rig.Host, initiator, target *rig.End) {
	needAdapter(t)
	h = rig.NewHost(t, config.Open)
	initiator, target = h.NewEnd(), h.NewEnd()
	initiator.Join(target, h.Listen(net.JoinHostPort(testHost, "0"), verbs.ListenOptions{}))
	return h, initiator, target
}

func wantFault(t *testing.T, e *rig.End, want verbs.Status) {
	t.Helper()
	if got := e.Next(); got.Status != want {
		t.Errorf("the request ended with %q, want %q", got.Status, want)
	}
	if fault, ok := errors.AsType[*verbs.QPError](e.QP.Err()); !ok || fault.Status != want {
		t.Errorf("the queue pair's error is %v, want %q", e.QP.Err(), want)
	}
}

// The conformance suite takes any status for a refusal. What an adapter does say must be passed on.
func TestRefusalHasTheAdaptersStatus(t *testing.T) {
	h, initiator, _ := connectedEnds(t)
	if !h.Device.Capabilities().Acknowledged {
		t.Skip("the device lacks Capabilities.Acknowledged")
	}
	mr := h.Alloc(8)
	initiator.Post(rig.Request(verbs.OpWrite, mr, 8, mr.Remote(1)))
	wantFault(t, initiator, verbs.StatusRemoteAccess)
}

func TestSilentPeerTimesOut(t *testing.T) {
	needAdapter(t)
	h := rig.NewHost(t, config.Open)
	if !h.Device.Capabilities().OutOfBand {
		t.Skip("the device lacks Capabilities.OutOfBand")
	}
	e, deaf := h.NewEnd(), h.NewEnd()
	peer, err := deaf.QP.Address()
	e.SetTimeout(50 * time.Millisecond)
	rig.Check(t, err)
	rig.ConnectOutOfBand(t, e.QP, peer)
	e.Post(verbs.SendRequest{Op: verbs.OpSend})
	wantFault(t, e, verbs.StatusRetryExceeded)
}

// On siw the provider holds the message back, and must let it go by itself.
func TestRequestBehindAReadNeedsNoPolling(t *testing.T) {
	h, initiator, target := connectedEnds(t)
	source, sink := h.Alloc(1<<20), h.Alloc(1<<20)
	target.Receive(7)
	initiator.Post(rig.Request(verbs.OpRead, sink, 1<<20, source.Remote(0)), verbs.SendRequest{Op: verbs.OpSend, Flags: verbs.Fence})
	if got := target.Succeed(); got.ID != 7 {
		t.Errorf("got the completion %+v", got)
	}
}

func TestNothingOutlivesTheDevice(t *testing.T) {
	use := func(t *testing.T) {
		h, initiator, target := connectedEnds(t)
		mr := h.Alloc(8)
		initiator.Do(rig.Request(verbs.OpRead, mr, 8, mr.Remote(0)))
		rig.Check(t, initiator.QP.Disconnect(rig.Context(t)))
		rig.Is(t, target.Failure(), verbs.ErrDisconnected)
	}
	needAdapter(t)
	t.Run("first", use) // The libraries keep some things for the life of the process.
	rig.LeaksNothing(t, func() { t.Run("again", use) })
}

// A call that meets Close must end with an error, and not touch what the libraries have freed.
func TestCloseDuringCalls(t *testing.T) {
	needAdapter(t)
	for round := range 50 {
		device, err := config.Open()
		rig.Check(t, err)
		pd, err := device.NewPD()
		rig.Check(t, err)
		cq, err := device.NewCQ(verbs.CQOptions{})
		rig.Check(t, err)
		qp, err := pd.NewQP(verbs.QPOptions{SendCQ: cq})
		rig.Check(t, err)
		var calls sync.WaitGroup
		calls.Go(func() {
			if _, err := qp.Connect(rig.Context(t), net.JoinHostPort(testHost, "9"), verbs.ConnOptions{}); err == nil {
				t.Error("connected to nobody")
			}
		})
		calls.Go(func() {
			for err := error(nil); !errors.Is(err, verbs.ErrClosed); {
				_, err = device.Addresses(netip.Addr{})
			}
		})
		time.Sleep(time.Duration(round) * 100 * time.Microsecond)
		rig.Check(t, qp.Close(), cq.Close(), pd.Close(), device.Close())
		calls.Wait()
	}
}

func TestRequestsOfAClosedListenerAreRefused(t *testing.T) {
	needAdapter(t)
	h := rig.NewHost(t, config.Open)
	listener, e := h.Listen(net.JoinHostPort(testHost, "0"), verbs.ListenOptions{}), h.NewEnd()
	time.AfterFunc(200*time.Millisecond, func() { _ = listener.Close() })
	_, err := e.QP.Connect(rig.Context(t), listener.Addr().String(), verbs.ConnOptions{})
	rig.Is(t, err, verbs.ErrRefused)
}
