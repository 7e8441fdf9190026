package shape

import (
	"reflect"
	"slices"
	"sync"
)

// A Type is what the codec knows of a Go type. It never changes, and is safe for concurrent use.
type Type struct {
	root *plan
	// prefix is how each of its heads starts: all up to the end of the description.
	prefix []byte
}

type compiled struct {
	t   *Type
	err error
}

var types sync.Map // from reflect.Type to compiled

// Of returns the Type of t, or why its values can't be sent.
func Of(t reflect.Type) (*Type, error) {
	known, ok := types.Load(t)
	if !ok {
		known, _ = types.LoadOrStore(t, compile(t))
	}
	c := known.(compiled)
	return c.t, c.err
}

func compile(t reflect.Type) compiled {
	all := plans{}
	root, f := all.of(t)
	if f != nil {
		return compiled{err: f.err()}
	}
	for _, p := range all {
		p.settle()
	}
	prefix, f := describe(root)
	if f != nil {
		return compiled{err: f.err()}
	}
	return compiled{t: &Type{root, prefix}}
}

// A plan says how the values of one type are encoded.
type plan struct {
	typ       reflect.Type
	kind      kind
	size      int
	align     int
	key, elem *plan
	fields    []field // without the skipped ones
	skips     bool    // a skipped field holds data
	way       way     // in which it marshals itself

	// The rest is set by settle.
	settled bool
	raw     bool
	bools   bool  // it is raw, and has bools
	least   int   // the fewest bytes that a value takes in a head; not 0 unless size is
	runs    []run // of a struct that isn't raw
}

type field struct {
	*plan
	name   string
	offset int
}

// A run is one field, or else adjacent small raw fields, which are copied as one.
type run struct {
	field  *field
	offset int
	size   int
	bools  []*field
}

type plans map[reflect.Type]*plan

func (all plans) of(t reflect.Type) (p *plan, f *fault) {
	if p = all[t]; p != nil {
		return p, nil
	}
	p = &plan{typ: t, size: int(t.Size()), align: t.Align()}
	all[t] = p
	if p.kind, p.way = marshaling(t); p.kind != 0 {
		return p, nil
	}
	k := slices.Index(reflected[:], t.Kind())
	if k < 0 {
		return nil, refuse(t)
	}
	switch p.kind = kind(k); p.kind {
	case kindStruct:
		f = all.addFields(p)
	case kindPointer:
		p.elem, f = all.of(t.Elem())
	case kindMap:
		if p.key, f = all.of(t.Key()); f != nil {
			return nil, f.within(step{text: intoKey})
		}
		fallthrough
	case kindSlice, kindArray:
		if p.elem, f = all.of(t.Elem()); f != nil {
			f.within(step{text: "[]"})
		}
	}
	return p, f
}

const skipCure = "tag its field `object:\"-\"` to leave it out"

func refuse(t reflect.Type) *fault {
	switch t.Kind() {
	case reflect.Interface:
		return faultf(ErrUnsendable, "%s is an interface; use a concrete type, or %s", nameOf(t), skipCure)
	case reflect.Uintptr, reflect.UnsafePointer:
		return faultf(ErrUnsendable, "%s is an address in this process; use a uint64 for a number, or %s", nameOf(t), skipCure)
	default:
		return faultf(ErrUnsendable, "%s means nothing to another process; %s", nameOf(t), skipCure)
	}
}

func (all plans) addFields(p *plan) *fault {
	for sf := range p.typ.Fields() {
		var sub *plan
		var f *fault
		switch tag := sf.Tag.Get("object"); {
		case tag == "-" || sf.Name == "_":
			p.skips = p.skips || sf.Type.Size() > 0
			continue
		case tag != "":
			f = faultf(ErrUnsendable, "its tag is `object:%q`, but the only one is `object:\"-\"`", tag)
		case !sf.IsExported() && !embedsStruct(sf):
			f = faultf(ErrUnsendable, "it is unexported; export it, tag it `object:\"-\"` to leave it out, or give %s "+
				"MarshalBinary and UnmarshalBinary methods of its own", nameOf(p.typ))
		default:
			sub, f = all.of(sf.Type)
		}
		if f != nil {
			return f.within(step{field: sf.Name})
		}
		p.fields = append(p.fields, field{sub, sf.Name, int(sf.Offset)})
	}
	return nil
}

// embedsStruct reports whether a field promotes others, which are exported or not by themselves.
func embedsStruct(sf reflect.StructField) bool {
	t := sf.Type
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return sf.Anonymous && t.Kind() == reflect.Struct
}

// settle works out what depends on the plans within p's own memory, which can't lead back to p.
func (p *plan) settle() {
	if p.settled {
		return
	}
	p.settled, p.least = true, 1
	switch {
	case p.kind.scalar():
		p.raw, p.bools = true, p.kind == kindBool
	case p.kind == kindArray:
		p.elem.settle()
		n := p.typ.Len()
		p.raw, p.bools = p.elem.raw || n == 0, p.elem.bools && n > 0
		p.least = product(n, p.elem.least)
	case p.kind == kindStruct:
		p.settleStruct()
	}
	if p.raw {
		p.least = leastOfRaw(p.size)
	}
}

func (p *plan) settleStruct() {
	p.raw, p.least = !p.skips, 0
	for _, f := range p.fields {
		f.settle()
		p.raw, p.bools = p.raw && f.raw, p.bools || f.bools
		p.least = min(p.least+f.least, tooLong)
	}
	if p.raw {
		return
	}
	p.bools, p.least = false, max(p.least, 1)
	for i := range p.fields {
		if f := &p.fields[i]; f.least > 0 {
			p.addToRuns(f)
		}
	}
}

func (p *plan) addToRuns(f *field) {
	if !f.raw || f.size >= Threshold {
		p.runs = append(p.runs, run{field: f, offset: f.offset})
		return
	}
	if n := len(p.runs) - 1; n < 0 || p.runs[n].field != nil || p.runs[n].offset+p.runs[n].size != f.offset {
		p.runs = append(p.runs, run{offset: f.offset})
	}
	last := &p.runs[len(p.runs)-1]
	if last.size += f.size; f.bools {
		last.bools = append(last.bools, f)
	}
}

func leastOfRaw(size int) int {
	if size >= Threshold {
		return placeSize
	}
	return size
}

// tooLong stands for any length that no head has.
const tooLong = MaxHead + 1

// product returns the least length of n values in a head.
func product(n, least int) int {
	return int(min(int64(min(n, tooLong))*int64(least), tooLong))
}
