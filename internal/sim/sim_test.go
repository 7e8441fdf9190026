package sim

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestEventsKeepTheirOrder(t *testing.T) {
	w := New(1)
	var got []int
	for i, delay := range []time.Duration{3, 1, 3, 1, 9} {
		w.After(delay, func() { got = append(got, i) })
	}
	if !w.RunUntil(5, func() bool { return len(got) == 3 }) || w.Now() != Start+3 {
		t.Errorf("stopped at %v", w.Now())
	}
	if w.Run(5); !slices.Equal(got, []int{1, 3, 0, 2}) || w.Now() != Start+8 {
		t.Errorf("%v by %v", got, w.Now())
	}
}

func TestAlarmRingsOnceAtTheEarliest(t *testing.T) {
	w := New(1)
	var rings []time.Duration
	a := w.NewAlarm(func() { rings = append(rings, w.Now()-Start) })
	for _, at := range []time.Duration{Start + 5, Start + 2, 0, Start + 7} {
		a.Set(at)
	}
	w.Run(3)
	a.Set(Start + 9)
	if w.Run(10); !slices.Equal(rings, []time.Duration{2, 9}) {
		t.Errorf("it rang at %v", rings)
	}
}

// traverse sends a numbered packet every microsecond, and returns the numbers that arrive.
func traverse(seed uint64, c Conditions, count int) (got []int) {
	w := New(seed)
	path := w.NewLink(c).To(func(p Packet) { got = append(got, int(binary.BigEndian.Uint32(p.Bytes))) })
	for i := range count {
		path(Packet{Bytes: binary.BigEndian.AppendUint32(nil, uint32(i))})
		w.Run(time.Microsecond)
	}
	w.Run(time.Second)
	return got
}

func TestChance(t *testing.T) {
	const count = 20000
	for _, c := range []struct {
		Conditions
		share  float64
		sorted bool
		gap    int // that must occur
	}{
		{Conditions{Jitter: time.Millisecond}, 1, true, 0},
		{Conditions{Loss: 0.2}, 0.8, true, 1},
		{Conditions{Loss: 0.2, Burst: 30}, 0.8, true, 30},
		{Conditions{Duplicate: 0.1}, 1.1, true, 0},
		{Conditions{Reorder: 0.1, Lag: time.Millisecond}, 1, false, 0},
	} {
		got, gap := traverse(1, c.Conditions, count), 0
		for i := range got[1:] {
			gap = max(gap, got[i+1]-got[i]-1)
		}
		if share := float64(len(got)) / count; math.Abs(share-c.share) > 0.03 || slices.IsSorted(got) != c.sorted || gap < c.gap {
			t.Errorf("%+v: %.3f arrived, with a gap of %d", c, share, gap)
		}
	}
}

func TestSeedDecides(t *testing.T) {
	c := Conditions{Jitter: time.Microsecond, Loss: 0.1, Burst: 3, Reorder: 0.1, Duplicate: 0.1, Lag: time.Millisecond}
	if first := traverse(7, c, 500); !slices.Equal(first, traverse(7, c, 500)) || slices.Equal(first, traverse(8, c, 500)) {
		t.Error("a run doesn't depend on its seed, or not on that alone")
	}
}

func TestSharedQueue(t *testing.T) {
	w := New(1)
	l := w.NewLink(Conditions{Bandwidth: 1000, Queue: 3, Mark: 2, Delay: time.Second})
	var got []string
	send := func(name string) {
		l.To(func(p Packet) { got = append(got, fmt.Sprint(name, w.Now()-Start, p.Marked)) })(Packet{Bytes: make([]byte, 100)})
	}
	for _, name := range []string{"a", "b", "c", "d"} {
		send(name)
	}
	Partition(time.Second, l)
	w.Run(time.Second / 2)
	send("e")
	w.Run(time.Second / 2)
	send("f")
	w.Run(time.Minute)
	if want := []string{"a1.1s false", "b1.2s false", "c1.3s true", "f2.1s false"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if l.Counters != (Counters{Sent: 6, Lost: 1, Overflowed: 1, Marked: 1}) {
		t.Errorf("counted %+v", l.Counters)
	}
}

// A witness is a test whose failure is expected.
type witness struct {
	testing.TB
	failed bool
	log    string
}

func (w *witness) Failed() bool                    { return w.failed }
func (w *witness) Logf(format string, args ...any) { w.log += fmt.Sprintf(format, args...) }

func TestFailureNamesItsSeed(t *testing.T) {
	if *onlySeed != 0 || *seedCount != 0 {
		t.Skip("this test picks its own seeds")
	}
	w, runs, third := &witness{TB: t}, 0, New(3).Uint64()
	test := func(world *World) { runs, w.failed = runs+1, world.Uint64() == third }
	if Seeds(w, 2, test); runs != 2 || w.log != "" {
		t.Errorf("%d runs logged %q", runs, w.log)
	}
	if Seeds(w, 9, test); runs != 5 || !strings.HasSuffix(w.log, "-seed 3") {
		t.Errorf("%d runs logged %q", runs, w.log)
	}
	*onlySeed, w.failed = 3, false
	defer func() { *onlySeed = 0 }()
	if Seeds(w, 9, test); runs != 6 || !w.failed {
		t.Error("the flag didn't replay the failure")
	}
}
