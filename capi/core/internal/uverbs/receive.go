//go:build cgo && linux && rdmacore

package uverbs

// #include "bridge.h"
import "C"

import (
	"sync"

	"github.com/darter-rdma/darter/verbs"
)

// A receiver converts the receives of a queue pair or of a shared queue. Each place in its batch has a share of the pieces.
type receiver struct {
	deliver   func([]verbs.RecvRequest) (int, error)
	maxPieces int

	mu     sync.Mutex
	batch  []verbs.RecvRequest
	pieces []verbs.Piece
}

func (r *receiver) init(deliver func([]verbs.RecvRequest) (int, error), depth, pieces int) {
	n := min(depth, maxBatch)
	r.deliver, r.maxPieces, r.batch, r.pieces = deliver, pieces, make([]verbs.RecvRequest, n), make([]verbs.Piece, n*pieces)
}

//export uverbs_post_recv
func uverbs_post_recv(h C.darter_handle, chain *C.struct_ibv_recv_wr, posted *C.uint32_t) C.int {
	q := find[*QP](h)
	if q == nil {
		return stale()
	}
	return q.receiver.post(chain, posted)
}

//export uverbs_post_srq_recv
func uverbs_post_srq_recv(h C.darter_handle, chain *C.struct_ibv_recv_wr, posted *C.uint32_t) C.int {
	q := find[*sharedQueue](h)
	if q == nil {
		return stale()
	}
	return q.receiver.post(chain, posted)
}

func (r *receiver) post(chain *C.struct_ibv_recv_wr, posted *C.uint32_t) C.int {
	r.mu.Lock()
	defer r.mu.Unlock()
	for chain != nil {
		n := 0
		for ; chain != nil && n < len(r.batch); chain, n = chain.next, n+1 {
			list, ok := listOf(chain.sg_list, chain.num_sge, r.maxPieces)
			if !ok {
				break
			}
			r.batch[n].ID, r.batch[n].Local = uint64(chain.wr_id), appendPieces(r.pieces[n*r.maxPieces:][:0], list)
		}
		if n == 0 {
			return status(refuseList(chain.num_sge, r.maxPieces))
		}
		taken, err := r.deliver(r.batch[:n])
		if *posted += C.uint32_t(taken); err != nil {
			return status(err)
		}
	}
	return 0
}
