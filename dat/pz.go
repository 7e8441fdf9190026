package dat

import (
	"sync"

	"github.com/darter-rdma/darter/verbs"
)

// A PZ is a protection zone: its endpoints, and their peers, can reach its memory regions and no others.
// It is safe for concurrent use.
type PZ struct {
	object
	pd *verbs.PD

	mu   sync.Mutex // taken last; also guards the bindings of the zone's remote regions
	lmrs map[uint32]*LMR
	rmrs map[uint32]*RMR // those that are bound
}

// PZAttrs describes a protection zone. It is a plain value.
type PZAttrs struct {
	// IA is its adapter.
	IA *IA
}

// NewPZ creates a protection zone, which the caller must close.
func (ia *IA) NewPZ() (*PZ, error) {
	if _, err := enter(ia, SubHandleIA); err != nil {
		return nil, err
	}
	defer ia.mu.Unlock()
	pd, err := ia.device.NewPD()
	if err != nil {
		return nil, translate(err, SubResourceProtectionDomain, SubArg1)
	}
	pz := &PZ{pd: pd, lmrs: map[uint32]*LMR{}, rmrs: map[uint32]*RMR{}}
	ia.admit(pz, kindPZ)
	return pz, nil
}

// Query describes the zone.
func (pz *PZ) Query() (PZAttrs, error) {
	if err := live(pz, SubHandlePZ); err != nil {
		return PZAttrs{}, err
	}
	return PZAttrs{IA: pz.ia}, nil
}

// Close releases the zone. It fails with [ErrInvalidState] while anything in it is open.
func (pz *PZ) Close() error {
	return closeMember(pz, SubHandlePZ, func() error { return pz.unused(SubPZInUse, "regions, endpoints or queues") })
}

func (pz *PZ) destroy() error {
	defer pz.ia.forget(pz)
	return translate(pz.pd.Close(), NoSubtype, NoSubtype)
}

// localPiece returns the zone's own memory that a peer would reach as target.
func (pz *PZ) localPiece(target RemoteSegment) (verbs.Piece, error) {
	pz.mu.Lock()
	defer pz.mu.Unlock()
	var whole verbs.Piece
	var privileges Privileges
	if rmr := pz.rmrs[target.Key]; rmr != nil {
		whole, privileges = rmr.binding.Local, rmr.binding.Privileges
	} else if lmr := pz.lmrs[target.Key]; lmr != nil {
		whole, privileges = lmr.Slice(0, len(lmr.Bytes())), lmr.options.Privileges
	} else {
		return whole, failure(ErrProtectionViolation, SubProtectionRDMARead, "no region of the endpoint's zone has the key %#x", target.Key)
	}
	piece := verbs.Piece{Addr: target.Addr, Len: target.Len, Key: whole.Key}
	switch {
	case privileges&RemoteWrite == 0:
		return piece, failure(ErrPrivilegesViolation, SubPrivilegesRDMARead, "the destination lacks the privilege RemoteWrite")
	case !contains(whole, piece):
		return piece, failure(ErrInvalidParameter, SubArg2, "%d bytes at %#x aren't all inside the region with that key", piece.Len, piece.Addr)
	}
	return piece, nil
}

func contains(whole, part verbs.Piece) bool {
	return part.Len >= 0 && part.Len <= whole.Len && part.Addr >= whole.Addr && part.Addr-whole.Addr <= uint64(whole.Len-part.Len)
}
