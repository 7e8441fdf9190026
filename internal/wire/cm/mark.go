package cm

import (
	"encoding/binary"

	"github.com/darter-rdma/darter/internal/wire/ib"
)

// A Mark is how Darter ends know each other: a magic of three bytes, a version, three bytes that tell
// one device from another, and the length of the program's private data. To other stacks it is a locally
// administered EUI-64, or a number like any other. It stands in:
//
//   - the GUID of REQ and REP, and the transaction ID of SIDR_REQ, always;
//   - the Info of REJ and SIDR_REP, and the private data of DREQ and DREP, only to a Darter end.
type Mark uint64

// MarkSize is the size of a Mark.
const MarkSize = 8

// markPrefix is the magic and the version. Ends of different versions treat each other as strangers.
// A GUID made from a MAC address has 0xff in place of the version.
const markPrefix = 0xda27e2_01

// NewMark returns the mark of a device, which the low 24 bits of its argument name.
func NewMark(device uint32) Mark { return markPrefix<<32 | Mark(device<<8) }

// MarkIn returns the mark at the start of b, which needn't be Valid.
func MarkIn(b []byte) Mark {
	if len(b) < MarkSize {
		return 0
	}
	return Mark(binary.BigEndian.Uint64(b))
}

// Valid reports whether a Darter end of this version wrote the mark.
func (m Mark) Valid() bool { return m>>32 == markPrefix }

// With returns the mark for n bytes of private data.
func (m Mark) With(n int) Mark { return m&^0xff | Mark(uint8(n)) }

// Trim returns private data without its padding, or whole if the mark isn't Valid.
func (m Mark) Trim(private []byte) []byte {
	if !m.Valid() {
		return private
	}
	return private[:min(int(uint8(m)), len(private))]
}

// Append appends the mark to b.
func (m Mark) Append(b []byte) []byte { return binary.BigEndian.AppendUint64(b, uint64(m)) }

// A Parting is the private data of a DREQ or a DREP between Darter ends.
type Parting struct {
	// Expected is the PSN that the sender's responder expects next, if it is Known. It stands in for
	// a last ACK that was lost.
	Expected uint32
	Known    bool
	// Refusal, if set, is the NAK with which the sender has ended the connection, and stands in for that.
	// Expected is then its PSN.
	Refusal ib.Syndrome
}

// Append appends the mark and the parting to b.
func (p Parting) Append(b []byte, m Mark) []byte {
	return append(binary.BigEndian.AppendUint32(m.Append(b), uint32(bit(p.Known))<<24|p.Expected&ib.NumberMask), byte(p.Refusal))
}

// PartingIn returns the parting in private data, which is zero if there is none.
func PartingIn(private []byte) Parting {
	if len(private) < MarkSize+5 || !MarkIn(private).Valid() || private[MarkSize]&1 == 0 {
		return Parting{}
	}
	return Parting{binary.BigEndian.Uint32(private[MarkSize:]) & ib.NumberMask, true, ib.Syndrome(private[MarkSize+4])}
}
