//go:build cgo && linux && rdmacore

package uverbs

// #include "bridge.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/capi/core/internal/eventq"
	"github.com/darter-rdma/darter/internal/logging"
	"github.com/darter-rdma/darter/verbs"
)

// A session is an ibv_context: one opening of a device, with its objects and its asynchronous events.
type session struct {
	object
	device *device
	async  *eventq.Queue[asyncEvent]
	// closing means that its objects go whatever state they are in.
	closing atomic.Bool

	mu      sync.Mutex
	objects map[*object]struct{}
}

// sessions has each *session by the address of its ibv_context.
var sessions sync.Map

// DeviceOf returns the device of the ibv_context at an address, or nil. It stays open for as long as that does.
func DeviceOf(context uintptr) *verbs.Device {
	if s, ok := sessions.Load(context); ok {
		return s.(*session).device.Device
	}
	return nil
}

//export uverbs_open_device
func uverbs_open_device(transport C.enum_darter_transport, generation C.uint, context *C.struct_ibv_context, out *C.darter_handle) C.int {
	firstHandle.Store(uint32(generation) << C.DARTER_HANDLE_BITS)
	d, err := acquire(transport)
	if err != nil {
		_, _ = fmt.Fprintf(logging.Stderr{}, "darter: %v\n", err) // it is a mistake in the set-up, of which no program could tell
		return status(err)
	}
	s := &session{device: d, async: eventq.New[asyncEvent](int(context.async_fd)), objects: map[*object]struct{}{}}
	s.address = cmem.Address(context)
	sessions.Store(s.address, s)
	return enrol(s, out)
}

//export uverbs_close_device
func uverbs_close_device(h C.darter_handle) C.int {
	s := find[*session](h)
	if s == nil {
		return stale()
	}
	return status(s.destroy(new(C.struct_darter_events_due)))
}

func (s *session) release(due *C.struct_darter_events_due) (err error) {
	s.closing.Store(true)
	s.mu.Lock()
	left := slices.SortedFunc(maps.Keys(s.objects), func(a, b *object) int { return cmp.Compare(a.rank, b.rank) })
	s.mu.Unlock()
	for _, o := range left {
		err = errors.Join(err, o.destroy(due))
	}
	if err != nil {
		return err
	}
	s.async.Close()
	sessions.Delete(s.address)
	s.device.relinquish()
	return nil
}

// place gives a new object its session, its rank and the address of its structure.
func (o *object) place(s *session, r rank, address uintptr) {
	o.owner, o.rank, o.address = s, r, address
}

func (s *session) adopt(o *object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.objects[o] = struct{}{}
}

// disown returns how many asynchronous events the program has had about the object.
func (s *session) disown(o *object) (events uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.objects, o)
	return s.async.Forget(&o.events)
}
