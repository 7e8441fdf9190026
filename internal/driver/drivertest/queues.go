package drivertest

import (
	"context"
	"slices"
	"sync"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/verbs"
)

type cq struct {
	driver.CQ
	mu       sync.Mutex
	adapters map[uint32]*qp // those whose sends complete here
}

func (d *device) NewCQ(depth int, notified chan<- struct{}, notify driver.Notifier) (driver.CQ, error) {
	inner, err := d.Device.NewCQ(depth, notified, notify)
	return &cq{CQ: inner, adapters: make(map[uint32]*qp)}, err
}

func (c *cq) Poll(out []verbs.Completion) (int, error) {
	n, err := c.CQ.Poll(out)
	c.reclaim(out[:n])
	return n, err
}

func (c *cq) Wait(ctx context.Context, out []verbs.Completion) (int, error) {
	n, err := c.CQ.Wait(ctx, out)
	c.reclaim(out[:n])
	return n, err
}

// reclaim frees the slots of completed requests, and of the unsignalled ones before them.
func (c *cq) reclaim(completions []verbs.Completion) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, done := range completions {
		if q := c.adapters[done.QPN]; q != nil && done.Op < verbs.OpRecv {
			last := slices.IndexFunc(q.slots, func(s slot) bool {
				return s.id == done.ID && (s.signalled || done.Status != verbs.StatusSuccess)
			})
			q.slots = slices.Delete(q.slots, 0, last+1)
		}
	}
}

// A slot is a request that holds room in an adapter's send queue.
type slot struct {
	id        uint64
	signalled bool
}

type qp struct {
	driver.QP
	sendCQ *cq
	slots  []slot // guarded by the lock of sendCQ, and nil unless the device is an adapter
}

func (p pd) NewQP(options verbs.QPOptions, send, recv driver.CQ, shared driver.SRQ, notify driver.Notifier) (driver.QP, error) {
	if shared != nil {
		shared = shared.(srq).SRQ
	}
	inner, err := p.PD.NewQP(options, send.(*cq).CQ, recv.(*cq).CQ, shared, notify)
	if err != nil {
		return nil, err
	}
	q := &qp{QP: inner, sendCQ: send.(*cq)}
	if p.device.disguise.Adapter {
		room := options.SendDepth
		if options.InFlight != options.SendDepth {
			room += options.InFlight
		}
		q.sendCQ.mu.Lock()
		defer q.sendCQ.mu.Unlock()
		q.slots, q.sendCQ.adapters[q.Number()] = make([]slot, 0, room), q
	}
	return q, nil
}

func (q *qp) PostSend(requests []verbs.SendRequest) (int, error) {
	if slices.ContainsFunc(requests, func(r verbs.SendRequest) bool { return r.LocalPattern != nil || r.RemotePattern != nil }) {
		return 0, errPattern
	}
	q.sendCQ.mu.Lock()
	if q.slots == nil {
		q.sendCQ.mu.Unlock()
		return q.QP.PostSend(requests)
	}
	defer q.sendCQ.mu.Unlock()
	n, err := q.QP.PostSend(requests[:min(len(requests), cap(q.slots)-len(q.slots))])
	for _, r := range requests[:n] {
		q.slots = append(q.slots, slot{r.ID, r.Flags&verbs.Unsignalled == 0})
	}
	if err == nil && n < len(requests) {
		err = verbs.ErrQueueFull
	}
	return n, err
}

func (q *qp) PostRecv(requests []verbs.RecvRequest) (int, error) {
	if slices.ContainsFunc(requests, patternedRecv) {
		return 0, errPattern
	}
	return q.QP.PostRecv(requests)
}

func (q *qp) Modify(attrs verbs.QPAttrs, mask verbs.AttrMask) error {
	err := q.QP.Modify(attrs, mask)
	if mask&verbs.AttrState != 0 && attrs.State == verbs.StateReset {
		q.sendCQ.mu.Lock()
		defer q.sendCQ.mu.Unlock()
		q.slots = q.slots[:0]
	}
	return err
}

func (q *qp) Close() error {
	q.sendCQ.mu.Lock()
	delete(q.sendCQ.adapters, q.Number())
	q.sendCQ.mu.Unlock()
	return q.QP.Close()
}
