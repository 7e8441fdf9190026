package verbstest

import (
	"time"

	"github.com/darter-rdma/darter/verbs"
)

func teardownCases() []testCase {
	return []testCase{
		symmetric("teardown/close-after-last-send", func(s *side) { leaveAfterLastSend(s, (*conn).hangUp) }),
		symmetric("teardown/disconnect-after-last-send", func(s *side) {
			leaveAfterLastSend(s, func(c *conn) { must(c.qp.Disconnect(s.ctx)) })
		}),
		symmetric("teardown/flush", flushOutstanding),
		symmetric("teardown/flush-held-sends", flushHeldSends, receiverNotReady),
		symmetric("teardown/post-in-error-state", postAfterError),
		symmetric("teardown/poll-after-close", pollAfterClose),
		symmetric("teardown/error-races-disconnect", raceToEnd),
		symmetric("teardown/buffers-return-at-close", reuseAfterClose),
	}
}

// leaveAfterLastSend has the receiver look only when the sender has gone.
func leaveAfterLastSend(s *side, leave func(*conn)) {
	const count = 20
	for _, size := range []int{16, 40 * kib} {
		s.stepf("%d bytes", size)
		c, mr := s.connect(), s.region(heap, count*size)
		if s.initiates {
			copy(mr.Bytes(), noise(1, count*size))
			var requests []verbs.SendRequest
			for i := range count {
				requests = append(requests, send(i, part(mr, i*size, size)))
			}
			s.meet()
			c.do(requests...)
			leave(c)
			clear(mr.Bytes())
			s.meet()
			continue
		}
		for i := range count {
			c.offer(i, part(mr, i*size, size))
		}
		c.offer(count, nil)
		s.meet()
		s.meet()
		for i := range count {
			c.message(i, size)
		}
		wantNoise("the messages", mr.Bytes(), 1)
		c.ended(c.recvCQ, count, verbs.StatusFlushed)
		wantError(c.broken(), verbs.ErrDisconnected)
	}
}

// accountFor checks that requests 0 to count-1 complete once each and in order,
// and that all after the first failure are flushed.
func (c *conn) accountFor(cq *verbs.CQ, count int) {
	failed := false
	for id := range count {
		got := c.next(cq)
		equal("the completion's ID", got.ID, uint64(id))
		require(!failed || got.Status == verbs.StatusFlushed, "request %d ended with %q after a failure", id, got.Status)
		failed = got.Status != verbs.StatusSuccess
	}
	drained(cq)
}

const busyCount, busySize = 24, 100 * kib

// busy returns a connection, and reads and writes that keep it busy for a moment.
func busy(s *side, mr *verbs.MR) (*conn, []verbs.SendRequest) {
	c := s.connect()
	var requests []verbs.SendRequest
	for i := range busyCount {
		c.offer(i, nil)
	}
	remote := swap(s, mr.Remote(0))
	for i := 0; i < busyCount; i += 2 {
		requests = append(requests,
			read(i, part(mr, busySize, busySize), remote),
			write(i+1, part(mr, 0, busySize), remote.At(2*busySize)))
	}
	return c, requests
}

// An ending is a way to end a connection, and so to flush its requests.
type ending struct {
	name string
	do   func(*conn)
}

func (s *side) endings() []ending {
	return []ending{
		{"error state", func(c *conn) { c.enter(verbs.StateError) }},
		{"disconnect", func(c *conn) { must(c.qp.Disconnect(s.ctx)) }},
		{"close", (*conn).hangUp},
	}
}

func flushOutstanding(s *side) {
	mr := s.region(heap, 3*busySize)
	for _, end := range s.endings() {
		s.step = end.name
		c, requests := busy(s, mr)
		if s.initiates {
			c.post(requests...)
			end.do(c)
			c.accountFor(c.sendCQ, busyCount)
		}
		for i := range busyCount {
			c.ended(c.recvCQ, i, verbs.StatusFlushed)
		}
		drained(c.recvCQ)
	}
}

// flushHeldSends has requests both in flight and queued, some of them unsignalled.
func flushHeldSends(s *side) {
	const count = parkedDepth + parkedInFlight
	c := s.newConn(parking).establish()
	if !s.initiates {
		s.meet()
		c.hangUp()
		return
	}
	for i := range count {
		c.post(flagged(send(i, nil), []verbs.Flags{0, verbs.Unsignalled}[i%2]))
	}
	s.meet()
	for i := range count {
		c.ended(c.sendCQ, i, verbs.StatusFlushed)
	}
	drained(c.sendCQ)
}

func postAfterError(s *side) {
	c, mr := s.connect(), s.region(allocated, 8)
	remote := swap(s, mr.Remote(0))
	if s.initiates {
		c.warm(remote)
		c.enter(verbs.StateError)
	}
	reason := c.broken()
	source := s.filled(heap, 8, 1)
	c.post(send(1, nil), flagged(write(2, whole(source), remote), verbs.Unsignalled), read(3, whole(source), remote))
	c.offer(4, nil)
	for id := 1; id <= 3; id++ {
		c.ended(c.sendCQ, id, verbs.StatusFlushed)
	}
	c.ended(c.recvCQ, 4, verbs.StatusFlushed)
	equal("the queue pair's error", c.qp.Err(), reason)
	s.meet()
	wantZeros("the target of a flushed write", mr.Bytes())
}

func pollAfterClose(s *side) {
	c := s.connect()
	for i := range 3 {
		c.offer(i, nil)
	}
	must(c.recvCQ.Arm(verbs.ArmSolicited))
	s.meet()
	c.do(send(0, nil), flagged(send(1, nil), verbs.Solicited))
	s.notified(c.recvCQ)
	s.meet()
	c.hangUp()

	c.message(0, 0)
	c.received(verbs.Completion{ID: 1, Op: verbs.OpRecv, Solicited: true})
	c.ended(c.recvCQ, 2, verbs.StatusFlushed)
	drained(c.recvCQ)
	wantError(errorOf(c.qp.PostSend([]verbs.SendRequest{send(2, nil)})), verbs.ErrClosed)
	wantError(errorOf(c.qp.PostRecv(make([]verbs.RecvRequest, 1))), verbs.ErrClosed)
}

// raceToEnd has both ends post a doomed request and disconnect, all at once.
func raceToEnd(s *side) {
	mr := s.region(allocated, 3*busySize)
	for round := range 12 {
		s.stepf("round %d", round)
		c, requests := busy(s, mr)
		requests[2*round].Remote.Key ^= 0x55
		s.parallel(3, func(role int) {
			switch role {
			case 0:
				c.post(requests...)
			case 1:
				time.Sleep(time.Duration(round%4) * 50 * time.Microsecond)
				// The peer may fail before it confirms, which disconnects all the same.
				_ = c.qp.Disconnect(s.ctx)
			case 2:
				c.accountFor(c.recvCQ, busyCount)
			}
		})
		c.wantState(verbs.StateError)
		c.accountFor(c.sendCQ, busyCount)
		c.hangUp()
		drained(c.sendCQ)
		drained(c.recvCQ)
	}
}

// reuseAfterClose overwrites the buffers of requests that Close cut short.
// Nothing may land in them later, and the peer mustn't receive the new contents.
func reuseAfterClose(s *side) {
	const size = mib
	for _, kind := range memories {
		s.step = string(kind)
		c, source, sink := s.connect(), s.filled(kind, size, 1), s.region(kind, size)
		if !s.initiates {
			c.offer(1, whole(sink))
		}
		if remote := swap(s, source.Remote(0)); s.initiates {
			c.post(send(1, whole(source)), read(2, whole(sink), remote))
			c.hangUp()
			clear(source.Bytes())
			clear(sink.Bytes())
			s.meet()
			wantZeros("the destination of an abandoned read", sink.Bytes())
			continue
		}
		if s.next(c.recvCQ).Status == verbs.StatusSuccess {
			wantNoise("the message", sink.Bytes(), 1)
		}
		require(c.broken() != nil, "the connection outlived Close")
		s.meet()
	}
}
