//go:build cgo && linux

package udapl

// #include "bridge.h"
import "C"

import (
	"cmp"
	"math"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/dat"
	"github.com/darter-rdma/darter/verbs"
)

type zone struct {
	object
	pz *dat.PZ
}

//export udapl_pz_create
func udapl_pz_create(h C.DAT_HANDLE, out *C.DAT_HANDLE) C.DAT_RETURN {
	a := find[*adapter](h)
	switch {
	case a == nil:
		return badHandle(dat.SubHandleIA)
	case !cmem.Writable(out):
		return badArgument(2)
	}
	pz, err := a.ia.NewPZ()
	if err != nil {
		return status(err)
	}
	return a.publish(&zone{pz: pz}, C.DAT_HANDLE_TYPE_PZ, pz, out)
}

//export udapl_pz_query
func udapl_pz_query(h C.DAT_HANDLE, _ C.DAT_PZ_PARAM_MASK, param *C.DAT_PZ_PARAM) C.DAT_RETURN {
	z := find[*zone](h)
	if z == nil {
		return badHandle(dat.SubHandlePZ)
	}
	return answer(param, C.DAT_PZ_PARAM{ia_handle: z.owner.public()}, 3)
}

//export udapl_pz_free
func udapl_pz_free(h C.DAT_HANDLE) C.DAT_RETURN {
	z := find[*zone](h)
	if z == nil {
		return badHandle(dat.SubHandlePZ)
	}
	return z.end(z.pz.Close())
}

type region struct {
	object
	lmr   *dat.LMR
	whole verbs.Piece
	param C.DAT_LMR_PARAM // but for the adapter's handle
}

func (r *region) retired() {
	if r.owner.regions[r.whole.Key] == r {
		delete(r.owner.regions, r.whole.Key)
	}
}

// regionOf returns the region that has all of a segment, or nil.
func (a *adapter) regionOf(segment verbs.Piece) *region {
	a.mu.Lock()
	defer a.mu.Unlock()
	r := a.regions[segment.Key]
	if r == nil || segment.Len > r.whole.Len || segment.Addr-r.whole.Addr > uint64(r.whole.Len-segment.Len) {
		return nil
	}
	return r
}

const writePrivileges = dat.LocalWrite | dat.RemoteWrite | dat.RemoteAtomic

//export udapl_lmr_create
func udapl_lmr_create(h C.DAT_HANDLE, memory C.DAT_MEM_TYPE, description *C.DAT_REGION_DESCRIPTION, length C.DAT_VLEN, pz C.DAT_HANDLE,
	privileges C.DAT_MEM_PRIV_FLAGS, addressing C.DAT_VA_TYPE, out *C.DAT_HANDLE, localKey *C.DAT_LMR_CONTEXT, remoteKey *C.DAT_RMR_CONTEXT,
	size *C.DAT_VLEN, address *C.DAT_VADDR,
) C.DAT_RETURN {
	a, z := find[*adapter](h), find[*zone](pz)
	switch {
	case a == nil:
		return badHandle(dat.SubHandleIA)
	case z == nil || z.owner != a:
		return badHandle(dat.SubHandlePZ)
	case privileges > math.MaxUint8:
		return badArgument(6)
	case addressing > C.DAT_VA_TYPE_ZB:
		return badArgument(7)
	case !cmem.Writable(out):
		return badArgument(8)
	}
	if s := cmp.Or(optional(localKey, 0, 9), optional(remoteKey, 0, 10), optional(size, 0, 11), optional(address, 0, 12)); s != success {
		return s
	}
	options := dat.LMROptions{Privileges: dat.Privileges(privileges), ZeroBased: addressing == C.DAT_VA_TYPE_ZB}
	buf, s := a.described(memory, description, length, options.Privileges&writePrivileges != 0)
	if s != success {
		return s
	}
	if !options.ZeroBased {
		options.Addr = uint64(cmem.Address(&buf[0]))
	}
	lmr, err := z.pz.Register(buf, options)
	if err != nil {
		return status(err)
	}
	r := &region{lmr: lmr, whole: lmr.Slice(0, len(buf))}
	r.param = C.DAT_LMR_PARAM{
		mem_type: memory, region_desc: *description, length: C.DAT_VLEN(len(buf)), pz_handle: pz, mem_priv: privileges, va_type: addressing,
		lmr_context: C.DAT_LMR_CONTEXT(r.whole.Key), rmr_context: C.DAT_RMR_CONTEXT(lmr.Remote(0, 0).Key),
		registered_size: C.DAT_VLEN(len(buf)), registered_address: C.DAT_VADDR(r.whole.Addr),
	}
	if s := a.publish(r, C.DAT_HANDLE_TYPE_LMR, lmr, out); s != success {
		return s
	}
	a.mu.Lock()
	a.regions[r.whole.Key] = r
	a.mu.Unlock()
	return cmp.Or(optional(localKey, r.param.lmr_context, 9), optional(remoteKey, r.param.rmr_context, 10),
		optional(size, r.param.registered_size, 11), optional(address, r.param.registered_address, 12))
}

// described returns the memory that dat_lmr_create is to register.
func (a *adapter) described(memory C.DAT_MEM_TYPE, description *C.DAT_REGION_DESCRIPTION, length C.DAT_VLEN, writable bool) ([]byte, C.DAT_RETURN) {
	// Every member starts with an address or a handle. The name of shared memory is only a hint for sharing page tables.
	start := *cmem.Member[C.DAT_PVOID](description)
	switch memory {
	case C.DAT_MEM_TYPE_VIRTUAL, C.DAT_MEM_TYPE_SHARED_VIRTUAL:
	case C.DAT_MEM_TYPE_LMR:
		other := find[*region](start)
		if other == nil || other.owner != a {
			return nil, badHandle(dat.SubHandleLMR)
		}
		start, length = C.DAT_PVOID(cmem.Address(&other.lmr.Bytes()[0])), other.param.length
	default:
		return nil, badArgument(2)
	}
	if length == 0 {
		return nil, badArgument(4)
	}
	buf, err := cmem.Region(uintptr(start), uint64(length), writable)
	if err != nil {
		return nil, refused(err, 3)
	}
	return buf, success
}

//export udapl_lmr_query
func udapl_lmr_query(h C.DAT_HANDLE, _ C.DAT_LMR_PARAM_MASK, out *C.DAT_LMR_PARAM) C.DAT_RETURN {
	r := find[*region](h)
	if r == nil {
		return badHandle(dat.SubHandleLMR)
	}
	param := r.param
	param.ia_handle = r.owner.public()
	return answer(out, param, 3)
}

//export udapl_lmr_free
func udapl_lmr_free(h C.DAT_HANDLE) C.DAT_RETURN {
	r := find[*region](h)
	if r == nil {
		return badHandle(dat.SubHandleLMR)
	}
	return r.end(r.lmr.Close())
}

// The memory is coherent, so synchronising it only checks the segments.
//
//export udapl_lmr_sync_rdma_read
func udapl_lmr_sync_rdma_read(h C.DAT_HANDLE, local *C.DAT_LMR_TRIPLET, n C.DAT_VLEN) C.DAT_RETURN {
	a := find[*adapter](h)
	switch {
	case a == nil:
		return badHandle(dat.SubHandleIA)
	case n > math.MaxInt32:
		return badArgument(3)
	}
	triplets, ok := cmem.Slice(local, int32(n))
	for i := 0; ok && i < len(triplets); i++ {
		ok = triplets[i].segment_length == 0 || a.regionOf(toPiece(&triplets[i])) != nil
	}
	if !ok {
		return badArgument(2)
	}
	return success
}

//export udapl_lmr_sync_rdma_write
func udapl_lmr_sync_rdma_write(h C.DAT_HANDLE, local *C.DAT_LMR_TRIPLET, n C.DAT_VLEN) C.DAT_RETURN {
	return udapl_lmr_sync_rdma_read(h, local, n)
}
