//go:build linux

package roce_test

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/pattern"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/verbs"
)

func TestBadPacketsAreDroppedAndCounted(t *testing.T) {
	changed := func(change func(*ib.Packet)) func(*scripted) {
		return func(s *scripted) {
			p := s.aWrite("spoilt")
			change(&p)
			s.write(s.encode(p))
		}
	}
	spoilt := func(spoil func([]byte) []byte, reseal bool) func(*scripted) {
		return func(s *scripted) {
			b := spoil(s.encode(s.aWrite("spoilt")))
			if reseal {
				s.sealFrom(s.socket, b)
			}
			s.write(b)
		}
	}
	for name, c := range map[string]struct {
		send    func(*scripted)
		counter string
	}{
		"empty":            {func(s *scripted) { s.write(nil) }, "dropped_malformed"},
		"huge":             {func(s *scripted) { s.write(make([]byte, 9000)) }, "dropped_malformed"},
		"without-a-header": {spoilt(func(b []byte) []byte { return b[:11] }, false), "dropped_malformed"},
		"header-cut":       {spoilt(func(b []byte) []byte { return b[:24] }, true), "dropped_malformed"},
		"version":          {spoilt(func(b []byte) []byte { b[1] |= 1; return b }, true), "dropped_malformed"},
		"other-service":    {spoilt(func(b []byte) []byte { b[0] |= 0x20; return b }, true), "dropped_malformed"},
		"truncated":        {spoilt(func(b []byte) []byte { return b[:len(b)-4] }, false), "dropped_bad_crc"},
		"corrupt":          {spoilt(func(b []byte) []byte { b[30] ^= 4; return b }, false), "dropped_bad_crc"},
		"other-queue-pair": {func(s *scripted) { changed(func(p *ib.Packet) { p.DestQP = s.own.QPN ^ 0x1000 })(s) }, "dropped_misaddressed"},
		"other-partition":  {changed(func(p *ib.Packet) { p.PKey = 0x8001 }), "dropped_misaddressed"},
		"datagram":         {changed(func(p *ib.Packet) { p.Opcode = ib.DatagramSend }), "dropped_misaddressed"},
		"other-host": {func(s *scripted) {
			stranger := listenUDP(s.t, "127.0.0.9")
			_, err := stranger.WriteToUDPAddrPort(s.sealFrom(stranger, s.encode(s.aWrite("spoilt"))), s.to)
			rig.Check(s.t, err)
		}, "dropped_misaddressed"},
		"unasked-ack": {func(s *scripted) {
			s.write(s.encode(ib.Packet{Opcode: ib.Acknowledge, PSN: s.own.PSN + 5, Syndrome: ib.AccessError}))
		}, "stale_responses"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScripted(t, roce.Options{})
			before, err := s.device.Counters()
			rig.Check(t, err)
			c.send(s)
			s.expectAck(s.request(s.aWrite("ok")), ib.NoCredits)
			// Other tests' diallers may try the standard port, and be counted too.
			rig.Eventually(t, c.counter, func() bool {
				after, err := s.device.Counters()
				return err == nil && after[c.counter] > before[c.counter]
			})
			if got := string(s.mr.Bytes()[:6]); got != "ok\x00\x00\x00\x00" {
				t.Errorf("the region holds %q", got)
			}
		})
	}
}

func TestPacketsOutOfTheWindow(t *testing.T) {
	s := newScripted(t, roce.Options{})
	first := s.aWrite("first")
	s.expectAck(s.request(first), ib.NoCredits)

	early := s.aWrite("early")
	for _, ahead := range []uint32{1, 2, 1 << 22} {
		early.PSN = s.psn + ahead
		s.write(s.encode(early))
	}
	s.expectAck(s.psn, ib.SequenceError)
	s.expectCount("out_of_sequence", 3)
	s.expectSilence() // one NAK is for the whole gap

	first.Payload = []byte("again")
	s.write(s.encode(first))
	s.expectAck(first.PSN, ib.NoCredits)
	if s.expectCount("duplicate_requests", 1); string(s.mr.Bytes()[:5]) != "first" {
		t.Errorf("the region holds %q", s.mr.Bytes()[:5])
	}
}

func TestBadRequestsGetTheirNAK(t *testing.T) {
	full := make([]byte, peerMTU)
	for name, c := range map[string]struct {
		ib.Packet
		want ib.Syndrome
	}{
		"reserved-opcode":     {ib.Packet{Opcode: 0x15}, ib.InvalidRequest},
		"patterned-unasked":   {ib.Packet{Opcode: ib.PatternWrite, Length: 8, Payload: full[:8]}, ib.InvalidRequest},
		"middle-alone":        {ib.Packet{Opcode: ib.WriteMiddle, Payload: full}, ib.InvalidRequest},
		"first-short":         {ib.Packet{Opcode: ib.WriteFirst, Length: 1000, Payload: full[:100]}, ib.InvalidRequest},
		"past-the-MTU":        {ib.Packet{Opcode: ib.WriteOnly, Length: 2 * peerMTU, Payload: make([]byte, 2*peerMTU)}, ib.InvalidRequest},
		"longer-than-it-says": {ib.Packet{Opcode: ib.WriteOnly, Length: 4, Payload: full[:8]}, ib.InvalidRequest},
		"misaligned":          {ib.Packet{Opcode: ib.FetchAdd, Addr: 4, Operand: 1}, ib.InvalidRequest},
		"write-past-the-end":  {ib.Packet{Opcode: ib.WriteFirst, Length: regionSize + 1, Payload: slices.Repeat([]byte{1}, peerMTU)}, ib.AccessError},
		"read-past-the-end":   {ib.Packet{Opcode: ib.ReadRequest, Length: 1 << 30}, ib.AccessError},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScripted(t, roce.Options{})
			c.Key = s.mr.Remote(0).Key
			s.expectAck(s.request(c.Packet), c.want)
			rig.Eventually(t, "the failure", func() bool { return s.qp.Err() != nil })
			if !rig.HoldsOnly(s.mr.Bytes(), 0) {
				t.Error("the region has changed")
			}
		})
	}
}

func TestRepeatedAtomicIsNotCarriedOutAgain(t *testing.T) {
	s := newScripted(t, roce.Options{})
	add := ib.Packet{Opcode: ib.FetchAdd, PSN: s.psn, Key: s.mr.Remote(0).Key, Operand: 5}
	s.expect(ib.AtomicAcknowledge, s.request(add))
	s.expect(ib.AtomicAcknowledge, s.request(add))
	s.write(s.encode(add))
	if old := s.expect(ib.AtomicAcknowledge, add.PSN).Operand; old != 0 || pattern.Numbers[uint64](s.mr.Bytes())[0] != 10 {
		t.Errorf("the answer is %d, and the region holds %x", old, s.mr.Bytes()[:8])
	}
}

func TestMarkedPacketIsAnsweredWithANotification(t *testing.T) {
	s := newScripted(t, roce.Options{})
	s.markCongestion()
	psn := s.request(s.aWrite("marked"))
	s.expect(ib.Congestion, 0)
	s.expectAck(psn, ib.NoCredits)
}

func TestNotificationShrinksTheWindow(t *testing.T) {
	burst := func(notified bool) (packets int) {
		s := newScripted(t, roce.Options{})
		if notified {
			s.write(s.encode(ib.Packet{Opcode: ib.Congestion}))
			s.expectCount("congestion_notifications", 1)
		}
		s.post(slices.Repeat([]verbs.SendRequest{{Op: verbs.OpSend}}, 100)...) // which sends what it may before it returns
		for {
			if _, err := s.next(50 * time.Millisecond); err != nil {
				return packets
			}
			packets++
		}
	}
	if calm, notified := burst(false), burst(true); notified == 0 || notified >= calm {
		t.Errorf("%d packets go out at first, and %d after a notification", calm, notified)
	}
}

func TestForeignPeerGetsARequestForEachRun(t *testing.T) {
	s := newScripted(t, roce.Options{})
	runs, at := pattern.MustCompile(pattern.Strided{Count: 2, Block: 3, Stride: 10}), verbs.Remote{Addr: 100, Key: 7}
	s.post(verbs.SendRequest{Op: verbs.OpWrite, Inline: []byte("abcdef"), Remote: at, RemotePattern: runs},
		verbs.SendRequest{Op: verbs.OpRead, Local: []verbs.Piece{s.mr.Slice(0, 6)}, Remote: at, RemotePattern: runs})
	for i, opcode := range []ib.Opcode{ib.WriteOnly, ib.WriteOnly, ib.ReadRequest, ib.ReadRequest} {
		p := s.expect(opcode, s.own.PSN+uint32(i))
		if want := []string{"abc", "def", "", ""}[i]; p.Addr != uint64(100+i%2*10) || p.Length != 3 || string(p.Payload) != want {
			t.Errorf("request %d is %+v", i, p)
		}
	}
	for i, payload := range []string{"uvw", "xyz"} {
		s.write(s.encode(ib.Packet{Opcode: ib.ReadResponseOnly, PSN: s.own.PSN + 2 + uint32(i), Payload: []byte(payload)}))
	}
	s.completion(verbs.StatusSuccess)
	if s.completion(verbs.StatusSuccess); string(s.mr.Bytes()[:6]) != "uvwxyz" {
		t.Errorf("the read gave %q", s.mr.Bytes()[:6])
	}
}

// Nobody polls here, so the alarm has to do it.
func TestRetriesRunOut(t *testing.T) {
	s := newScripted(t, roce.Options{AckTimeout: 2 * time.Millisecond, FixedTimeout: true, Retries: 3})
	s.post(verbs.SendRequest{Op: verbs.OpSend})
	for range 4 {
		s.expect(ib.SendOnly, s.own.PSN)
	}
	s.completion(verbs.StatusRetryExceeded)
	s.expectSilence()
	s.expectCount("retransmitted", 3)
}

func TestReceiverRetriesRunOut(t *testing.T) {
	s := newScripted(t, roce.Options{ReceiverRetries: 2})
	s.post(verbs.SendRequest{Op: verbs.OpSend})
	for range 3 {
		s.expect(ib.SendOnly, s.own.PSN)
		s.write(s.encode(ib.Packet{Opcode: ib.Acknowledge, PSN: s.own.PSN, Syndrome: ib.NotReady + 1}))
	}
	s.completion(verbs.StatusReceiverNotReady)
}

// Linux answers so when the response is too large for its link.
func TestReadThatIsAlwaysPutOffTimesOut(t *testing.T) {
	s := newScripted(t, roce.Options{})
	rig.Check(t, s.qp.Modify(verbs.QPAttrs{Timeout: 200 * time.Millisecond}, verbs.AttrTimeout))
	s.post(verbs.SendRequest{Op: verbs.OpRead, Local: []verbs.Piece{s.mr.Slice(0, 8)}})
	for s.qp.Err() == nil && s.ctx.Err() == nil {
		if p, err := s.next(10 * time.Millisecond); err == nil {
			s.write(s.encode(ib.Packet{Opcode: ib.Acknowledge, PSN: p.PSN, Syndrome: ib.NotReady + 12}))
		}
	}
	if s.completion(verbs.StatusRetryExceeded); !strings.Contains(s.qp.Err().Error(), "MTU") {
		t.Errorf("the error doesn't name the MTU: %v", s.qp.Err())
	}
}

func TestClosedPortEndsTheConnection(t *testing.T) {
	s := newScripted(t, roce.Options{})
	rig.Check(t, s.socket.Close())
	s.post(verbs.SendRequest{Op: verbs.OpSend})
	s.completion(verbs.StatusFlushed)
	rig.Is(t, s.qp.Err(), verbs.ErrDisconnected)
}

func TestBadOptions(t *testing.T) {
	refused := func(t *testing.T, options roce.Options, name string) {
		if _, err := roce.Open(options); !errors.Is(err, verbs.ErrInvalid) || !strings.Contains(err.Error(), name) {
			t.Errorf("the error is %v", err)
		}
	}
	for name, options := range map[string]roce.Options{
		"Addr": {Addr: netip.MustParseAddr("224.0.0.1")}, "UDPPort": {UDPPort: 50000}, "MTU": {MTU: 1500}, "SocketBuffer": {SocketBuffer: 1},
		"AckTimeout": {AckTimeout: -1}, "Retries": {Retries: -1},
	} {
		t.Run(name, func(t *testing.T) { refused(t, options, name) })
	}
	for name, value := range map[string]string{
		"DARTER_ROCE_ADDR": "127.0.0.1:4791", "DARTER_ROCE_PORT": "x", "DARTER_ROCE_MTU": "9000", "DARTER_ROCE_BUFFER": "4M",
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, value)
			refused(t, roce.Options{}, name)
		})
	}
}
