// Package match pairs tagged messages with receives, by MPI's rules.
//
// Each receive is posted to a [Domain], in which the order of posting holds. A domain
// keeps its oldest receives, its head, under a lock of its own. The one [Master] keeps
// the rest, the tail, and the messages that nothing was waiting for. No posted receive
// ever matches such an unexpected message. So a message may go to any head that matches
// it, with no look at the master, and still overtake nothing.
//
// Locks are taken in this order: a source's connection, the master, a domain.
package match

import (
	"math"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/soft/progress"
)

// HeadSize is how many receives a head holds.
const HeadSize = 64

// A Waiter is whatever posted a receive.
type Waiter interface {
	// Abandon ends a receive that nothing can match any more. No lock of this package is
	// held.
	Abandon(error)
}

// A Receive is a wish for a message. While it is posted it belongs to this package, and
// then to whoever took it.
type Receive struct {
	// A message matches if its tag has these bits under Mask. Tag has no others.
	Tag, Mask uint64
	// From is the only source that matches, or nil for any.
	From *Source
	// Buf is where the message goes, and Len is left for whoever puts it there.
	Buf []byte
	Len int
	// Area, if set, takes the place of Buf, which is then empty. It takes only a message of
	// exactly its size.
	Area   *layout.Area
	Waiter Waiter

	// These are for the tail. The domain is nil unless the receive is there.
	domain                       *Domain
	inDomain, inBucket, inSource link[Receive]
	serial                       uint64
}

// Matches reports whether r takes a message.
func (r *Receive) Matches(from *Source, tag uint64) bool {
	return tag&r.Mask == r.Tag && (r.From == from || r.From == nil)
}

// AreaFor returns Area if that takes a message of n bytes, and otherwise nil.
func (r *Receive) AreaFor(n int) *layout.Area {
	if r.Area != nil && r.Area.Size() == n {
		return r.Area
	}
	return nil
}

// Fill stores what r takes of a whole message.
func (r *Receive) Fill(message []byte) {
	if copy(r.Buf, message); r.Area != nil && r.Area.Size() == len(message) {
		r.Area.Scatter(0, message)
	}
}

// A Domain is a sequence of receives. Its methods need its Owner held, or in a Source's
// own domain the source's connection.
type Domain struct {
	progress.Owner
	first, count, room uint // of head
	// open means that a receive may enter the head: the master knows of the domain, and
	// the tail has none of its receives.
	open bool
	// passed is how many of the oldest receives the last search found not to match, which spares
	// a run of like messages from trying them again.
	passed struct {
		from  *Source
		tag   uint64
		count uint
	}
	head [HeadSize]*Receive // a ring

	// These are changed under both locks.
	master  *Master
	tail    list[Receive]
	listed  bool
	private bool   // to a source
	place   *place // nil unless it is steered
}

// Init prepares a domain whose head holds headSize receives, at most HeadSize.
func (d *Domain) Init(master *Master, headSize int) { d.master, d.room = master, uint(headSize) }

// TryPost adds r to the head, and reports whether it could do so without the master.
// If not, the caller unlocks the domain, and calls Master.Post.
func (d *Domain) TryPost(r *Receive) bool {
	if d.Vacancies() == 0 || !d.Admits(r) {
		return false
	}
	d.Push(r)
	return true
}

// Vacancies is the first part of TryPost, for a caller that posts many: how many fit.
func (d *Domain) Vacancies() int {
	if !d.open {
		return 0
	}
	return int(d.room - d.count)
}

// Admits is the second: whether r surely matches no unexpected message, and its source lives.
func (d *Domain) Admits(r *Receive) bool {
	state := &d.master.census.all
	if r.From != nil {
		state = &r.From.state
	}
	n := state.Load()
	return n == 0 || n < ended && r.Mask == math.MaxUint64 && d.master.census.of(r.Tag).Load() == 0
}

// at returns the place in the head that has i before it.
func (d *Domain) at(i uint) **Receive { return &d.head[(d.first+i)%HeadSize] }

// Push is the last part of TryPost.
func (d *Domain) Push(r *Receive) {
	*d.at(d.count) = r
	d.count++
}

// Take removes and returns the oldest receive in the head that matches, or nil.
func (d *Domain) Take(from *Source, tag uint64) *Receive {
	var i uint
	if d.passed.tag == tag && d.passed.from == from {
		i = d.passed.count
	}
	for i < d.count && !(*d.at(i)).Matches(from, tag) {
		i++
	}
	var r *Receive
	if i < d.count {
		r = *d.at(i)
		d.remove(i)
	}
	if i > 0 {
		d.passed.from, d.passed.tag, d.passed.count = from, tag, i
	}
	return r
}

// forgetSource keeps the last search from holding on to a source that may have ended.
func (d *Domain) forgetSource() { d.passed.from, d.passed.count = nil, 0 }

// remove closes the gap from the nearer end.
func (d *Domain) remove(i uint) {
	if d.passed.count = 0; i > d.count/2 {
		for d.count--; i < d.count; i++ {
			*d.at(i) = *d.at(i + 1)
		}
		return
	}
	for ; i > 0; i-- {
		*d.at(i) = *d.at(i - 1)
	}
	d.Drop(1)
}

// Front returns the oldest receives in the head, as many as are contiguous.
func (d *Domain) Front() []*Receive {
	run := d.head[d.first%HeadSize:]
	return run[:min(uint(len(run)), d.count)]
}

// Drop removes the n oldest receives.
func (d *Domain) Drop(n int) { d.first, d.count, d.passed.count = d.first+uint(n), d.count-uint(n), 0 }

// Empty reports whether the head is.
func (d *Domain) Empty() bool { return d.count == 0 }

// Hold takes the domain, unless it is a source's own, whose caller has it already.
func (d *Domain) Hold() {
	if !d.private && !d.TryLock() {
		d.Lock()
	}
}

// Release undoes Hold.
func (d *Domain) Release() {
	if !d.private {
		d.Unlock()
	}
}

// unlock is Release for the master.
func (d *Domain) unlock() {
	d.open = d.tail.first == nil && (d.listed || d.private)
	d.Release()
}

// A Source is a sender of messages. They arrive one at a time, on its connection.
type Source struct {
	// Own is a domain for receives from this source only. The connection's lock stands
	// for its Owner, also in calls of the master. It may be nil while the source is idle.
	Own *Domain

	// state is how many of its messages are unexpected or about to be, and the bit ended.
	state      atomic.Uint32
	serial     uint32 // what BySender hashes
	unexpected list[Message]
	tail       list[Receive] // those that name it, of every domain
}

const ended = 1 << 31

// Init prepares a source, which then needs a domain.
func (s *Source) Init(master *Master) { s.serial = master.sources.Add(1) }

// Adopt makes an empty domain the source's own.
func (s *Source) Adopt(master *Master, own *Domain) {
	own.Init(master, HeadSize)
	s.Own, own.private, own.open = own, true, true
}
