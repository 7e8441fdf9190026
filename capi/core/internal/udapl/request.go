//go:build cgo && linux

package udapl

// #include "bridge.h"
import "C"

import (
	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/dat"
)

type request struct {
	object
	cr    *dat.CR
	param C.DAT_CR_PARAM
	made  *endpoint // by the service point, and closed unless the request is accepted
}

// requestEvent gives a request its handle, and fills in its event. A request that can't have one is rejected.
func (a *adapter) requestEvent(cr *dat.CR, c *C.DAT_EVENT) C.DAT_RETURN {
	attrs, err := cr.Query()
	if err != nil {
		return failure(dat.ErrAbort, dat.NoSubtype) // the adapter is being closed
	}
	a.listening.Lock()
	point := handleOf(attrs.ServicePoint)
	a.listening.Unlock()
	r := &request{cr: cr}
	if s := a.enrolRequest(r, &attrs); s != success {
		_ = cr.Reject(nil) // the first failure is the one to report
		return s
	}
	arrival := data[C.DAT_CR_ARRIVAL_EVENT_DATA](c)
	arrival.cr_handle, arrival.conn_qual, arrival.local_ia_address_ptr = r.handle, C.DAT_CONN_QUAL(attrs.Qualifier), a.address
	*cmem.Member[C.DAT_HANDLE](&arrival.sp_handle) = point
	if attrs.Datagram {
		extension(c)._type = C.DAT_IB_UD_CONNECT_REQUEST
	}
	return success
}

func (a *adapter) enrolRequest(r *request, attrs *dat.CRAttrs) C.DAT_RETURN {
	a.mu.Lock()
	defer a.mu.Unlock()
	if s := a.enrol(r, C.DAT_HANDLE_TYPE_CR, &a.object, r.cr); s != success {
		return s
	}
	if attrs.EP != nil && handleOf(attrs.EP) == 0 {
		r.made = &endpoint{ep: attrs.EP}
		if s := a.enrol(r.made, C.DAT_HANDLE_TYPE_EP, &a.object, attrs.EP); s != success {
			r.retire()
			return s
		}
	}
	r.param = C.DAT_CR_PARAM{
		remote_ia_address_ptr: asAddress(lendCopy(&r.object, toAddress(attrs.Remote))), remote_port_qual: C.DAT_PORT_QUAL(attrs.Remote.Port()),
		private_data_size: count(len(attrs.PrivateData)), private_data: lendPrivateData(&r.object, attrs.PrivateData),
		local_ep_handle: handleOf(attrs.EP),
	}
	return success
}

//export udapl_cr_query
func udapl_cr_query(h C.DAT_HANDLE, _ C.DAT_CR_PARAM_MASK, out *C.DAT_CR_PARAM) C.DAT_RETURN {
	r := find[*request](h)
	if r == nil {
		return badHandle(dat.SubHandleCR)
	}
	return answer(out, r.param, 3)
}

//export udapl_cr_accept
func udapl_cr_accept(h, epHandle C.DAT_HANDLE, size C.DAT_COUNT, address C.DAT_PVOID) C.DAT_RETURN {
	r := find[*request](h)
	if r == nil {
		return badHandle(dat.SubHandleCR)
	}
	if epHandle == 0 {
		epHandle = r.param.local_ep_handle
	}
	e := find[*endpoint](epHandle)
	if e == nil {
		return badHandle(dat.SubHandleEP)
	}
	private, s := bytesAt(size, address, 3)
	if s != success {
		return s
	}
	if err := r.cr.Accept(e.ep, private); err != nil {
		return status(err)
	}
	a := r.owner
	a.mu.Lock()
	defer a.mu.Unlock()
	// Programs read a request's private data after they have accepted it, so that goes to the endpoint.
	if !e.gone() && !r.gone() {
		e.accepted.free()
		e.accepted, r.loans = r.loans, nil
	}
	r.retire()
	return success
}

// decline ends the handles of a request that has been rejected or handed off, if that has succeeded.
func (r *request) decline(err error) C.DAT_RETURN {
	if err == nil && r.made != nil {
		r.made.end(nil)
	}
	return r.end(err)
}

//export udapl_cr_reject
func udapl_cr_reject(h C.DAT_HANDLE, size C.DAT_COUNT, address C.DAT_PVOID) C.DAT_RETURN {
	r := find[*request](h)
	if r == nil {
		return badHandle(dat.SubHandleCR)
	}
	private, s := bytesAt(size, address, 2)
	if s != success {
		return s
	}
	return r.decline(r.cr.Reject(private))
}

//export udapl_cr_handoff
func udapl_cr_handoff(h C.DAT_HANDLE, qualifier C.DAT_CONN_QUAL) C.DAT_RETURN {
	r := find[*request](h)
	if r == nil {
		return badHandle(dat.SubHandleCR)
	}
	return r.decline(r.cr.Handoff(uint64(qualifier)))
}
