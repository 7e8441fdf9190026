//go:build cgo && linux

package udapl

// #include "bridge.h"
import "C"

import (
	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/dat"
)

type sharedQueue struct {
	object
	srq *dat.SRQ
}

// As DAT has it, the low watermark among the attributes is ignored: the empty queue would be below it at once.
//
//export udapl_srq_create
func udapl_srq_create(h, pz C.DAT_HANDLE, attr *C.DAT_SRQ_ATTR, out *C.DAT_HANDLE) C.DAT_RETURN {
	a, z := find[*adapter](h), find[*zone](pz)
	switch {
	case a == nil:
		return badHandle(dat.SubHandleIA)
	case z == nil || z.owner != a:
		return badHandle(dat.SubHandlePZ)
	case !cmem.Readable(attr):
		return badArgument(3)
	case !cmem.Writable(out):
		return badArgument(4)
	}
	srq, err := z.pz.NewSRQ(dat.SRQOptions{Depth: int(attr.max_recv_dtos), Segments: int(attr.max_recv_iov)})
	if err != nil {
		return status(err)
	}
	return a.publish(&sharedQueue{srq: srq}, C.DAT_HANDLE_TYPE_SRQ, srq, out)
}

//export udapl_srq_query
func udapl_srq_query(h C.DAT_HANDLE, _ C.DAT_SRQ_PARAM_MASK, out *C.DAT_SRQ_PARAM) C.DAT_RETURN {
	q := find[*sharedQueue](h)
	if q == nil {
		return badHandle(dat.SubHandleSRQ)
	}
	attrs, err := q.srq.Query()
	if err != nil {
		return status(err)
	}
	return answer(out, C.DAT_SRQ_PARAM{
		ia_handle: q.owner.public(), srq_state: C.DAT_SRQ_STATE_OPERATIONAL, pz_handle: handleOf(attrs.PZ),
		max_recv_dtos: count(attrs.Depth), max_recv_iov: count(attrs.Segments), low_watermark: count(attrs.LowWatermark),
		available_dto_count: count(attrs.Available), outstanding_dto_count: count(attrs.Outstanding),
	}, 3)
}

//export udapl_srq_resize
func udapl_srq_resize(h C.DAT_HANDLE, depth C.DAT_COUNT) C.DAT_RETURN {
	q := find[*sharedQueue](h)
	if q == nil {
		return badHandle(dat.SubHandleSRQ)
	}
	return status(q.srq.Resize(int(depth)))
}

//export udapl_srq_set_lw
func udapl_srq_set_lw(h C.DAT_HANDLE, watermark C.DAT_COUNT) C.DAT_RETURN {
	q := find[*sharedQueue](h)
	if q == nil {
		return badHandle(dat.SubHandleSRQ)
	}
	return status(q.srq.SetLowWatermark(int(watermark)))
}

//export udapl_srq_free
func udapl_srq_free(h C.DAT_HANDLE) C.DAT_RETURN {
	q := find[*sharedQueue](h)
	if q == nil {
		return badHandle(dat.SubHandleSRQ)
	}
	return q.end(q.srq.Close())
}
