package verbstest

import (
	"time"

	"github.com/darter-rdma/darter/verbs"
)

func outOfBandCases() []testCase {
	return []testCase{
		symmetric("out-of-band/either-order", joinInEitherOrder, outOfBand),
		symmetric("out-of-band/post-before-the-peer-is-ready", postEarly, outOfBand),
		symmetric("out-of-band/ready-to-receive", serveWithoutSending, outOfBand),
		symmetric("out-of-band/peer-never-ready", waitForUnreadyPeer, outOfBand),
		symmetric("out-of-band/reset-and-reuse", rejoin, outOfBand),
		oneSided("out-of-band/one-device", joinOnOneDevice, outOfBand),
	}
}

// introduce returns the address of the other side's queue pair.
func (c *conn) introduce() verbs.QPAddress {
	c.swapBeacons()
	return swap(c.side, get(c.qp.Address()))
}

func (c *conn) receiveFrom(peer verbs.QPAddress) {
	c.bePatient()
	must(c.qp.Modify(verbs.QPAttrs{State: verbs.StateReadyToReceive, Peer: peer}, verbs.AttrState|verbs.AttrPeer))
	equal("the peer", c.qp.Query().Peer, peer)
}

func (c *conn) join(peer verbs.QPAddress) {
	c.receiveFrom(peer)
	c.enter(verbs.StateReadyToSend)
}

func joinInEitherOrder(s *side) {
	for _, first := range []string{"initiator", "target", "neither"} {
		s.step = first + " first"
		c := s.newConn(verbs.QPOptions{})
		peer := c.introduce()
		if first == "neither" || s.initiates == (first == "initiator") {
			c.join(peer)
			s.meet()
		} else {
			s.meet()
			time.Sleep(aWhile)
			c.join(peer)
		}
		c.exercise()
	}
}

func postEarly(s *side) {
	for _, byInitiator := range []bool{true, false} {
		c := s.newConn(verbs.QPOptions{})
		peer, mr := c.introduce(), s.region(allocated, 200)
		remote := swap(s, mr.Remote(100))
		if s.initiates == byInitiator {
			copy(mr.Bytes(), noise(1, 200))
			c.join(peer)
			requests := []verbs.SendRequest{write(1, part(mr, 100, 100), remote), send(2, part(mr, 0, 100))}
			c.post(requests...)
			quiet(c.sendCQ)
			s.meet()
			c.completed(requests...)
		} else {
			c.offer(1, part(mr, 0, 100))
			s.meet()
			wantZeros("the memory of a queue pair that isn't ready", mr.Bytes())
			c.join(peer)
			c.message(1, 100)
			wantNoise("the data", mr.Bytes(), 1)
		}
	}
}

func serveWithoutSending(s *side) {
	c := s.newConn(verbs.QPOptions{})
	peer, mr := c.introduce(), s.region(heap, 100)
	if s.initiates {
		c.join(peer)
		c.do(read(1, whole(mr), hear[verbs.Remote](s)), send(2, nil))
		wantNoise("the data read", mr.Bytes(), 1)
	} else {
		copy(mr.Bytes(), noise(1, 100))
		c.offer(1, nil)
		c.receiveFrom(peer)
		tell(s, mr.Remote(0))
		c.message(1, 0)
		c.wantState(verbs.StateReadyToReceive)
		wantError(errorOf(c.qp.PostSend([]verbs.SendRequest{send(1, nil)})), verbs.ErrState)
		c.enter(verbs.StateReadyToSend)
	}
	c.exercise()
}

func waitForUnreadyPeer(s *side) {
	for _, byInitiator := range []bool{true, false} {
		c := s.newConn(verbs.QPOptions{})
		if peer := c.introduce(); s.initiates == byInitiator {
			c.join(peer)
			must(c.qp.Modify(verbs.QPAttrs{Timeout: 3 * aWhile}, verbs.AttrTimeout))
			c.post(send(1, nil), send(2, nil))
			c.ended(c.sendCQ, 1, verbs.StatusRetryExceeded)
			c.ended(c.sendCQ, 2, verbs.StatusFlushed)
			c.failed(verbs.StatusRetryExceeded)
		}
	}
}

func rejoin(s *side) {
	c := s.newConn(verbs.QPOptions{})
	for round := range 3 {
		s.stepf("round %d", round)
		c.join(c.introduce())
		c.exercise()
		c.enter(verbs.StateReset)
		c.enter(verbs.StateInit)
	}
}

func joinOnOneDevice(s *side) {
	a, b := s.newConn(verbs.QPOptions{}), s.newConn(verbs.QPOptions{})
	a.join(get(b.qp.Address()))
	b.join(get(a.qp.Address()))
	source, sink := s.filled(allocated, 5000, 1), s.region(heap, 5000)
	b.offer(1, whole(sink))
	a.do(send(1, whole(source)))
	b.message(1, 5000)
	wantNoise("the message", sink.Bytes(), 1)
}
