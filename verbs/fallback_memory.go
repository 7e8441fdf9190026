package verbs

import (
	"errors"
	"math"
	"sync"

	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/sys"
)

// A fallbackPD knows its regions, since packing needs the bytes behind a piece.
type fallbackPD struct {
	driverPD
	device *fallbackDevice

	mu      sync.RWMutex // held for reading while a region's bytes are in use
	regions map[uint32]*fallbackMR
}

func (d *fallbackDevice) NewPD() (driverPD, error) {
	pd, err := d.driverDevice.NewPD()
	if err != nil {
		return nil, err
	}
	return &fallbackPD{driverPD: pd, device: d, regions: make(map[uint32]*fallbackMR)}, nil
}

type fallbackMR struct {
	driverMR
	pd     *fallbackPD
	bytes  []byte
	addr   uint64
	key    uint32
	access Access
}

func (pd *fallbackPD) Register(buf []byte, backing *sys.SharedMemory, options MROptions) (driverMR, error) {
	inner, err := pd.driverPD.Register(buf, backing, options)
	if err != nil {
		return nil, err
	}
	mr := &fallbackMR{driverMR: inner, pd: pd, bytes: buf, access: options.Access}
	mr.addr, mr.key, _ = inner.Describe()
	pd.mu.Lock()
	defer pd.mu.Unlock()
	pd.regions[mr.key] = mr
	return mr, nil
}

func (mr *fallbackMR) Close() error {
	err := mr.driverMR.Close()
	if err != nil && !errors.Is(err, ErrTimeout) {
		return err
	}
	mr.pd.mu.Lock()
	defer mr.pd.mu.Unlock()
	if mr.pd.regions[mr.key] == mr { // the key may have been given out again
		delete(mr.pd.regions, mr.key)
	}
	return err
}

// resolve returns the bytes of a piece, if its region has them and the rights in need. The
// caller holds the lock.
func (pd *fallbackPD) resolve(piece Piece, need Access) (_ []byte, ok bool) {
	mr := pd.regions[piece.Key]
	if mr == nil || mr.access&need != need {
		return nil, piece.Len == 0
	}
	offset, size := piece.Addr-mr.addr, uint64(len(mr.bytes))
	if offset > size || uint64(piece.Len) > size-offset {
		return nil, piece.Len == 0
	}
	return mr.bytes[offset:][:piece.Len], true
}

// covers checks pieces whole. The device would see only the runs, and one at a time.
func (pd *fallbackPD) covers(pieces []Piece, need Access) bool {
	pd.mu.RLock()
	defer pd.mu.RUnlock()
	for _, piece := range pieces {
		if _, ok := pd.resolve(piece, need); !ok {
			return false
		}
	}
	return true
}

// borrow lends use the bytes that l selects of a piece, and reports whether the piece was valid.
func (pd *fallbackPD) borrow(piece Piece, l *layout.Layout, need Access, use func(layout.Area)) bool {
	pd.mu.RLock()
	defer pd.mu.RUnlock()
	b, ok := pd.resolve(piece, need)
	if ok {
		use(layout.Area{Bytes: b, Layout: l})
	}
	return ok
}

// nowhere returns a piece that no region covers. It stands in for a faulty one, so that the
// device fails the request in its turn and in its own way.
func nowhere(n int) []Piece { return []Piece{{Addr: math.MaxUint64, Len: max(n, 1)}} }

// A packBuffer holds a packed message. It is registered with the driver only, so it holds
// no handle open.
type packBuffer struct {
	bytes  []byte
	local  []Piece
	region driverMR // nil once it is released
}

func (pd *fallbackPD) newPackBuffer(size int) (packBuffer, error) {
	b := make([]byte, size)
	region, err := pd.driverPD.Register(b, nil, MROptions{Access: LocalWrite})
	if err != nil {
		return packBuffer{}, err
	}
	addr, key, _ := region.Describe()
	return packBuffer{b, []Piece{{Addr: addr, Len: size, Key: key}}, region}, nil
}

// release takes a buffer from the device, and leaves it its bytes.
func (pd *fallbackPD) release(b *packBuffer) {
	if b.region == nil {
		return
	}
	if err := b.region.Close(); err != nil {
		pd.device.log.Warn("the buffer of a packed message is still registered", "error", err)
	}
	b.region = nil
}
