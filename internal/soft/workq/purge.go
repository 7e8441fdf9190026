package workq

// Purge drops the completions of a queue pair, and keeps the others in order.
func (q *Completions) Purge(qp uint32) {
	q.mu.Lock()
	for range q.ring.Len() {
		if c := *q.ring.Pop(); c.QPN != qp {
			*q.ring.Push() = c
		}
	}
	q.publish()
}
