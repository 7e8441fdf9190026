package dat_test

import (
	"testing"

	"github.com/darter-rdma/darter/dat"
	"github.com/darter-rdma/darter/internal/rig"
)

// bind opens 8 bytes of b's memory, at an offset.
func (p *pair) bind(rmr *dat.RMR, offset int, privileges dat.Privileges) dat.RemoteSegment {
	t := p.b.t
	t.Helper()
	remote := must(rmr.Bind(p.bEP, dat.Binding{LMR: p.b.lmr, Local: p.b.lmr.Slice(offset, 8), Privileges: privileges}, 5, 0))(t)
	if event := p.b.next(p.b.requests, dat.EventBind); event.Status != dat.StatusSuccess || event.Cookie != 5 || event.Detail.RMR != rmr {
		t.Fatalf("the binding has %+v", event)
	}
	return remote
}

func (p *pair) read(remote dat.RemoteSegment, status dat.Status) {
	p.a.t.Helper()
	rig.Check(p.a.t, p.aEP.PostRead(1, 0, remote, p.a.lmr.Slice(0, 8)))
	p.a.done(p.a.requests, 1, dat.OpRead, status)
}

func TestBindingAgainRevokesTheOldKey(t *testing.T) {
	rig.Each(t, transports, func(t *testing.T, w way) {
		p := newPair(t, w).connect()
		rmr := must(p.b.pz.NewRMR(dat.ScopePZ))(t)
		copy(p.b.lmr.Bytes(), "first...second..")
		first := p.bind(rmr, 0, dat.RemoteRead)
		p.read(first, dat.StatusSuccess)
		second := p.bind(rmr, 8, dat.RemoteRead)
		p.read(second, dat.StatusSuccess)
		if attrs := must(rmr.Query())(t); string(p.a.lmr.Bytes()[:8]) != "second.." || attrs.Key != second.Key || attrs.Binding.LMR != p.b.lmr {
			t.Errorf("read %q through %+v", p.a.lmr.Bytes()[:8], attrs)
		}
		wantCode(t, p.b.lmr.Close(), dat.ErrInvalidState, dat.SubLMRInUse)
		p.read(first, dat.StatusRemoteAccess)
		rig.Check(t, rmr.Close(), p.b.lmr.Close())
	})
}

func TestUnbinding(t *testing.T) {
	rig.Each(t, transports, func(t *testing.T, w way) {
		for _, scope := range []dat.Scope{dat.ScopeEP, dat.ScopePZ} {
			p := newPair(t, w).connect()
			rmr := must(p.b.pz.NewRMR(scope))(t)
			remote := p.bind(rmr, 0, dat.RemoteRead)
			must(rmr.Bind(p.bEP, dat.Binding{}, 6, dat.InvalidateFence))(t)
			if event := p.b.next(p.b.requests, dat.EventBind); event.Status != dat.StatusSuccess || must(rmr.Query())(t).Key != 0 {
				t.Fatalf("unbinding has %+v", event)
			}
			rig.Check(t, p.b.lmr.Close())
			p.read(remote, dat.StatusRemoteAccess)
		}
	})
}

func TestFlushedBindingLeavesNoKey(t *testing.T) {
	p := newPair(t, onShm).connect()
	b, rmr := p.b, must(p.b.pz.NewRMR(dat.ScopePZ))(t)
	old := p.bind(rmr, 0, dat.RemoteRead)
	rig.Check(t, p.bEP.PostSend(1, 0, b.lmr.Slice(memorySize, 1)))
	must(rmr.Bind(p.bEP, dat.Binding{LMR: b.lmr, Local: b.lmr.Slice(8, 8)}, 2, 0))(t)
	b.next(b.conns, dat.EventBroken)
	p.a.next(p.a.conns, dat.EventDisconnected)

	// The connection may have ended before the binding was started, which then changed nothing.
	status := dat.StatusRemoteAccess
	if must(rmr.Query())(t).Key == old.Key {
		status = dat.StatusSuccess
	}
	rig.Check(t, p.aEP.Reset(), p.bEP.Reset())
	p.connect().read(old, status)
}

func TestPeerInvalidates(t *testing.T) {
	rig.Each(t, transports, func(t *testing.T, w way) {
		p := newPair(t, w).connect()
		rmr := must(p.b.pz.NewRMR(dat.ScopeEP))(t)
		remote := p.bind(rmr, 0, dat.RemoteRead)
		_, err := rmr.Bind(p.bEP, dat.Binding{LMR: p.b.lmr, Local: p.b.lmr.Slice(0, 1)}, 0, 0)
		wantCode(t, err, dat.ErrInvalidState, dat.NoSubtype)
		rig.Check(t, p.bEP.PostRecv(1, 0), p.aEP.PostSendInvalidate(1, dat.Suppress, remote.Key))
		if event := p.b.done(p.b.recvs, 1, dat.OpRecvInvalidate, dat.StatusSuccess); event.Immediate != remote.Key {
			t.Errorf("the key %#x was revoked, want %#x", event.Immediate, remote.Key)
		}
		p.read(p.bind(rmr, 0, dat.RemoteRead), dat.StatusSuccess)

		// The binding ends with the connection.
		rig.Check(t, p.bEP.Abort())
		p.b.next(p.b.conns, dat.EventDisconnected)
		p.a.next(p.a.conns, dat.EventDisconnected)
		rig.Check(t, p.aEP.Reset(), p.bEP.Reset())
		p.connect().read(p.bind(rmr, 0, dat.RemoteRead), dat.StatusSuccess)
	})
}

func TestReadToRMR(t *testing.T) {
	p := newPair(t, onIWARP)
	copy(p.a.lmr.Bytes(), "12345678")
	rmr := must(p.connect().b.pz.NewRMR(dat.ScopePZ))(t)
	from := p.a.lmr.Remote(0, 8)
	wantCode(t, p.bEP.PostReadToRMR(1, 0, from, p.bind(rmr, 16, dat.RemoteRead)), dat.ErrPrivilegesViolation, dat.SubPrivilegesRDMARead)
	to := p.bind(rmr, 16, dat.RemoteWrite)
	wantCode(t, p.bEP.PostReadToRMR(1, 0, from, dat.RemoteSegment{Addr: to.Addr + 1, Len: 8, Key: to.Key}), dat.ErrInvalidParameter, dat.SubArg2)
	wantCode(t, p.bEP.PostReadToRMR(1, 0, from, dat.RemoteSegment{Key: ^to.Key}), dat.ErrProtectionViolation, dat.SubProtectionRDMARead)
	rig.Check(t, p.bEP.PostReadToRMR(1, 0, from, to))
	if p.b.done(p.b.requests, 1, dat.OpRead, dat.StatusSuccess); string(p.b.lmr.Bytes()[16:24]) != "12345678" {
		t.Errorf("read %q", p.b.lmr.Bytes()[16:24])
	}
}

func TestWrongBindingsAreRefused(t *testing.T) {
	p := newPair(t, onShm)
	b := p.b
	rmr := must(b.pz.NewRMR(dat.ScopePZ))(t)
	bind := func(lmr *dat.LMR, offset int) error {
		_, err := rmr.Bind(p.bEP, dat.Binding{LMR: lmr, Local: lmr.Slice(offset, 8), Privileges: dat.RemoteWrite}, 0, 0)
		return err
	}
	wantCode(t, bind(b.lmr, 0), dat.ErrInvalidState, dat.SubEPUnconnected)
	p.connect()
	wantCode(t, bind(b.lmr, memorySize-4), dat.ErrInvalidParameter, dat.SubArg3)
	wantCode(t, bind(p.a.lmr, 0), dat.ErrInvalidHandle, dat.SubHandleLMR)
	wantCode(t, bind(must(b.pz.Alloc(8, dat.LMROptions{}))(t), 0), dat.ErrPrivilegesViolation, dat.SubPrivilegesWrite)
	wantCode(t, bind(must(must(b.ia.NewPZ())(t).Alloc(8, dat.LMROptions{}))(t), 0), dat.ErrProtectionViolation, dat.SubProtectionRDMAWrite)

	rig.Check(t, p.bEP.Abort())
	b.next(b.conns, dat.EventDisconnected)
	rig.Check(t, bind(b.lmr, 0))
	if event := b.next(b.requests, dat.EventBind); event.Status != dat.StatusFlushed || must(rmr.Query())(t).Key != 0 {
		t.Errorf("a binding after the disconnection has %+v", event)
	}
}

func TestRefusedBindingsBringNoKeyBack(t *testing.T) {
	p := newPair(t, onShm).connect()
	rmr := must(p.b.pz.NewRMR(dat.ScopePZ))(t)
	old := p.bind(rmr, 0, dat.RemoteRead)
	for range 255 {
		_, err := rmr.Bind(p.bEP, dat.Binding{LMR: p.b.lmr, Local: p.b.lmr.Slice(0, 8)}, 0, dat.Unsignalled)
		rig.Is(t, err, dat.ErrInvalidParameter)
	}
	p.bind(rmr, 0, dat.RemoteRead)
	p.read(old, dat.StatusRemoteAccess)
}

func TestEndpointThatAllowsNoReads(t *testing.T) {
	p := newPair(t, onShm, func(o *dat.EPOptions) { o.ReadsIn = dat.NoReads }).connect()
	p.read(p.b.lmr.Remote(0, 8), dat.StatusLocalEP)
}
