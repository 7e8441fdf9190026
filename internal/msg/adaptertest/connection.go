package adaptertest

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/verbs"
)

// This file has a mimic's connections.

// padded returns private data as InfiniBand's connection manager delivers it.
func padded(data []byte) []byte { return slices.Concat(data, make([]byte, max(0, 196-len(data)))) }

type qp struct {
	driver.QP
	device     *device
	failed     atomic.Bool
	connecting atomic.Bool // still, though Connect has returned
}

func (p pd) NewQP(options verbs.QPOptions, send, recv driver.CQ, shared driver.SRQ, notify driver.Notifier) (driver.QP, error) {
	inner, err := p.PD.NewQP(options, send, recv, shared, notify)
	if err != nil {
		return nil, err
	}
	q, a := &qp{QP: inner, device: p.device}, p.device.adapter
	a.mu.Lock()
	defer a.mu.Unlock()
	a.qps[q] = struct{}{}
	return q, nil
}

func (q *qp) Connect(ctx context.Context, address string, options verbs.ConnOptions) (verbs.ConnInfo, error) {
	if q.device.mimic.Mute != "" {
		return verbs.ConnInfo{}, errors.New(q.device.mimic.Mute)
	}
	if q.device.mimic.Unanswered {
		q.connecting.Store(true)
		<-ctx.Done()
		return verbs.ConnInfo{}, context.Cause(ctx)
	}
	info, err := q.QP.Connect(ctx, address, options)
	if rejection, ok := errors.AsType[*verbs.RejectError](err); ok {
		return info, &verbs.RejectError{PrivateData: padded(rejection.PrivateData)}
	}
	info.PrivateData = padded(info.PrivateData)
	return info, err
}

func (q *qp) PostSend(requests []verbs.SendRequest) (int, error) {
	for _, r := range requests {
		switch empty := len(r.Local) == 0 || r.Local[0].Len == 0; {
		case empty && r.Op == verbs.OpRead:
			q.device.adapter.EmptyReads.Add(1)
		case empty && r.Op == verbs.OpWrite:
			q.device.adapter.nudge()
		case (r.Op == verbs.OpFetchAdd || r.Op == verbs.OpCompareSwap) && r.Flags&verbs.Fence != 0:
			q.device.adapter.FencedAtomics.Add(1)
		case r.Op == verbs.OpSend && len(r.Local) > 1:
			q.device.adapter.Gathered.Add(int64(r.Local[1].Len))
		}
	}
	return q.QP.PostSend(requests)
}

func (q *qp) Modify(attrs verbs.QPAttrs, mask verbs.AttrMask) error {
	if _, caps, _ := q.device.Describe(); mask&verbs.AttrAccess != 0 && !caps.QPAccess {
		return verbs.ErrUnsupported
	}
	return q.QP.Modify(attrs, mask)
}

func (q *qp) Err() error {
	if q.failed.Load() {
		return &verbs.QPError{Status: verbs.StatusLocalOperation, Reason: "the port is down"}
	}
	return q.QP.Err()
}

func (q *qp) Close() error {
	a := q.device.adapter
	if q.connecting.Load() {
		<-a.givenUp
	}
	a.mu.Lock()
	delete(a.qps, q)
	a.mu.Unlock()
	return q.QP.Close()
}

func (d *device) Listen(address string, options verbs.ListenOptions) (driver.Listener, error) {
	inner, err := d.Device.Listen(address, options)
	return listener{inner}, err
}

type listener struct{ driver.Listener }

func (l listener) Next(ctx context.Context) (driver.ConnRequest, error) {
	inner, err := l.Listener.Next(ctx)
	return request{inner}, err
}

type request struct{ driver.ConnRequest }

func (r request) Info() verbs.ConnInfo {
	info := r.ConnRequest.Info()
	info.PrivateData = padded(info.PrivateData)
	return info
}

func (r request) Accept(ctx context.Context, with driver.QP, options verbs.ConnOptions) error {
	q := with.(*qp)
	if err := r.ConnRequest.Accept(ctx, q.QP, options); err != nil || !q.device.mimic.Drowsy {
		return err
	}
	select {
	case <-q.device.adapter.nudged:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
