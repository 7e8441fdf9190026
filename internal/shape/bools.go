package shape

import "encoding/binary"

// validBools reports whether each bool in a series of raw values is 0 or 1. Compiled code counts
// on that, and may index with one.
func (p *plan) validBools(b []byte) bool {
	switch p.kind {
	case kindBool:
		return zerosAndOnes(b)
	case kindArray:
		return p.elem.validBools(b)
	}
	for ; len(b) > 0; b = b[p.size:] {
		for i := range p.fields {
			if f := &p.fields[i]; f.bools && !f.validBools(b[f.offset:][:f.size]) {
				return false
			}
		}
	}
	return true
}

func zerosAndOnes(b []byte) bool {
	var set uint64
	for ; len(b) >= 8; b = b[8:] {
		set |= binary.LittleEndian.Uint64(b)
	}
	for _, last := range b {
		set |= uint64(last)
	}
	return set&^0x0101010101010101 == 0
}

func badBool() *fault { return malformed("has a bool that is neither false nor true") }
