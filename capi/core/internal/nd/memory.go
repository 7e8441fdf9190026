package nd

import (
	"errors"
	"math/bits"
	"sync/atomic"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/verbs"
)

// RegionFlags are the rights of a [Region].
type RegionFlags uint32

// The flags of [Region.Register].
const (
	AllowLocalWrite  RegionFlags = 0x1
	AllowRemoteRead  RegionFlags = 0x2
	AllowRemoteWrite RegionFlags = 0x4
	ReadSink         RegionFlags = 0x8
	DoNotSecure      RegionFlags = 0x8000_0000

	writableFlags  = AllowLocalWrite | AllowRemoteWrite | ReadSink
	allRegionFlags = writableFlags | AllowRemoteRead | DoNotSecure
)

func (f RegionFlags) access() verbs.Access {
	access := verbs.BindWindows
	if f&writableFlags != 0 {
		access |= verbs.LocalWrite
	}
	if f&AllowRemoteRead != 0 {
		access |= verbs.RemoteRead
	}
	if f&AllowRemoteWrite != 0 {
		access |= verbs.RemoteWrite
	}
	return access
}

// swapOrder turns a key into a remote token, which is in network order, and back.
func swapOrder(key uint32) uint32 { return bits.ReverseBytes32(key) }

// A Region has at most one buffer registered at a time. Peers name its bytes by their own addresses.
type Region struct {
	adapter *Adapter
	mr      atomic.Pointer[verbs.MR]

	// Guarded by the adapter's memory lock:
	writable bool
	windows  map[*Window]struct{} // all that have been bound to the buffer
}

// NewRegion returns a region without a buffer, which the caller must release.
func (a *Adapter) NewRegion() *Region {
	a.users.join()
	return &Region{adapter: a, windows: make(map[*Window]struct{})}
}

// Register gives the region a buffer, which must stay mapped until it is deregistered.
func (r *Region) Register(address uintptr, size uint64, flags RegionFlags) Status {
	a := r.adapter
	switch {
	case flags&^allRegionFlags != 0:
		return InvalidArgument(3)
	case size > maxRegistration:
		return InvalidParameter
	}
	writable := flags&writableFlags != 0
	buf, err := cmem.Region(address, size, writable)
	if err != nil {
		a.provider.report(err)
		return AccessViolation
	}
	a.memory.Lock()
	defer a.memory.Unlock()
	if r.mr.Load() != nil {
		return InvalidDeviceState
	}
	mr, err := a.pd.Register(buf, verbs.MROptions{Access: flags.access(), Addr: uint64(address)})
	if err != nil {
		return a.provider.report(err)
	}
	r.writable = writable
	r.mr.Store(mr)
	return Success
}

// LocalToken returns the token for a [Piece], or zero without a buffer.
func (r *Region) LocalToken() uint32 {
	if mr := r.mr.Load(); mr != nil {
		return mr.Slice(0, 0).Key
	}
	return 0
}

// RemoteToken returns the token for a peer, or zero without a buffer.
func (r *Region) RemoteToken() uint32 {
	if mr := r.mr.Load(); mr != nil {
		return swapOrder(mr.Remote(0).Key)
	}
	return 0
}

// Deregister gives the buffer back, unless a window of a live connection is bound to it.
func (r *Region) Deregister() Status {
	r.adapter.memory.Lock()
	defer r.adapter.memory.Unlock()
	if r.mr.Load() == nil {
		return InvalidDeviceState
	}
	err := r.closeWithout((*Window).stranded)
	if errors.Is(err, verbs.ErrInUse) {
		r.adapter.provider.report(err)
		return DeviceBusy
	}
	return r.adapter.provider.report(err)
}

// closeWithout revokes the chosen windows, and closes the region if no others are bound to it.
func (r *Region) closeWithout(chosen func(*Window) bool) error {
	for w := range r.windows {
		if chosen(w) {
			w.revoke()
		}
	}
	if err := r.mr.Load().Close(); err != nil {
		return err
	}
	for w := range r.windows {
		if delete(w.regions, r); w.latest == r {
			w.latest = nil
		}
	}
	clear(r.windows)
	r.mr.Store(nil)
	return nil
}

// Release lets go of the region. The program may free the buffer next, so the windows on it are revoked.
func (r *Region) Release() {
	a := r.adapter
	a.memory.Lock()
	if r.mr.Load() != nil && r.closeWithout(func(w *Window) bool { return w.latest == r }) != nil {
		// A window's move to another region is still queued, or has failed.
		a.warn(r.closeWithout(func(*Window) bool { return true }))
	}
	a.memory.Unlock()
	a.leave()
}

// A Window opens part of a region to the peer of one queue pair.
type Window struct {
	adapter *Adapter
	key     atomic.Uint32

	// Guarded by the adapter's memory lock:
	mw      *verbs.MW            // nil once it has been revoked
	regions map[*Region]struct{} // those that have it among their windows
	latest  *Region
	through *QueuePair // of the latest bind
}

// NewWindow returns an unbound window, which the caller must release.
func (a *Adapter) NewWindow() (*Window, Status) {
	w := &Window{adapter: a, regions: make(map[*Region]struct{})}
	if status := w.renew(); status != Success {
		return nil, status
	}
	a.users.join()
	return w, Success
}

// RemoteToken returns the token of the latest bind, or zero before the first.
func (w *Window) RemoteToken() uint32 { return swapOrder(w.key.Load()) }

// stranded reports whether the one queue pair that could invalidate the window no longer can.
func (w *Window) stranded() bool { return w.through != nil && w.through.qp.Err() != nil }

// renew makes the window fit for a bind, if it has been revoked.
func (w *Window) renew() Status {
	if w.mw != nil {
		return Success
	}
	var err error
	w.mw, err = w.adapter.pd.NewMW(verbs.MWOptions{})
	return w.adapter.provider.report(err)
}

// revoke unbinds the window without a queue pair, which only closing it does.
func (w *Window) revoke() {
	if w.mw != nil {
		w.adapter.warn(w.mw.Close())
	}
	for r := range w.regions {
		delete(r.windows, w)
	}
	clear(w.regions)
	w.mw, w.latest, w.through = nil, nil, nil
}

// Release unbinds the window, and lets go of it.
func (w *Window) Release() {
	w.adapter.memory.Lock()
	w.revoke()
	w.adapter.memory.Unlock()
	w.adapter.leave()
}
