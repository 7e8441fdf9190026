//go:build linux

package dat_test

import (
	"testing"

	"github.com/darter-rdma/darter/dat"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

func forDatagrams(o *dat.EPOptions) { o.Datagram = true }

func TestDatagramEndpoints(t *testing.T) {
	rig.Each(t, datagramWays, func(t *testing.T, w way) {
		p := newPair(t, w, forDatagrams)
		a, b, qualifier := p.a, p.b, p.b.listen()
		request := func() *dat.CR {
			rig.Check(t, p.aEP.Connect(loopback, qualifier, dat.ConnectOptions{}))
			return b.next(b.callers, dat.EventDatagramRequest).Detail.CR
		}
		cr := request()
		wantCode(t, cr.Accept(b.newEP(), nil), dat.ErrInvalidParameter, dat.SubArg2)
		rig.Check(t, cr.Reject([]byte("no")))
		if private := a.next(a.conns, dat.EventDatagramRejected).Detail.PrivateData; string(private) != "no" {
			t.Errorf("the rejection says %q", private)
		}

		rig.Check(t, request().Accept(p.bEP, nil))
		toB, toA := a.next(a.conns, dat.EventDatagramEstablished).Detail.AH, b.next(b.conns, dat.EventDatagramEstablished).Detail.AH
		send := func(from, to *side, sender, receiver *dat.EP, ah *dat.AH) {
			copy(from.lmr.Bytes(), "ping")
			rig.Check(t, receiver.PostRecv(1, 0, to.lmr.Slice(100, 100)), sender.PostSendTo(2, 0, ah, from.lmr.Slice(0, 4)))
			from.done(from.requests, 2, dat.OpSendDatagram, dat.StatusSuccess)
			if n := to.done(to.recvs, 1, dat.OpRecvDatagram, dat.StatusSuccess).Len; string(to.lmr.Bytes()[100:][verbs.GRHSize:n]) != "ping" {
				t.Errorf("received %q", to.lmr.Bytes()[100:][:n])
			}
		}
		send(a, b, p.aEP, p.bEP, toB)
		send(b, a, p.bEP, p.aEP, toA)

		attrs := must(toB.Query())(t)
		if attrs.Passive || !must(toA.Query())(t).Passive {
			t.Error("the handles mistake who accepted")
		}
		wantCode(t, p.aEP.PostSendTo(0, 0, toB, a.lmr.Slice(0, attrs.MTU+1)), dat.ErrLength, dat.NoSubtype)
		wantCode(t, p.aEP.PostSend(0, 0), dat.ErrInvalidHandle, dat.SubHandleEP)
		rig.Check(t, toB.Close())
		wantCode(t, p.aEP.PostSendTo(0, 0, toB), dat.ErrInvalidHandle, dat.SubHandle4)

		rig.Check(t, p.aEP.Disconnect())
		a.next(a.conns, dat.EventDisconnected)
		rig.Check(t, p.bEP.PostSendTo(3, 0, toA, b.lmr.Slice(memorySize, 1)))
		b.done(b.requests, 3, dat.OpSendDatagram, dat.StatusLocalProtection)
		b.next(b.ia.AsyncEVD(), dat.EventEPBroken)
		rig.Check(t, p.bEP.Close())
		wantCode(t, toA.Close(), dat.ErrInvalidHandle, dat.SubHandle1)
	})
}

func TestWhatATransportLacksIsRefused(t *testing.T) {
	_, err := newSide(t, onIWARP).ia.NewEP(dat.EPOptions{Datagram: true})
	wantCode(t, err, dat.ErrModelNotSupported, dat.NoSubtype)
	device := must(onIWARP.device())(t)
	for _, method := range []dat.Method{dat.SCM, dat.UCM} {
		_, err = dat.NewIA(device, dat.IAOptions{Method: method})
		wantCode(t, err, dat.ErrModelNotSupported, dat.NoSubtype)
	}
	rig.Check(t, device.Close())
}
