package ibverbs

import (
	"cmp"
	"errors"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/ibv"
	"github.com/darter-rdma/darter/verbs"
)

// keyTag is the part of a window's key that changes from bind to bind.
const keyTag = 0xff

// An mw tracks its binding, which an adapter doesn't tell. It counts as bound from the post on.
type mw struct {
	pd         *pd
	first      uint32
	domainWide bool

	// These are under pd.mu.
	raw         *ibv.MW // nil once it has gone with its queue pair
	now, before binding
}

type binding struct {
	region *mr // nil if there is none
	key    uint32
	binder *qp
}

func (p *pd) NewMW(options verbs.MWOptions) (driver.MW, error) {
	var windowType uint32 = ibv.WindowType2
	if options.DomainWide {
		windowType = ibv.WindowType1
	}
	raw, err := p.raw.NewMW(windowType)
	if err != nil {
		return nil, p.device.explain("create a window", err)
	}
	w := &mw{pd: p, raw: raw, first: raw.Key, domainWide: options.DomainWide, now: binding{key: raw.Key}}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.windows[w.first&^keyTag] = w
	return w, nil
}

func (w *mw) Key() uint32 { return w.first }

func (w *mw) BoundTo() uint32 {
	w.pd.mu.Lock()
	defer w.pd.mu.Unlock()
	if w.now.region == nil {
		return 0
	}
	return w.now.region.localKey
}

func (w *mw) Close() error {
	w.pd.mu.Lock()
	defer w.pd.mu.Unlock()
	return w.free()
}

func (w *mw) free() error {
	if w.raw == nil {
		return nil
	}
	if err := w.pd.device.released("a window", w.raw.Close()); err != nil {
		return err
	}
	w.become(binding{})
	w.raw = nil
	delete(w.pd.windows, w.first&^keyTag)
	return nil
}

// freeWindowsOf is for adapters that destroy no queue pair while a window is bound through it. The
// windows can't be bound again.
func (p *pd) freeWindowsOf(q *qp) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.windows {
		if !w.domainWide && (w.now.binder == q || w.before.binder == q && w.now.region == nil) {
			err = errors.Join(err, w.free())
		}
	}
	return err
}

func (w *mw) become(b binding) {
	if w.now.region != nil {
		w.now.region.windows--
	}
	if b.region != nil {
		b.region.windows++
	}
	w.before, w.now = w.now, b
}

// describeBind completes wr, unless the bind is sure to fail: adapters differ in what they check. The
// caller holds p.mu until it has posted wr, which points to both objects.
func (p *pd) describeBind(q *qp, r *verbs.SendRequest, wr *ibv.SendWR) bool {
	piece := r.Local[0]
	w, region := p.windows[r.Key&^keyTag], p.regions[piece.Key]
	if w == nil {
		return false
	}
	next := binding{region, r.Key, q}
	if piece.Len == 0 && w.domainWide {
		next.region, region = nil, cmp.Or(region, w.now.region) // Libraries want a region even to unbind.
	} else if region != nil && (!w.domainWide && w.now.region != nil || !region.covers(piece, r.Access)) {
		return false
	}
	if region == nil {
		return false
	}
	w.raw.Key = w.now.key
	wr.Window, wr.WindowKey, wr.Region = w.raw, r.Key, region.raw
	wr.WindowAddr, wr.WindowLen, wr.WindowAccess = piece.Addr, uint64(piece.Len), p.device.rights(r.Access)
	w.become(next)
	return true
}

// covers reports whether a window with access may be opened on piece.
func (m *mr) covers(piece verbs.Piece, access verbs.Access) bool {
	offset := piece.Addr - m.addr
	return offset <= uint64(m.size) && uint64(piece.Len) <= uint64(m.size)-offset &&
		(access&(verbs.RemoteWrite|verbs.RemoteAtomic) == 0 || m.access&verbs.LocalWrite != 0)
}

// invalidated notes the end of the binding with key, and reports whether there was one that could end so.
func (p *pd) invalidated(key uint32) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	w := p.windows[key&^keyTag]
	if w == nil || w.domainWide || w.now.key != key || w.now.region == nil {
		return false
	}
	w.become(binding{key: key})
	return true
}

// bindFailed takes back the binding with key.
func (p *pd) bindFailed(key uint32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w := p.windows[key&^keyTag]; w != nil && w.now.key == key {
		earlier := w.before
		if earlier.region != nil && p.regions[earlier.region.localKey] != earlier.region {
			earlier.region = nil
		}
		w.become(earlier)
	}
}
