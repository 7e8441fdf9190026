//go:build cgo && linux && rdmacore

package uverbs

// #include "bridge.h"
import "C"

import (
	"fmt"
	"sync"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/capi/core/internal/eventq"
	"github.com/darter-rdma/darter/verbs"
)

// A channel is an ibv_comp_channel. Its events are the addresses of queues.
type channel struct {
	object
	queue *eventq.Queue[uintptr]

	mu     sync.Mutex
	public *C.struct_ibv_comp_channel // for its count of queues
}

//export uverbs_create_channel
func uverbs_create_channel(h C.darter_handle, public *C.struct_ibv_comp_channel, out *C.darter_handle) C.int {
	s := find[*session](h)
	if s == nil {
		return stale()
	}
	c := &channel{queue: eventq.New[uintptr](int(public.fd)), public: public}
	c.place(s, rankDomain, cmem.Address(public))
	return enrol(c, out)
}

// count changes the number of the channel's queues, and returns it.
func (c *channel) count(change C.int) C.int {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.public.refcnt += change
	return c.public.refcnt
}

func (c *channel) release(*C.struct_darter_events_due) error {
	if n := c.count(0); n > 0 {
		return fmt.Errorf("the channel is %w; first destroy its %d completion queues", verbs.ErrInUse, n)
	}
	c.queue.Close()
	return nil
}

// The address is zero if there is no event.
//
//export uverbs_next_cq_event
func uverbs_next_cq_event(h C.darter_handle, cq *C.uintptr_t) C.int {
	c := find[*channel](h)
	if c == nil {
		return C.ESTALE
	}
	address, _ := c.queue.Pop()
	*cq = C.uintptr_t(address)
	return 0
}

// A completionQueue is an ibv_cq.
type completionQueue struct {
	object
	cq      *verbs.CQ
	channel *channel // or nil
	notices eventq.Source
	poller
}

//export uverbs_create_cq
func uverbs_create_cq(h, channelHandle C.darter_handle, shared *C.struct_darter_cq) C.int {
	s, public := find[*session](h), cmem.Member[C.struct_ibv_cq](shared)
	q := &completionQueue{channel: findIn[*channel](s, channelHandle)}
	if s == nil || q.channel == nil && public.channel != nil {
		return stale()
	}
	d := s.device
	err := within("cqe", public.cqe, 1, d.Limits().CQDepth)
	if err == nil {
		q.cq, err = d.NewCQ(verbs.CQOptions{Depth: int(public.cqe)})
	}
	if err != nil {
		return unmade(err)
	}
	if q.place(s, rankQueue, cmem.Address(public)); q.channel != nil {
		q.channel.count(+1)
	}
	q.startPoller(shared)
	d.guarded(func() { d.cqs[q.cq] = q })
	return enrol(q, &public.handle)
}

// notify gives the queue's channel, if it has one, an event. It may be called at any time.
func (q *completionQueue) notify() {
	if q.channel != nil && !q.channel.queue.Push(&q.notices, q.address) {
		Logger().Warn("a completion event was dropped; read them with ibv_get_cq_event", "waiting", eventq.Limit)
	}
}

//export uverbs_resize_cq
func uverbs_resize_cq(h C.darter_handle, depth C.int) C.int {
	q := find[*completionQueue](h)
	if q == nil {
		return stale()
	}
	return status(q.cq.Resize(int(depth)))
}

func (q *completionQueue) release(due *C.struct_darter_events_due) error {
	if err := q.cq.Close(); err != nil {
		return err
	}
	q.stopPoller()
	d := q.owner.device
	d.guarded(func() { delete(d.cqs, q.cq) })
	if q.channel != nil {
		due.completion = C.uint32_t(q.channel.queue.Forget(&q.notices))
		q.channel.count(-1)
	}
	return nil
}
