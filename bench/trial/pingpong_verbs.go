package main

import (
	"context"
	"fmt"

	"github.com/darter-rdma/darter/verbs"
)

type verbsPaddle struct {
	device      *verbs.Device
	cq          *verbs.CQ
	qp          *verbs.QP
	mr          *verbs.MR
	send        []verbs.SendRequest
	recv        []verbs.RecvRequest
	completions []verbs.Completion
}

func newVerbsPaddle(s spec) (_ *verbsPaddle, err error) {
	p := &verbsPaddle{completions: make([]verbs.Completion, 16)}
	if p.device, err = openDevice(s); err != nil {
		return nil, err
	}
	pd, err := p.device.NewPD()
	if err != nil {
		return nil, err
	}
	if p.mr, err = pd.Alloc(2*s.size, verbs.MROptions{Access: verbs.LocalWrite}); err != nil {
		return nil, err
	}
	if p.cq, err = p.device.NewCQ(verbs.CQOptions{}); err != nil {
		return nil, err
	}
	if p.qp, err = pd.NewQP(verbs.QPOptions{SendCQ: p.cq}); err != nil {
		return nil, err
	}
	p.send = []verbs.SendRequest{{Local: []verbs.Piece{p.mr.Slice(0, s.size)}}}
	p.recv = []verbs.RecvRequest{{Local: []verbs.Piece{p.mr.Slice(s.size, s.size)}}}
	for i := 0; i < postedReceives && err == nil; i++ {
		_, err = p.qp.PostRecv(p.recv)
	}
	return p, err
}

func initiateVerbs(s spec, address string) (side, error) {
	p, err := newVerbsPaddle(s)
	if err != nil {
		return nil, err
	}
	_, err = p.qp.Connect(context.Background(), address, verbs.ConnOptions{})
	return pingpong{s, p, p.mr.Bytes()}, err
}

func respondToVerbs(s spec, announce func(string)) (side, error) {
	p, err := newVerbsPaddle(s)
	if err != nil {
		return nil, err
	}
	listener, err := p.device.Listen(loopback, verbs.ListenOptions{})
	if err != nil {
		return nil, err
	}
	announce(listener.Addr().String())
	request, err := listener.Next(context.Background())
	if err != nil {
		return nil, err
	}
	return pingpong{s, p, p.mr.Bytes()}, request.Accept(context.Background(), p.qp, verbs.ConnOptions{})
}

func (p *verbsPaddle) hit(n int) error {
	p.send[0].Local[0].Len = n
	_, err := p.qp.PostSend(p.send)
	if err == nil {
		_, err = p.qp.PostRecv(p.recv)
	}
	return err
}

func (p *verbsPaddle) await() (int, error) {
	for {
		n, err := p.cq.Wait(context.Background(), p.completions)
		if err != nil {
			return 0, err
		}
		length := -1
		for i := range n {
			switch c := &p.completions[i]; {
			case c.Status != verbs.StatusSuccess:
				return 0, fmt.Errorf("a request failed: %v", c.Status)
			case c.Op == verbs.OpRecv:
				length = c.Len
			}
		}
		if length >= 0 {
			return length, nil
		}
	}
}
