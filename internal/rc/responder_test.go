package rc

import (
	"testing"

	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

func TestBadRequestsGetTheirNAK(t *testing.T) {
	type packets = []ib.Packet
	keyed := func(p ib.Packet) ib.Packet { p.Key++; return p }
	sized := func(p ib.Packet, n uint32) ib.Packet { p.Length = n; return p }
	send, write := packet(ib.SendFirst, 0, 1024), sized(packet(ib.WriteFirst, 0, 1024), 2100)
	for name, c := range map[string]struct {
		packets
		want string
	}{
		"reserved opcode":       {packets{packet(0x1f, 0, 0)}, "invalid request 0"},
		"pattern, not agreed":   {packets{packet(ib.PatternWrite, 0, 8)}, "invalid request 0"},
		"middle with no first":  {packets{packet(ib.SendMiddle, 0, 1024)}, "invalid request 0"},
		"last with no first":    {packets{packet(ib.WriteLast, 0, 8)}, "invalid request 0"},
		"first twice":           {packets{send, packet(ib.SendFirst, 1, 1024)}, "invalid request 1"},
		"write within a send":   {packets{send, packet(ib.WriteLast, 1, 8)}, "invalid request 1"},
		"send within a write":   {packets{write, packet(ib.SendLast, 1, 8)}, "invalid request 1"},
		"read within a send":    {packets{send, packet(ib.ReadRequest, 1, 8)}, "invalid request 1"},
		"short first":           {packets{packet(ib.SendFirst, 0, 512)}, "invalid request 0"},
		"short middle":          {packets{send, packet(ib.SendMiddle, 1, 1020)}, "invalid request 1"},
		"empty last":            {packets{send, packet(ib.SendLast, 1, 0)}, "invalid request 1"},
		"write of over 2 GiB":   {packets{sized(write, 1<<31+1)}, "invalid request 0"},
		"long only":             {packets{packet(ib.SendOnly, 0, 1025)}, "invalid request 0"},
		"write that overruns":   {packets{sized(packet(ib.WriteOnly, 0, 8), 7)}, "invalid request 0"},
		"write that ends early": {packets{write, packet(ib.WriteLast, 1, 8)}, "invalid request 1"},
		"first that is all":     {packets{sized(write, 1024)}, "invalid request 0"},
		"read of over 2 GiB":    {packets{sized(packet(ib.ReadRequest, 0, 0), 1<<31+1)}, "invalid request 0"},
		"too many fetches": {
			packets{packet(ib.ReadRequest, 0, 8), packet(ib.FetchAdd, 1, 0), packet(ib.ReadRequest, 2, 8)},
			"READ Response Only 0, ATOMIC Acknowledge 1, invalid request 2",
		},
		"key of a write":   {packets{keyed(write), packet(ib.WriteMiddle, 1, 1024)}, "remote access error 0"},
		"key of a read":    {packets{keyed(packet(ib.ReadRequest, 0, 8))}, "remote access error 0"},
		"key of an atomic": {packets{keyed(packet(ib.CompareSwap, 0, 0))}, "remote access error 0"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t, Config{MTU: 1024, PeerReads: 2})
			s.expect(c.want, c.packets...)
			if s.sent[len(s.sent)-1].Syndrome == ib.AccessError {
				s.expectEnd(verbs.StatusRemoteAccess, nil)
			} else {
				s.expectEnd(verbs.StatusBadResponse, nil)
			}
		})
	}
	s := newScript(t, usual(true))
	s.expect("invalid request 0", sized(packet(ib.PatternRead, 0, 0), 8))
}

func TestOtherServicesAreDropped(t *testing.T) {
	s := newScript(t, usual(false))
	s.expect("", packet(ib.DatagramSend, 0, 8), packet(0x24, 0, 0), packet(ib.DatagramSend, -1, 8))
	if s.expect("ACK 0", packet(ib.SendOnly, 0, 8)); s.Counters != (Counters{Stale: 3}) {
		t.Errorf("counted %+v", s.Counters)
	}
}

func TestRequestsOutOfSequence(t *testing.T) {
	bothModes(t, func(t *testing.T, config Config) {
		config.ReceivePSN = ib.NumberMask
		s := newScript(t, config)
		s.expect("sequence error 16777215", packet(ib.SendOnly, 0, 8))
		s.expect("", packet(ib.SendOnly, 1, 8), packet(ib.SendOnly, 1<<23-2, 8))
		s.expect(map[bool]string{true: "sequence error 16777215"}[config.Extended], packet(ib.SendOnly, 0, 8))
		s.expect("ACK 0", packet(ib.SendOnly, -1, 8), packet(ib.SendOnly, 0, 8))
		s.expect("ACK 0", packet(ib.SendOnly, -1, 8))
		s.expect("ACK 0", packet(ib.SendMiddle, 1-1<<23, 8))
		s.expect("sequence error 1", packet(ib.SendOnly, 2, 8))
		if s.delivered != 2 || s.sent[0].MSN != 2 || s.Counters != (Counters{Duplicates: 2, OutOfSequence: 5}) {
			t.Errorf("delivered %d, with the MSN %d, and counted %+v", s.delivered, s.sent[0].MSN, s.Counters)
		}
	})
}

func TestDuplicateFetches(t *testing.T) {
	s := newScript(t, Config{MTU: 256, PeerReads: 2})
	add := func(psn int) ib.Packet { return packet(ib.FetchAdd, psn, 0) }
	s.expect("ATOMIC Acknowledge 0, ATOMIC Acknowledge 1", add(0), add(1), add(0))
	s.expect("ATOMIC Acknowledge 2", add(2))
	s.expect("ATOMIC Acknowledge 1, ATOMIC Acknowledge 2", add(0), add(1), add(2)) // the first is forgotten
	if s.word != 3 || s.sent[0].Operand != 1 || s.sent[1].Operand != 2 {
		t.Errorf("the word is %d, and the answers are %+v", s.word, s.sent)
	}

	s.expect("READ Response First 3, READ Response Middle 4, READ Response Last 5", packet(ib.ReadRequest, 3, 600))
	s.expect("READ Response First 4, READ Response Last 5", packet(ib.ReadRequest, 4, 344))
	s.expect("", packet(ib.ReadRequest, 4, 600)) // beyond what was asked for
	s.refuse = Later
	s.expect("", packet(ib.ReadRequest, 5, 88))
}

// The response to the fetch was lost, and with it the only acknowledgement of the send.
func TestACKOfADuplicateNamesNoFetch(t *testing.T) {
	for fetch, response := range map[ib.Opcode]string{ib.ReadRequest: "READ Response Only 1", ib.FetchAdd: "ATOMIC Acknowledge 1"} {
		s := newScript(t, usual(false))
		s.expect(response, packet(ib.SendOnly, 0, 8), packet(fetch, 1, 0))
		s.expect("ACK 0", packet(ib.SendOnly, 0, 8))
		s.expect(response, packet(fetch, 1, 0))
	}
}

func TestRevokedKey(t *testing.T) {
	s := newScript(t, usual(false))
	s.expect("READ Response Only 0", packet(ib.ReadRequest, 0, 8))
	s.give(packet(ib.ReadRequest, 0, 8))
	s.refuse = refusedAccess
	s.expect("remote access error 0") // which leaves the connection up, as the peer may have had its answer
	s.refuse = nil
	s.give(packet(ib.ReadRequest, 1, 8), packet(ib.ReadRequest, 2, 8))
	s.refuse = refusedAccess
	s.expect("remote access error 1")
	s.expectEnd(verbs.StatusRemoteAccess, nil)
}

func TestNoReceive(t *testing.T) {
	bothModes(t, func(t *testing.T, config Config) {
		s := newScript(t, config)
		s.receives = 0
		s.expect("receiver not ready 0", packet(ib.SendOnly, 0, 8))
		s.expect("", packet(ib.SendOnly, 1, 8))
		s.expect("receiver not ready 0", packet(ib.SendOnly, 0, 8), packet(ib.SendOnly, 1, 8))
		if !s.Unready() {
			t.Error("it isn't unready")
		}
		s.receives = 1
		s.Ready()
		s.expect(map[bool]string{true: "sequence error 0"}[config.Extended])
		s.expect("ACK 0", packet(ib.SendOnly, 0, 8))
	})
}

func TestAcknowledgementsWaitForCompany(t *testing.T) {
	s := newScript(t, usual(true))
	quiet := packet(ib.SendOnly, 0, 8)
	quiet.AckRequest, s.Share = false, 13
	s.give(quiet)
	if s.Transmit(s.now, false); len(s.sent) > 0 || !s.Pending() {
		t.Errorf("sent %+v", s.sent)
	}
	if s.expect("ACK 0"); s.sent[0].Syndrome != ib.Credits(12) {
		t.Errorf("the grant is %d", s.sent[0].Syndrome)
	}
	quiet.PSN = 1
	s.give(quiet)
	if s.Part(); len(s.sent) != 2 || s.sent[1].PSN != 1 || s.Pending() {
		t.Errorf("parted with %+v", s.sent)
	}
}

func TestMarksAreReported(t *testing.T) {
	s := newScript(t, usual(false))
	for psn, want := range []string{"CNP 0", "", "CNP 0"} {
		p := packet(ib.SendOnly, psn, 8)
		p.AckRequest = false
		if s.Receive(s.now, &p, true); !s.Pending() {
			t.Error("nothing is pending")
		}
		s.expect(want)
		s.now += notifyEvery / 2
	}
}
