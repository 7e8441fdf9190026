package shape

import (
	"context"
	"reflect"
	"sync"

	"github.com/darter-rdma/darter/internal/msg/loan"
)

// A Source is a message that has arrived: that part of a [loan.Borrower] which moves bytes.
type Source interface {
	Head(ctx context.Context, buf []byte) error
	Read(ctx context.Context, parts []loan.Part) error
}

// Options are as in package object, but MaxBytes has no default.
type Options struct {
	MaxBytes int
	Place    func(Member) ([]byte, error)
	// Hold, if set, is given all that Place has supplied, before any of it is touched.
	Hold func([][]byte) error
}

// A decoder builds a value in one pass over the head. What involves large members is only noted,
// and is done once the whole head has proved sound.
type decoder struct {
	reader
	budget
	ctx context.Context
	// spare is how many of the head's bytes no count has laid claim to.
	spare   int
	text    int // how many bytes of text forms it has met
	places  []byte
	members []*member
	// loose are the outer ends of the paths to members, as far as they are known yet.
	loose   []**step
	waiting []entry
	crumbs  crumbs

	buf []byte
}

var decoders = sync.Pool{New: func() any { return new(decoder) }}

// Decode builds a value of type t from a message whose head has the given length, and on success
// stores it where value points. The source's errors are returned as they are.
func (t *Type) Decode(ctx context.Context, from Source, length int, value reflect.Value, options Options) error {
	d := decoders.Get().(*decoder)
	defer d.release()
	d.ctx, d.budget = ctx, newBudget(options.MaxBytes)
	switch {
	case length > MaxHead:
		return faultf(errLimit, "the message has %d bytes, but an object's has at most %d", length, MaxHead).err()
	case !d.spend(length, 1):
		return d.exceeded().err()
	case length > cap(d.buf):
		d.buf = make([]byte, length)
	}
	d.data = d.buf[:length]
	if err := from.Head(ctx, d.data); err != nil {
		return err
	}
	if f := d.begin(t); f != nil {
		return f.err()
	}
	fresh := reflect.New(t.root.typ)
	if f := d.whole(t.root, target(fresh)); f != nil {
		return f.err()
	}
	if len(d.members) > 0 {
		if err := d.fetch(from, options); err != nil {
			return err
		}
	}
	value.Elem().Set(fresh.Elem())
	return nil
}

func (d *decoder) release() {
	if buf := d.buf; cap(buf) <= maxPooled {
		*d = decoder{buf: buf}
		decoders.Put(d)
	}
}

func malformed(what string) *fault { return faultf(errProtocol, "the object %s", what) }

func truncated() *fault { return malformed("is shorter than it claims") }

// begin reads all that precedes the value, and sets the places aside.
func (d *decoder) begin(t *Type) *fault {
	if f := d.expect(t); f != nil {
		return f
	}
	lent := d.uint32()
	if lent > loan.MaxParts {
		return malformed("lends too many members")
	}
	d.spare = d.unread()
	end := len(d.data) - int(lent)*placeSize
	if d.failed || end < d.at || !d.claim(1, t.root.least) {
		return truncated()
	}
	d.data, d.places = d.data[:end], d.data[end:]
	return nil
}

func (d *decoder) whole(p *plan, at addr) *fault {
	if f := d.value(p, at, 0); f != nil {
		return f
	}
	if d.unread() > 0 || len(d.places) > 0 {
		return malformed("goes on after its value")
	}
	return nil
}

// claim reports whether the head can hold n more values. Each byte backs one claim only, or
// nested counts could multiply it.
func (d *decoder) claim(n, least int) bool {
	d.spare -= product(n, least)
	return d.spare >= 0
}

// value decodes into memory that is zero.
func (d *decoder) value(p *plan, at addr, depth int) *fault {
	if p.raw {
		if p.size >= Threshold {
			return d.expectMember(kindArray, at, p, 1)
		}
		return d.small(p, at.bytes(p.size))
	}
	if p.kind == kindString {
		return d.string(at)
	}
	if depth++; depth > d.deepest {
		if f := d.descend(); f != nil {
			return f
		}
	}
	switch p.kind {
	case kindStruct:
		return d.fields(p, at, depth)
	case kindArray:
		return d.elements(p.elem, at, p.typ.Len(), depth)
	case kindPointer:
		return d.pointer(p.elem, at, depth)
	case kindSlice:
		return d.slice(p, at, depth)
	case kindMap:
		return d.entries(p, at, depth)
	default:
		return d.marshaled(p, at)
	}
}

// small fills to with raw elements from the head.
func (d *decoder) small(elem *plan, to []byte) *fault {
	from := d.take(len(to))
	switch {
	case d.failed:
		return truncated()
	case elem.bools && !elem.validBools(from):
		return badBool()
	}
	copy(to, from)
	return nil
}

var bytePlan = &plan{typ: reflect.TypeFor[byte](), kind: kindUint8, size: 1, align: 1, raw: true}

func (d *decoder) string(at addr) *fault {
	n := d.count()
	switch {
	case n >= Threshold:
		return d.expectMember(kindString, at, bytePlan, n)
	case d.failed || n > d.unread():
		return truncated()
	case n == 0:
		return nil
	}
	to := d.allocateSmall(n, 1)
	if to == nil {
		return d.exceeded()
	}
	copy(to, d.take(n))
	*at.asString() = stringOf(to)
	return nil
}

// shortStrings decodes as many as have a count of one byte and fit one block, by copying them
// together with their counts. It leaves all faults to the string after those.
func (d *decoder) shortStrings(all []string) (done int) {
	from, end := d.data[d.at:][:min(d.unread(), crumbBlock)], 0
	for ; done < len(all) && end < len(from) && from[end] < 0x80 && end+int(from[end]) < len(from); done++ {
		end += 1 + int(from[end])
	}
	to := d.allocateSmall(end, 1)
	if to == nil {
		return 0
	}
	copy(to, d.take(end))
	block := stringOf(to)
	for i := range all[:done] {
		n := 1 + int(block[0])
		all[i], block = block[1:n], block[n:]
	}
	return done
}

func (d *decoder) fields(p *plan, at addr, depth int) *fault {
	if len(p.runs) == 0 {
		return d.filler()
	}
	for i := range p.runs {
		r := &p.runs[i]
		if r.field == nil {
			if f := d.run(r, at); f != nil {
				return f
			}
			continue
		}
		mark := len(d.loose)
		if f := d.value(r.field.plan, at.add(r.offset), depth); f != nil || len(d.loose) > mark {
			if f = d.stepOut(f, mark, step{field: r.field.name}); f != nil {
				return f
			}
		}
	}
	return nil
}

func (d *decoder) filler() *fault {
	if d.byte() != 0 || d.failed {
		return malformed("lacks the zero for an empty struct")
	}
	return nil
}

func (d *decoder) run(r *run, at addr) *fault {
	from := d.take(r.size)
	if d.failed {
		return truncated()
	}
	for _, f := range r.bools {
		if !f.validBools(from[f.offset-r.offset:][:f.size]) {
			return badBool().within(step{field: f.name})
		}
	}
	copy(at.add(r.offset).bytes(r.size), from)
	return nil
}

func (d *decoder) elements(elem *plan, at addr, n, depth int) *fault {
	for i := 0; i < n; i++ {
		if elem.kind == kindString {
			if i += d.shortStrings(at.strings(n)[i:]); i == n {
				break
			}
		}
		mark := len(d.loose)
		if f := d.value(elem, at.add(i*elem.size), depth); f != nil || len(d.loose) > mark {
			if f = d.stepOut(f, mark, step{index: i}); f != nil {
				return f
			}
		}
	}
	return nil
}

func (d *decoder) pointer(elem *plan, at addr, depth int) *fault {
	switch present := d.byte(); {
	case present > 1:
		return malformed("has a pointer that is neither nil nor set")
	case d.failed || !d.claim(int(present), elem.least):
		return truncated()
	case present == 0:
		return nil
	case elem.raw && elem.size >= Threshold:
		return d.expectMember(kindPointer, at, elem, 1)
	case !d.spend(1, elem.size):
		return d.exceeded()
	}
	to := target(reflect.New(elem.typ))
	*at.asPointer() = to
	return d.value(elem, to, depth)
}

func (d *decoder) slice(p *plan, at addr, depth int) *fault {
	elem, n := p.elem, d.count()-1
	switch {
	case d.failed:
		return truncated()
	case n < 0:
		return nil
	case elem.raw && product(n, min(elem.size, Threshold)) >= Threshold:
		return d.expectMember(kindSlice, at, elem, n)
	case !d.claim(n, elem.least):
		return truncated()
	case elem.raw || n == 0:
		return d.smallSlice(elem, at, n)
	case !d.spend(n, elem.size):
		return d.exceeded()
	}
	s := at.asSlice()
	at.typed(p.typ).Elem().Grow(n)
	s.len, s.cap = n, n
	return d.elements(elem, s.data, n, depth)
}

func (d *decoder) smallSlice(elem *plan, at addr, n int) *fault {
	to := d.allocateSmall(n*elem.size, elem.align)
	if to == nil || elem.size == 0 && !d.spend(n, 1) { // a loop over elements of no size takes time
		return d.exceeded()
	}
	*at.asSlice() = sliceHeader{start(to), n, n}
	return d.small(elem, to)
}

func (d *decoder) marshaled(p *plan, at addr) *fault {
	form := d.take(d.count())
	switch {
	case d.failed:
		return truncated()
	case p.kind == kindText && len(form) > MaxText:
		return textTooLong(p, len(form))
	}
	// Only text takes a time that is out of proportion to its length.
	if p.kind == kindText {
		if d.text += len(form); d.text > MaxText && d.ctx.Err() != nil {
			return faultf(d.ctx.Err(), "%s was still to be unmarshaled", nameOf(p.typ))
		}
	}
	// A method that wrongly keeps its argument would otherwise see it turn into the next head.
	own := d.allocateSmall(len(form), 1)
	if own == nil {
		return d.exceeded()
	}
	copy(own, form)
	if err := p.unmarshal(at, own); err != nil {
		return faultf(ErrType, "%s rejects what the sender marshaled: %w", nameOf(p.typ), quotedError{err})
	}
	return nil
}
