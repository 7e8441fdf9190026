//go:build cgo && linux

package udapl

// #include "bridge.h"
import "C"

import (
	"math"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/dat"
)

type window struct {
	object
	rmr *dat.RMR
}

//export udapl_rmr_create
func udapl_rmr_create(h C.DAT_HANDLE, out *C.DAT_HANDLE) C.DAT_RETURN {
	return newWindow(h, dat.ScopePZ, out)
}

//export udapl_rmr_create_for_ep
func udapl_rmr_create_for_ep(h C.DAT_HANDLE, out *C.DAT_HANDLE) C.DAT_RETURN {
	return newWindow(h, dat.ScopeEP, out)
}

func newWindow(h C.DAT_HANDLE, scope dat.Scope, out *C.DAT_HANDLE) C.DAT_RETURN {
	z := find[*zone](h)
	switch {
	case z == nil:
		return badHandle(dat.SubHandlePZ)
	case !cmem.Writable(out):
		return badArgument(2)
	}
	rmr, err := z.pz.NewRMR(scope)
	if err != nil {
		return status(err)
	}
	return z.owner.publish(&window{rmr: rmr}, C.DAT_HANDLE_TYPE_RMR, rmr, out)
}

//export udapl_rmr_query
func udapl_rmr_query(h C.DAT_HANDLE, _ C.DAT_RMR_PARAM_MASK, out *C.DAT_RMR_PARAM) C.DAT_RETURN {
	w := find[*window](h)
	if w == nil {
		return badHandle(dat.SubHandleRMR)
	}
	attrs, err := w.rmr.Query()
	if err != nil {
		return status(err)
	}
	local := attrs.Binding.Local
	param := C.DAT_RMR_PARAM{
		ia_handle: w.owner.public(), pz_handle: handleOf(attrs.PZ), rmr_scope: C.DAT_RMR_SCOPE(attrs.Scope),
		mem_priv: C.DAT_MEM_PRIV_FLAGS(attrs.Binding.Privileges), rmr_context: C.DAT_RMR_CONTEXT(attrs.Key),
		lmr_triplet: C.DAT_LMR_TRIPLET{
			virtual_address: C.DAT_VADDR(local.Addr), segment_length: segmentLength(local.Len), lmr_context: C.DAT_LMR_CONTEXT(local.Key),
		},
	}
	if r := find[*region](handleOf(attrs.Binding.LMR)); r != nil {
		param.va_type = r.param.va_type
	}
	return answer(out, param, 3)
}

//export udapl_rmr_bind
func udapl_rmr_bind(h, lmr C.DAT_HANDLE, local *C.DAT_LMR_TRIPLET, privileges C.DAT_MEM_PRIV_FLAGS, addressing C.DAT_VA_TYPE, ep C.DAT_HANDLE,
	cookie C.DAT_RMR_COOKIE, flags C.DAT_COMPLETION_FLAGS, key *C.DAT_RMR_CONTEXT,
) C.DAT_RETURN {
	w, r, e := find[*window](h), find[*region](lmr), find[*endpoint](ep)
	switch {
	case w == nil:
		return badHandle(dat.SubHandleRMR)
	case r == nil && lmr != 0:
		return badHandle(dat.SubHandleLMR)
	case e == nil:
		return badHandle(dat.SubHandleEP)
	case !cmem.Readable(local):
		return badArgument(3)
	case privileges > math.MaxUint8:
		return badArgument(4)
	case addressing > C.DAT_VA_TYPE_ZB:
		return badArgument(5)
	case flags&^allFlags != 0:
		return badArgument(8)
	case !cmem.Writable(key):
		return badArgument(9)
	}
	binding := dat.Binding{Local: toPiece(local), Privileges: dat.Privileges(privileges)}
	if binding.Local.Len > 0 {
		if r == nil { // DAT 1.2 has no such argument
			r = w.owner.regionOf(binding.Local)
		}
		switch {
		case r == nil:
			return badArgument(3)
		// Peers name a window's bytes by the addresses of its region.
		case addressing == C.DAT_VA_TYPE_ZB && binding.Local.Addr != 0:
			return failure(dat.ErrModelNotSupported, dat.NoSubtype)
		}
		binding.LMR = r.lmr
	}
	remote, err := w.rmr.Bind(e.ep, binding, fromContext(cookie), dat.Flags(flags))
	if err == nil {
		*key = C.DAT_RMR_CONTEXT(remote.Key)
	}
	return moved(err, 5, 8)
}

//export udapl_rmr_free
func udapl_rmr_free(h C.DAT_HANDLE) C.DAT_RETURN {
	w := find[*window](h)
	if w == nil {
		return badHandle(dat.SubHandleRMR)
	}
	return w.end(w.rmr.Close())
}
