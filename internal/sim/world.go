// Package sim is a network in virtual time, for testing protocols that do no I/O and read no clock.
// A run depends on its seed alone, so a failure can be replayed. It knows no protocol: a test joins its
// nodes with links, and gives each node an alarm.
//
// A world and all that is in it belong to one goroutine.
package sim

import (
	"container/heap"
	"math/rand/v2"
	"time"
)

// Start is the time at which a world begins. It isn't zero, which protocols take for "never".
const Start = time.Second

// A World is a clock, the events to come, and a source of chance.
type World struct {
	*rand.Rand
	now    time.Duration
	events events
	count  uint64
}

// New returns a world in which nothing has happened.
func New(seed uint64) *World { return &World{Rand: rand.New(rand.NewPCG(seed, 0)), now: Start} }

// Now returns the virtual time.
func (w *World) Now() time.Duration { return w.now }

// Chance is true with probability p.
func (w *World) Chance(p float64) bool { return p > 0 && w.Float64() < p }

// UpTo returns a random duration from zero to limit.
func (w *World) UpTo(limit time.Duration) time.Duration {
	return time.Duration(w.Int64N(int64(limit) + 1))
}

// Pick returns one of the choices at random.
func Pick[T any](w *World, choices ...T) T { return choices[w.IntN(len(choices))] }

// After has f called after a delay. Events of one instant keep the order in which they were asked for.
func (w *World) After(delay time.Duration, f func()) {
	w.count++
	heap.Push(&w.events, &event{w.now + max(delay, 0), w.count, f})
}

// Run lets a span of time pass.
func (w *World) Run(span time.Duration) { w.RunUntil(span, func() bool { return false }) }

// RunUntil stops after the event that makes done true, or else once the limit has passed. It reports which.
func (w *World) RunUntil(limit time.Duration, done func() bool) bool {
	for end := w.now + limit; !done(); {
		if len(w.events) == 0 || w.events[0].at > end {
			w.now = end
			return false
		}
		e := heap.Pop(&w.events).(*event)
		w.now = e.at
		e.run()
	}
	return true
}

// An Alarm calls a function once, at the earliest of the times that it has been set to since it last did.
type Alarm struct {
	world   *World
	ring    func()
	at      time.Duration // zero unless it is set
	setting uint64
}

// NewAlarm returns an alarm that isn't set.
func (w *World) NewAlarm(ring func()) *Alarm { return &Alarm{world: w, ring: ring} }

// Set has the alarm ring no later than at. Zero means never.
func (a *Alarm) Set(at time.Duration) {
	if at == 0 || a.at != 0 && a.at <= at {
		return
	}
	a.at = at
	a.setting++
	setting := a.setting
	a.world.After(at-a.world.now, func() {
		if a.setting == setting {
			a.at = 0
			a.ring()
		}
	})
}

type event struct {
	at    time.Duration
	order uint64
	run   func()
}

type events []*event

func (e events) Len() int      { return len(e) }
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e *events) Push(x any)   { *e = append(*e, x.(*event)) }

func (e events) Less(i, j int) bool {
	return e[i].at < e[j].at || e[i].at == e[j].at && e[i].order < e[j].order
}

func (e *events) Pop() any {
	last := len(*e) - 1
	x := (*e)[last]
	(*e)[last], *e = nil, (*e)[:last]
	return x
}
