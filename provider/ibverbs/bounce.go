package ibverbs

import (
	"github.com/darter-rdma/darter/internal/ibv"
	"github.com/darter-rdma/darter/internal/sys"
)

// A bounce has registered room for the inline data of each entry in a send queue's ledger, for an adapter
// that takes less of it than a queue pair was promised, or none.
type bounce struct {
	device *device
	raw    *ibv.MR
	bytes  []byte
	each   int
}

func (p *pd) newBounce(places, each int) (_ *bounce, err error) {
	b := &bounce{device: p.device, bytes: make([]byte, places*each), each: each}
	if b.raw, err = p.raw.Register(b.bytes, sys.Address(b.bytes), ibv.AccessLocalWrite); err != nil {
		return nil, p.device.explain("register room for inline data", err)
	}
	return b, nil
}

// keep copies data to a place, and returns its piece.
func (b *bounce) keep(place int, data []byte) ibv.SGE {
	room := b.bytes[place*b.each:][:b.each]
	return ibv.SGE{Addr: sys.Address(room), Len: uint32(copy(room, data)), Key: b.raw.LocalKey}
}

// close does nothing for nil.
func (b *bounce) close() error {
	if b == nil {
		return nil
	}
	return b.device.released("a region", b.raw.Close())
}
