package verbstest

import (
	"math"

	"github.com/darter-rdma/darter/verbs"
)

func refusalCases() []testCase {
	cases := []testCase{
		symmetric("refusal/misaligned-atomic", misalignedAtomic, atomics),
		symmetric("refusal/message-too-long", messageTooLong),
		symmetric("refusal/long-transfer-past-the-end", overrunRegion),
		symmetric("refusal/bad-local-piece", badLocalPiece),
		symmetric("refusal/bad-receive-piece", badReceivePiece),
		symmetric("refusal/amid-other-requests", refusalAmidRequests),
	}
	for _, t := range trespasses {
		cases = append(cases, symmetric("refusal/"+t.name, t.play))
	}
	return cases
}

// deny has the initiator try 8 bytes of op at remote, and checks that both ends
// fail as they should. Both sides call it.
func (c *conn) deny(op verbs.Op, remote verbs.Remote) {
	c.meet()
	if c.initiates {
		local := c.filled(heap, 8, 99)
		c.refused(access(op, 99, whole(local), remote), verbs.StatusRemoteAccess)
		wantNoise("the local piece of a refused request", local.Bytes(), 99)
	} else {
		c.faulted(verbs.StatusLocalAccess)
	}
	c.meet()
	c.hangUp()
}

// warm reads through a key, so that a provider that remembers keys has done so.
func (c *conn) warm(remote verbs.Remote) {
	for range 2 {
		c.do(read(0, part(c.beacon, 40, 8), remote))
	}
}

const refusedSize = 4*kib - 4 // not a whole page, nor a whole number of words

// A trespass is a remote access that the target must refuse.
type trespass struct {
	name string
	// spoil turns the start of a region into the place to try.
	spoil func(verbs.Remote) verbs.Remote
	// foreign puts the region in another domain, and forbidden takes from it the
	// right that the operation needs.
	foreign, forbidden bool
}

var trespasses = []trespass{
	{name: "wrong-key", spoil: func(r verbs.Remote) verbs.Remote { return verbs.Remote{Addr: r.Addr, Key: r.Key ^ 0x55} }},
	{name: "unknown-key", spoil: func(r verbs.Remote) verbs.Remote { return verbs.Remote{Addr: r.Addr, Key: ^r.Key} }},
	{name: "before-the-start", spoil: func(r verbs.Remote) verbs.Remote { return r.At(-8) }},
	{name: "across-the-end", spoil: func(r verbs.Remote) verbs.Remote { return r.At(refusedSize - 4) }},
	{name: "4GiB-further-on", spoil: func(r verbs.Remote) verbs.Remote { return verbs.Remote{Addr: r.Addr + 1<<32, Key: r.Key} }},
	{name: "address-wraps", spoil: func(r verbs.Remote) verbs.Remote { return verbs.Remote{Addr: math.MaxUint64 - 7, Key: r.Key} }},
	{name: "other-domain", foreign: true},
	{name: "missing-right", forbidden: true},
}

func (t trespass) play(s *side) {
	bystander, pd := s.connect(), s.pd
	if t.foreign {
		pd = keep(s, get(s.device.NewPD()))
	}
	for _, kind := range memories {
		for i, op := range s.remoteOps() {
			s.stepf("%s, %v", kind, op)
			c, rights := s.connect(), allRights
			if t.forbidden {
				rights &^= rightFor(op)
			}
			// Zero-based is where a wrapped address would land inside.
			mr := s.regionIn(pd, kind, refusedSize, verbs.MROptions{Access: rights, ZeroBased: i%2 == 0 && s.canStartAtZero(kind)})
			remote := swap(s, mr.Remote(0))
			if s.initiates && !t.foreign && rights&verbs.RemoteRead != 0 {
				c.warm(remote)
			}
			if t.spoil != nil {
				remote = t.spoil(remote)
			}
			c.deny(op, remote)
			wantZeros("the region", mr.Bytes())
		}
	}
	bystander.exercise()
}

func misalignedAtomic(s *side) {
	bystander := s.connect()
	for _, kind := range memories {
		for i, op := range []verbs.Op{verbs.OpFetchAdd, verbs.OpCompareSwap} {
			s.stepf("%s, %v", kind, op)
			c, mr := s.connect(), s.region(kind, 64)
			if remote := swap(s, mr.Remote(0)); s.initiates {
				c.warm(remote)
				c.refused(access(op, 1, part(mr, 0, 8), remote.At(1+3*i)), verbs.StatusRemoteInvalidRequest)
			} else {
				_ = c.alarmed()
			}
			s.meet()
			wantZeros("the region", mr.Bytes())
		}
	}
	bystander.exercise()
}

func messageTooLong(s *side) {
	bystander := s.connect()
	for _, kind := range memories {
		for _, room := range []int{0, 31, 5000, 300 * kib} {
			s.stepf("%s, room for %d bytes", kind, room)
			c := s.connect()
			if s.initiates {
				s.meet()
				c.refused(send(1, whole(s.filled(kind, room+1, 1))), verbs.StatusRemoteInvalidRequest)
			} else {
				mr := s.region(kind, room+64)
				c.offer(1, part(mr, 0, room))
				c.offer(2, whole(mr))
				s.meet()
				c.ended(c.recvCQ, 1, verbs.StatusLocalLength)
				c.ended(c.recvCQ, 2, verbs.StatusFlushed)
				c.faulted(verbs.StatusLocalLength)
				wantZeros("the bytes after the receive", mr.Bytes()[room:])
			}
			s.meet()
			c.hangUp()
		}
	}
	bystander.exercise()
}

// overrunRegion is one byte too long, after many that are in bounds. The guards
// of the region show whether that byte landed.
func overrunRegion(s *side) {
	const size = 300*kib - 1
	for _, kind := range memories {
		for _, op := range []verbs.Op{verbs.OpWrite, verbs.OpRead} {
			s.stepf("%s, %v", kind, op)
			c := s.connect()
			if s.initiates {
				remote := hear[verbs.Remote](s)
				c.warm(remote)
				c.refused(access(op, 1, whole(s.filled(kind, size+1, 1)), remote), verbs.StatusRemoteAccess)
			} else {
				tell(s, s.region(kind, size).Remote(0))
				c.faulted(verbs.StatusLocalAccess)
			}
			s.meet()
			c.hangUp()
		}
	}
}

// A badPiece names 8 bytes that the device mustn't store into and, unless
// readable, mustn't load from.
type badPiece struct {
	name     string
	piece    verbs.Piece
	readable bool
}

// badPieces also returns a check that none of them was stored into.
func badPieces(s *side, kind memory) (_ []badPiece, untouched func()) {
	mr, closed := s.region(kind, 64), s.region(kind, 64)
	readOnly := s.regionIn(s.pd, kind, 64, verbs.MROptions{})
	foreign := s.regionIn(keep(s, get(s.device.NewPD())), kind, 64, verbs.MROptions{Access: allRights})
	must(closed.Close())
	key := mr.Slice(0, 8).Key
	return []badPiece{
			{name: "a wrong key", piece: verbs.Piece{Addr: mr.Addr(), Len: 8, Key: key ^ 0x55}},
			{name: "before the start", piece: mr.Slice(-1, 8)},
			{name: "across the end", piece: mr.Slice(57, 8)},
			{name: "a wrapping address", piece: verbs.Piece{Addr: math.MaxUint64 - 3, Len: 8, Key: key}},
			{name: "another domain", piece: foreign.Slice(0, 8)},
			{name: "a closed region", piece: closed.Slice(0, 8)},
			{name: "no LocalWrite", piece: readOnly.Slice(0, 8), readable: true},
		}, func() {
			for _, region := range []*verbs.MR{mr, readOnly, foreign} {
				wantZeros("a region named by a bad piece", region.Bytes())
			}
		}
}

func badLocalPiece(s *side) {
	bystander := s.connect()
	for i, op := range append(s.remoteOps(), verbs.OpSend) {
		kind := memories[i%len(memories)]
		pieces, untouched := badPieces(s, kind)
		mr := s.filled(kind, 8, 1)
		remote := swap(s, mr.Remote(0))
		for _, bad := range pieces {
			if bad.readable && !awaitsResponse(op) {
				continue
			}
			s.stepf("%s, %v, %s", kind, op, bad.name)
			c := s.connect()
			c.offer(1, whole(mr))
			s.meet()
			if s.initiates {
				c.post(flagged(access(op, 1, []verbs.Piece{bad.piece}, remote), verbs.Unsignalled))
				c.ended(c.sendCQ, 1, verbs.StatusLocalProtection)
				c.failed(verbs.StatusLocalProtection)
			}
			c.ended(c.recvCQ, 1, verbs.StatusFlushed)
			c.hangUp()
		}
		untouched()
		// An atomic may be carried out before its result is found to have no place.
		if !isAtomic(op) {
			wantNoise("the target", mr.Bytes(), 1)
		}
	}
	bystander.exercise()
}

func badReceivePiece(s *side) {
	bystander := s.connect()
	for _, kind := range memories {
		pieces, untouched := badPieces(s, kind)
		for _, bad := range pieces {
			s.stepf("%s, %s", kind, bad.name)
			c := s.connect()
			if s.initiates {
				s.meet()
				c.refused(verbs.SendRequest{Op: verbs.OpSend, Inline: noise(1, 8)}, verbs.StatusRemoteOperation)
			} else {
				c.offer(1, []verbs.Piece{bad.piece})
				s.meet()
				c.ended(c.recvCQ, 1, verbs.StatusLocalProtection)
				c.failed(verbs.StatusLocalProtection)
			}
			s.meet()
			c.hangUp()
		}
		untouched()
	}
	bystander.exercise()
}

// refusalAmidRequests checks that the blame falls on the right request: the
// write before it is carried out, and the one after it isn't.
func refusalAmidRequests(s *side) {
	for _, kind := range memories {
		s.step = string(kind)
		c, mr := s.connect(), s.region(kind, 64)
		if remote := swap(s, mr.Remote(0)); s.initiates {
			source := s.filled(kind, 8, 1)
			c.warm(remote)
			before := write(1, whole(source), remote)
			c.post(before, read(2, part(mr, 0, 8), remote.At(64)), flagged(write(3, whole(source), remote.At(8)), verbs.Unsignalled))
			c.completed(before)
			c.ended(c.sendCQ, 2, verbs.StatusRemoteAccess)
			if c.caps.Acknowledged {
				c.ended(c.sendCQ, 3, verbs.StatusFlushed)
			}
		} else {
			c.faulted(verbs.StatusLocalAccess)
		}
		s.meet()
		if !s.initiates {
			wantNoise("the write before the refusal", mr.Bytes()[:8], 1)
			wantZeros("the write after the refusal", mr.Bytes()[8:])
		}
	}
}
