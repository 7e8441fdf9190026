package ibverbs

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/ibv"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

type pd struct {
	device *device
	raw    *ibv.PD

	mu      sync.Mutex
	regions map[uint32]*mr // by local key, if windows can be bound to them
	windows map[uint32]*mw // by the part of their key that stays
}

func (d *device) NewPD() (driver.PD, error) {
	raw, err := d.context.NewPD()
	if err != nil {
		return nil, d.explain("create a protection domain", err)
	}
	return &pd{device: d, raw: raw, regions: map[uint32]*mr{}, windows: map[uint32]*mw{}}, nil
}

func (p *pd) Close() error { return p.device.released("a protection domain", p.raw.Close()) }

type mr struct {
	pd  *pd
	raw *ibv.MR
	// To iWARP hardware the answer to a read is the peer's write. If the region allows none, sink is a second
	// one that does. A peer learns its key only by being read from.
	sink                *ibv.MR
	pinned              []byte
	size                int
	access              verbs.Access
	addr                uint64
	localKey, remoteKey uint32
	windows             int // that are bound to it; under pd.mu
}

// rights translates access, without what the adapter has no use for.
func (d *device) rights(access verbs.Access) (flags uint32) {
	for _, right := range []struct {
		access  verbs.Access
		flag    uint32
		present bool
	}{
		{verbs.LocalWrite, ibv.AccessLocalWrite, true},
		{verbs.RemoteRead, ibv.AccessRemoteRead, true},
		{verbs.RemoteWrite, ibv.AccessRemoteWrite, true},
		{verbs.RemoteAtomic, ibv.AccessRemoteAtomic, d.caps.Atomics},
		{verbs.BindWindows, ibv.AccessBind, d.caps.Windows},
	} {
		if access&right.access != 0 && right.present {
			flags |= right.flag
		}
	}
	return flags
}

func (p *pd) Register(buf []byte, _ *sys.SharedMemory, options verbs.MROptions) (driver.MR, error) {
	d := p.device
	m := &mr{pd: p, pinned: buf, size: len(buf), access: options.Access}
	flags := d.rights(options.Access)
	if len(buf) == 0 {
		m.pinned, flags = make([]byte, 1), 0 // An adapter takes no empty region.
	}
	own := sys.Address(m.pinned)
	addr := own
	if options.Addr != 0 || options.ZeroBased {
		addr = options.Addr
	}
	if m.addr = addr; len(buf) == 0 {
		addr = own
	}
	if page := uint64(os.Getpagesize()); addr%page != own%page {
		return nil, fmt.Errorf("%w: on an adapter, a region's address must equal its memory's modulo %d; "+
			"use Alloc, or let the device choose", verbs.ErrInvalid, page)
	}
	if uint64(len(buf)) > d.attr.MaxRegionSize {
		return nil, fmt.Errorf("%w: a region of %s has at most %d bytes; split it", verbs.ErrLimit, d.name, d.attr.MaxRegionSize)
	}
	var err error
	if m.raw, err = p.raw.Register(m.pinned, addr, flags); errors.Is(err, syscall.EFAULT) {
		return nil, fmt.Errorf("%w: the memory can't be pinned; it must be mapped, and writable for LocalWrite", verbs.ErrInvalid)
	} else if err != nil {
		return nil, d.explain(fmt.Sprintf("register %d bytes", len(buf)), err)
	}
	m.localKey, m.remoteKey = m.raw.LocalKey, m.raw.RemoteKey
	if d.iwarp && !d.siw && flags&(ibv.AccessLocalWrite|ibv.AccessRemoteWrite) == ibv.AccessLocalWrite {
		if m.sink, err = p.raw.Register(m.pinned, addr, ibv.AccessLocalWrite|ibv.AccessRemoteWrite); err != nil {
			return nil, errors.Join(d.explain(fmt.Sprintf("register %d bytes a second time", len(buf)), err), m.raw.Close())
		}
		m.localKey = m.sink.LocalKey
	}
	if flags&ibv.AccessBind != 0 {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.regions[m.localKey] = m
	}
	return m, nil
}

func (m *mr) Describe() (uint64, uint32, uint32) { return m.addr, m.localKey, m.remoteKey }

func (m *mr) Close() error {
	if m.access&verbs.BindWindows != 0 {
		m.pd.mu.Lock()
		defer m.pd.mu.Unlock()
		if m.windows > 0 {
			return verbs.ErrInUse
		}
	}
	err := m.raw.Close()
	if errors.Is(err, syscall.EBUSY) {
		return verbs.ErrInUse
	}
	if err = m.pd.device.released("a region", err); err != nil {
		return err
	}
	if m.access&verbs.BindWindows != 0 {
		delete(m.pd.regions, m.localKey)
	}
	if m.sink != nil {
		m.raw, m.sink = m.sink, nil // If this fails, the next call tries only it.
		return m.pd.device.released("a region", m.raw.Close())
	}
	return nil
}
