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
	"sync/atomic"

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
	// Buf is where the message goes.
	Buf    []byte
	Waiter Waiter

	inDomain link[Receive]
	place    place

	// These are for the tail.
	domain   *Domain
	inBucket link[Receive]
	serial   uint64
}

type place uint8

const (
	nowhere place = iota
	inHead
	inTail
)

func (r *Receive) matches(from *Source, tag uint64) bool {
	return tag&r.Mask == r.Tag && (r.From == from || r.From == nil)
}

// A Domain is a sequence of receives. Its methods need its Owner held, or in a Source's
// own domain the source's connection.
type Domain struct {
	progress.Owner
	head        list[Receive]
	count, room int
	// open means that a receive may enter the head: the master knows of the domain, and
	// the tail has none of its receives.
	open bool

	// These are changed under both locks.
	master  *Master
	tail    list[Receive]
	listed  bool
	private bool // to a source
}

// Init prepares a domain whose head holds up to headSize receives.
func (d *Domain) Init(master *Master, headSize int) { d.master, d.room = master, headSize }

// TryPost adds r to the head, and reports whether it could do so without the master.
// If not, the caller unlocks the domain, and calls Master.Post.
func (d *Domain) TryPost(r *Receive) bool {
	if !d.open || d.count == d.room || !d.master.census.rulesOut(r) {
		return false
	}
	d.push(r)
	return true
}

func (d *Domain) push(r *Receive) {
	r.place, r.inDomain.value = inHead, r
	d.head.push(&r.inDomain)
	d.count++
}

// Take removes and returns the oldest receive in the head that matches, or nil.
func (d *Domain) Take(from *Source, tag uint64) *Receive {
	for l := d.head.first; l != nil; l = l.next {
		if r := l.value; r.matches(from, tag) {
			d.remove(r)
			return r
		}
	}
	return nil
}

func (d *Domain) remove(r *Receive) {
	r.place = nowhere
	d.head.remove(&r.inDomain)
	d.count--
}

// Empty reports whether the head is.
func (d *Domain) Empty() bool { return d.count == 0 }

// lock takes the domain for the master, whose caller already has a private one.
func (d *Domain) lock() {
	if !d.private {
		d.Lock()
	}
}

func (d *Domain) unlock() {
	if d.open = d.tail.first == nil && (d.listed || d.private); !d.private {
		d.Unlock()
	}
}

// A Source is a sender of messages. They arrive one at a time, on its connection.
type Source struct {
	// Own is a domain for receives from this source only. The connection's lock stands
	// for its Owner, also in calls of the master.
	Own Domain

	// state is how many of its messages are unexpected or about to be, and the bit ended.
	state      atomic.Uint32
	unexpected list[Message]
	inTail     int // receives that name it
}

const ended = 1 << 31

// Init prepares a source.
func (s *Source) Init(master *Master) {
	s.Own.Init(master, HeadSize)
	s.Own.private, s.Own.open = true, true
}
