package shape

import (
	"encoding/binary"
	"fmt"
)

var byteOrder = "bl"[binary.NativeEndian.Uint16([]byte{1, 0})&1]

// describe returns the start of the heads of a type.
func describe(root *plan) ([]byte, *fault) {
	d := describer{offsets: map[*plan]int{}}
	if d.node(root); len(d.buf) > MaxDescription {
		return nil, faultf(errLimit, "the description of %s takes %d bytes, but at most %d are allowed; send its parts separately",
			nameOf(root.typ), len(d.buf), MaxDescription)
	}
	prefix := append([]byte(magic), Version, byteOrder)
	return append(binary.LittleEndian.AppendUint16(prefix, uint16(len(d.buf))), d.buf...), nil
}

type describer struct {
	buf     []byte
	offsets map[*plan]int
}

// node appends p, unless it is there already, and returns its offset.
func (d *describer) node(p *plan) int {
	offset, ok := d.offsets[p]
	if ok {
		return offset
	}
	offset = len(d.buf)
	d.offsets[p] = offset

	type reference struct {
		at int
		to *plan
	}
	var references []reference
	refer := func(to *plan) {
		references = append(references, reference{len(d.buf), to})
		d.buf = append(d.buf, 0, 0)
	}
	d.buf = append(d.buf, byte(p.kind))
	switch {
	case p.kind.scalar():
		d.buf = append(d.buf, byte(p.size))
	case p.kind == kindArray:
		d.count(p.typ.Len())
	case p.kind == kindMap:
		refer(p.key)
	case p.kind == kindStruct:
		d.count(p.layout())
		d.count(len(p.fields))
		for _, f := range p.fields {
			d.count(len(f.name))
			d.buf = append(d.buf, f.name...)
			d.count(p.offsetOf(f))
			refer(f.plan)
		}
	}
	if p.elem != nil {
		refer(p.elem)
	}
	for _, r := range references {
		to := d.node(r.to)
		binary.LittleEndian.PutUint16(d.buf[r.at:], uint16(to))
	}
	return offset
}

func (d *describer) count(n int) { d.buf = binary.AppendUvarint(d.buf, uint64(n)) }

func (p *plan) layout() int {
	if p.raw {
		return p.size + 1
	}
	return 0
}

func (p *plan) offsetOf(f field) int {
	if p.raw {
		return f.offset
	}
	return 0
}

// A description is the sender's, and is parsed only where it is looked at.
type description []byte

// A node is one type in a description.
type node struct {
	kind      kind
	count     int // a scalar's bytes, an array's elements or a struct's fields
	layout    int
	key, elem int
	fields    reader
}

type describedField struct {
	name       []byte
	offset, at int
}

func (d description) node(at int) (n node, ok bool) {
	r := reader{data: d}
	r.take(at)
	switch n.kind = kind(r.byte()); n.kind {
	case kindString, kindBinary, kindText:
	case kindPointer, kindSlice:
		n.elem = r.uint16()
	case kindArray:
		n.count, n.elem = r.count(), r.uint16()
	case kindMap:
		n.key, n.elem = r.uint16(), r.uint16()
	case kindStruct:
		n.layout, n.count = r.count(), r.count()
		n.fields = r
	default:
		n.count = int(r.byte())
		return n, n.kind.scalar() && !r.failed
	}
	return n, !r.failed
}

func (n *node) nextField() (describedField, bool) {
	r := &n.fields
	f := describedField{r.take(r.count()), r.count(), r.uint16()}
	return f, !r.failed
}

// name writes a type much as Go would, down to a number of levels.
func (d description) name(at, levels int) string {
	n, ok := d.node(at)
	if !ok || levels == 0 {
		return "..."
	}
	switch levels--; n.kind {
	case kindPointer:
		return "*" + d.name(n.elem, levels)
	case kindSlice:
		return "[]" + d.name(n.elem, levels)
	case kindArray:
		return fmt.Sprintf("[%d]%s", n.count, d.name(n.elem, levels))
	case kindMap:
		return fmt.Sprintf("map[%s]%s", d.name(n.key, levels), d.name(n.elem, levels))
	case kindStruct:
		return "struct{...}"
	case kindBinary:
		return "(a type that marshals itself to bytes)"
	case kindText:
		return "(a type that marshals itself to text)"
	default:
		return reflected[n.kind].String()
	}
}
