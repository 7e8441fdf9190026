//go:build linux

package dat_test

import (
	"context"
	"encoding/binary"
	"flag"
	"runtime"
	"testing"

	"github.com/darter-rdma/darter/dat"
	"github.com/darter-rdma/darter/internal/rig"
)

var rounds = flag.Int("rounds", 100, "the `number` of times that each way opens, connects, disconnects and closes")

// round goes through the whole life of two adapters, which end in turn gracefully and abruptly.
func round(t *testing.T, w way, abrupt bool) {
	ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
	defer cancel()
	var sides [2]side
	var eps [2]*dat.EP
	for i := range sides {
		s := &sides[i]
		*s = side{t: t, ctx: ctx, ia: w.open(t)}
		s.pz, s.conns = must(s.ia.NewPZ())(t), s.newEVD(0, 0)
		s.recvs, s.lmr = s.conns, must(s.pz.Alloc(8, dat.LMROptions{Privileges: dat.LocalWrite}))(t)
		eps[i] = s.newEP()
	}
	a, b := &sides[0], &sides[1]
	sp := must(b.ia.NewPSP(b.conns, dat.PSPOptions{}))(t)
	rig.Check(t, eps[1].PostRecv(1, 0, b.lmr.Slice(0, 8)), eps[0].Connect(loopback, qualifierOf(t, sp), dat.ConnectOptions{}))
	rig.Check(t, b.next(b.conns, dat.EventRequest).Detail.CR.Accept(eps[1], nil))
	a.next(a.conns, dat.EventEstablished)
	b.next(b.conns, dat.EventEstablished)
	rig.Check(t, eps[0].PostSend(0, 0, a.lmr.Slice(0, 8)))
	b.done(b.recvs, 1, dat.OpRecv, dat.StatusSuccess)
	if abrupt {
		rig.Check(t, a.ia.Abort(), b.ia.Abort())
		return
	}
	rig.Check(t, eps[0].Disconnect(), sp.Close())
	for i := range sides {
		sides[i].next(sides[i].conns, dat.EventDisconnected)
	}
	for i, s := range sides {
		rig.Check(t, eps[i].Close(), s.lmr.Close(), s.pz.Close(), s.conns.Close(), s.ia.Close())
	}
}

func heapInUse() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestRoundsLeakNothing(t *testing.T) {
	// The collector is off while descriptors are counted, so that no finalizer hides a leak.
	const betweenCollections = 100
	for _, w := range allWays {
		t.Run(w.String(), func(t *testing.T) {
			round(t, w, false)
			before := heapInUse()
			for done := 0; done < *rounds; done += betweenCollections {
				rig.LeaksNothing(t, func() {
					for i := range min(betweenCollections, *rounds-done) {
						round(t, w, i%4 == 3)
					}
				})
				runtime.GC()
			}
			if grown := heapInUse() - before; grown > 256<<10 {
				t.Errorf("the heap has grown by %d bytes", grown)
			} else {
				t.Logf("after %d rounds the heap has grown by %d bytes", *rounds, grown)
			}
		})
	}
}

func TestManyEndpointsConnectAtOnce(t *testing.T) {
	const endpoints = 500
	for _, w := range allWays {
		t.Run(w.String(), func(t *testing.T) {
			a, b := newSide(t, w), newSide(t, w)
			b.callers = b.newEVD(dat.StreamRequest, 8) // so that most are held back
			small := func(o *dat.EPOptions) { o.RecvDepth, o.RequestDepth = 1, 1 }
			qualifier := b.listen()
			for i := range endpoints {
				ep := a.newEP(small)
				ep.SetCookie(uint64(i))
				rig.Check(t, ep.Connect(loopback, qualifier, dat.ConnectOptions{PrivateData: binary.BigEndian.AppendUint16(nil, uint16(i))}))
			}
			for range endpoints {
				cr, ep := b.next(b.callers, dat.EventRequest).Detail.CR, b.newEP(small)
				caller := binary.BigEndian.Uint16(must(cr.Query())(t).PrivateData)
				rig.Check(t, ep.PostRecv(uint64(caller), 0, b.lmr.Slice(2*int(caller), 2)), cr.Accept(ep, nil))
			}
			for range endpoints {
				b.next(b.conns, dat.EventEstablished)
				ep := a.next(a.conns, dat.EventEstablished).EP
				at := 2 * int(ep.Cookie())
				binary.BigEndian.PutUint16(a.lmr.Bytes()[at:], uint16(ep.Cookie()))
				rig.Check(t, ep.PostSend(0, dat.Suppress, a.lmr.Slice(at, 2)))
			}
			for range endpoints {
				event := b.next(b.recvs, dat.EventTransfer)
				if got := binary.BigEndian.Uint16(b.lmr.Bytes()[2*event.Cookie:]); event.Status != dat.StatusSuccess || uint64(got) != event.Cookie {
					t.Fatalf("the endpoint for caller %d heard from %d: %v", event.Cookie, got, event.Status)
				}
			}
			b.wantEmpty(b.ia.AsyncEVD())
		})
	}
}
