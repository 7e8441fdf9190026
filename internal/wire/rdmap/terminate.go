package rdmap

import (
	"encoding/binary"
	"errors"

	"github.com/darter-rdma/darter/internal/wire/ddp"
)

// MaxTerminationSize is the largest encoded size of a [Termination].
const MaxTerminationSize = terminateControlSize + segmentLengthSize + ddp.UntaggedSize + ReadSize

const (
	terminateControlSize = 4
	segmentLengthSize    = 2

	flagLength  = 0x80 // M
	flagSegment = 0x40 // D
	flagRead    = 0x20 // R
)

// Termination is the payload of a Terminate message.
type Termination struct {
	Cause Cause

	// HasSegment says that the segment at fault is described.
	HasSegment bool
	// SegmentLength is its ULPDU length, or 0 if the peer did not say. Linux's
	// siw leaves the headers out of it.
	SegmentLength uint16
	// Segment is its header. For a Read Request, siw puts the size in the MSN.
	Segment ddp.Header

	// HasRead says that the Read Request at fault is included.
	HasRead bool
	Read    Read
}

// Parse decodes b. It returns [ErrLength] only if b is too short for a cause.
// The cause matters more than its details, so a header that is announced but
// missing is left out and surplus bytes are ignored: Linux's siw announces a
// Read Request with every protection error.
func (t *Termination) Parse(b []byte) error {
	if len(b) < terminateControlSize {
		return ErrLength
	}
	cause, flags := parseTerminateControl(b)
	*t = Termination{Cause: cause}
	b = b[terminateControlSize:]

	var length uint16
	if flags&(flagLength|flagSegment) != 0 {
		if len(b) < segmentLengthSize {
			return nil
		}
		if flags&flagLength != 0 {
			length = binary.BigEndian.Uint16(b)
		}
		b = b[segmentLengthSize:]
	}
	if flags&flagSegment != 0 {
		// A wrong version may be the very fault that is being reported.
		if errors.Is(t.Segment.Parse(b), ddp.ErrShort) {
			return nil
		}
		t.HasSegment, t.SegmentLength = true, length
		b = b[t.Segment.Size():]
	}
	if flags&flagRead != 0 {
		t.HasRead = t.Read.Parse(b[:min(len(b), ReadSize)]) == nil
	}
	return nil
}

// parseTerminateControl returns the cause and the flags of a Terminate message.
//
// Linux's siw declares these as C bit fields, so on a little-endian host it
// swaps layer and error type and puts the flags, in reverse order, at the wrong
// end of their byte. That shows in the flags or, if there are none, in a cause
// that makes sense only when swapped. Its InvalidVersion, UnexpectedOpcode and
// three RFC 6581 causes carry no flags and read as other valid causes; those
// cannot be told apart here.
func parseTerminateControl(b []byte) (Cause, byte) {
	cause, flags := Cause(binary.BigEndian.Uint16(b)), b[2]
	// For arm64, Go 1.26 compiles a comparison of bits.Reverse8 with a constant from 0x80 up as false.
	const reversedLengthAndSegment, reversedRead = 0x03, 0x04
	if flags&^reversedRead == reversedLengthAndSegment {
		cause, flags = swapLayerAndType(cause), flagLength|flagSegment|flags&reversedRead<<3
	}
	if !cause.defined() && swapLayerAndType(cause).defined() {
		cause = swapLayerAndType(cause)
	}
	if cause>>8 == LocalCatastrophic>>8 {
		cause = LocalCatastrophic // this error type has no codes, and allows any
	}
	return cause, flags
}

func swapLayerAndType(c Cause) Cause {
	return c&0x0F00<<4 | c&0xF000>>4 | c&0x00FF
}

// Put encodes t at the start of b and returns its size, which is at most
// [MaxTerminationSize].
func (t *Termination) Put(b []byte) int {
	binary.BigEndian.PutUint32(b, uint32(t.Cause)<<16)
	size := terminateControlSize
	if t.HasSegment {
		b[2] |= flagLength | flagSegment
		binary.BigEndian.PutUint16(b[size:], t.SegmentLength)
		size += segmentLengthSize
		size += t.Segment.Put(b[size:])
	}
	if t.HasRead {
		b[2] |= flagRead
		t.Read.Put(b[size:])
		size += ReadSize
	}
	return size
}
