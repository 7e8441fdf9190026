package dat_test

import (
	"testing"

	"github.com/darter-rdma/darter/dat"
	"github.com/darter-rdma/darter/internal/rig"
)

func sharing(t *testing.T, w way, depth int) (*pair, *dat.SRQ) {
	p := newPair(t, w)
	srq := must(p.b.pz.NewSRQ(dat.SRQOptions{Depth: depth}))(t)
	p.bEP = p.b.newEP(func(o *dat.EPOptions) { o.SRQ = srq })
	for i := range uint64(depth) {
		rig.Check(t, srq.PostRecv(i, p.b.lmr.Slice(int(i), 1)))
	}
	return p.connect(), srq
}

func TestSharedReceiveQueue(t *testing.T) {
	rig.Each(t, transports, func(t *testing.T, w way) {
		first, srq := sharing(t, w, 4)
		a, b, async := first.a, first.b, first.b.ia.AsyncEVD()
		second := (&pair{a, b, a.newEP(), b.newEP(func(o *dat.EPOptions) { o.SRQ = srq })}).connect()
		wantCode(t, srq.PostRecv(9), dat.ErrInsufficientResources, dat.SubResourceSRQ)
		wantCode(t, first.bEP.PostRecv(9, 0), dat.ErrInvalidHandle, dat.SubHandleEP)
		wantCode(t, srq.Close(), dat.ErrInvalidState, dat.SubSRQInUse)
		rig.Check(t, srq.SetLowWatermark(2))
		for i, p := range []*pair{first, second} {
			rig.Check(t, p.aEP.PostSend(0, 0))
			if b.done(b.recvs, uint64(i), dat.OpRecv, dat.StatusSuccess).EP != p.bEP {
				t.Error("the event names the wrong endpoint")
			}
		}
		b.wantEmpty(async)

		rig.Check(t, first.aEP.PostSend(0, 0))
		if b.next(async, dat.EventLowWatermark).Detail.SRQ != srq {
			t.Error("the event names the wrong queue")
		}
		rig.Eventually(t, "the receive has completed", func() bool { return must(srq.Query())(t).Available == 1 })
		if attrs := must(srq.Query())(t); attrs.Outstanding != 2 || attrs.LowWatermark != 0 {
			t.Errorf("the queue has %+v", attrs)
		}
		wantCode(t, srq.Resize(1), dat.ErrInvalidState, dat.SubSRQInUse)

		// An endpoint that ends takes none of the others' receives along.
		rig.Check(t, first.bEP.Close(), srq.Resize(8), srq.SetLowWatermark(5), second.aEP.PostSend(0, 0))
		b.next(async, dat.EventLowWatermark)
		b.done(b.recvs, 2, dat.OpRecv, dat.StatusSuccess)
		b.done(b.recvs, 3, dat.OpRecv, dat.StatusSuccess)
		for i := range uint64(8) {
			rig.Check(t, srq.PostRecv(i))
		}
		b.wantEmpty(async)
	})
}

func TestSharingEndpointSaysWhenItIsDone(t *testing.T) {
	p, _ := sharing(t, onShm, 1)
	rig.Check(t, p.aEP.Disconnect())
	p.b.next(p.b.conns, dat.EventDisconnected)
	if p.b.next(p.b.ia.AsyncEVD(), dat.EventEPBroken).EP != p.bEP {
		t.Error("the event names the wrong endpoint")
	}
	p.a.next(p.a.conns, dat.EventDisconnected)
	p.a.wantEmpty(p.a.ia.AsyncEVD())
}

func TestHighWatermarks(t *testing.T) {
	p, _ := sharing(t, onShm, 4)
	b, async := p.b, p.b.ia.AsyncEVD()
	receive := func(cookie uint64) {
		rig.Check(t, p.aEP.PostSend(0, 0))
		b.done(b.recvs, cookie, dat.OpRecv, dat.StatusSuccess)
	}
	wantCode(t, p.bEP.SetWatermarks(0, -2), dat.ErrInvalidParameter, dat.SubArg3)
	rig.Check(t, p.bEP.SetWatermarks(0, 1))
	receive(0)
	receive(1)
	if b.next(async, dat.EventHighWatermark).EP != p.bEP {
		t.Error("the event names the wrong endpoint")
	}
	b.wantEmpty(async)
	b.wantEmpty(b.conns)
	rig.Check(t, p.bEP.SetWatermarks(dat.NoWatermark, 0))
	receive(2)
	b.next(b.conns, dat.EventBroken)
}

// The device would take receives for ever, as long as messages use them up.
func TestSharedQueueBoundsWhatIsNotDequeued(t *testing.T) {
	const depth, length = 2, 8
	p := newPair(t, onShm)
	a, evd := p.a, p.b.newEVD(dat.StreamTransfer, length)
	srq := must(p.b.pz.NewSRQ(dat.SRQOptions{Depth: depth}))(t)
	p.bEP = p.b.newEP(func(o *dat.EPOptions) { o.SRQ, o.RecvEVD = srq, evd })
	p.connect()
	taken := 0
	for ; taken <= depth+length && srq.PostRecv(0) == nil; taken++ {
		rig.Check(t, p.aEP.PostSend(0, 0))
		a.done(a.requests, 0, dat.OpSend, dat.StatusSuccess)
	}
	if rig.Check(t, p.bEP.Close()); taken < depth || taken > depth+length {
		t.Fatalf("the queue took %d receives", taken)
	}
	for range taken {
		p.b.done(evd, 0, dat.OpRecv, dat.StatusSuccess)
	}
}
