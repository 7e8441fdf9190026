//go:build linux

package emulated_test

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/ib"
	wire "github.com/darter-rdma/darter/internal/wire/mux"
	"github.com/darter-rdma/darter/provider/emulated"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/verbs"
)

const (
	// These stand in a script for numbers that the device chooses.
	someConnection, someInvitation wire.ID = 0xc1c2c3c4c5c6c7c8, 0xd1d2d3d4d5d6d7d8
	someKey                                = 0xa1a2a3a4

	// strangerID has the first PSN 0.
	strangerID = wire.ByAddress | 1<<24
)

var strangerTerms = wire.Terms{MTU: ib.MinMTU, MaxReads: 4, MaxPeerReads: 4}.Append(nil)

// step returns one of a script: a datagram, after its length in a byte.
func step(kind wire.Kind, to wire.ID, payload []byte) []byte {
	b := make([]byte, 1+wire.HeaderSize)
	b[0] = byte(wire.HeaderSize + len(payload))
	wire.Header{Kind: kind, To: to, From: strangerID}.Put(b[1:])
	return append(b, payload...)
}

func packetSteps(packets ...ib.Packet) (script []byte) {
	for i, p := range packets {
		b := make([]byte, p.Opcode.Size(len(p.Payload)))
		p.PSN, p.Key = uint32(i), someKey
		copy(p.Put(b, len(p.Payload)), p.Payload)
		script = append(script, step(wire.Packet, someConnection, b)...)
	}
	return script
}

// FuzzDatagrams plays a stranger who has a busy connection, and an invitation to another. The connection may
// end, but its neighbour must work, every request must complete once, and no byte outside the buffers may change.
// A script names no address: answers go where its datagrams came from.
func FuzzDatagrams(f *testing.F) {
	full, word := rig.Pattern(1, wire.Payload(ib.MinMTU)), rig.Pattern(2, 8)
	f.Add(packetSteps(
		ib.Packet{Opcode: ib.WriteOnly, Length: 8, Payload: word}, ib.Packet{Opcode: ib.ReadRequest, Length: 8},
		ib.Packet{Opcode: ib.FetchAdd, Operand: 1}, ib.Packet{Opcode: ib.SendFirst, Payload: full}, ib.Packet{Opcode: ib.SendLast, Payload: word}))
	f.Add(slices.Concat(
		packetSteps(ib.Packet{Opcode: ib.ReadResponseOnly, Payload: word}, ib.Packet{Opcode: ib.Acknowledge, Syndrome: ib.NoCredits}),
		step(wire.Request, someConnection, strangerTerms), step(wire.Ping, someConnection, nil),
		step(wire.Leave, someConnection, make([]byte, wire.PartingSize))))
	f.Add(slices.Concat(step(wire.Ping, someInvitation, nil), step(wire.Request, someInvitation, strangerTerms)))
	f.Add(slices.Concat(
		step(wire.Ping, wire.ByAddress, nil), step(wire.Gone, wire.ByAddress, nil), step(wire.Ping, wire.OutOfBand(2, 3), nil), []byte{1, 0}))

	f.Fuzz(func(t *testing.T, script []byte) {
		const slot, maxSteps = 256, 32
		h := rig.NewHost(t, opener(overRoCE(roce.Options{}), emulated.Options{QueuePairs: 1, Depth: 2 * maxSteps}))
		ln, arena := h.ListenLocally(), make([]byte, 7*slot) // whose odd slots are buffers
		exposed, err := h.PD.Register(arena[slot:2*slot], verbs.MROptions{Access: rig.AllAccess, ZeroBased: true})
		rig.Check(t, err)
		rig.CloseAtEnd(t, exposed)
		local, err := h.PD.Register(arena, verbs.MROptions{Access: verbs.LocalWrite})
		rig.Check(t, err)
		rig.CloseAtEnd(t, local)
		neighbour, s, e := newConnection(t, h, h).join(ln), newStranger(t, ln), h.NewEnd()

		own := s.invitation.ID
		s.tell(wire.Header{Kind: wire.Request, To: own, From: strangerID}, strangerTerms)
		request, accepted := next(t, ln), make(chan error, 1)
		go func() { accepted <- request.Accept(t.Context(), e.QP, verbs.ConnOptions{}) }()
		s.hear()
		s.tell(wire.Header{Kind: wire.Pong, To: own, From: strangerID}, nil)
		rig.Check(t, <-accepted)
		e.Receive(0, local.Slice(3*slot, slot))
		e.Post(verbs.SendRequest{ID: 1, Op: verbs.OpRead, Local: []verbs.Piece{local.Slice(5*slot, 8)}}, verbs.SendRequest{ID: 2, Op: verbs.OpSend})
		s.inquire(ln)

		text := func(id wire.ID) string { return string(binary.BigEndian.AppendUint64(nil, uint64(id))) }
		script = []byte(strings.NewReplacer(text(someConnection), text(own), text(someInvitation), text(s.invitation.ID),
			text(someKey)[4:], text(wire.ID(exposed.Remote(0).Key))[4:]).Replace(string(script)))
		for i := 0; i < maxSteps && len(script) > 0; i++ {
			datagram := script[1:][:min(int(script[0]), len(script)-1)]
			script = script[1+len(datagram):]
			if packet := datagram[min(wire.HeaderSize, len(datagram)):]; len(packet) >= ib.BaseSize && ib.Opcode(packet[0]).Responds() {
				binary.BigEndian.PutUint32(packet[8:], binary.BigEndian.Uint32(packet[8:])+own.PSN())
			}
			s.send(datagram)
		}

		neighbour.use()
		s.tell(wire.Header{Kind: wire.Gone, To: own, From: strangerID}, nil)
		var completed []uint64
		for range 3 {
			completed = append(completed, e.Next().ID)
		}
		if err := e.Failure(); !errors.Is(err, verbs.ErrDisconnected) && !errors.As(err, new(*verbs.QPError)) {
			t.Errorf("the connection has ended with %v", err)
		}
		rig.Check(t, e.QP.Close())
		more, err := e.CQ.Poll(make([]verbs.Completion, 1))
		if slices.Sort(completed); err != nil || more > 0 || !slices.Equal(completed, []uint64{0, 1, 2}) {
			t.Errorf("the requests %v and %d more have completed, with the error %v", completed, more, err)
		}
		for i := 0; i < len(arena); i += 2 * slot {
			if !rig.HoldsOnly(arena[i:][:slot], 0) {
				t.Errorf("the bytes at %d, which are no buffer, have changed", i)
			}
		}
	})
}
