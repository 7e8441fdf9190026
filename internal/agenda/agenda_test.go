package agenda

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

type owner struct{ timer Timer[owner] }

func TestAgainstAMap(t *testing.T) {
	var (
		a      Agenda[owner]
		owners [20]owner
	)
	random, running := rand.New(rand.NewPCG(1, 1)), make(map[*owner]time.Duration)
	for step := range 10_000 {
		if o := &owners[random.IntN(len(owners))]; random.IntN(3) <= step/100%3 { // the agenda fills and empties by turns
			a.Stop(&o.timer)
			delete(running, o)
		} else {
			running[o] = time.Duration(random.IntN(50))
			a.Set(&o.timer, o, running[o])
		}
		listed := make(map[*owner]time.Duration)
		for o := range a.Owners() {
			listed[o] = o.timer.Due()
		}
		next, runs := a.Next()
		if a.Len() != len(running) || runs != (len(running) > 0) || !maps.Equal(listed, running) {
			t.Fatalf("step %d: %d timers run, %v; want %v", step, a.Len(), listed, running)
		}
		if runs && next != slices.Min(slices.Collect(maps.Values(running))) {
			t.Fatalf("step %d: the next is at %v, among %v", step, next, running)
		}
		if due, found := running[a.Overdue(next)]; found != runs || due != next || a.Overdue(next-1) != nil {
			t.Fatalf("step %d: the wrong timer is overdue at %v, or just before", step, next)
		}
	}
}
