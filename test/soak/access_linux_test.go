package soak

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/pattern"
)

// This file has the exercises with remote memory, which the passive end owns.

const everyRight = darter.Read | darter.Write | darter.Atomic

// grantable draws a kind of memory. The race detector can't follow every use of a grant on the heap.
func (s *step) grantable() memoryKind {
	if s.own.IntN(2) == 0 || rig.UnderRaceDetector() {
		return allocated
	}
	return registered
}

// A window is memory that the owner grants, maybe more than once.
type window struct {
	region *darter.Region
	offset int
	bytes  []byte
}

func (s *step) window(content []byte) window {
	region, offset := s.place(s.grantable(), len(content))
	w := window{region, offset, region.Bytes()[offset:][:len(content)]}
	copy(w.bytes, content)
	return w
}

// offer grants a window until the step ends, and sends the key.
func (s *step) offer(w window, rights darter.Rights) (*darter.Grant, error) {
	grant, err := w.region.Grant(w.offset, len(w.bytes), rights)
	s.require(err == nil, "%v", err)
	s.grants = append(s.grants, grant)
	return grant, s.tellKey(grant.Key())
}

func (s *step) tellKey(key darter.Key) error {
	b, _ := key.MarshalBinary() // it never fails
	return s.peer.Send(s.ctx, s.tag(tagWord), b)
}

func (s *step) hearKey() (key darter.Key, _ error) {
	b, err := hear[[darter.KeySize]byte](s.peer, s.tag(tagWord))
	if err != nil {
		return key, err
	}
	return key, key.UnmarshalBinary(b[:])
}

func (s *step) revoke(grant *darter.Grant) {
	s.outwait(s, func() error { return grant.Revoke(s.ctx) })
}

func (s *step) signal() error { return s.peer.Send(s.ctx, s.tag(tagWord), nil) }

func (s *step) awaitSignal() error { return errorOf(s.peer.Recv(s.ctx, s.tag(tagWord), nil)) }

type accessKind int

const (
	put accessKind = iota
	get
	fetchAdd
	compareSwap
)

// An access is planned at both ends, on a model of the window.
type access struct {
	kind    accessKind
	offset  int
	remote  *pattern.Pattern
	letter         // what is put, or must be got
	old     uint64 // what an atomic must find
	compare uint64
	operand uint64
}

func (s *step) planAccess(model []byte) (a access) {
	if a.kind = accessKind(s.agreed.IntN(6) % 4); a.kind >= fetchAdd {
		a.offset, a.operand = 8*s.agreed.IntN(len(model)/8), s.agreed.Uint64()
		a.old = binary.NativeEndian.Uint64(model[a.offset:])
		word := a.old + a.operand
		if a.compare = a.old + s.agreed.Uint64N(2); a.kind == compareSwap {
			if word = a.old; a.compare == a.old {
				word = a.operand
			}
		}
		binary.NativeEndian.PutUint64(model[a.offset:], word)
		return a
	}
	size := min(s.size(), len(model))
	extent := size
	if size >= 3 && s.agreed.IntN(3) == 0 {
		a.block = max(1+size>>12, 1+s.agreed.IntN(min(size/3, 1<<s.agreed.IntN(15))))
		a.remote = strided(s.agreed, size/3/a.block, a.block)
		size, extent = a.remote.Size(), a.remote.Extent()
	}
	a.offset, a.bytes = s.agreed.IntN(len(model)-extent+1), s.content(size)
	if there := model[a.offset:][:extent]; a.kind == put {
		s.require(pattern.Copy(there, a.remote, a.bytes, nil) == nil, "the pattern doesn't fit")
	} else {
		s.require(pattern.Copy(a.bytes, nil, there, a.remote) == nil, "the pattern doesn't fit")
	}
	return a
}

// prepare returns the local side of an access.
func (s *step) prepare(a access) parcel {
	if a.kind == put {
		return s.outgoing(a.letter)
	}
	want, p := s.spread(a.letter)
	return parcel{buf: s.buffer(blank(len(want))), pattern: p, want: want}
}

func (s *step) call(ctx context.Context, key darter.Key, a access, p parcel) (old uint64, _ error) {
	switch at := key.At(a.offset); {
	case a.kind == fetchAdd:
		return s.peer.FetchAdd(ctx, at, a.operand)
	case a.kind == compareSwap:
		return s.peer.CompareSwap(ctx, at, a.compare, a.operand)
	case a.kind == put && a.remote != nil:
		return 0, s.peer.PutPattern(ctx, at, a.remote, p.buf, p.pattern)
	case a.kind == put:
		return 0, s.peer.Put(ctx, at, p.buf)
	case a.remote != nil:
		return 0, s.peer.GetPattern(ctx, p.buf, p.pattern, at, a.remote)
	default:
		return 0, s.peer.Get(ctx, p.buf, at)
	}
}

func (s *step) post(q *darter.Queue, id uint64, key darter.Key, a access, p parcel) error {
	switch at := key.At(a.offset); {
	case a.kind == fetchAdd:
		return q.FetchAdd(id, s.peer, at, a.operand)
	case a.kind == compareSwap:
		return q.CompareSwap(id, s.peer, at, a.compare, a.operand)
	case a.kind == put && a.remote != nil:
		return q.PutPattern(id, s.peer, at, a.remote, p.buf, p.pattern)
	case a.kind == put:
		return q.Put(id, s.peer, at, p.buf)
	case a.remote != nil:
		return q.GetPattern(id, s.peer, p.buf, p.pattern, at, a.remote)
	default:
		return q.Get(id, s.peer, p.buf, at)
	}
}

func (s *step) accessed(a access, p parcel, old uint64, err error) error {
	if err == nil && a.kind == get {
		s.compare(fmt.Sprintf("a get at %d (pattern: %t)", a.offset, a.remote != nil), p.buf, p.want)
	}
	s.require(err != nil || a.kind < fetchAdd || old == a.old, "an atomic finds %#x, want %#x", old, a.old)
	s.memory.takeBack(p.buf)
	return err
}

// carryOut makes accesses in their order, one by one or on a queue.
func (s *step) carryOut(ctx context.Context, key darter.Key, plan []access, queued, haste bool) (err error) {
	var parcels []parcel
	for _, a := range plan {
		parcels = append(parcels, s.prepare(a))
	}
	if queued {
		return s.pipeline(len(plan), haste,
			func(q *darter.Queue, id uint64) error { return s.post(q, id, key, plan[id], parcels[id]) },
			func(c darter.Completion) error { return s.accessed(plan[c.ID], parcels[c.ID], c.Old, c.Err) })
	}
	for i := 0; i < len(plan) && err == nil; i++ {
		old, failed := s.call(ctx, key, plan[i], parcels[i])
		err = s.accessed(plan[i], parcels[i], old, failed)
	}
	return err
}

// accesses compares puts, gets and atomics with the same done on a slice. The last put notifies the owner.
func (s *step) accesses() error {
	model := s.content(8 + s.size())
	before, plan := bytes.Clone(model), make([]access, 1+s.agreed.IntN(10))
	for i := range plan {
		plan[i] = s.planAccess(model)
	}
	last := s.content(s.agreed.IntN(min(len(model), 1<<16)))
	if copy(model, last); !s.active {
		w := s.window(before)
		_, err := s.offer(w, everyRight)
		if err == nil {
			err = s.awaitSignal()
		}
		if err == nil {
			s.compare("the window", w.bytes, model)
		}
		return err
	}
	key, err := s.hearKey()
	if err == nil {
		err = s.carryOut(s.ctx, key, plan, s.own.IntN(2) == 0, false)
	}
	if err != nil {
		return err
	}
	p := s.outgoing(letter{bytes: last})
	return s.sent(p, s.peer.PutNotify(s.ctx, key.At(0), p.buf, s.tag(tagWord)))
}

// cancelledAccess gives up a put or a get after a moment. A put may then have stored any of its bytes, but no others.
func (s *step) cancelledAccess() error {
	before := s.content(1 + s.size()<<s.agreed.IntN(2))
	a := access{kind: get, letter: letter{bytes: before}}
	if s.agreed.IntN(2) == 0 {
		a = access{kind: put, letter: letter{bytes: s.content(len(before))}}
	}
	if s.active {
		key, err := s.hearKey()
		if err == nil {
			err = s.hastily(func(ctx context.Context) error { return s.carryOut(ctx, key, []access{a}, s.own.IntN(2) == 0, true) })
		}
		if err != nil && !gaveUp(err) {
			return err
		}
		return tell(s.peer, s.tag(tagWord), err == nil)
	}
	w := s.window(before)
	if _, err := s.offer(w, darter.Read|darter.Write); err != nil {
		return err
	}
	whole, err := hear[bool](s.peer, s.tag(tagWord))
	if err != nil {
		return err
	}
	want := bytes.Clone(a.bytes)
	for i := 0; i < len(want) && !whole; i++ {
		if w.bytes[i] == before[i] {
			want[i] = before[i]
		}
	}
	s.expect("the window", w.bytes, want)
	return nil
}

// contendedWord has both ends add to one word, the owner with its processor.
func (s *step) contendedWord() error {
	const remote, local = 1, 1 << 32
	adds := 1 + s.agreed.Uint64N(40)
	if s.active {
		key, err := s.hearKey()
		for i := uint64(0); i < adds && err == nil; i++ {
			var old uint64
			old, err = s.peer.FetchAdd(s.ctx, key.At(0), remote)
			s.require(err != nil || old%local == i, "addition %d finds %#x", i, old)
		}
		if err != nil {
			return err
		}
		return s.signal()
	}
	w := s.window(make([]byte, 8))
	if _, err := s.offer(w, darter.Atomic); err != nil {
		return err
	}
	word, own := &pattern.Numbers[uint64](w.bytes)[0], uint64(0)
	for ; own < 2000 && atomic.AddUint64(word, local)%local < adds; own++ {
		runtime.Gosched()
	}
	if err := s.awaitSignal(); err != nil {
		return err
	}
	got, want := atomic.LoadUint64(word), min(own+1, 2000)*local+adds*remote
	s.require(got == want, "the word is %#x, want %#x", got, want)
	return nil
}

// revocation takes a grant back while it is in use, and grants the same bytes again with fewer rights.
func (s *step) revocation() error {
	content := s.content(1 + s.size())
	if !s.active {
		w := s.window(content)
		grant, err := s.offer(w, darter.Read|darter.Write)
		if err != nil {
			return err
		}
		time.Sleep(s.moment())
		s.revoke(grant)
		s.memory.takeBack(w.bytes)
		if _, err := s.offer(w, darter.Read); err != nil {
			return err
		}
		return s.awaitSignal()
	}

	old, err := s.hearKey()
	both := []access{{kind: put, letter: letter{bytes: content}}, {kind: get, letter: letter{bytes: content}}}
	for tries := 0; err == nil && tries < 8; tries++ {
		err = s.carryOut(s.ctx, old, both, s.own.IntN(2) == 0, false)
	}
	if broken(err) || err != nil && !errors.Is(err, darter.ErrKey) {
		return err
	}
	key, err := s.hearKey()
	if err != nil {
		return err
	}
	s.mu.Lock()
	stale := []darter.Key{old, s.oldKeys[s.partner]}
	s.oldKeys[s.partner] = old
	s.mu.Unlock()
	for _, key := range slices.DeleteFunc(stale, func(key darter.Key) bool { return key == darter.Key{} }) {
		if err := s.refused("a put with an old key", s.peer.Put(s.ctx, key.At(0), content), darter.ErrKey); err != nil {
			return err
		}
	}
	if err := s.refused("a put without the right", s.peer.Put(s.ctx, key.At(0), content), darter.ErrAccess); err != nil {
		return err
	}
	if err := s.carryOut(s.ctx, key, []access{{kind: get, letter: letter{bytes: bytes.Repeat([]byte{reused}, len(content))}}}, false, false); err != nil {
		return err
	}
	return s.signal()
}
