//go:build cgo && linux && rdmacore

package uverbs

// #include "bridge.h"
import "C"

import (
	"errors"
	"fmt"
	"sync"

	"github.com/darter-rdma/darter/capi/core/internal/environ"
	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/logging"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/provider/shm"
	"github.com/darter-rdma/darter/verbs"
)

// A device is a transport that the process has open. All of its sessions share it, and so have the same addresses.
type device struct {
	*verbs.Device
	transport C.enum_darter_transport
	sessions  int // under the lock of devices
	port      port
	warned    sync.Once // of a peer without its LID

	// The objects that events can be about.
	mu      sync.Mutex
	qps     map[uint32]*QP
	cqs     map[*verbs.CQ]*completionQueue
	srqs    map[*verbs.SRQ]*sharedQueue
	carried traffic // by the queue pairs that have been destroyed
}

var devices struct {
	sync.Mutex
	open [C.DARTER_TRANSPORTS]*device
}

// acquire returns the device of a transport for one more session.
func acquire(transport C.enum_darter_transport) (*device, error) {
	devices.Lock()
	defer devices.Unlock()
	environ.Refresh()
	log, err := logging.Default()
	if err != nil {
		return nil, err
	}
	logger.Store(log)
	d := devices.open[transport]
	if d == nil {
		opened, err := openTransport(transport)
		if err != nil {
			return nil, err
		}
		d = &device{
			Device: opened, transport: transport,
			qps: map[uint32]*QP{}, cqs: map[*verbs.CQ]*completionQueue{}, srqs: map[*verbs.SRQ]*sharedQueue{},
		}
		devices.open[transport] = d
		go d.routeEvents()
	}
	d.sessions++
	return d, nil
}

func openTransport(transport C.enum_darter_transport) (*verbs.Device, error) {
	switch transport {
	case C.DARTER_IWARP:
		return iwarp.Open(iwarp.Options{})
	case C.DARTER_ROCE:
		return roce.Open(roce.Options{})
	}
	d, err := shm.Open(shm.Options{})
	if err != nil {
		return nil, err
	}
	driver.Unwrap(d).(driver.Admitting).AdmitWriters() // C programs watch memory that they have only registered
	if err := driver.Unwrap(d).(driver.Local).ClaimLID(); err != nil {
		return nil, errors.Join(fmt.Errorf("open shm: %w", err), d.Close())
	}
	return d, nil
}

// relinquish undoes acquire, and closes the device behind its last session.
func (d *device) relinquish() {
	devices.Lock()
	defer devices.Unlock()
	if d.sessions--; d.sessions == 0 {
		devices.open[d.transport] = nil
		d.reportCounters()
		_ = d.Close() // it logs a failure, which the program could do nothing about
	}
}

// deviceBehind returns the one that DeviceOf has shown, or nil if that has been closed.
func deviceBehind(shown *verbs.Device) *device {
	devices.Lock()
	defer devices.Unlock()
	for _, d := range devices.open {
		if d != nil && d.Device == shown {
			return d
		}
	}
	return nil
}

// guarded changes the device's lists.
func (d *device) guarded(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
}
