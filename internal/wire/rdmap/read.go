package rdmap

import "encoding/binary"

// ReadSize is the encoded size of a [Read].
const ReadSize = 28

// Read is the payload of an RDMA Read Request. The sink is the requester's
// memory and the source is the responder's.
type Read struct {
	SinkSTag     uint32
	SinkOffset   uint64
	Size         uint32
	SourceSTag   uint32
	SourceOffset uint64
}

// Parse decodes b. It returns [ErrLength] unless b is [ReadSize] bytes long.
func (r *Read) Parse(b []byte) error {
	if len(b) != ReadSize {
		return ErrLength
	}
	r.SinkSTag = binary.BigEndian.Uint32(b[0:4])
	r.SinkOffset = binary.BigEndian.Uint64(b[4:12])
	r.Size = binary.BigEndian.Uint32(b[12:16])
	r.SourceSTag = binary.BigEndian.Uint32(b[16:20])
	r.SourceOffset = binary.BigEndian.Uint64(b[20:28])
	return nil
}

// Put encodes r in the first [ReadSize] bytes of b.
func (r *Read) Put(b []byte) {
	_ = b[ReadSize-1]
	binary.BigEndian.PutUint32(b[0:4], r.SinkSTag)
	binary.BigEndian.PutUint64(b[4:12], r.SinkOffset)
	binary.BigEndian.PutUint32(b[12:16], r.Size)
	binary.BigEndian.PutUint32(b[16:20], r.SourceSTag)
	binary.BigEndian.PutUint64(b[20:28], r.SourceOffset)
}

// After returns what is left of r once n bytes have been answered, which is how a Terminate quotes it.
func (r *Read) After(n uint32) Read {
	return Read{r.SinkSTag, r.SinkOffset + uint64(n), r.Size - n, r.SourceSTag, r.SourceOffset + uint64(n)}
}
