//go:build cgo && linux

package udapl

// #include "bridge.h"
import "C"

import (
	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/dat"
	"github.com/darter-rdma/darter/verbs"
)

const allFlags = C.DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG<<1 - 1

func toPiece(t *C.DAT_LMR_TRIPLET) verbs.Piece {
	return verbs.Piece{Addr: uint64(t.virtual_address), Len: int(t.segment_length), Key: uint32(t.lmr_context)}
}

func toRemote(t *C.DAT_RMR_TRIPLET) dat.RemoteSegment {
	return dat.RemoteSegment{Addr: uint64(t.virtual_address), Len: int(t.segment_length), Key: uint32(t.rmr_context)}
}

// A transfer is what a post has beside its local segments. It is no closure, since their list would then go to the heap.
type transfer struct {
	op     dat.Op
	ep     *dat.EP
	srq    *dat.SRQ
	cookie uint64
	flags  dat.Flags
	remote dat.RemoteSegment
	peer   *dat.AH
	value  uint32 // immediate data, or a key to invalidate
}

// begin checks what every post on an endpoint has. The flags are at a place among the arguments.
func (t *transfer) begin(op dat.Op, h C.DAT_HANDLE, cookie C.DAT_DTO_COOKIE, flags C.DAT_COMPLETION_FLAGS, place int) C.DAT_RETURN {
	e := find[*endpoint](h)
	switch {
	case e == nil:
		return badHandle(dat.SubHandleEP)
	case flags&^allFlags != 0:
		return badArgument(place)
	}
	t.op, t.ep, t.cookie, t.flags = op, e.ep, fromContext(cookie), dat.Flags(flags)
	return success
}

// aim is begin, for a post that has a remote segment at a place too.
func (t *transfer) aim(op dat.Op, h C.DAT_HANDLE, cookie C.DAT_DTO_COOKIE, remote *C.DAT_RMR_TRIPLET, remotePlace int,
	flags C.DAT_COMPLETION_FLAGS, flagsPlace int,
) C.DAT_RETURN {
	if s := t.begin(op, h, cookie, flags, flagsPlace); s != success {
		return s
	}
	var triplet C.DAT_RMR_TRIPLET
	if !cmem.Load(&triplet, remote) { // it may lie in a packed message
		return badArgument(remotePlace)
	}
	t.remote = toRemote(&triplet)
	return success
}

// post takes the segments, which are the second and third argument, and has the flags at a place.
func (t *transfer) post(n C.DAT_COUNT, local *C.DAT_LMR_TRIPLET, flagsPlace int) C.DAT_RETURN {
	const few = 2 // clearing room for many would take a good part of the call's time
	if n < 0 || n > C.DARTER_DAT_SEGMENTS {
		return badArgument(2)
	}
	triplets, ok := cmem.Slice(local, int32(n))
	var err error
	switch {
	case !ok:
		return badArgument(3)
	case n <= few:
		err = t.issue(make([]verbs.Piece, 0, few), triplets)
	default:
		err = t.issue(make([]verbs.Piece, 0, C.DARTER_DAT_SEGMENTS), triplets)
	}
	if err == nil {
		return success
	}
	return moved(err, 5, flagsPlace)
}

func (t *transfer) issue(local []verbs.Piece, triplets []C.DAT_LMR_TRIPLET) error {
	for i := range triplets {
		if triplets[i].segment_length > 0 { // an empty one needs no valid key
			local = append(local, toPiece(&triplets[i]))
		}
	}
	switch t.op {
	case dat.OpSend:
		return t.ep.PostSend(t.cookie, t.flags, local...)
	case dat.OpRecvInvalidate: // at the other end
		return t.ep.PostSendInvalidate(t.cookie, t.flags, t.value, local...)
	case dat.OpWrite:
		return t.ep.PostWrite(t.cookie, t.flags, t.remote, local...)
	case dat.OpWriteImmediate:
		return t.ep.PostWriteImmediate(t.cookie, t.flags, t.remote, t.value, local...)
	case dat.OpRead:
		return t.ep.PostRead(t.cookie, t.flags, t.remote, local...)
	case dat.OpSendDatagram:
		return t.ep.PostSendTo(t.cookie, t.flags, t.peer, local...)
	}
	if t.srq != nil {
		return t.srq.PostRecv(t.cookie, local...)
	}
	return t.ep.PostRecv(t.cookie, t.flags, local...)
}

//export udapl_ep_post_send
func udapl_ep_post_send(h C.DAT_HANDLE, n C.DAT_COUNT, local *C.DAT_LMR_TRIPLET, cookie C.DAT_DTO_COOKIE, flags C.DAT_COMPLETION_FLAGS) C.DAT_RETURN {
	return udapl_ep_post_send_with_invalidate(h, n, local, cookie, flags, C.DAT_FALSE, 0)
}

//export udapl_ep_post_send_with_invalidate
func udapl_ep_post_send_with_invalidate(h C.DAT_HANDLE, n C.DAT_COUNT, local *C.DAT_LMR_TRIPLET, cookie C.DAT_DTO_COOKIE,
	flags C.DAT_COMPLETION_FLAGS, invalidate C.DAT_BOOLEAN, key C.DAT_RMR_CONTEXT,
) C.DAT_RETURN {
	t, op := transfer{value: uint32(key)}, dat.OpSend
	if invalidate != C.DAT_FALSE {
		op = dat.OpRecvInvalidate
	}
	if s := t.begin(op, h, cookie, flags, 5); s != success {
		return s
	}
	return t.post(n, local, 5)
}

//export udapl_ep_post_recv
func udapl_ep_post_recv(h C.DAT_HANDLE, n C.DAT_COUNT, local *C.DAT_LMR_TRIPLET, cookie C.DAT_DTO_COOKIE, flags C.DAT_COMPLETION_FLAGS) C.DAT_RETURN {
	var t transfer
	if s := t.begin(dat.OpRecv, h, cookie, flags, 5); s != success {
		return s
	}
	return t.post(n, local, 5)
}

//export udapl_srq_post_recv
func udapl_srq_post_recv(h C.DAT_HANDLE, n C.DAT_COUNT, local *C.DAT_LMR_TRIPLET, cookie C.DAT_DTO_COOKIE) C.DAT_RETURN {
	q := find[*sharedQueue](h)
	if q == nil {
		return badHandle(dat.SubHandleSRQ)
	}
	t := transfer{op: dat.OpRecv, srq: q.srq, cookie: fromContext(cookie)}
	return t.post(n, local, 5)
}

//export udapl_ep_post_rdma_read
func udapl_ep_post_rdma_read(h C.DAT_HANDLE, n C.DAT_COUNT, local *C.DAT_LMR_TRIPLET, cookie C.DAT_DTO_COOKIE, remote *C.DAT_RMR_TRIPLET,
	flags C.DAT_COMPLETION_FLAGS,
) C.DAT_RETURN {
	var t transfer
	if s := t.aim(dat.OpRead, h, cookie, remote, 5, flags, 6); s != success {
		return s
	}
	return t.post(n, local, 6)
}

//export udapl_ep_post_rdma_write
func udapl_ep_post_rdma_write(h C.DAT_HANDLE, n C.DAT_COUNT, local *C.DAT_LMR_TRIPLET, cookie C.DAT_DTO_COOKIE, remote *C.DAT_RMR_TRIPLET,
	flags C.DAT_COMPLETION_FLAGS,
) C.DAT_RETURN {
	var t transfer
	if s := t.aim(dat.OpWrite, h, cookie, remote, 5, flags, 6); s != success {
		return s
	}
	return t.post(n, local, 6)
}

//export udapl_post_write_immediate
func udapl_post_write_immediate(h C.DAT_HANDLE, n C.DAT_COUNT, local *C.DAT_LMR_TRIPLET, cookie C.DAT_DTO_COOKIE, remote *C.DAT_RMR_TRIPLET,
	immediate C.DAT_UINT32, flags C.DAT_COMPLETION_FLAGS,
) C.DAT_RETURN {
	t := transfer{value: uint32(immediate)}
	if s := t.aim(dat.OpWriteImmediate, h, cookie, remote, 5, flags, 7); s != success {
		return s
	}
	return t.post(n, local, 7)
}

//export udapl_post_datagram
func udapl_post_datagram(h C.DAT_HANDLE, n C.DAT_COUNT, local *C.DAT_LMR_TRIPLET, cookie C.DAT_DTO_COOKIE, address *C.DAT_IB_ADDR_HANDLE,
	flags C.DAT_COMPLETION_FLAGS,
) C.DAT_RETURN {
	var t transfer
	if s := t.begin(dat.OpSendDatagram, h, cookie, flags, 6); s != success {
		return s
	}
	p, s := findPeer(address, 4)
	if s != success {
		return s
	}
	t.peer = p.ah
	return t.post(n, local, 6)
}

//export udapl_ep_post_rdma_read_to_rmr
func udapl_ep_post_rdma_read_to_rmr(h C.DAT_HANDLE, local *C.DAT_RMR_TRIPLET, cookie C.DAT_DTO_COOKIE, remote *C.DAT_RMR_TRIPLET,
	flags C.DAT_COMPLETION_FLAGS,
) C.DAT_RETURN {
	var t transfer
	if s := t.aim(dat.OpRead, h, cookie, remote, 4, flags, 5); s != success {
		return s
	}
	if !cmem.Readable(local) {
		return badArgument(2)
	}
	return status(t.ep.PostReadToRMR(t.cookie, t.flags, t.remote, toRemote(local)))
}

//export udapl_post_fetch_add
func udapl_post_fetch_add(h C.DAT_HANDLE, addend C.DAT_UINT64, local *C.DAT_LMR_TRIPLET, cookie C.DAT_DTO_COOKIE, remote *C.DAT_RMR_TRIPLET,
	flags C.DAT_COMPLETION_FLAGS,
) C.DAT_RETURN {
	var t transfer
	if s := t.aim(dat.OpFetchAdd, h, cookie, remote, 5, flags, 6); s != success {
		return s
	}
	if !cmem.Readable(local) {
		return badArgument(3)
	}
	return moved(t.ep.PostFetchAdd(t.cookie, t.flags, t.remote, uint64(addend), toPiece(local)), 5, 6)
}

//export udapl_post_compare_swap
func udapl_post_compare_swap(h C.DAT_HANDLE, compare, swap C.DAT_UINT64, local *C.DAT_LMR_TRIPLET, cookie C.DAT_DTO_COOKIE,
	remote *C.DAT_RMR_TRIPLET, flags C.DAT_COMPLETION_FLAGS,
) C.DAT_RETURN {
	var t transfer
	if s := t.aim(dat.OpCompareSwap, h, cookie, remote, 6, flags, 7); s != success {
		return s
	}
	if !cmem.Readable(local) {
		return badArgument(4)
	}
	return moved(t.ep.PostCompareSwap(t.cookie, t.flags, t.remote, uint64(compare), uint64(swap), toPiece(local)), 5, 7)
}
