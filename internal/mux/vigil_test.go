package mux_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/sim"
	wire "github.com/darter-rdma/darter/internal/wire/mux"
	"github.com/darter-rdma/darter/verbs"
)

func expectGivenUp(t *testing.T, e *end, since, least, most time.Duration, reason string) {
	t.Helper()
	expectStatus(t, e.err, verbs.StatusRetryExceeded, reason)
	if after := e.endedAt - since; after < least || after > most {
		t.Fatalf("it was given up after %v, want %v to %v", after, least, most)
	}
}

func TestSilentPeersAreGivenUpInTime(t *testing.T) {
	for lines, most := range map[int]time.Duration{1: timeout, 33: timeout * 9 / 8, 1000: timeout * 9 / 8} {
		t.Run(fmt.Sprint(lines), func(t *testing.T) {
			sim.Seeds(t, uint64(2+100/lines), func(w *sim.World) {
				s := newStar(t, w)
				far := s.newStation()
				for range lines {
					s.connect(far, calm)
				}
				w.Run(sim.Pick(w, 0, w.UpTo(timeout)))
				for _, e := range s.ends {
					e.peer.Send(1)
					e.peer.start()
				}
				s.finish(s.ends...)
				since := w.Now()
				for _, e := range s.ends {
					e.peer.out.Drop = everything
				}
				s.expectNothingLeft()
				for _, e := range s.ends {
					expectGivenUp(t, e, since, timeout*3/4, most+ms, "silent for 30s")
				}
			})
		})
	}
}

func TestBlackHoleForLargePacketsIsFound(t *testing.T) {
	large := func(p sim.Packet) bool { return len(p.Bytes) > mtu/2 }
	for _, op := range []verbs.Op{verbs.OpWrite, verbs.OpRead} {
		t.Run(op.String(), func(t *testing.T) {
			sim.Seeds(t, 10, func(w *sim.World) {
				s := newStar(t, w)
				e := s.join(sim.Conditions{Delay: 200 * ms}) // a gap is reported in every round trip
				e.out.Drop, e.peer.out.Drop = large, large
				w.Run(w.UpTo(timeout))
				since := w.Now()
				e.Access(op, 2*mtu+1, false)
				e.start()
				w.Run(timeout)
				s.expectNothingLeft()
				expectGivenUp(t, e, since, timeout*7/8, timeout*5/4, "check the MTU")
			})
		})
	}
}

func TestIdlePeersAreKeptAndNotWoken(t *testing.T) {
	sim.Seeds(t, 3, func(w *sim.World) {
		s := newStar(t, w)
		for range 100 {
			s.join(sim.Conditions{Delay: ms, Loss: 0.01})
		}
		const timeouts = 10
		if w.RunUntil(timeouts*timeout, func() bool { return s.hub.Holdings().Awake > 0 }) {
			t.Fatal("a line has been woken")
		}
		s.expectOnly(s.hub, 100)
		for _, e := range s.ends {
			if sent := e.out.Sent; sent == 0 || sent > 8*timeouts {
				t.Fatalf("a line has sent %d datagrams in %d timeouts", sent, timeouts)
			}
			s.chatter(e, 1)
		}
		s.finish(s.ends...)
	})
}

func TestSlowTransferIsNotGivenUp(t *testing.T) {
	s := newStar(t, sim.New(1))
	e := s.join(sim.Conditions{Delay: ms, Bandwidth: 4e3, Queue: 4})
	e.Post(160 << 10)
	e.start()
	if took := s.finish(e); took < timeout*5/4 {
		t.Errorf("it took only %v", took)
	}
}

func TestFrozenStationBlamesNobody(t *testing.T) {
	s := newStar(t, sim.New(1))
	for range 100 {
		s.join(calm).peer.line.SetAside() // or the peers would give the hub up
	}
	s.Run(timeout)
	s.hub.Freeze(10 * timeout)
	s.Run(12 * timeout)
	s.expectOnly(s.hub, 100)
}

func TestPingsAreSpreadOut(t *testing.T) {
	s := newStar(t, sim.New(1))
	far, pings := s.newStation(), make(map[time.Duration]int)
	for range 1000 {
		e := s.connect(far, calm)
		e.peer.line.SetAside()
		e.out.Drop = func(p sim.Packet) bool {
			if ofKind(wire.Ping)(p) {
				pings[s.Now()/(10*ms)]++
			}
			return false
		}
	}
	s.Run(timeout)
	all := 0
	for _, n := range pings {
		if all += n; n > 64 {
			t.Fatalf("%d pings within 10 ms", n)
		}
	}
	if all < 1000 {
		t.Errorf("only %d pings", all)
	}
}

func TestChurnHidesNoSilentPeer(t *testing.T) {
	sim.Seeds(t, 5, func(w *sim.World) {
		s := newStar(t, w)
		far := s.newStation()
		var silent, live []*end
		for i := range 200 {
			if e := s.connect(far, calm); i%10 == 0 {
				e.peer.out.Drop, silent = everything, append(silent, e)
			} else {
				live = append(live, e)
			}
		}
		for range 500 {
			i := w.IntN(len(live))
			live[i].hangUp(nil)
			live[i] = s.connect(far, calm)
			w.Run(timeout / 400)
		}
		for _, e := range silent {
			expectGivenUp(t, e, sim.Start, timeout*3/4, timeout*9/8, "silent")
		}
		s.expectRest(len(live))
	})
}
