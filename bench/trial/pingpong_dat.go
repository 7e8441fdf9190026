package main

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/darter-rdma/darter/dat"
	"github.com/darter-rdma/darter/verbs"
)

type datPaddle struct {
	ia          *dat.IA
	evd         *dat.EVD
	ep          *dat.EP
	lmr         *dat.LMR
	destination verbs.Piece
}

func newDATPaddle(s spec) (*datPaddle, error) {
	device, err := openDevice(s)
	if err != nil {
		return nil, err
	}
	p := new(datPaddle)
	if p.ia, err = dat.NewIA(device, dat.IAOptions{Addr: localhost}); err != nil {
		return nil, err
	}
	pz, err := p.ia.NewPZ()
	if err != nil {
		return nil, err
	}
	if p.lmr, err = pz.Alloc(2*s.size, dat.LMROptions{Privileges: dat.LocalWrite}); err != nil {
		return nil, err
	}
	if p.evd, err = p.ia.NewEVD(dat.EVDOptions{}); err != nil {
		return nil, err
	}
	if p.ep, err = p.ia.NewEP(dat.EPOptions{PZ: pz, RecvEVD: p.evd, RequestEVD: p.evd, ConnectEVD: p.evd}); err != nil {
		return nil, err
	}
	p.destination = p.lmr.Slice(s.size, s.size)
	for i := 0; i < postedReceives && err == nil; i++ {
		err = p.ep.PostRecv(0, 0, p.destination)
	}
	return p, err
}

func (p *datPaddle) expect(kind dat.EventKind) (dat.Event, error) {
	var event dat.Event
	_, err := p.evd.Wait(context.Background(), 1, &event)
	if err == nil && event.Kind != kind {
		err = fmt.Errorf("the event is %q, not %q", event.Kind, kind)
	}
	return event, err
}

func initiateDAT(s spec, address string) (side, error) {
	to, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, err
	}
	p, err := newDATPaddle(s)
	if err != nil {
		return nil, err
	}
	if err := p.ep.Connect(to.Addr(), uint64(to.Port()), dat.ConnectOptions{}); err != nil {
		return nil, err
	}
	_, err = p.expect(dat.EventEstablished)
	return pingpong{s, p, p.lmr.Bytes()}, err
}

func respondToDAT(s spec, announce func(string)) (side, error) {
	p, err := newDATPaddle(s)
	if err != nil {
		return nil, err
	}
	point, err := p.ia.NewCSP(p.evd, netip.AddrPortFrom(localhost, 0))
	if err != nil {
		return nil, err
	}
	attrs, err := point.Query()
	if err != nil {
		return nil, err
	}
	announce(netip.AddrPortFrom(localhost, uint16(attrs.Qualifier)).String())
	event, err := p.expect(dat.EventRequest)
	if err != nil {
		return nil, err
	}
	if err := event.Detail.CR.Accept(p.ep, nil); err != nil {
		return nil, err
	}
	_, err = p.expect(dat.EventEstablished)
	return pingpong{s, p, p.lmr.Bytes()}, err
}

func (p *datPaddle) hit(n int) error {
	if err := p.ep.PostSend(0, 0, p.lmr.Slice(0, n)); err != nil {
		return err
	}
	return p.ep.PostRecv(0, 0, p.destination)
}

func (p *datPaddle) await() (int, error) {
	for {
		var event dat.Event
		_, err := p.evd.Wait(context.Background(), 1, &event)
		switch {
		case err != nil:
			return 0, err
		case event.Kind != dat.EventTransfer || event.Status != dat.StatusSuccess:
			return 0, fmt.Errorf("a transfer failed: %v, %v", event.Kind, event.Status)
		case event.Op == dat.OpRecv:
			return event.Len, nil
		}
	}
}
