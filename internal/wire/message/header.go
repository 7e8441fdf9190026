package message

import "encoding/binary"

// HeaderSize is the length of an encoded Header.
const HeaderSize = 16

// A Header precedes a payload in a send: the word, the length, the kind, a reserved byte
// and the receives.
type Header struct {
	Word uint64
	// Length is that of the payload.
	Length uint32
	Kind   Kind
	// Receives is how many the sender has posted since it last said. It is zero on a
	// connection with offload, which needs none.
	Receives uint16
}

// OnlyReceives is the kind of a header that is sent for its Receives alone.
const OnlyReceives Kind = 0xff

// Put encodes h at the start of b.
func (h Header) Put(b []byte) {
	binary.LittleEndian.PutUint64(b, h.Word)
	binary.LittleEndian.PutUint64(b[8:], uint64(h.Length)|uint64(h.Kind)<<32|uint64(h.Receives)<<48)
}

// ParseHeader decodes the start of b.
func ParseHeader(b []byte) (Header, error) {
	if len(b) < HeaderSize {
		return Header{}, ErrLength
	}
	rest := binary.LittleEndian.Uint64(b[8:])
	return Header{binary.LittleEndian.Uint64(b), uint32(rest), Kind(rest >> 32), uint16(rest >> 48)}, nil
}
