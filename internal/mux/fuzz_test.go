package mux_test

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/mux"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/internal/wire/message"
	wire "github.com/darter-rdma/darter/internal/wire/mux"
	"github.com/darter-rdma/darter/pattern"
	"github.com/darter-rdma/darter/verbs"
)

// standInKey is replaced by the real one, which is random.
var standInKey = []byte("KEY!")

// step returns one of a fuzzer's input: the kind, the milliseconds that follow, the length in two bytes, and the payload.
func step(kind wire.Kind, pause byte, payload []byte) []byte {
	return append(binary.BigEndian.AppendUint16([]byte{byte(kind), pause}, uint16(len(payload))), payload...)
}

func packetStep(p ib.Packet, payload []byte) []byte {
	b := make([]byte, p.Opcode.Size(len(payload)))
	p.Key = binary.BigEndian.Uint32(standInKey)
	copy(p.Put(b, len(payload)), payload)
	return step(wire.Packet, 20*byte(p.PSN%2), b)
}

// FuzzReceive plays the peer of a busy line. That may end, but its neighbour must work, no byte outside
// the buffers may change, and nothing may be left.
func FuzzReceive(f *testing.F) {
	greeting := make([]byte, message.HeaderSize+3)
	message.Header{Kind: message.Data, Length: 3}.Put(greeting)
	f.Add(slices.Concat(
		packetStep(ib.Packet{Opcode: ib.SendOnly}, greeting),
		packetStep(ib.Packet{Opcode: ib.WriteOnly, PSN: 1, Length: 3}, []byte{1, 2, 3}),
		packetStep(ib.Packet{Opcode: ib.FetchAdd, PSN: 2, Operand: 1}, nil),
		packetStep(ib.Packet{Opcode: ib.ReadRequest, PSN: 3, Length: 64}, nil),
		packetStep(ib.Packet{Opcode: ib.FetchAdd, PSN: 2, Operand: 1}, nil),
		step(wire.Ping, 0, nil)))
	f.Add(slices.Concat(
		packetStep(ib.Packet{Opcode: ib.Acknowledge, Syndrome: ib.NoCredits}, nil),
		packetStep(ib.Packet{Opcode: ib.AtomicAcknowledge, PSN: 1}, nil),
		packetStep(ib.Packet{Opcode: ib.ReadResponseOnly, PSN: 2}, make([]byte, 8)),
		step(wire.Leave, 0, []byte{0, 0, 0, 3})))
	f.Add(slices.Concat(
		packetStep(ib.Packet{Opcode: ib.Acknowledge, Syndrome: ib.NotReady}, nil),
		packetStep(ib.Packet{Opcode: ib.PatternWrite, Length: 9}, make([]byte, 9)),
		step(wire.Gone, 0, []byte{byte(ib.AccessError), 0, 0, 1})))
	for _, runs := range []pattern.Description{
		pattern.Strided{Count: 3, Block: 3, Stride: 20},
		pattern.List{{Offset: 40, Len: 2}, {Offset: 1, Len: 7}},
	} {
		part, n := (*layout.Layout)(pattern.MustCompile(runs)).AppendPart(nil, 0, 9, layout.MaxPart)
		write := slices.Concat(part, rig.Pattern(1, n))
		f.Add(slices.Concat(
			packetStep(ib.Packet{Opcode: ib.PatternWrite, Length: uint32(len(write))}, write),
			packetStep(ib.Packet{Opcode: ib.PatternRead, PSN: 1, Length: uint32(n)}, part),
			packetStep(ib.Packet{Opcode: ib.PatternRead, PSN: 1, Length: uint32(n)}, part)))
	}
	endless, n := (*layout.Layout)(pattern.MustCompile(pattern.Strided{Count: 1 << 24, Block: 64})).AppendPart(nil, 0, 1<<30, layout.MaxPart)
	f.Add(slices.Concat(packetStep(ib.Packet{Opcode: ib.PatternRead, Length: uint32(n)}, endless), step(wire.Ping, 1, nil)))
	full := wire.Payload(mtu)
	long := make([]byte, 2*full+3)
	message.Header{Kind: message.Data, Length: uint32(len(long) - message.HeaderSize)}.Put(long)
	f.Add(slices.Concat(
		packetStep(ib.Packet{Opcode: ib.SendFirst}, long[:full]),
		packetStep(ib.Packet{Opcode: ib.SendMiddle, PSN: 1}, long[full:2*full]),
		packetStep(ib.Packet{Opcode: ib.SendLast, PSN: 2}, long[2*full:])))

	f.Fuzz(func(t *testing.T, input []byte) {
		const own, peer = 1 << 24, 2 << 24
		arena := make([]byte, 256)
		l := newLoop(arena[64:128:128])
		line, neighbour := l.add(own, peer), l.add(3, 4)
		l.add(4, 3)
		line.Send(message.Data, 0, greeting, true)
		for _, op := range []verbs.Op{verbs.OpFetchAdd, verbs.OpRead, verbs.OpWrite} {
			line.Post(&channel.Request{Op: op, Local: layout.Area{Bytes: arena[128:136]}})
		}
		line.Flush()

		for input = bytes.ReplaceAll(input, standInKey, binary.BigEndian.AppendUint32(nil, l.memory.Key)); len(input) >= 4; {
			kind, pause := wire.Kind(input[0])%(wire.Gone+1), time.Duration(input[1])*ms
			n := min(int(binary.BigEndian.Uint16(input[2:])), len(input)-4)
			l.Receive(l.now, wire.Header{Kind: kind, To: own, From: peer}, input[4:][:n])
			if input = input[4+n:]; pause > 0 {
				l.Transmit(l.now)
				l.now += pause
				l.Transmit(l.now)
				l.circulate()
			}
		}
		if succeeded, _, _ := line.Status(); succeeded > 3 {
			t.Errorf("%d of 3 requests have succeeded", succeeded)
		}
		if slices.Max(slices.Concat(arena[:64], arena[136:])) != 0 {
			t.Errorf("memory outside the buffers has changed: %x", arena)
		}
		line.End(nil)
		l.inlet = channel.Discard()
		neighbour.Post(&channel.Request{Op: verbs.OpRead, Local: layout.Area{Bytes: arena[:64]}, Remote: l.memory})
		neighbour.Flush()
		l.circulate()
		if succeeded, _, err := neighbour.Status(); succeeded != 1 || !bytes.Equal(arena[:64], arena[64:128]) {
			t.Errorf("the neighbour's read has gone wrong: %v", err)
		}
		l.Abandon(verbs.ErrClosed)
		if l.Transmit(l.now); l.Holdings() != (mux.Holdings{}) || l.paths != 0 {
			t.Errorf("%+v and %d paths are left", l.Holdings(), l.paths)
		}
	})
}
