package rc

// A queue is first in, first out. It takes no memory until it is used, and its entries keep their old
// contents for reuse.
type queue[T any] struct {
	slots       []T
	head, count int
}

func (q *queue[T]) len() int { return q.count }

func (q *queue[T]) at(i int) *T { return &q.slots[(q.head+i)&(len(q.slots)-1)] }

// push may move the entries.
func (q *queue[T]) push() *T {
	if q.count == len(q.slots) {
		grown := make([]T, max(2*len(q.slots), 2))
		copy(grown[copy(grown, q.slots[q.head:]):], q.slots[:q.head])
		q.slots, q.head = grown, 0
	}
	q.count++
	return q.at(q.count - 1)
}

func (q *queue[T]) pop() *T {
	oldest := q.at(0)
	q.head, q.count = (q.head+1)&(len(q.slots)-1), q.count-1
	return oldest
}
