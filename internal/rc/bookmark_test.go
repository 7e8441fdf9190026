package rc

import (
	"testing"

	"github.com/darter-rdma/darter/internal/wire/ib"
)

// rest takes the connection through a bookmark.
func (s *script) rest() {
	s.t.Helper()
	if !s.Idle() {
		s.t.Fatal("the connection isn't idle")
	}
	s.Reopen(s.config, &s.host, s.Bookmark())
}

func TestIdleMeansNothingToDo(t *testing.T) {
	busy := map[string]func(*script){
		"a request":          func(s *script) { s.post(message(ib.SendOnly, 1)) },
		"an answer":          func(s *script) { s.give(packet(ib.ReadRequest, 0, 1)) },
		"an acknowledgement": func(s *script) { s.give(packet(ib.SendOnly, 0, 1)) },
		"a gap":              func(s *script) { s.give(packet(ib.SendOnly, 1, 1)) },
		"half a message":     func(s *script) { s.give(packet(ib.SendFirst, 0, 1024)); s.flush() },
		"a refusal":          func(s *script) { s.give(packet(ib.SendLast, 0, 1)) },
	}
	for what, cause := range busy {
		s := newScript(t, usual(true))
		if cause(s); s.Idle() {
			t.Errorf("it is idle with %s", what)
		}
	}
}

func TestBookmarkKeepsBothSequences(t *testing.T) {
	config := usual(true)
	config.SendPSN, config.ReceivePSN = ib.NumberMask, ib.NumberMask
	s := newScript(t, config)
	for _, psn := range []int{ib.NumberMask, 0, 1} {
		if s.post(message(ib.SendOnly, 1)); len(s.sent) != 1 || int(s.sent[0].PSN) != psn {
			t.Fatalf("sent %+v, want PSN %d", s.sent, psn)
		}
		s.give(ack(psn, ib.NoCredits), packet(ib.SendOnly, psn, 1))
		s.flush()
		s.rest()
		s.give(packet(ib.SendOnly, psn, 1))
		if sent := s.flush(); len(sent) != 1 || int(sent[0].PSN) != psn || s.Counters.Duplicates != 1 {
			t.Fatalf("a duplicate of %d got %+v", psn, sent)
		}
	}
	if s.done != 3 || s.delivered != 3 {
		t.Errorf("%d messages are done, and %d delivered", s.done, s.delivered)
	}
}

func TestBookmarkKeepsTheAnswersToAtomics(t *testing.T) {
	s := newScript(t, usual(true))
	for psn := range 3 {
		s.give(packet(ib.FetchAdd, psn, 0))
		s.flush()
		s.rest()
	}
	// Another connection uses the memory meanwhile.
	bookmark := s.Bookmark()
	s.Reopen(s.config, &s.host, newScript(t, usual(true)).Bookmark())
	s.give(packet(ib.FetchAdd, 0, 0))
	s.flush()
	s.Bookmark()

	s.Reopen(s.config, &s.host, bookmark)
	for psn := range 3 {
		s.give(packet(ib.FetchAdd, psn, 0))
		if sent := s.flush(); len(sent) != 1 || sent[0].Operand != uint64(psn) || s.word != 4 {
			t.Fatalf("atomic %d is answered with %+v, and leaves %d", psn, sent, s.word)
		}
	}
	if n := testing.AllocsPerRun(10, func() { s.Reopen(s.config, &s.host, s.Bookmark()) }); n != 0 {
		t.Errorf("a rest takes %v allocations", n)
	}
}

func TestBookmarkKeepsALongRoundTrip(t *testing.T) {
	s := newScript(t, usual(true))
	s.post(message(ib.SendOnly, 1))
	s.now += 50 * ms
	s.give(ack(0, ib.NoCredits))
	s.rest()
	if s.post(message(ib.SendOnly, 1)); s.Deadline()-s.now < 100*ms {
		t.Errorf("the timer runs for %v, after a round trip of 50 ms", s.Deadline()-s.now)
	}
}
