// Package drivertest disguises a software provider as a plainer device, so that tests reach the
// code that only such a device needs.
package drivertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// A Disguise describes a device without Patterns, TagOffload and Sockets, whose driver refuses any
// pattern. Its Close fails if a region is still registered. It is a plain value.
type Disguise struct {
	// Name replaces the provider's, if it is set.
	Name string
	// Adapter makes a send queue get its room back only when a completion is polled. It then
	// holds SendDepth requests, and InFlight more only if that differs.
	Adapter bool
	// Change, if set, edits the capabilities further.
	Change func(*verbs.Capabilities)
}

// Open returns a device of the provider in disguise, which the caller must close.
func (d Disguise) Open(provider func() (*verbs.Device, error)) (*verbs.Device, error) {
	inner, err := provider()
	if err != nil {
		return nil, err
	}
	return driver.Wrap(&device{Device: driver.Unwrap(inner), disguise: d}), nil
}

var errPattern = errors.New("drivertest: a device without patterns was given one")

type device struct {
	driver.Device
	disguise Disguise
	regions  atomic.Int64
}

func (d *device) Describe() (string, verbs.Capabilities, verbs.Limits) {
	name, caps, limits := d.Device.Describe()
	if caps.Patterns, caps.TagOffload, caps.Sockets = false, false, false; d.disguise.Change != nil {
		d.disguise.Change(&caps)
	}
	return cmp.Or(d.disguise.Name, name), caps, limits
}

func (d *device) Close() error {
	if n := d.regions.Load(); n != 0 {
		return errors.Join(fmt.Errorf("drivertest: %d regions are still registered", n), d.Device.Close())
	}
	return d.Device.Close()
}

func (d *device) Counters() map[string]uint64 {
	if counting, ok := d.Device.(driver.Counting); ok {
		return counting.Counters()
	}
	return map[string]uint64{}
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
	inner, err := p.PD.Register(buf, backing, options)
	if err == nil {
		p.device.regions.Add(1)
	}
	return mr{inner, sync.OnceFunc(func() { p.device.regions.Add(-1) })}, err
}

type mr struct {
	driver.MR
	uncount func()
}

func (m mr) Close() error {
	err := m.MR.Close()
	if err == nil || errors.Is(err, verbs.ErrTimeout) {
		m.uncount()
	}
	return err
}

func (p pd) NewSRQ(options verbs.SRQOptions, notify driver.Notifier) (driver.SRQ, error) {
	inner, err := p.PD.NewSRQ(options, notify)
	return srq{inner}, err
}

type srq struct{ driver.SRQ }

func (s srq) PostRecv(requests []verbs.RecvRequest) (int, error) {
	if slices.ContainsFunc(requests, patternedRecv) {
		return 0, errPattern
	}
	return s.SRQ.PostRecv(requests)
}

func patternedRecv(r verbs.RecvRequest) bool { return r.Pattern != nil }

func (d *device) Listen(address string, options verbs.ListenOptions) (driver.Listener, error) {
	inner, err := d.Device.Listen(address, options)
	return listener{inner}, err
}

type listener struct{ driver.Listener }

func (l listener) Next(ctx context.Context) (driver.ConnRequest, error) {
	inner, err := l.Listener.Next(ctx)
	return request{inner}, err
}

type request struct{ driver.ConnRequest }

func (r request) Accept(ctx context.Context, with driver.QP, options verbs.ConnOptions) error {
	return r.ConnRequest.Accept(ctx, with.(*qp).QP, options)
}
