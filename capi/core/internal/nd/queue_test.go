package nd

import (
	"net"
	"os"
	"runtime"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

// capi/nd asserts the same of the declarations.
func TestLayouts(t *testing.T) {
	got := [...]uintptr{unsafe.Sizeof(Piece{}), unsafe.Sizeof(Result{}), unsafe.Offsetof(Result{}.Type), unsafe.Sizeof(Info{}), unsafe.Offsetof(Info{}.Flags)}
	if got != [...]uintptr{16, 32, 24, 96, 92} {
		t.Errorf("the sizes and offsets are %v", got)
	}
}

func TestEachResultNotifiesOnce(t *testing.T) {
	client, server := newHost(t).pair()
	for id := range uint64(3) {
		want(t, server.Receive(id, nil), Success)
	}
	client.deliver(server, 0)
	want(t, server.notify(NotifyAny).now(), Success) // it came first, and isn't missed

	first, second, errors := server.notify(NotifyAny), server.notify(NotifySolicited), server.notify(NotifyErrors)
	want(t, first.now(), Pending)
	server.expect(0, TypeReceive, Success)
	client.deliver(server, 0)
	server.expect(1, TypeReceive, Success) // taking it doesn't lose the notification
	want(t, first.wait(), Success)
	want(t, second.wait(), Success)

	last := server.notify(NotifyAny)
	server.cq.Cancel()
	want(t, last.now(), Canceled)
	want(t, errors.now(), Canceled)
}

func TestSolicitedNotification(t *testing.T) {
	client, server := newHost(t).pair()
	for id := range uint64(4) {
		want(t, server.Receive(id, nil), Success)
	}
	call := server.notify(NotifySolicited)
	client.deliver(server, 0)
	server.expect(0, TypeReceive, Success)
	client.deliver(server, 0)
	want(t, call.now(), Pending)
	client.deliver(server, Solicit)
	want(t, call.wait(), Success)

	call = server.notify(NotifySolicited)
	want(t, call.now(), Pending)
	want(t, client.Flush(), Success)
	want(t, call.wait(), Success) // a failure counts
}

// A lost notification would stall this for good.
func TestPingPongByNotification(t *testing.T) {
	client, server := newHost(t).pair()
	const rounds = 2000
	play := func(e *end, serves bool) Status {
		var out [4]Result
		for round := range rounds {
			if serves || round > 0 {
				for e.cq.Results(out[:], nil) == 0 {
					call := newCall(t)
					if e.cq.Notify(NotifyAny, call); call.wait() != Success {
						return IOTimeout
					}
				}
			}
			if status := max(out[0].Status, e.Receive(0, nil), e.Send(0, nil, SilentSuccess)); status != Success {
				return status
			}
		}
		return Success
	}
	want(t, server.Receive(0, nil), Success)
	served := make(chan Status)
	go func() { served <- play(server, true) }()
	want(t, max(play(client, false), <-served), Success)
}

func TestResultsOutliveTheirQueuePair(t *testing.T) {
	h := newHost(t)
	e := h.newEnd(nil)
	const posted = 3*pollBatch + 1
	for id := range uint64(posted) {
		want(t, e.Receive(id, nil), Success)
	}
	h.release(e.QueuePair)
	want(t, e.cq.Resize(posted-1), BufferOverflow)
	want(t, e.cq.Resize(posted), Success)
	out := make([]Result, posted+1)
	if n := e.cq.Results(out[:5], nil) + e.cq.Results(out[5:], nil); n != posted {
		t.Fatalf("there are %d results", n)
	}
	for id, r := range out[:posted] {
		if r != (Result{Status: Canceled, QueuePairContext: endContext, Context: uint64(id)}) {
			t.Fatalf("result %d is %+v", id, r)
		}
	}
}

func TestQueueThatIsNeverPolledOverruns(t *testing.T) {
	h := newHost(t)
	h.limits.CQDepth = 256
	e := h.newEnd(nil)
	errors := e.notify(NotifyErrors)
	for range 2 {
		want(t, errors.now(), Pending)
		for range 200 {
			want(t, e.Receive(0, nil), Success)
		}
		want(t, e.Flush(), Success)
		e.cq.Notify(NotifyAny, newCall(t))
	}
	want(t, errors.now(), BufferOverflow)
	want(t, e.cq.Notify(NotifyAny, newCall(t)), BufferOverflow)
}

func TestSharedQueueRunsLow(t *testing.T) {
	h := newHost(t)
	shared := own(h, made(h.NewSharedQueue(4, 1, 3)))
	client, server := h.newEnd(nil), h.newEnd(shared)
	h.join(client, server)
	for id := range uint64(4) {
		want(t, shared.Receive(id, nil), Success)
	}
	want(t, shared.Receive(4, nil), NoMoreEntries)
	want(t, shared.Modify(3, 1), BufferOverflow)

	call := pend(t, shared.Notify)
	client.deliver(server, 0)
	want(t, call.now(), Pending)
	client.deliver(server, 0)
	want(t, call.wait(), Success)

	want(t, shared.Receive(4, nil), Success)
	client.deliver(server, 0)
	want(t, pend(t, shared.Notify).wait(), Success) // it ran low before it was asked

	h.release(shared)
	client.deliver(server, 0)
	for id := range uint64(4) {
		server.expect(id, TypeReceive, Success)
	}
}

func TestPostingAndPollingAllocateNothing(t *testing.T) {
	if rig.UnderRaceDetector() {
		t.Skip("the race detector allocates")
	}
	h := newHost(t)
	client, server := h.pair()
	window := own(h, made(h.NewWindow()))
	source, sink, out := client.piece(0, 32), server.piece(64, 32), make([]Result, 8)
	remote, token := uint64(server.at(0)), server.region.RemoteToken()
	var worst Status
	allocations := testing.AllocsPerRun(200, func() {
		worst = max(worst, server.Receive(0, sink), client.Send(0, source, Inline), client.Write(0, source, remote, token, 0),
			client.Bind(0, client.region, window, client.at(0), 8, AllowRead), client.Invalidate(0, window, 0),
			client.Read(0, source, remote, token, 0))
		for left, deadline := 6, time.Now().Add(patience); left > 0 && time.Now().Before(deadline); runtime.Gosched() {
			left -= client.cq.Results(out, nil) + server.cq.Results(out, nil)
		}
	})
	rig.Check(t, client.qp.Err())
	if want(t, worst, Success); allocations > 0 {
		t.Errorf("a round allocates %v times", allocations)
	}
}

func TestEveryFailureHasAStatus(t *testing.T) {
	want(t, statusOf(&net.OpError{Op: "dial", Err: os.NewSyscallError("connect", syscall.EHOSTUNREACH)}), HostUnreachable)
	for status := verbs.StatusFlushed; status <= verbs.StatusReceiverNotReady; status++ {
		if got := statusOf(&verbs.QPError{Status: status}); !got.Failed() || got == Unsuccessful {
			t.Errorf("%v became %v", status, got)
		}
	}
}
