// Package mpa encodes the framing of iWARP on TCP: the startup frames of
// RFC 5044 and RFC 6581, and the FPDUs that follow them.
//
// An FPDU is a length field, a ULPDU (one DDP segment) and a trailer of padding
// and CRC. The three are handled apart, so that a payload never has to be
// copied next to its framing. Markers are not supported.
//
// The package holds no state; its functions are safe for concurrent use.
package mpa

import (
	"encoding/binary"
	"hash/crc32"
)

const (
	// LengthSize is the size of the field that opens an FPDU.
	LengthSize = 2
	// CRCSize is the size of the field that closes an FPDU. The field is
	// present even on a connection that does not use CRCs.
	CRCSize = 4
	// MaxTrailerSize is the largest value of [TrailerSize].
	MaxTrailerSize = 3 + CRCSize
	// MaxULPDU is the largest ULPDU that may be sent. A received length field
	// can still hold any value up to 65535.
	MaxULPDU = 64768
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Length returns the size of the ULPDU in the FPDU that frame begins.
// frame must hold at least [LengthSize] bytes.
func Length(frame []byte) int {
	return int(binary.BigEndian.Uint16(frame))
}

// PutLength writes the length field of an FPDU at the start of frame.
func PutLength(frame []byte, ulpdu int) {
	binary.BigEndian.PutUint16(frame, uint16(ulpdu))
}

// TrailerSize returns the size of the padding and the CRC field that follow a
// ULPDU of the given size.
func TrailerSize(ulpdu int) int {
	return -(LengthSize+ulpdu)&3 + CRCSize
}

// FrameSize returns the size of the whole FPDU around a ULPDU of the given
// size. It is always a multiple of four.
func FrameSize(ulpdu int) int {
	return (LengthSize+ulpdu+3)&^3 + CRCSize
}

// UpdateCRC extends crc over b. The CRC of each FPDU starts from 0.
//
// b escapes to the heap, as every argument of hash/crc32 does, so a hot path
// should not pass a local array.
func UpdateCRC(crc uint32, b []byte) uint32 {
	return crc32.Update(crc, castagnoli, b)
}

// SealTrailer zeroes the padding in trailer and stores the FPDU's CRC after it.
// trailer is exactly [TrailerSize] bytes long, and crc covers the length field
// and the ULPDU.
func SealTrailer(trailer []byte, crc uint32) {
	padding := len(trailer) - CRCSize
	// One store clears any padding; the CRC overwrites the excess.
	binary.LittleEndian.PutUint32(trailer, 0)
	binary.LittleEndian.PutUint32(trailer[padding:], coverPadding(crc, trailer[:padding]))
}

// CheckTrailer reports whether trailer holds the right CRC. Its arguments are
// those of [SealTrailer]. The padding is covered by the CRC but need not be zero.
func CheckTrailer(trailer []byte, crc uint32) bool {
	padding := len(trailer) - CRCSize
	return binary.LittleEndian.Uint32(trailer[padding:]) == coverPadding(crc, trailer[:padding])
}

// coverPadding is UpdateCRC for three bytes at most. It saves an indirect call
// and lets the trailer stay on the stack.
func coverPadding(crc uint32, padding []byte) uint32 {
	crc = ^crc
	for _, b := range padding {
		crc = castagnoli[byte(crc)^b] ^ crc>>8
	}
	return ^crc
}
