package verbstest

import (
	"time"

	"github.com/darter-rdma/darter/verbs"
)

func flowCases() []testCase {
	return []testCase{
		twoSided("flow/no-receive-posted", sendUnexpected, receiveLate),
		symmetric("flow/receiver-timeout", outwaitReceiver, receiverNotReady),
		symmetric("flow/held-message-blocks-no-answers", readPastHeldMessage, receiverNotReady),
		symmetric("flow/waiting-sends-hold-no-slot", parkSends, receiverNotReady),
		twoSided("flow/waiting-reads-hold-no-slot", parkReads, passive),
	}
}

var unexpectedSizes = []int{10, 5000, 300 * kib}

// sendUnexpected follows each message with a write, which mustn't overtake it.
func sendUnexpected(s *side) {
	for _, n := range unexpectedSizes {
		s.stepf("%d bytes", n)
		c, source := s.connect(), s.filled(heap, n, n)
		remote := hear[verbs.Remote](s)
		c.warm(remote)
		requests := []verbs.SendRequest{send(1, whole(source)), write(2, part(source, 0, 8), remote)}
		c.post(requests...)
		if s.caps.ReceiverNotReady {
			quiet(c.sendCQ)
			s.meet()
			c.completed(requests...)
		} else {
			c.spoiled()
		}
		s.meet()
	}
}

func receiveLate(s *side) {
	for _, n := range unexpectedSizes {
		s.stepf("%d bytes", n)
		c, sink, behind := s.connect(), s.region(heap, n), s.region(allocated, 8)
		tell(s, behind.Remote(0))
		if s.caps.ReceiverNotReady {
			s.meet()
			wantZeros("a write behind a held message", behind.Bytes())
			c.offer(1, whole(sink))
			c.message(1, n)
			wantNoise("the message", sink.Bytes(), n)
		} else {
			_ = c.alarmed()
			wantZeros("a write behind a refused message", behind.Bytes())
		}
		s.meet()
	}
}

func outwaitReceiver(s *side) {
	const patience = 3 * aWhile
	c := s.connect()
	if !s.initiates {
		require(c.broken() != nil, "the connection outlived the sender's failure")
		return
	}
	must(c.qp.Modify(verbs.QPAttrs{ReceiverTimeout: patience}, verbs.AttrReceiverTimeout))
	start := time.Now()
	c.post(send(1, nil), send(2, nil))
	c.ended(c.sendCQ, 1, verbs.StatusReceiverNotReady)
	require(time.Since(start) >= patience, "the message failed after only %v", time.Since(start))
	c.ended(c.sendCQ, 2, verbs.StatusFlushed)
	c.failed(verbs.StatusReceiverNotReady)
}

// readPastHeldMessage has the target finish requests of its own before it posts
// the receive that the initiator is waiting for.
func readPastHeldMessage(s *side) {
	const size = 100 * kib
	c, source := s.connect(), s.filled(heap, size, 1)
	remote := swap(s, source.Remote(0))
	if s.initiates {
		c.offer(1, nil)
		c.post(send(1, whole(source)))
		s.meet()
		c.message(1, 0)
		c.completed(send(1, whole(source)))
		return
	}
	sink := s.region(heap, size)
	s.meet()
	c.do(read(1, whole(sink), remote), send(2, nil))
	wantNoise("the data read", sink.Bytes(), 1)
	clear(sink.Bytes())
	c.offer(1, whole(sink))
	c.message(1, size)
	wantNoise("the message", sink.Bytes(), 1)
}

const parkedDepth, parkedInFlight = 4, 12

var parking = verbs.QPOptions{SendDepth: parkedDepth, InFlight: parkedInFlight}

func parkSends(s *side) {
	const count = parkedDepth + parkedInFlight
	c := s.newConn(parking).establish()
	if !s.initiates {
		s.meet()
		for i := range count {
			c.offer(i, part(c.beacon, 0, 16))
			c.message(i, 16)
			wantNoise("the message", c.beacon.Bytes()[:16], i)
		}
		return
	}
	var requests []verbs.SendRequest
	for i := range count {
		requests = append(requests, verbs.SendRequest{ID: uint64(i), Op: verbs.OpSend, Inline: noise(i, 16)})
		c.post(requests[i])
	}
	wantError(errorOf(c.qp.PostSend(requests[:1])), verbs.ErrQueueFull)
	s.meet()
	c.completed(requests...)
}

// parkReads posts in one call, so that hardly any read has had its answer.
func parkReads(s *side) {
	const count, size = parkedDepth + parkedInFlight, 32 * kib
	c := s.newConn(parking).establish()
	borrow(s, func(kind memory, remote verbs.Remote) {
		source, sink := s.filled(kind, count*size, 1), s.region(kind, count*size)
		c.do(write(0, whole(source), remote))
		var requests []verbs.SendRequest
		for i := range count {
			requests = append(requests, read(i, part(sink, i*size, size), remote.At(i*size)))
		}
		c.do(requests...)
		wantNoise("the data read back", sink.Bytes(), 1)
	})
}
