package shape

import (
	"encoding/binary"
	"reflect"
	"slices"

	"github.com/darter-rdma/darter/internal/msg/loan"
)

// Encode encodes what value points to, which is of type t.
func (t *Type) Encode(value reflect.Value) (*Message, error) {
	return t.encode(value, MaxHead, loan.MaxParts)
}

func (t *Type) encode(value reflect.Value, maxHead, maxParts int) (*Message, error) {
	m := messages.Get().(*Message)
	m.maxHead, m.maxParts = maxHead, maxParts
	f := m.whole(t, target(value))
	if f == nil && m.sharing.skipped > 0 {
		m.reset()
		m.sharing.measured = true
		f = m.whole(t, target(value))
	}
	if f != nil {
		err := m.explain(f)
		m.Release()
		return nil, err
	}
	return m, nil
}

func (m *Message) whole(t *Type, at addr) *fault {
	if !m.room(len(t.prefix) + 4) {
		return m.tooLong()
	}
	m.head = append(append(m.head, t.prefix...), 0, 0, 0, 0)
	if f := m.referent(t.root, at, 0); f != nil {
		return f
	}
	binary.LittleEndian.PutUint32(m.head[len(t.prefix):], uint32(len(m.parts)))
	if !m.room(len(m.parts) * placeSize) {
		return m.tooLong()
	}
	return nil
}

func (m *Message) count(n uint64) *fault {
	if n < 0x80 && len(m.head) < cap(m.head) {
		m.head = append(m.head, byte(n))
		return nil
	}
	if !m.room(binary.MaxVarintLen64) {
		return m.tooLong()
	}
	m.head = binary.AppendUvarint(m.head, n)
	return nil
}

func (m *Message) copy(b []byte) *fault {
	if !m.room(len(b)) {
		return m.tooLong()
	}
	m.head = append(m.head, b...)
	return nil
}

// member lends or copies.
func (m *Message) member(b []byte) *fault {
	if len(b) < Threshold || len(m.parts) == m.maxParts {
		return m.copy(b)
	}
	if len(m.parts) == cap(m.parts) {
		m.parts = slices.Grow(m.parts, len(m.parts)) // append's smaller steps would leave more garbage
	}
	m.parts = append(m.parts, b)
	return nil
}

// value encodes what lies at a depth, as the decoder's method of that name counts it.
func (m *Message) value(p *plan, at addr, depth int) *fault {
	if p.raw {
		return m.member(at.bytes(p.size))
	}
	if p.kind == kindString {
		return m.string(*at.asString())
	}
	if depth++; depth > MaxDepth {
		return tooDeep()
	}
	switch p.kind {
	case kindStruct:
		return m.fields(p, at, depth)
	case kindArray:
		return m.elements(p.elem, at, p.typ.Len(), depth)
	case kindPointer:
		return m.pointer(p.elem, *at.asPointer(), depth)
	case kindSlice:
		return m.slice(p.elem, at.asSlice(), depth)
	case kindMap:
		return m.entries(p, at, depth)
	default:
		return m.marshaled(p, at)
	}
}

func (m *Message) string(s string) *fault {
	if f := m.count(uint64(len(s))); f != nil {
		return f
	}
	return m.member(bytesOf(s))
}

// shortStrings encodes as many as have a count of one byte and need no more room.
func (m *Message) shortStrings(all []string) (done int) {
	free := m.head[len(m.head):cap(m.head)]
	for _, s := range all {
		if len(s) >= 0x80 || len(s) >= len(free) {
			break
		}
		free[0] = byte(len(s))
		free = free[1+copy(free[1:], s):]
		done++
	}
	m.head = m.head[:cap(m.head)-len(free)]
	return done
}

func (m *Message) fields(p *plan, at addr, depth int) *fault {
	if len(p.runs) == 0 {
		return m.count(0)
	}
	for i := range p.runs {
		if r := &p.runs[i]; r.field == nil {
			if f := m.copy(at.add(r.offset).bytes(r.size)); f != nil {
				return f
			}
		} else if f := m.value(r.field.plan, at.add(r.offset), depth); f != nil {
			return f.within(step{field: r.field.name, depth: depth})
		}
	}
	return nil
}

func (m *Message) elements(elem *plan, at addr, n, depth int) *fault {
	for i := 0; i < n; i++ {
		if elem.kind == kindString {
			if i += m.shortStrings(at.strings(n)[i:]); i == n {
				break
			}
		}
		if f := m.value(elem, at.add(i*elem.size), depth); f != nil {
			return f.within(step{index: i, depth: depth})
		}
	}
	return nil
}

func (m *Message) pointer(elem *plan, to addr, depth int) *fault {
	if to.isNil() {
		return m.count(0)
	}
	if f := m.count(1); f != nil {
		return f
	}
	return m.referent(elem, to, depth)
}

func (m *Message) referent(p *plan, at addr, depth int) *fault {
	if p.raw {
		return m.member(at.bytes(p.size))
	}
	f := m.enter(reference{at.number(), p, 1}, depth)
	if f == nil {
		f = m.value(p, at, depth)
	}
	return m.leave(f)
}

func (m *Message) slice(elem *plan, s *sliceHeader, depth int) *fault {
	if s.data.isNil() {
		return m.count(0)
	}
	if f := m.count(uint64(s.len) + 1); f != nil {
		return f
	}
	if elem.raw {
		return m.member(s.data.bytes(s.len * elem.size))
	}
	f := m.enter(reference{s.data.number(), elem, s.len}, depth)
	if f == nil {
		f = m.elements(elem, s.data, s.len, depth)
	}
	return m.leave(f)
}

func (m *Message) entries(p *plan, at addr, depth int) *fault {
	if at.asPointer().isNil() {
		return m.count(0)
	}
	table := at.typed(p.typ).Elem()
	n := table.Len()
	if f := m.count(uint64(n) + 1); f != nil || n == 0 {
		return f
	}
	if f := m.enter(reference{at.asPointer().number(), p, -1}, depth); f != nil {
		return m.leave(f)
	}
	entry := cursor{plan: p}
	for entry.iter.Reset(table); entry.next(); {
		if f := m.value(p.key, entry.key, depth); f != nil {
			return f.within(step{text: intoKey, depth: depth})
		}
		if f := m.value(p.elem, entry.elem, depth); f != nil {
			return f.within(step{key: p.key, keyAt: entry.key, depth: depth})
		}
	}
	return m.leave(nil)
}

func (m *Message) marshaled(p *plan, at addr) *fault {
	form, err := p.marshal(at, m.scratch[:0])
	if err != nil {
		return faultf(ErrUnsendable, "%s failed to marshal itself: %w", nameOf(p.typ), err)
	}
	if p.kind == kindText && len(form) > MaxText {
		return textTooLong(p, len(form))
	}
	if f := m.count(uint64(len(form))); f != nil {
		return f
	}
	return m.copy(form)
}

func textTooLong(p *plan, n int) *fault {
	return faultf(errLimit, "the text form of %s has %d bytes, but at most %d are allowed; use a binary form, or a []byte", nameOf(p.typ), n, MaxText)
}
