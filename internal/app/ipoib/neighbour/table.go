// Package neighbour finds the link-layer addresses of IP addresses, and keeps them fresh. One state machine serves
// ARP and neighbour discovery. It does no I/O and reads no clock.
package neighbour

import (
	"net/netip"
	"time"

	"github.com/darter-rdma/darter/internal/wire/ipoib"
)

const (
	// MaxEntries bounds a table. Beyond it a new entry displaces the one that was used longest ago.
	MaxEntries = 4096
	// TickEvery is how often a table that isn't idle wants [Table.Tick].
	TickEvery = 250 * time.Millisecond
	// Patience is how long the search for a new neighbour takes to fail.
	Patience = broadcasts * retry

	retry      = time.Second
	broadcasts = 3
	// trusted is how long after its last answer a neighbour that is in use is asked again.
	trusted = 10 * time.Second
	// presumed takes its place for an address that came unasked, and so may lead nowhere.
	presumed = 5 * time.Second
	// kept is how long an entry outlasts its use.
	kept = time.Minute

	// So many searches can start at once, and then one in each searchEvery. That bounds the broadcasts of a scan of
	// the subnet, and keeps its entries far below MaxEntries.
	searchBurst = 256
	searchEvery = 10 * time.Millisecond
)

// A Peer is all that it takes to send to a neighbour. It is a plain value.
type Peer struct {
	Link   ipoib.LinkAddr
	Traits ipoib.Traits
	// LID and UDPPort come from its datagrams, since the link-layer address has no room for them.
	LID, UDPPort uint16
}

// A Host carries out what a table decides. Its methods mustn't call the table.
type Host interface {
	// Send fills in From and Traits. It sends to the Target, which is bound, if the message is [ipoib.Message.Unicast], and else to all.
	Send(ipoib.Message)
	// Bind has packets for addr go to a peer from now on, and reports whether they can.
	Bind(addr netip.Addr, peer Peer) bool
	// Unbind undoes that.
	Unbind(addr netip.Addr)
	// Used reports whether packets have gone to a bound address since the last call.
	Used(addr netip.Addr) bool
	// Conflict reports that another interface claims an address of this one.
	Conflict(addr netip.Addr, other ipoib.LinkAddr)
}

// A Table holds the neighbours of one interface. It belongs to one goroutine.
type Table struct {
	host    Host
	own     []*claim
	entries map[netip.Addr]*entry
	rested  time.Time // when a whole burst of searches can start again
}

type entry struct {
	peer  Peer
	bound bool
	used  time.Time
	// doubted is when it is to be asked again, if it is in use.
	doubted time.Time
	// A search is under way while questions isn't zero.
	questions int
	asked     time.Time
}

// NewTable returns an empty table.
func NewTable(host Host) *Table { return &Table{host: host, entries: make(map[netip.Addr]*entry)} }

// Want starts the search for a neighbour, unless that is known or sought, or too many have just been started.
func (t *Table) Want(addr netip.Addr, now time.Time) {
	switch e := t.entries[addr]; {
	case e != nil && (e.bound || e.questions > 0) || !t.maySearch(now):
	case e == nil:
		t.ask(addr, t.add(addr, now), now)
	default:
		t.ask(addr, e, now)
	}
}

// maySearch counts a new search, if the rate allows one.
func (t *Table) maySearch(now time.Time) bool {
	ahead := max(t.rested.Sub(now), 0)
	if ahead >= searchBurst*searchEvery {
		return false
	}
	t.rested = now.Add(ahead + searchEvery)
	return true
}

// Binds reports whether Take would now call [Host.Bind] for a message, so that a host can prepare for that.
func (t *Table) Binds(m *ipoib.Message, lid, udpPort uint16) bool {
	switch e := t.entries[m.Sender]; {
	case t.claimTo(m.Sender) != nil:
		return false
	case e == nil:
		return t.asksForUs(m) && !m.Sender.IsUnspecified() && m.From != ipoib.LinkAddr{}
	default:
		return e.changedBy(Peer{m.From, m.Traits, lid, udpPort}) && (!e.bound || !m.Weak)
	}
}

func (t *Table) asksForUs(m *ipoib.Message) bool {
	return m.Kind == ipoib.Question && t.claimTo(m.Target) != nil
}

func (e *entry) changedBy(peer Peer) bool {
	return peer.Link != ipoib.LinkAddr{} && (!e.bound || peer != e.peer)
}

// Take handles a message, which came from that LID and port.
func (t *Table) Take(m *ipoib.Message, lid, udpPort uint16, now time.Time) {
	if c := t.claimTo(m.Sender); c != nil {
		t.defend(c, m.From, now)
		return
	}
	forUs := t.asksForUs(m)
	e := t.entries[m.Sender]
	if e == nil && forUs && !m.Sender.IsUnspecified() {
		e = t.add(m.Sender, now)
	}
	if e != nil {
		t.learn(e, m, Peer{m.From, m.Traits, lid, udpPort}, now)
	}
	switch {
	case !forUs:
	case e == nil && m.Sender.Is4(): // it has no address yet, and wants to know whether this one is free
		t.host.Send(ipoib.Message{Kind: ipoib.Answer, Sender: m.Target, Target: m.Sender, To: m.From})
	case e == nil: // IPv6 answers that with an announcement
		t.host.Send(ipoib.Message{Kind: ipoib.Announcement, Sender: m.Target})
	case e.bound:
		t.host.Send(ipoib.Message{Kind: ipoib.Answer, Sender: m.Target, Target: m.Sender, To: e.peer.Link})
	default: // it will ask again, and can be answered then
		t.Want(m.Sender, now)
	}
}

func (t *Table) learn(e *entry, m *ipoib.Message, peer Peer, now time.Time) {
	// Only an answer to this interface shows that packets get there.
	confirms, trust := m.Kind == ipoib.Answer && m.Target == t.sourceFor(m.Sender), presumed
	if confirms {
		trust = trusted
	}
	switch changed := e.changedBy(peer); {
	case !changed && (!e.bound || !confirms):
	case changed && e.bound && m.Weak:
	case !changed || t.host.Bind(m.Sender, peer):
		if e.doubted, e.questions = now.Add(trust), 0; changed {
			e.peer, e.bound = peer, true
		}
	}
}

// Tick repeats questions and announcements, and ages the entries.
func (t *Table) Tick(now time.Time) {
	for _, c := range t.own {
		t.announce(c, now)
	}
	for addr, e := range t.entries {
		used := e.bound && t.host.Used(addr)
		if used {
			e.used = now
		}
		limit := broadcasts
		if e.bound {
			limit++
		}
		switch due := e.questions > 0 && now.Sub(e.asked) >= retry; {
		case due && e.questions == limit, now.Sub(e.used) >= kept:
			t.remove(addr)
		case due, e.questions == 0 && used && !now.Before(e.doubted):
			t.ask(addr, e, now)
		}
	}
}

// Idle reports whether Tick has nothing to do until another method is called.
func (t *Table) Idle() bool {
	for _, c := range t.own {
		if c.announcements < broadcasts {
			return false
		}
	}
	return len(t.entries) == 0
}

// ask sends the next question. A known neighbour gets the first alone. If it has restarted, only the group reaches it.
func (t *Table) ask(addr netip.Addr, e *entry, now time.Time) {
	m := ipoib.Message{Kind: ipoib.Question, Sender: t.sourceFor(addr), Target: addr}
	if e.bound && e.questions == 0 && !m.Sender.IsUnspecified() {
		m.To = e.peer.Link
	}
	e.questions, e.asked = e.questions+1, now
	t.host.Send(m)
}

func (t *Table) add(addr netip.Addr, now time.Time) *entry {
	if len(t.entries) == MaxEntries {
		t.remove(t.leastMissed())
	}
	e := &entry{used: now}
	t.entries[addr] = e
	return e
}

// leastMissed spares searches, which are few and end soon. It prefers an entry that leads nowhere to a neighbour.
func (t *Table) leastMissed() (addr netip.Addr) {
	var least *entry
	for a, e := range t.entries {
		if !e.bound && e.questions > 0 {
			continue
		}
		if least == nil || least.bound && !e.bound || least.bound == e.bound && e.used.Before(least.used) {
			addr, least = a, e
		}
	}
	return addr
}

func (t *Table) remove(addr netip.Addr) {
	if t.entries[addr].bound {
		t.host.Unbind(addr)
	}
	delete(t.entries, addr)
}
