//go:build cgo && linux

package udapl

// #include "bridge.h"
import "C"

import (
	"time"

	"github.com/darter-rdma/darter/dat"
)

// connectOptions has the timeout at a place among the arguments, and the private data at the next two.
func (e *endpoint) connectOptions(timeout C.DAT_TIMEOUT, size C.DAT_COUNT, address C.DAT_PVOID, place int) (o dat.ConnectOptions, s C.DAT_RETURN) {
	switch {
	case timeout == 0:
		return o, badArgument(place)
	case int(size) > e.owner.attrs.PrivateData:
		return o, badArgument(place + 1)
	case timeout != forever:
		o.Timeout = time.Duration(timeout) * time.Microsecond
	}
	o.PrivateData, s = bytesAt(size, address, place+1)
	return o, s
}

//export udapl_ep_connect
func udapl_ep_connect(h C.DAT_HANDLE, address *C.struct_sockaddr, qualifier C.DAT_CONN_QUAL, timeout C.DAT_TIMEOUT,
	size C.DAT_COUNT, private C.DAT_PVOID, qos C.DAT_QOS, flags C.DAT_CONNECT_FLAGS,
) C.DAT_RETURN {
	e := find[*endpoint](h)
	switch {
	case e == nil:
		return badHandle(dat.SubHandleEP)
	case qos&^allQOS != 0:
		return badArgument(7)
	case flags&^(C.DAT_CONNECT_MULTIPATH_FLAG|C.DAT_CONNECT_MULTIPATH_REQUIRED_FLAG) != 0:
		return badArgument(8)
	case flags&C.DAT_CONNECT_MULTIPATH_REQUIRED_FLAG != 0:
		return failure(dat.ErrModelNotSupported, dat.NoSubtype)
	}
	to, s := fromAddress(address, 2)
	if s != success {
		return s
	}
	options, s := e.connectOptions(timeout, size, private, 4)
	if s != success {
		return s
	}
	return status(e.ep.Connect(to.Addr(), uint64(qualifier), options))
}

//export udapl_ep_common_connect
func udapl_ep_common_connect(h C.DAT_HANDLE, address *C.struct_sockaddr, timeout C.DAT_TIMEOUT, size C.DAT_COUNT, private C.DAT_PVOID) C.DAT_RETURN {
	e := find[*endpoint](h)
	if e == nil {
		return badHandle(dat.SubHandleEP)
	}
	to, s := fromAddress(address, 2)
	if s != success {
		return s
	}
	options, s := e.connectOptions(timeout, size, private, 3)
	if s != success {
		return s
	}
	return moved(e.ep.Connect(to.Addr(), uint64(to.Port()), options), 3, 2)
}

//export udapl_ep_dup_connect
func udapl_ep_dup_connect(h, modelHandle C.DAT_HANDLE, timeout C.DAT_TIMEOUT, size C.DAT_COUNT, private C.DAT_PVOID, qos C.DAT_QOS) C.DAT_RETURN {
	e, model := find[*endpoint](h), find[*endpoint](modelHandle)
	switch {
	case e == nil || model == nil:
		return badHandle(dat.SubHandleEP)
	case qos&^allQOS != 0:
		return badArgument(6)
	}
	options, s := e.connectOptions(timeout, size, private, 3)
	if s != success {
		return s
	}
	return status(e.ep.DupConnect(model.ep, options))
}

//export udapl_ep_disconnect
func udapl_ep_disconnect(h C.DAT_HANDLE, flags C.DAT_CLOSE_FLAGS) C.DAT_RETURN {
	switch e := find[*endpoint](h); {
	case e == nil:
		return badHandle(dat.SubHandleEP)
	case flags == C.DAT_CLOSE_ABRUPT_FLAG:
		return status(e.ep.Abort())
	case flags == C.DAT_CLOSE_GRACEFUL_FLAG:
		return status(e.ep.Disconnect())
	}
	return badArgument(2)
}
