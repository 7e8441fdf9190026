package rc

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/sim"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

// A script is a host whose peer and clock are the test.
type script struct {
	host
	now  time.Duration
	sent []ib.Packet
}

func newScript(t testing.TB, config Config) *script {
	s := &script{now: sim.Start}
	s.init(t, config)
	s.room = 1 << 30
	s.path = func(p sim.Packet) { s.sent = append(s.sent, decode(t, p.Bytes)) }
	return s
}

// packet returns one with n bytes of payload, or a request for so many.
func packet(o ib.Opcode, psn, n int) ib.Packet {
	p := ib.Packet{Opcode: o, PSN: uint32(psn), Key: goodKey, Length: uint32(n), Operand: 1, Syndrome: ib.NoCredits, AckRequest: true}
	if o != ib.ReadRequest {
		p.Payload = noise[:n]
	}
	return p
}

func ack(psn int, s ib.Syndrome) ib.Packet {
	return ib.Packet{Opcode: ib.Acknowledge, PSN: uint32(psn), Syndrome: s}
}

func (s *script) give(packets ...ib.Packet) {
	for _, p := range packets {
		p = decode(s.t, encode(&p, p.Payload))
		s.Receive(s.now, &p, false)
	}
}

func (s *script) post(messages ...Message[*job]) {
	for _, m := range messages {
		s.add(m)
	}
	s.flush()
}

// flush returns what the connection sends in a lull.
func (s *script) flush() []ib.Packet {
	s.sent = nil
	s.feed()
	s.Transmit(s.now, true)
	return s.sent
}

// expect gives the connection some packets, and checks what it then sends.
func (s *script) expect(want string, packets ...ib.Packet) {
	s.t.Helper()
	s.give(packets...)
	var got []string
	for _, p := range s.flush() {
		name := strings.TrimPrefix(p.Opcode.String(), "RDMA ")
		if p.Opcode == ib.Acknowledge {
			name = p.Syndrome.String()
		}
		got = append(got, fmt.Sprint(name, " ", p.PSN))
	}
	if got := strings.Join(got, ", "); got != want {
		s.t.Fatalf("sent %q, want %q", got, want)
	}
}

// expire skips to the deadline, and checks what is then sent.
func (s *script) expire(want string) {
	s.t.Helper()
	if s.now = s.Deadline(); s.now == 0 {
		s.t.Fatal("there is no deadline")
	}
	s.expect(want)
}

func (s *script) expectEnd(status verbs.Status, culprit *job) {
	s.t.Helper()
	if s.reason == "" || s.status != status || s.culprit != culprit || s.Pending() || s.Deadline() != 0 {
		s.t.Fatalf("the end is %v, %q, for %+v; want %v", s.status, s.reason, s.culprit, status)
	}
	s.expect("", packet(ib.SendOnly, int(s.Expected()), 0))
}
