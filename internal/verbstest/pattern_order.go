package verbstest

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/darter-rdma/darter/verbs"
)

func patternOrderCases() []testCase {
	return []testCase{
		symmetric("pattern/order/among-plain-requests", patternedAmongPlain),
		twoSided("pattern/order/fence", patternedFence, passive),
		symmetric("pattern/order/fenced-message", fencedMessage),
		twoSided("pattern/post/unsignalled", patternedUnsignalled, passive),
		twoSided("pattern/post/requests-are-copied", scribbleOnPatterned, passive),
		twoSided("pattern/post/batch-larger-than-the-queue", patternedLongBatch, passive),
		twoSided("pattern/post/many-goroutines", patternedConcurrently, passive),
		symmetric("pattern/cq/nobody-polls", patternedUnattended),
		symmetric("pattern/cq/behind-a-held-message", patternedBehindHeldMessage, receiverNotReady),
		twoSided("pattern/cq/arm", armForPatterned, passive),
		twoSided("pattern/cq/several-waiters", waitForPatternedInCrowd, passive),
	}
}

// tight has room for far fewer requests than a comb has runs.
var tight = verbs.QPOptions{SendDepth: 8}

const combSize, combExtent = 300 * 8, 300 * 24

// combs returns two patterns of combSize bytes whose runs don't match.
func combs() (local, remote selection) { return strided(200, 12, 20), strided(300, 8, 24) }

// patternedAmongPlain has each request overwrite or observe the one before it.
func patternedAmongPlain(s *side) {
	c := s.newConn(verbs.QPOptions{}).establish()
	local, theirs := combs()
	for _, kind := range memories {
		mr, inbox := s.region(kind, combExtent), s.region(kind, combExtent)
		remote := swap(s, mr.Remote(0))
		for round := range 3 {
			s.stepf("%s, round %d", kind, round)
			ground := noise(round, combExtent)
			stream := local.gather(ground)
			want := theirs.scatter(ground, stream)
			last := theirs.offsets[combSize-8]
			copy(want[last:], ground[:8])
			if s.initiates {
				copy(mr.Bytes(), ground)
				s.meet()
				c.do(
					write(1, whole(mr), remote),
					patterned(verbs.OpWrite, 2, mr, local, remote, theirs),
					write(3, part(mr, 0, 8), remote.At(last)),
					patterned(verbs.OpRead, 4, inbox, flat(combSize), remote, theirs),
					send(5, nil),
					flagged(patterned(verbs.OpSend, 6, mr, local, remote, theirs), verbs.Solicited),
					send(7, nil),
				)
				sameBytes("a read behind the writes", inbox.Bytes()[:combSize], theirs.gather(want))
				continue
			}
			clear(inbox.Bytes())
			c.offer(5, nil)
			c.expect(theirs.receive(6, inbox))
			c.offer(7, nil)
			s.meet()
			c.message(5, 0)
			sameBytes("the writes before a message", mr.Bytes(), want)
			c.received(verbs.Completion{ID: 6, Op: verbs.OpRecv, Len: combSize, Solicited: true})
			sameBytes("the message", inbox.Bytes(), theirs.scatter(make([]byte, combExtent), stream))
			c.message(7, 0)
		}
	}
}

// patternedFence overwrites what a read is fetching, and passes on what it has fetched.
func patternedFence(s *side) {
	const size = 128 * kib
	c, local, theirs := s.connect(), strided(128, kib, -2*kib), strided(256, 512, kib)
	borrow(s, func(kind memory, remote verbs.Remote) {
		first, second := s.filled(kind, 2*size, 1), s.filled(kind, 2*size, 2)
		fetched, check := s.region(kind, 2*size), s.region(kind, size)
		c.do(
			write(1, whole(first), remote),
			patterned(verbs.OpRead, 2, fetched, local, remote, theirs),
			flagged(write(3, whole(second), remote), verbs.Fence),
		)
		sameBytes("a read before a fenced write", local.gather(fetched.Bytes()), theirs.gather(first.Bytes()))
		c.do(
			read(4, whole(fetched), remote),
			flagged(patterned(verbs.OpWrite, 5, fetched, local, remote, theirs.at(2*size)), verbs.Fence),
			patterned(verbs.OpRead, 6, check, flat(size), remote, theirs.at(2*size)),
		)
		sameBytes("a fenced write of what was read", check.Bytes(), local.gather(second.Bytes()))
	})
}

func fencedMessage(s *side) {
	const size = 256 * kib
	c, local := s.connect(), strided(size/64, 8, -64)
	for seed, kind := range memories {
		s.step = string(kind)
		if s.initiates {
			fetched := s.region(kind, size)
			c.post(read(1, whole(fetched), hear[verbs.Remote](s)))
			message := flagged(patterned(verbs.OpSend, 2, fetched, local, verbs.Remote{}, selection{}), verbs.Fence)
			c.post(message)
			c.completed(read(1, whole(fetched), verbs.Remote{}), message)
			continue
		}
		lent, inbox := s.filled(kind, size, seed), s.region(kind, local.size())
		c.offer(2, whole(inbox))
		tell(s, lent.Remote(0))
		c.message(2, local.size())
		sameBytes("a fenced message of what was read", inbox.Bytes(), local.gather(lent.Bytes()))
	}
}

// patternedUnsignalled signals one request in every SendDepth, and moves the patterned one
// through all the places among them.
func patternedUnsignalled(s *side) {
	c := s.newConn(tight).establish()
	local, theirs := combs()
	borrow(s, func(kind memory, remote verbs.Remote) {
		source, sink := s.region(kind, combExtent), s.region(kind, combExtent)
		for place := range tight.SendDepth {
			copy(source.Bytes(), noise(place, combExtent))
			requests := make([]verbs.SendRequest, tight.SendDepth)
			for i := range requests {
				requests[i] = flagged(write(i, part(source, 0, 8), remote.At(combExtent)), verbs.Unsignalled)
			}
			requests[place] = flagged(patterned(verbs.OpWrite, place, source, local, remote, theirs), verbs.Unsignalled)
			requests[len(requests)-1].Flags = 0
			c.do(requests...)
			drained(c.sendCQ)
			c.do(read(9, whole(sink), remote))
			sameBytes("the data read back", theirs.gather(sink.Bytes()), local.gather(source.Bytes()))
		}
	})
}

// scribbleOnPatterned wipes lists and inline data that are still waiting their turn.
func scribbleOnPatterned(s *side) {
	c := s.newConn(tight).establish()
	local, theirs := combs()
	borrow(s, func(kind memory, remote verbs.Remote) {
		source, sink, few := s.filled(kind, combExtent, 1), s.region(kind, combSize+128), strided(16, 4, 8).at(combExtent)
		batch := func() []verbs.SendRequest {
			return []verbs.SendRequest{
				patterned(verbs.OpWrite, 1, source, local, remote, theirs),
				{ID: 2, Op: verbs.OpWrite, Inline: flat(64).gather(noise(2, 64)), Remote: remote.At(few.base), RemotePattern: few.pattern},
				{ID: 3, Op: verbs.OpWrite, Inline: flat(64).gather(noise(3, 64)), Remote: remote.At(2 * combExtent)},
				patterned(verbs.OpRead, 4, sink, flat(combSize), remote, theirs),
				patterned(verbs.OpRead, 5, sink, flat(64).at(combSize), remote, few),
				read(6, part(sink, combSize+64, 64), remote.At(2*combExtent)),
			}
		}
		requests := batch()
		c.post(requests...)
		for _, r := range requests {
			clear(r.Local)
			clear(r.Inline)
		}
		clear(requests)
		c.completed(batch()...)
		sameBytes("the first write", sink.Bytes()[:combSize], local.gather(source.Bytes()))
		wantNoise("the second write", sink.Bytes()[combSize:][:64], 2)
		wantNoise("the third write", sink.Bytes()[combSize+64:], 3)
	})
}

// patternedLongBatch takes the smallest queues round many times.
func patternedLongBatch(s *side) {
	const count, extent = 40, 256
	c := s.newConn(verbs.QPOptions{SendDepth: 1, SendPieces: 2, SendCQ: s.newCQ(4)}).establish()
	local, theirs := strided(12, 4, 8), strided(3, 16, 40)
	borrow(s, func(kind memory, remote verbs.Remote) {
		source, sink := s.filled(kind, count*extent, 1), s.region(kind, count*extent)
		var requests []verbs.SendRequest
		for i := range count {
			at := i * extent
			requests = append(requests,
				patterned(verbs.OpWrite, 2*i, source, local.at(at), remote, theirs.at(at)),
				read(2*i+1, part(sink, at, extent), remote.At(at)))
		}
		posted, err := c.qp.PostSend(requests)
		wantError(err, verbs.ErrQueueFull)
		c.completed(requests[:posted]...)
		c.pump(requests[posted:])
		for at := 0; at < count*extent; at += extent {
			sameBytes("the data read back", theirs.at(at).gather(sink.Bytes()), local.at(at).gather(source.Bytes()))
		}
	})
}

// patternedConcurrently has each goroutine fill a column, and poll for anyone's completions.
func patternedConcurrently(s *side) {
	const rounds, rows, width = 10, 20, 8 * posters
	c, column := s.newConn(tight).establish(), strided(rows, 8, width)
	borrow(s, func(kind memory, remote verbs.Remote) {
		source, sink := s.filled(kind, rounds*rows*width, 1), s.region(kind, rounds*rows*width)
		var seen [2 * posters * rounds]atomic.Bool
		var completed atomic.Int64
		poll := func() {
			var completions [2]verbs.Completion
			for _, got := range completions[:get(c.sendCQ.Poll(completions[:]))] {
				c.match(got, verbs.Completion{ID: got.ID, Op: verbs.OpWrite, Len: int(got.ID%2) * column.size()})
				require(got.ID < uint64(len(seen)) && !seen[got.ID].Swap(true), "request %d is unknown, or completed twice", got.ID)
				completed.Add(1)
			}
		}
		s.parallel(posters, func(poster int) {
			for i := range 2 * rounds {
				id, cells := 2*poster*rounds+i, column.at(i/2*rows*width+8*poster)
				request := []verbs.SendRequest{write(id, nil, remote), patterned(verbs.OpWrite, id, source, cells, remote, cells)}[i%2:][:1]
				s.until("room in the send queue", func() bool {
					_, err := c.qp.PostSend(request)
					require(err == nil || errors.Is(err, verbs.ErrQueueFull), "%v", err)
					poll()
					return err == nil
				})
			}
		})
		s.until("the last completions", func() bool {
			poll()
			return completed.Load() == int64(len(seen))
		})
		c.do(read(0, whole(sink), remote))
		wantNoise("the data read back", sink.Bytes(), 1)
	})
}

// patternedUnattended posts, and then doesn't touch the device until the peer has everything.
// A neighbour's completions wait in the same queue meanwhile.
func patternedUnattended(s *side) {
	const flushed = 5
	c := s.newConn(tight).establish()
	st := s.newStage(heap, combExtent)
	local, theirs := combs()
	m := trial{op: verbs.OpWrite, local: local, remote: theirs}
	if !s.initiates {
		c.offer(3, nil)
		s.meet()
		c.message(3, 0)
		st.arrived(m)
		s.meet()
		return
	}
	neighbour := s.newConn(verbs.QPOptions{RecvCQ: c.sendCQ})
	neighbour.enter(verbs.StateError)
	for id := range flushed {
		neighbour.offer(id, nil)
	}
	requests := []verbs.SendRequest{st.request(1, m), st.request(2, m), send(3, nil)}
	s.meet()
	c.post(requests...)
	s.meet()
	for id := range flushed {
		neighbour.ended(c.sendCQ, id, verbs.StatusFlushed)
	}
	c.completed(requests...)
	drained(c.sendCQ)
}

// patternedBehindHeldMessage uses the completion queue, after pauses, while a request can't move.
func patternedBehindHeldMessage(s *side) {
	st := s.newStage(heap, combExtent)
	local, theirs := combs()
	m := trial{op: verbs.OpWrite, local: local, remote: theirs}
	for _, closes := range []bool{false, true} {
		s.stepf("closing: %t", closes)
		c := s.newConn(tight).establish()
		if !s.initiates {
			if s.meet(); !closes {
				c.offer(0, nil)
				s.meet()
				st.arrived(m)
			}
			continue
		}
		neighbour := s.newConn(verbs.QPOptions{RecvCQ: c.sendCQ})
		neighbour.enter(verbs.StateError)
		requests := []verbs.SendRequest{send(0, nil), st.request(1, m), st.request(2, m)}
		c.post(requests...)
		quiet(c.sendCQ)
		time.Sleep(aWhile)
		neighbour.offer(7, nil)
		equal("the neighbour's completion", ready(c.sendCQ).ID, 7)
		time.Sleep(aWhile)
		wantError(errorOf(c.sendCQ.Wait(s.briefly(), make([]verbs.Completion, 1))), context.DeadlineExceeded)
		if closes {
			must(c.sendCQ.Arm(verbs.ArmSolicited))
			time.Sleep(aWhile)
			c.hangUp()
			s.notified(c.sendCQ)
			c.accountFor(c.sendCQ, len(requests))
			s.meet()
			continue
		}
		s.meet()
		c.completed(requests...)
		c.settle()
		s.meet()
	}
	wantNoise("the target of flushed writes", st.sink.Bytes(), sinkNoise)
}

// armForPatterned allows signals that announce nothing, but misses none.
func armForPatterned(s *side) {
	c := s.newConn(tight).establish()
	local, theirs := combs()
	borrow(s, func(kind memory, remote verbs.Remote) {
		source, sink := s.filled(kind, combExtent, 1), s.region(kind, combSize)
		c.post(flagged(patterned(verbs.OpWrite, 1, source, local, remote, theirs), verbs.Unsignalled),
			patterned(verbs.OpRead, 2, sink, flat(combSize), remote, theirs))
		var one [1]verbs.Completion
		for must(c.sendCQ.Arm(verbs.ArmNext)); get(c.sendCQ.Poll(one[:])) == 0; must(c.sendCQ.Arm(verbs.ArmNext)) {
			s.notified(c.sendCQ)
		}
		c.match(one[0], verbs.Completion{ID: 2, Op: verbs.OpRead, Len: combSize})
		sameBytes("the data read back", sink.Bytes(), local.gather(source.Bytes()))
	})
}

// waitForPatternedInCrowd has every waiter take one completion and leave. They are asleep before
// the requests are posted, and the last time Close cuts those short.
func waitForPatternedInCrowd(s *side) {
	const waiters = 6
	c := s.newConn(tight).establish()
	local, theirs := combs()
	borrow(s, func(kind memory, remote verbs.Remote) {
		source, closes := s.filled(kind, combExtent, 1), kind == memories[len(memories)-1]
		var seen [waiters]atomic.Bool
		join := s.spawn(func() {
			s.parallel(waiters, func(int) {
				got := s.next(c.sendCQ)
				require(got.Status == verbs.StatusSuccess || closes && got.Status == verbs.StatusFlushed, "a request ended with %q", got.Status)
				require(got.ID < waiters && !seen[got.ID].Swap(true), "request %d is unknown, or went to two waiters", got.ID)
			})
		})
		time.Sleep(aWhile / 4)
		for id := range waiters {
			c.post(patterned(verbs.OpWrite, id, source, local, remote, theirs))
		}
		if closes {
			c.hangUp()
		}
		join()
		drained(c.sendCQ)
	})
}
