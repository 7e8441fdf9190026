package verbs_test

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/driver/drivertest"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/pattern"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/verbs"
)

// The conformance suite runs on the fallback too. These tests are about what that can't see.

func openIWARP() (*verbs.Device, error) { return iwarp.Open(iwarp.Options{}) }

func comb(count int) *pattern.Pattern {
	return pattern.MustCompile(pattern.Strided{Count: count, Block: 1, Stride: 2})
}

// A split is a queue pair on the fallback, connected to one that has patterns of its own.
type split struct {
	*fixture
	qp, peer     *verbs.QP
	far          *fixture
	local, there *verbs.MR
}

func newSplit(t *testing.T, device *verbs.Device, options verbs.QPOptions, cqDepth, size int) *split {
	keep(t, device)
	s := &split{far: newFixture(t)}
	s.fixture = &fixture{t, device, keep(t, must(device.NewPD())), keep(t, must(device.NewCQ(verbs.CQOptions{Depth: cqDepth})))}
	rights := verbs.MROptions{Access: verbs.LocalWrite | verbs.RemoteRead | verbs.RemoteWrite}
	s.local, s.there = keep(t, must(s.pd.Alloc(size, rights))), keep(t, must(s.far.pd.Alloc(size, rights)))
	s.qp, s.peer = s.fixture.qp(options), s.far.qp(verbs.QPOptions{})
	connect(s.qp, s.peer, s.far.device)
	return s
}

func onFallbacks(t *testing.T, test func(*testing.T, *verbs.Device)) {
	t.Run("software", func(t *testing.T) { test(t, must(drivertest.Disguise{}.Open(openIWARP))) })
	t.Run("adapter", func(t *testing.T) { test(t, must(drivertest.Disguise{Adapter: true}.Open(openIWARP))) })
}

// access returns a write or read of one byte for each of so many parts.
func (s *split) access(op verbs.Op, id uint64, parts int) verbs.SendRequest {
	return verbs.SendRequest{
		ID: id, Op: op, Local: []verbs.Piece{s.local.Slice(0, parts)}, Remote: s.there.Remote(0), RemotePattern: comb(parts),
	}
}

func (s *split) packedSend(id uint64) verbs.SendRequest {
	return verbs.SendRequest{ID: id, Local: []verbs.Piece{s.local.Slice(0, 64)}, LocalPattern: comb(32)}
}

func (s *split) packedRecv(id uint64) verbs.RecvRequest {
	return verbs.RecvRequest{ID: id, Local: []verbs.Piece{s.local.Slice(0, 64)}, Pattern: comb(32)}
}

func (s *split) post(requests ...verbs.SendRequest) { must(s.qp.PostSend(requests)) }

func (s *split) want(id uint64, status verbs.Status) {
	s.t.Helper()
	var one [1]verbs.Completion
	if must(s.cq.Wait(patiently(s.t), one[:])); one[0].ID != id || one[0].Status != status {
		s.t.Fatalf("got the completion %+v, want request %d with %q", one[0], id, status)
	}
}

func (s *split) comesToRest() {
	s.t.Helper()
	for ctx := patiently(s.t); !verbs.FallbackAtRest(s.cq); time.Sleep(time.Millisecond) {
		if ctx.Err() != nil {
			s.t.Fatal("the fallback is still at work")
		}
	}
}

func TestFallbackMemoryDoesNotGrowWithParts(t *testing.T) {
	const parts = 1 << 18
	onFallbacks(t, func(t *testing.T, device *verbs.Device) {
		s := newSplit(t, device, verbs.QPOptions{}, 0, 2*parts)
		copy(s.local.Bytes(), bytes.Repeat([]byte{7}, parts))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		s.post(s.access(verbs.OpWrite, 1, parts), s.access(verbs.OpRead, 2, 1))
		s.want(1, verbs.StatusSuccess)
		s.want(2, verbs.StatusSuccess)
		runtime.ReadMemStats(&after)
		if spent := after.TotalAlloc - before.TotalAlloc; spent > 16*parts {
			t.Errorf("%d parts allocated %d bytes, garbage included", parts, spent)
		}
		if !bytes.Equal(s.there.Bytes(), bytes.Repeat([]byte{7, 0}, parts)) {
			t.Error("the bytes differ")
		}
		s.comesToRest()
	})
}

func TestFallbackTakesSendDepthRequests(t *testing.T) {
	const depth = 16
	onFallbacks(t, func(t *testing.T, device *verbs.Device) {
		s := newSplit(t, device, verbs.QPOptions{SendDepth: depth}, 0, 1<<16)
		for _, parts := range []int{depth, 1 << 12} {
			requests := []verbs.SendRequest{s.access(verbs.OpRead, 0, parts)}
			for id := uint64(1); id < 4*depth; id++ {
				requests = append(requests, verbs.SendRequest{ID: id, Op: verbs.OpWrite})
			}
			posted, err := s.qp.PostSend(requests)
			if posted < depth || parts > depth && (posted > depth || !errors.Is(err, verbs.ErrQueueFull)) {
				t.Fatalf("with %d parts in the first, %d requests were taken: %v", parts, posted, err)
			}
			for id := range uint64(posted) {
				s.want(id, verbs.StatusSuccess)
			}
			s.comesToRest()
		}
	})
}

// An adapter would overrun where a software device refuses the receive.
func TestFallbackPartsNeedNoDepth(t *testing.T) {
	s := newSplit(t, must(drivertest.Disguise{}.Open(openIWARP)), verbs.QPOptions{SendDepth: 16}, 1, 64)
	r := s.access(verbs.OpWrite, 1, 2)
	r.Flags = verbs.Unsignalled
	s.post(r, r, r, r)
	must(s.qp.PostRecv(make([]verbs.RecvRequest, 1)))
	check(s.cq.Resize(1))
	s.post(s.access(verbs.OpRead, 2, 16))
	s.want(2, verbs.StatusSuccess)
}

func TestFallbackSharedReceivesComeToRest(t *testing.T) {
	s := newSplit(t, must(drivertest.Disguise{}.Open(openIWARP)), verbs.QPOptions{}, 0, 64)
	srq := must(s.pd.NewSRQ(verbs.SRQOptions{}))
	must(srq.PostRecv([]verbs.RecvRequest{s.packedRecv(1), s.packedRecv(2)}))
	qp, peer := must(s.pd.NewQP(verbs.QPOptions{SendCQ: s.cq, SRQ: srq})), s.far.qp(verbs.QPOptions{})
	connect(peer, qp, s.device)
	must(peer.PostSend([]verbs.SendRequest{{Inline: []byte("abc")}}))
	if s.want(1, verbs.StatusSuccess); string(s.local.Bytes()[:7]) != "a\x00b\x00c\x00\x00" {
		t.Errorf("received %q", s.local.Bytes())
	}
	check(errors.Join(qp.Close(), srq.Close()))
	s.comesToRest()
}

// A reset can't wait for a sleeper whom no completion will wake.
func TestFallbackResetsUnderASleeper(t *testing.T) {
	s := newSplit(t, must(drivertest.Disguise{}.Open(openIWARP)), verbs.QPOptions{}, 0, 64)
	var sleeper sync.WaitGroup
	sleeper.Go(func() {
		var one [1]verbs.Completion
		if must(s.cq.Wait(patiently(t), one[:])); one[0].ID != 2 {
			t.Errorf("got the completion %+v", one[0])
		}
	})
	time.Sleep(5 * time.Millisecond)
	must(s.qp.PostRecv([]verbs.RecvRequest{s.packedRecv(1)}))
	check(errors.Join(enter(s.qp, verbs.StateReset), enter(s.qp, verbs.StateInit)))
	must(s.qp.PostRecv([]verbs.RecvRequest{s.packedRecv(2)}))
	check(s.qp.Close())
	sleeper.Wait()
	s.comesToRest()
}

// Each round ends the connection at another moment, while goroutines post, poll and wait.
func TestFallbackCompletesEachRequestOnce(t *testing.T) {
	for seed := range uint64(18) {
		r := rand.New(rand.NewPCG(seed, 0))
		device := must(drivertest.Disguise{Adapter: seed%2 == 0}.Open(openIWARP))
		s := newSplit(t, device, verbs.QPOptions{SendDepth: 1 + r.IntN(12)}, 1+r.IntN(32), 1<<10)
		const most, receives = 64, 4
		var seen [most + receives]atomic.Int32
		var completed atomic.Int32
		for i := range uint64(receives) {
			must(s.qp.PostRecv([]verbs.RecvRequest{s.packedRecv(most + i)}))
		}
		for range most {
			must(s.peer.PostRecv([]verbs.RecvRequest{{Local: []verbs.Piece{s.there.Slice(0, 32)}}}))
		}

		ctx, stop := context.WithCancel(patiently(t))
		var pollers sync.WaitGroup
		for range 1 + r.IntN(3) {
			out, waits := make([]verbs.Completion, 1+r.IntN(3)), r.IntN(3) > 0
			pollers.Go(func() {
				for ; ctx.Err() == nil; runtime.Gosched() {
					n := must(s.cq.Poll(out))
					if n == 0 && waits {
						n, _ = s.cq.Wait(ctx, out) // the round's end cancels it
					}
					for _, c := range out[:n] {
						seen[c.ID].Add(1)
						completed.Add(1)
					}
				}
			})
		}

		posted := uint64(0)
		for count := uint64(r.IntN(most)); posted < count && ctx.Err() == nil; runtime.Gosched() {
			request := []verbs.SendRequest{
				s.access(verbs.OpWrite, posted, 1+r.IntN(200)), s.access(verbs.OpRead, posted, 1+r.IntN(20)),
				s.packedSend(posted), {ID: posted},
			}[r.IntN(4):][:1]
			request[0].Flags = verbs.Fence * verbs.Flags(r.IntN(2))
			n, _ := s.qp.PostSend(request)
			posted += uint64(n)
		}
		check([]func() error{s.qp.Close, s.peer.Close, func() error { return enter(s.qp, verbs.StateError) }}[seed%3]())
		for completed.Load() < int32(posted+receives) && ctx.Err() == nil {
			time.Sleep(100 * time.Microsecond)
		}
		stop()
		pollers.Wait()
		for id := range seen {
			if n, want := seen[id].Load(), id < int(posted) || id >= most; n > 1 || (n == 1) != want {
				t.Fatalf("seed %d: request %d of %d completed %d times", seed, id, posted, n)
			}
		}
		s.comesToRest()
	}
}

// A moodyDevice refuses registrations and atomics when told to.
type moodyDevice struct {
	driver.Device
	refuses *atomic.Bool
}

type moodyPD struct {
	driver.PD
	refuses *atomic.Bool
}

type moodyQP struct {
	driver.QP
	refuses *atomic.Bool
}

var errMoody = errors.New("not now")

func (d moodyDevice) NewPD() (driver.PD, error) {
	pd, err := d.Device.NewPD()
	return moodyPD{pd, d.refuses}, err
}

func (pd moodyPD) Register(buf []byte, backing *sys.SharedMemory, options verbs.MROptions) (driver.MR, error) {
	if pd.refuses.Load() {
		return nil, errMoody
	}
	return pd.PD.Register(buf, backing, options)
}

func (pd moodyPD) NewQP(options verbs.QPOptions, send, recv driver.CQ, srq driver.SRQ, notify driver.Notifier) (driver.QP, error) {
	qp, err := pd.PD.NewQP(options, send, recv, srq, notify)
	return moodyQP{qp, pd.refuses}, err
}

func (qp moodyQP) PostSend(requests []verbs.SendRequest) (int, error) {
	if qp.refuses.Load() && len(requests) > 0 && requests[0].Op == verbs.OpFetchAdd {
		return 0, errMoody
	}
	return qp.QP.PostSend(requests)
}

func newMoodySplit(t *testing.T) *split {
	d := moodyDevice{driver.Unwrap(must(drivertest.Disguise{Adapter: true}.Open(openIWARP))), new(atomic.Bool)}
	defer d.refuses.Store(true)
	return newSplit(t, driver.Wrap(d), verbs.QPOptions{SendDepth: 4}, 0, 1<<10)
}

func TestFallbackCannotRegister(t *testing.T) {
	s := newMoodySplit(t)
	rig.Is(t, errorOf(s.qp.PostRecv([]verbs.RecvRequest{s.packedRecv(1)})), errMoody, "32 bytes")
	s.post(s.packedSend(2))
	s.want(2, verbs.StatusLocalProtection)
	s.comesToRest()
}

func TestFallbackQueuedRequestIsRefused(t *testing.T) {
	s := newMoodySplit(t)
	s.post(s.access(verbs.OpWrite, 1, 100),
		verbs.SendRequest{ID: 2, Op: verbs.OpFetchAdd, Local: []verbs.Piece{s.local.Slice(512, 8)}}, s.packedSend(3))
	must(s.cq.Wait(patiently(t), make([]verbs.Completion, 1))) // the write, flushed or not
	s.want(2, verbs.StatusLocalOperation)
	s.want(3, verbs.StatusFlushed)
	if fault, ok := errors.AsType[*verbs.QPError](s.qp.Err()); !ok || fault.Status != verbs.StatusLocalOperation {
		t.Errorf("the queue pair's error is %v", s.qp.Err())
	}
	s.comesToRest()
}

func TestPatternsClaimedButMissing(t *testing.T) {
	device := keep(t, must(drivertest.Disguise{Change: func(c *verbs.Capabilities) { c.Patterns = true }}.Open(openIWARP)))
	pd, cq := keep(t, must(device.NewPD())), keep(t, must(device.NewCQ(verbs.CQOptions{})))
	rig.Is(t, errorOf(pd.NewQP(verbs.QPOptions{SendCQ: cq})), verbs.ErrUnsupported, "Capabilities.Patterns")
}
