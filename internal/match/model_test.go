package match

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

var errCause = errors.New("the cause")

type waiter struct {
	Receive
	home      *Domain
	abandoned int
}

func (w *waiter) Abandon(err error) {
	if errors.Is(err, errCause) {
		w.abandoned++
	}
}

func (w *waiter) wants(m *parcel) bool {
	return (w.From == nil || w.From == m.From) && (w.Tag^m.Tag)&w.Mask == 0
}

type parcel struct {
	Message
	discarded int
}

func (p *parcel) Discard() { p.discarded++ }

func newDomain(m *Master, headSize int) *Domain {
	d := new(Domain)
	d.Init(m, headSize)
	return d
}

func newSource(m *Master) *Source {
	s := new(Source)
	s.Init(m)
	s.Adopt(m, new(Domain))
	return s
}

// post does as a queue does.
func post(m *Master, d *Domain, r *Receive) (found *Message, ok bool) {
	d.Hold()
	ok = d.TryPost(r)
	if d.Release(); ok {
		return nil, true
	}
	return m.Post(d, r)
}

// A model runs random steps on a master, and on two plain lists.
type model struct {
	*testing.T
	rng     *rand.Rand
	master  *Master
	domains []*Domain
	sources []*Source
	gone    map[*Source]bool
	tags    uint64

	posted  []*waiter
	waiting []*parcel

	mostIndexes, longestTail int
}

func TestAgainstAModel(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
			m := &model{T: t, rng: rand.New(rand.NewPCG(seed, 0)), master: NewMaster(), gone: make(map[*Source]bool), tags: 64 << (seed % 3 * 2)}
			for _, headSize := range []int{HeadSize, 0, 3, HeadSize, 1}[:1+seed%5] {
				m.domains = append(m.domains, newDomain(m.master, headSize))
			}
			m.sources = []*Source{newSource(m.master), newSource(m.master), newSource(m.master)}
			for _, arrivals := range []int{50, 10, 90, 90, 10, 0, 90, 90, 50} {
				for range 1000 {
					m.step(arrivals)
				}
				for arrivals == 0 && len(m.waiting) > 0 { // so that the indexes are retired, and used again
					m.remove()
				}
			}
			if m.close(); m.mostIndexes != maxIndexes || m.longestTail == 0 {
				t.Fatalf("the run had at most %d indexes, and %d buckets in the tail", m.mostIndexes, m.longestTail)
			}
		})
	}
}

func pick[T any](rng *rand.Rand, from []T) T { return from[rng.IntN(len(from))] }

func (m *model) step(arrivals int) {
	switch n := m.rng.IntN(1000); {
	case n == 0:
		m.end()
	case n < 3:
		m.forget(pick(m.rng, m.domains))
	case n < 40 && len(m.posted) > 0:
		m.cancel(pick(m.rng, m.posted))
	case n < 60 && len(m.waiting) > 0:
		m.remove()
	case n < 120:
		w := m.newWaiter()
		m.expectOldest(w, m.master.Take(&w.Receive))
	case m.rng.IntN(100) < arrivals:
		m.arrive()
	default:
		m.post(m.newWaiter())
	}
	m.mostIndexes = max(m.mostIndexes, len(m.master.unexpected.indexes))
	m.longestTail = max(m.longestTail, len(m.master.tail.buckets))
	if counted := int(m.master.census.all.Load()); counted != len(m.waiting) {
		m.Fatalf("the census has %d messages, and the model %d", counted, len(m.waiting))
	}
}

func (m *model) newWaiter() *waiter {
	w := &waiter{home: pick(m.rng, m.domains)}
	if w.Waiter, w.Mask = w, math.MaxUint64; m.rng.IntN(2) == 0 {
		w.Mask ^= m.rng.Uint64N(16) // with and without a source, twice as many classes as indexes
	}
	if w.Tag = m.rng.Uint64N(m.tags) & w.Mask; m.rng.IntN(2) == 0 {
		if w.From = pick(m.rng, m.sources); m.rng.IntN(2) == 0 {
			w.home = w.From.Own
		}
	}
	return w
}

func (m *model) expectOldest(w *waiter, found *Message) {
	var want *Message
	if i := slices.IndexFunc(m.waiting, w.wants); i >= 0 {
		want = &m.waiting[i].Message
		m.waiting = slices.Delete(m.waiting, i, i+1)
	}
	if found != want {
		m.Fatalf("a receive of %#x under %#x found %+v, not %+v", w.Tag, w.Mask, found, want)
	}
}

func (m *model) post(w *waiter) {
	found, ok := post(m.master, w.home, &w.Receive)
	if m.expectOldest(w, found); ok != (found != nil || !m.gone[w.From]) {
		m.Fatalf("Post reports %v, and the source's end is %v", ok, m.gone[w.From])
	}
	if ok && found == nil {
		m.posted = append(m.posted, w)
	}
}

func (m *model) arrive() {
	p := &parcel{Message: Message{From: pick(m.rng, m.sources[len(m.sources)-3:]), Tag: m.rng.Uint64N(m.tags)}}
	p.Held = p
	if len(m.posted) > 0 && m.rng.IntN(4) == 0 { // a run of like messages
		p.Tag = m.posted[len(m.posted)/2].Tag
	}
	recent := pick(m.rng, m.domains)
	recent.Hold()
	r := recent.Take(p.From, p.Tag)
	if recent.Release(); r == nil && m.rng.IntN(2) == 0 {
		if r, _ = m.master.Match(p.From, p.Tag); r != nil && r.Waiter.(*waiter).home.room == 0 {
			m.Fatal("Match took a receive that needs its message whole")
		}
	}
	if r == nil {
		r, _ = m.master.Arrive(&p.Message)
	}
	i := slices.IndexFunc(m.posted, func(w *waiter) bool { return w.wants(p) && (r == nil || w.home == r.Waiter.(*waiter).home) })
	switch {
	case r == nil && i < 0:
		m.waiting = append(m.waiting, p)
	case i < 0 || r != &m.posted[i].Receive:
		m.Fatalf("tag %#x went to %+v, but the oldest receive for it is number %d", p.Tag, r, i)
	case m.master.Cancel(m.posted[i].home, r):
		m.Fatal("a receive that was taken can be cancelled")
	default:
		m.posted = slices.Delete(m.posted, i, i+1)
	}
}

func (m *model) cancel(w *waiter) {
	if !m.master.Cancel(w.home, &w.Receive) || m.master.Cancel(w.home, &w.Receive) {
		m.Fatal("a posted receive can't be cancelled exactly once")
	}
	m.posted = slices.DeleteFunc(m.posted, func(other *waiter) bool { return other == w })
}

func (m *model) forget(d *Domain) {
	for _, w := range slices.Clone(m.posted) {
		if w.home == d {
			m.cancel(w)
		}
	}
	if m.master.Forget(d); slices.Contains(m.master.domains, d) {
		m.Fatal("the master keeps a domain that it was to forget")
	}
}

func (m *model) remove() {
	i := m.rng.IntN(len(m.waiting))
	if msg := &m.waiting[i].Message; !m.master.Remove(msg) || m.master.Remove(msg) {
		m.Fatal("a waiting message can't be removed exactly once")
	}
	m.waiting = slices.Delete(m.waiting, i, i+1)
}

func (m *model) expectAbandoned(chosen func(*waiter) bool) {
	m.posted = slices.DeleteFunc(m.posted, func(w *waiter) bool {
		if w.abandoned > 1 || chosen(w) != (w.abandoned == 1) {
			m.Fatalf("a receive was abandoned %d times, and its being due is %v", w.abandoned, chosen(w))
		}
		return chosen(w)
	})
}

// end replaces the oldest of the three sources that live.
func (m *model) end() {
	s := m.sources[len(m.sources)-3]
	m.sources, m.gone[s] = append(m.sources, newSource(m.master)), true
	m.master.End(s, errCause)
	if m.expectAbandoned(func(w *waiter) bool { return w.From == s }); m.rng.IntN(2) == 0 {
		return
	}
	m.master.Discard(s)
	m.waiting = slices.DeleteFunc(m.waiting, func(p *parcel) bool {
		if p.discarded > 1 || (p.From == s) != (p.discarded == 1) {
			m.Fatalf("a message was discarded %d times, and its being due is %v", p.discarded, p.From == s)
		}
		return p.From == s
	})
}

func (m *model) close() {
	m.master.Close(errCause)
	m.expectAbandoned(func(w *waiter) bool { return !w.home.private })
	for _, d := range m.domains {
		if _, ok := post(m.master, d, &Receive{Tag: m.tags, Mask: math.MaxUint64}); ok {
			m.Fatal("a closed master takes a receive")
		}
	}
	for range 3 {
		m.end()
	}
	if t := &m.master.tail; len(m.posted)+len(t.buckets)+len(t.classes) > 0 {
		m.Fatalf("%d receives are left, and the tail is %+v", len(m.posted), t)
	}
}
