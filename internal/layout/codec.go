package layout

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"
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
		c.next()
		gap, length := (c.at-after)>>l.shift, c.left>>l.shift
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

// A reader takes untrusted bytes apart, and looks at each only once. It keeps its first error,
// and yields zeros after it.
type reader struct {
	b    []byte
	used int
	err  error
}

func malformed(what string) error {
	return fmt.Errorf("%w: a pattern's description %s", ErrInvalid, what)
}

var (
	errShort   = malformed("is cut short")
	errForm    = malformed("has an unknown form")
	errNothing = malformed("has an empty entry or list, or a loop that doesn't repeat")
	errWindow  = malformed("selects more bytes than the pattern has")
	errDeep    = fmt.Errorf("%w: a pattern can be at most %d loops deep", ErrLimit, MaxLoops)
	errLong    = fmt.Errorf("%w: a pattern's list can have at most %d entries", ErrLimit, MaxEntries)
)

func (r *reader) fail(err error) {
	if r.err == nil {
		r.b, r.err = nil, err
	}
}

func (r *reader) byte() int {
	if r.used >= len(r.b) {
		r.fail(errShort)
		return 0
	}
	r.used++
	return int(r.b[r.used-1])
}

// varint reads up to seven bytes. Their 49 bits hold every number that is in range.
func (r *reader) varint() (n uint64) {
	for shift := 0; shift < 49; shift += 7 {
		next := r.byte()
		if n |= uint64(next&0x7f) << shift; next < 0x80 {
			return n
		}
	}
	r.fail(ErrTooLarge)
	return 0
}

// scale returns n<<shift, if that is at most MaxSize.
func (r *reader) scale(n uint64, shift uint8) int {
	if n > MaxSize>>shift {
		r.fail(ErrTooLarge)
		return 0
	}
	return int(n << shift)
}

func (r *reader) number() int { return r.scale(r.varint(), 0) }

func (r *reader) signed(shift uint8) int {
	n := r.varint()
	if n&1 != 0 {
		return -r.scale(n>>1+1, shift)
	}
	return r.scale(n>>1, shift)
}

// leaf reads l's base and leaf, and makes sure that every entry lies between 0 and MaxSize.
// A list goes into the memory of lists, which grows to fit.
func (r *reader) leaf(l *Layout, lists *leaf) {
	form := r.byte()
	if form > formRuns {
		r.fail(errForm)
	}
	if l.base, l.leaf = r.number(), (leaf{}); form != formRuns {
		l.block = r.number()
	}
	if form == formBlock {
		if l.round = l.block; l.block > MaxSize-l.base {
			r.fail(ErrTooLarge)
		}
		return
	}
	shift := uint8(r.byte())
	entries := r.byte() | r.byte()<<8 | r.byte()<<16
	switch {
	case entries == 0:
		r.fail(errNothing)
	case entries > MaxEntries:
		r.fail(errLong)
	case entries*form > len(r.b)-r.used+1: // form is also the least size of an entry
		r.fail(errShort)
	}
	if r.err != nil {
		return
	}
	lists.starts = slices.Grow(lists.starts[:0], entries)
	if l.starts = lists.starts[:entries]; form == formRuns {
		lists.ends = slices.Grow(lists.ends[:0], entries)
		l.ends = lists.ends[:entries]
	}
	r.entries(l, shift)
}

func (r *reader) entries(l *Layout, shift uint8) {
	at, length := l.base, l.block
	for i := range l.starts {
		if i > 0 {
			at += r.signed(shift)
		}
		if l.ends != nil {
			length = r.scale(r.varint(), shift)
			l.ends[i] = l.round + length
		}
		switch {
		case length == 0:
			r.fail(errNothing)
		case at < 0:
			r.fail(errBelowZero)
		case length > MaxSize-max(at, l.round):
			r.fail(ErrTooLarge)
		}
		if r.err != nil {
			return
		}
		l.starts[i], l.round, at = at-l.base, l.round+length, at+length
	}
}

func (r *reader) loops(l *Layout) {
	if l.depth = r.byte(); l.depth > MaxLoops {
		l.depth = 0
		r.fail(errDeep)
	}
	for i := range l.depth {
		if l.loops[i] = (Loop{r.number(), r.signed(0)}); l.loops[i].Count < 2 {
			r.fail(errNothing)
		}
	}
}
