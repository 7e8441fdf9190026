package rc

import (
	"errors"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/sim"
	"github.com/darter-rdma/darter/internal/wire/ib"
)

// A tape is a fuzzer's input, followed by zeros.
type tape []byte

func (t *tape) next() (b int) {
	if len(*t) > 0 {
		b, *t = int((*t)[0]), (*t)[1:]
	}
	return b
}

func (t *tape) length() int { return max(t.next()%6*ib.MinMTU+[]int{0, 0, 8, -1}[t.next()%4], 0) }

// packet returns one that is close to what the connection expects, as raw bytes seldom are.
func (t *tape) packet(s *script) []byte {
	o := []ib.Opcode{ib.Opcode(t.next() % 25), ib.Acknowledge, ib.PatternRead, ib.PatternWrite, ib.Congestion}[t.next()%16%11%5]
	near := s.expected
	if o.Responds() {
		near = s.acked
	}
	p := packet(o, int(near.psn())+[]int{0, 0, 0, 1, -1, 2, -3, 7}[t.next()%8], 0)
	p.Syndrome, p.AckRequest, p.Length = ib.Syndrome(t.next()&^0x1c), t.next()%2 == 0, uint32(t.length())
	n := []int{0, 4, ib.MinMTU, int(p.Length)}[t.next()%4]
	if o == ib.PatternRead {
		return encode(&p, []byte{0, 0, 8, 0})
	}
	if b := encode(&p, noise[:n]); p.Parse(b) == nil {
		return b
	}
	return encode(&p, nil)
}

// play does what the tape says. The host checks what it can without a peer.
func play(t *testing.T, in tape) {
	mode := in.next()
	s := newScript(t, Config{
		MTU: ib.MinMTU, SendPSN: ib.NumberMask - 3, ReceivePSN: ib.NumberMask - 3, PeerReads: mode & 3,
		Extended: mode&4 != 0, Fixed: mode&8 != 0, Retries: mode >> 4 & 3, ReceiverRetries: mode >> 6, Timeout: ms,
	})
	for len(in) > 0 && s.reason == "" {
		var raw []byte
		switch in.next() % 12 {
		case 0:
			raw = make([]byte, in.next())
			in = in[copy(raw, in):]
		case 1, 2:
			s.add(message([]ib.Opcode{ib.SendOnly, ib.WriteOnlyImmediate, ib.ReadRequest, ib.FetchAdd}[in.next()%4], in.length()))
		case 3, 4:
			s.room = in.next() % 8
			s.feed()
			if due := s.Pending() || s.Deadline() != 0 && s.Deadline() <= s.now; len(s.flush()) > 0 && !due {
				t.Fatalf("sent %+v with nothing pending", s.sent)
			}
		case 5:
			s.now = max(s.now+time.Duration(in.next())*µs, s.Deadline())
		case 6:
			s.refuse = []*Refusal{nil, nil, nil, Later, refusedAccess}[in.next()%5]
			s.Share = in.next()
			if s.receives = in.next() % 3; s.receives > 0 {
				s.Ready()
			}
		case 7:
			s.Acknowledge(s.acked.psn() + uint32(in.next()%4))
		default:
			raw = in.packet(s)
		}
		var p ib.Packet
		if err := p.Parse(raw); err == nil || errors.Is(err, ib.ErrOpcode) {
			s.Receive(s.now, &p, len(in)%5 == 0)
		}
		if r := &s.requester; r.acked > r.next || r.next > r.sent || r.sent > r.tail ||
			s.answers.len() > 2*s.config.PeerReads || s.originals.len() > s.config.PeerReads ||
			s.reason == "" && r.acked < r.sent && s.Deadline() == 0 && !s.Pending() {
			t.Fatalf("the state is %+v", s.Conn)
		}
	}
	s.room = 1 << 30
	if s.flush(); s.Pending() {
		t.Fatalf("something is pending for ever: %+v", s.Conn)
	}
}

func randomTape(w *sim.World) tape {
	in := make(tape, 400)
	for i := range in {
		in[i] = byte(w.Uint32())
	}
	return in
}

func FuzzConn(f *testing.F) {
	for seed := range uint64(50) {
		f.Add([]byte(randomTape(sim.New(seed))))
	}
	f.Fuzz(func(t *testing.T, in []byte) { play(t, in) })
}

func TestRandomPeers(t *testing.T) { sim.Seeds(t, 3000, func(w *sim.World) { play(t, randomTape(w)) }) }
