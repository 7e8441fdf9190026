package verbstest

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"time"

	"github.com/darter-rdma/darter/verbs"
)

func connectCases() []testCase {
	return []testCase{
		symmetric("connect/private-data", exchangePrivateData),
		twoSided("connect/private-data-too-long", connectTooLong, answerTooLong),
		symmetric("connect/addresses", reportAddresses),
		symmetric("connect/chosen-source", chooseSource),
		twoSided("connect/reject-then-accept", connectUntilAccepted, rejectThenAccept),
		oneSided("connect/nobody-listens", connectToNobody),
		twoSided("connect/abandoned", abandonConnect, answerLate),
		oneSided("connect/listener", listenerLifetime),
		symmetric("connect/outlives-listener", outliveListener),
		twoSided("connect/many-at-once", connectInCrowd, acceptCrowd),
		symmetric("connect/disconnect", disconnectEitherEnd),
		symmetric("connect/unequal-read-limits", unequalReadLimits, readLimits),
		symmetric("connect/no-reads-allowed", noReadsAllowed, readLimits),
	}
}

func privateDataSizes(s *side) []int { return []int{0, 1, 37, s.limits.PrivateData} }

func exchangePrivateData(s *side) {
	ours, theirs := 1, 2
	if s.initiates {
		ours, theirs = theirs, ours
	}
	for _, n := range privateDataSizes(s) {
		s.stepf("%d bytes", n)
		c := s.newConn(verbs.QPOptions{})
		info := c.handshake(verbs.ConnOptions{PrivateData: noise(ours, n)})
		c.wantState(verbs.StateReadyToSend)
		must(c.qp.Err())
		c.exercise()
		s.samePrivate("the private data", info.PrivateData, noise(theirs, n))
	}
}

func connectTooLong(s *side) {
	c, address := s.newConn(verbs.QPOptions{}), hear[string](s)
	tooLong := verbs.ConnOptions{PrivateData: noise(1, s.limits.PrivateData+1)}
	wantError(errorOf(c.qp.Connect(s.ctx, address, tooLong)), verbs.ErrLimit)
	get(c.qp.Connect(s.ctx, address, verbs.ConnOptions{}))
	c.exercise()
}

func answerTooLong(s *side) {
	c, request := s.newConn(verbs.QPOptions{}), s.nextRequest()
	const longestOfRDMACM = 196
	tooLong := noise(1, max(s.limits.PrivateData, longestOfRDMACM)+1)
	wantError(request.Reject(tooLong), verbs.ErrLimit)
	wantError(request.Accept(s.ctx, c.qp, verbs.ConnOptions{PrivateData: tooLong}), verbs.ErrLimit)
	must(request.Accept(s.ctx, c.qp, verbs.ConnOptions{}))
	wantError(request.Reject(nil), verbs.ErrClosed)
	c.exercise()
}

func reportAddresses(s *side) {
	info := s.newConn(verbs.QPOptions{}).handshake(verbs.ConnOptions{})
	peer := swap(s, info)
	equal("the remote address", info.RemoteAddr, peer.LocalAddr)
	if !s.initiates {
		equal("the local address", info.LocalAddr, s.listener.Addr())
	}
	require(len(get(s.device.Addresses(info.RemoteAddr.Addr()))) > 0, "no address is offered to a connected peer")
	for _, addr := range get(s.device.Addresses(netip.Addr{})) {
		require(!addr.IsLoopback() && !addr.IsLinkLocalUnicast(), "%v is offered to a peer that could be anywhere", addr)
	}
}

func chooseSource(s *side) {
	first := s.newConn(verbs.QPOptions{}).handshake(verbs.ConnOptions{})
	c := s.newConn(verbs.QPOptions{})
	var options verbs.ConnOptions
	if s.initiates {
		listener := get(s.device.Listen(s.anyPort(), verbs.ListenOptions{}))
		options.Source = netip.AddrPortFrom(first.LocalAddr.Addr(), listener.Addr().Port()) // a free one
		must(listener.Close())
	}
	info := c.handshake(options)
	source, number := swap(s, options.Source), swap(s, c.qp.Number())
	require(info.QPN == 0 || info.QPN == number, "the peer's queue pair is given as %d, but is %d", info.QPN, number)
	if !s.initiates {
		equal("the client's address", info.RemoteAddr.Addr(), source.Addr())
		// An emulated device doesn't say whether an adapter is beneath it.
		if !s.onAdapter() && !strings.HasPrefix(s.device.Wire(), "emulated/") {
			equal("the client's port", info.RemoteAddr.Port(), source.Port())
		}
	}
}

// connectUntilAccepted keeps one queue pair, and its receive, through rejections.
func connectUntilAccepted(s *side) {
	c := s.newConn(verbs.QPOptions{})
	c.offer(1, nil)
	for _, n := range privateDataSizes(s) {
		_, err := c.qp.Connect(s.ctx, hear[string](s), verbs.ConnOptions{})
		rejection, ok := errors.AsType[*verbs.RejectError](err)
		require(ok, "got the error %v, want a RejectError", err)
		s.samePrivate("the private data", rejection.PrivateData, noise(n, n))
		c.wantState(verbs.StateInit)
	}
	c.establish().do(send(1, nil))
	c.message(1, 0)
}

func rejectThenAccept(s *side) {
	for _, n := range privateDataSizes(s) {
		must(s.nextRequest().Reject(noise(n, n)))
	}
	c := s.newConn(verbs.QPOptions{})
	c.offer(1, nil)
	c.establish().message(1, 0)
	c.do(send(1, nil))
}

func connectToNobody(s *side) {
	listener := get(s.device.Listen(s.anyPort(), verbs.ListenOptions{}))
	address := listener.Addr().String()
	must(listener.Close())
	// The deadline cuts the retries short, but must leave time for one attempt.
	c, err := s.newConn(verbs.QPOptions{}), error(nil)
	for patience := 2 * aWhile; patience < caseTimeout; patience *= 4 {
		ctx, cancel := context.WithTimeout(s.ctx, patience)
		_, err = c.qp.Connect(ctx, address, verbs.ConnOptions{})
		cancel()
		if errors.Is(err, verbs.ErrRefused) || !errors.Is(err, context.DeadlineExceeded) {
			break
		}
	}
	wantError(err, verbs.ErrRefused)
	c.wantState(verbs.StateInit)
}

// abandonConnect gives up on an unanswered request, by its context and then by
// closing the queue pair.
func abandonConnect(s *side) {
	c := s.newConn(verbs.QPOptions{})
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	abandon := func(ctx context.Context, qp *verbs.QP, giveUp func(), want error) {
		address := hear[string](s)
		join := s.spawn(func() { wantError(errorOf(qp.Connect(ctx, address, verbs.ConnOptions{})), want) })
		s.meet()
		wantError(qp.Modify(verbs.QPAttrs{State: verbs.StateReset}, verbs.AttrState), verbs.ErrState)
		giveUp()
		join()
		s.meet()
	}
	abandon(ctx, c.qp, cancel, context.Canceled)
	closed := s.newConn(verbs.QPOptions{})
	abandon(s.ctx, closed.qp, closed.hangUp, verbs.ErrClosed)
	c.establish().exercise()
}

func answerLate(s *side) {
	for range 2 {
		c, request := s.newConn(verbs.QPOptions{}), s.nextRequest()
		s.meet()
		s.meet()
		// The news may come with the answer, or after it.
		if request.Accept(s.ctx, c.qp, verbs.ConnOptions{}) == nil {
			require(c.broken() != nil, "a connection to nobody works")
		}
	}
	s.connect().exercise()
}

func listenerLifetime(s *side) {
	listener := keep(s, get(s.device.Listen(s.anyPort(), verbs.ListenOptions{})))
	require(listener.Addr().Port() != 0, "the listener has no port")
	address := listener.Addr().String()
	wantError(errorOf(s.device.Listen(address, verbs.ListenOptions{})), verbs.ErrInUse)
	wantError(errorOf(listener.Next(s.briefly())), context.DeadlineExceeded)
	join := s.spawn(func() { wantError(errorOf(listener.Next(s.ctx)), verbs.ErrClosed) })
	time.Sleep(aWhile)
	must(listener.Close())
	join()
	keep(s, get(s.device.Listen(address, verbs.ListenOptions{})))
}

func outliveListener(s *side) {
	early, late := s.connect(), s.newConn(verbs.QPOptions{})
	if s.initiates {
		get(late.qp.Connect(s.ctx, hear[string](s), verbs.ConnOptions{}))
	} else {
		request := s.nextRequest()
		must(s.listener.Close())
		must(request.Accept(s.ctx, late.qp, verbs.ConnOptions{}))
	}
	early.exercise()
	late.exercise()
}

const crowd = 40

func connectInCrowd(s *side) {
	var conns [crowd]*conn
	for i := range conns {
		conns[i] = s.newConn(verbs.QPOptions{})
	}
	address := hear[string](s)
	s.parallel(crowd, func(i int) {
		info := get(conns[i].qp.Connect(s.ctx, address, verbs.ConnOptions{PrivateData: []byte{byte(i)}}))
		s.samePrivate("the answer", info.PrivateData, []byte{byte(i)})
		conns[i].do(verbs.SendRequest{Op: verbs.OpSend, Inline: []byte{byte(i)}})
	})
}

// acceptCrowd has a backlog far smaller than the crowd, and starts late.
func acceptCrowd(s *side) {
	listener := keep(s, get(s.device.Listen(s.anyPort(), verbs.ListenOptions{Backlog: 4})))
	tell(s, listener.Addr().String())
	time.Sleep(aWhile)
	for range crowd {
		c := s.newConn(verbs.QPOptions{})
		c.offer(1, part(c.beacon, 0, 1))
		request := get(listener.Next(s.ctx))
		name := request.Info().PrivateData[:1]
		must(request.Accept(s.ctx, c.qp, verbs.ConnOptions{PrivateData: name}))
		c.message(1, 1)
		sameBytes("the sender", c.beacon.Bytes()[:1], name)
	}
}

func disconnectEitherEnd(s *side) {
	for _, byInitiator := range []bool{true, false} {
		for _, used := range []bool{true, false} {
			s.stepf("by the initiator: %t, used: %t", byInitiator, used)
			c := s.connect()
			if used {
				c.exercise()
			}
			c.offer(1, nil)
			s.meet()
			if s.initiates == byInitiator {
				must(c.qp.Disconnect(s.ctx))
			} else {
				s.event(verbs.Event{Kind: verbs.EventDisconnected, QP: c.qp})
			}
			c.wantState(verbs.StateError)
			wantError(c.qp.Err(), verbs.ErrDisconnected)
			c.ended(c.recvCQ, 1, verbs.StatusFlushed)
			must(c.qp.Disconnect(s.ctx))
		}
	}
	s.noEvent()
}

func (c *conn) limitReads(reads, peerReads int) {
	must(c.qp.Modify(verbs.QPAttrs{MaxReads: reads, MaxPeerReads: peerReads}, verbs.AttrMaxReads|verbs.AttrMaxPeerReads))
}

// unequalReadLimits posts many more reads than either end serves.
func unequalReadLimits(s *side) {
	const count, size = 60, 3000
	c := s.newConn(verbs.QPOptions{})
	if s.initiates {
		c.limitReads(16, 5)
		info := c.handshake(verbs.ConnOptions{})
		equal("the peer's limits", [2]int{info.MaxReads, info.MaxPeerReads}, [2]int{3, 2})
		equal("MaxReads, lowered to what the peer serves", c.qp.Query().MaxReads, 2)
	} else {
		c.limitReads(3, 2)
		info := c.handshake(verbs.ConnOptions{})
		equal("the peer's limits", [2]int{info.MaxReads, info.MaxPeerReads}, [2]int{16, 5})
		equal("MaxReads, within what the peer serves", c.qp.Query().MaxReads, 3)
	}
	source, sink := s.filled(heap, count*size, 1), s.region(heap, count*size)
	remote := swap(s, source.Remote(0))
	var requests []verbs.SendRequest
	for i := range count {
		requests = append(requests, read(i, part(sink, i*size, size), remote.At(i*size)))
	}
	c.do(requests...)
	wantNoise("the data read", sink.Bytes(), 1)
}

func noReadsAllowed(s *side) {
	c := s.newConn(verbs.QPOptions{})
	if !s.initiates {
		c.limitReads(1, 0)
	}
	c.establish().exercise()
	if s.initiates {
		equal("MaxReads", c.qp.Query().MaxReads, 0)
		c.post(read(1, part(c.beacon, 0, 8), c.peerBeacon))
		c.ended(c.sendCQ, 1, verbs.StatusLocalOperation)
		c.failed(verbs.StatusLocalOperation)
	}
}
