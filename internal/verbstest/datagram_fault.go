package verbstest

import "github.com/darter-rdma/darter/verbs"

func datagramDrops(s *side) {
	from, t := s.readyStation(), s.readyStation()
	to := s.destination(t.address())
	from.do(datagram(1, 8, to))
	s.awaitCount("dropped_no_receive", 1)

	t.offer(0, part(t.inbox, 0, verbs.GRHSize+8))
	from.do(datagram(2, 9, to))
	s.awaitCount("dropped_too_long", 1)

	must(t.qp.Modify(verbs.QPAttrs{QKey: 7}, verbs.AttrQKey))
	from.do(datagram(3, 8, to))
	s.awaitCount("dropped_wrong_key", 1)
	to.QKey = verbs.OwnQKey | 7 // only the high bit counts
	from.do(datagram(4, 8, to))
	s.awaitCount("dropped_wrong_key", 2)

	to.QKey = 7
	astray := to
	astray.QPN = s.newConn(verbs.QPOptions{}).qp.Number()
	from.do(datagram(5, 8, astray))
	s.awaitCount("dropped_misaddressed", 1)

	wantZeros("the receive", t.place(0))
	s.touchConnections()
	from.do(datagram(6, 8, to))
	t.arrived(0, 6, 8, from.qp.Number())
	s.noEvent()
}

func datagramStates(s *side) {
	from, t := s.readyStation(), s.newStation(verbs.QPOptions{})
	to, back, key := s.destination(t.address()), s.destination(from.address()), t.qp.Query().QKey
	for life := range 2 {
		s.stepf("life %d", life)
		t.expect(0, 1)
		from.do(datagram(1, 8, to))
		if !s.onAdapter() {
			s.awaitCount("dropped_misaddressed", uint64(life+1))
		} else {
			from.expect(1) // One that follows the same way shows when the first has arrived.
			from.do(datagram(1, 8, back))
			from.arrived(1, 1, 8, from.qp.Number())
		}

		t.enter(verbs.StateReadyToReceive)
		t.enter(verbs.StateReadyToReceive)
		wantError(errorOf(t.qp.PostSend([]verbs.SendRequest{datagram(2, 8, back)})), verbs.ErrState)
		from.do(datagram(3, 8, to))
		t.arrived(0, 3, 8, from.qp.Number())

		t.enter(verbs.StateReadyToSend)
		from.expect(0)
		t.do(datagram(4, 8, back))
		from.arrived(0, 4, 8, to.QPN)

		t.enter(verbs.StateError)
		t.ended(t.recvCQ, 1, verbs.StatusFlushed)
		t.post(datagram(5, 8, back))
		t.ended(t.sendCQ, 5, verbs.StatusFlushed)

		must(t.qp.Modify(verbs.QPAttrs{QKey: 1}, verbs.AttrQKey))
		t.enter(verbs.StateReset)
		equal("the key after a reset", t.qp.Query().QKey, key)
		t.enter(verbs.StateInit)
	}
}

// datagramFaults has the program's own mistakes fail its queue pair, and no other.
func datagramFaults(s *side) {
	from, t := s.readyStation(), s.readyStation()
	to := s.destination(t.address())
	t.expect(0)
	good, bad := datagram(1, 8, to), send(2, []verbs.Piece{{Addr: from.inbox.Addr() - 1, Len: 8, Key: from.inbox.Slice(0, 1).Key}})
	bad.To = to
	from.post(good, bad, datagram(3, 8, to))
	from.completed(good)
	from.ended(from.sendCQ, 2, verbs.StatusLocalProtection)
	from.ended(from.sendCQ, 3, verbs.StatusFlushed)
	from.faulted(verbs.StatusLocalProtection)
	t.arrived(0, 1, 8, from.qp.Number())

	t.offer(1, whole(s.regionIn(s.pd, heap, 64, verbs.MROptions{})))
	other := s.readyStation()
	other.do(datagram(4, 8, to), datagram(5, 8, to))
	t.ended(t.recvCQ, 1, verbs.StatusLocalProtection)
	t.faulted(verbs.StatusLocalProtection)
	other.wantState(verbs.StateReadyToSend)
}

func badDatagramCalls(s *side) {
	t, reliable := s.readyStation(), s.newConn(verbs.QPOptions{})
	own := t.address()
	to := s.destination(own)
	closed, foreignPD := get(s.pd.NewAH(own.Path())), keep(s, get(s.device.NewPD()))
	must(closed.Close())
	foreign := keep(s, get(foreignPD.NewAH(own.Path())))
	wantError(foreignPD.Close(), verbs.ErrInUse)
	for name, c := range map[string]struct {
		change func(*verbs.SendRequest)
		want   error
	}{
		"no handle":      {func(r *verbs.SendRequest) { r.To.AH = nil }, verbs.ErrInvalid},
		"closed handle":  {func(r *verbs.SendRequest) { r.To.AH = closed }, verbs.ErrClosed},
		"foreign handle": {func(r *verbs.SendRequest) { r.To.AH = foreign }, verbs.ErrInvalid},
		"wide number":    {func(r *verbs.SendRequest) { r.To.QPN = 1 << 24 }, verbs.ErrInvalid},
		"no group":       {func(r *verbs.SendRequest) { r.To.QPN = verbs.MulticastQPN }, verbs.ErrInvalid},
		"write":          {func(r *verbs.SendRequest) { r.Op = verbs.OpWrite }, verbs.ErrInvalid},
		"too long":       {func(r *verbs.SendRequest) { r.Local = part(t.inbox, 0, to.AH.MTU()+1) }, verbs.ErrLimit},
	} {
		s.stepf("%s", name)
		good := datagram(1, 0, to)
		bad := good
		c.change(&bad)
		posted, err := t.qp.PostSend([]verbs.SendRequest{good, bad, good})
		wantError(err, c.want)
		equal("requests posted", posted, 1)
		t.completed(good)
	}
	s.stepf("other calls")
	wantError(errorOf(s.pd.NewAH(verbs.Path{})), verbs.ErrInvalid)
	wantError(errorOf(s.pd.NewAH(verbs.Path{GID: own.GID, Source: someGroup()})), verbs.ErrInvalid)
	wantError(errorOf(verbs.ReturnPath(verbs.Completion{}, make([]byte, verbs.GRHSize))), verbs.ErrInvalid)
	wantError(errorOf(t.qp.Connect(s.ctx, s.anyPort(), verbs.ConnOptions{})), verbs.ErrInvalid)
	wantError(t.qp.Disconnect(s.ctx), verbs.ErrState)
	wantError(t.qp.Modify(verbs.QPAttrs{Peer: own}, verbs.AttrPeer), verbs.ErrInvalid)
	wantError(t.qp.Attach(own.GID), verbs.ErrInvalid)
	wantError(t.qp.Detach(someGroup()), verbs.ErrInvalid)
	wantError(reliable.qp.Attach(someGroup()), verbs.ErrInvalid)
	wantError(reliable.qp.Modify(verbs.QPAttrs{}, verbs.AttrQKey), verbs.ErrInvalid)
	t.wantState(verbs.StateReadyToSend)
}
