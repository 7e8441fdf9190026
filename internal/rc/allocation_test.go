package rc

import (
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

// A bare host moves no bytes, so that all that it costs is the connection's.
type bare struct {
	Conn[int]
	t           testing.TB
	out         []ib.Packet
	sent, every int // it loses one packet of every so many
}

func (b *bare) Room() bool { return true }

func (b *bare) Send(p *ib.Packet) { b.SendRequest(p, nil, 0, 0) }

func (b *bare) SendRequest(p *ib.Packet, _ *Message[int], _, n int) {
	if b.sent++; b.sent != b.every {
		b.out = append(b.out, *p)
		b.out[len(b.out)-1].Payload = noise[:n]
	} else {
		b.sent = 0
	}
}

func (b *bare) SendResponse(p *ib.Packet, _ *Read, _, n int) *Refusal {
	b.SendRequest(p, nil, 0, n)
	return nil
}

func (b *bare) Deliver(*ib.Packet, *Incoming) *Refusal           { return nil }
func (b *bare) Admit(*Read) *Refusal                             { return nil }
func (b *bare) Apply(*ib.Packet) (uint64, *Refusal)              { return 0, nil }
func (b *bare) Store(*Message[int], int, *ib.Packet)             {}
func (b *bare) Done(*Message[int])                               {}
func (b *bare) Fail(_ *Message[int], _ verbs.Status, why string) { b.t.Fatal(why) }

// exchanger returns a function that carries out some messages.
func exchanger(t testing.TB, config Config, loseEvery int, messages ...Message[int]) func() {
	ends, now := [2]*bare{{t: t, every: loseEvery}, {t: t, every: loseEvery}}, time.Second
	for _, b := range ends {
		b.Init(config, b)
	}
	return func() {
		for i := range messages {
			ends[0].Push(&messages[i])
		}
		for ends[0].Outstanding() > 0 {
			now += 50 * µs
			for i, b := range ends {
				b.Transmit(now, true)
				for j := range b.out {
					ends[1-i].Receive(now, &b.out[j], false)
				}
				b.out = b.out[:0]
			}
		}
	}
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	bothModes(t, func(t *testing.T, config Config) {
		messages := []Message[int]{
			{Opcode: ib.SendOnly, Length: 8}, {Opcode: ib.WriteOnly, Length: 9000}, {Opcode: ib.ReadRequest, Length: 3000}, {Opcode: ib.FetchAdd},
		}
		if config.Extended {
			messages = append(messages, Message[int]{Opcode: ib.PatternRead, Length: 3000, Described: 100})
		}
		exchange := exchanger(t, config, 23, messages...)
		if n := testing.AllocsPerRun(20, func() {
			for range 50 {
				exchange()
			}
		}); n > 0 {
			t.Errorf("%v allocations", n)
		}
	})
}

// BenchmarkExchange is the work of both ends for 64 packets.
func BenchmarkExchange(b *testing.B) {
	sends := make([]Message[int], 64)
	for i := range sends {
		sends[i] = Message[int]{Opcode: ib.SendOnly, Length: 8}
	}
	for name, messages := range map[string][]Message[int]{
		"sends": sends, "write": {{Opcode: ib.WriteOnly, Length: 64 << 10}}, "read": {{Opcode: ib.ReadRequest, Length: 64 << 10}},
	} {
		b.Run(name, func(b *testing.B) {
			for exchange := exchanger(b, usual(true), 0, messages...); b.Loop(); {
				exchange()
			}
		})
	}
}
