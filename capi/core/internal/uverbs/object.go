//go:build cgo && linux && rdmacore

package uverbs

// #include "bridge.h"
import "C"

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/darter-rdma/darter/capi/core/internal/eventq"
	"github.com/darter-rdma/darter/capi/core/internal/handle"
)

// maxHandles is how many objects a process can have.
const maxHandles = 1<<C.DARTER_HANDLE_BITS - 1

var (
	handles = handle.NewNumbers[object](maxHandles)
	// firstHandle is added to the numbers of handles. It is set by the first open.
	firstHandle atomic.Uint32
)

// objectOf returns the object of a handle, or nil.
func objectOf(h C.darter_handle) *object { return handles.Get(uint32(h) - firstHandle.Load()) }

// A rank says what may hold what: an object holds only those of higher ranks.
type rank uint8

const (
	rankQP rank = iota
	rankWindow
	rankQueue // and regions, and address handles
	rankDomain
)

// An object is what a handle stands for. Each type of them embeds one.
type object struct {
	self    member
	owner   *session
	handle  C.darter_handle
	rank    rank
	address uintptr // of the program's structure
	events  eventq.Source
	ending  sync.Mutex
}

// A member is a pointer to a type that embeds an object.
type member interface {
	base() *object
	// release lets go of what the type holds. After an error the object is still whole.
	release(*C.struct_darter_events_due) error
}

func (o *object) base() *object { return o }

// find returns the object of a handle, or nil if that is stale or of another type.
func find[M member](h C.darter_handle) (m M) {
	if o := objectOf(h); o != nil {
		m, _ = o.self.(M)
	}
	return m
}

// findIn is find, for an object that must be of a session.
func findIn[M member](s *session, h C.darter_handle) (m M) {
	if o := objectOf(h); o != nil && o.owner == s {
		m, _ = o.self.(M)
	}
	return m
}

// enrol stores a handle for an object that has its place, or else releases the object.
func enrol(m member, out *C.darter_handle) C.int {
	o := m.base()
	o.self = m
	number := handles.Add(o)
	if number == 0 {
		err := fmt.Errorf("%w: the process has %d objects; destroy some", syscall.ENOMEM, maxHandles)
		return status(errors.Join(err, m.release(new(C.struct_darter_events_due))))
	}
	o.handle = C.darter_handle(firstHandle.Load() + number)
	if *out = o.handle; o.owner != nil {
		o.owner.adopt(o)
	}
	return 0
}

func (o *object) destroy(due *C.struct_darter_events_due) error {
	o.ending.Lock()
	defer o.ending.Unlock()
	if objectOf(o.handle) != o {
		return errStale
	}
	*due = C.struct_darter_events_due{}
	if err := o.self.release(due); err != nil {
		return err
	}
	if handles.Release(uint32(o.handle) - firstHandle.Load()); o.owner != nil {
		due.async = C.uint32_t(o.owner.disown(o))
	}
	return nil
}

// The address makes sure that what is left in a freed structure names no other object.
//
//export uverbs_destroy
func uverbs_destroy(h C.darter_handle, address C.uintptr_t, due *C.struct_darter_events_due) C.int {
	o := objectOf(h)
	if o == nil || o.address != uintptr(address) {
		return stale()
	}
	return status(o.destroy(due))
}
