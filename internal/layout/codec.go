package layout

import (
	"encoding/binary"
	"math/bits"
)

// Binary forms and parts spell a leaf alike. Numbers are varints, and signed ones zigzag.
//
//	form     one byte: 0 for one block, 1 for a list of equal blocks, 2 for a list of runs
//	base     where the first entry lies
//	block    unless form is 2
//
// A list goes on:
//
//	shift    one byte; the gaps and lengths below are in units of 1<<shift bytes
//	entries  three bytes, little-endian, so that they can be filled in afterwards
//	for each entry: the signed gap since the end of the one before, except for the first;
//	and its length, if form is 2
//
// Loops are a byte with their number, and then, innermost first, each one's count and signed stride.
const (
	formBlock = iota
	formBlocks
	formRuns
)

func sizeOf(n int) int { return (bits.Len(uint(n)|1) + 6) / 7 }

func zigzag(n int) uint64 { return uint64(int64(n)<<1 ^ int64(n)>>63) }

func sizeOfSigned(n int) int { return (bits.Len64(zigzag(n)|1) + 6) / 7 }

func appendNumber(b []byte, n int) []byte { return binary.AppendUvarint(b, uint64(n)) }

func appendBlock(b []byte, at, n int) []byte {
	return appendNumber(appendNumber(append(b, formBlock), at), n)
}

// appendList appends a list of the entries from c's on, through as many rounds as it takes,
// until they hold want bytes or b would grow longer than end. There must be room for one entry.
// It returns how many bytes they hold, and leaves c anywhere.
func (c *cursor) appendList(b []byte, want, end int) (_ []byte, held int) {
	l := c.layout
	held = l.length(c.entry)
	after := c.at + c.left
	if l.ends == nil {
		b = appendNumber(appendNumber(append(b, formBlocks), after-held), held)
	} else {
		b = appendNumber(append(b, formRuns), after-held)
	}
	b = append(b, l.shift, 0, 0, 0)
	mark, entries := len(b)-3, 1
	if l.ends != nil {
		b = appendNumber(b, held>>l.shift)
	}
	for ; held < want; entries++ {
		if c.entry+1 < len(l.starts) { // what next would do, without the call
			c.entry++
			c.at, c.left = c.origin+l.starts[c.entry], l.length(c.entry)
		} else {
			c.next()
		}
		gap, length := (c.at-after)>>(l.shift&63), c.left>>(l.shift&63)
		if room := end - len(b); room < 2*binary.MaxVarintLen64 {
			if room -= sizeOfSigned(gap); room < 0 || l.ends != nil && room < sizeOf(length) {
				break
			}
		}
		if b = binary.AppendUvarint(b, zigzag(gap)); l.ends != nil {
			b = appendNumber(b, length)
		}
		held, after = held+c.left, c.at+c.left
	}
	b[mark], b[mark+1], b[mark+2] = byte(entries), byte(entries>>8), byte(entries>>16)
	return b, held
}

func appendLoops(b []byte, loops []Loop) []byte {
	b = append(b, byte(len(loops)))
	for _, loop := range loops {
		b = binary.AppendUvarint(appendNumber(b, loop.Count), zigzag(loop.Stride))
	}
	return b
}
