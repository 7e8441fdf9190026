package shape

import "bytes"

// expect reads the start of a head, and checks that it describes t.
func (d *decoder) expect(t *Type) *fault {
	if bytes.HasPrefix(d.data, t.prefix) {
		d.take(len(t.prefix))
		return nil
	}
	if string(d.take(len(magic))) != magic {
		return faultf(ErrType, "the message isn't an object; send it with object.Send, or receive it with Peer.Recv")
	}
	if version := d.byte(); version != Version && !d.failed {
		return faultf(errVersion, "the object's format is of version %d, not %d; use the same release of Darter at both ends", version, Version)
	}
	order, theirs := d.byte(), d.take(d.uint16())
	switch {
	case d.failed:
		return truncated()
	case order != byteOrder:
		return faultf(ErrType, "the sender's processor has another byte order; use an encoding that converts")
	}
	// The types may still be alike, if one end has two names where the other has one.
	c := comparison{theirs, map[pairing]bool{}, &d.budget}
	return c.compare(t.root, 0, 0)
}

type comparison struct {
	theirs description
	// seen has the pairs that are alike, or will be if all others are.
	seen   map[pairing]bool
	budget *budget
}

type pairing struct {
	ours *plan
	at   int
}

// freePairings aren't charged, so that a low limit doesn't hide a mismatch.
const freePairings = 64

func (c *comparison) compare(p *plan, at, depth int) *fault {
	if c.seen[pairing{p, at}] {
		return nil
	}
	if c.seen[pairing{p, at}] = true; len(c.seen) > freePairings && !c.budget.spend(1, recordCost) {
		return c.budget.exceeded()
	}
	if depth++; depth > c.budget.deepest {
		if f := c.budget.descend(); f != nil {
			return f
		}
	}
	n, ok := c.theirs.node(at)
	switch {
	case !ok:
		return badDescription()
	case !n.resembles(p):
		return c.differ(p, at)
	case p.kind.scalar() && n.count != p.size:
		return faultf(ErrType, "the sender's %v has %d bytes, and the receiver's %d; use a type of fixed size", reflected[p.kind], n.count, p.size)
	case p.kind == kindStruct:
		return c.compareFields(p, n, depth)
	case p.elem == nil:
		return nil
	}
	if p.key != nil {
		if f := c.compare(p.key, n.key, depth); f != nil {
			return f.within(step{text: intoKey})
		}
	}
	f := c.compare(p.elem, n.elem, depth)
	if f != nil && p.kind != kindPointer {
		f.within(step{text: "[]"})
	}
	return f
}

func (n *node) resembles(p *plan) bool {
	return n.kind == p.kind && (p.kind != kindArray || n.count == p.typ.Len())
}

const levelsShown = 6

func (c *comparison) differ(p *plan, at int) *fault {
	return faultf(ErrType, "the sender has %s, and the receiver %s", c.theirs.name(at, levelsShown), nameOf(p.typ))
}

func (c *comparison) compareFields(p *plan, n node, depth int) *fault {
	sameLayout := n.layout == p.layout()
	for i := range p.fields {
		ours := &p.fields[i]
		theirs, f := c.matchField(ours, &n, i)
		if f == nil {
			f = c.compare(ours.plan, theirs.at, depth)
		}
		if f != nil {
			return f.within(step{field: ours.name})
		}
		sameLayout = sameLayout && theirs.offset == p.offsetOf(*ours)
	}
	if n.count > len(p.fields) {
		return c.extraField(p, &n)
	}
	if !sameLayout {
		return differentLayouts(p, n.layout)
	}
	return nil
}

// matchField reads the sender's next field, which is its i-th, and checks the name.
func (c *comparison) matchField(ours *field, n *node, i int) (describedField, *fault) {
	if i == n.count {
		return describedField{}, faultf(ErrType, "the sender has no such field, and the receiver has %s", nameOf(ours.typ))
	}
	theirs, ok := n.nextField()
	if !ok {
		return theirs, badDescription()
	}
	if string(theirs.name) != ours.name {
		return theirs, faultf(ErrType, "the sender has the field %s %s there, and the receiver %s %s; names and order must agree",
			quote(string(theirs.name)), c.theirs.name(theirs.at, levelsShown), ours.name, nameOf(ours.typ))
	}
	return theirs, nil
}

func (c *comparison) extraField(p *plan, n *node) *fault {
	extra, ok := n.nextField()
	if !ok {
		return badDescription()
	}
	return faultf(ErrType, "the sender has a field %s %s, which the receiver's %s lacks",
		quote(string(extra.name)), c.theirs.name(extra.at, levelsShown), nameOf(p.typ))
}

func differentLayouts(p *plan, theirs int) *fault {
	if theirs == 0 || !p.raw {
		return faultf(ErrType, "%s has skipped fields at one end, and is plain memory at the other; give both ends a skipped field, or neither", nameOf(p.typ))
	}
	return faultf(ErrType, "%s is laid out differently, in %d bytes at the sender and %d at the receiver; order its fields so that it needs no padding",
		nameOf(p.typ), theirs-1, p.size)
}

func badDescription() *fault { return malformed("has a broken description of its type") }
