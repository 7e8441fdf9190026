//go:build cgo && linux

package udapl

// #include "bridge.h"
import "C"

import (
	"cmp"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/dat"
)

type endpoint struct {
	object
	ep *dat.EP

	// These are under owner.mu.
	hints       hints
	addresses   []C.struct_sockaddr_in6 // a loan: the local one and the remote
	privateData []byte                  // a loan
	accepted    loans                   // those of the last request that it accepted
}

func (e *endpoint) retired() { e.accepted.free() }

// keepPrivateData replaces that of the last connection. The caller has owner.mu.
func (e *endpoint) keepPrivateData(private []byte) C.DAT_PVOID {
	if len(e.privateData) <= len(private) {
		e.privateData = lend[byte](&e.object, max(len(private)+1, e.owner.attrs.PrivateData+1, minPrivateData))
	}
	clear(e.privateData[copy(e.privateData, private):])
	return C.DAT_PVOID(cmem.Address(&e.privateData[0]))
}

//export udapl_ep_create
func udapl_ep_create(h, pz, recv, request, connect C.DAT_HANDLE, attr *C.DAT_EP_ATTR, out *C.DAT_HANDLE) C.DAT_RETURN {
	a := find[*adapter](h)
	if a == nil {
		return badHandle(dat.SubHandleIA)
	}
	return a.newEndpoint(nil, pz, recv, request, connect, attr, out, 6)
}

//export udapl_ep_create_with_srq
func udapl_ep_create_with_srq(h, pz, recv, request, connect, srq C.DAT_HANDLE, attr *C.DAT_EP_ATTR, out *C.DAT_HANDLE) C.DAT_RETURN {
	a, q := find[*adapter](h), find[*sharedQueue](srq)
	switch {
	case a == nil:
		return badHandle(dat.SubHandleIA)
	case q == nil:
		return badHandle(dat.SubHandleSRQ)
	}
	return a.newEndpoint(q.srq, pz, recv, request, connect, attr, out, 7)
}

// newEndpoint has attr at a place among the arguments, and out at the next.
func (a *adapter) newEndpoint(srq *dat.SRQ, pz, recv, request, connect C.DAT_HANDLE, attr *C.DAT_EP_ATTR, out *C.DAT_HANDLE, place int) C.DAT_RETURN {
	e, options := new(endpoint), dat.EPOptions{SRQ: srq}
	if s := setHandles(&options, pz, recv, request, connect); s != success {
		return s
	}
	// OpenFabrics' provider takes another adapter's, and dapltest counts endpoints that way. Such a one is left unconfigured.
	if d := find[*dispatcher](connect); d != nil && d.owner != a {
		options.ConnectEVD = nil
	}
	switch {
	case attr != nil && (!cmem.Readable(attr) || !a.setAttributes(&options, &e.hints, attr, C.DAT_EP_FIELD_EP_ATTR_ALL)):
		return badArgument(place)
	case !cmem.Writable(out):
		return badArgument(place + 1)
	}
	var err error
	if e.ep, err = a.ia.NewEP(options); err != nil {
		return moved(err, 6, place)
	}
	// Programs leave this at zero when they mean no watermark.
	if attr != nil && srq != nil && attr.srq_soft_hw > 0 {
		_ = e.ep.SetWatermarks(int(attr.srq_soft_hw), dat.NoWatermark) // only an adapter's abrupt close can fail it, and the next call
	}
	return a.publish(e, C.DAT_HANDLE_TYPE_EP, e.ep, out)
}

func setHandles(options *dat.EPOptions, pz, recv, request, connect C.DAT_HANDLE) C.DAT_RETURN {
	if z := find[*zone](pz); z != nil {
		options.PZ = z.pz
	} else if options.PZ = nil; pz != 0 {
		return badHandle(dat.SubHandlePZ)
	}
	var valid bool
	if options.RecvEVD, valid = optionalEVD(recv); !valid {
		return badHandle(dat.SubHandleEVDRecv)
	}
	if options.RequestEVD, valid = optionalEVD(request); !valid {
		return badHandle(dat.SubHandleEVDRequest)
	}
	if options.ConnectEVD, valid = optionalEVD(connect); !valid {
		return badHandle(dat.SubHandleEVDConnect)
	}
	return success
}

//export udapl_ep_get_status
func udapl_ep_get_status(h C.DAT_HANDLE, state *C.DAT_EP_STATE, recvIdle, requestIdle *C.DAT_BOOLEAN) C.DAT_RETURN {
	_, attrs, s := queryEndpoint(h)
	if s != success {
		return s
	}
	return cmp.Or(optional(state, C.DAT_EP_STATE(attrs.State), 2),
		optional(recvIdle, boolean(attrs.Recvs == 0), 3), optional(requestIdle, boolean(attrs.Requests == 0), 4))
}

// Receives complete in order, so they span no more than their number.
//
//export udapl_ep_recv_query
func udapl_ep_recv_query(h C.DAT_HANDLE, allocated, span *C.DAT_COUNT) C.DAT_RETURN {
	_, attrs, s := queryEndpoint(h)
	if s != success {
		return s
	}
	return cmp.Or(optional(allocated, count(attrs.Recvs), 2), optional(span, count(attrs.Recvs), 3))
}

//export udapl_ep_set_watermark
func udapl_ep_set_watermark(h C.DAT_HANDLE, soft, hard C.DAT_COUNT) C.DAT_RETURN {
	e := find[*endpoint](h)
	if e == nil {
		return badHandle(dat.SubHandleEP)
	}
	return status(e.ep.SetWatermarks(int(soft), int(hard)))
}

//export udapl_ep_reset
func udapl_ep_reset(h C.DAT_HANDLE) C.DAT_RETURN {
	e := find[*endpoint](h)
	if e == nil {
		return badHandle(dat.SubHandleEP)
	}
	return status(e.ep.Reset())
}

//export udapl_ep_free
func udapl_ep_free(h C.DAT_HANDLE) C.DAT_RETURN {
	e := find[*endpoint](h)
	if e == nil {
		return badHandle(dat.SubHandleEP)
	}
	return e.end(e.ep.Close())
}
