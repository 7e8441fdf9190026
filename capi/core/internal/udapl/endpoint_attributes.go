//go:build cgo && linux

package udapl

// #include "bridge.h"
import "C"

import (
	"cmp"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/dat"
)

// allQOS has every quality of service. They are hints, and Darter has one class of traffic.
const allQOS = C.DAT_QOS_HIGH_THROUGHPUT | C.DAT_QOS_LOW_LATENCY | C.DAT_QOS_ECONOMY | C.DAT_QOS_PREMIUM

// hints are the attributes that size an adapter's queues, and that Darter only has to remember.
type hints struct {
	messageSize, rdmaSize C.DAT_SEG_LENGTH
	qos                   C.DAT_QOS
}

// masked returns value if a mask names its field, and otherwise old.
func masked[T any](mask, field C.DAT_EP_PARAM_MASK, old, value T) T {
	if mask&field != 0 {
		return value
	}
	return old
}

// setAttributes applies those that a mask names, and reports whether they make sense. Package dat checks the sizes of queues.
func (a *adapter) setAttributes(o *dat.EPOptions, h *hints, attr *C.DAT_EP_ATTR, mask C.DAT_EP_PARAM_MASK) bool {
	for _, size := range []struct {
		field C.DAT_EP_PARAM_MASK
		to    *int
		from  C.DAT_COUNT
	}{
		{C.DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS, &o.RecvDepth, attr.max_recv_dtos},
		{C.DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_DTOS, &o.RequestDepth, attr.max_request_dtos},
		{C.DAT_EP_FIELD_EP_ATTR_MAX_RECV_IOV, &o.RecvSegments, attr.max_recv_iov},
		{C.DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_IOV, &o.RequestSegments, attr.max_request_iov},
		{C.DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_IN, &o.ReadsIn, attr.max_rdma_read_in},
		{C.DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_OUT, &o.ReadsOut, attr.max_rdma_read_out},
	} {
		if mask&size.field != 0 && size.from < 0 {
			return false
		}
		*size.to = masked(mask, size.field, *size.to, int(size.from))
	}
	const defaultSegments = 4 // as dat.EPOptions promises
	// Programs older than these two fields leave anything in them.
	for _, n := range []C.DAT_COUNT{
		masked(mask, C.DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_IOV, 0, attr.max_rdma_read_iov),
		masked(mask, C.DAT_EP_FIELD_EP_ATTR_MAX_RDMA_WRITE_IOV, 0, attr.max_rdma_write_iov),
	} {
		if int(n) > cmp.Or(o.RequestSegments, defaultSegments) && int(n) <= a.attrs.Limits.Pieces {
			o.RequestSegments = int(n)
		}
	}
	service := masked(mask, C.DAT_EP_FIELD_EP_ATTR_SERVICE_TYPE, serviceType(o.Datagram), attr.service_type)
	recv := masked(mask, C.DAT_EP_FIELD_EP_ATTR_RECV_COMPLETION_FLAGS, C.DAT_COMPLETION_FLAGS(o.RecvFlags), attr.recv_completion_flags)
	request := masked(mask, C.DAT_EP_FIELD_EP_ATTR_REQUEST_COMPLETION_FLAGS, C.DAT_COMPLETION_FLAGS(o.RequestFlags), attr.request_completion_flags)
	o.Datagram, o.RecvFlags, o.RequestFlags = service == C.DAT_IB_SERVICE_TYPE_UD, dat.Flags(recv), dat.Flags(request)
	*h = hints{
		messageSize: masked(mask, C.DAT_EP_FIELD_EP_ATTR_MAX_MESSAGE_SIZE, h.messageSize, attr.max_message_size),
		rdmaSize:    masked(mask, C.DAT_EP_FIELD_EP_ATTR_MAX_RDMA_SIZE, h.rdmaSize, attr.max_rdma_size),
		qos:         masked(mask, C.DAT_EP_FIELD_EP_ATTR_QOS, h.qos, attr.qos),
	}
	return service == serviceType(o.Datagram) && (recv|request)&^allFlags == 0 && h.qos&^allQOS == 0 &&
		max(h.messageSize, h.rdmaSize) <= segmentLength(a.attrs.Limits.MessageSize)
}

func serviceType(datagram bool) C.DAT_SERVICE_TYPE {
	if datagram {
		return C.DAT_IB_SERVICE_TYPE_UD
	}
	return C.DAT_SERVICE_TYPE_RC
}

// queryEndpoint returns the endpoint of a handle, and its attributes.
func queryEndpoint(h C.DAT_HANDLE) (*endpoint, dat.EPAttrs, C.DAT_RETURN) {
	e := find[*endpoint](h)
	if e == nil {
		return nil, dat.EPAttrs{}, badHandle(dat.SubHandleEP)
	}
	attrs, err := e.ep.Query()
	return e, attrs, status(err)
}

//export udapl_ep_query
func udapl_ep_query(h C.DAT_HANDLE, _ C.DAT_EP_PARAM_MASK, out *C.DAT_EP_PARAM) C.DAT_RETURN {
	e, attrs, s := queryEndpoint(h)
	if s != success {
		return s
	}
	a := e.owner
	ia, limit, segments := a.public(), segmentLength(a.attrs.Limits.MessageSize), count(attrs.RequestSegments)
	a.mu.Lock()
	defer a.mu.Unlock()
	if e.gone() {
		return badHandle(dat.SubHandleEP)
	}
	if e.addresses == nil {
		e.addresses = lend[C.struct_sockaddr_in6](&e.object, 2)
	}
	local, remote := &e.addresses[0], &e.addresses[1]
	*local, *remote = toAddress(attrs.Local), toAddress(attrs.Remote)
	comm := C.DAT_COMM{domain: C.int(local.sin6_family), _type: C.SOCK_STREAM, protocol: C.IPPROTO_TCP}
	if attrs.Datagram {
		comm._type, comm.protocol = C.SOCK_DGRAM, C.IPPROTO_UDP
	}
	return answer(out, C.DAT_EP_PARAM{
		ia_handle: ia, ep_state: C.DAT_EP_STATE(attrs.State), comm: comm,
		local_ia_address_ptr: asAddress(local), local_port_qual: C.DAT_PORT_QUAL(attrs.Local.Port()),
		remote_ia_address_ptr: asAddress(remote), remote_port_qual: C.DAT_PORT_QUAL(attrs.Remote.Port()),
		pz_handle: handleOf(attrs.PZ), srq_handle: handleOf(attrs.SRQ),
		recv_evd_handle: handleOf(attrs.RecvEVD), request_evd_handle: handleOf(attrs.RequestEVD), connect_evd_handle: handleOf(attrs.ConnectEVD),
		ep_attr: C.DAT_EP_ATTR{
			service_type: serviceType(attrs.Datagram), qos: e.hints.qos, srq_soft_hw: C.DAT_COUNT(attrs.SoftWatermark),
			max_message_size: cmp.Or(e.hints.messageSize, limit), max_rdma_size: cmp.Or(e.hints.rdmaSize, limit),
			recv_completion_flags: C.DAT_COMPLETION_FLAGS(attrs.RecvFlags), request_completion_flags: C.DAT_COMPLETION_FLAGS(attrs.RequestFlags),
			max_recv_dtos: count(attrs.RecvDepth), max_request_dtos: count(attrs.RequestDepth),
			max_recv_iov: count(attrs.RecvSegments), max_request_iov: segments,
			max_rdma_read_iov: min(segments, count(a.attrs.Limits.ReadPieces)), max_rdma_write_iov: segments,
			max_rdma_read_in: count(attrs.ReadsIn), max_rdma_read_out: count(attrs.ReadsOut),
		},
	}, 3)
}

//export udapl_ep_modify
func udapl_ep_modify(h C.DAT_HANDLE, mask C.DAT_EP_PARAM_MASK, param *C.DAT_EP_PARAM) C.DAT_RETURN {
	const modifiable = C.DAT_EP_FIELD_EP_ATTR_ALL | C.DAT_EP_FIELD_PZ_HANDLE |
		C.DAT_EP_FIELD_RECV_EVD_HANDLE | C.DAT_EP_FIELD_REQUEST_EVD_HANDLE | C.DAT_EP_FIELD_CONNECT_EVD_HANDLE
	e, attrs, s := queryEndpoint(h)
	switch {
	case s != success:
		return s
	case mask&^modifiable != 0:
		return badArgument(2)
	case !cmem.Readable(param):
		return badArgument(3)
	}
	options := attrs.EPOptions
	if s := setHandles(&options,
		masked(mask, C.DAT_EP_FIELD_PZ_HANDLE, handleOf(attrs.PZ), param.pz_handle),
		masked(mask, C.DAT_EP_FIELD_RECV_EVD_HANDLE, handleOf(attrs.RecvEVD), param.recv_evd_handle),
		masked(mask, C.DAT_EP_FIELD_REQUEST_EVD_HANDLE, handleOf(attrs.RequestEVD), param.request_evd_handle),
		masked(mask, C.DAT_EP_FIELD_CONNECT_EVD_HANDLE, handleOf(attrs.ConnectEVD), param.connect_evd_handle),
	); s != success {
		return s
	}
	e.owner.mu.Lock()
	defer e.owner.mu.Unlock()
	changed := e.hints
	if !e.owner.setAttributes(&options, &changed, &param.ep_attr, mask) {
		return badArgument(3)
	}
	if err := e.ep.Modify(options); err != nil {
		return moved(err, 6, 3)
	}
	e.hints = changed
	if soft := masked(mask, C.DAT_EP_FIELD_EP_ATTR_SRQ_SOFT_HW, attrs.SoftWatermark, int(param.ep_attr.srq_soft_hw)); soft != attrs.SoftWatermark {
		return status(e.ep.SetWatermarks(cmp.Or(max(soft, 0), dat.NoWatermark), attrs.HardWatermark))
	}
	return success
}
