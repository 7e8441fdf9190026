package dat_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/darter-rdma/darter/dat"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

func TestMessagesGatherAndScatter(t *testing.T) {
	rig.Each(t, allWays, func(t *testing.T, w way) {
		p := newPair(t, w)
		a, b := p.a, p.b
		rig.Check(t, p.bEP.PostRecv(1, 0, b.lmr.Slice(100, 3), b.lmr.Slice(0, 50)), p.bEP.PostRecv(2, 0))
		p.connect()
		copy(a.lmr.Bytes(), "hello, world")
		rig.Check(t, p.aEP.PostSend(7, 0, a.lmr.Slice(7, 5), a.lmr.Slice(0, 5)), p.aEP.PostSend(8, 0))
		if event := b.done(b.recvs, 1, dat.OpRecv, dat.StatusSuccess); event.Len != 10 || event.EP != p.bEP {
			t.Errorf("the receive has %+v", event)
		}
		if got := string(b.lmr.Bytes()[100:103]) + string(b.lmr.Bytes()[:7]); got != "worldhello" {
			t.Errorf("received %q", got)
		}
		if event := b.done(b.recvs, 2, dat.OpRecv, dat.StatusSuccess); event.Len != 0 {
			t.Errorf("an empty message has %d bytes", event.Len)
		}
		a.done(a.requests, 7, dat.OpSend, dat.StatusSuccess)
		a.done(a.requests, 8, dat.OpSend, dat.StatusSuccess)
		sent, received := must(p.aEP.Counters())(t), must(p.bEP.Counters())(t)
		if sent["post_send"] != 2 || sent["post_send_data"] != 10 || sent["connect"] != 1 || received["recv_data"] != 10 || received["post_recv"] != 2 {
			t.Errorf("the counters are %v and %v", sent, received)
		}
	})
}

func TestRemoteMemory(t *testing.T) {
	rig.Each(t, transports, func(t *testing.T, w way) {
		p := newPair(t, w).connect()
		a, b, ep := p.a, p.b, p.aEP
		data := rig.Pattern(1, 20000)
		copy(a.lmr.Bytes(), data)
		rig.Check(t, p.bEP.PostRecv(1, 0))
		rig.Check(t, ep.PostWrite(1, dat.Suppress, b.lmr.Remote(8, 30000), a.lmr.Slice(0, 10000)))
		rig.Check(t, ep.PostWriteImmediate(2, 0, b.lmr.Remote(10008, 10000), 0xfeed, a.lmr.Slice(10000, 10000)))
		if event := b.done(b.recvs, 1, dat.OpRecvWrite, dat.StatusSuccess); event.Immediate != 0xfeed {
			t.Errorf("the immediate value is %#x", event.Immediate)
		}
		a.done(a.requests, 2, dat.OpWriteImmediate, dat.StatusSuccess)

		// The remote segment is the shorter, so the second local one is filled only in part.
		rig.Check(t, ep.PostRead(3, dat.Fence, b.lmr.Remote(8, 20000), a.lmr.Slice(30000, 15000), a.lmr.Slice(45000, 9000)))
		if event := a.done(a.requests, 3, dat.OpRead, dat.StatusSuccess); event.Len != 20000 || !bytes.Equal(a.lmr.Bytes()[30000:50001], append(data, 0)) {
			t.Errorf("read %d bytes, or the wrong ones", event.Len)
		}

		word, result := b.lmr.Remote(0, 8), a.lmr.Slice(60000, 8)
		old := func(cookie uint64, op dat.Op) uint64 {
			a.done(a.requests, cookie, op, dat.StatusSuccess)
			return binary.NativeEndian.Uint64(a.lmr.Bytes()[60000:])
		}
		rig.Check(t, ep.PostFetchAdd(4, 0, word, 5, result))
		first := old(4, dat.OpFetchAdd)
		rig.Check(t, ep.PostCompareSwap(5, 0, word, 5, 9, result))
		second := old(5, dat.OpCompareSwap)
		rig.Check(t, ep.PostCompareSwap(6, 0, word, 5, 1, result))
		if third := old(6, dat.OpCompareSwap); first != 0 || second != 5 || third != 9 {
			t.Errorf("the atomics found %d, %d and %d", first, second, third)
		}
	})
}

func TestRegionsHaveTheAddressAskedFor(t *testing.T) {
	p := newPair(t, onShm).connect()
	for _, options := range []dat.LMROptions{{Addr: 0x7000_0000}, {ZeroBased: true}} {
		options.Privileges = dat.RemoteRead
		lmr := must(p.b.pz.Alloc(64, options))(t)
		copy(lmr.Bytes()[8:], "here")
		remote := lmr.Remote(8, 4)
		rig.Check(t, p.aEP.PostRead(1, 0, remote, p.a.lmr.Slice(0, 4)))
		p.a.done(p.a.requests, 1, dat.OpRead, dat.StatusSuccess)
		if attrs := must(lmr.Query())(t); remote.Addr != options.Addr+8 || attrs.LMROptions != options || string(p.a.lmr.Bytes()[:4]) != "here" {
			t.Errorf("with %+v the region has %+v, and a peer names %+v", options, attrs, remote)
		}
		clear(p.a.lmr.Bytes())
		rig.Check(t, lmr.Close())
	}
}

// Suppressed requests free their places though the program never touches their dispatcher, or has none.
func TestSuppressedRequestsNeedNoPolling(t *testing.T) {
	rig.Each(t, transports, func(t *testing.T, w way) {
		for _, dispatcher := range []bool{true, false} {
			p := newPair(t, w, func(o *dat.EPOptions) {
				if o.RequestDepth = 4; !dispatcher {
					o.RequestEVD = nil
				}
			}).connect()
			for i := 0; i < 600; {
				if err := p.aEP.PostWrite(0, dat.Suppress, p.b.lmr.Remote(i, 1), p.a.lmr.Slice(0, 1)); err == nil {
					i++
				} else if rig.Is(t, err, dat.ErrInsufficientResources); p.a.ctx.Err() != nil {
					t.Fatalf("the queue stays full after %d requests", i)
				} else {
					time.Sleep(10 * time.Microsecond) // the peer needs a core too
				}
			}
			rig.Eventually(t, "the requests are done", func() bool { return must(p.aEP.Query())(t).Requests == 0 })
			p.a.wantEmpty(p.a.requests)
		}
	})
}

func TestFaultsBreakTheConnection(t *testing.T) {
	rig.Each(t, transports, func(t *testing.T, w way) {
		t.Run("remote privilege", func(t *testing.T) {
			p := newPair(t, w).connect()
			closed := must(p.b.pz.Register(make([]byte, 8), dat.LMROptions{Privileges: dat.LocalWrite}))(t)
			rig.Check(t, p.aEP.PostRead(1, dat.Suppress, closed.Remote(0, 8), p.a.lmr.Slice(0, 8)))
			p.a.done(p.a.requests, 1, dat.OpRead, dat.StatusRemoteAccess)
			if _, ok := errors.AsType[*verbs.QPError](p.a.next(p.a.conns, dat.EventBroken).Detail.Err); !ok {
				t.Error("the event doesn't have the cause")
			}
			p.b.next(p.b.conns, dat.EventBroken)
			wantState(t, p.aEP, dat.StateDisconnected)
		})
		t.Run("local key", func(t *testing.T) {
			p := newPair(t, w).connect()
			rig.Check(t, p.aEP.PostSend(1, 0, p.a.lmr.Slice(memorySize-1, 2)))
			p.a.done(p.a.requests, 1, dat.OpSend, dat.StatusLocalProtection)
			p.a.next(p.a.conns, dat.EventBroken)
		})
		t.Run("length", func(t *testing.T) {
			p := newPair(t, w).connect()
			rig.Check(t, p.bEP.PostRecv(1, 0, p.b.lmr.Slice(0, 1)), p.bEP.PostRecv(2, 0), p.aEP.PostSend(1, 0, p.a.lmr.Slice(0, 2)))
			p.b.done(p.b.recvs, 1, dat.OpRecv, dat.StatusLocalLength)
			p.b.done(p.b.recvs, 2, dat.OpRecv, dat.StatusFlushed)
			p.b.next(p.b.conns, dat.EventBroken)
		})
	})
}

func TestWrongPostsAreRefused(t *testing.T) {
	p := newPair(t, onShm, func(o *dat.EPOptions) { o.RecvDepth, o.RecvSegments, o.RequestSegments = 1, 1, 1 })
	ep, piece, remote := p.aEP, p.a.lmr.Slice(0, 8), p.b.lmr.Remote(0, 4)
	wantCode(t, ep.PostSend(0, 0), dat.ErrInvalidState, dat.SubEPUnconnected)
	rig.Check(t, ep.PostRecv(0, 0))
	for range 2 { // first held, and then in the device
		wantCode(t, ep.PostRecv(0, 0), dat.ErrInsufficientResources, dat.SubResourceMemory)
		wantCode(t, ep.PostRecv(0, 0, piece, piece), dat.ErrInvalidParameter, dat.SubArg2)
		wantCode(t, ep.PostRecv(0, dat.Unsignalled), dat.ErrInvalidParameter, dat.SubArg5)
		if must(ep.Query())(t).State == dat.StateUnconnected {
			p.connect()
		}
	}
	wantCode(t, ep.PostSend(0, 0x80), dat.ErrInvalidParameter, dat.SubArg5)
	wantCode(t, ep.PostSend(0, dat.Unsignalled), dat.ErrInvalidParameter, dat.SubArg5)
	wantCode(t, ep.PostSend(0, 0, piece, piece), dat.ErrInvalidParameter, dat.SubArg2)
	wantCode(t, ep.PostSend(0, 0, p.a.lmr.Slice(0, -1)), dat.ErrInvalidParameter, dat.SubArg3)
	wantCode(t, ep.PostSend(0, 0, p.a.lmr.Slice(0, 1<<40)), dat.ErrLength, dat.NoSubtype)
	wantCode(t, ep.PostWrite(0, 0, remote, piece), dat.ErrLength, dat.NoSubtype)
	wantCode(t, ep.PostFetchAdd(0, 0, remote, 1, piece), dat.ErrLength, dat.NoSubtype)
	wantState(t, ep, dat.StateConnected)
	p.a.wantEmpty(p.a.requests)
}

func TestManyGoroutinesPostAtOnce(t *testing.T) {
	const senders, each = 4, 200
	rig.Each(t, transports, func(t *testing.T, w way) {
		p := newPair(t, w, func(o *dat.EPOptions) { o.RecvDepth, o.RequestDepth = senders*each, 8 })
		for i := range senders * each {
			rig.Check(t, p.bEP.PostRecv(uint64(i), 0, p.b.lmr.Slice(i, 1)))
		}
		p.connect()
		var sending sync.WaitGroup
		defer sending.Wait()
		for sender := range senders {
			sending.Go(func() {
				for i := 0; i < each && p.a.ctx.Err() == nil; {
					if p.aEP.PostSend(uint64(sender*each+i), 0, p.a.lmr.Slice(0, 1)) == nil {
						i++
					} else {
						runtime.Gosched()
					}
				}
			})
		}
		var next [senders]uint64
		for i := range uint64(senders * each) {
			cookie := p.a.next(p.a.requests, dat.EventTransfer).Cookie
			if cookie%each != next[cookie/each] {
				t.Fatalf("request %d completed out of turn", cookie)
			}
			next[cookie/each]++
			p.b.done(p.b.recvs, i, dat.OpRecv, dat.StatusSuccess)
		}
	})
}

func TestTransfersAllocateNothing(t *testing.T) {
	if rig.UnderRaceDetector() {
		t.Skip("lacks true counts: the race detector allocates")
	}
	p := newPair(t, onShm).connect()
	allocations := testing.AllocsPerRun(200, func() {
		ok := p.bEP.PostRecv(1, 0, p.b.lmr.Slice(0, 8)) == nil && p.aEP.PostSend(1, dat.Suppress, p.a.lmr.Slice(0, 8)) == nil &&
			p.aEP.PostRead(2, 0, p.b.lmr.Remote(0, 4), p.a.lmr.Slice(8, 8)) == nil
		_, received := p.b.recvs.Wait(p.b.ctx, 1, new(dat.Event))
		_, read := p.a.requests.Wait(p.a.ctx, 1, new(dat.Event))
		empty := p.b.recvs.Dequeue(new(dat.Event))
		if !ok || received != nil || read != nil || dat.Return(empty) == 0 {
			t.Fatal(ok, received, read, empty)
		}
	})
	if allocations != 0 {
		t.Errorf("a round allocates %v times", allocations)
	}
}
