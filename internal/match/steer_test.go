package match

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// A steeringModel runs random steps on a steering, and on plain lists.
type steeringModel struct {
	*testing.T
	rng      *rand.Rand
	master   *Master
	steering *Steering
	sources  []*Source
	recent   map[*Source]*Domain // the head that each connection holds

	domains []*Domain
	posted  [][]*waiter
	loads   []int
	turn    int
	waiting []*parcel

	indexed, overflowed bool
}

func TestSteeringAgainstAModel(t *testing.T) {
	for i, s := range []Steering{
		{Rule: RoundRobin},
		{Rule: LeastLoaded},
		{Rule: BySender},
		{Rule: BySender, Strict: true},
		{Rule: ByTag, TagBits: 0x1c},
		{Rule: ByTag, TagBits: 0x1c, Strict: true},
	} {
		for _, s.Places = range []int{1, 3, 8} {
			t.Run(fmt.Sprintf("rule-%d-strict-%v-places-%d", s.Rule, s.Strict, s.Places), func(t *testing.T) {
				runSteeringModel(t, s, rand.New(rand.NewPCG(uint64(i), uint64(s.Places))))
			})
		}
	}
}

func runSteeringModel(t *testing.T, s Steering, rng *rand.Rand) {
	m := &steeringModel{
		T: t, rng: rng, master: NewMaster(), steering: &s, recent: make(map[*Source]*Domain),
		domains: make([]*Domain, s.Places), posted: make([][]*waiter, s.Places), loads: make([]int, s.Places),
	}
	for range 8 {
		m.sources = append(m.sources, newSource(m.master))
	}
	for _, arrivals := range []int{50, 10, 90, 90, 10, 10, 50} {
		for range 400 {
			m.step(arrivals)
		}
	}
	if !m.indexed || !m.overflowed {
		t.Fatalf("the run used an index: %v, and a tail: %v", m.indexed, m.overflowed)
	}
	m.master.Close(errCause)
	m.expectAbandoned(func(*waiter) bool { return true })
	for i, d := range m.domains {
		if d == nil {
			continue
		}
		if _, ok := post(m.master, d, exactly(newSource(m.master), 0)); ok {
			t.Fatal("a closed master takes a receive")
		}
		m.close(i)
	}
	if len(m.master.steerings) > 0 {
		t.Fatal("the master keeps a steering that has no domain")
	}
}

func (m *steeringModel) step(arrivals int) {
	i := m.rng.IntN(m.steering.Places)
	switch n := m.rng.IntN(200); {
	case m.domains[i] == nil && n < 40:
		m.open(i)
	case m.domains[i] == nil || m.rng.IntN(100) < arrivals:
		m.arrive()
	case n == 0:
		m.close(i)
	case n == 1:
		m.replaceSource()
	case n < 10 && len(m.posted[i]) > 0:
		m.cancel(i, pick(m.rng, m.posted[i]))
	case n < 30:
		m.domains[i].AddLoad(-m.loads[i])
		m.loads[i] = 0
	default:
		m.post(i)
	}
	m.indexed = m.indexed || len(m.master.unexpected.indexes) > 0
}

func (m *steeringModel) open(i int) {
	m.domains[i] = newDomain(m.master, 4)
	if !m.master.Steer(m.domains[i], m.steering, i) || m.master.Steer(newDomain(m.master, 4), m.steering, i) {
		m.Fatal("a vacant place can't be taken exactly once")
	}
}

func (m *steeringModel) close(i int) {
	for len(m.posted[i]) > 0 {
		m.cancel(i, m.posted[i][0])
	}
	m.master.Forget(m.domains[i])
	m.domains[i], m.loads[i] = nil, 0
}

func (m *steeringModel) cancel(i int, w *waiter) {
	if !m.master.Cancel(m.domains[i], &w.Receive) || m.master.Cancel(m.domains[i], &w.Receive) {
		m.Fatal("a posted receive can't be cancelled exactly once")
	}
	m.posted[i] = slices.DeleteFunc(m.posted[i], func(other *waiter) bool { return other == w })
}

func (m *steeringModel) replaceSource() {
	gone := m.sources[0]
	m.sources = append(m.sources[1:], newSource(m.master))
	m.master.End(gone, errCause)
	m.expectAbandoned(func(w *waiter) bool { return w.From == gone })
}

func (m *steeringModel) expectAbandoned(chosen func(*waiter) bool) {
	for i := range m.posted {
		m.posted[i] = slices.DeleteFunc(m.posted[i], func(w *waiter) bool {
			if w.abandoned > 1 || chosen(w) != (w.abandoned == 1) {
				m.Fatalf("a receive was abandoned %d times, and its being due is %v", w.abandoned, chosen(w))
			}
			return chosen(w)
		})
	}
}

func (m *steeringModel) home(p *parcel) int {
	if m.steering.Rule == ByTag {
		return int(p.Tag>>2&7) % m.steering.Places
	}
	return m.steering.Home(p.From, 0)
}

func (m *steeringModel) takes(i int, w *waiter, p *parcel) bool {
	return w.wants(p) && (!m.steering.Strict || m.home(p) == i)
}

func (m *steeringModel) post(i int) {
	w := new(waiter)
	w.Waiter, w.Mask = w, pick(m.rng, []uint64{0, 0, 3, math.MaxUint64})
	if w.Tag = m.rng.Uint64N(64) & w.Mask; m.rng.IntN(4) == 0 {
		w.From = pick(m.rng, m.sources)
	}
	var want *Message
	if at := slices.IndexFunc(m.waiting, func(p *parcel) bool { return m.takes(i, w, p) }); at >= 0 {
		want = &m.waiting[at].Message
		m.waiting = slices.Delete(m.waiting, at, at+1)
		m.loads[i]++
	} else {
		m.posted[i] = append(m.posted[i], w)
	}
	if found, ok := post(m.master, m.domains[i], &w.Receive); found != want || !ok {
		m.Fatalf("a receive of %#x under %#x in place %d found %+v and %v, not %+v", w.Tag, w.Mask, i, found, ok, want)
	}
	m.overflowed = m.overflowed || m.domains[i].tail.first != nil
}

// choose returns the place and the position of the receive that the rule gives a message to.
func (m *steeringModel) choose(p *parcel) (place, at int) {
	first := m.turn
	if m.steering.Rule >= BySender {
		first = m.home(p)
	}
	place = -1
	for step := range m.steering.Places {
		i := (first + step) % m.steering.Places
		found := slices.IndexFunc(m.posted[i], func(w *waiter) bool { return m.takes(i, w, p) })
		if found >= 0 && (place < 0 || m.steering.Rule == LeastLoaded && m.loads[i] < m.loads[place]) {
			place, at = i, found
		}
	}
	return place, at
}

func (m *steeringModel) arrive() {
	p := &parcel{Message: Message{From: pick(m.rng, m.sources), Tag: m.rng.Uint64N(64)}}
	var want, got *Receive
	if i, at := m.choose(p); i >= 0 {
		want = &m.posted[i][at].Receive
		m.posted[i] = slices.Delete(m.posted[i], at, at+1)
		m.loads[i], m.turn = m.loads[i]+1, i+1
	} else {
		m.waiting = append(m.waiting, p)
	}
	d := m.recent[p.From]
	if d != nil {
		got = d.Take(p.From, p.Tag)
	}
	if got == nil {
		if got, d = m.master.Arrive(&p.Message); d != nil {
			m.recent[p.From] = d
		}
	}
	if got != want {
		m.Fatalf("tag %#x went to %+v, not %+v", p.Tag, got, want)
	}
}

// Clients often make several connections each, of which only some carry requests.
func TestSendersSpreadEvenly(t *testing.T) {
	const each = 100
	for _, places := range []int{2, 3, 4, 16, 256} {
		for stride := 1; stride <= 8; stride++ {
			s, counts := Steering{Rule: BySender, Places: places}, make([]int, places)
			var from Source
			for range each * places {
				from.serial += uint32(stride)
				counts[s.Home(&from, 0)]++
			}
			if slices.Min(counts) < each*9/10 || slices.Max(counts) > each*11/10 {
				t.Errorf("of every %d senders, the places get %v", stride, counts)
			}
		}
	}
}

// BenchmarkStrictBacklog takes a place's message from behind many that wait for another.
func BenchmarkStrictBacklog(b *testing.B) {
	for _, backlog := range backlogs {
		b.Run(fmt.Sprint("foreign=", backlog), func(b *testing.B) {
			m := NewMaster()
			d, from := newDomain(m, HeadSize), newSource(m)
			m.Steer(d, &Steering{Rule: ByTag, Places: 2, TagBits: 1, Strict: true}, 1)
			for range backlog {
				m.Arrive(&Message{From: from})
			}
			r, msg := new(Receive), &Message{From: from, Tag: 1}
			step := func() {
				m.Arrive(msg)
				if got, _ := post(m, d, r); got != msg {
					b.Fatal("the receive missed its message")
				}
			}
			for step(); b.Loop(); {
				step()
			}
		})
	}
}
