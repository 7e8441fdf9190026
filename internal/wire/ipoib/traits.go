package ipoib

import "bytes"

// MaxQueues is the most queue pairs that an interface receives on.
const MaxQueues = 32

// Traits are what Darter tells its neighbours beyond the standard. They follow a [Message] in its frame, where
// other stacks take them for padding. The zero value stands for a neighbour that tells none.
//
//	"DRTR"  version (1)  count (1)  MTU (2)  count times a QPN (4)
//
// A reader ignores all of a version that it doesn't know, and whatever follows the last QPN.
type Traits struct {
	// MTU is the size of the longest IP packet that the interface takes.
	MTU uint16
	// The first Queues of QPNs all receive for it.
	Queues uint8
	QPNs   [MaxQueues]uint32
}

const (
	traitsMagic  = "DRTR\x01"
	traitsHeader = len(traitsMagic) + 3
	// minMTU is what the smallest datagram of InfiniBand leaves.
	minMTU = 256 - HeaderSize
)

func (t *Traits) append(b []byte) []byte {
	if t.Queues == 0 {
		return b
	}
	b = be.AppendUint16(append(append(b, traitsMagic...), t.Queues), t.MTU)
	for _, qpn := range t.QPNs[:t.Queues] {
		b = be.AppendUint32(b, qpn)
	}
	return b
}

// parse fills in traits that are zero.
func (t *Traits) parse(b []byte) error {
	b, found := bytes.CutPrefix(b, []byte(traitsMagic))
	if !found {
		return nil
	}
	if len(b) < 3 {
		return ErrMalformed
	}
	t.Queues, t.MTU, b = b[0], be.Uint16(b[1:]), b[3:]
	if t.Queues == 0 || t.Queues > MaxQueues || len(b) < 4*int(t.Queues) || t.MTU < minMTU {
		return ErrMalformed
	}
	for i := range int(t.Queues) {
		if t.QPNs[i] = be.Uint32(b[4*i:]); !unicast(t.QPNs[i]) {
			return ErrMalformed
		}
	}
	return nil
}
