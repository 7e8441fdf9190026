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
	if backing != nil {
		p.device.countRegion(backing, +1, region.Nobody)
	}
	p.device.regions.Add(&m.Entry)
	return m, nil
}

// A tenancy is how many of a device's regions lie in some shared memory, and who has used those that are closed.
type tenancy struct {
	regions int
	users   region.Users
}

// countRegion adds a region to those in backing, or takes it away with its users, and returns the outcome.
func (d *Device) countRegion(backing *sys.SharedMemory, change int, users region.Users) tenancy {
	d.mu.Lock()
	defer d.mu.Unlock()
	t := d.backings[backing]
	t = tenancy{t.regions + change, t.users.With(users)}
	if d.backings[backing] = t; t.regions == 0 {
		delete(d.backings, backing)
	}
	return t
}

func (m *mr) Describe() (addr uint64, localKey, remoteKey uint32) { return m.Addr, m.Key(), m.Key() }

func (m *mr) Close() error {
	d := m.device
	if !d.regions.Remove(&m.Entry) {
		return verbs.ErrInUse
	}
	users, last := m.Users(), false
	d.quiesce(users)
	m.Bytes = nil // a queue pair may remember the entry for long
	if m.Backing != nil && !m.uncounted {
		if t := d.countRegion(m.Backing, -1, users); t.regions == 0 {
			users, last = t.users, true
		}
	}
	m.uncounted = true
	if d.config.Recall != nil && (last || m.Lent.Load()) {
		return d.config.Recall(&m.Entry, last, users)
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
	w.device.quiesce(w.Users())
	return nil
}
