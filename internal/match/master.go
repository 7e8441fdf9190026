package match

import (
	"slices"
	"sync"
	"sync/atomic"
)

// A Master holds the unexpected messages and the tail of every domain. It is safe for
// concurrent use.
type Master struct {
	census census

	mu         sync.Mutex
	domains    []*Domain // those that may have receives, but for sources' own and steered ones
	tail       tail
	unexpected unexpected
	closed     bool
	steerings  []*Steering // those that have a domain

	sources atomic.Uint32 // how many there have been
}

// NewMaster returns an empty master.
func NewMaster() *Master { return &Master{tail: tail{buckets: make(buckets[Receive])}} }

// Post takes and returns the oldest message that r matches, or else adds r to d. If it
// could do neither, because r's source has ended or the master is closed, ok is false.
func (m *Master) Post(d *Domain, r *Receive) (_ *Message, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if found := m.take(r, d.confinement()); found != nil {
		d.AddLoad(+1)
		return found, true
	}
	if m.closed || r.From != nil && r.From.state.Load() >= ended {
		return nil, false
	}
	d.Hold()
	defer d.unlock()
	if !d.listed && !d.private {
		d.listed, m.domains = true, append(m.domains, d)
	}
	tail := m.tailOf(d)
	if tail.refill(d); d.count < d.room {
		d.Push(r)
	} else {
		tail.add(d, r)
	}
	return nil, true
}

// Take is Post for a receive that doesn't wait.
func (m *Master) Take(r *Receive) *Message {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.take(r, nil)
}

func (m *Master) take(r *Receive, only *place) *Message {
	found := m.unexpected.find(r, only)
	if found != nil {
		m.remove(found)
	}
	return found
}

func (m *Master) remove(msg *Message) {
	m.unexpected.remove(msg)
	m.census.count(msg, -1)
}

// Cancel takes r back from d, and reports whether it was still there.
func (m *Master) Cancel(d *Domain, r *Receive) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	d.Hold()
	defer d.unlock()
	if r.domain != nil {
		m.tailOf(d).remove(r)
		return true
	}
	for i := range d.count {
		if *d.at(i) == r {
			d.remove(i)
			return true
		}
	}
	return false
}

// Match takes and returns a receive for a message that is arriving, or nil. The domain
// is the receive's, unless that is the source's own, or steering needs the master for the next
// message too. A domain that has no head is passed over: its receives take only messages that
// are whole. The caller has the connection.
func (m *Master) Match(from *Source, tag uint64) (*Receive, *Domain) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.match(from, tag, false)
}

// Arrive is Match, but keeps a message that finds no receive.
func (m *Master) Arrive(msg *Message) (*Receive, *Domain) {
	m.mu.Lock()
	defer m.mu.Unlock()
	// The message is counted before the heads are searched. So a receive that crosses it
	// is either found, or sees the count and comes here.
	m.census.count(msg, +1)
	r, d := m.match(msg.From, msg.Tag, true)
	if r == nil {
		m.unexpected.add(msg)
	} else {
		m.census.count(msg, -1)
	}
	return r, d
}

func (m *Master) match(from *Source, tag uint64, whole bool) (*Receive, *Domain) {
	if r := from.Own.Take(from, tag); r != nil {
		return r, nil
	}
	for i := 0; i < len(m.domains); {
		d := m.domains[i]
		d.Hold()
		r := d.Take(from, tag)
		if r == nil && d.Empty() && d.tail.first == nil {
			m.unlist(i)
		} else {
			i++
		}
		if d.unlock(); r != nil {
			return r, d
		}
	}
	// A domain's head is older than its tail, so the tail comes last.
	r := m.tail.find(from, tag)
	if r == nil {
		return m.steer(from, tag)
	}
	if r.domain.room == 0 && !whole {
		return nil, nil
	}
	d := r.domain
	d.Hold()
	defer d.unlock()
	m.tail.remove(r)
	if m.tail.refill(d); d.private {
		return r, nil
	}
	return r, d
}

func (m *Master) unlist(i int) {
	last := len(m.domains) - 1
	m.domains[i].listed = false
	m.domains[i].forgetSource()
	m.domains[i], m.domains[last] = m.domains[last], nil
	m.domains = m.domains[:last]
}

// Forget lets go of a domain that has no receives.
func (m *Master) Forget(d *Domain) {
	m.mu.Lock()
	defer m.mu.Unlock()
	d.Hold()
	defer d.unlock()
	if i := slices.Index(m.domains, d); i >= 0 {
		m.unlist(i)
	}
	if d.place != nil {
		m.vacate(d.place)
	}
}

// Remove takes an unexpected message back, and reports whether it was still waiting.
func (m *Master) Remove(msg *Message) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	waiting := msg.waiting
	if waiting {
		m.remove(msg)
	}
	return waiting
}

// End abandons the receives that name a source, which will send no more. Its unexpected
// messages can still be received. The caller has the connection.
func (m *Master) End(from *Source, cause error) {
	m.mu.Lock()
	from.state.Or(ended)
	named := func(r *Receive) bool { return r.From == from }
	orphans := m.collect(nil, from.Own, true, named)
	for _, d := range m.domains {
		orphans = m.collect(orphans, d, false, named)
	}
	for d := range m.steered {
		orphans = m.collect(orphans, d, false, named)
	}
	for from.tail.first != nil {
		r := from.tail.first.value
		d := r.domain
		d.Hold()
		m.tailOf(d).remove(r)
		d.unlock()
		orphans = append(orphans, r)
	}
	m.mu.Unlock()
	abandon(orphans, cause)
}

// Discard drops the unexpected messages of a source that has ended.
func (m *Master) Discard(from *Source) { m.Trim(from, func(Held) bool { return true }) }

// Trim drops them from the newest back, up to the first that isn't chosen.
func (m *Master) Trim(from *Source, chosen func(Held) bool) {
	var dropped []*Message
	m.mu.Lock()
	for l := from.unexpected.last; l != nil && chosen(l.value.Held); l = from.unexpected.last {
		m.remove(l.value)
		dropped = append(dropped, l.value)
	}
	m.mu.Unlock()
	for _, msg := range dropped {
		msg.Held.Discard()
	}
}

// Close abandons every receive but those in sources' own domains, and refuses more.
func (m *Master) Close(cause error) {
	var orphans []*Receive
	m.mu.Lock()
	m.closed = true
	for len(m.domains) > 0 {
		d := m.domains[0]
		d.Hold()
		m.unlist(0)
		d.unlock()
		orphans = m.collect(orphans, d, true, func(*Receive) bool { return true })
	}
	for d := range m.steered {
		d.Hold()
		d.listed = false
		d.unlock()
		orphans = m.collect(orphans, d, true, func(*Receive) bool { return true })
	}
	m.mu.Unlock()
	abandon(orphans, cause)
}

// collect withdraws the chosen receives of a domain, and appends them to found.
func (m *Master) collect(found []*Receive, d *Domain, tailToo bool, chosen func(*Receive) bool) []*Receive {
	d.Hold()
	defer d.unlock()
	d.forgetSource()
	for i := uint(0); i < d.count; {
		if r := *d.at(i); chosen(r) {
			d.remove(i)
			found = append(found, r)
		} else {
			i++
		}
	}
	for l := d.tail.first; l != nil && tailToo; l = l.next {
		if chosen(l.value) {
			m.tailOf(d).remove(l.value)
			found = append(found, l.value)
		}
	}
	return found
}

func abandon(receives []*Receive, cause error) {
	for _, r := range receives {
		r.Waiter.Abandon(cause)
	}
}
