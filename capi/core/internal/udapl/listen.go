//go:build cgo && linux

package udapl

// #include "bridge.h"
import "C"

import (
	"net/netip"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/dat"
)

type servicePoint struct {
	object
	sp *dat.ServicePoint

	comm   C.DAT_COMM      // of a common one
	common C.DAT_CSP_PARAM // its loans, under owner.mu
	socket C.DAT_IW_SOCKET // of one on a socket
}

// listen makes a service point, and hands it to the program.
func (a *adapter) listen(p *servicePoint, kind C.DAT_HANDLE_TYPE, evd C.DAT_HANDLE, out *C.DAT_HANDLE, place int,
	create func(*dat.EVD) (*dat.ServicePoint, error),
) C.DAT_RETURN {
	d := find[*dispatcher](evd)
	switch {
	case d == nil:
		return badHandle(dat.SubHandleEVDCR)
	case !cmem.Writable(out):
		return badArgument(place)
	}
	a.listening.Lock()
	defer a.listening.Unlock()
	var err error
	if p.sp, err = create(d.evd); err != nil {
		return status(err)
	}
	return a.publish(p, kind, p.sp, out)
}

func findServicePoint(h C.DAT_HANDLE, kind C.DAT_HANDLE_TYPE) (*servicePoint, dat.ServicePointAttrs, C.DAT_RETURN) {
	if p := find[*servicePoint](h); p != nil && p.kind == kind {
		attrs, err := p.sp.Query()
		return p, attrs, status(err)
	}
	subtype := dat.SubHandle1
	switch kind {
	case C.DAT_HANDLE_TYPE_PSP:
		subtype = dat.SubHandlePSP
	case C.DAT_HANDLE_TYPE_RSP:
		subtype = dat.SubHandleRSP
	case C.DAT_HANDLE_TYPE_CSP:
		subtype = dat.SubHandleCSP
	}
	return nil, dat.ServicePointAttrs{}, badHandle(subtype)
}

func freeServicePoint(h C.DAT_HANDLE, kind C.DAT_HANDLE_TYPE) C.DAT_RETURN {
	p, _, s := findServicePoint(h, kind)
	if s != success {
		return s
	}
	return p.end(p.sp.Close())
}

func (a *adapter) listenPublicly(qualifier C.DAT_CONN_QUAL, evd C.DAT_HANDLE, flags C.DAT_PSP_FLAGS, out *C.DAT_HANDLE) C.DAT_RETURN {
	if flags > C.DAT_PSP_PROVIDER_FLAG {
		return badArgument(4)
	}
	return a.listen(new(servicePoint), C.DAT_HANDLE_TYPE_PSP, evd, out, 5, func(evd *dat.EVD) (*dat.ServicePoint, error) {
		return a.ia.NewPSP(evd, dat.PSPOptions{Qualifier: uint64(qualifier), MakesEPs: flags == C.DAT_PSP_PROVIDER_FLAG})
	})
}

//export udapl_psp_create
func udapl_psp_create(h C.DAT_HANDLE, qualifier C.DAT_CONN_QUAL, evd C.DAT_HANDLE, flags C.DAT_PSP_FLAGS, out *C.DAT_HANDLE) C.DAT_RETURN {
	a := find[*adapter](h)
	switch {
	case a == nil:
		return badHandle(dat.SubHandleIA)
	case qualifier == 0:
		return badArgument(2)
	}
	return a.listenPublicly(qualifier, evd, flags, out)
}

//export udapl_psp_create_any
func udapl_psp_create_any(h C.DAT_HANDLE, qualifier *C.DAT_CONN_QUAL, evd C.DAT_HANDLE, flags C.DAT_PSP_FLAGS, out *C.DAT_HANDLE) C.DAT_RETURN {
	a := find[*adapter](h)
	switch {
	case a == nil:
		return badHandle(dat.SubHandleIA)
	case !cmem.Writable(qualifier):
		return badArgument(2)
	}
	if s := a.listenPublicly(0, evd, flags, out); s != success {
		return s
	}
	_, attrs, s := findServicePoint(*out, C.DAT_HANDLE_TYPE_PSP)
	*qualifier = C.DAT_CONN_QUAL(attrs.Qualifier)
	return s
}

//export udapl_psp_query
func udapl_psp_query(h C.DAT_HANDLE, _ C.DAT_PSP_PARAM_MASK, out *C.DAT_PSP_PARAM) C.DAT_RETURN {
	p, attrs, s := findServicePoint(h, C.DAT_HANDLE_TYPE_PSP)
	if s != success {
		return s
	}
	param := C.DAT_PSP_PARAM{ia_handle: p.owner.public(), conn_qual: C.DAT_CONN_QUAL(attrs.Qualifier), evd_handle: handleOf(attrs.EVD)}
	if attrs.MakesEPs {
		param.psp_flags = C.DAT_PSP_PROVIDER_FLAG
	}
	return answer(out, param, 3)
}

//export udapl_psp_free
func udapl_psp_free(h C.DAT_HANDLE) C.DAT_RETURN { return freeServicePoint(h, C.DAT_HANDLE_TYPE_PSP) }

//export udapl_rsp_create
func udapl_rsp_create(h C.DAT_HANDLE, qualifier C.DAT_CONN_QUAL, ep, evd C.DAT_HANDLE, out *C.DAT_HANDLE) C.DAT_RETURN {
	a, e := find[*adapter](h), find[*endpoint](ep)
	switch {
	case a == nil:
		return badHandle(dat.SubHandleIA)
	case e == nil:
		return badHandle(dat.SubHandleEP)
	}
	return a.listen(new(servicePoint), C.DAT_HANDLE_TYPE_RSP, evd, out, 5, func(evd *dat.EVD) (*dat.ServicePoint, error) {
		return a.ia.NewRSP(evd, uint64(qualifier), e.ep)
	})
}

//export udapl_rsp_query
func udapl_rsp_query(h C.DAT_HANDLE, _ C.DAT_RSP_PARAM_MASK, out *C.DAT_RSP_PARAM) C.DAT_RETURN {
	p, attrs, s := findServicePoint(h, C.DAT_HANDLE_TYPE_RSP)
	if s != success {
		return s
	}
	return answer(out, C.DAT_RSP_PARAM{
		ia_handle: p.owner.public(), conn_qual: C.DAT_CONN_QUAL(attrs.Qualifier), evd_handle: handleOf(attrs.EVD), ep_handle: handleOf(attrs.EP),
	}, 3)
}

//export udapl_rsp_free
func udapl_rsp_free(h C.DAT_HANDLE) C.DAT_RETURN { return freeServicePoint(h, C.DAT_HANDLE_TYPE_RSP) }

//export udapl_csp_create
func udapl_csp_create(h C.DAT_HANDLE, comm *C.DAT_COMM, address *C.struct_sockaddr, evd C.DAT_HANDLE, out *C.DAT_HANDLE) C.DAT_RETURN {
	a := find[*adapter](h)
	switch {
	case a == nil:
		return badHandle(dat.SubHandleIA)
	case !cmem.Readable(comm):
		return badArgument(2)
	case comm.domain != C.AF_INET && comm.domain != C.AF_INET6, comm._type != C.SOCK_STREAM, comm.protocol != 0 && comm.protocol != C.IPPROTO_TCP:
		return C.DAT_CLASS_ERROR | C.DAT_COMM_NOT_SUPPORTED
	}
	at, s := fromAddress(address, 3)
	if s != success {
		return s
	}
	return a.listen(&servicePoint{comm: *comm}, C.DAT_HANDLE_TYPE_CSP, evd, out, 5, func(evd *dat.EVD) (*dat.ServicePoint, error) {
		return a.ia.NewCSP(evd, at)
	})
}

//export udapl_csp_query
func udapl_csp_query(h C.DAT_HANDLE, _ C.DAT_CSP_PARAM_MASK, out *C.DAT_CSP_PARAM) C.DAT_RETURN {
	p, attrs, s := findServicePoint(h, C.DAT_HANDLE_TYPE_CSP)
	if s != success {
		return s
	}
	ia := p.owner.public()
	p.owner.mu.Lock()
	defer p.owner.mu.Unlock()
	if p.gone() {
		return badHandle(dat.SubHandleCSP)
	}
	if p.common.comm == nil {
		address := lendCopy(&p.object, toAddress(netip.AddrPortFrom(attrs.Addr, uint16(attrs.Qualifier))))
		p.common = C.DAT_CSP_PARAM{ia_handle: ia, comm: lendCopy(&p.object, p.comm), address_ptr: asAddress(address), evd_handle: handleOf(attrs.EVD)}
	}
	return answer(out, p.common, 3)
}

//export udapl_csp_free
func udapl_csp_free(h C.DAT_HANDLE) C.DAT_RETURN { return freeServicePoint(h, C.DAT_HANDLE_TYPE_CSP) }
