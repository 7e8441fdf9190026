package mux_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/mux/muxtest"
	"github.com/darter-rdma/darter/internal/sim"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/internal/wire/message"
	wire "github.com/darter-rdma/darter/internal/wire/mux"
	"github.com/darter-rdma/darter/verbs"
)

var errOwn = errors.New("the test's own reason")

func expectDisconnected(t *testing.T, e *end, how string) {
	t.Helper()
	if !errors.Is(e.err, verbs.ErrDisconnected) || !strings.Contains(e.err.Error(), how) {
		t.Fatalf("the error is %v, want a disconnection with %q", e.err, how)
	}
}

func TestEitherOrBothEndsLeaveUnderLoss(t *testing.T) {
	sim.Seeds(t, 200, func(w *sim.World) {
		s := newStar(t, w)
		weather := muxtest.Weather(w)
		weather.Loss = sim.Pick(w, 0, 0.2, 0.6)
		e := s.join(weather)
		s.chatter(e, sim.Pick(w, 0, 10))
		w.Run(w.UpTo(10 * weather.Delay))
		if e.hangUp(errOwn); w.Chance(0.5) {
			w.Run(w.UpTo(2 * weather.Delay))
			e.peer.hangUp(nil)
		}
		if _, idle, err := e.line.Status(); !idle || !errors.Is(err, errOwn) || e.line.Send(message.Data, 0, nil, false) {
			t.Fatalf("a line that has ended takes a message, or is idle: %v, with the error %v", idle, err)
		}
		s.expectRest(0)
		if s.expectNothingLeft(); e.peer.err == nil || weather.Loss == 0 && !errors.Is(e.peer.err, verbs.ErrDisconnected) {
			t.Fatalf("the peer's error is %v", e.peer.err)
		}
	})
}

func TestLeaveIsRepeatedUntilItIsAnswered(t *testing.T) {
	s := newStar(t, sim.New(1))
	e := s.join(calm)
	e.out.Drop = func(sim.Packet) bool { return e.out.Sent <= 3 }
	e.peer.out.Drop = func(sim.Packet) bool { return e.peer.out.Sent == 1 }
	e.hangUp(nil)
	if lines, leaving := s.hub.Len(); lines != 1 || leaving != 1 {
		t.Fatalf("%d lines, of which %d are leaving", lines, leaving)
	}
	s.expectRest(0)
	if expectDisconnected(t, e.peer, "closed the connection"); e.out.Sent != 5 {
		t.Errorf("it was sent %d times, want 5", e.out.Sent)
	}
}

func TestPeerThatMissedTheLeaveLearnsItLater(t *testing.T) {
	s := newStar(t, sim.New(1))
	e := s.join(calm)
	e.out.Drop = ofKind(wire.Leave)
	e.hangUp(nil)
	s.expectRest(0)
	e.peer.Send(1)
	e.peer.start()
	s.Run(ms)
	expectDisconnected(t, e.peer, "no longer has")
	s.expectNothingLeft()
}

func TestPartingStandsInForLostAnswers(t *testing.T) {
	t.Run("acknowledgement", func(t *testing.T) {
		s := newStar(t, sim.New(1))
		e := s.join(calm)
		e.peer.out.Drop = withOpcode(ib.Acknowledge)
		e.Access(verbs.OpWrite, 100, false)
		e.start()
		s.Run(ms)
		e.peer.hangUp(nil)
		s.expectNothingLeft()
		if expectDisconnected(t, e, "closed"); !e.Done() {
			t.Error("the write hasn't succeeded")
		}
	})
	t.Run("refusal", func(t *testing.T) {
		s := newStar(t, sim.New(1))
		e := s.join(calm)
		e.peer.out.Drop = withOpcode(ib.Acknowledge)
		e.Remote.Key++
		e.Access(verbs.OpWrite, 100, false)
		e.start()
		s.expectNothingLeft()
		expectStatus(t, e.err, verbs.StatusRemoteAccess, "")
		expectStatus(t, e.peer.err, verbs.StatusLocalAccess, "refused the peer's write")
	})
}

func TestAbandonTellsNoPeer(t *testing.T) {
	s := newStar(t, sim.New(1))
	idle, busy, leaving := s.join(calm), s.join(calm), s.join(calm)
	s.chatter(busy, 30)
	leaving.out.Drop = everything
	leaving.hangUp(nil)
	s.Run(50 * µs)

	sent := idle.out.Sent + busy.out.Sent
	s.hub.Abandon(errOwn)
	s.hub.Release()
	if !errors.Is(idle.err, errOwn) || !errors.Is(busy.err, errOwn) || idle.out.Sent+busy.out.Sent != sent {
		t.Errorf("the errors are %v and %v, after %d datagrams", idle.err, busy.err, idle.out.Sent+busy.out.Sent-sent)
	}
	s.Run(time.Second)
	s.expectOnly(s.hub, 0)
}
