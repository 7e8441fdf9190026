package match

import (
	"math"
	"slices"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/sys"
)

// A Held is whatever a message is a part of.
type Held interface {
	// Discard frees a message that nothing will receive. No lock of this package is held.
	Discard()
}

// A Message is one that may have to wait for its receive. While it waits it belongs to
// this package, and then to whoever took it.
type Message struct {
	From *Source
	Tag  uint64
	Held Held

	waiting                  bool
	inAll, inSource, inGroup link[Message]
	entries                  *entry // one in each index
}

// Tags fall into groups, by a hash under which neighbours differ.
const groups = 256

func groupOf(tag uint64) uint8 { return uint8(tag * 0x9e3779b97f4a7c15 >> 56) }

// A census counts the unexpected messages, so that a receive can rule out a match
// without the master's lock. It changes only under that lock.
type census struct {
	all   atomic.Uint32
	byTag [groups]atomic.Uint32
}

func (c *census) of(tag uint64) *atomic.Uint32 { return &c.byTag[groupOf(tag)] }

func (c *census) count(m *Message, change int) {
	for _, counter := range [...]*atomic.Uint32{&c.all, c.of(m.Tag), &m.From.state} {
		sys.Release32(counter, counter.Load()+uint32(change))
	}
}

const (
	// glance is how many messages a receive tries in order before it uses an index.
	glance = 16
	// maxIndexes is how many classes have one. Another takes the place of the least
	// recently used, for the price of a scan.
	maxIndexes = 16
)

// unexpected holds the messages that wait. A class of receives that has to look far
// gets an index, which lasts until no message waits.
type unexpected struct {
	all     list[Message]
	groups  [groups]list[Message]
	indexes []*index // the most recently used last
	idle    []*index // empty
	spare   []*entry
}

type index struct {
	view
	buckets buckets[Message]
}

// A view is a class of receives, and the steering that confines them, if any.
type view struct {
	class
	strict *Steering
}

// key is the class's, but a confined receive sees a message's home too. That takes the place of
// the mask, which is the same throughout an index.
func (v view) key(from *Source, tag uint64) key {
	k := v.class.key(from, tag)
	if v.strict != nil {
		k.mask = uint64(v.strict.Home(from, tag))
	}
	return k
}

type entry struct {
	link[Message]
	index   *index
	sibling *entry
}

func (u *unexpected) add(m *Message) {
	m.waiting, m.inAll.value, m.inSource.value, m.inGroup.value = true, m, m, m
	u.groups[groupOf(m.Tag)].push(&m.inGroup)
	u.all.push(&m.inAll)
	m.From.unexpected.push(&m.inSource)
	for _, x := range u.indexes {
		u.enter(x, m)
	}
}

func (u *unexpected) enter(x *index, m *Message) {
	var e *entry
	if last := len(u.spare) - 1; last >= 0 {
		e, u.spare = u.spare[last], u.spare[:last]
	} else {
		e = new(entry)
	}
	e.value, e.index, e.sibling, m.entries = m, x, m.entries, e
	x.buckets.push(x.key(m.From, m.Tag), &e.link)
}

func (u *unexpected) recycle(e *entry) {
	*e = entry{}
	u.spare = append(u.spare, e)
}

func (u *unexpected) remove(m *Message) {
	m.waiting = false
	u.all.remove(&m.inAll)
	u.groups[groupOf(m.Tag)].remove(&m.inGroup)
	m.From.unexpected.remove(&m.inSource)
	for e := m.entries; e != nil; e = m.entries {
		e.index.buckets.remove(e.index.key(m.From, m.Tag), &e.link)
		m.entries = e.sibling
		u.recycle(e)
	}
	if u.all.first == nil {
		u.retireIndexes()
	}
}

// maxSpare is how many entries are kept for the next burst, along with the indexes' tables.
const maxSpare = 4096

func (u *unexpected) retireIndexes() {
	u.idle = append(u.idle, u.indexes...)
	if u.indexes = slices.Delete(u.indexes, 0, len(u.indexes)); len(u.spare) > maxSpare {
		u.idle, u.spare = nil, nil
	}
}

// find returns the oldest message that r matches and that its confinement admits, or nil.
func (u *unexpected) find(r *Receive, only *place) *Message {
	if r.Mask == math.MaxUint64 {
		if m, sure := glanceAt(&u.groups[groupOf(r.Tag)], r, only); sure {
			return m
		}
	}
	candidates := &u.all
	if r.From != nil {
		candidates = &r.From.unexpected
	}
	if m, sure := glanceAt(candidates, r, only); sure {
		return m
	}
	v, k := view{class: r.class()}, r.key()
	if only != nil {
		v.strict, k.mask = only.Steering, uint64(only.index)
	}
	return u.indexFor(v).buckets.oldest(k)
}

// glanceAt is find on the start of a list that holds every match.
func glanceAt(candidates *list[Message], r *Receive, only *place) (_ *Message, sure bool) {
	l := candidates.first
	for tried := 0; l != nil && tried < glance; l, tried = l.next, tried+1 {
		if m := l.value; r.Matches(m.From, m.Tag) && only.admits(m) {
			return m, true
		}
	}
	return nil, l == nil
}

func (u *unexpected) indexFor(v view) (x *index) {
	if i := slices.IndexFunc(u.indexes, func(x *index) bool { return x.view == v }); i >= 0 {
		x = u.indexes[i]
		u.indexes = append(slices.Delete(u.indexes, i, i+1), x)
		return x
	}
	if len(u.indexes) == maxIndexes {
		u.dropOldestIndex()
	}
	if last := len(u.idle) - 1; last >= 0 {
		x, u.idle = u.idle[last], u.idle[:last]
		x.view = v
	} else {
		x = &index{v, make(buckets[Message])}
	}
	for l := u.all.first; l != nil; l = l.next {
		u.enter(x, l.value)
	}
	u.indexes = append(u.indexes, x)
	return x
}

func (u *unexpected) dropOldestIndex() {
	for l := u.all.first; l != nil; l = l.next {
		at := &l.value.entries
		for (*at).index != u.indexes[0] {
			at = &(*at).sibling
		}
		e := *at
		*at = e.sibling
		u.recycle(e)
	}
	u.indexes = slices.Delete(u.indexes, 0, 1)
}
