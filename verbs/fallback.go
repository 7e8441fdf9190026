package verbs

import (
	"log/slog"
	"math/rand/v2"
	"sync"
)

// The fallback gives patterns to a driver that lacks them. It is a driver itself, around that
// one, so the handles and the other devices know nothing of it.
//
// A request that fits one scatter-gather list is rewritten and forgotten. Any other is tracked:
// a write or read is cut into parts, and a message is packed into a buffer. The device gets
// those under an ID of the fallback's, and the completion queue turns their completions into
// the program's.
//
// Locks are taken in this order: a completion queue's, a receive queue's, and then the domain's
// or the device's. The driver beneath may be called with any of them held.
type fallbackDevice struct {
	driverDevice
	log    *slog.Logger
	limits Limits

	mu      sync.RWMutex
	tracked map[uint64]tracked
	qps     map[uint32]*fallbackQP
}

// A tracked request has work in the device under an ID of the fallback's.
type tracked interface {
	// complete takes a completion of that work, under the lock of its queue. It either
	// makes it the program's, or reports false.
	complete(*Completion) bool
}

// interim is set in the ID of each part of a request but the last.
const interim = 1

func withFallback(driver driverDevice, limits Limits) driverDevice {
	return &fallbackDevice{
		driverDevice: driver, log: driver.Logger(), limits: limits,
		tracked: make(map[uint64]tracked), qps: make(map[uint32]*fallbackQP),
	}
}

// bareDevice returns the provider's own device.
func bareDevice(driver driverDevice) driverDevice {
	if d, ok := driver.(*fallbackDevice); ok {
		return d.driverDevice
	}
	return driver
}

// bareQP returns the provider's own queue pair.
func bareQP(driver driverQP) driverQP {
	if qp, ok := driver.(*fallbackQP); ok {
		return qp.driverQP
	}
	return driver
}

// track returns an ID for t. A program may use every ID and its plain requests aren't looked at,
// so none can be reserved; but it meets 63 random bits no more often than it guesses a secret.
func (d *fallbackDevice) track(t tracked) uint64 {
	id := rand.Uint64() &^ interim
	d.mu.Lock()
	defer d.mu.Unlock()
	d.tracked[id] = t
	return id
}

func (d *fallbackDevice) untrack(id uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.tracked, id)
}

// translate makes c the program's completion, or reports false if it is not to see it.
func (d *fallbackDevice) translate(c *Completion) bool {
	d.mu.RLock()
	t := d.tracked[c.ID&^interim]
	d.mu.RUnlock()
	return t == nil || t.complete(c)
}

func (d *fallbackDevice) addQP(qp *fallbackQP) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.qps[qp.number] = qp
}

func (d *fallbackDevice) removeQP(qp *fallbackQP) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.qps, qp.number)
}

// findQP returns nil for a queue pair that is closed.
func (d *fallbackDevice) findQP(number uint32) *fallbackQP {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.qps[number]
}
