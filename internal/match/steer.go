package match

import (
	"math/bits"
	"slices"
	"sync/atomic"
)

// A Rule says which domain of a Steering a message goes to. It is a plain value.
type Rule uint8

// The rules. Under the last two a message has a home, which never changes.
const (
	RoundRobin Rule = iota
	LeastLoaded
	BySender
	ByTag
)

// A Steering is a fixed number of places for domains, and a rule that chooses among them. Its
// exported fields never change once it is in use, and the rest belongs to the master's lock.
//
// A message that went straight to one of their heads would get round the rule. So a connection
// may hold only those that the master gives it.
type Steering struct {
	Rule   Rule
	Places int
	// TagBits is the run of bits that ByTag reads.
	TagBits uint64
	// Strict means that a message matches no receive outside its home.
	Strict bool

	domains []*Domain // by place, nil where that is vacant
	turn    int
}

// A place is what a steered domain has beyond others.
type place struct {
	*Steering
	index int
	// tail is apart from the master's, in which the oldest receive would win.
	tail tail
	load atomic.Int32
}

// Home returns the place that a message belongs to under BySender or ByTag. It needs no lock.
func (s *Steering) Home(from *Source, tag uint64) int {
	if s.Rule == ByTag {
		return int((tag & s.TagBits) >> bits.TrailingZeros64(s.TagBits) % uint64(s.Places))
	}
	// Multiples of the golden ratio spread evenly, however few they are.
	return int(uint64(from.serial*0x9e3779b9) * uint64(s.Places) >> 32)
}

// Steer puts a new domain in a place, until Forget, and reports whether that was vacant.
func (m *Master) Steer(d *Domain, s *Steering, index int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s.domains == nil {
		s.domains, m.steerings = make([]*Domain, s.Places), append(m.steerings, s)
	}
	if s.domains[index] != nil {
		return false
	}
	d.place = &place{Steering: s, index: index, tail: tail{buckets: make(buckets[Receive])}}
	s.domains[index], d.listed = d, !m.closed
	return true
}

func (m *Master) vacate(p *place) {
	p.domains[p.index] = nil
	if !slices.ContainsFunc(p.domains, func(d *Domain) bool { return d != nil }) {
		p.domains = nil
		m.steerings = slices.DeleteFunc(m.steerings, func(s *Steering) bool { return s == p.Steering })
	}
}

// steered yields the domains that have a place.
func (m *Master) steered(yield func(*Domain) bool) {
	for _, s := range m.steerings {
		for _, d := range s.domains {
			if d != nil && !yield(d) {
				return
			}
		}
	}
}

// tailOf returns where the receives are that a domain's head has no room for.
func (m *Master) tailOf(d *Domain) *tail {
	if d.place != nil {
		return &d.place.tail
	}
	return &m.tail
}

// confinement returns the place whose messages are the only ones that d takes, or nil.
func (d *Domain) confinement() *place {
	if d.place != nil && d.place.Strict {
		return d.place
	}
	return nil
}

// admits reports whether a confinement, which may be nil, lets a message in.
func (p *place) admits(m *Message) bool { return p == nil || p.Home(m.From, m.Tag) == p.index }

// AddLoad changes what LeastLoaded goes by, and does nothing under any other rule or none. The
// master adds one for each message that it gives to d. It needs no lock.
func (d *Domain) AddLoad(change int) {
	if p := d.place; p != nil && p.Rule == LeastLoaded {
		p.load.Add(int32(change))
	}
}

// steer is match among the steered domains. It returns the domain only if all of the
// source's messages may go straight there.
func (m *Master) steer(from *Source, tag uint64) (*Receive, *Domain) {
	for _, s := range m.steerings {
		if r, d := s.choose(from, tag); r != nil {
			return r, d
		}
	}
	return nil, nil
}

func (s *Steering) choose(from *Source, tag uint64) (*Receive, *Domain) {
	first, tries := s.turn, s.Places
	switch s.Rule {
	case RoundRobin:
	case LeastLoaded:
		if first = s.leastLoaded(from, tag); first < 0 {
			return nil, nil
		}
	case BySender, ByTag:
		if first = s.Home(from, tag); s.Strict {
			tries = 1
		}
	}
	for i := range tries {
		index := (first + i) % s.Places
		d := s.domains[index]
		if d == nil {
			continue
		}
		if r := d.takeSteered(from, tag); r != nil {
			d.AddLoad(+1)
			if s.turn = index + 1; s.Rule == BySender && i == 0 {
				return r, d
			}
			return r, nil
		}
	}
	return nil, nil
}

// leastLoaded returns the place with the least load of those that match, or -1. Equals take turns.
func (s *Steering) leastLoaded(from *Source, tag uint64) int {
	best, least := -1, int32(0)
	for i := range s.Places {
		index := (s.turn + i) % s.Places
		d := s.domains[index]
		if d == nil {
			continue
		}
		if load := d.place.load.Load(); (best < 0 || load < least) && d.wants(from, tag) {
			if best, least = index, load; load == 0 {
				break
			}
		}
	}
	return best
}

func (d *Domain) wants(from *Source, tag uint64) bool {
	d.Hold()
	defer d.Release()
	for i := range d.count {
		if (*d.at(i)).Matches(from, tag) {
			return true
		}
	}
	return d.place.tail.find(from, tag) != nil
}

func (d *Domain) takeSteered(from *Source, tag uint64) *Receive {
	d.Hold()
	defer d.unlock()
	r, own := d.Take(from, tag), &d.place.tail
	if r == nil {
		if r = own.find(from, tag); r != nil {
			own.remove(r)
		}
	}
	own.refill(d)
	return r
}
