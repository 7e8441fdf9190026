package dat

import (
	"errors"

	"github.com/darter-rdma/darter/verbs"
)

// Privileges is a set of rights over memory, with DAT's values.
type Privileges uint8

const (
	// LocalRead lets sends and writes take from the region. No device can withhold it.
	LocalRead Privileges = 0x01
	// RemoteRead lets peers read.
	RemoteRead Privileges = 0x02
	// LocalWrite lets receives, reads and atomics store into the region.
	LocalWrite Privileges = 0x10
	// RemoteWrite lets peers write, and implies LocalWrite.
	RemoteWrite Privileges = 0x20
	// RemoteAtomic lets peers use atomics, and implies LocalWrite.
	RemoteAtomic Privileges = 0x40
	// AllPrivileges is all of them but RemoteAtomic, which is an extension.
	AllPrivileges = LocalRead | RemoteRead | LocalWrite | RemoteWrite
)

func (p Privileges) check(argument Subtype) error {
	if unknown := p &^ (AllPrivileges | RemoteAtomic); unknown != 0 {
		return failure(ErrInvalidParameter, argument, "the privileges %#x are unknown", uint8(unknown))
	}
	return nil
}

func (p Privileges) writable() bool { return p&(LocalWrite|RemoteWrite|RemoteAtomic) != 0 }

func (p Privileges) remoteAccess() (access verbs.Access) {
	if p&RemoteRead != 0 {
		access |= verbs.RemoteRead
	}
	if p&RemoteWrite != 0 {
		access |= verbs.RemoteWrite
	}
	if p&RemoteAtomic != 0 {
		access |= verbs.RemoteAtomic
	}
	return access
}

// A RemoteSegment is a range of a peer's memory: DAT's RMR triplet. It is a plain value, which the peer gets
// from [LMR.Remote] or [RMR.Bind] and passes on by any means. A local segment is a [verbs.Piece].
type RemoteSegment struct {
	// Addr is the first byte, by the addresses of the peer's region.
	Addr uint64
	// Len is the number of bytes.
	Len int
	// Key is DAT's RMR context.
	Key uint32
}

// LMROptions configures a local memory region. The zero value makes one that can only be sent or written from.
type LMROptions struct {
	// Privileges is the region's rights.
	Privileges Privileges
	// Addr is the address by which segments name the first byte. Zero lets the device choose. A device without
	// [verbs.Capabilities.ChosenAddresses] takes only the memory's own.
	Addr uint64
	// ZeroBased gives the first byte the address 0. Addr must then be zero.
	ZeroBased bool
}

// An LMR is a local memory region: bytes that transfers may use. The handle is safe for concurrent use; the
// program orders its own accesses to the bytes, by way of events. They need no synchronising call.
type LMR struct {
	object
	pz      *PZ
	mr      *verbs.MR
	options LMROptions
}

// LMRAttrs describes a local memory region. It is a plain value.
type LMRAttrs struct {
	// IA and PZ are its adapter and its zone.
	IA *IA
	PZ *PZ
	// LMROptions are those that it was made with, and the address that it got.
	LMROptions
}

// Register creates a region over buf, which must stay mapped until the caller closes the region.
func (pz *PZ) Register(buf []byte, options LMROptions) (*LMR, error) {
	return pz.newLMR(options, func(o verbs.MROptions) (*verbs.MR, error) { return pz.pd.Register(buf, o) })
}

// Alloc creates a region of size zeroed bytes, which it owns until the caller closes it. It is the
// fastest kind, as [verbs.PD.Alloc] says.
func (pz *PZ) Alloc(size int, options LMROptions) (*LMR, error) {
	return pz.newLMR(options, func(o verbs.MROptions) (*verbs.MR, error) { return pz.pd.Alloc(size, o) })
}

func (pz *PZ) newLMR(options LMROptions, obtain func(verbs.MROptions) (*verbs.MR, error)) (*LMR, error) {
	if err := live(pz, SubHandlePZ); err != nil {
		return nil, err
	}
	if err := options.Privileges.check(SubArg6); err != nil {
		return nil, err
	}
	pz.ia.life.RLock()
	defer pz.ia.life.RUnlock()
	ia, err := enter(pz, SubHandlePZ)
	if err != nil {
		return nil, err
	}
	// Pinning can take seconds, so the lock is given up meanwhile.
	pz.users++
	ia.mu.Unlock()
	mr, err := obtain(options.forDevice(ia.attrs.Capabilities))
	if err == nil && options.Addr != 0 && mr.Addr() != options.Addr {
		err = errors.Join(verbs.ErrUnsupported, errors.New("this device names memory only by its own address"), mr.Close())
	}
	ia.mu.Lock()
	defer ia.mu.Unlock()
	pz.users--
	if err != nil {
		return nil, translate(err, SubResourceMemoryRegion, SubArg3)
	}
	options.Addr = mr.Addr()
	lmr := &LMR{pz: pz, mr: mr, options: options}
	ia.admit(lmr, kindLMR, &pz.object)
	pz.mu.Lock()
	defer pz.mu.Unlock()
	pz.lmrs[mr.Remote(0).Key] = lmr
	return lmr, nil
}

func (o LMROptions) forDevice(caps verbs.Capabilities) verbs.MROptions {
	options := verbs.MROptions{Access: o.Privileges.remoteAccess(), ZeroBased: o.ZeroBased}
	if o.Privileges.writable() {
		options.Access |= verbs.LocalWrite
	}
	if caps.Windows {
		options.Access |= verbs.BindWindows
	}
	if caps.ChosenAddresses {
		options.Addr = o.Addr
	}
	return options
}

// Bytes returns the region's memory. If that came from [PZ.Alloc], touching it after Close crashes the program.
func (lmr *LMR) Bytes() []byte { return lmr.mr.Bytes() }

// Slice returns the local segment of n bytes at offset. Its key is DAT's LMR context.
func (lmr *LMR) Slice(offset, n int) verbs.Piece { return lmr.mr.Slice(offset, n) }

// Remote returns what a peer needs to reach n bytes at offset. Its key opens the whole region; an [RMR] opens less.
func (lmr *LMR) Remote(offset, n int) RemoteSegment {
	remote := lmr.mr.Remote(offset)
	return RemoteSegment{Addr: remote.Addr, Len: n, Key: remote.Key}
}

// Query describes the region.
func (lmr *LMR) Query() (LMRAttrs, error) {
	if err := live(lmr, SubHandleLMR); err != nil {
		return LMRAttrs{}, err
	}
	return LMRAttrs{IA: lmr.ia, PZ: lmr.pz, LMROptions: lmr.options}, nil
}

// Close revokes the region's keys; transfers that still name it fail. It returns [ErrInvalidState], and the region stays open,
// while an [RMR] is bound to it, another region lies in its allocation, or a frozen peer is in the middle of writing to it.
func (lmr *LMR) Close() error { return closeMember(lmr, SubHandleLMR, nil) }

func (lmr *LMR) destroy() error {
	if err := lmr.mr.Close(); err != nil {
		lmr.open.Store(true)
		return &Error{Code: ErrInvalidState, Subtype: SubLMRInUse, Reason: err.Error(), Err: err}
	}
	pz, key := lmr.pz, lmr.mr.Remote(0).Key
	pz.mu.Lock()
	if pz.lmrs[key] == lmr {
		delete(pz.lmrs, key)
	}
	pz.mu.Unlock()
	lmr.ia.forget(lmr, &pz.object)
	return nil
}
