package darter_test

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/msg/adaptertest"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/verbs"
)

// allocatesNothing runs a step in windows of so many, until one has no allocation. The first ones
// may have some, while buffers grow. A step that allocates once in a window never passes.
func allocatesNothing(t *testing.T, what string, steps int, step func()) {
	t.Helper()
	if rig.UnderRaceDetector() { // which has pools drop things, and so only the step is tested
		step()
		return
	}
	clean := func() bool {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for range steps {
			step()
		}
		runtime.ReadMemStats(&after)
		return after.Mallocs == before.Mallocs
	}
	// The count includes the scheduler's own, which a busy machine has more of. So if it
	// isn't zero, a profile of a further window decides.
	defer func(rate int) { runtime.MemProfileRate = rate }(runtime.MemProfileRate)
	var culprits map[string]int64
	for range 10 {
		runtime.MemProfileRate = 0
		for range 2 {
			if clean() {
				return
			}
		}
		before := allocationsByFunction()
		if clean() { // which also refills the pools
			return
		}
		runtime.MemProfileRate = 1
		clean()
		runtime.MemProfileRate = 0
		culprits = allocationsByFunction()
		for name, n := range before {
			if culprits[name] -= n; culprits[name] == 0 {
				delete(culprits, name)
			}
		}
		if len(culprits) == 0 {
			return
		}
	}
	t.Errorf("%s: %d steps allocate in %v", what, steps, culprits)
}

// allocationsByFunction returns what this module's functions have allocated so far, but for what
// the runtime needed in order to run their goroutines or put them to sleep.
func allocationsByFunction() map[string]int64 {
	runtime.GC()
	var records []runtime.MemProfileRecord
	n, complete := 0, false
	for !complete {
		records = make([]runtime.MemProfileRecord, n+64)
		n, complete = runtime.MemProfile(records, true)
	}
	scheduling := []string{"time.Sleep", "runtime.acquireSudog", "runtime.malg", "runtime.allocm", "runtime.(*timers).addHeap"}
	counts := make(map[string]int64)
	for _, record := range records[:n] {
		for frames, more := runtime.CallersFrames(record.Stack()), true; more; {
			var frame runtime.Frame
			if frame, more = frames.Next(); slices.Contains(scheduling, frame.Function) {
				break
			}
			if name, ours := strings.CutPrefix(frame.Function, "github.com/darter-rdma/"); ours {
				counts[name] += record.AllocObjects
				break
			}
		}
	}
	return counts
}

// A meter is a connection with a queue and a buffer at each end. Its first error ends its context.
type meter struct {
	t        *testing.T
	ctx      context.Context
	fail     context.CancelCauseFunc
	a, b     end
	qa, qb   *darter.Queue
	src, dst []byte
	steps    int
}

// withOffload runs a test on each transport. Their budget is small, so that credit goes back
// within a window.
func withOffload(t *testing.T, test func(*testing.T, darter.Options)) {
	for _, transport := range []string{"shm", "iwarp", "roce"} {
		t.Run(transport, func(t *testing.T) { test(t, darter.Options{Transport: transport, UnexpectedMessages: 256}) })
	}
}

// openUndisturbed returns a node that keeps off RoCE's standard port. Every dialler on the host asks
// there first, those of other packages' tests too, and turning them away allocates.
func openUndisturbed(t *testing.T, options darter.Options) *darter.Node {
	t.Helper()
	if options.Transport == "roce" {
		device, err := roce.Open(roce.Options{UDPPort: rig.SparePort()})
		rig.Check(t, err)
		rig.CloseAtEnd(t, device)
		options.Devices = []*verbs.Device{device}
	}
	return open(t, options)
}

func newMeter(t *testing.T, options darter.Options) *meter {
	m := &meter{t: t, steps: 1000}
	m.ctx, m.fail = context.WithCancelCause(rig.Context(t))
	m.a, m.b = connect(t, openUndisturbed(t, options), openUndisturbed(t, options))
	m.qa, m.qb = m.a.queue(t, 0), m.b.queue(t, 0)
	return m
}

// onEveryBuffer runs a test with each kind and size of buffer.
func onEveryBuffer(t *testing.T, test func(*meter)) {
	withOffload(t, func(t *testing.T, options darter.Options) {
		for _, allocated := range []bool{false, true} {
			for n, steps := range map[int]int{8: 300, 4 << 10: 150, 64 << 10: 70, 1 << 20: 10} {
				t.Run(fmt.Sprintf("%d-alloc-%v", n, allocated), func(t *testing.T) {
					m := newMeter(t, options)
					m.src, m.dst, m.steps = m.a.buffer(t, n, allocated), m.b.buffer(t, n, allocated), steps
					test(m)
				})
			}
		}
	})
}

func (m *meter) check(err error) {
	if err != nil {
		m.fail(err)
	}
}

func (m *meter) received(_ darter.Message, err error) { m.check(err) }

func (m *meter) await(q *darter.Queue, count int) {
	var done [16]darter.Completion
	for count > 0 && m.ctx.Err() == nil {
		n, err := q.Wait(m.ctx, done[:min(count, len(done))])
		for m.check(err); n > 0; n, count = n-1, count-1 {
			m.check(done[n-1].Err)
		}
	}
}

// measure takes steps that have a part at each end, in a goroutine each.
func (m *meter) measure(what string, atA, atB func()) {
	m.t.Helper()
	const cue = barrierTag + 1
	finished := aside(m.t, func() error {
		for stop := make([]byte, 1); ; {
			msg, err := m.b.Recv(m.ctx, cue, stop)
			if m.check(err); err != nil || msg.Len > 0 {
				return context.Cause(m.ctx)
			}
			atB()
			m.check(m.b.Send(m.ctx, cue, nil))
		}
	})
	allocatesNothing(m.t, what, m.steps, func() {
		m.check(m.a.Send(m.ctx, cue, nil))
		atA()
		m.received(m.a.Recv(m.ctx, cue, nil))
	})
	m.check(m.a.Send(m.ctx, cue, []byte{0}))
	finished()
}

// expect posts receives for so many tags, the highest first, and then lets a go on.
func (m *meter) expect(from *darter.Peer, count int) {
	for tag := count - 1; tag >= 0; tag-- {
		m.check(m.qb.Recv(0, darter.Match{Peer: from, Tag: uint64(tag)}, m.dst))
	}
	m.qb.Submit()
	m.check(m.b.Send(m.ctx, barrierTag, nil))
	m.await(m.qb, count)
}

// sendAhead sends messages tagged from 0 up, and then lets b go on.
func (m *meter) sendAhead(count int) {
	for tag := range uint64(count) {
		m.check(m.qa.Send(0, m.a.Peer, tag, m.src))
	}
	m.check(m.qa.Send(0, m.a.Peer, barrierTag, nil))
	m.await(m.qa, count+1)
}

func (m *meter) awaitTurn(e end) { m.received(e.Recv(m.ctx, barrierTag, nil)) }

// sendExpected measures a queue's sends to receives that are waiting.
func (m *meter) sendExpected(what string, count int) {
	m.t.Helper()
	m.measure(what, func() {
		m.awaitTurn(m.a)
		m.sendAhead(count)
	}, func() {
		m.expect(nil, count)
		m.awaitTurn(m.b)
	})
}

func TestMessagesAllocateNothing(t *testing.T) {
	onEveryBuffer(t, func(m *meter) {
		m.sendExpected("Queue.Send, expected", 2)
		m.measure("Peer.Send, expected", func() {
			m.awaitTurn(m.a)
			m.check(m.a.Send(m.ctx, 0, m.src))
		}, func() { m.expect(m.b.Peer, 1) })
		m.measure("each kind of receive, unexpected", func() { m.sendAhead(3) }, func() {
			m.awaitTurn(m.b)
			m.received(m.b.Recv(m.ctx, 2, m.dst))
			m.received(m.b.node.Recv(m.ctx, darter.Match{Tag: 1}, m.dst))
			m.check(m.qb.Recv(0, darter.Match{}, m.dst))
			m.await(m.qb, 1)
		})
		m.measure("a blocking ping-pong", func() {
			m.check(m.a.Send(m.ctx, 0, m.src))
			m.received(m.a.Recv(m.ctx, 0, m.src))
		}, func() {
			m.received(m.b.node.Recv(m.ctx, darter.Match{Ignore: 1}, m.dst))
			m.check(m.b.Send(m.ctx, 0, m.dst))
		})
	})
}

func TestLongListsAllocateNothing(t *testing.T) {
	const count = 200
	withOffload(t, func(t *testing.T, options darter.Options) {
		m := newMeter(t, options)
		m.steps = 20
		m.sendExpected("more receives than a head holds", count)
		m.measure("unexpected messages, newest first", func() {
			m.sendAhead(count)
			m.awaitTurn(m.a)
		}, func() {
			m.awaitTurn(m.b)
			m.expect(nil, count)
		})
	})
}

func TestFindingNothingAllocatesNothing(t *testing.T) {
	withOffload(t, func(t *testing.T, options darter.Options) {
		a, _ := connect(t, openUndisturbed(t, options), openUndisturbed(t, options))
		allocatesNothing(t, "TryProbe", 1000, func() {
			if claim, err := a.node.TryProbe(darter.Match{}); claim != nil || err != nil {
				t.Fatalf("the probe found %v, %v", claim, err)
			}
		})
		q, done := a.queue(t, 0), make([]darter.Completion, 1)
		allocatesNothing(t, "Poll and Cancel", 1000, func() {
			err := q.Recv(1, darter.Match{}, nil)
			before, _ := q.Poll(done)
			q.Cancel(1)
			if after, _ := q.Poll(done); err != nil || before != 0 || after != 1 {
				t.Fatalf("there were %d completions before Cancel, and %d after: %v", before, after, err)
			}
		})
	})
}

func TestAccessesAllocateNothing(t *testing.T) {
	onEveryBuffer(t, func(m *meter) {
		at := m.b.grant(m.t, m.dst, darter.Read|darter.Write|darter.Atomic).Key().At(0)
		notified := func() { m.received(m.b.Recv(m.ctx, 0, nil)) }
		m.measure("Put, Get and PutNotify", func() {
			m.check(m.a.Put(m.ctx, at, m.src))
			m.check(m.a.Get(m.ctx, m.src, at))
			m.check(m.a.PutNotify(m.ctx, at, m.src, 0))
		}, notified)
		m.measure("a queue's Get, Put, PutNotify and Flush", func() {
			m.check(m.qa.Get(0, m.a.Peer, m.src, at))
			m.await(m.qa, 1)
			m.check(m.qa.Put(0, m.a.Peer, at, m.src))
			m.check(m.qa.PutNotify(0, m.a.Peer, at, m.src, 0))
			m.check(m.qa.Flush(0, m.a.Peer))
			m.await(m.qa, 3)
		}, notified)
		if len(m.src) > 8 {
			return
		}
		m.measure("atomics, blocking and of a queue", func() {
			m.check(errorOf(m.a.FetchAdd(m.ctx, at, 1)))
			m.check(errorOf(m.a.CompareSwap(m.ctx, at, 1, 0)))
			m.check(m.qa.FetchAdd(0, m.a.Peer, at, 1))
			m.check(m.qa.CompareSwap(0, m.a.Peer, at, 1, 0))
			m.await(m.qa, 2)
		}, func() {})
	})
}

func TestStreamsAllocateNothing(t *testing.T) {
	withOffload(t, func(t *testing.T, options darter.Options) {
		ln, err := openUndisturbed(t, options).ListenStream("127.0.0.1:0")
		rig.Check(t, err)
		near, err := openUndisturbed(t, options).DialStream(rig.Context(t), ln.Addr().String())
		rig.Check(t, err)
		far, err := ln.Accept()
		rig.Check(t, err)
		echoed := aside(t, func() error { return errorOf(io.Copy(far, far)) })
		for n, steps := range map[int]int{8: 1000, 4 << 10: 1000, 64 << 10: 100, 1 << 20: 12} {
			buf := make([]byte, n)
			allocatesNothing(t, fmt.Sprint("an echo of ", n, " bytes"), steps, func() {
				rig.Check(t, errorOf(near.Write(buf)), errorOf(io.ReadFull(near, buf)))
			})
		}
		rig.Check(t, near.Close())
		echoed()
	})
}

func TestAnAdaptersPoolAllocatesNothing(t *testing.T) {
	test := func(t *testing.T, device *verbs.Device) {
		m := newMeter(t, insistOn(device))
		m.src, m.dst, m.steps = make([]byte, 16<<10), make([]byte, 16<<10), 50
		at := m.b.grant(t, make([]byte, 16<<10), everyRight).Key().At(0)
		m.measure("messages and accesses", func() {
			m.check(m.a.Put(m.ctx, at, m.src))
			m.check(m.a.Get(m.ctx, m.src, at))
			m.check(errorOf(m.a.FetchAdd(m.ctx, at, 1)))
			m.check(m.a.Send(m.ctx, 0, m.src[:8]))
			m.check(m.a.Send(m.ctx, 0, m.src))
		}, func() {
			m.received(m.b.Recv(m.ctx, 0, m.dst))
			m.received(m.b.Recv(m.ctx, 0, m.dst))
		})
	}
	t.Run("like-siw", func(t *testing.T) { test(t, likeSIW.Open(t).Device) })
	adaptertest.OnReal(t, test)
}
