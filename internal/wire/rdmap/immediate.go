package rdmap

import "encoding/binary"

// ImmediateSize is the size of the payload of an Immediate Data message.
const ImmediateSize = 8

// ParseImmediate returns the payload of an Immediate Data message as a
// big-endian number. It returns [ErrLength] unless b is [ImmediateSize] bytes long.
func ParseImmediate(b []byte) (uint64, error) {
	if len(b) != ImmediateSize {
		return 0, ErrLength
	}
	return binary.BigEndian.Uint64(b), nil
}

// PutImmediate encodes v in the first [ImmediateSize] bytes of b.
func PutImmediate(b []byte, v uint64) {
	binary.BigEndian.PutUint64(b, v)
}
