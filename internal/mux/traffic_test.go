package mux_test

import (
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/mux"
	"github.com/darter-rdma/darter/internal/mux/muxtest"
	"github.com/darter-rdma/darter/internal/rc"
	"github.com/darter-rdma/darter/internal/sim"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/verbs"
)

func TestMixedTrafficInAnyWeather(t *testing.T) {
	sim.Seeds(t, 60, func(w *sim.World) {
		s := newStar(t, w)
		s.mtu, s.hub.Slots = sim.Pick(w, 256, 1024, 4096), sim.Pick(w, 1, 8, 64)
		e := s.join(muxtest.Weather(w))
		for range 10 {
			s.chatter(e, sim.Pick(w, 1, 3, 40))
			w.Run(w.UpTo(3 * mux.RestAfter))
		}
		s.finish(e)
		s.expectRest(1)
		e.hangUp(nil)
		s.expectNothingLeft()
	})
}

func TestManyLinesAtOnce(t *testing.T) {
	sim.Seeds(t, 4, func(w *sim.World) {
		s := newStar(t, w)
		s.hub.Slots = sim.Pick(w, 4, 64)
		crowded := s.newStation()
		for range 2 * mux.FewAwake {
			s.join(muxtest.Weather(w))
			s.connect(crowded, muxtest.Weather(w))
		}
		for range 3 {
			for _, e := range s.ends {
				s.chatter(e, 3)
			}
			if awake := s.hub.Holdings().Awake; awake <= mux.FewAwake {
				t.Fatalf("only %d lines are awake", awake)
			}
			w.Run(w.UpTo(2 * mux.RestAfter))
		}
		s.finish(s.ends...)
		s.expectRest(len(s.ends))
		for _, e := range s.ends {
			sim.Pick(w, e, e.peer).hangUp(nil)
		}
		s.expectNothingLeft()
	})
}

func TestOnlyAFewIdleLinesStayAwake(t *testing.T) {
	s := newStar(t, sim.New(1))
	for range 3 * mux.FewAwake {
		s.chatter(s.join(calm), 1)
	}
	s.finish(s.ends...)
	if s.Run(mux.RestAfter / 4); s.hub.Holdings().Awake != mux.FewAwake {
		t.Errorf("%d lines are awake, want %d", s.hub.Holdings().Awake, mux.FewAwake)
	}
	s.Run(2 * mux.RestAfter)
	s.expectOnly(s.hub, len(s.ends))
	if s.hub.Counters != (rc.Counters{}) {
		t.Errorf("resting has cost %+v", s.hub.Counters)
	}
}

func TestPatternsOfManyPackets(t *testing.T) {
	sim.Seeds(t, 20, func(w *sim.World) {
		s := newStar(t, w)
		s.mtu = sim.Pick(w, 256, 1024)
		// The lines of an exchange share what describes and decodes patterns, though their MTUs differ.
		ends := []*end{s.join(muxtest.Weather(w))}
		s.mtu = 4096
		ends = append(ends, s.join(muxtest.Weather(w)))
		for _, e := range []*end{ends[0], ends[0].peer, ends[1], ends[1].peer} {
			for range 8 {
				e.Access(sim.Pick(w, verbs.OpWrite, verbs.OpRead), 1+w.IntN(muxtest.MemorySize/2), true)
			}
			e.start()
		}
		s.finish(ends...)
	})
}

func TestBadPeersHoldUpNoOther(t *testing.T) {
	troubles := map[string]func(*end){
		"dead":   func(e *end) { e.out.Drop, e.peer.out.Drop = everything, everything },
		"frozen": func(e *end) { e.peer.station.Freeze(timeout / 2) },
		"slow":   func(e *end) { e.out.Bandwidth = 10e3 },
	}
	measure := func(t *testing.T, bad int, trouble func(*end)) time.Duration {
		s := newStar(t, sim.New(1))
		for range bad {
			e := s.join(calm)
			trouble(e)
			for range 20 {
				e.Send(mux.MaxSend)
			}
			e.start()
		}
		s.Run(100 * ms)
		good := s.join(calm)
		for range 200 {
			good.Send(mtu)
			good.Access(verbs.OpRead, mtu, false)
		}
		good.start()
		took := s.finish(good)
		for _, e := range s.ends[:bad] {
			if e.Waiting() == 0 || e.err != nil {
				t.Fatalf("a bad peer has taken everything, or been given up: %v", e.err)
			}
		}
		return took
	}
	for name, trouble := range troubles {
		t.Run(name, func(t *testing.T) {
			if alone, among := measure(t, 0, nil), measure(t, 2*mux.FewAwake, trouble); among > alone*3/2 {
				t.Errorf("the traffic takes %v alone, and %v among bad peers", alone, among)
			}
		})
	}
}

func TestAtomicIsRepeatedAfterItsLineHasRested(t *testing.T) {
	s := newStar(t, sim.New(1))
	e := s.join(calm)
	for range 3 {
		e.peer.out.Drop = withOpcode(ib.AtomicAcknowledge)
		for range 16 {
			e.Atomic(verbs.OpFetchAdd)
		}
		e.start()
		s.Run(ms)
		sim.Partition(5*mux.RestAfter, e.out)
		if s.Run(4 * mux.RestAfter); e.peer.line.Awake() || e.Posted() != 16 {
			t.Fatalf("the target is awake: %v, with %d atomics unanswered", e.peer.line.Awake(), e.Posted())
		}
		e.peer.out.Drop = nil
		s.finish(e)
	}
	if served := e.peer.line.Served(); served != 3*16 {
		t.Errorf("%d atomics were served", served)
	}
}

func TestKeptBytesAreLimited(t *testing.T) {
	s := newStar(t, sim.New(1))
	payload := make([]byte, mux.MaxSend)
	fill := func(e *end) (taken int) {
		e.out.Drop, e.peer.Control = everything, func(message.Kind, uint64) {}
		for e.line.Send(message.Data, 0, payload, true) {
			taken += len(payload)
		}
		return taken
	}
	far := s.newStation()
	for range mux.MaxKeptInAll / mux.MaxKept {
		if taken := fill(s.connect(far, calm)); taken != mux.MaxKept {
			t.Fatalf("a line has taken %d bytes, want %d", taken, mux.MaxKept)
		}
	}
	if taken := fill(s.connect(far, calm)); taken != len(payload) {
		t.Fatalf("beyond the limit for all, a line has taken %d bytes, and not one message", taken)
	}
	good := s.join(calm)
	for range 20 {
		good.Send(mux.MaxSend)
	}
	good.start()
	s.finish(good)

	for _, e := range s.ends {
		e.hangUp(nil)
	}
	s.expectNothingLeft()
}

func TestRefusedTenantIsToldOfRoom(t *testing.T) {
	floods := map[string]func(*end){
		"bytes":    func(e *end) { e.Send(mux.MaxSend / 8) },
		"messages": func(e *end) { e.Send(1) },
		"atomics":  func(e *end) { e.Atomic(verbs.OpFetchAdd) },
		"reads":    func(e *end) { e.Access(verbs.OpRead, muxtest.MemorySize, false) },
	}
	for name, add := range floods {
		t.Run(name, func(t *testing.T) {
			s := newStar(t, sim.New(1))
			e := s.join(calm)
			for range rc.MaxMessages + 50 {
				add(e)
			}
			if e.start(); e.Waiting() == 0 {
				t.Fatal("the line has taken everything at once")
			}
			s.finish(e)
			s.expectRest(1)
		})
	}
}

func TestLineThatIsSetAside(t *testing.T) {
	s := newStar(t, sim.New(1))
	e := s.join(calm)
	e.Send(5 * mtu)
	e.start()
	e.line.SetAside()
	s.finish(e)

	e.peer.line.SetAside()
	s.Run(time.Second)
	sent := e.out.Sent + e.peer.out.Sent
	if s.Run(3 * timeout); e.out.Sent+e.peer.out.Sent != sent {
		t.Error("it has gone on sending")
	}
	e.line.TakeUp()
	e.peer.line.TakeUp()
	s.chatter(e, 10)
	s.finish(e)

	e.peer.line.SetAside()
	e.Send(1)
	e.start()
	s.expectNothingLeft()
	expectStatus(t, e.peer.err, verbs.StatusBadResponse, "while it has a dedicated connection")
	expectStatus(t, e.err, verbs.StatusRemoteInvalidRequest, "")
}
