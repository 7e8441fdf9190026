package verbstest

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/darter-rdma/darter/verbs"
)

func cqCases() []testCase {
	return []testCase{
		twoSided("cq/poll", sendOnDemand, pollInPortions),
		twoSided("cq/wait-and-cancel", sendOnDemand, waitAndCancel),
		twoSided("cq/arm", sendOnDemand, armForNext),
		twoSided("cq/arm-solicited", sendOnDemand, armForSolicited),
		twoSided("cq/arm-for-a-read", armForRead, passive),
		twoSided("cq/several-waiters", sendOnDemand, waitInCrowd),
		oneSided("cq/resize", resizeCQ),
		oneSided("cq/close-wakes-waiters", closeUnderWaiters),
		symmetric("cq/separate-queues", separateQueues),
		symmetric("cq/hundred-queue-pairs", shareOneCQ),
	}
}

// A demand asks for messages with no bytes. The zero value asks for no more.
type demand struct {
	Count int
	Flags verbs.Flags
	Delay time.Duration
}

func sendOnDemand(s *side) {
	c := s.connect()
	for d := hear[demand](s); d.Count > 0; d = hear[demand](s) {
		time.Sleep(d.Delay)
		for i := range d.Count {
			c.do(flagged(send(i, nil), d.Flags))
		}
	}
}

// ask posts receives, numbered from 0, and has sendOnDemand use them up.
func (c *conn) ask(d demand) {
	for i := range d.Count {
		c.offer(i, nil)
	}
	tell(c.side, d)
}

func pollInPortions(s *side) {
	const count = 10
	c := s.connect()
	drained(c.recvCQ)
	c.ask(demand{Count: count})
	equal("completions polled into no room", get(c.recvCQ.Poll(nil)), 0)
	var portion [3]verbs.Completion
	var next uint64
	s.until("the messages", func() bool {
		for _, got := range portion[:get(c.recvCQ.Poll(portion[:]))] {
			c.match(got, verbs.Completion{ID: next, Op: verbs.OpRecv})
			next++
		}
		return next == count
	})
	drained(c.recvCQ)
	c.ask(demand{})
}

func waitAndCancel(s *side) {
	c, room := s.connect(), make([]verbs.Completion, 1)
	c.offer(9, nil)
	wantError(errorOf(c.recvCQ.Wait(s.briefly(), room)), context.DeadlineExceeded)
	ctx, cancel := context.WithCancel(s.ctx)
	time.AfterFunc(aWhile, cancel)
	wantError(errorOf(c.recvCQ.Wait(ctx, room)), context.Canceled)
	wantError(errorOf(c.recvCQ.Wait(ctx, room)), context.Canceled)

	// The receive is still outstanding, and its message finds the waiter asleep.
	tell(s, demand{Count: 1, Delay: aWhile})
	c.message(9, 0)
	// These come at about the time when a waiter stops spinning.
	for i := range 20 {
		c.ask(demand{Count: 1, Delay: time.Duration(i) * 10 * time.Microsecond})
		c.message(0, 0)
	}
	c.ask(demand{})
}

func (s *side) notified(cq *verbs.CQ) {
	select {
	case <-cq.Notified():
	case <-s.ctx.Done():
		failf("waiting for a notification: %v", context.Cause(s.ctx))
	}
}

func notNotified(cq *verbs.CQ) {
	select {
	case <-cq.Notified():
		failf("unexpected notification")
	case <-time.After(aWhile):
	}
}

// rearm discards a notification that came early.
func rearm(cq *verbs.CQ, mode verbs.ArmMode) {
	select {
	case <-cq.Notified():
	case <-time.After(aWhile):
	}
	must(cq.Arm(mode))
}

// ready checks that a completion can be had without waiting, and returns it.
func ready(cq *verbs.CQ) verbs.Completion {
	var one [1]verbs.Completion
	equal("completions ready", get(cq.Poll(one[:])), 1)
	return one[0]
}

func armForNext(s *side) {
	c := s.connect()
	for range 3 {
		must(c.recvCQ.Arm(verbs.ArmNext))
		drained(c.recvCQ)
		c.ask(demand{Count: 1})
		s.notified(c.recvCQ)
		c.match(ready(c.recvCQ), verbs.Completion{Op: verbs.OpRecv})
	}

	s.step = "not armed again"
	c.ask(demand{Count: 1})
	c.message(0, 0)
	notNotified(c.recvCQ)
	c.ask(demand{})

	s.step = "armed after the completion"
	idle := s.newConn(verbs.QPOptions{})
	idle.offer(1, nil)
	idle.offer(2, nil)
	idle.hangUp()
	must(idle.recvCQ.Arm(verbs.ArmNext))
	notNotified(idle.recvCQ)
	equal("the completion's ID", ready(idle.recvCQ).ID, 1)
}

func armForSolicited(s *side) {
	c := s.connect()
	must(c.recvCQ.Arm(verbs.ArmSolicited))
	c.ask(demand{Count: 1})
	c.message(0, 0)
	if s.caps.ExactSolicited {
		notNotified(c.recvCQ)
	} else {
		rearm(c.recvCQ, verbs.ArmSolicited)
	}

	c.ask(demand{Count: 1, Flags: verbs.Solicited})
	s.notified(c.recvCQ)
	c.match(ready(c.recvCQ), verbs.Completion{Op: verbs.OpRecv, Solicited: true})

	s.step = "a failure"
	failing := s.newConn(verbs.QPOptions{RecvCQ: c.recvCQ})
	must(c.recvCQ.Arm(verbs.ArmSolicited))
	failing.offer(1, nil)
	failing.enter(verbs.StateError)
	s.notified(c.recvCQ)
	equal("the status", ready(c.recvCQ).Status, verbs.StatusFlushed)
	c.ask(demand{})
}

// armForRead leaves all the work to the device.
func armForRead(s *side) {
	c := s.connect()
	borrow(s, func(kind memory, remote verbs.Remote) {
		source, sink := s.filled(kind, lentSize, 1), s.region(kind, lentSize)
		must(c.sendCQ.Arm(verbs.ArmNext))
		c.post(flagged(write(1, whole(source), remote), verbs.Unsignalled), read(2, whole(sink), remote))
		s.notified(c.sendCQ)
		c.match(ready(c.sendCQ), verbs.Completion{ID: 2, Op: verbs.OpRead, Len: lentSize})
		wantNoise("the data read back", sink.Bytes(), 1)
	})
}

// waitInCrowd has every waiter take one completion and leave, so one that isn't
// woken is missed.
func waitInCrowd(s *side) {
	const waiters = 8
	c := s.connect()
	for _, delay := range []time.Duration{aWhile, 0, time.Millisecond} {
		var seen [waiters]atomic.Bool
		c.ask(demand{Count: waiters, Delay: delay})
		s.parallel(waiters, func(int) {
			got := s.next(c.recvCQ)
			equal("the status", got.Status, verbs.StatusSuccess)
			require(!seen[got.ID].Swap(true), "receive %d went to two waiters", got.ID)
		})
	}
	c.ask(demand{})
}

func resizeCQ(s *side) {
	cq := s.newCQ(8)
	c := s.newConn(verbs.QPOptions{RecvCQ: cq})
	c.enter(verbs.StateError)
	var posted, polled int
	add := func(n int) {
		for ; n > 0; n, posted = n-1, posted+1 {
			c.offer(posted, nil)
		}
	}
	take := func(n int) {
		for ; n > 0; n, polled = n-1, polled+1 {
			c.ended(cq, polled, verbs.StatusFlushed)
		}
	}
	add(6)
	take(5)
	add(5) // A ring would have wrapped by now.
	wantError(cq.Resize(5), verbs.ErrInvalid)
	must(cq.Resize(64))
	add(50)
	take(53)
	must(cq.Resize(3))
	take(3)
	drained(cq)
}

func closeUnderWaiters(s *side) {
	cq := s.newCQ(0)
	join := s.spawn(func() {
		s.parallel(3, func(int) {
			_, err := cq.Wait(s.ctx, make([]verbs.Completion, 1))
			require(errors.Is(err, verbs.ErrClosed), "Wait ended with %v, want %q", err, verbs.ErrClosed)
		})
	})
	time.Sleep(aWhile)
	must(cq.Close())
	join()
	wantError(errorOf(cq.Poll(make([]verbs.Completion, 1))), verbs.ErrClosed)
	wantError(cq.Arm(verbs.ArmNext), verbs.ErrClosed)
	wantError(cq.Resize(8), verbs.ErrClosed)
}

// separateQueues waits on the two queues of one connection from two goroutines.
func separateQueues(s *side) {
	const count = 100
	c := s.connect()
	for i := range count {
		c.offer(i, nil)
	}
	s.meet()
	join := s.spawn(func() {
		for i := range count {
			c.message(i, 0)
		}
	})
	for i := range count {
		c.do(send(count+i, nil))
	}
	join()
	drained(c.sendCQ)
	drained(c.recvCQ)
}

func shareOneCQ(s *side) {
	const pairs, rounds = 100, 2
	cq := s.newCQ(2 * pairs)
	var conns [pairs]*conn
	for i := range conns {
		conns[i] = s.newConn(verbs.QPOptions{SendCQ: cq, RecvCQ: cq, SendDepth: 2, RecvDepth: 2}).establish()
	}
	for round := range rounds {
		for i, c := range conns {
			c.offer(i, part(c.beacon, 0, 16))
		}
		s.meet()
		for i, c := range conns {
			c.post(verbs.SendRequest{ID: uint64(pairs + i), Op: verbs.OpSend, Inline: noise(round*pairs+i, 16)})
		}
		var seen [2 * pairs]bool
		for range seen {
			got := s.next(cq)
			require(got.ID < 2*pairs && !seen[got.ID], "unexpected completion %+v", got)
			seen[got.ID] = true
			c, want := conns[got.ID%pairs], verbs.Completion{ID: got.ID, Op: verbs.OpSend, Len: 16}
			if got.ID < pairs {
				want.Op = verbs.OpRecv
				wantNoise("the message", c.beacon.Bytes()[:16], round*pairs+int(got.ID))
			}
			c.match(got, want)
		}
		drained(cq)
	}
}
