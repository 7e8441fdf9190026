package soft

import (
	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/soft/region"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

type pd struct {
	device *Device
	domain region.Domain
}

func (*pd) Close() error { return nil }

type mr struct {
	region.Entry
	device    *Device
	uncounted bool // by an earlier Close, which then failed
}

func (p *pd) Register(buf []byte, backing *sys.SharedMemory, options verbs.MROptions) (driver.MR, error) {
	m := &mr{device: p.device}
	m.Domain, m.Bytes, m.Backing, m.Access, m.Addr = p.domain, buf, backing, options.Access, options.Addr
	if m.Addr == 0 && !options.ZeroBased {
		m.Addr = sys.Address(buf)
	}
	p.device.countRegion(backing, +1)
	p.device.regions.Add(&m.Entry)
	return m, nil
}

// countRegion reports whether no region of the device lies in backing any more.
func (d *Device) countRegion(backing *sys.SharedMemory, change int) (last bool) {
	if backing == nil {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.backings[backing] += change
	if last = d.backings[backing] == 0; last {
		delete(d.backings, backing)
	}
	return last
}

func (m *mr) Describe() (addr uint64, localKey, remoteKey uint32) { return m.Addr, m.Key(), m.Key() }

func (m *mr) Close() error {
	d := m.device
	if !d.regions.Remove(&m.Entry) {
		return verbs.ErrInUse
	}
	d.quiesce()
	m.Bytes = nil // a queue pair may remember the entry for long
	last := !m.uncounted && d.countRegion(m.Backing, -1)
	m.uncounted = true
	if d.config.Recall != nil && (last || m.Lent.Load()) {
		return d.config.Recall(&m.Entry, last)
	}
	return nil
}

type mw struct {
	region.Entry
	device *Device
}

func (p *pd) NewMW(options verbs.MWOptions) (driver.MW, error) {
	w := &mw{device: p.device}
	w.Domain, w.Kind = p.domain, region.Window
	if options.DomainWide {
		w.Kind = region.DomainWindow
	}
	p.device.regions.Add(&w.Entry)
	return w, nil
}

func (w *mw) BoundTo() uint32 { return w.device.regions.BoundTo(&w.Entry) }

func (w *mw) Close() error {
	w.device.regions.Remove(&w.Entry)
	w.device.quiesce()
	return nil
}
