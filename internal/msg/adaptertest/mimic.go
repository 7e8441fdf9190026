// Package adaptertest gives the tests of messaging an adapter: a real one if the environment names
// it, or a software provider that behaves like one.
package adaptertest

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/driver/drivertest"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/verbs"
)

// Name is the transport's name of every adapter here.
const Name = "ibverbs"

// A Mimic describes a software provider in disguise. It is a plain value.
type Mimic struct {
	// Wire is "roce" for a device like Linux's rxe, or "iwarp" for one like siw.
	Wire string
	// Delay is added to each registration.
	Delay time.Duration
	// Addr, if set, is the device's one address, and the only one that it reaches.
	Addr netip.Addr
	// MessageSize, if set, is the device's limit of that name.
	MessageSize int
	// HostAtomics is the device's capability of that name.
	HostAtomics bool
	// Drowsy makes an accept wait until an empty write has been posted on the same adapter.
	Drowsy bool
	// Mute, if set, is the error with which every attempt to connect fails.
	Mute string
	// Unanswered makes every attempt to connect last until its context ends, and the queue pair's
	// Close then wait for [Adapter.GiveUp].
	Unanswered bool
}

// An Adapter is an open Mimic. It is safe for concurrent use.
type Adapter struct {
	// Device is closed when the test ends.
	Device *verbs.Device
	// EmptyReads counts those that have been posted on it.
	EmptyReads atomic.Int64
	// FencedAtomics counts those that have been posted with the flag.
	FencedAtomics atomic.Int64
	// Gathered counts the bytes that sends have taken from a second piece.
	Gathered atomic.Int64

	// GiveUp ends the attempts that were left unanswered, as the kernel does at last.
	GiveUp func()

	givenUp chan struct{} // closed by GiveUp
	nudged  chan struct{} // closed by nudge
	nudge   func()

	mu            sync.Mutex
	limit, locked int
	registered    []int
	qps           map[*qp]struct{}
}

// Open returns a new adapter, with no limit on locked memory.
func (m Mimic) Open(t testing.TB) *Adapter {
	t.Helper()
	if m.Wire == "roce" {
		rig.NeedLinux(t, "roce")
	}
	inner, err := drivertest.Disguise{Name: Name, Adapter: true, Change: m.reduce}.Open(func() (*verbs.Device, error) {
		if m.Wire == "roce" {
			return roce.Open(roce.Options{})
		}
		return iwarp.Open(iwarp.Options{})
	})
	rig.Check(t, err)
	a := &Adapter{limit: math.MaxInt, qps: make(map[*qp]struct{}), nudged: make(chan struct{})}
	a.nudge = sync.OnceFunc(func() { close(a.nudged) })
	a.givenUp = make(chan struct{})
	a.GiveUp = sync.OnceFunc(func() { close(a.givenUp) })
	a.Device = driver.Wrap(&device{driver.Unwrap(inner), m, a})
	rig.CloseAtEnd(t, a.Device)
	return a
}

func (m Mimic) reduce(c *verbs.Capabilities) {
	c.Pinning, c.HostAtomics, c.ExactStatus, c.ExactSolicited = true, m.HostAtomics, false, false
	if m.Wire == "iwarp" {
		*c = verbs.Capabilities{Pinning: true}
	}
}

// Allow sets the limit on locked memory to n bytes more than are locked now.
func (a *Adapter) Allow(n int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.limit = a.locked + n
}

// Locked returns how many bytes are registered.
func (a *Adapter) Locked() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.locked
}

// Registered returns the lengths of the regions that have been made since the last call.
func (a *Adapter) Registered() (lengths []int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	lengths, a.registered = a.registered, nil
	return lengths
}

// Fail fails every queue pair, as a port that goes down does.
func (a *Adapter) Fail() (err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for q := range a.qps {
		q.failed.Store(true)
		err = errors.Join(err, q.Modify(verbs.QPAttrs{State: verbs.StateError}, verbs.AttrState))
	}
	return err
}

// Die fails every queue pair without a completion, as a device that is removed may.
func (a *Adapter) Die() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for q := range a.qps {
		q.failed.Store(true)
	}
}

type device struct {
	driver.Device
	mimic   Mimic
	adapter *Adapter
}

func (d *device) Identify() (wire, adapter string) { return d.mimic.Wire, "mimic0" }

func (d *device) Describe() (string, verbs.Capabilities, verbs.Limits) {
	name, caps, limits := d.Device.Describe()
	if limits.PrivateData = 56; d.mimic.Wire == "iwarp" {
		limits.Pieces, limits.ReadPieces, limits.Inline = 6, 1, 16
	}
	limits.MessageSize = cmp.Or(d.mimic.MessageSize, limits.MessageSize)
	return name, caps, limits
}

func (d *device) Addresses(peer netip.Addr) ([]netip.Addr, error) {
	switch own := d.mimic.Addr; {
	case !own.IsValid():
		return d.Device.Addresses(peer)
	case !peer.IsValid() || peer == own:
		return []netip.Addr{own}, nil
	}
	return nil, nil
}

func (d *device) NewPD() (driver.PD, error) {
	inner, err := d.Device.NewPD()
	return pd{inner, d}, err
}

type pd struct {
	driver.PD
	device *device
}

func (p pd) Register(buf []byte, backing *sys.SharedMemory, options verbs.MROptions) (driver.MR, error) {
	time.Sleep(p.device.mimic.Delay)
	a := p.device.adapter
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(buf) > a.limit-a.locked {
		return nil, fmt.Errorf("%w: no more memory can be locked; raise the limit with ulimit -l", verbs.ErrLimit)
	}
	inner, err := p.PD.Register(buf, backing, options)
	if err != nil {
		return nil, err
	}
	a.locked, a.registered = a.locked+len(buf), append(a.registered, len(buf))
	return mr{inner, sync.OnceFunc(func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.locked -= len(buf)
	})}, nil
}

type mr struct {
	driver.MR
	unlock func()
}

func (m mr) Close() error {
	defer m.unlock()
	return m.MR.Close()
}
