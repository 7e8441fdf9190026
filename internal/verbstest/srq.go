package verbstest

import "github.com/darter-rdma/darter/verbs"

func srqCases() []testCase {
	return []testCase{
		twoSided("srq/sharing", sendFromThree, receiveFromThree, sharedReceive),
		twoSided("srq/limit-event", sendOnDemand, watchSRQLimit, sharedReceive),
		twoSided("srq/resize", sendOnDemand, resizeSRQ, sharedReceive, sharedResize),
		twoSided("srq/last-receive", leaveSRQ, outliveSharer, sharedReceive),
		twoSided("srq/empty", sendToEmptySRQ, refillSRQ, sharedReceive),
	}
}

func (s *side) newSRQ(depth int) *verbs.SRQ {
	return keep(s, get(s.pd.NewSRQ(verbs.SRQOptions{Depth: depth})))
}

func (s *side) connectShared(srq *verbs.SRQ) *conn {
	return s.newConn(verbs.QPOptions{SRQ: srq}).establish()
}

// stock posts receives with no room, numbered from first up to end.
func stock(srq *verbs.SRQ, first, end int) {
	for id := first; id < end; id++ {
		get(srq.PostRecv([]verbs.RecvRequest{{ID: uint64(id)}}))
	}
}

const sharers, messagesEach, sharedSize = 3, 8, 70 * kib

func sharedLength(i int) int { return []int{sharedSize, 10, 3000}[i%3] }

func sendFromThree(s *side) {
	conns := [sharers]*conn{s.connect(), s.connect(), s.connect()}
	var sources [sharers]*verbs.MR
	for k := range sources {
		sources[k] = s.filled(memories[k], sharedSize+messagesEach, k)
	}
	s.meet()
	s.parallel(sharers, func(k int) {
		var requests []verbs.SendRequest
		for i := range messagesEach {
			requests = append(requests, send(i, part(sources[k], i, sharedLength(i))))
		}
		conns[k].do(requests...)
	})
}

func receiveFromThree(s *side) {
	const total = sharers * messagesEach
	srq, mr := s.newSRQ(total), s.region(heap, total*sharedSize)
	conns := [sharers]*conn{s.connectShared(srq), s.connectShared(srq), s.connectShared(srq)}
	for id := range total {
		at := id * sharedSize
		get(srq.PostRecv([]verbs.RecvRequest{{ID: uint64(id), Local: piecesOf(mr, []span{{at, 7}, {at + 7, sharedSize - 7}})}}))
	}
	s.meet()
	var seen [total]bool
	for k, c := range conns {
		for i := range messagesEach {
			got, n := s.next(c.recvCQ), sharedLength(i)
			c.match(got, verbs.Completion{ID: got.ID, Op: verbs.OpRecv, Len: n})
			require(got.ID < total && !seen[got.ID], "receive %d is unknown, or was used twice", got.ID)
			seen[got.ID] = true
			sameBytes("the message", mr.Bytes()[got.ID*sharedSize:][:n], noise(k, i+n)[i:])
		}
	}
}

// draw has sendOnDemand use up the shared receives from first up to end.
func (c *conn) draw(first, end int) {
	tell(c.side, demand{Count: end - first})
	for id := first; id < end; id++ {
		c.message(id, 0)
	}
}

func watchSRQLimit(s *side) {
	srq := s.newSRQ(8)
	c, event := s.connectShared(srq), verbs.Event{Kind: verbs.EventSRQLimit, SRQ: srq}
	stock(srq, 0, 8)
	must(srq.SetLimit(6))
	c.draw(0, 2)
	s.noEvent()
	c.draw(2, 3)
	s.event(event)
	c.draw(3, 4) // One request gives one event.

	must(srq.SetLimit(4))
	must(srq.SetLimit(0))
	c.draw(4, 6)
	s.noEvent()

	must(srq.SetLimit(1))
	c.draw(6, 8)
	s.event(event)
	tell(s, demand{})
}

func resizeSRQ(s *side) {
	srq := s.newSRQ(4)
	c := s.connectShared(srq)
	stock(srq, 0, 4)
	c.draw(0, 3)
	stock(srq, 4, 7)
	wantError(errorOf(srq.PostRecv(make([]verbs.RecvRequest, 1))), verbs.ErrQueueFull)
	wantError(srq.Resize(3), verbs.ErrInvalid)
	must(srq.Resize(20))
	stock(srq, 7, 23)
	c.draw(3, 21)
	must(srq.Resize(2))
	c.draw(21, 23)
	tell(s, demand{})
}

func leaveSRQ(s *side) {
	leaving, staying := s.connect(), s.connect()
	s.meet()
	leaving.do(send(1, nil))
	must(leaving.qp.Disconnect(s.ctx))
	s.meet()
	staying.do(send(2, nil))
}

// outliveSharer checks that a failed queue pair doesn't flush the shared receives.
func outliveSharer(s *side) {
	srq := s.newSRQ(4)
	leaving, staying := s.connectShared(srq), s.connectShared(srq)
	stock(srq, 0, 4)
	s.meet()
	s.event(verbs.Event{Kind: verbs.EventLastReceive, QP: leaving.qp})
	leaving.wantState(verbs.StateError)
	leaving.message(0, 0)
	drained(leaving.recvCQ)
	s.meet()
	staying.message(1, 0)
}

func sendToEmptySRQ(s *side) {
	conns := []*conn{s.connect(), s.connect()}
	for _, c := range conns {
		c.post(send(1, nil))
	}
	s.meet()
	for _, c := range conns {
		if s.caps.ReceiverNotReady {
			c.completed(send(1, nil))
		} else {
			c.spoiled()
		}
	}
}

// refillSRQ must wake every connection that waits for a receive.
func refillSRQ(s *side) {
	srq, cq := s.newSRQ(4), s.newCQ(0)
	options := verbs.QPOptions{SRQ: srq, RecvCQ: cq}
	conns := []*conn{s.newConn(options).establish(), s.newConn(options).establish()}
	s.meet()
	if !s.caps.ReceiverNotReady {
		for _, c := range conns {
			c.spoiled()
		}
		return
	}
	quiet(cq)
	senders := make(map[uint32]bool)
	for id := range conns {
		stock(srq, id, id+1)
		got := s.next(cq)
		equal("the completion", got, verbs.Completion{ID: uint64(id), Op: verbs.OpRecv, QPN: got.QPN})
		senders[got.QPN] = true
	}
	equal("connections served", len(senders), len(conns))
}
