// Package ddp encodes the segment headers of Direct Data Placement (RFC 5041).
//
// Nothing in the package allocates or keeps a reference to its arguments.
package ddp

import (
	"encoding/binary"
	"errors"
)

// The sizes of the two kinds of header.
const (
	TaggedSize   = 14
	UntaggedSize = 18
)

const (
	flagTagged  = 0x80
	flagLast    = 0x40
	versionMask = 0x03
	version     = 1
)

// Errors in a segment header.
var (
	ErrShort   = errors.New("ddp: segment is shorter than its header")
	ErrVersion = errors.New("ddp: version is not 1")
)

// Header is the header of a DDP segment. A tagged segment names the memory it
// goes to; an untagged one goes to a buffer that the receiver has queued.
type Header struct {
	Tagged  bool
	Last    bool // the segment ends its message
	Control byte // belongs to the upper layer

	// STag names the sink of a tagged segment. In an untagged one it belongs to
	// the upper layer: RDMAP puts the STag to invalidate there.
	STag uint32
	// Offset is the tagged offset or, if untagged, the 32-bit offset in the message.
	Offset uint64

	Queue uint32 // untagged only
	MSN   uint32 // untagged only: the message's number in its queue, from 1
}

// Size returns the encoded size of h.
func (h *Header) Size() int {
	if h.Tagged {
		return TaggedSize
	}
	return UntaggedSize
}

// Parse decodes the header at the start of b. On [ErrShort] h is unchanged. On
// [ErrVersion] h is filled in as if the version were 1, since the Terminate
// message that answers depends on Tagged.
func (h *Header) Parse(b []byte) error {
	if len(b) < TaggedSize {
		return ErrShort
	}
	first := b[0]
	tagged := first&flagTagged != 0
	if tagged {
		h.Queue, h.MSN = 0, 0
		h.Offset = binary.BigEndian.Uint64(b[6:14])
	} else {
		if len(b) < UntaggedSize {
			return ErrShort
		}
		h.Queue = binary.BigEndian.Uint32(b[6:10])
		h.MSN = binary.BigEndian.Uint32(b[10:14])
		h.Offset = uint64(binary.BigEndian.Uint32(b[14:18]))
	}
	h.Tagged = tagged
	h.Last = first&flagLast != 0
	h.Control = b[1]
	h.STag = binary.BigEndian.Uint32(b[2:6])
	if first&versionMask != version {
		return ErrVersion
	}
	return nil
}

// Put encodes h at the start of b, which must have room, and returns its size.
func (h *Header) Put(b []byte) int {
	first := byte(version)
	if h.Last {
		first |= flagLast
	}
	if h.Tagged {
		_ = b[TaggedSize-1]
		b[0], b[1] = first|flagTagged, h.Control
		binary.BigEndian.PutUint32(b[2:6], h.STag)
		binary.BigEndian.PutUint64(b[6:14], h.Offset)
		return TaggedSize
	}
	_ = b[UntaggedSize-1]
	b[0], b[1] = first, h.Control
	binary.BigEndian.PutUint32(b[2:6], h.STag)
	binary.BigEndian.PutUint32(b[6:10], h.Queue)
	binary.BigEndian.PutUint32(b[10:14], h.MSN)
	binary.BigEndian.PutUint32(b[14:18], uint32(h.Offset))
	return UntaggedSize
}

// IsWhole is a shortcut to Parse. It reports whether b starts with the untagged header of a
// whole message on queue 0, with no STag, and with this control byte and MSN.
func IsWhole(b *[UntaggedSize]byte, control byte, msn uint32) bool {
	return binary.BigEndian.Uint16(b[:]) == (flagLast|version)<<8|uint16(control) &&
		binary.BigEndian.Uint64(b[2:]) == 0 && binary.BigEndian.Uint64(b[10:]) == uint64(msn)<<32
}

// PutWhole is a shortcut to Put for such a header.
func PutWhole(b *[UntaggedSize]byte, control byte, msn uint32) {
	binary.BigEndian.PutUint16(b[:], (flagLast|version)<<8|uint16(control))
	binary.BigEndian.PutUint64(b[2:], 0)
	binary.BigEndian.PutUint64(b[10:], uint64(msn)<<32)
}
