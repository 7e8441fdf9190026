//go:build cgo && windows

package main

// #include "bridge.h"
import "C"

import (
	"unsafe"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/capi/core/internal/nd"
)

//export nd_connector_bind
func nd_connector_bind(connector C.nd_handle, p C.nd_input, size C.ulong) C.nd_status {
	return result(get[*nd.Connector](connector).Bind(address(p, size)))
}

func offer(qp C.nd_handle, inbound, outbound C.ulong, data C.nd_word, size C.ulong) nd.Offer {
	return nd.Offer{
		QueuePair: get[*nd.QueuePair](qp), InboundReads: uint32(inbound), OutboundReads: uint32(outbound),
		PrivateData: nd.Buffer{Addr: uintptr(data), Len: uint32(size)},
	}
}

//export nd_connect
func nd_connect(connector, qp C.nd_handle, p C.nd_input, size, inbound, outbound C.ulong, data C.nd_word, dataSize C.ulong, o unsafe.Pointer) C.nd_status {
	return result(get[*nd.Connector](connector).Connect(address(p, size), offer(qp, inbound, outbound, data, dataSize), call(connector, o)))
}

//export nd_complete_connect
func nd_complete_connect(connector C.nd_handle) C.nd_status {
	return result(get[*nd.Connector](connector).CompleteConnect())
}

//export nd_accept
func nd_accept(connector, qp C.nd_handle, inbound, outbound C.ulong, data C.nd_word, dataSize C.ulong, o unsafe.Pointer) C.nd_status {
	return result(get[*nd.Connector](connector).Accept(offer(qp, inbound, outbound, data, dataSize), call(connector, o)))
}

//export nd_reject
func nd_reject(connector C.nd_handle, data C.nd_word, size C.ulong) C.nd_status {
	return result(get[*nd.Connector](connector).Reject(nd.Buffer{Addr: uintptr(data), Len: uint32(size)}))
}

//export nd_read_limits
func nd_read_limits(connector C.nd_handle, inboundOut, outboundOut *C.ulong) C.nd_status {
	inbound, outbound, status := get[*nd.Connector](connector).ReadLimits()
	if status == nd.Success && inboundOut != nil {
		*inboundOut = C.ulong(inbound)
	}
	if status == nd.Success && outboundOut != nil {
		*outboundOut = C.ulong(outbound)
	}
	return result(status)
}

//export nd_private_data
func nd_private_data(connector C.nd_handle, buffer unsafe.Pointer, size *C.ulong) C.nd_status {
	data, status := get[*nd.Connector](connector).PrivateData()
	if status != nd.Success {
		return result(status)
	}
	room := int(*size)
	// Unlike other buffers, this one gets as much as fits.
	if status = fill(buffer, size, data); status == nd.BufferOverflow && buffer != nil {
		copy(cmem.Trusted((*byte)(buffer), room), data)
	}
	return result(status)
}

//export nd_connector_address
func nd_connector_address(connector C.nd_handle, buffer unsafe.Pointer, size *C.ulong) C.nd_status {
	return fillAddress(buffer, size, get[*nd.Connector](connector).LocalAddress)
}

//export nd_peer_address
func nd_peer_address(connector C.nd_handle, buffer unsafe.Pointer, size *C.ulong) C.nd_status {
	return fillAddress(buffer, size, get[*nd.Connector](connector).PeerAddress)
}

//export nd_notify_disconnect
func nd_notify_disconnect(connector C.nd_handle, o unsafe.Pointer) C.nd_status {
	return result(get[*nd.Connector](connector).NotifyDisconnect(call(connector, o)))
}

//export nd_disconnect
func nd_disconnect(connector C.nd_handle, o unsafe.Pointer) C.nd_status {
	return result(get[*nd.Connector](connector).Disconnect(call(connector, o)))
}

//export nd_listener_bind
func nd_listener_bind(listener C.nd_handle, p C.nd_input, size C.ulong) C.nd_status {
	return result(get[*nd.Listener](listener).Bind(address(p, size)))
}

//export nd_listen
func nd_listen(listener C.nd_handle) C.nd_status { return result(get[*nd.Listener](listener).Listen()) }

//export nd_listener_address
func nd_listener_address(listener C.nd_handle, buffer unsafe.Pointer, size *C.ulong) C.nd_status {
	return fillAddress(buffer, size, get[*nd.Listener](listener).LocalAddress)
}

//export nd_next_request
func nd_next_request(listener, connector C.nd_handle, o unsafe.Pointer) C.nd_status {
	return result(get[*nd.Listener](listener).NextRequest(get[*nd.Connector](connector), call(listener, o)))
}
