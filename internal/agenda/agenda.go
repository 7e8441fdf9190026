// Package agenda orders the timers of a state machine that reads no clock. Nothing in it is safe for concurrent use.
package agenda

import (
	"container/heap"
	"iter"
	"time"
)

// A Timer is a field of its owner, and so costs no allocation. The zero value is stopped. It must not be copied while it runs.
type Timer[Owner any] struct {
	owner *Owner
	due   time.Duration
	place int // in the heap, from 1; 0 if it is stopped
}

// Due returns the time that it was last set to.
func (t *Timer[Owner]) Due() time.Duration { return t.due }

// An Agenda holds the timers that run. The zero value is empty.
type Agenda[Owner any] struct{ timers timers[Owner] }

// Len returns the number of timers that run.
func (a *Agenda[Owner]) Len() int { return len(a.timers) }

// Set starts an owner's timer, or moves it.
func (a *Agenda[Owner]) Set(t *Timer[Owner], owner *Owner, due time.Duration) {
	if t.owner, t.due = owner, due; t.place == 0 {
		heap.Push(&a.timers, t)
	} else {
		heap.Fix(&a.timers, t.place-1)
	}
}

// Stop stops a timer, if it runs.
func (a *Agenda[Owner]) Stop(t *Timer[Owner]) {
	if t.place != 0 {
		heap.Remove(&a.timers, t.place-1)
	}
}

// Next returns when the first timer is due, if any runs.
func (a *Agenda[Owner]) Next() (time.Duration, bool) {
	if len(a.timers) == 0 {
		return 0, false
	}
	return a.timers[0].due, true
}

// Overdue returns the owner of the first timer if that is due by now, or else nil. The timer runs on until it is set or stopped.
func (a *Agenda[Owner]) Overdue(now time.Duration) *Owner {
	if len(a.timers) == 0 || a.timers[0].due > now {
		return nil
	}
	return a.timers[0].owner
}

// Owners yields those whose timers run, in no order. No timer may be set or stopped meanwhile.
func (a *Agenda[Owner]) Owners() iter.Seq[*Owner] {
	return func(yield func(*Owner) bool) {
		for _, t := range a.timers {
			if !yield(t.owner) {
				return
			}
		}
	}
}

// timers implements heap.Interface.
type timers[Owner any] []*Timer[Owner]

func (h timers[Owner]) Len() int           { return len(h) }
func (h timers[Owner]) Less(i, j int) bool { return h[i].due < h[j].due }

func (h timers[Owner]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place, h[j].place = i+1, j+1
}

func (h *timers[Owner]) Push(added any) {
	t := added.(*Timer[Owner])
	*h = append(*h, t)
	t.place = len(*h)
}

func (h *timers[Owner]) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], *h, t.place = nil, (*h)[:last], 0
	return t
}
