package shape

import "reflect"

// An entry is a key and an element on their way into a map, which copies them. One that has
// large members waits until those have been read.
type entry struct {
	table     reflect.Value
	key, elem reflect.Value // pointers
	path      *step
}

func (d *decoder) entries(p *plan, at addr, depth int) *fault {
	e := new(entry)
	n, f := d.makeMap(p, at, e)
	for ; f == nil && n > 0; n-- {
		if f = d.blankEntry(p, e); f != nil {
			break
		}
		mark := len(d.loose)
		if f = d.value(p.key, target(e.key), depth); f != nil {
			return f.within(step{text: intoKey})
		}
		keyed := len(d.loose)
		if f = d.value(p.elem, target(e.elem), depth); f != nil || len(d.loose) > mark {
			f = d.postpone(p, e, f, mark, keyed)
		} else {
			f = e.insert()
		}
	}
	return f
}

// makeMap reads a map's count, and makes it as e's table.
func (d *decoder) makeMap(p *plan, at addr, e *entry) (int, *fault) {
	n := d.count() - 1
	switch {
	case d.failed:
		return 0, truncated()
	case n < 0:
		return 0, nil
	case n > 1 && p.key.least == 0:
		return 0, duplicateKey()
	case !d.claim(n, p.key.least+p.elem.least):
		return 0, truncated()
	case !d.spendOnMap(p, n):
		return 0, d.exceeded()
	}
	e.table = reflect.MakeMapWithSize(p.typ, n)
	*at.asPointer() = target(e.table)
	return n, nil
}

// blankEntry gives e a key and an element that are zero.
func (d *decoder) blankEntry(p *plan, e *entry) *fault {
	if e.key.IsValid() {
		e.key.Elem().SetZero()
		e.elem.Elem().SetZero()
		return nil
	}
	if !d.spend(1, p.key.size) || !d.spend(1, p.elem.size) {
		return d.exceeded()
	}
	e.key, e.elem = reflect.New(p.key.typ), reflect.New(p.elem.typ)
	return nil
}

// postpone is stepOut for an entry, and takes e's key and element over. The loose paths from mark
// are those within the key, and the ones from keyed within the element.
func (d *decoder) postpone(p *plan, e *entry, f *fault, mark, keyed int) *fault {
	into := step{key: p.key, keyAt: target(e.key)}
	if keyed > mark {
		into = step{text: unknownKey}
	}
	if f != nil {
		return f.within(into)
	}
	if !d.spend(1, recordCost) {
		return d.exceeded()
	}
	waiting := *e
	e.key, e.elem = reflect.Value{}, reflect.Value{}
	waiting.path = &step{text: intoKey}
	d.waiting = append(d.waiting, waiting)

	join(d.loose[mark:keyed], waiting.path)
	join(d.loose[keyed:], &into)
	d.loose = append(d.loose[:mark], &waiting.path.outer, &into.outer)
	return nil
}

func (e *entry) insert() *fault {
	before := e.table.Len()
	if e.table.SetMapIndex(e.key.Elem(), e.elem.Elem()); e.table.Len() == before {
		return duplicateKey()
	}
	return nil
}

func duplicateKey() *fault {
	return malformed("has a map with two equal keys; keys must differ in what is sent of them")
}
