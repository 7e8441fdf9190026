package rc

import (
	"slices"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

var short = message(ib.SendOnly, 8)

func TestUselessResponsesChangeNothing(t *testing.T) {
	s := newScript(t, usual(false))
	s.post(short, short, short)
	s.give(ack(0, ib.NoCredits))
	refusing := packet(ib.ReadResponseOnly, 1, 8)
	refusing.Syndrome = ib.AccessError
	useless := []ib.Packet{
		ack(-1, ib.NoCredits), ack(3, ib.NoCredits), ack(1<<23, ib.NoCredits), ack(0, ib.SequenceError), ack(3, ib.SequenceError),
		ack(0, ib.AccessError), ack(3, ib.AccessError), ack(0, ib.NotReady), ack(1, 0x40),
		packet(ib.ReadResponseOnly, 0, 8), packet(ib.AtomicAcknowledge, 3, 0), refusing,
	}
	if s.expect("", useless...); s.done != 1 || s.reason != "" || s.Counters != (Counters{Stale: uint64(len(useless))}) {
		t.Errorf("%d are done, with %q and %+v", s.done, s.reason, s.Counters)
	}
}

func TestResponsesThatEndTheConnection(t *testing.T) {
	for name, c := range map[string]struct {
		second   ib.Opcode
		response ib.Packet
		want     verbs.Status
	}{
		"invalid":         {ib.SendOnly, ack(1, ib.InvalidRequest), verbs.StatusRemoteInvalidRequest},
		"access":          {ib.ReadRequest, ack(1, ib.AccessError), verbs.StatusRemoteAccess},
		"operation":       {ib.SendOnly, ack(1, ib.OperationError), verbs.StatusRemoteOperation},
		"reserved NAK":    {ib.SendOnly, ack(1, ib.NAK+9), verbs.StatusBadResponse},
		"answered send":   {ib.SendOnly, packet(ib.ReadResponseOnly, 1, 8), verbs.StatusBadResponse},
		"read as atomic":  {ib.ReadRequest, packet(ib.AtomicAcknowledge, 1, 0), verbs.StatusBadResponse},
		"atomic as read":  {ib.FetchAdd, packet(ib.ReadResponseOnly, 1, 8), verbs.StatusBadResponse},
		"too long a read": {ib.ReadRequest, packet(ib.ReadResponseOnly, 1, 12), verbs.StatusBadResponse},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t, usual(false))
			s.post(short, message(c.second, 8), short)
			s.expect("", c.response)
			if s.expectEnd(c.want, s.jobs[1]); s.done != 1 {
				t.Errorf("%d are done", s.done)
			}
		})
	}
}

func TestGoingBack(t *testing.T) {
	s := newScript(t, usual(false))
	s.post(message(ib.WriteOnly, 2000), message(ib.ReadRequest, 3000), short)
	s.expect("WRITE Last 1, READ Request 2, SEND Only 5", ack(1, ib.SequenceError))
	s.expect("READ Request 3, SEND Only 5", packet(ib.ReadResponseFirst, 2, 1024), packet(ib.ReadResponseLast, 4, 952))
	if p := s.sent[0]; p.Addr != 1024 || p.Length != 1976 {
		t.Errorf("the rest of the read is %+v", p)
	}
	if s.expect("", ack(5, ib.NoCredits)); s.done != 1 { // it is of the same round, and completes no read
		t.Errorf("%d are done", s.done)
	}
}

func TestTimerSendsOldestAndNewest(t *testing.T) {
	s := newScript(t, Config{MTU: 1024, PeerReads: 1, Fixed: true})
	s.post(message(ib.SendOnly, 3000), message(ib.ReadRequest, 3000))
	s.expire("SEND First 0, READ Request 3")
	s.give(packet(ib.ReadResponseFirst, 3, 1024))
	s.expire("READ Request 4")
}

func TestOutsideAcknowledgement(t *testing.T) {
	s := newScript(t, usual(false))
	s.post(short, short)
	s.room = 0
	s.expire("")
	s.Acknowledge(3)
	s.Acknowledge(2)
	s.room = 10
	if s.expect(""); s.done != 2 || s.Progress() != 2 || s.Deadline() != 0 {
		t.Errorf("%d are done, and the progress is %d", s.done, s.Progress())
	}
}

func TestRetries(t *testing.T) {
	s := newScript(t, Config{MTU: 1024, Timeout: ms, Fixed: true, Retries: 2})
	s.post(short, short)
	s.expire("SEND Only 0, SEND Only 1")
	s.expire("SEND Only 0, SEND Only 1")
	s.give(ack(0, ib.NoCredits))
	start := s.now
	s.expire("SEND Only 1")
	s.expire("SEND Only 1")
	s.expire("")
	if s.expectEnd(verbs.StatusRetryExceeded, s.jobs[1]); s.now-start != 3*ms {
		t.Errorf("it ended after %v", s.now-start)
	}

	s = newScript(t, Config{MTU: 1024})
	s.post(short)
	for range 100 {
		s.expire("SEND Only 0")
	}
}

func TestReceiverRetries(t *testing.T) {
	config := usual(false)
	config.ReceiverRetries = 2
	s := newScript(t, config)
	s.post(short, short, short)
	for psn := range 2 { // each message has its own count
		for range 2 {
			s.expect("", ack(psn, ib.NotReady+14), ack(psn, ib.NotReady+14))
			if wait := s.Deadline() - s.now; wait != 1280*µs || !s.Starved() {
				t.Fatalf("it waits for %v", wait)
			}
			s.expire([]string{"SEND Only 0", "SEND Only 1"}[psn])
		}
		if psn == 0 {
			s.expect("SEND Only 1, SEND Only 2", ack(0, ib.NoCredits))
		}
	}
	s.give(ack(1, ib.NotReady+14))
	s.expectEnd(verbs.StatusReceiverNotReady, s.jobs[1])
}

func TestWaitForAReceiveIsNoSilence(t *testing.T) {
	s := newScript(t, usual(false))
	s.post(short)
	s.give(ack(0, ib.NotReady)) // 655 ms
	s.expire("SEND Only 0")
	start := s.now
	for s.reason == "" {
		s.now = s.Deadline()
		s.flush()
	}
	if s.now-start < 8*customary {
		t.Errorf("the peer got %v", s.now-start)
	}
}

func TestTimerRule(t *testing.T) {
	var tm timer
	now := time.Second
	expect := func(progress bool, want ...time.Duration) {
		t.Helper()
		for _, want := range want {
			if tm.start(now); progress {
				tm.hear(now + tm.period - 1)
			}
			now += tm.period
			if tm.expire(now); tm.period != want {
				t.Fatalf("with progress %v the period is %v, want %v", progress, tm.period, want)
			}
		}
	}
	settle := func(roundTrip time.Duration) {
		for range 300 {
			tm.measure(now, roundTrip)
		}
	}
	tm.init(300*ms, false)
	expect(true, 300*ms) // nothing is known that would allow a shorter one
	expect(false, 600*ms, maxPeriod, maxPeriod)
	tm.hear(now + ms)
	if settle(50 * µs); tm.period != 2*minPeriod {
		t.Fatalf("a measurement leaves %v", tm.period)
	}
	expect(true, minPeriod, minPeriod)
	expect(false, 500*µs, ms, 2*ms, 4*ms, 4500*µs)
	for range 40 {
		tm.start(now)
		tm.expire(now)
	}
	expect(false, 256*ms)
	expect(true, 256*ms) // until there is a measurement
	settle(5 * ms)
	for range 2 {
		tm.hear(now)
		tm.expire(now)
	}
	if (tm.period - 10*ms).Abs() > µs {
		t.Fatalf("the lower bound is %v", tm.period)
	}

	tm = timer{}
	tm.init(ms, false)
	settle(50 * µs)
	expect(false, ms, 2*ms, 4*ms)
	if tm.hear(now + 50*µs); tm.period != ms {
		t.Fatalf("the answer to a retry leaves %v", tm.period)
	}

	tm = timer{}
	tm.init(ms, true)
	settle(5 * ms)
	expect(false, ms)
	expect(true, ms)
}

func TestFirstPeriod(t *testing.T) {
	for config, want := range map[Config]time.Duration{
		{}: firstPeriod, {Timeout: ms}: ms, {FirstPeriod: 9 * ms}: 9 * ms, {Fixed: true}: customary, {Fixed: true, Timeout: 9 * ms}: 9 * ms,
	} {
		if got := newScript(t, config).Period(); got != want {
			t.Errorf("%+v starts with %v", config, got)
		}
	}
}

// rounds acknowledges all that is in flight again and again, and returns how much that was.
func (s *script) rounds(syndrome ib.Syndrome, extra ...[]ib.Packet) (sizes []int) {
	for _, packets := range extra {
		sizes = append(sizes, len(s.sent))
		s.give(ack(int(s.sent[len(s.sent)-1].PSN), syndrome))
		s.give(packets...)
		s.flush()
	}
	return sizes
}

func TestNotificationsShrinkTheWindow(t *testing.T) {
	s := newScript(t, usual(false))
	s.post(message(ib.WriteOnly, 1<<20))
	warnings := []ib.Packet{{Opcode: ib.Congestion}, {Opcode: ib.Congestion}}
	if got := s.rounds(ib.NoCredits, nil, warnings, nil, nil, warnings, nil); !slices.Equal(got, []int{16, 32, 48, 49, 50, 38}) {
		t.Errorf("the windows are %v", got)
	}
}

func TestMarkedResponsesShrinkTheWindow(t *testing.T) {
	s := newScript(t, usual(false))
	s.post(short, message(ib.ReadRequest, 8))
	for i, p := range []ib.Packet{ack(0, ib.NoCredits), packet(ib.ReadResponseOnly, 1, 8)} {
		if s.Receive(s.now, &p, true); s.ReadSize() != []int{4096, 3072}[i] {
			t.Errorf("after a marked %v a read may have %d bytes", p.Opcode, s.ReadSize())
		}
	}
}

func TestGrants(t *testing.T) {
	s := newScript(t, usual(true))
	s.post(message(ib.WriteOnly, (8+12+12)<<10))
	if got := s.rounds(ib.Credits(12), nil, nil, nil); !slices.Equal(got, []int{firstGrant, 12, 12}) {
		t.Errorf("the windows are %v", got)
	}
	s.now += GrantTerm + 1
	if s.post(message(ib.WriteOnly, 1<<20)); len(s.sent) != firstGrant {
		t.Errorf("after a rest the window is %d", len(s.sent))
	}
	if got := s.rounds(ib.Credits(0), nil, nil); got[1] != 1 {
		t.Errorf("with no grant the windows are %v", got)
	}
}
