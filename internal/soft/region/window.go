package region

import (
	"errors"
	"runtime"

	"github.com/darter-rdma/darter/verbs"
)

var (
	errNoWindow    = errors.New("the key is not that of a window in this domain")
	errBound       = errors.New("the window is still bound; invalidate it first")
	errNotBound    = errors.New("the key is not that of a window bound through this queue pair")
	errNotBindable = errors.New("the range is not within a region that has BindWindows")
	errReadOnly    = errors.New("a window that peers can change needs a region with LocalWrite")
)

// Bind opens the window that key belongs to on a range. For a DomainWindow it
// calls quiesce, which must wait until no other connection can still be using the
// old binding.
func (v *View) Bind(key uint32, on verbs.Piece, access verbs.Access, quiesce func()) error {
	t := v.table
	w := t.slot(key).Load()
	if w == nil || w.Kind == Region || w.key>>tagBits != key>>tagBits || w.Domain != v.domain {
		return errNoWindow
	}
	for !w.changing.TryLock() {
		quiesce() // the other binder may be waiting for this connection
		runtime.Gosched()
	}
	defer w.changing.Unlock()
	live := uint64(key)
	if w.Kind == Window {
		live |= uint64(v.qp) << 32
	} else {
		// The region stays held meanwhile, as its bytes may still be in use.
		w.live.Store(dead)
		quiesce()
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case w.removed:
		return errNoWindow
	case w.live.Load() != dead:
		return errBound
	}
	w.unbind()
	if on.Len == 0 && w.Kind == DomainWindow {
		return nil
	}
	b, region := v.Local(on, verbs.BindWindows)
	switch {
	case region == nil:
		return errNotBindable
	case access&(verbs.RemoteWrite|verbs.RemoteAtomic) != 0 && region.Access&verbs.LocalWrite == 0:
		return errReadOnly
	}
	region.windows++
	region.users.Store(uint32(Everybody)) // those of the window never look the region up
	w.region, w.Bytes, w.Addr, w.Access = region, b, on.Addr, access
	w.live.Store(live)
	return nil
}

// Invalidate unbinds a Window. Only this queue pair can be using it, so nobody
// needs waiting for.
func (v *View) Invalidate(key uint32) error {
	t := v.table
	t.mu.Lock()
	defer t.mu.Unlock()
	w := t.slot(key).Load()
	if w == nil || w.Kind != Window || w.live.Load() != uint64(v.qp)<<32|uint64(key) {
		return errNotBound
	}
	w.unbind()
	return nil
}

// BoundTo returns the key of the region that a window is bound to, or zero.
func (t *Table) BoundTo(w *Entry) uint32 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if w.region == nil {
		return 0
	}
	return w.region.key
}
