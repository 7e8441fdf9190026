package shape

import (
	"errors"
	"math/bits"
)

// A reference is what a pointer, a slice or a map leads to. Meeting one within itself is a cycle.
type reference struct {
	address uint64
	plan    *plan
	count   int // -1 for a map
}

// A visit is a reference that the encoder is within.
type visit struct {
	reference
	depth int
	start int // the head's length before it
}

// enter compares a reference with one of those that are open: the last whose number is a power of
// two. That is Brent's method, and notices a cycle within three times the way to its end.
func (m *Message) enter(r reference, depth int) *fault {
	n := uint(len(m.open))
	m.open = append(m.open, visit{r, depth, m.length()})
	if n > 0 && m.open[1<<(bits.Len(n)-1)-1].reference == r {
		return &fault{kind: ErrUnsendable, what: errCycle}
	}
	if m.sharing.measuring {
		return m.skip(r)
	}
	return nil
}

// leave ends a visit, given its outcome. After a fault, all stay open for explain.
func (m *Message) leave(f *fault) *fault {
	if f != nil && f != skipped {
		return f
	}
	last := len(m.open) - 1
	if size := m.length() - m.open[last].start; size >= heavy {
		m.sharing.note(m.open[last].reference, size)
	}
	m.open = m.open[:last]
	return nil
}

var errCycle = errors.New("the value is cyclic")

// explain returns the error for a fault. A cycle may have run into a limit before it was noticed,
// and in any case has been followed past the place where it closes.
func (m *Message) explain(f *fault) error {
	depths := make(map[reference]int, len(m.open))
	for _, v := range m.open {
		if first, ok := depths[v.reference]; ok {
			return faultf(ErrUnsendable, "%w: %s leads back to %s; break the cycle, or %s",
				errCycle, f.innermost.upTo(v.depth).place(), f.innermost.upTo(first).place(), skipCure).err()
		}
		depths[v.reference] = v.depth
	}
	return f.err()
}

// upTo returns the end of the way to the pointer, slice or map at a depth.
func (s *step) upTo(depth int) *step {
	for s != nil && s.depth >= depth {
		s = s.outer
	}
	return s
}
