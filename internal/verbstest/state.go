package verbstest

import (
	"time"

	"github.com/darter-rdma/darter/verbs"
)

func stateCases() []testCase {
	return []testCase{
		oneSided("state/unconnected", unconnectedStates),
		oneSided("state/attributes", modifyAttributes),
		symmetric("state/connected", connectedStates),
		symmetric("state/reset-and-reuse", resetAndReuse),
		symmetric("state/access-rights", restrictQP, qpAccess),
		symmetric("state/idle-never-times-out", stayIdle),
	}
}

var defaultAttrs = verbs.QPAttrs{
	State: verbs.StateInit, Access: remoteRights, MaxReads: 32, MaxPeerReads: 32, Timeout: 30 * time.Second,
}

func (c *conn) cannotEnter(states ...verbs.State) {
	for _, state := range states {
		wantError(c.qp.Modify(verbs.QPAttrs{State: state}, verbs.AttrState), verbs.ErrState)
	}
}

func unconnectedStates(s *side) {
	c := s.newConn(verbs.QPOptions{})
	sends, receives := []verbs.SendRequest{send(1, nil)}, []verbs.RecvRequest{{ID: 1}}
	c.wantState(verbs.StateInit)
	must(c.qp.Err())
	c.cannotEnter(verbs.StateReadyToSend)
	wantError(errorOf(c.qp.PostSend(sends)), verbs.ErrState)
	wantError(c.qp.Disconnect(s.ctx), verbs.ErrState)
	c.offer(1, nil)

	c.enter(verbs.StateReset)
	c.cannotEnter(verbs.StateReadyToReceive, verbs.StateReadyToSend)
	wantError(errorOf(c.qp.PostSend(sends)), verbs.ErrState)
	wantError(errorOf(c.qp.PostRecv(receives)), verbs.ErrState)

	c.enter(verbs.StateInit)
	c.offer(2, nil)
	c.enter(verbs.StateError)
	require(c.qp.Err() != nil, "a queue pair in the error state has no error")
	c.ended(c.recvCQ, 2, verbs.StatusFlushed)
	drained(c.recvCQ)
	c.cannotEnter(verbs.StateInit, verbs.StateReadyToReceive, verbs.StateReadyToSend)

	c.enter(verbs.StateReset)
	must(c.qp.Err())
}

func modifyAttributes(s *side) {
	const mask = verbs.AttrAccess | verbs.AttrMaxReads | verbs.AttrMaxPeerReads | verbs.AttrTimeout | verbs.AttrReceiverTimeout
	c := s.newConn(verbs.QPOptions{})
	equal("the attributes at first", c.qp.Query(), defaultAttrs)

	attrs := verbs.QPAttrs{
		State: verbs.StateInit, Access: verbs.RemoteRead, MaxReads: 3, MaxPeerReads: s.limits.Reads,
		Timeout: time.Minute, ReceiverTimeout: time.Second,
	}
	if !s.caps.QPAccess {
		wantError(c.qp.Modify(attrs, mask), verbs.ErrUnsupported)
		attrs.Access = remoteRights
	}
	must(c.qp.Modify(attrs, mask))
	equal("the attributes", c.qp.Query(), attrs)

	wantError(c.qp.Modify(verbs.QPAttrs{Access: remoteRights, MaxReads: s.limits.Reads + 1}, mask), verbs.ErrLimit)
	equal("the attributes after a failed Modify", c.qp.Query(), attrs)

	must(c.qp.Modify(verbs.QPAttrs{}, verbs.AttrTimeout))
	attrs.Timeout = 0
	equal("the attributes after a change to one", c.qp.Query(), attrs)

	c.enter(verbs.StateReset)
	c.enter(verbs.StateInit)
	equal("the attributes after a reset", c.qp.Query(), defaultAttrs)
}

func connectedStates(s *side) {
	for _, end := range []verbs.State{verbs.StateError, verbs.StateReset} {
		s.step = end.String()
		c := s.connect()
		c.cannotEnter(verbs.StateInit, verbs.StateReadyToReceive)
		wantError(c.qp.Modify(verbs.QPAttrs{MaxReads: 1}, verbs.AttrMaxReads), verbs.ErrState)
		wantError(errorOf(c.qp.Connect(s.ctx, s.anyPort(), verbs.ConnOptions{})), verbs.ErrState)
		c.exercise()
		c.offer(1, nil)
		s.meet()
		if s.initiates {
			c.enter(end)
			c.wantState(end)
		}
		if s.initiates && end == verbs.StateReset {
			quiet(c.recvCQ)
		} else {
			c.ended(c.recvCQ, 1, verbs.StatusFlushed)
			c.wantState(verbs.StateError)
		}
	}
}

// resetAndReuse connects one queue pair again after each way of ending, and
// checks that nothing of the old connection comes through.
func resetAndReuse(s *side) {
	c, mr := s.newConn(verbs.QPOptions{}), s.region(allocated, 64)
	remote := swap(s, mr.Remote(0))
	for _, end := range []string{"reset", "disconnect", "fault", "reset"} {
		s.step = end
		c.establish().exercise()
		c.warm(remote)
		s.meet()
		switch {
		case end == "reset":
			if s.initiates {
				c.offer(1, nil)
			}
			s.meet()
			if !s.initiates {
				require(c.broken() != nil, "the connection outlived a reset")
			}
		case end == "disconnect":
			must(c.qp.Disconnect(s.ctx))
		case s.initiates:
			c.refused(read(1, part(mr, 0, 8), remote.At(64)), verbs.StatusRemoteAccess)
		default:
			c.faulted(verbs.StatusLocalAccess)
		}
		c.enter(verbs.StateReset)
		c.enter(verbs.StateInit)
		must(c.qp.Err())
		drained(c.sendCQ)
		drained(c.recvCQ)
	}
}

// restrictQP takes one right from the target's queue pair, before connecting or
// after the key has been used.
func restrictQP(s *side) {
	for _, kind := range memories {
		for _, op := range s.remoteOps() {
			for _, early := range []bool{true, false} {
				s.stepf("%s, %v, before connecting: %t", kind, op, early)
				c, mr := s.newConn(verbs.QPOptions{}), s.region(kind, 64)
				restrict := func() {
					if !s.initiates {
						must(c.qp.Modify(verbs.QPAttrs{Access: remoteRights &^ rightFor(op)}, verbs.AttrAccess))
					}
				}
				if early {
					restrict()
				}
				c.establish()
				remote := swap(s, mr.Remote(0))
				if s.initiates && (!early || op != verbs.OpRead) {
					c.warm(remote)
				}
				s.meet()
				restrict()
				c.deny(op, remote)
				wantZeros("the region", mr.Bytes())
			}
		}
	}
}

// stayIdle has a receive posted, which is no transfer under way.
func stayIdle(s *side) {
	c := s.connect()
	c.exercise()
	c.offer(1, nil)
	must(c.qp.Modify(verbs.QPAttrs{Timeout: aWhile}, verbs.AttrTimeout))
	time.Sleep(4 * aWhile)
	c.bePatient()
	must(c.qp.Err())
	s.meet()
	c.do(send(1, nil))
	c.message(1, 0)
}
