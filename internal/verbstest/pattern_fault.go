package verbstest

import (
	"math"

	"github.com/darter-rdma/darter/pattern"
	"github.com/darter-rdma/darter/verbs"
)

func patternFaultCases() []testCase {
	return []testCase{
		symmetric("pattern/refusal/at-the-post", refusePatternedPosts),
		symmetric("pattern/refusal/by-the-peer", patternedTrespass),
		symmetric("pattern/refusal/bad-local-piece", badPatternedPiece),
		symmetric("pattern/refusal/bad-receive-piece", badPatternedReceive),
		symmetric("pattern/refusal/message-too-long", patternedTooLong),
		symmetric("pattern/teardown/flush", flushPatterned),
		symmetric("pattern/teardown/reset", resetPatterned),
		symmetric("pattern/teardown/poll-after-close", func(s *side) { pollPatternedAfterClose(s, nil) }),
		symmetric("pattern/teardown/shared-receives", func(s *side) { pollPatternedAfterClose(s, s.newSRQ(4)) }, sharedReceive),
	}
}

func refusePatternedPosts(s *side) {
	c, mr := s.connect(), s.region(heap, 256)
	remote := swap(s, mr.Remote(0))
	comb, overlapping := strided(4, 8, 16).pattern, strided(4, 8, 4).pattern
	fitting, two := part(mr, 0, 56), piecesOf(mr, []span{{0, 56}, {64, 56}})
	type refusal struct {
		name string
		verbs.SendRequest
		want error
	}
	refusals := []refusal{
		{"a message with a remote pattern", verbs.SendRequest{Op: verbs.OpSend, Local: part(mr, 0, 32), RemotePattern: comb}, verbs.ErrInvalid},
		{"no piece", verbs.SendRequest{Op: verbs.OpWrite, LocalPattern: comb}, verbs.ErrInvalid},
		{"two pieces", verbs.SendRequest{Op: verbs.OpSend, Local: two, LocalPattern: comb}, verbs.ErrInvalid},
		{"a pattern on inline data", verbs.SendRequest{Op: verbs.OpWrite, Inline: noise(1, 56), LocalPattern: comb}, verbs.ErrInvalid},
		{"a negative piece", verbs.SendRequest{Op: verbs.OpWrite, Local: piecesOf(mr, []span{{0, 40}, {0, -8}}), RemotePattern: comb}, verbs.ErrInvalid},
		{"a short source", verbs.SendRequest{Op: verbs.OpWrite, Local: part(mr, 0, 55), LocalPattern: comb}, pattern.ErrBounds},
		{"a short destination", verbs.SendRequest{Op: verbs.OpRead, Local: part(mr, 0, 55), LocalPattern: comb}, pattern.ErrBounds},
		{"more to write", verbs.SendRequest{Op: verbs.OpWrite, Local: part(mr, 0, 33), RemotePattern: comb}, pattern.ErrSize},
		{"less inline", verbs.SendRequest{Op: verbs.OpWrite, Inline: noise(1, 31), RemotePattern: comb}, pattern.ErrSize},
		{"unequal patterns", verbs.SendRequest{Op: verbs.OpRead, Local: fitting, LocalPattern: comb, RemotePattern: strided(3, 8, 16).pattern}, pattern.ErrSize},
		{"overlap there", verbs.SendRequest{Op: verbs.OpWrite, Local: part(mr, 0, 32), RemotePattern: overlapping}, pattern.ErrOverlap},
		{"overlap here", verbs.SendRequest{Op: verbs.OpRead, Local: fitting, LocalPattern: overlapping}, pattern.ErrOverlap},
	}
	if s.caps.Atomics {
		refusals = append(refusals, refusal{"an atomic", verbs.SendRequest{Op: verbs.OpFetchAdd, Local: part(mr, 0, 8), LocalPattern: strided(1, 8, 8).pattern}, verbs.ErrInvalid})
	}
	if count := s.limits.MessageSize/8 + 1; count <= math.MaxInt/8 {
		endless := get(pattern.Compile(pattern.Strided{Count: count, Block: 8}))
		refusals = append(refusals, refusal{"too many bytes", verbs.SendRequest{Op: verbs.OpSend, Local: fitting, LocalPattern: endless}, verbs.ErrLimit})
	}
	valid := patterned(verbs.OpRead, 1, mr, flat(32).at(128), remote, strided(4, 8, 16))
	for _, r := range refusals {
		s.step, r.Remote = r.name, remote
		posted, err := c.qp.PostSend([]verbs.SendRequest{valid, r.SendRequest, valid})
		wantError(err, r.want)
		equal("requests posted", posted, 1)
		c.completed(valid)
		drained(c.sendCQ)
	}

	s.step = "before connecting"
	idle := s.newConn(verbs.QPOptions{})
	wantError(errorOf(idle.qp.PostSend([]verbs.SendRequest{valid})), verbs.ErrState)

	s.step = "receives"
	posts := []func([]verbs.RecvRequest) (int, error){s.newConn(verbs.QPOptions{RecvDepth: 4}).qp.PostRecv}
	if s.caps.SharedReceive {
		posts = append(posts, s.newSRQ(4).PostRecv)
	}
	for _, post := range posts {
		good := strided(16, 8, 16).receive(1, mr)
		for _, r := range []struct {
			verbs.RecvRequest
			want error
		}{
			{verbs.RecvRequest{Pattern: comb}, verbs.ErrInvalid},
			{verbs.RecvRequest{Local: two, Pattern: comb}, verbs.ErrInvalid},
			{verbs.RecvRequest{Local: part(mr, 0, 55), Pattern: comb}, pattern.ErrBounds},
			{verbs.RecvRequest{Local: fitting, Pattern: overlapping}, pattern.ErrOverlap},
		} {
			posted, err := post([]verbs.RecvRequest{good, r.RecvRequest, good})
			wantError(err, r.want)
			equal("receives posted", posted, 1)
		}
		wantError(errorOf(post([]verbs.RecvRequest{good})), verbs.ErrQueueFull)
	}
	c.exercise()
	wantZeros("the region", mr.Bytes())
}

// patternedTrespass goes wrong only in the last run, if at all in its bounds. The guards of the
// region show whether that landed.
func patternedTrespass(s *side) {
	bystander, theirs := s.connect(), strided(100, 2*kib, 3*kib)
	for _, kind := range memories {
		local := s.filled(kind, theirs.size(), 1)
		for _, op := range []verbs.Op{verbs.OpWrite, verbs.OpRead} {
			for _, fault := range []string{"bounds", "right", "key"} {
				s.stepf("%s, %v, wrong %s", kind, op, fault)
				c, rights := s.connect(), allRights
				if fault == "right" {
					rights &^= rightFor(op)
				}
				mr := s.regionIn(s.pd, kind, theirs.extent, verbs.MROptions{Access: rights})
				remote := swap(s, mr.Remote(0))
				if s.initiates && rights&verbs.RemoteRead != 0 {
					c.warm(remote)
				}
				switch fault {
				case "bounds":
					remote.Addr++
				case "key":
					remote.Key ^= 0x55
				}
				if s.initiates {
					c.refused(patterned(op, 1, local, flat(theirs.size()), remote, theirs), verbs.StatusRemoteAccess)
					drained(c.sendCQ)
				} else {
					c.faulted(verbs.StatusLocalAccess)
				}
				if s.meet(); s.describes() || fault != "bounds" {
					wantZeros("the region", mr.Bytes())
					wantNoise("the local piece", local.Bytes(), 1)
				}
				copy(local.Bytes(), noise(1, theirs.size()))
				c.hangUp()
			}
		}
	}
	bystander.exercise()
}

// sparseShapes select from the 8 bytes of a bad piece, and some only from those in its region.
func sparseShapes() []selection { return []selection{strided(2, 1, 2), strided(4, 1, 2)} }

func badPatternedPiece(s *side) {
	options := verbs.QPOptions{SendPieces: 2}
	for i, op := range []verbs.Op{verbs.OpWrite, verbs.OpRead, verbs.OpSend} {
		pieces, untouched := badPieces(s, memories[i])
		mr := s.filled(memories[i], 8, 1)
		remote := swap(s, mr.Remote(0))
		for j, bad := range pieces {
			if bad.readable && op != verbs.OpRead {
				continue
			}
			s.stepf("%v, %s", op, bad.name)
			c := s.newConn(options).establish()
			c.offer(1, whole(mr))
			s.meet()
			if s.initiates {
				r := flagged(access(op, 1, []verbs.Piece{bad.piece}, remote), verbs.Unsignalled)
				r.LocalPattern = sparseShapes()[(i+j)%2].pattern
				c.post(r, send(2, nil))
				c.ended(c.sendCQ, 1, verbs.StatusLocalProtection)
				c.ended(c.sendCQ, 2, verbs.StatusFlushed)
				c.failed(verbs.StatusLocalProtection)
				drained(c.sendCQ)
			}
			// An adapter finds fault with a read's piece when the answer comes, and has sent on by then.
			if s.initiates || op != verbs.OpRead || s.caps.Patterns {
				c.ended(c.recvCQ, 1, verbs.StatusFlushed)
			}
			require(c.broken() != nil, "the connection outlived the fault")
			c.hangUp()
		}
		untouched()
		wantNoise("the target", mr.Bytes(), 1)
	}
}

func badPatternedReceive(s *side) {
	options, message := verbs.QPOptions{RecvPieces: 2}, verbs.SendRequest{Op: verbs.OpSend, Inline: noise(1, 2)}
	pieces, untouched := badPieces(s, heap)
	for _, shape := range sparseShapes() {
		for _, bad := range pieces {
			s.stepf("%v, %s", shape.pattern, bad.name)
			c := s.newConn(options).establish()
			if s.initiates {
				s.meet()
				c.refused(message, verbs.StatusRemoteOperation)
			} else {
				c.expect(verbs.RecvRequest{ID: 1, Local: []verbs.Piece{bad.piece}, Pattern: shape.pattern})
				s.meet()
				c.ended(c.recvCQ, 1, verbs.StatusLocalProtection)
				c.failed(verbs.StatusLocalProtection)
			}
			s.meet()
			c.hangUp()
		}
		for _, kind := range memories {
			s.stepf("%v, %s, closed after the post", shape.pattern, kind)
			c := s.newConn(options).establish()
			if s.initiates {
				s.meet()
				c.post(message)
				require(c.broken() != nil, "the connection outlived the receiver's fault")
				continue
			}
			mr := s.region(kind, 8)
			c.expect(shape.receive(1, mr))
			must(mr.Close())
			s.meet()
			c.ended(c.recvCQ, 1, verbs.StatusLocalProtection)
			if c.faulted(verbs.StatusLocalProtection); kind != allocated {
				wantZeros("a closed region", mr.Bytes())
			}
		}
	}
	untouched()
}

// patternedTooLong sends one byte more than the pattern selects, though its piece would hold it.
func patternedTooLong(s *side) {
	for i, room := range []selection{strided(2, 8, 32), strided(500, 8, 32), strided(30, 10*kib, 11*kib)} {
		s.step = room.pattern.String()
		c, mr := s.connect(), s.region(memories[i], room.extent)
		if s.initiates {
			source, local := s.filled(memories[i], room.size()+1, 1), flat(room.size()+1)
			if i == 1 {
				local = strided(room.size()+1, 1, -1)
			}
			s.meet()
			c.refused(patterned(verbs.OpSend, 1, source, local, verbs.Remote{}, selection{}), verbs.StatusRemoteInvalidRequest)
			continue
		}
		c.expect(room.receive(1, mr))
		c.expect(room.receive(2, mr))
		s.meet()
		c.ended(c.recvCQ, 1, verbs.StatusLocalLength)
		c.ended(c.recvCQ, 2, verbs.StatusFlushed)
		c.faulted(verbs.StatusLocalLength)
		wantZeros("the gaps", room.scatter(mr.Bytes(), make([]byte, room.size())))
	}
}

const busyReceives = 3

// busyWithPatterns is busy for patterns. It also leaves receives that no message takes.
func (c *conn) busyWithPatterns(st *stage) (requests []verbs.SendRequest) {
	local, theirs := combs()
	for id := range busyReceives {
		c.expect(theirs.receive(id, st.sink))
	}
	for id := range tight.SendDepth {
		m := trial{op: []verbs.Op{verbs.OpRead, verbs.OpWrite}[id%2], local: local, remote: theirs}
		if id%3 == 2 {
			m.local, m.remote = flat(8), flat(8)
		}
		requests = append(requests, st.request(id, m))
	}
	c.meet()
	return requests
}

func flushPatterned(s *side) {
	st := s.newStage(heap, combExtent)
	for _, end := range s.endings() {
		for _, byPeer := range []bool{false, true} {
			s.stepf("%s, by the peer: %t", end.name, byPeer)
			c := s.newConn(tight).establish()
			requests := c.busyWithPatterns(st)
			if s.initiates {
				c.post(requests...)
			}
			if s.initiates != byPeer {
				end.do(c)
			}
			if s.initiates {
				c.accountFor(c.sendCQ, len(requests))
			}
			for id := range busyReceives {
				c.ended(c.recvCQ, id, verbs.StatusFlushed)
			}
			drained(c.recvCQ)
		}
	}

	s.step = "posted in the error state"
	c := s.newConn(tight).establish()
	c.enter(verbs.StateError)
	requests := c.busyWithPatterns(st)
	requests[1].Flags = verbs.Unsignalled
	requests[3].Op, requests[3].RemotePattern, requests[3].Flags = verbs.OpSend, nil, verbs.Fence
	c.post(requests...)
	for id := range requests {
		c.ended(c.sendCQ, id, verbs.StatusFlushed)
	}
	drained(c.sendCQ)
	c.accountFor(c.recvCQ, busyReceives)
}

// resetPatterned checks that nothing of the old connection comes through to the new one.
func resetPatterned(s *side) {
	c, st := s.newConn(tight).establish(), s.newStage(heap, combExtent)
	if requests := c.busyWithPatterns(st); s.initiates {
		c.post(requests...)
	} else {
		c.accountFor(c.recvCQ, busyReceives)
	}
	c.enter(verbs.StateReset)
	var one [1]verbs.Completion
	for id := 0; get(c.sendCQ.Poll(one[:])) > 0; id++ {
		require(one[0].ID == uint64(id) && one[0].Status == verbs.StatusSuccess, "a reset left the completion %+v", one[0])
	}
	drained(c.recvCQ)
	copy(st.sink.Bytes(), noise(sinkNoise, len(st.sink.Bytes())))

	c.enter(verbs.StateInit)
	c.establish()
	local, theirs := combs()
	for id, op := range []verbs.Op{verbs.OpSend, verbs.OpWrite, verbs.OpRead} {
		c.play(st, id, trial{op: op, local: local, remote: theirs})
	}
}

// pollPatternedAfterClose finds a message in place once its queue pair is closed, although
// nobody has polled, and is then free to reuse the memory.
func pollPatternedAfterClose(s *side, srq *verbs.SRQ) {
	c, st := s.connectShared(srq), s.newStage(heap, combExtent)
	local, theirs := combs()
	m := trial{op: verbs.OpSend, local: local, remote: theirs}
	if s.initiates {
		s.meet()
		c.do(st.request(1, m))
		must(c.qp.Disconnect(s.ctx))
		return
	}
	c.expect(theirs.receive(1, st.sink))
	c.expect(theirs.receive(2, st.sink))
	s.meet()
	wantError(c.broken(), verbs.ErrDisconnected)
	c.hangUp()
	st.arrived(m)
	if c.message(1, combSize); srq == nil {
		c.ended(c.recvCQ, 2, verbs.StatusFlushed)
	}
	drained(c.recvCQ)
	wantNoise("memory that was reused", st.sink.Bytes(), sinkNoise)
}
