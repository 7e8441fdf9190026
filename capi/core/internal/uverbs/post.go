//go:build cgo && linux && rdmacore

package uverbs

// #include "bridge.h"
import "C"

import (
	"encoding/binary"
	"sync"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/verbs"
)

// maxBatch is how many requests of a chain are converted and posted at a time, until rehearse has needed more.
const maxBatch = 32

// A sender converts a queue pair's requests. Each place in its batch has a share of the pieces and of the bytes.
type sender struct {
	maxPieces, maxInline int
	flags                [C.IBV_SEND_INLINE]verbs.Flags // by the send_flags below that one

	mu       sync.Mutex
	batch    []verbs.SendRequest
	lengths  []int
	pieces   []verbs.Piece
	gathered []byte // for inline data in several pieces
	traffic  traffic
}

func (s *sender) init(options verbs.QPOptions, signalAll bool) {
	s.maxPieces, s.maxInline = options.SendPieces, options.MaxInline
	s.resize(min(options.SendDepth+options.InFlight, maxBatch))
	for i := range s.flags {
		if i&C.IBV_SEND_SIGNALED == 0 && !signalAll {
			s.flags[i] |= verbs.Unsignalled
		}
		if i&C.IBV_SEND_FENCE != 0 {
			s.flags[i] |= verbs.Fence
		}
		if i&C.IBV_SEND_SOLICITED != 0 {
			s.flags[i] |= verbs.Solicited
		}
	}
}

func (s *sender) resize(n int) {
	s.batch, s.lengths, s.pieces = make([]verbs.SendRequest, n), make([]int, n), make([]verbs.Piece, n*s.maxPieces)
	if s.maxPieces > 1 {
		s.gathered = make([]byte, n*s.maxInline)
	}
}

func (s *sender) carried() traffic {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.traffic
}

//export uverbs_post_send
func uverbs_post_send(h C.darter_handle, chain *C.struct_ibv_send_wr, through C.enum_darter_post, posted *C.uint32_t) C.int {
	q := find[*QP](h)
	if q == nil {
		return stale()
	}
	var err error
	q.sender.mu.Lock()
	if through == C.DARTER_POST_BUILT && chain.next != nil {
		err = q.rehearse(chain)
	}
	if err == nil {
		*posted, err = q.post(chain, through)
	}
	q.sender.mu.Unlock()
	if err == nil {
		return 0
	}
	return status(err)
}

// rehearse returns an error if post would stop in the middle of a chain. It has the batch take the whole
// chain, since the completions of one part could leave no room for the next.
func (q *QP) rehearse(chain *C.struct_ibv_send_wr) error {
	room, n := q.classic.SendRoom(), 0
	for ; chain != nil; chain, n = chain.next, n+1 {
		if n == room {
			return verbs.ErrQueueFull
		}
		if err := q.convert(0, chain, C.DARTER_POST_BUILT); err != nil {
			return err
		}
	}
	if n > len(q.sender.batch) {
		q.sender.resize(n)
	}
	return nil
}

func (q *QP) post(chain *C.struct_ibv_send_wr, through C.enum_darter_post) (posted C.uint32_t, faulty error) {
	s := &q.sender
	for chain != nil && faulty == nil {
		n := 0
		for ; chain != nil && n < len(s.batch); chain, n = chain.next, n+1 {
			if faulty = q.convert(n, chain, through); faulty != nil {
				break
			}
		}
		taken, err := q.qp.PostSend(s.batch[:n])
		for i := range taken {
			s.traffic.count(s.batch[i].Op, s.lengths[i])
		}
		if posted += C.uint32_t(taken); err != nil {
			return posted, err
		}
	}
	return posted, faulty
}

var postedOps = [...]verbs.Op{
	C.IBV_WR_RDMA_WRITE:           verbs.OpWrite,
	C.IBV_WR_RDMA_WRITE_WITH_IMM:  verbs.OpWriteImmediate,
	C.IBV_WR_SEND:                 verbs.OpSend,
	C.IBV_WR_SEND_WITH_IMM:        verbs.OpSendImmediate,
	C.IBV_WR_RDMA_READ:            verbs.OpRead,
	C.IBV_WR_ATOMIC_CMP_AND_SWP:   verbs.OpCompareSwap,
	C.IBV_WR_ATOMIC_FETCH_AND_ADD: verbs.OpFetchAdd,
	C.IBV_WR_LOCAL_INV:            verbs.OpInvalidate,
	C.IBV_WR_BIND_MW:              verbs.OpBind,
	C.IBV_WR_SEND_WITH_INV:        verbs.OpSendInvalidate,
}

// convert fills a place in the batch. It leaves alone the fields that the request has no use for.
func (q *QP) convert(place int, wr *C.struct_ibv_send_wr, through C.enum_darter_post) error {
	s := &q.sender
	if wr.opcode >= uint32(len(postedOps)) || wr.send_flags >= C.IBV_SEND_IP_CSUM {
		return refuseRequest(wr)
	}
	r := &s.batch[place]
	r.ID, r.Op, r.Flags = uint64(wr.wr_id), postedOps[wr.opcode], s.flags[wr.send_flags%C.IBV_SEND_INLINE]
	r.Immediate, r.Key = binary.BigEndian.Uint32(wr.anon0[:]), binary.NativeEndian.Uint32(wr.anon0[:])
	r.Local, r.Inline, s.lengths[place] = s.pieces[place*s.maxPieces:][:0], nil, 0
	if r.Op == verbs.OpBind {
		return q.convertBind(r, cmem.Member[C.request_bind](&wr.anon1), through)
	}
	if r.Op != verbs.OpInvalidate {
		if err := s.convertPayload(place, wr); err != nil {
			return err
		}
	}
	switch {
	case q.service == verbs.Datagram:
		return q.convertDestination(r, cmem.Member[C.request_datagram](&wr.wr), s.lengths[place])
	case r.Op == verbs.OpFetchAdd || r.Op == verbs.OpCompareSwap:
		return convertAtomic(r, cmem.Member[C.request_atomic](&wr.wr))
	}
	remote := cmem.Member[C.request_rdma](&wr.wr)
	r.Remote = verbs.Remote{Addr: uint64(remote.remote_addr), Key: uint32(remote.rkey)}
	return nil
}

func (s *sender) convertPayload(place int, wr *C.struct_ibv_send_wr) error {
	r := &s.batch[place]
	list, ok := listOf(wr.sg_list, wr.num_sge, s.maxPieces)
	if !ok {
		return refuseList(wr.num_sge, s.maxPieces)
	}
	length := 0
	for i := range list {
		length += int(list[i].length)
	}
	switch s.lengths[place] = length; {
	case length > maxMessage:
		return invalid("a message of %d bytes, but the port's max_msg_sz is %d", length, maxMessage)
	case wr.send_flags&C.IBV_SEND_INLINE == 0 || r.Op > verbs.OpWriteImmediate:
		r.Local = appendPieces(r.Local, list)
	case length > s.maxInline:
		return invalid("%d bytes inline, but max_inline_data is %d", length, s.maxInline)
	case len(list) == 1:
		r.Inline = bytesOf(&list[0])
	case length > 0:
		r.Inline = s.gathered[place*s.maxInline:][:0]
		for i := range list {
			r.Inline = append(r.Inline, bytesOf(&list[i])...)
		}
	}
	return nil
}

// listOf returns a request's list, unless that is too long or missing.
func listOf(first *C.struct_ibv_sge, n C.int, limit int) ([]C.struct_ibv_sge, bool) {
	if uint(n) > uint(limit) || first == nil {
		return nil, n == 0
	}
	return cmem.Trusted(first, int(n)), true
}

// appendPieces leaves out those of no bytes, whose keys an adapter doesn't look at.
func appendPieces(pieces []verbs.Piece, list []C.struct_ibv_sge) []verbs.Piece {
	for i := range list {
		if e := &list[i]; e.length > 0 {
			pieces = append(pieces, verbs.Piece{Addr: uint64(e.addr), Len: int(e.length), Key: uint32(e.lkey)})
		}
	}
	return pieces
}

func bytesOf(e *C.struct_ibv_sge) []byte {
	return cmem.Trusted(cmem.At[byte](uintptr(e.addr)), int(e.length))
}
