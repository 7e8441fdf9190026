//go:build cgo && linux && rdmacore

package uverbs

// #include "bridge.h"
import "C"

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/verbs"
)

// A sharedQueue is an ibv_srq.
type sharedQueue struct {
	object
	srq      *verbs.SRQ
	receiver receiver
	limit    atomic.Uint32 // zero again once it has been reached

	mu    sync.Mutex
	depth C.uint32_t
}

// As with an adapter, the limit in attr is ignored.
//
//export uverbs_create_srq
func uverbs_create_srq(h C.darter_handle, attr *C.struct_ibv_srq_attr, public *C.struct_ibv_srq) C.int {
	pd := find[*domain](h)
	if pd == nil {
		return stale()
	}
	d, q := pd.owner.device, &sharedQueue{depth: attr.max_wr}
	options := verbs.SRQOptions{Depth: int(attr.max_wr), Pieces: max(int(attr.max_sge), 1)}
	err := errors.Join(within("max_wr", attr.max_wr, 1, d.Limits().QueueDepth), within("max_sge", attr.max_sge, 0, d.Limits().Pieces))
	if err == nil {
		q.srq, err = pd.pd.NewSRQ(options)
	}
	if err != nil {
		return unmade(err)
	}
	attr.max_sge = C.uint32_t(options.Pieces)
	q.receiver.init(q.srq.PostRecv, options.Depth, options.Pieces)
	q.place(pd.owner, rankQueue, cmem.Address(public))
	d.guarded(func() { d.srqs[q.srq] = q })
	return enrol(q, &public.handle)
}

//export uverbs_modify_srq
func uverbs_modify_srq(h C.darter_handle, attr *C.struct_ibv_srq_attr, mask C.int) C.int {
	q := find[*sharedQueue](h)
	if q == nil {
		return stale()
	}
	return status(q.modify(attr, mask))
}

func (q *sharedQueue) modify(attr *C.struct_ibv_srq_attr, mask C.int) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	depth, limit := q.depth, C.uint32_t(q.limit.Load())
	if mask&C.IBV_SRQ_MAX_WR != 0 {
		depth = attr.max_wr
	}
	if mask&C.IBV_SRQ_LIMIT != 0 {
		limit = attr.srq_limit
	}
	if mask&^(C.IBV_SRQ_MAX_WR|C.IBV_SRQ_LIMIT) != 0 {
		return invalid("unknown bits in the mask %#x", mask)
	}
	if err := within("srq_limit", limit, 0, int(depth)); err != nil {
		return err
	}
	if depth != q.depth {
		if err := q.srq.Resize(int(depth)); err != nil {
			return err
		}
		q.depth = depth
	}
	if mask&C.IBV_SRQ_LIMIT == 0 {
		return nil
	}
	q.limit.Store(uint32(limit))
	return q.srq.SetLimit(int(limit))
}

//export uverbs_query_srq
func uverbs_query_srq(h C.darter_handle, attr *C.struct_ibv_srq_attr) C.int {
	q := find[*sharedQueue](h)
	if q == nil {
		return stale()
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	*attr = C.struct_ibv_srq_attr{max_wr: q.depth, max_sge: C.uint32_t(q.receiver.maxPieces), srq_limit: C.uint32_t(q.limit.Load())}
	return 0
}

func (q *sharedQueue) release(*C.struct_darter_events_due) error {
	err := q.srq.Close()
	if d := q.owner.device; err == nil {
		d.guarded(func() { delete(d.srqs, q.srq) })
	}
	return err
}
