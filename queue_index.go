package darter

// This file finds a queue's op by its id, for Cancel. A deep queue gets an index at its first search, and gives that
// up after twice its depth in further posts. So searches take constant time on average, and a queue that cancels
// nothing pays nothing.

// maxScanned is the depth up to which a queue is searched without an index.
const maxScanned = 256

// An opIndex lists the ops that have been posted with each id. They may have ended since, and serve another.
type opIndex struct {
	latest  map[uint64]int32 // places in entries, counted from one
	entries []indexEntry
}

type indexEntry struct {
	op      *op
	earlier int32 // with the same id
}

func (x *opIndex) add(o *op) {
	x.entries = append(x.entries, indexEntry{o, x.latest[o.id]})
	x.latest[o.id] = int32(len(x.entries))
}

func (o *op) awaitedAs(id uint64) bool { return o.id == id && !o.done() }

// find returns an op with an id that hasn't ended, or nil. The posts have been submitted.
func (q *Queue) find(id uint64) *op {
	if len(q.ops) <= maxScanned {
		for i := range q.ops {
			if o := &q.ops[i]; o.awaitedAs(id) {
				return o
			}
		}
		return nil
	}
	if q.index == nil {
		q.index = &opIndex{latest: make(map[uint64]int32, q.outstanding)}
		for i := range q.ops {
			if o := &q.ops[i]; !o.done() {
				q.index.add(o)
			}
		}
	}
	x := q.index
	for at := x.latest[id]; at != 0; at = x.entries[at-1].earlier {
		if o := x.entries[at-1].op; o.awaitedAs(id) {
			x.latest[id] = at
			return o
		}
	}
	delete(x.latest, id)
	return nil
}

// indexStaged precedes the submission of the posts, while there is an index.
func (q *Queue) indexStaged() {
	add := func(l opList) {
		for o := l.first; o != nil; o = o.next {
			q.index.add(o)
		}
	}
	for _, b := range q.batches {
		add(b.opList)
	}
	add(q.current.opList)
	if add(q.receives); len(q.index.entries) > 3*len(q.ops) {
		q.index = nil
	}
}
