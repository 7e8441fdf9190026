//go:build linux

package dat_test

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"testing"

	"github.com/darter-rdma/darter/dat"
	"github.com/darter-rdma/darter/internal/rig"
)

// callEverything calls each method of an object that returns an error, with zeros for arguments.
func callEverything(t *testing.T, object reflect.Value) {
	errorType := reflect.TypeFor[error]()
	for method, bound := range object.Methods() {
		signature := bound.Type()
		if signature.NumOut() == 0 || signature.Out(signature.NumOut()-1) != errorType {
			continue
		}
		var args []reflect.Value
		for in := range signature.Ins() {
			if args = append(args, reflect.Zero(in)); in == reflect.TypeFor[context.Context]() {
				args[len(args)-1] = reflect.ValueOf(context.Background())
			}
		}
		if signature.IsVariadic() {
			args = args[:len(args)-1]
		}
		results := bound.Call(args)
		if err, _ := results[len(results)-1].Interface().(error); !errors.Is(err, dat.ErrInvalidHandle) {
			t.Errorf("%v.%s returns %v", object.Type(), method.Name, err)
		}
	}
}

func TestNilAndStaleHandles(t *testing.T) {
	p := newPair(t, onShm, forDatagrams)
	b := p.b
	sp := must(b.ia.NewPSP(b.callers, dat.PSPOptions{}))(t)
	request := func() *dat.CR {
		rig.Check(t, p.aEP.Connect(loopback, qualifierOf(t, sp), dat.ConnectOptions{}))
		return b.next(b.callers, dat.EventDatagramRequest).Detail.CR
	}
	rig.Check(t, request().Accept(p.bEP, nil))
	p.a.next(p.a.conns, dat.EventDatagramEstablished)
	srq := must(b.pz.NewSRQ(dat.SRQOptions{}))(t)
	objects := []any{
		b.ia, b.pz, b.lmr, b.recvs, b.conns, b.ia.AsyncEVD(), p.bEP, b.newEP(), b.newEP(func(o *dat.EPOptions) { o.SRQ = srq }), sp, srq, request(),
		b.next(b.conns, dat.EventDatagramEstablished).Detail.AH, must(b.ia.NewCNO())(t), must(b.pz.NewRMR(dat.ScopePZ))(t),
	}
	rig.Check(t, b.ia.Abort())
	p.a.next(p.a.conns, dat.EventDatagramError)
	for _, object := range objects {
		stale := reflect.ValueOf(object)
		callEverything(t, stale)
		callEverything(t, reflect.Zero(stale.Type()))
		callEverything(t, reflect.New(stale.Type().Elem()))
	}
}

func TestObjectsMustFitTheirRoles(t *testing.T) {
	s, other := newSide(t, onShm), newSide(t, onShm)
	for subtype, options := range map[dat.Subtype]dat.EPOptions{
		dat.SubHandlePZ:         {PZ: other.pz},
		dat.SubHandleEVDRecv:    {RecvEVD: s.conns},
		dat.SubHandleEVDRequest: {RequestEVD: other.requests},
		dat.SubHandleEVDConnect: {ConnectEVD: s.recvs},
	} {
		_, err := s.ia.NewEP(options)
		wantCode(t, err, dat.ErrInvalidHandle, subtype)
	}
	for _, options := range []dat.EPOptions{{RecvDepth: -1}, {RequestDepth: 1 << 30}, {ReadsIn: 1 << 20}, {RecvFlags: dat.Fence}} {
		_, err := s.ia.NewEP(options)
		wantCode(t, err, dat.ErrInvalidParameter, dat.SubArg6)
	}
	_, err := s.ia.NewPSP(s.recvs, dat.PSPOptions{})
	wantCode(t, err, dat.ErrInvalidHandle, dat.SubHandleEVDCR)
	wantCode(t, must(s.ia.NewEP(dat.EPOptions{}))(t).Connect(loopback, 1, dat.ConnectOptions{}), dat.ErrInvalidState, dat.SubEPUnconfigured)
}

func TestGracefulCloseNeedsEverythingClosed(t *testing.T) {
	p := newPair(t, onShm)
	b := p.b
	sp := must(b.ia.NewPSP(b.callers, dat.PSPOptions{MakesEPs: true}))(t)
	rig.Check(t, p.aEP.Connect(loopback, qualifierOf(t, sp), dat.ConnectOptions{}))
	b.next(b.callers, dat.EventRequest) // and never answered

	wantCode(t, b.ia.Close(), dat.ErrInvalidState, dat.SubIAInUse)
	wantCode(t, b.pz.Close(), dat.ErrInvalidState, dat.SubPZInUse)
	wantCode(t, b.recvs.Close(), dat.ErrInvalidState, dat.SubEVDInUse)
	wantCode(t, b.callers.Close(), dat.ErrInvalidState, dat.SubEVDInUse)
	wantCode(t, b.ia.AsyncEVD().Close(), dat.ErrInvalidState, dat.SubEVDAsync)
	rig.Check(t, sp.Close(), p.bEP.Close(), b.lmr.Close(), b.pz.Close(), b.recvs.Close(), b.requests.Close(), b.conns.Close(), b.callers.Close())
	if counters := must(b.ia.Counters())(t); counters["ep_create"] != 2 || counters["ep_free"] != 1 || counters["sp_cr"] != 1 || counters["cm_req_rx"] != 1 {
		t.Errorf("the counters are %v", counters)
	}
	rig.Check(t, b.ia.Close())
	p.a.next(p.a.conns, dat.EventNonPeerRejected)
}

// Whatever races with closing must end, and leave the device with no object open, which Abort would report.
func TestClosingRacesWithEverything(t *testing.T) {
	rig.Each(t, transports, func(t *testing.T, w way) {
		for range 20 {
			p := newPair(t, w).connect()
			a, cno := p.a, must(p.a.ia.NewCNO())(t)
			var racing sync.WaitGroup
			repeat := func(call func() error) {
				racing.Go(func() {
					for range 200 {
						if errors.Is(call(), dat.ErrInvalidHandle) {
							return
						}
					}
				})
			}
			repeat(func() error { return p.aEP.PostRead(0, 0, p.b.lmr.Remote(0, 8), a.lmr.Slice(0, 8)) })
			repeat(func() error { return p.aEP.PostRecv(0, 0) })
			repeat(func() error { _, err := a.requests.Wait(a.ctx, 1, new(dat.Event)); return err })
			repeat(func() error { return a.recvs.Dequeue(new(dat.Event)) })
			repeat(func() error { _, err := p.aEP.Query(); return err })
			repeat(func() error { _, err := p.aEP.Counters(); return err })
			repeat(func() error { return errors.Join(a.requests.SetCNO(cno), a.requests.SetCNO(nil)) })
			repeat(func() error { _, err := a.pz.Register(make([]byte, 1), dat.LMROptions{}); return err })
			repeat(p.aEP.Disconnect)
			repeat(p.aEP.Reset)
			repeat(p.aEP.Close)
			repeat(p.bEP.Abort)
			must(p.b.ia.Counters())(t)
			rig.Check(t, a.ia.Abort())
			racing.Wait()
		}
	})
}

func TestAbortClosesRegionsInsideOthersFirst(t *testing.T) {
	s := newSide(t, onShm)
	for range 20 {
		must(s.pz.Register(must(s.pz.Alloc(64, dat.LMROptions{}))(t).Bytes()[8:], dat.LMROptions{}))(t)
	}
	rig.Check(t, s.ia.Abort())
}
