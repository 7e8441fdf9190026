package rdmap

import "encoding/binary"

// The encoded sizes of an [Atomic] and an [AtomicResult].
const (
	AtomicSize       = 52
	AtomicResultSize = 12
)

// AtomicOp is the operation that an Atomic Request asks for.
type AtomicOp uint8

// The atomic operations, with their values on the wire.
const (
	FetchAdd    AtomicOp = 0
	CompareSwap AtomicOp = 2
)

const atomicOpMask = 0x0F

// Atomic is the payload of an Atomic Request.
//
// The masks go on the wire as they are given. RFC 7306 wants these for the
// plain 64-bit operations:
//
//	             DataMask  Compare   CompareMask
//	FetchAdd     0         0         all ones
//	CompareSwap  all ones  expected  all ones
type Atomic struct {
	Op     AtomicOp
	ID     uint32 // chosen by the requester and echoed in the result
	STag   uint32
	Offset uint64

	// Data is the value to add or to swap in.
	Data uint64
	// DataMask marks, for FetchAdd, the top bit of each field that is added on
	// its own, and for CompareSwap the bits to replace.
	DataMask uint64

	Compare     uint64 // ignored by FetchAdd
	CompareMask uint64 // the bits to compare; ignored by FetchAdd
}

// Parse decodes b. It returns [ErrLength] unless b is [AtomicSize] bytes long,
// and [ErrOpcode] if the operation is unknown.
func (a *Atomic) Parse(b []byte) error {
	if len(b) != AtomicSize {
		return ErrLength
	}
	op := AtomicOp(b[3] & atomicOpMask)
	if op != FetchAdd && op != CompareSwap {
		return ErrOpcode
	}
	a.Op = op
	a.ID = binary.BigEndian.Uint32(b[4:8])
	a.STag = binary.BigEndian.Uint32(b[8:12])
	a.Offset = binary.BigEndian.Uint64(b[12:20])
	a.Data = binary.BigEndian.Uint64(b[20:28])
	a.DataMask = binary.BigEndian.Uint64(b[28:36])
	a.Compare = binary.BigEndian.Uint64(b[36:44])
	a.CompareMask = binary.BigEndian.Uint64(b[44:52])
	return nil
}

// Put encodes a in the first [AtomicSize] bytes of b.
func (a *Atomic) Put(b []byte) {
	_ = b[AtomicSize-1]
	binary.BigEndian.PutUint32(b[0:4], uint32(a.Op))
	binary.BigEndian.PutUint32(b[4:8], a.ID)
	binary.BigEndian.PutUint32(b[8:12], a.STag)
	binary.BigEndian.PutUint64(b[12:20], a.Offset)
	binary.BigEndian.PutUint64(b[20:28], a.Data)
	binary.BigEndian.PutUint64(b[28:36], a.DataMask)
	binary.BigEndian.PutUint64(b[36:44], a.Compare)
	binary.BigEndian.PutUint64(b[44:52], a.CompareMask)
}

// Apply returns what the operation leaves in a word that held old. The caller
// makes the update atomic.
func (a *Atomic) Apply(old uint64) uint64 {
	if a.Op == FetchAdd {
		// With the top bit of each field cleared, no carry can leave a field.
		// The top bits are then added without carry.
		sum := old&^a.DataMask + a.Data&^a.DataMask
		return sum ^ (old^a.Data)&a.DataMask
	}
	if (old^a.Compare)&a.CompareMask != 0 {
		return old
	}
	return old&^a.DataMask | a.Data&a.DataMask
}

// AtomicResult is the payload of an Atomic Response.
type AtomicResult struct {
	ID       uint32 // that of the request
	Original uint64 // the word before the operation
}

// Parse decodes b. It returns [ErrLength] unless b is [AtomicResultSize] bytes long.
func (r *AtomicResult) Parse(b []byte) error {
	if len(b) != AtomicResultSize {
		return ErrLength
	}
	r.ID = binary.BigEndian.Uint32(b[0:4])
	r.Original = binary.BigEndian.Uint64(b[4:12])
	return nil
}

// Put encodes r in the first [AtomicResultSize] bytes of b.
func (r *AtomicResult) Put(b []byte) {
	_ = b[AtomicResultSize-1]
	binary.BigEndian.PutUint32(b[0:4], r.ID)
	binary.BigEndian.PutUint64(b[4:12], r.Original)
}
