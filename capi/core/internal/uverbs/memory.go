//go:build cgo && linux && rdmacore

package uverbs

// #include "bridge.h"
import "C"

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/verbs"
)

// A domain is an ibv_pd.
type domain struct {
	object
	pd *verbs.PD
}

//export uverbs_alloc_pd
func uverbs_alloc_pd(h C.darter_handle, public *C.struct_ibv_pd) C.int {
	s := find[*session](h)
	if s == nil {
		return stale()
	}
	pd, err := s.device.NewPD()
	if err != nil {
		return unmade(err)
	}
	d := &domain{pd: pd}
	d.place(s, rankDomain, cmem.Address(public))
	return enrol(d, &public.handle)
}

func (d *domain) release(*C.struct_darter_events_due) error { return d.pd.Close() }

const (
	remoteRights = verbs.RemoteRead | verbs.RemoteWrite | verbs.RemoteAtomic
	knownAccess  = C.IBV_ACCESS_HUGETLB<<1 - 1 | C.OPTIONAL_ACCESS
)

var rights = [...]struct {
	flag  C.uint
	right verbs.Access
}{
	{C.IBV_ACCESS_LOCAL_WRITE, verbs.LocalWrite},
	{C.IBV_ACCESS_REMOTE_WRITE, verbs.RemoteWrite},
	{C.IBV_ACCESS_REMOTE_READ, verbs.RemoteRead},
	{C.IBV_ACCESS_REMOTE_ATOMIC, verbs.RemoteAtomic},
	{C.IBV_ACCESS_MW_BIND, verbs.BindWindows},
}

func rightsOf(flags C.uint) (access verbs.Access) {
	for _, r := range rights {
		if flags&r.flag != 0 {
			access |= r.right
		}
	}
	return access
}

// A registration is what a region is made from.
type registration struct {
	pd           *domain
	start        uintptr
	length, iova uint64
	flags        C.uint
}

func (r registration) register() (*verbs.MR, error) {
	switch {
	case r.flags&^knownAccess != 0:
		return nil, invalid("unknown access flags %#x", r.flags&^knownAccess)
	case r.flags&C.IBV_ACCESS_ON_DEMAND != 0:
		return nil, unsupported("paging on demand; register without IBV_ACCESS_ON_DEMAND")
	}
	options := verbs.MROptions{Access: rightsOf(r.flags), ZeroBased: r.iova == 0 || r.flags&C.IBV_ACCESS_ZERO_BASED != 0}
	if !options.ZeroBased {
		options.Addr = r.iova
	}
	var bytes []byte
	if r.length > 0 {
		var err error
		if bytes, err = cmem.Region(r.start, r.length, options.Access&verbs.LocalWrite != 0); err != nil {
			return nil, fmt.Errorf("%w: %w", syscall.EFAULT, err)
		}
	}
	return r.pd.pd.Register(bytes, options)
}

// A region is an ibv_mr. Its fields change only under its object's lock.
type region struct {
	object
	registration
	mr *verbs.MR
}

func (r *region) showKeys(public *C.struct_ibv_mr) {
	public.lkey, public.rkey = C.uint32_t(r.mr.Slice(0, 0).Key), C.uint32_t(r.mr.Remote(0).Key)
}

//export uverbs_reg_mr
func uverbs_reg_mr(h C.darter_handle, start C.uintptr_t, length C.size_t, iova C.uint64_t, flags C.uint, public *C.struct_ibv_mr) C.int {
	r := &region{registration: registration{find[*domain](h), uintptr(start), uint64(length), uint64(iova), flags}}
	if r.pd == nil {
		return stale()
	}
	var err error
	if r.mr, err = r.register(); err != nil {
		return unmade(err)
	}
	r.showKeys(public)
	r.place(r.pd.owner, rankQueue, cmem.Address(public))
	return enrol(r, &public.handle)
}

//export uverbs_rereg_mr
func uverbs_rereg_mr(public *C.struct_ibv_mr, changes C.int, pd C.darter_handle, start C.uintptr_t, length C.size_t, flags C.uint) C.int {
	r := find[*region](public.handle)
	if r == nil {
		return stale()
	}
	r.ending.Lock()
	defer r.ending.Unlock()
	next := r.registration
	if changes&C.IBV_REREG_MR_CHANGE_TRANSLATION != 0 {
		next.start, next.length, next.iova = uintptr(start), uint64(length), uint64(start)
	}
	if changes&C.IBV_REREG_MR_CHANGE_PD != 0 {
		next.pd = findIn[*domain](r.owner, pd)
	}
	if changes&C.IBV_REREG_MR_CHANGE_ACCESS != 0 {
		next.flags = flags
	}
	switch {
	case changes == 0 || changes&^C.IBV_REREG_MR_FLAGS_SUPPORTED != 0 || flags != 0 && changes&C.IBV_REREG_MR_CHANGE_ACCESS == 0:
		return status(invalid("the flags, %#x, must name what changes", changes))
	case next.pd == nil:
		return stale()
	}
	mr, err := next.register()
	if err != nil {
		return unmade(err)
	}
	if err := r.mr.Close(); err != nil {
		return status(errors.Join(err, mr.Close()))
	}
	driver.Inherit(mr, r.mr.Remote(0).Key)
	r.registration, r.mr = next, mr
	r.showKeys(public)
	return 0
}

func (r *region) release(*C.struct_darter_events_due) error { return r.mr.Close() }

// A window is an ibv_mw.
type window struct {
	object
	mw         *verbs.MW
	pd         *domain
	key        uint32 // the first
	domainWide bool
}

//export uverbs_alloc_mw
func uverbs_alloc_mw(h C.darter_handle, public *C.struct_ibv_mw) C.int {
	w := &window{pd: find[*domain](h), domainWide: public._type == C.IBV_MW_TYPE_1}
	if w.pd == nil {
		return stale()
	}
	err := within("the type of window", public._type, C.IBV_MW_TYPE_1, C.IBV_MW_TYPE_2)
	if err == nil {
		w.mw, err = w.pd.pd.NewMW(verbs.MWOptions{DomainWide: w.domainWide})
	}
	if err != nil {
		return unmade(err)
	}
	w.key = w.mw.NextKey()
	public.rkey = C.uint32_t(w.key)
	w.place(w.pd.owner, rankWindow, cmem.Address(public))
	return enrol(w, &public.handle)
}

func (w *window) release(*C.struct_darter_events_due) error { return w.mw.Close() }
