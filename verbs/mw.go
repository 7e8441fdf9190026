package verbs

import (
	"fmt"
	"sync/atomic"
)

// MWOptions configures a memory window.
type MWOptions struct {
	// DomainWide makes what the specification calls a type 1 window. It works
	// through every queue pair of its domain, and can be bound again at any
	// time, to zero bytes to unbind it, but not invalidated.
	//
	// The default is type 2: the window works only through the queue pair that
	// bound it, and either end must invalidate it before it is bound again.
	DomainWide bool
}

// An MW is a memory window: a key that [OpBind] attaches to part of a region,
// with rights of its own, and that can be revoked without touching the region.
// Peers use the region's addresses with the window's key. It is safe for
// concurrent use.
type MW struct {
	object
	driver driverMW
	pd     *PD
	first  uint32
	binds  atomic.Uint32
}

// keyTag is the part of a window's key that changes from bind to bind.
const keyTag = 0xff

// NewMW creates an unbound window, which the caller must close.
func (pd *PD) NewMW(options MWOptions) (*MW, error) {
	d, mw := pd.device, &MW{pd: pd}
	if !d.caps.Windows {
		return nil, d.lacks("memory windows")
	}
	err := d.create(&mw.object, kindMW, d.limits.Windows, func() (err error) {
		if mw.driver, err = pd.driver.NewMW(options); err == nil {
			mw.first = mw.driver.Key()
		}
		return err
	}, &pd.object)
	if err != nil {
		return nil, err
	}
	d.graph.Lock()
	defer d.graph.Unlock()
	pd.windows[mw] = struct{}{}
	return mw, nil
}

// NextKey returns the key for the window's next [OpBind]. Only the low 8 bits
// change, so a key comes round again after 256 calls.
func (mw *MW) NextKey() uint32 {
	return mw.first&^keyTag | (mw.first+mw.binds.Add(1))&keyTag
}

// Close unbinds the window and releases it.
func (mw *MW) Close() error {
	if err := mw.close(mw.driver.Close); err != nil {
		return err
	}
	mw.device.graph.Lock()
	defer mw.device.graph.Unlock()
	delete(mw.pd.windows, mw)
	return nil
}

// checkBind validates an OpBind on a queue pair of pd.
func (r *SendRequest) checkBind(pd *PD) error {
	switch mw := r.Window; {
	case mw == nil || mw.pd != pd:
		return fmt.Errorf("%w: a bind needs a Window of the queue pair's domain", ErrInvalid)
	case len(r.Local) != 1 || r.Local[0].Len < 0:
		return fmt.Errorf("%w: a bind needs one piece in Local", ErrInvalid)
	case r.Access&^remoteAccess != 0:
		return fmt.Errorf("%w: a window has only remote rights", ErrInvalid)
	case r.Key&^keyTag != mw.first&^keyTag:
		return fmt.Errorf("%w: key %#x isn't this window's; get one from NextKey", ErrInvalid, r.Key)
	}
	return r.Window.checkOpen()
}

// windows returns the windows that are bound to mr.
func (mr *MR) windows() []*object {
	mr.device.graph.Lock()
	defer mr.device.graph.Unlock()
	var bound []*object
	for mw := range mr.pd.windows {
		if mw.driver.BoundTo() == mr.localKey {
			bound = append(bound, &mw.object)
		}
	}
	return bound
}
