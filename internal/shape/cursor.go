package shape

import (
	"reflect"
	"sync"
)

// A cursor gives the addresses of a map's entries in turn. Those of large keys and elements stay
// good, so that members within them can be lent.
type cursor struct {
	plan      *plan
	iter      reflect.MapIter
	key, elem addr

	keyCopy, elemCopy reflect.Value
}

func (c *cursor) next() bool {
	if !c.iter.Next() {
		return false
	}
	large := max(c.plan.key.size, c.plan.elem.size) >= Threshold
	if large && entriesShow() {
		c.key, c.elem = inPlace(c.iter)
		return true
	}
	if large || !c.keyCopy.IsValid() {
		key, elem := reflect.New(c.plan.key.typ), reflect.New(c.plan.elem.typ)
		c.key, c.elem, c.keyCopy, c.elemCopy = target(key), target(elem), key.Elem(), elem.Elem()
	}
	c.keyCopy.SetIterKey(&c.iter)
	c.elemCopy.SetIterValue(&c.iter)
	return true
}

// inPlace returns where the map itself keeps the current entry, or nils. Reflect only hands out
// copies, but its iterator has the addresses, in fields that it doesn't promise to keep.
func inPlace(iter reflect.MapIter) (key, elem addr) {
	state := reflect.ValueOf(iter).FieldByName("hiter")
	if state.Kind() != reflect.Struct {
		return addr{}, addr{}
	}
	k, e := state.FieldByName("key"), state.FieldByName("elem")
	if k.Kind() != reflect.UnsafePointer || e.Kind() != reflect.UnsafePointer {
		return addr{}, addr{}
	}
	return target(k), target(e)
}

// entriesShow reports whether inPlace works with this release of Go. If not, entries are copied.
var entriesShow = sync.OnceValue(func() bool {
	type block [256]byte // which a map keeps outside its slots
	wantKey, wantElem := block{1, 2, 3, 4, 5, 6, 7, 8}, block{8, 7, 6, 5, 4, 3, 2, 1}
	iter := reflect.ValueOf(map[block]block{wantKey: wantElem}).MapRange()
	iter.Next()
	key, elem := inPlace(*iter)
	return !key.isNil() && !elem.isNil() && [8]byte(key.bytes(8)) == [8]byte(wantKey[:]) && [8]byte(elem.bytes(8)) == [8]byte(wantElem[:])
})
