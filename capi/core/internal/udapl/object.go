//go:build cgo && linux

package udapl

// #include "bridge.h"
import "C"

import (
	"sync/atomic"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/capi/core/internal/handle"
	"github.com/darter-rdma/darter/dat"
)

// handles is made by the first open, before which no front has a handle to call with.
var handles *handle.Table[object]

// internalKind is the type of the handles that DAT has no name for.
const internalKind C.DAT_HANDLE_TYPE = C.DAT_IB_HANDLE_TYPE_EXT

// An object is what a handle stands for. Each type of them embeds one.
type object struct {
	self    member
	handle  C.DAT_HANDLE
	kind    C.DAT_HANDLE_TYPE
	owner   *adapter
	context atomic.Uint64

	// These are under owner.mu.
	parent   *object
	children map[*object]struct{} // the objects whose handles end with this one's
	loans    loans
	baseline map[string]uint64 // the counters at their last reset
}

// A member is a pointer to a type that embeds an object.
type member interface {
	base() *object
	// retired lets go of what the type keeps beside. The caller has owner.mu.
	retired()
}

func (o *object) base() *object { return o }
func (o *object) retired()      {}

// A labelled object of package dat keeps its handle as its cookie, so events can name it with no look-up.
type labelled interface {
	SetCookie(uint64)
	Cookie() uint64
}

// handleOf returns the handle of an object of package dat, or the null handle.
func handleOf[T any, P interface {
	*T
	labelled
}](p P) C.DAT_HANDLE {
	if p == nil {
		return 0
	}
	return C.DAT_HANDLE(p.Cookie())
}

// find returns the object of a handle, or nil if that is stale or of another type.
func find[M member](h C.DAT_HANDLE) (m M) {
	if o := handles.Get(uintptr(h)); o != nil {
		m, _ = o.self.(M)
	}
	return m
}

// enrol gives a handle to an object, which ends with its parent's at the latest. The caller has a.mu.
func (a *adapter) enrol(m member, kind C.DAT_HANDLE_TYPE, parent *object, target labelled) C.DAT_RETURN {
	if parent != nil && parent.gone() {
		return badHandle(dat.SubHandleIA)
	}
	o := m.base()
	o.self, o.kind, o.owner, o.parent = m, kind, a, parent
	if o.handle = C.DAT_HANDLE(handles.Add(o, cmem.Address(&a.entry.table))); o.handle == 0 {
		return failure(dat.ErrInsufficientResources, dat.SubResourceMemory)
	}
	if target != nil {
		target.SetCookie(uint64(o.handle))
	}
	if parent != nil {
		if parent.children == nil {
			parent.children = map[*object]struct{}{}
		}
		parent.children[o] = struct{}{}
	}
	return success
}

// A closer is an object of package dat that the program frees.
type closer interface {
	labelled
	Close() error
}

// publish hands a new object to the program, or else closes it.
func (a *adapter) publish(m member, kind C.DAT_HANDLE_TYPE, target closer, out *C.DAT_HANDLE) C.DAT_RETURN {
	a.mu.Lock()
	s := a.enrol(m, kind, &a.object, target)
	a.mu.Unlock()
	if s != success {
		_ = target.Close() // the first failure is the one to report
		return s
	}
	*out = m.base().handle
	return success
}

// retire ends the handles of an object and its children, unless that has been done. The caller has owner.mu.
func (o *object) retire() {
	if o.gone() {
		return
	}
	handles.Release(uintptr(o.handle))
	for child := range o.children {
		child.retire()
	}
	if o.parent != nil {
		delete(o.parent.children, o)
	}
	o.loans.free()
	o.children, o.loans = nil, nil
	o.self.retired()
}

// gone reports whether the object has been retired.
func (o *object) gone() bool { return handles.Get(uintptr(o.handle)) != o }

// end retires an object after a call that closes it, if that has succeeded.
func (o *object) end(err error) C.DAT_RETURN {
	if err == nil {
		o.owner.mu.Lock()
		defer o.owner.mu.Unlock()
		o.retire()
	}
	return status(err)
}

//export udapl_get_handle_type
func udapl_get_handle_type(h C.DAT_HANDLE, kind *C.DAT_HANDLE_TYPE) C.DAT_RETURN {
	o := handles.Get(uintptr(h))
	if o == nil {
		return badHandle(dat.SubHandle1)
	}
	return answer(kind, o.kind, 2)
}

//export udapl_set_consumer_context
func udapl_set_consumer_context(h C.DAT_HANDLE, context C.DAT_CONTEXT) C.DAT_RETURN {
	o := handles.Get(uintptr(h))
	if o == nil {
		return badHandle(dat.SubHandle1)
	}
	o.context.Store(fromContext(context))
	return success
}

//export udapl_get_consumer_context
func udapl_get_consumer_context(h C.DAT_HANDLE, context *C.DAT_CONTEXT) C.DAT_RETURN {
	o := handles.Get(uintptr(h))
	if o == nil {
		return badHandle(dat.SubHandle1)
	}
	return answer(cmem.Member[uint64](context), o.context.Load(), 2)
}
