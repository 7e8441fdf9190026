//go:build cgo && windows

package main

// #include "bridge.h"
import "C"

import (
	"unsafe"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/capi/core/internal/nd"
)

func pieces(list C.nd_input, count C.ulong) []nd.Piece {
	return cmem.Trusted((*nd.Piece)(list), int(count))
}

//export nd_cq_resize
func nd_cq_resize(cq C.nd_handle, depth C.ulong) C.nd_status {
	return result(get[*nd.CompletionQueue](cq).Resize(uint32(depth)))
}

//export nd_cq_notify
func nd_cq_notify(cq C.nd_handle, wanted C.ulong, o unsafe.Pointer) C.nd_status {
	return result(get[*nd.CompletionQueue](cq).Notify(nd.NotifyType(wanted), call(cq, o)))
}

//export nd_cq_results
func nd_cq_results(cq C.nd_handle, results unsafe.Pointer, invalidated *uint32, count C.ulong) C.ulong {
	var tokens []uint32
	if invalidated != nil {
		tokens = cmem.Trusted(invalidated, int(count))
	}
	return C.ulong(get[*nd.CompletionQueue](cq).Results(cmem.Trusted((*nd.Result)(results), int(count)), tokens))
}

//export nd_srq_modify
func nd_srq_modify(srq C.nd_handle, depth, threshold C.ulong) C.nd_status {
	return result(get[*nd.SharedQueue](srq).Modify(uint32(depth), uint32(threshold)))
}

//export nd_srq_notify
func nd_srq_notify(srq C.nd_handle, o unsafe.Pointer) C.nd_status {
	return result(get[*nd.SharedQueue](srq).Notify(call(srq, o)))
}

//export nd_srq_receive
func nd_srq_receive(srq C.nd_handle, context C.nd_word, list C.nd_input, count C.ulong) C.nd_status {
	return result(get[*nd.SharedQueue](srq).Receive(uint64(context), pieces(list, count)))
}

//export nd_register
func nd_register(region C.nd_handle, buffer C.nd_word, size uint64, flags C.ulong, o unsafe.Pointer) C.nd_status {
	return asPending(region, o, get[*nd.Region](region).Register(uintptr(buffer), size, nd.RegionFlags(flags)))
}

//export nd_deregister
func nd_deregister(region C.nd_handle, o unsafe.Pointer) C.nd_status {
	return asPending(region, o, get[*nd.Region](region).Deregister())
}

// asPending reports a region's success to o, unless that is nil. On adapters these calls always have to wait, and programs
// have come to expect a packet whatever they return.
func asPending(region C.nd_handle, o unsafe.Pointer, status nd.Status) C.nd_status {
	if status != nd.Success || o == nil {
		return result(status)
	}
	return succeed(call(region, o))
}

//export nd_local_token
func nd_local_token(region C.nd_handle) uint32 { return get[*nd.Region](region).LocalToken() }

//export nd_remote_token
func nd_remote_token(region C.nd_handle) uint32 { return get[*nd.Region](region).RemoteToken() }

//export nd_window_token
func nd_window_token(window C.nd_handle) uint32 { return get[*nd.Window](window).RemoteToken() }

//export nd_flush
func nd_flush(qp C.nd_handle) C.nd_status { return result(get[*nd.QueuePair](qp).Flush()) }

//export nd_receive
func nd_receive(qp C.nd_handle, context C.nd_word, list C.nd_input, count C.ulong) C.nd_status {
	return result(get[*nd.QueuePair](qp).Receive(uint64(context), pieces(list, count)))
}

//export nd_send
func nd_send(qp C.nd_handle, context C.nd_word, list C.nd_input, count, flags C.ulong) C.nd_status {
	return result(get[*nd.QueuePair](qp).Send(uint64(context), pieces(list, count), nd.Flags(flags)))
}

//export nd_send_and_invalidate
func nd_send_and_invalidate(qp C.nd_handle, context C.nd_word, list C.nd_input, count C.ulong, token uint32, flags C.ulong) C.nd_status {
	return result(get[*nd.QueuePair](qp).SendAndInvalidate(uint64(context), pieces(list, count), token, nd.Flags(flags)))
}

//export nd_read
func nd_read(qp C.nd_handle, context C.nd_word, list C.nd_input, count C.ulong, remote uint64, token uint32, flags C.ulong) C.nd_status {
	return result(get[*nd.QueuePair](qp).Read(uint64(context), pieces(list, count), remote, token, nd.Flags(flags)))
}

//export nd_write
func nd_write(qp C.nd_handle, context C.nd_word, list C.nd_input, count C.ulong, remote uint64, token uint32, flags C.ulong) C.nd_status {
	return result(get[*nd.QueuePair](qp).Write(uint64(context), pieces(list, count), remote, token, nd.Flags(flags)))
}

//export nd_bind_window
func nd_bind_window(qp C.nd_handle, context C.nd_word, region, window C.nd_handle, buffer C.nd_word, size uint64, flags C.ulong) C.nd_status {
	r, w := get[*nd.Region](region), get[*nd.Window](window)
	return result(get[*nd.QueuePair](qp).Bind(uint64(context), r, w, uintptr(buffer), size, nd.Flags(flags)))
}

//export nd_invalidate
func nd_invalidate(qp C.nd_handle, context C.nd_word, window C.nd_handle, flags C.ulong) C.nd_status {
	return result(get[*nd.QueuePair](qp).Invalidate(uint64(context), get[*nd.Window](window), nd.Flags(flags)))
}
