//go:build cgo && linux && rdmacore

package rdmacm

// #include "../../../verbs/cm_binding.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"syscall"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/capi/core/internal/cmid"
	"github.com/darter-rdma/darter/capi/core/internal/uverbs"
	"github.com/darter-rdma/darter/verbs"
)

// The front calls start once, before all else. These don't change afterwards.
var (
	manager *cmid.Manager
	devices map[*verbs.Device]C.struct_darter_cm_device
	log     *slog.Logger
)

var (
	channels registry[*C.struct_rdma_event_channel, *cmid.Channel]
	ids      registry[*C.struct_rdma_cm_id, *cmid.ID]
	publics  registry[*cmid.ID, *C.struct_rdma_cm_id]
)

// A registry is a map that is safe for concurrent use.
type registry[K, V comparable] struct {
	mu      sync.Mutex
	entries map[K]V
}

func (r *registry[K, V]) get(key K) V {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.entries[key]
}

func (r *registry[K, V]) add(key K, value V) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.entries == nil {
		r.entries = map[K]V{}
	}
	r.entries[key] = value
}

func (r *registry[K, V]) remove(key K) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.entries, key)
}

//export rdmacm_start
func rdmacm_start(listed *C.struct_darter_cm_device, bindLoopback C.bool) C.int {
	log = uverbs.Logger()
	var open [C.DARTER_TRANSPORTS]*verbs.Device
	devices = map[*verbs.Device]C.struct_darter_cm_device{}
	for i, device := range cmem.Trusted(listed, len(open)) {
		if device.context != nil {
			open[i] = uverbs.DeviceOf(cmem.Address(device.context))
			devices[open[i]] = device
		}
	}
	// Most programs were written for InfiniBand's services, and RoCE alone takes all of those to other hosts.
	shm := open[C.DARTER_SHM]
	network := cmp.Or(open[C.DARTER_ROCE], open[C.DARTER_IWARP], shm)
	manager = cmid.New(cmid.Options{
		Loopback: cmp.Or(shm, network), Network: network, BindLoopback: bool(bindLoopback) || network == shm, Logger: log,
	})
	return 0
}

var (
	errUnknownID      = fmt.Errorf("%w: that is no identifier, or one that has been destroyed", syscall.EINVAL)
	errUnknownChannel = fmt.Errorf("%w: that is no event channel, or one that has been destroyed", syscall.EINVAL)
)

// withID runs a call of the library on an identifier.
func withID(call string, public *C.struct_rdma_cm_id, do func(*cmid.ID) error) C.int {
	id := ids.get(public)
	if id == nil {
		return outcome(call, errUnknownID)
	}
	return outcome(call, do(id))
}

// outcome returns the errno for a call's result, and logs the cause, for which that has no room.
func outcome(call string, err error) C.int {
	switch {
	case err == nil:
		return 0
	case errors.Is(err, cmid.ErrNoQP):
		log.Debug("no queue pair to connect", "call", call, "cause", err)
		return C.DARTER_CM_NO_QP
	}
	log.Info("call failed", "call", call, "cause", err)
	return C.int(cmid.ErrnoOf(err))
}
