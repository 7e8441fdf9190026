package channel

import (
	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/match"
	"github.com/darter-rdma/darter/internal/wire/message"
)

// A Receiver is the software behind an Inlet.
type Receiver interface {
	// Matched reports a tagged message of so many bytes that a head has taken, and that
	// is in r's buffer as far as it fits.
	Matched(r *match.Receive, tag uint64, length int)
	// Filled is Matched for a run of the polled head's receives, each of which has its
	// message whole, of up to 64 bytes, and its Tag and Len.
	Filled([]*match.Receive)
	// Begin, Sink and Finish are those of Inlet, for every other message.
	Begin(kind message.Kind, word uint64, length int) bool
	Sink(offset int) []byte
	Finish()
}

// An Inlet is where a connection's messages go in. It holds the heads of the expected
// list that they are likely to match. With offload the provider runs it as each header
// comes in, so that a payload goes from the wire straight to the program's buffer.
type Inlet struct {
	// Source is the peer.
	Source *match.Source
	// Own is the domain of its blocking receives, whose head is searched first.
	Own match.Domain
	// Recent, if set, is the domain whose head is searched next.
	Recent *match.Domain
	// Polled is the domain of whoever is polling, or nil. It is one of those two.
	Polled *match.Domain
	// Sated means that whoever is polling has something to return. A message that no head
	// matches is then left where it is, since its receive may be about to be posted.
	Sated    bool
	Receiver Receiver

	draining bool

	// The message under way.
	active  bool
	receive *match.Receive // nil if it is the Receiver's
	tag     uint64
	length  int
	area    *layout.Area // where it goes, if it is patterned
	start   int          // and how far in
}

// Open readies an inlet that has no receives for a source's messages.
func (in *Inlet) Open(master *match.Master, source *match.Source, receiver Receiver) {
	in.Source, in.Receiver, in.Recent, in.draining = source, receiver, nil, false
	source.Adopt(master, &in.Own)
}

// Discard returns an inlet that drops every message.
func Discard() *Inlet { return &Inlet{Source: new(match.Source), Receiver: discarder{}} }

type discarder struct{ Receiver }

func (discarder) Begin(message.Kind, uint64, int) bool { return true }
func (discarder) Sink(int) []byte                      { return nil }
func (discarder) Finish()                              {}

// Busy reports whether a message is under way.
func (in *Inlet) Busy() bool { return in.active }

// Drain has every message taken from now on: there will be no other chance.
func (in *Inlet) Drain() { in.draining = true }

// Defer undoes Drain.
func (in *Inlet) Defer() { in.draining = false }

// Enough reports whether a message that nobody is waiting for is better left.
func (in *Inlet) Enough() bool { return in.Sated && !in.draining }

// Filling returns the receive that a head has given to the message under way, or nil.
func (in *Inlet) Filling() *match.Receive { return in.receive }

// Reset forgets the message under way, once the channel has ended.
func (in *Inlet) Reset() { in.active, in.receive, in.area, in.Recent = false, nil, nil, nil }

// Match takes and returns a receive from the heads, or nil.
func (in *Inlet) Match(tag uint64) *match.Receive {
	r := in.Own.Take(in.Source, tag)
	if d := in.Recent; r == nil && d != nil {
		d.Hold()
		r = d.Take(in.Source, tag)
		d.Release()
	}
	return r
}

// OpenHead returns the oldest receives of the polled domain, which must be set. It is a
// shortcut for a provider that fills a run of them itself, and then calls CloseHead.
func (in *Inlet) OpenHead() []*match.Receive {
	in.Polled.Hold()
	return in.Polled.Front()
}

// CloseHead completes the first of OpenHead's receives.
func (in *Inlet) CloseHead(filled []*match.Receive) {
	d := in.Polled
	if len(filled) > 0 {
		d.Drop(len(filled))
		in.Receiver.Filled(filled)
	}
	d.Release()
}

// Deliver is Begin, Sink and Finish for a message that is all at hand.
func (in *Inlet) Deliver(kind message.Kind, word uint64, payload []byte) bool {
	if kind == message.Tagged {
		if r := in.Match(word); r != nil {
			r.Fill(payload)
			in.Receiver.Matched(r, word, len(payload))
			return true
		}
	}
	if !in.Receiver.Begin(kind, word, len(payload)) {
		return false
	}
	in.Store(0, payload)
	in.area = nil
	in.Receiver.Finish()
	return true
}

// Store copies bytes of the payload to their place.
func (in *Inlet) Store(offset int, src []byte) {
	if in.area != nil {
		in.area.Scatter(in.start+offset, src)
		return
	}
	for at := 0; at < len(src); {
		dst := in.Sink(offset + at)
		if len(dst) == 0 {
			break
		}
		at += copy(dst, src[at:])
	}
}

// Aim is for the Receiver's Begin. It sends the payload to an area from offset on, where it
// must fit, instead of to the Receiver's Sink. A nil area changes nothing.
func (in *Inlet) Aim(area *layout.Area, offset int) { in.area, in.start = area, offset }

// Area is a shortcut to Sink's many short runs. It returns where the payload goes from offset
// on if that is patterned, and otherwise nil.
func (in *Inlet) Area(offset int) (_ *layout.Area, at int) { return in.area, in.start + offset }

// Begin starts a message, unless one is under way. If it returns false, the message
// is to be offered again in a later pass.
func (in *Inlet) Begin(kind message.Kind, word uint64, length int) bool {
	if in.active {
		return true
	}
	if kind == message.Tagged {
		if in.receive, in.tag, in.length = in.Match(word), word, length; in.receive != nil {
			in.Aim(in.receive.AreaFor(length), 0)
		}
	}
	in.active = in.receive != nil || in.Receiver.Begin(kind, word, length)
	return in.active
}

// Sink returns where the payload goes from offset on, for the rest of this pass. It may
// be shorter or longer than what remains. If it is empty, the rest is to be dropped.
func (in *Inlet) Sink(offset int) []byte {
	if in.area != nil {
		return in.area.Run(in.start + offset)
	}
	if r := in.receive; r != nil {
		return r.Buf[min(offset, len(r.Buf)):]
	}
	return in.Receiver.Sink(offset)
}

// Finish ends a message whose whole payload has come in.
func (in *Inlet) Finish() {
	r := in.receive
	if in.active, in.receive, in.area = false, nil, nil; r != nil {
		in.Receiver.Matched(r, in.tag, in.length)
	} else {
		in.Receiver.Finish()
	}
}
