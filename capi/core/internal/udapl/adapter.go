//go:build cgo && linux

package udapl

// #include "bridge.h"
import "C"

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/capi/core/internal/environ"
	"github.com/darter-rdma/darter/capi/core/internal/handle"
	"github.com/darter-rdma/darter/dat"
	"github.com/darter-rdma/darter/internal/app/registry"
	"github.com/darter-rdma/darter/internal/logging"
)

// The special values of an asynchronous dispatcher's handle.
const (
	asyncExists C.DAT_HANDLE = 1
	outOfScope  C.DAT_HANDLE = 2
)

type adapter struct {
	object
	ia     *dat.IA
	attrs  dat.IAAttrs
	entry  *C.struct_darter_dat_entry
	async  C.DAT_HANDLE
	agents agentCalls
	// These are loans.
	address  *C.struct_sockaddr
	features []C.DAT_NAMED_ATTR

	// listening is held from the making of a service point until it has its handle, for which its first request waits.
	listening sync.Mutex

	mu      sync.Mutex // the data path never takes it
	regions map[uint32]*region
}

var firstOpen sync.Once

//export udapl_ia_open
func udapl_ia_open(entry *C.struct_darter_dat_entry, length C.DAT_COUNT, async, out *C.DAT_HANDLE) C.DAT_RETURN {
	firstOpen.Do(func() { setUp(entry) })
	switch {
	case length < 0:
		return badArgument(2)
	case !cmem.Writable(async):
		return badArgument(3)
	case !cmem.Writable(out):
		return badArgument(4)
	case find[*dispatcher](*async) != nil:
		say("", errors.New("two adapters can't share a dispatcher; set the asynchronous one to DAT_HANDLE_NULL before each dat_ia_open"))
		return failure(dat.ErrModelNotSupported, dat.NoSubtype)
	case *async != 0 && *async != asyncExists:
		return badHandle(dat.SubHandleEVDAsync)
	}
	a, s := open(entry, int(length), *async == 0)
	if s != success {
		return s
	}
	if *async == 0 {
		*async = a.async
	}
	*out = a.handle
	return success
}

//export udapl_open_query
func udapl_open_query(entry *C.struct_darter_dat_entry, out *C.DAT_HANDLE, iaMask C.DAT_IA_ATTR_MASK, iaAttr *C.DAT_IA_ATTR,
	providerMask C.DAT_PROVIDER_ATTR_MASK, providerAttr *C.DAT_PROVIDER_ATTR,
) C.DAT_RETURN {
	firstOpen.Do(func() { setUp(entry) })
	if !cmem.Writable(out) {
		return badArgument(2)
	}
	a, s := open(entry, 0, false)
	if s != success {
		return s
	}
	if s = udapl_ia_query(a.handle, nil, iaMask, iaAttr, providerMask, providerAttr); s != success {
		a.end(a.ia.Abort())
		return s
	}
	*out = a.handle
	return success
}

func setUp(entry *C.struct_darter_dat_entry) {
	handles = handle.New[object](cmem.Trusted(cmem.Member[uintptr](entry.handles), C.DARTER_DAT_HANDLES))
	logger.Store(slog.New(slog.DiscardHandler))
}

func open(entry *C.struct_darter_dat_entry, asyncLength int, wantAsync bool) (*adapter, C.DAT_RETURN) {
	environ.Refresh()
	if log, err := logging.Default(); err == nil { // the open reports a bad level
		logger.Store(log)
	}
	name := C.GoString(&entry.info.ia_name[0])
	ia, err := registry.Open(name, C.GoString(entry.params), asyncLength)
	if err != nil {
		say(fmt.Sprintf("can't open %q: ", name), err)
		return nil, C.DAT_RETURN(dat.Return(err))
	}
	a := &adapter{ia: ia, entry: entry, async: outOfScope, regions: map[uint32]*region{}}
	a.attrs, err = ia.Query()
	s := status(err)
	if s == success {
		s = a.furnish(wantAsync)
	}
	if s != success {
		_ = ia.Abort() // the first failure is the one to report
		return nil, s
	}
	return a, success
}

// furnish gives a new adapter its handles and its loans.
func (a *adapter) furnish(wantAsync bool) C.DAT_RETURN {
	a.mu.Lock()
	defer a.mu.Unlock()
	if s := a.enrol(a, C.DAT_HANDLE_TYPE_IA, nil, a.ia); s != success {
		return s
	}
	if wantAsync {
		d := newDispatcher(a.ia.AsyncEVD(), dat.StreamAsync)
		if s := a.enrol(d, C.DAT_HANDLE_TYPE_EVD, &a.object, d.evd); s != success {
			a.retire()
			return s
		}
		a.async = d.handle
	}
	a.address = asAddress(lendCopy(&a.object, toAddress(netip.AddrPortFrom(a.attrs.Addr, 0))))
	a.lendFeatures()
	return success
}

// public returns the handle by which the program knows the adapter. The system's registry gives it a number.
func (a *adapter) public() C.DAT_HANDLE { return C.udapl_translate(a.entry, a.handle) }

//export udapl_ia_close
func udapl_ia_close(h C.DAT_HANDLE, flags C.DAT_CLOSE_FLAGS) C.DAT_RETURN {
	a := find[*adapter](h)
	var err error
	switch {
	case a == nil:
		return badHandle(dat.SubHandleIA)
	case flags == C.DAT_CLOSE_ABRUPT_FLAG:
		err = a.ia.Abort()
	case flags == C.DAT_CLOSE_GRACEFUL_FLAG:
		err = a.ia.Close()
	default:
		return badArgument(2)
	}
	// The adapter is gone all the same, and a registry must know that.
	if errors.Is(err, dat.ErrInternal) {
		say("", err)
		err = nil
	}
	if err == nil {
		defer a.agents.await()
	}
	return a.end(err)
}

//export udapl_ia_ha_related
func udapl_ia_ha_related(h C.DAT_HANDLE, other *C.char, related *C.DAT_BOOLEAN) C.DAT_RETURN {
	switch {
	case find[*adapter](h) == nil:
		return badHandle(dat.SubHandleIA)
	case other == nil:
		return badArgument(2)
	}
	return answer(related, boolean(false), 3) // no adapter takes over another's connections
}
