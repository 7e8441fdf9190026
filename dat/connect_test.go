package dat_test

import (
	"bytes"
	"io"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/darter-rdma/darter/dat"
	"github.com/darter-rdma/darter/internal/rig"
)

func TestConnectionGoesThroughItsStates(t *testing.T) {
	rig.Each(t, allWays, func(t *testing.T, w way) {
		p := newPair(t, w)
		a, b, qualifier := p.a, p.b, p.b.listen()
		most := must(a.ia.Query())(t).PrivateData
		question, answer := rig.Pattern(1, most), rig.Pattern(2, most)
		wantCode(t, p.aEP.Connect(loopback, qualifier, dat.ConnectOptions{PrivateData: make([]byte, most+1)}), dat.ErrInvalidParameter, dat.SubArg5)
		for range 2 {
			rig.Check(t, p.aEP.PostRecv(1, 0), p.aEP.Connect(loopback, qualifier, dat.ConnectOptions{PrivateData: question}))
			wantState(t, p.aEP, dat.StateActivePending)
			wantCode(t, p.aEP.Connect(loopback, qualifier, dat.ConnectOptions{}), dat.ErrInvalidState, dat.SubEPActivePending)
			wantCode(t, p.aEP.PostSend(0, 0), dat.ErrInvalidState, dat.SubEPActivePending)
			cr := b.next(b.callers, dat.EventRequest).Detail.CR
			if attrs := must(cr.Query())(t); !bytes.Equal(attrs.PrivateData, question) || attrs.Qualifier != qualifier || attrs.Remote.Addr() != loopback {
				t.Errorf("the request has %+v", attrs)
			}
			rig.Check(t, cr.Accept(p.bEP, answer))
			wantCode(t, cr.Reject(nil), dat.ErrInvalidHandle, dat.SubHandleCR)
			if event := a.next(a.conns, dat.EventEstablished); event.EP != p.aEP || !bytes.Equal(event.Detail.PrivateData, answer) {
				t.Errorf("the answer is %x", event.Detail.PrivateData)
			}
			b.next(b.conns, dat.EventEstablished)
			wantCode(t, p.aEP.Reset(), dat.ErrInvalidState, dat.SubEPConnected)
			wantCode(t, p.aEP.Modify(a.options()), dat.ErrInvalidState, dat.SubEPConnected)

			rig.Check(t, p.bEP.Disconnect())
			a.next(a.conns, dat.EventDisconnected)
			b.next(b.conns, dat.EventDisconnected)
			if event := dequeue(t, a.recvs); event.Status != dat.StatusFlushed {
				t.Errorf("the receive has %+v", event)
			}
			rig.Check(t, p.aEP.Disconnect(), p.aEP.PostSend(2, dat.Suppress))
			a.done(a.requests, 2, dat.OpSend, dat.StatusFlushed)
			rig.Check(t, p.aEP.Reset(), p.bEP.Reset())
			wantCode(t, p.aEP.Disconnect(), dat.ErrInvalidState, dat.SubEPUnconnected)
		}
	})
}

func TestConnectionsThatFail(t *testing.T) {
	rig.Each(t, allWays, func(t *testing.T, w way) {
		t.Parallel()
		p := newPair(t, w)
		a, b := p.a, p.b
		sp := must(b.ia.NewPSP(b.callers, dat.PSPOptions{}))(t)
		qualifier := qualifierOf(t, sp)
		fails := func(timeout time.Duration, kind dat.EventKind, meanwhile func()) *dat.EventDetail {
			t.Helper()
			rig.Check(t, p.aEP.PostRecv(1, 0), p.aEP.Connect(loopback, qualifier, dat.ConnectOptions{Timeout: timeout}))
			meanwhile()
			event := a.next(a.conns, kind)
			wantState(t, p.aEP, dat.StateDisconnected)
			a.done(a.recvs, 1, dat.OpRecv, dat.StatusFlushed)
			rig.Check(t, p.aEP.Reset())
			return event.Detail
		}
		request := func() *dat.CR { return b.next(b.callers, dat.EventRequest).Detail.CR }
		if detail := fails(0, dat.EventPeerRejected, func() { rig.Check(t, request().Reject([]byte("no"))) }); string(detail.PrivateData) != "no" {
			t.Errorf("the rejection says %q", detail.PrivateData)
		}
		fails(0, dat.EventDisconnected, func() { request(); rig.Check(t, p.aEP.Disconnect()) })
		fails(30*time.Millisecond, dat.EventTimedOut, func() {})

		_, err := b.ia.NewPSP(b.callers, dat.PSPOptions{Qualifier: qualifier})
		wantCode(t, err, dat.ErrQualifierInUse, dat.NoSubtype)
		rig.Check(t, sp.Close())
		fails(0, dat.EventNonPeerRejected, func() {})
	})
}

func TestGracefulDisconnectionDeliversEverything(t *testing.T) {
	const messages = 100
	rig.Each(t, allWays, func(t *testing.T, w way) {
		p := newPair(t, w)
		for i := range uint64(messages + 1) {
			rig.Check(t, p.bEP.PostRecv(i, 0, p.b.lmr.Slice(0, memorySize)))
		}
		p.connect()
		for range messages {
			rig.Check(t, p.aEP.PostSend(0, dat.Suppress, p.a.lmr.Slice(0, memorySize)))
		}
		rig.Check(t, p.aEP.Disconnect())
		p.a.next(p.a.conns, dat.EventDisconnected)
		p.a.wantEmpty(p.a.requests)
		p.b.next(p.b.conns, dat.EventDisconnected)
		for i := range uint64(messages) {
			p.b.done(p.b.recvs, i, dat.OpRecv, dat.StatusSuccess)
		}
		p.b.done(p.b.recvs, messages, dat.OpRecv, dat.StatusFlushed)
	})
}

func TestAbortCutsAGracefulDisconnectionShort(t *testing.T) {
	rig.Each(t, datagramWays, func(t *testing.T, w way) {
		p := newPair(t, w).connect()
		rig.Check(t, p.aEP.PostSend(1, 0), p.aEP.Disconnect()) // the message waits for a receive
		wantCode(t, p.aEP.PostSend(2, 0), dat.ErrInvalidState, dat.SubEPDisconnectPending)
		_, err := p.a.conns.Wait(briefly(t), 1, new(dat.Event))
		wantCode(t, err, dat.ErrTimeoutExpired, dat.NoSubtype)
		rig.Check(t, p.aEP.Abort())
		p.a.next(p.a.conns, dat.EventDisconnected)
		p.a.done(p.a.requests, 1, dat.OpSend, dat.StatusFlushed)
	})
}

func TestClosingAnEndpointLeavesItsEvents(t *testing.T) {
	rig.Each(t, allWays, func(t *testing.T, w way) {
		p := newPair(t, w).connect()
		p.message(1, 0, 0)
		rig.Eventually(t, "the message has come", func() bool { return must(p.bEP.Query())(t).Recvs == 0 })
		rig.Check(t, p.bEP.PostRecv(2, 0), p.bEP.Close())
		p.b.done(p.b.recvs, 1, dat.OpRecv, dat.StatusSuccess)
		p.b.done(p.b.recvs, 2, dat.OpRecv, dat.StatusFlushed)
		p.b.wantEmpty(p.b.recvs)
		p.b.wantEmpty(p.b.conns)
		p.a.next(p.a.conns, dat.EventDisconnected)
	})
}

func TestDupConnect(t *testing.T) {
	p := newPair(t, onIWARP)
	second := p.a.newEP()
	wantCode(t, second.DupConnect(p.aEP, dat.ConnectOptions{}), dat.ErrInvalidState, dat.SubEPUnconnected)
	p.connect()
	wantCode(t, p.b.newEP().DupConnect(p.bEP, dat.ConnectOptions{}), dat.ErrInvalidParameter, dat.SubArg2)
	rig.Check(t, second.DupConnect(p.aEP, dat.ConnectOptions{}))
	rig.Check(t, p.b.next(p.b.callers, dat.EventRequest).Detail.CR.Accept(p.b.newEP(), nil))
	p.a.next(p.a.conns, dat.EventEstablished)
	if first, dup := must(p.aEP.Query())(t).Remote, must(second.Query())(t).Remote; first != dup {
		t.Errorf("one is connected to %v, and the other to %v", first, dup)
	}
}

func TestReservedServicePoint(t *testing.T) {
	p := newPair(t, onShm)
	a, b := p.a, p.b
	unused := must(b.ia.NewRSP(b.callers, 0, p.bEP))(t)
	wantCode(t, p.bEP.Close(), dat.ErrInvalidState, dat.SubEPReserved)
	rig.Check(t, unused.Close())
	wantState(t, p.bEP, dat.StateUnconnected)

	sp := must(b.ia.NewRSP(b.callers, 0, p.bEP))(t)
	rig.Check(t, p.aEP.Connect(loopback, qualifierOf(t, sp), dat.ConnectOptions{}))
	cr := b.next(b.callers, dat.EventRequest).Detail.CR
	wantState(t, p.bEP, dat.StatePassivePending)
	rig.Check(t, a.newEP().Connect(loopback, qualifierOf(t, sp), dat.ConnectOptions{}))
	a.next(a.conns, dat.EventNonPeerRejected)
	wantCode(t, cr.Accept(b.newEP(), nil), dat.ErrInvalidParameter, dat.SubArg2)
	rig.Check(t, sp.Close(), cr.Accept(nil, nil))
	if b.next(b.conns, dat.EventEstablished).EP != p.bEP {
		t.Error("another endpoint was connected")
	}
}

func TestServicePointMakesEndpoints(t *testing.T) {
	p := newPair(t, onShm)
	a, b := p.a, p.b
	qualifier := qualifierOf(t, must(b.ia.NewPSP(b.callers, dat.PSPOptions{MakesEPs: true}))(t))
	request := func() (*dat.CR, *dat.EP) {
		rig.Check(t, p.aEP.Reset(), p.aEP.Connect(loopback, qualifier, dat.ConnectOptions{}))
		cr := b.next(b.callers, dat.EventRequest).Detail.CR
		return cr, must(cr.Query())(t).EP
	}
	cr, ep := request()
	rig.Check(t, cr.Reject(nil))
	wantCode(t, ep.Close(), dat.ErrInvalidHandle, dat.SubHandleEP)
	a.next(a.conns, dat.EventPeerRejected)

	cr, p.bEP = request()
	wantCode(t, cr.Accept(nil, nil), dat.ErrInvalidState, dat.SubEPUnconfiguredTentative)
	wantCode(t, p.bEP.PostRecv(0, 0), dat.ErrInvalidState, dat.SubEPPZ)
	rig.Check(t, p.bEP.Modify(b.options()))
	wantState(t, p.bEP, dat.StateTentativePending)
	rig.Check(t, cr.Accept(nil, nil))
	a.next(a.conns, dat.EventEstablished)
	p.message(1, 0, 0)
	b.done(b.recvs, 1, dat.OpRecv, dat.StatusSuccess)
}

func TestCommonServicePointAndHandoff(t *testing.T) {
	rig.Each(t, allWays, func(t *testing.T, w way) {
		p := newPair(t, w)
		b, front := p.b, p.b.newEVD(dat.StreamRequest, 1)
		port := qualifierOf(t, must(b.ia.NewCSP(front, netip.AddrPortFrom(loopback, 0)))(t))
		_, err := b.ia.NewCSP(front, netip.AddrPortFrom(loopback, uint16(port)))
		wantCode(t, err, dat.ErrPortInUse, dat.NoSubtype)

		rig.Check(t, p.aEP.Connect(loopback, port, dat.ConnectOptions{PrivateData: []byte("pass it on")}))
		cr, back := b.next(front, dat.EventRequest).Detail.CR, b.listen()
		wantCode(t, cr.Handoff(1<<40), dat.ErrInvalidParameter, dat.SubArg2)
		rig.Check(t, cr.Handoff(back))
		wantCode(t, cr.Accept(p.bEP, nil), dat.ErrInvalidHandle, dat.SubHandleCR)
		cr = b.next(b.callers, dat.EventRequest).Detail.CR
		if attrs := must(cr.Query())(t); attrs.Qualifier != back || string(attrs.PrivateData) != "pass it on" {
			t.Errorf("the request has %+v", attrs)
		}
		rig.Check(t, cr.Accept(p.bEP, nil))
		p.a.next(p.a.conns, dat.EventEstablished)
	})
}

func TestModifyKeepsReceives(t *testing.T) {
	p := newPair(t, onShm)
	b := p.b
	rig.Check(t, p.bEP.PostRecv(1, 0), p.bEP.PostRecv(2, 0))
	options := must(p.bEP.Query())(t).EPOptions
	options.RecvEVD, options.RecvDepth = b.newEVD(0, 0), 1
	wantCode(t, p.bEP.Modify(options), dat.ErrInvalidState, dat.SubEPEVDRecv)
	options.RecvDepth = 2
	rig.Check(t, p.bEP.Modify(options), b.recvs.Close())
	rig.Check(t, p.connect().aEP.PostSend(0, 0))
	b.done(options.RecvEVD, 1, dat.OpRecv, dat.StatusSuccess)
}

func sockets(t *testing.T) (client, server *net.TCPConn) {
	ln := must(net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(loopback, 0))))(t)
	client = must(net.DialTCP("tcp", nil, ln.Addr().(*net.TCPAddr)))(t)
	server = must(ln.AcceptTCP())(t)
	rig.Check(t, ln.Close())
	return client, server
}

func TestSocketBecomesAConnection(t *testing.T) {
	p := newPair(t, onIWARP)
	a, b := p.a, p.b
	request := func() *dat.CR {
		client, server := sockets(t)
		rig.Check(t, p.aEP.Reset())
		must(b.ia.NewSSP(b.callers, server, p.bEP, []byte("switch")))(t)
		final := make([]byte, 6)
		if must(io.ReadFull(client, final))(t); string(final) != "switch" {
			t.Fatalf("the stream ends with %q", final)
		}
		rig.Check(t, p.aEP.ConnectSocket(client, dat.ConnectOptions{PrivateData: []byte("hi")}))
		return b.next(b.callers, dat.EventRequest).Detail.CR
	}
	rig.Check(t, request().Reject([]byte("no")))
	if private := a.next(a.conns, dat.EventPeerRejected).Detail.PrivateData; string(private) != "no" {
		t.Errorf("the rejection says %q", private)
	}
	rig.Check(t, request().Accept(nil, nil))
	a.next(a.conns, dat.EventEstablished)
	b.next(b.conns, dat.EventEstablished)
	p.message(1, 0, 0)
	b.done(b.recvs, 1, dat.OpRecv, dat.StatusSuccess)

	client, server := sockets(t)
	other := newSide(t, onShm)
	wantCode(t, other.newEP().ConnectSocket(client, dat.ConnectOptions{}), dat.ErrModelNotSupported, dat.NoSubtype)
	must(b.ia.NewSSP(b.callers, server, b.newEP(), nil))(t)
	rig.Check(t, client.Close())
	wantState(t, b.next(b.conns, dat.EventAcceptError).EP, dat.StateDisconnected)
}

func TestServerHearsOfAllConnectionsBeforeTheirEnds(t *testing.T) {
	const rounds, connections = 5, 30
	rig.Each(t, allWays, func(t *testing.T, w way) {
		a, b := newSide(t, w), newSide(t, w)
		qualifier := b.listen()
		for range rounds {
			var clients []*dat.EP
			for i := range connections {
				clients = append(clients, a.newEP())
				rig.Check(t, clients[i].Connect(loopback, qualifier, dat.ConnectOptions{}))
			}
			for range connections {
				rig.Check(t, b.next(b.callers, dat.EventRequest).Detail.CR.Accept(b.newEP(), nil))
			}
			for range connections {
				a.next(a.conns, dat.EventEstablished)
			}
			for _, ep := range clients {
				rig.Check(t, ep.Disconnect())
			}
			for range connections {
				b.next(b.conns, dat.EventEstablished)
			}
			for range connections {
				a.next(a.conns, dat.EventDisconnected)
				b.next(b.conns, dat.EventDisconnected)
			}
		}
	})
}
