package match

// A link is a value's place in one list. It lies within the value, so that joining a
// list allocates nothing.
type link[T any] struct {
	prev, next *link[T]
	value      *T
}

// A list is doubly linked, oldest first. It may be moved by assignment.
type list[T any] struct{ first, last *link[T] }

func (q *list[T]) push(l *link[T]) {
	if l.prev, l.next = q.last, nil; q.last == nil {
		q.first = l
	} else {
		q.last.next = l
	}
	q.last = l
}

func (q *list[T]) remove(l *link[T]) {
	if l.prev == nil {
		q.first = l.next
	} else {
		l.prev.next = l.next
	}
	if l.next == nil {
		q.last = l.prev
	} else {
		l.next.prev = l.prev
	}
}

// A class is the receives that look at the same parts of a message.
type class struct {
	mask     uint64
	bySource bool
}

func (r *Receive) class() class { return class{r.Mask, r.From != nil} }

// A key is what the receives of one class see of a message.
type key struct {
	mask, tag uint64
	from      *Source
}

func (r *Receive) key() key { return key{r.Mask, r.Tag, r.From} }

func (c class) key(from *Source, tag uint64) key {
	if !c.bySource {
		from = nil
	}
	return key{c.mask, tag & c.mask, from}
}

// buckets holds a list for each key that has values.
type buckets[T any] map[key]list[T]

func (b buckets[T]) push(k key, l *link[T]) {
	bucket := b[k]
	bucket.push(l)
	b[k] = bucket
}

func (b buckets[T]) remove(k key, l *link[T]) {
	bucket := b[k]
	if bucket.remove(l); bucket.first == nil {
		delete(b, k)
	} else {
		b[k] = bucket
	}
}

func (b buckets[T]) oldest(k key) *T {
	if first := b[k].first; first != nil {
		return first.value
	}
	return nil
}
