package verbs

import (
	"errors"
	"fmt"
	"math"
	"syscall"

	"github.com/darter-rdma/darter/internal/sys"
)

// Access is a set of rights over memory. This end may always read its own.
type Access uint8

const (
	// LocalWrite lets receives, reads and atomics store into the region.
	LocalWrite Access = 1 << iota
	// RemoteRead lets peers read.
	RemoteRead
	// RemoteWrite lets peers write. A region also needs LocalWrite for it.
	RemoteWrite
	// RemoteAtomic lets peers use atomics. A region also needs LocalWrite for it.
	RemoteAtomic
	// BindWindows lets windows be bound to the region.
	BindWindows

	remoteAccess = RemoteRead | RemoteWrite | RemoteAtomic
	allAccess    = LocalWrite | remoteAccess | BindWindows
)

// MROptions configures a memory region. The zero value makes one that can only
// be sent or written from.
type MROptions struct {
	// Access is the region's rights.
	Access Access
	// Addr is the address by which peers and pieces name the first byte. Zero
	// lets the device choose. For atomics, it must equal the memory's own
	// address modulo 8.
	Addr uint64
	// ZeroBased gives the first byte the address 0. Addr must then be zero.
	ZeroBased bool
}

func (o MROptions) check(size int) error {
	switch {
	case o.Access&^allAccess != 0:
		return fmt.Errorf("%w: unknown access rights %#x", ErrInvalid, o.Access&^allAccess)
	case o.Access&(RemoteWrite|RemoteAtomic) != 0 && o.Access&LocalWrite == 0:
		return fmt.Errorf("%w: RemoteWrite and RemoteAtomic need LocalWrite too", ErrInvalid)
	case o.ZeroBased && o.Addr != 0:
		return fmt.Errorf("%w: set Addr or ZeroBased, not both", ErrInvalid)
	case uint64(size) > math.MaxUint64-o.Addr:
		return fmt.Errorf("%w: %d bytes at address %#x wrap around", ErrInvalid, size, o.Addr)
	}
	return nil
}

// An MR is a memory region: bytes that the device may use, with their rights and
// keys. The handle is safe for concurrent use; the program orders its own
// accesses to the bytes, by way of completions.
type MR struct {
	object
	driver    driverMR
	pd        *PD
	bytes     []byte
	addr      uint64
	localKey  uint32
	remoteKey uint32
	backing   *allocation // what bytes lies in, if it came from Alloc
}

// Alloc creates a region of size zeroed bytes, page-aligned and outside Go's
// heap. It is the fastest kind: a peer on the same host reaches it with plain
// loads and stores. The region owns the memory and, on Linux, one descriptor,
// until the caller closes it.
func (pd *PD) Alloc(size int, options MROptions) (*MR, error) {
	if size <= 0 {
		return nil, fmt.Errorf("new memory region: %w: the size is %d, but must be positive", ErrInvalid, size)
	}
	mr := new(MR)
	return pd.newMR(mr, size, options, func() ([]byte, error) {
		memory, err := sys.NewSharedMemory("darter-region", size)
		if sys.IsErrno(err, syscall.ENOMEM) || sys.IsErrno(err, syscall.EFBIG) {
			return nil, fmt.Errorf("%w: %w", ErrLimit, err)
		}
		if err != nil {
			return nil, err
		}
		mr.backing = allocations.add(memory, mr)
		return memory.Bytes(), nil
	})
}

// Register creates a region over buf, which must stay mapped until the caller
// closes the region. Any slice will do. One that lies inside memory from
// [PD.Alloc], on any device, is as fast as that memory, and holds it open.
func (pd *PD) Register(buf []byte, options MROptions) (*MR, error) {
	mr := new(MR)
	return pd.newMR(mr, len(buf), options, func() ([]byte, error) {
		mr.backing = allocations.hold(buf, mr)
		return buf, nil
	})
}

func (pd *PD) newMR(mr *MR, size int, options MROptions, obtain func() ([]byte, error)) (*MR, error) {
	err := pd.device.create(&mr.object, kindMR, pd.device.limits.Regions, func() error {
		if err := options.check(size); err != nil {
			return err
		}
		if (options.Addr != 0 || options.ZeroBased) && !pd.device.caps.ChosenAddresses {
			return pd.device.lacks("choice of a region's address")
		}
		buf, err := obtain()
		if err != nil {
			return err
		}
		mr.pd, mr.bytes = pd, buf[:size:size]
		if mr.driver, err = pd.driver.Register(mr.bytes, mr.backing.sharedMemory(), options); err != nil {
			return errors.Join(err, allocations.release(mr))
		}
		mr.addr, mr.localKey, mr.remoteKey = mr.driver.Describe()
		return nil
	}, &pd.object)
	if err != nil {
		return nil, err
	}
	return mr, nil
}

// inherit is driver.Inherit.
func (mr *MR) inherit(key uint32) {
	if heir, ok := mr.driver.(interface{ Inherit(key uint32) }); ok {
		heir.Inherit(key)
		_, mr.localKey, mr.remoteKey = mr.driver.Describe()
	}
}

// Bytes returns the region's memory. If that came from [PD.Alloc], touching it
// after Close crashes the program.
func (mr *MR) Bytes() []byte { return mr.bytes }

// Addr returns the address by which peers and pieces name the first byte.
func (mr *MR) Addr() uint64 { return mr.addr }

// Slice returns the piece of n bytes at offset, for use in requests.
func (mr *MR) Slice(offset, n int) Piece {
	return Piece{Addr: mr.addr + uint64(offset), Len: n, Key: mr.localKey}
}

// Remote returns what a peer needs to reach the byte at offset. Its key opens
// the whole region; a window opens less.
func (mr *MR) Remote(offset int) Remote {
	return Remote{Addr: mr.addr + uint64(offset), Key: mr.remoteKey}
}

// Close revokes the region's keys, and frees memory that came from [PD.Alloc].
// Once it returns nil, no transfer changes the bytes or succeeds in reading
// them; requests that still name the region fail. Only on a device that has
// [Capabilities.Pinning] and lacks [Capabilities.Acknowledged] may a peer's read
// that is under way yet succeed, with newer bytes.
//
// It fails with [ErrInUse] while a window is bound to the region, or another
// region lies in its allocation. It fails with [ErrTimeout] if a peer is frozen
// in the middle of writing to a part of an allocation: the keys are revoked, but
// the bytes aren't safe to reuse until a later Close succeeds.
func (mr *MR) Close() error {
	return mr.close(func() error {
		if holders := allocations.holders(mr); len(holders) > 0 {
			return inUseBy(holders)
		}
		err := mr.driver.Close()
		switch {
		case errors.Is(err, ErrInUse):
			if windows := mr.windows(); len(windows) > 0 {
				return inUseBy(windows)
			}
			return err
		case errors.Is(err, ErrTimeout) && mr.backing != nil && mr.backing.owner == mr:
			// The frozen peer will write into pages that only it still maps.
		case err != nil:
			return err
		}
		return allocations.release(mr)
	})
}
