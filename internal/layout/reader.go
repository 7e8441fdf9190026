package layout

import (
	"fmt"
	"slices"
)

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
	errShort   = malformed("is cut short, or has a number that is too long")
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

func (r *reader) varint() uint64 {
	n, used := varintAt(r.b, r.used)
	if used < 0 {
		r.fail(errShort)
	} else {
		r.used = used
	}
	return n
}

// varintAt returns the varint at b[i] and where it ends, or -1 if it doesn't within seven bytes.
// Their 49 bits hold every number that is in range.
func varintAt(b []byte, i int) (n uint64, end int) {
	for shift := uint(0); shift < 49 && uint(i) < uint(len(b)); shift += 7 {
		next := b[i]
		if n, i = n|uint64(next&0x7f)<<shift, i+1; next < 0x80 {
			return n, i
		}
	}
	return 0, -1
}

func (r *reader) bounded(n uint64) int {
	if n > MaxSize {
		r.fail(ErrTooLarge)
		return 0
	}
	return int(n)
}

func (r *reader) number() int { return r.bounded(r.varint()) }

func (r *reader) signed() int {
	n := r.varint()
	if n&1 != 0 {
		return -r.bounded(n>>1 + 1)
	}
	return r.bounded(n >> 1)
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

// entries fills l's lists. It is the cost of a list's part, so it keeps its state in variables.
func (r *reader) entries(l *Layout, shift uint8) {
	b, used, most := r.b, r.used, uint64(MaxSize)>>shift
	at, length, round := int64(l.base), int64(l.block), int64(0)
	for i := range l.starts {
		var gap, units uint64
		if i > 0 {
			gap, used = varintAt(b, used)
			at += (int64(gap>>1) ^ -int64(gap&1)) << (shift & 63)
		}
		if l.ends != nil {
			units, used = varintAt(b, used)
			length = int64(units << (shift & 63))
			l.ends[i] = int(round + length)
		}
		switch {
		case used < 0:
			r.fail(errShort)
		case (gap+1)>>1 > most || units > most || length > MaxSize-max(at, round):
			r.fail(ErrTooLarge)
		case length == 0:
			r.fail(errNothing)
		case at < 0:
			r.fail(errBelowZero)
		default:
			l.starts[i], round, at = int(at)-l.base, round+length, at+length
			continue
		}
		return
	}
	r.used, l.round = used, int(round)
}

func (r *reader) loops(l *Layout) {
	if l.depth = r.byte(); l.depth > MaxLoops {
		l.depth = 0
		r.fail(errDeep)
	}
	for i := range l.depth {
		if l.loops[i] = (Loop{r.number(), r.signed()}); l.loops[i].Count < 2 {
			r.fail(errNothing)
		}
	}
}
