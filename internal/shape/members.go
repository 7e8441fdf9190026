package shape

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/darter-rdma/darter/internal/msg/loan"
	"github.com/darter-rdma/darter/verbs"
)

// A Member is a large member that needs memory. It is a plain value.
type Member struct {
	Size, Align int
	path        *step
}

// Path returns the way to the member in Go's syntax.
func (m Member) Path() string { return m.path.path() }

// A member is a large one that the head has announced.
type member struct {
	elem  *plan
	count int
	// holder is the kind of what lies at at: a slice, a pointer or a string that is to refer
	// to the member, or else kindArray for the member itself.
	holder kind
	at     addr

	from   verbs.Remote
	inline []byte // if it isn't lent
	to     []byte
	path   *step
}

func (m *member) size() int { return m.count * m.elem.size }

func (d *decoder) expectMember(holder kind, at addr, elem *plan, count int) *fault {
	m := &member{holder: holder, at: at, elem: elem, count: count}
	if len(d.places) > 0 {
		m.from = verbs.Remote{Addr: binary.LittleEndian.Uint64(d.places), Key: binary.LittleEndian.Uint32(d.places[8:])}
		d.places = d.places[placeSize:]
	} else if m.inline = d.take(product(m.count, min(m.elem.size, tooLong))); d.failed {
		return truncated()
	} else if m.elem.bools && !m.elem.validBools(m.inline) {
		return badBool()
	}
	if !d.spend(1, recordCost) || m.holder != kindArray && !d.spend(m.count, m.elem.size) {
		return d.exceeded()
	}
	d.members = append(d.members, m)
	d.loose = append(d.loose, &m.path)
	return nil
}

// stepOut adds a step to a fault, or else to the paths that have been loose since mark.
func (d *decoder) stepOut(f *fault, mark int, s step) *fault {
	if f != nil {
		return f.within(s)
	}
	if !d.spend(1, stepCost) {
		return d.exceeded()
	}
	join(d.loose[mark:], &s)
	d.loose = append(d.loose[:mark], &s.outer)
	return nil
}

func join(ends []**step, s *step) {
	for _, end := range ends {
		*end = s
	}
}

// fetch finds memory for the members, fills it, and completes the maps that waited for that.
func (d *decoder) fetch(from Source, options Options) error {
	if options.Place != nil {
		if err := d.placeMembers(options); err != nil {
			return err
		}
	}
	d.allocateMembers()
	parts := make([]loan.Part, 0, len(d.members))
	for _, m := range d.members {
		if m.attach(); m.inline == nil {
			parts = append(parts, loan.Part{From: m.from, To: m.to})
		} else {
			copy(m.to, m.inline)
		}
	}
	if len(parts) > 0 {
		if err := from.Read(d.ctx, parts); err != nil {
			return err
		}
	}
	for _, m := range d.members[:len(parts)] {
		if m.elem.bools && !m.elem.validBools(m.to) {
			return badBool().at(m.path).err()
		}
	}
	for i := range d.waiting {
		if f := d.waiting[i].insert(); f != nil {
			return f.at(d.waiting[i].path.outer).err()
		}
	}
	return nil
}

func (d *decoder) placeMembers(options Options) (err error) {
	placed := make([]*member, 0, len(d.members))
	for _, m := range d.members {
		if m.holder != kindSlice && m.holder != kindPointer {
			continue
		}
		wish := Member{m.size(), m.elem.align, m.path}
		switch m.to, err = options.Place(wish); {
		case err != nil:
			return fmt.Errorf("Options.Place, for %s: %w", m.path.place(), err)
		case m.to == nil:
		case len(m.to) != wish.Size:
			return faultf(errInvalid, "Options.Place gave %d bytes, but the member has %d", len(m.to), wish.Size).at(m.path).err()
		case start(m.to).number()%uint64(wish.Align) != 0:
			return faultf(errInvalid, "Options.Place gave memory whose address isn't a multiple of %d", wish.Align).at(m.path).err()
		default:
			placed = append(placed, m)
		}
	}
	slices.SortStableFunc(placed, func(a, b *member) int { return cmp.Compare(start(a.to).number(), start(b.to).number()) })
	for i := 1; i < len(placed); i++ {
		if a, b := placed[i-1], placed[i]; start(b.to).number()-start(a.to).number() < uint64(len(a.to)) {
			return faultf(errInvalid, "Options.Place gave memory that overlaps that of %s", a.path.place()).at(b.path).err()
		}
	}
	if options.Hold == nil || len(placed) == 0 {
		return nil
	}
	memory := make([][]byte, len(placed))
	for i, m := range placed {
		memory[i] = m.to
	}
	return options.Hold(memory)
}

// attach makes the member's memory part of the value.
func (m *member) attach() {
	switch m.holder {
	case kindArray:
		m.to = m.at.bytes(m.size())
	case kindSlice:
		*m.at.asSlice() = sliceHeader{start(m.to), m.count, m.count}
	case kindPointer:
		*m.at.asPointer() = start(m.to)
	case kindString:
		*m.at.asString() = stringOf(m.to)
	}
}
