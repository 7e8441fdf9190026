package inet

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSum(t *testing.T) {
	if got := sum([]byte{0x00, 0x01, 0xf2, 0x03, 0xf4, 0xf5, 0xf6, 0xf7}); got != 0xddf2 {
		t.Errorf("RFC 1071's example gives %#x", got)
	}
	noise := make([]byte, MaxPacket)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for _, b := range [][]byte{noise, bytes.Repeat([]byte{0xff}, MaxPacket), make([]byte, MaxPacket)} {
		for n := range 600 {
			for _, part := range [][]byte{b[n%7:][:n], b[n : n+MaxPacket/(n+1)]} {
				if got, want := sum(part), plainSum(part); got != want {
					t.Fatalf("%d bytes like %#x: %#x, want %#x", len(part), b[0], got, want)
				}
			}
		}
	}
}

func BenchmarkSum(b *testing.B) {
	segment := make([]byte, 4040)
	b.SetBytes(int64(len(segment)))
	for b.Loop() {
		sum(segment)
	}
}

func TestParse(t *testing.T) {
	f := flows[1]
	extended := func(first uint8, rest ...byte) []byte {
		return append(AppendHeader(nil, f.source, f.dest, first, 1, len(rest)), rest...)
	}
	if p := parse(t, append(extended(hopByHop, UDP, 0, 0, 0, 0, 0, 0, 0, 1, 2, 3, 4), "padding"...)); p.Protocol != UDP || p.ports() != 0x01020304 || len(p.Payload()) != 4 {
		t.Errorf("behind options: %+v", p)
	}
	if p := parse(t, extended(fragment, UDP, 0, 0, 1, 0, 0, 0, 0, 1, 2, 3, 4)); !p.Fragment || p.ports() != 0 {
		t.Errorf("a fragment: %+v", p)
	}
	bad := [][]byte{extended(routing, UDP), extended(routing, UDP, 1, 0, 0, 0, 0, 0, 0), append([]byte{0x44}, flows[0].segment(0, 0, 0, ack)[1:]...)}
	for _, f := range flows {
		whole := f.segment(0, 0, 1, ack)
		for n := range whole {
			bad = append(bad, whole[:n])
		}
	}
	for _, b := range bad {
		if new(Packet).Parse(b) == nil {
			t.Errorf("%x is taken", b)
		}
	}
}

// Ports and addresses often rise in steps, which a poor hash keeps together.
func TestFlowsSpread(t *testing.T) {
	for _, first := range flows {
		for _, step := range []uint16{0, 1, 2, 4, 256} {
			for base := range uint16(50) {
				var shares [4]int
				f := first
				f.port = 32768 + 331*base
				for range 64 {
					if f.port += step; step == 0 {
						f.source = f.source.Next()
					}
					queue := parse(t, f.segment(0, 0, 0, ack)).Queue(len(shares))
					if shares[queue]++; parse(t, f.segment(5, 9, 30, ack|psh)).Queue(len(shares)) != queue {
						t.Fatal("a flow has two queues")
					}
				}
				if slices.Max(shares[:]) > 32 {
					t.Errorf("up to %+v, in steps of %d: %v", f, step, shares)
				}
			}
		}
	}
}

func TestErrors(t *testing.T) {
	for i, f := range flows {
		p := parse(t, f.segment(0, 0, 3000, ack))
		answer := parse(t, p.AppendTooBig(nil, 1400))
		icmp, covered := answer.Payload(), answer.Payload()
		if f.source.Is6() {
			covered = slices.Concat(answer.addresses(), be.AppendUint16([]byte{0, ICMPv6}, uint16(len(icmp))), icmp)
		}
		if answer.Dest != f.source || len(answer.Bytes) != []int{576, 1280}[i] || be.Uint16(icmp) != []uint16{0x0304, 0x0200}[i] ||
			be.Uint32(icmp[4:]) != 1400 || plainSum(covered) != valid || !bytes.HasPrefix(p.Bytes, icmp[icmpHeader:]) {
			t.Errorf("the error is %x", answer.Bytes)
		}
		if again := answer.AppendUnreachable(nil); again != nil {
			t.Errorf("an error gets the error %x", again)
		}
	}
}

// FuzzPacket takes an offload and a packet.
func FuzzPacket(f *testing.F) {
	for _, flow := range flows {
		c := Coalescer{Emit: func(parts [][]byte) { f.Add(slices.Concat(parts...)) }}
		for _, b := range append(flow.train(3, 20), flow.segment(3, 60, 0, ack)) {
			if p := new(Packet); p.Parse(b) == nil {
				c.Add(p)
			}
		}
	}
	f.Add(slices.Concat(make([]byte, OffloadSize), packet4(0, recordRoute+"\x01"+routerAlert, make([]byte, 104))))
	f.Fuzz(func(t *testing.T, b []byte) {
		var o Offload
		var p Packet
		if len(b) < OffloadSize || p.Parse(b[OffloadSize:]) != nil {
			return
		}
		if answer := p.AppendUnreachable(nil); answer != nil && parse(t, answer).Dest != p.Source || p.Queue(3) > 2 {
			t.Fatalf("the error is %x, and the queue %d", answer, p.Queue(3))
		}
		if answer := p.AppendTooBig(nil, 1400); answer != nil && parse(t, answer).Dest != p.Source {
			t.Fatalf("the error is %x", answer)
		}
		o.Parse(b)
		_ = o.Complete(parse(t, bytes.Clone(p.Bytes)))
		if p.MayFragment() {
			checkFragments(t, parse(t, bytes.Clone(p.Bytes)), &o)
		}
		segments := [][]byte{p.Bytes, p.Bytes}
		if new(Split).Init(&p, &o) == nil {
			segments = split(t, b)
		}
		if again := split(t, coalesce(t, segments...)...); len(again) != len(segments) || len(slices.Concat(again...)) != len(slices.Concat(segments...)) {
			t.Fatalf("%x became %x", segments, again)
		}
	})
}
