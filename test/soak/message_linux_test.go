package soak

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/object"
	"github.com/darter-rdma/darter/pattern"
)

// This file has the exercises with messages and objects.

// A letter is the bytes of a message, which a pattern may select in blocks.
type letter struct {
	bytes []byte
	block int // or zero for no pattern
}

func (s *step) letters(n int) (letters []letter) {
	for range n {
		l, size := letter{}, s.size()
		if size > 0 && s.agreed.IntN(4) == 0 {
			l.block = min(size, max(1+size>>12, 1+s.agreed.IntN(1<<s.agreed.IntN(15))))
			size -= size % l.block
		}
		l.bytes = s.content(size)
		letters = append(letters, l)
	}
	return letters
}

// spread returns memory that holds a letter, and maybe a pattern that selects it.
func (s *step) spread(l letter) ([]byte, *pattern.Pattern) {
	if l.block == 0 || s.own.IntN(4) == 0 {
		return l.bytes, nil
	}
	p := strided(s.own, len(l.bytes)/l.block, l.block)
	image := blank(p.Extent())
	s.require(pattern.Copy(image, p, l.bytes, nil) == nil, "the pattern doesn't fit")
	return image, p
}

// A parcel is one end's buffer for a message.
type parcel struct {
	buf     []byte
	pattern *pattern.Pattern
	want    []byte // in buf, after a receive
	length  int    // of the message
}

func (s *step) outgoing(l letter) parcel {
	image, p := s.spread(l)
	return parcel{buf: s.buffer(image), pattern: p}
}

// incoming returns a buffer that may be too long or too short.
func (s *step) incoming(l letter) parcel {
	want, p := s.spread(l)
	if n := s.own.IntN(8); p == nil && n == 0 {
		want = want[:s.own.IntN(len(want)+1)]
	} else if p == nil {
		want = slices.Concat(want, blank(n-1))
	}
	return parcel{s.buffer(blank(len(want))), p, want, len(l.bytes)}
}

func (s *step) sent(p parcel, err error) error {
	s.memory.takeBack(p.buf)
	return err
}

func (s *step) received(p parcel, message darter.Message, err error) error {
	truncated, _ := errors.AsType[*darter.TruncatedError](err)
	switch {
	case truncated != nil:
		s.require(truncated.Len == p.length && p.length > len(p.buf), "a message of %d bytes gives %v", p.length, err)
	case err != nil:
		s.memory.takeBack(p.buf)
		return err
	default:
		s.require(message.Len == p.length && p.length <= len(p.buf), "a message of %d bytes comes as %d in a buffer of %d", p.length, message.Len, len(p.buf))
	}
	s.require(message.Peer == s.peer && message.Tag == s.tag(tagData), "the message is %+v", message)
	s.expect(fmt.Sprintf("a message of %d bytes", p.length), p.buf, p.want)
	return nil
}

func (s *step) send(ctx context.Context, p parcel) error {
	if p.pattern != nil {
		return s.sent(p, s.peer.SendPattern(ctx, s.tag(tagData), p.buf, p.pattern))
	}
	return s.sent(p, s.peer.Send(ctx, s.tag(tagData), p.buf))
}

func (s *step) postSend(q *darter.Queue, id uint64, p parcel) error {
	if p.pattern != nil {
		return q.SendPattern(id, s.peer, s.tag(tagData), p.buf, p.pattern)
	}
	return q.Send(id, s.peer, s.tag(tagData), p.buf)
}

func (s *step) match() darter.Match { return darter.Match{Peer: s.peer, Tag: s.tag(tagData)} }

func (s *step) postRecv(q *darter.Queue, id uint64, p parcel) error {
	if p.pattern != nil {
		return q.RecvPattern(id, s.match(), p.buf, p.pattern)
	}
	return q.Recv(id, s.match(), p.buf)
}

// recv takes the next message in one of the blocking ways.
func (s *step) recv(p parcel) error {
	var message darter.Message
	var err error
	switch way := s.own.IntN(3); {
	case way == 0:
		var claim *darter.Claim
		if claim, err = s.node.Probe(s.ctx, s.match()); err != nil {
			break
		}
		if s.require(claim.Len == p.length, "a probe finds %d bytes, want %d", claim.Len, p.length); p.pattern != nil {
			message, err = claim.RecvPattern(s.ctx, p.buf, p.pattern)
		} else {
			message, err = claim.Recv(s.ctx, p.buf)
		}
	case p.pattern != nil:
		message, err = s.peer.RecvPattern(s.ctx, s.tag(tagData), p.buf, p.pattern)
	case way == 1:
		if message, err = s.node.Recv(s.ended, darter.Match{Tag: s.tag(tagBits), Ignore: tagBits}, p.buf); gaveUp(err) {
			message, err = s.peer.Recv(s.ctx, s.tag(tagData), p.buf) // it may have come before the end
		}
	default:
		message, err = s.peer.Recv(s.ctx, s.tag(tagData), p.buf)
	}
	return s.received(p, message, err)
}

// deliver moves letters from the active end to the other. They have one tag, so their order is checked too.
func (s *step) deliver(letters []letter) (err error) {
	if s.own.IntN(2) == 0 {
		return s.pipe(letters, s.active, !s.active)
	}
	for i := 0; i < len(letters) && err == nil; i++ {
		if s.active {
			err = s.send(s.ctx, s.outgoing(letters[i]))
		} else {
			err = s.recv(s.incoming(letters[i]))
		}
	}
	return err
}

// pipe sends letters, or receives them, or both, on one queue.
func (s *step) pipe(letters []letter, sends, receives bool) error {
	var parcels []parcel
	var sending []bool
	for _, l := range letters {
		if receives {
			parcels, sending = append(parcels, s.incoming(l)), append(sending, false)
		}
		if sends {
			parcels, sending = append(parcels, s.outgoing(l)), append(sending, true)
		}
	}
	return s.pipeline(len(parcels), false, func(q *darter.Queue, id uint64) error {
		if sending[id] {
			return s.postSend(q, id, parcels[id])
		}
		return s.postRecv(q, id, parcels[id])
	}, func(c darter.Completion) error {
		if sending[c.ID] {
			return s.sent(parcels[c.ID], c.Err)
		}
		return s.received(parcels[c.ID], c.Message, c.Err)
	})
}

func (s *step) messages() error { return s.deliver(s.letters(1 + s.agreed.IntN(6))) }

func (s *step) exchange() error { return s.pipe(s.letters(1+s.agreed.IntN(6)), true, true) }

// chatter is cheap, and enough to make a peer busy.
func (s *step) chatter() error { return s.deliver(make([]letter, 32)) }

// flood sends more than some members have room for, to a receiver that comes late.
func (s *step) flood() error {
	letters, most := make([]letter, 1+s.agreed.IntN(200)), 1<<s.agreed.IntN(14)
	for i := range letters {
		letters[i].bytes = s.content(s.agreed.IntN(most))
	}
	if !s.active {
		time.Sleep(s.moment())
	}
	return s.deliver(letters)
}

// cancelledMessage has both ends give up after a moment. The message must arrive if and only if its send succeeds.
func (s *step) cancelledMessage() error {
	l, queued := letter{bytes: s.content(s.size())}, s.own.IntN(2) == 0
	time.Sleep(s.moment())
	var err error
	if s.active {
		if p := s.outgoing(l); queued {
			err = s.pipeline(1, true, func(q *darter.Queue, id uint64) error { return s.postSend(q, id, p) },
				func(c darter.Completion) error { return s.sent(p, c.Err) })
		} else {
			err = s.hastily(func(ctx context.Context) error { return s.send(ctx, p) })
		}
		if err != nil && !gaveUp(err) {
			return err
		}
		return tell(s.peer, s.tag(tagWord), err == nil)
	}

	if p := s.incoming(l); queued {
		err = s.pipeline(1, true, func(q *darter.Queue, id uint64) error { return s.postRecv(q, id, p) },
			func(c darter.Completion) error { return s.received(p, c.Message, c.Err) })
	} else {
		err = s.hastily(func(ctx context.Context) error {
			message, err := s.peer.Recv(ctx, s.tag(tagData), p.buf)
			return s.received(p, message, err)
		})
	}
	if err != nil && !gaveUp(err) {
		return err
	}
	arrived := err == nil
	sent, err := hear[bool](s.peer, s.tag(tagWord))
	if err != nil {
		return err
	}
	if s.require(sent || !arrived, "a message arrives though its send was cancelled"); sent && !arrived {
		p := s.incoming(l)
		message, err := s.peer.Recv(s.ctx, s.tag(tagData), p.buf)
		return s.received(p, message, err)
	}
	claim, _ := s.node.TryProbe(s.match()) // the next call finds any error
	s.require(claim == nil, "a message is left over")
	return nil
}

type record struct {
	Name    string
	Members map[string][]byte
	Next    *record
}

func (s *step) object() error {
	want := record{Name: string(s.content(s.size())), Next: &record{Members: map[string][]byte{}}}
	for i := range s.agreed.IntN(5) {
		want.Next.Members[fmt.Sprint(i)] = s.content(s.size())
	}
	if s.active {
		for _, name := range slices.Sorted(maps.Keys(want.Next.Members)) {
			want.Next.Members[name] = s.buffer(want.Next.Members[name])
			defer s.memory.takeBack(want.Next.Members[name])
		}
		return object.Send(s.ctx, s.peer, s.tag(tagData), &want)
	}
	var got record
	var options object.Options
	if s.own.IntN(2) == 0 {
		options.Place = func(m object.Member) ([]byte, error) { return s.buffer(blank(m.Size)), nil }
	}
	if err := object.Recv(s.ctx, s.peer, s.tag(tagData), &got, options); err != nil {
		return err
	}
	s.compare("the object's name", []byte(got.Name), []byte(want.Name))
	s.require(got.Next != nil, "the object lacks its second part")
	for name, member := range want.Next.Members {
		s.compare("member "+name, got.Next.Members[name], member)
	}
	s.require(reflect.DeepEqual(got, want), "the object has another shape")
	return nil
}
