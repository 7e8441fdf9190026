//go:build linux

package roce_test

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/sys"
	wire "github.com/darter-rdma/darter/internal/wire/cm"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/pattern"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/verbs"
)

// A script is a series of steps: a way, a length in two bytes, and a packet without its CRC. PSNs count
// from the first that is due. No address comes from a script.
type way byte

const (
	sealed way = iota // with a right CRC
	raw               // as it is
	// These are ICMP errors that quote the packet.
	portClosed
	tooLarge
	hostUnreachable
	ways
)

// These stand in a script for numbers that the device chooses.
const (
	someConnection, someDatagramQP = 0xc1c2c3, 0xd1d2d3
	someKey, someQKey, someID      = 0xa1a2a3a4, 0xb1b2b3b4, 0xe1e2e3e4
	someService                    = 0xf1f2f3f4f5f6f7f8
)

func (w way) step(b []byte) []byte {
	return append(binary.BigEndian.AppendUint16([]byte{byte(w)}, uint16(len(b))), b...)
}

func packetFor(qp uint32, p ib.Packet, payload []byte) []byte {
	b := make([]byte, p.Opcode.Size(len(payload)))
	p.DestQP, p.PKey, p.Key = qp, ib.DefaultPKey, someKey
	copy(p.Put(b, len(payload)), payload)
	return b
}

func managerPacket(m wire.Message) []byte {
	mad := make([]byte, wire.Size)
	m.Put(mad)
	return packetFor(wire.QP, ib.Packet{Opcode: ib.DatagramSend, SourceQP: wire.QP, QKey: wire.QKey}, mad)
}

func requestFor(service wire.ServiceID, mark wire.Mark) wire.Message {
	m := wire.Message{
		Kind: wire.REQ, Service: service, GUID: uint64(mark), QP: peerQPN, PSN: callerPSN, Path: wire.Path{MTU: wire.MTUFor(peerMTU)},
		ResponderResources: 4, InitiatorDepth: 4, Private: make([]byte, wire.IPHeaderSize),
	}
	(&wire.IPHeader{Source: netip.AddrPortFrom(loopback, 1), Dest: loopback}).Put(m.Private)
	return m
}

// An outcome is what a script has done to a victim.
type outcome struct {
	successes, bounces int
	ended              bool // the connection
}

type seed struct {
	name     string
	extended bool
	script   []byte
	outcome
}

// seeds returns valid traffic. A series of requests ends in a send, which arrives only if all were carried out.
func seeds() []seed {
	series := func(packets ...ib.Packet) (script []byte) {
		for i, p := range packets {
			p.PSN = uint32(i)
			script = append(script, sealed.step(packetFor(someConnection, p, p.Payload))...)
		}
		return script
	}
	patterned := func(runs pattern.Description) []byte {
		part, n := (*layout.Layout)(pattern.MustCompile(runs)).AppendPart(nil, 0, 64, layout.MaxPart)
		write := slices.Concat(part, rig.Pattern(1, n))
		return series(ib.Packet{Opcode: ib.PatternWrite, Length: uint32(len(write)), Payload: write},
			ib.Packet{Opcode: ib.PatternRead, Length: uint32(n), Payload: part}, ib.Packet{Opcode: ib.SendOnly})
	}
	full, word := rig.Pattern(2, peerMTU), rig.Pattern(3, 8)
	datagram := ib.Packet{Opcode: ib.DatagramSendImmediate, SourceQP: someDatagramQP, QKey: someQKey}
	own := packetFor(peerQPN, ib.Packet{Opcode: ib.SendOnly}, word)
	return []seed{
		{"short", false, series(
			ib.Packet{Opcode: ib.WriteOnlyImmediate, Length: 8, Payload: word}, ib.Packet{Opcode: ib.ReadRequest, Length: 8},
			ib.Packet{Opcode: ib.FetchAdd, Operand: 1}, ib.Packet{Opcode: ib.CompareSwap, Addr: 8, Operand: 1},
			ib.Packet{Opcode: ib.SendOnlyImmediate, Payload: word},
		), outcome{successes: 2}},
		{"long", false, series(
			ib.Packet{Opcode: ib.WriteFirst, Length: 2*peerMTU + 8, Payload: full}, ib.Packet{Opcode: ib.WriteMiddle, Payload: full},
			ib.Packet{Opcode: ib.WriteLast, Payload: word}, ib.Packet{Opcode: ib.SendFirst, Payload: full},
			ib.Packet{Opcode: ib.SendMiddle, Payload: full}, ib.Packet{Opcode: ib.SendLast, Payload: word},
		), outcome{successes: 1}},
		{"responses", false, series(
			ib.Packet{Opcode: ib.AtomicAcknowledge, Syndrome: ib.NoCredits}, ib.Packet{Opcode: ib.ReadResponseFirst, Payload: full},
			ib.Packet{Opcode: ib.ReadResponseMiddle, Payload: full}, ib.Packet{Opcode: ib.ReadResponseLast, Payload: word},
			ib.Packet{Opcode: ib.Acknowledge, Syndrome: ib.NoCredits},
		), outcome{successes: 3}},
		{"strided", true, patterned(pattern.Strided{Count: 3, Block: 3, Stride: 20}), outcome{successes: 1}},
		{"listed", true, patterned(pattern.List{{Offset: 40, Len: 2}, {Offset: 1, Len: 7}}), outcome{successes: 1}},
		{"datagrams", false, slices.Concat(
			raw.step(packetFor(someDatagramQP, datagram, word)), sealed.step(packetFor(someDatagramQP, datagram, word)),
			portClosed.step(packetFor(peerQPN, datagram, word)),
		), outcome{successes: 1, bounces: 1}},
		{"management", true, slices.Concat(
			sealed.step(managerPacket(requestFor(someService, 0))),
			sealed.step(managerPacket(wire.Message{
				Kind: wire.DREQ, LocalID: callerID, RemoteID: someID, QP: someConnection,
				Private: wire.Parting{Expected: callerPSN, Known: true}.Append(nil, callerMark),
			})),
			portClosed.step(managerPacket(wire.Message{Kind: wire.DREP})),
		), outcome{ended: true}},
		{"errors", false, slices.Concat(hostUnreachable.step(own), tooLarge.step(own)), outcome{ended: true}},
	}
}

// A victim is a device with a listener, a datagram queue pair, and a connection that has requests of every
// kind outstanding. Its buffers are every other slot of an arena.
type victim struct {
	*scripted
	outcome
	datagrams *verbs.QP
	bounced   atomic.Int32
	numbers   *strings.Replacer // of the stand-ins
	arena     []byte
	pending   map[uint64]bool // by ID, which is the slot
}

const slotSize, slots = 2*peerMTU + 8, 17

// newVictim makes the connection by address if it is to be extended, as it is between Darter ends.
func newVictim(t *testing.T, extended bool) *victim {
	v := &victim{scripted: newUnconnected(t, roce.Options{}), arena: make([]byte, slots*slotSize), pending: map[uint64]bool{}}
	roce.DivertStandardPort(v.device, addrOf(v.socket))
	ln := kept(v.device.Listen(v.to.String(), verbs.ListenOptions{}))(t)
	service, id := wire.ConnectedPorts.At(v.to.Port()), uint32(0)
	if extended {
		id = v.connectByAddress(ln, service)
	} else {
		v.connectOutOfBand()
	}

	v.datagrams = kept(v.pd.NewQP(verbs.QPOptions{Type: verbs.Datagram, SendCQ: v.cq}))(t)
	driver.Behind(v.datagrams).(driver.Bouncing).ReportBounces(func([]byte) { v.bounced.Add(1) })
	address, err := v.datagrams.Address()
	rig.Check(t, err, v.datagrams.Modify(verbs.QPAttrs{State: verbs.StateReadyToReceive}, verbs.AttrState))

	exposed := kept(v.pd.Register(v.arena[slotSize:2*slotSize], verbs.MROptions{Access: rig.AllAccess, ZeroBased: true}))(t)
	local := kept(v.pd.Register(v.arena, verbs.MROptions{Access: verbs.LocalWrite}))(t)
	take := func(size int) (uint64, []verbs.Piece) {
		slot := 3 + 2*len(v.pending)
		v.pending[uint64(slot)] = true
		return uint64(slot), []verbs.Piece{local.Slice(slot*slotSize, size)}
	}
	for _, qp := range []*verbs.QP{v.qp, v.qp, v.datagrams, v.datagrams} {
		id, pieces := take(slotSize)
		_, err := qp.PostRecv([]verbs.RecvRequest{{ID: id, Local: pieces}})
		rig.Check(t, err)
	}
	for _, op := range []verbs.Op{verbs.OpFetchAdd, verbs.OpRead, verbs.OpSend} {
		size := 8
		if op == verbs.OpRead {
			size = slotSize
		}
		id, pieces := take(size)
		v.post(verbs.SendRequest{ID: id, Op: op, Local: pieces})
	}

	text := func(n uint64, size int) string { return string(binary.BigEndian.AppendUint64(nil, n)[8-size:]) }
	v.numbers = strings.NewReplacer(
		text(someConnection, 3), text(uint64(v.own.QPN), 3), text(someDatagramQP, 3), text(uint64(address.QPN), 3),
		text(someKey, 4), text(uint64(exposed.Remote(0).Key), 4), text(someQKey, 4), text(uint64(v.datagrams.Query().QKey), 4),
		text(someID, 4), text(uint64(id), 4), text(someService, 8), text(uint64(service), 8))
	return v
}

// connectByAddress returns the device's ID for the connection.
func (v *victim) connectByAddress(ln *verbs.Listener, service wire.ServiceID) uint32 {
	c, accepted := &caller{station: &station{TB: v.t, ctx: v.ctx}, socket: v.socket}, make(chan error, 1)
	c.write(v.to, c.seal(v.to, requestFor(service, callerMark), wire.QKey))
	go func() { accepted <- c.accept(ln, v.qp) }()
	c.reply = c.hear(wire.REP)
	c.write(v.to, c.seal(v.to, wire.Message{Kind: wire.RTU}, wire.QKey))
	rig.Check(v.t, <-accepted)
	v.own.PSN, v.psn = callerPSN, c.reply.PSN
	return c.reply.LocalID
}

// play returns once the device has read all of a script. It keeps within what a socket holds.
func (v *victim) play(script []byte) {
	const maxSteps, maxBytes = 32, 16 << 10
	script = []byte(v.numbers.Replace(string(script[:min(len(script), maxBytes)])))
	for i := 0; i < maxSteps && len(script) >= 3; i++ {
		n := min(int(binary.BigEndian.Uint16(script[1:])), len(script)-3)
		v.deliver(way(script[0])%ways, script[3:][:n:n])
		script = script[3+n:]
	}
	// The manager answers anybody's request to disconnect, and does so after all that came before.
	c := &caller{station: &station{TB: v.t}, socket: listenUDP(v.t, "127.0.0.1")}
	c.write(v.to, c.seal(v.to, wire.Message{Kind: wire.DREQ, Private: wire.Parting{}.Append(nil, callerMark)}, wire.QKey))
	c.hear(wire.DREP)
}

func (v *victim) deliver(w way, b []byte) {
	switch {
	case w >= portClosed:
		errno := [...]syscall.Errno{portClosed: syscall.ECONNREFUSED, tooLarge: syscall.EMSGSIZE, hostUnreachable: syscall.EHOSTUNREACH}[w]
		roce.ReportFault(v.device, sys.UDPFault{Remote: addrOf(v.socket), Err: errno, Bytes: b})
	case w == raw || len(b) < ib.BaseSize:
		v.write(b)
	default:
		first, word := v.psn, binary.BigEndian.Uint32(b[8:])
		if ib.Opcode(b[0]).Responds() {
			first = v.own.PSN
		}
		binary.BigEndian.PutUint32(b[8:], word&^ib.NumberMask|(word+first)&ib.NumberMask)
		v.write(v.sealFrom(v.socket, append(b, make([]byte, ib.CRCSize)...)))
	}
}

// look brings the outcome up to date.
func (v *victim) look() outcome {
	var done [slots]verbs.Completion
	n, err := v.cq.Poll(done[:])
	rig.Check(v.t, err)
	for _, c := range done[:n] {
		if !v.pending[c.ID] || c.Status == verbs.StatusSuccess && c.Op != verbs.OpRecvWrite && c.Len > slotSize {
			v.t.Errorf("this completion is wrong, or a second one: %+v", c)
		}
		if delete(v.pending, c.ID); c.Status == verbs.StatusSuccess {
			v.successes++
		}
	}
	v.bounces, err = int(v.bounced.Load()), v.qp.Err()
	if v.ended = err != nil; v.ended && !errors.Is(err, verbs.ErrDisconnected) && !errors.As(err, new(*verbs.QPError)) {
		v.t.Errorf("the connection has ended with %v", err)
	}
	return v.outcome
}

// close closes the queue pairs. The report spares the connection its wait for the peer's confirmation.
func (v *victim) close() {
	rig.Check(v.t, v.qp.Modify(verbs.QPAttrs{State: verbs.StateError}, verbs.AttrState))
	v.deliver(portClosed, managerPacket(wire.Message{Kind: wire.DREQ}))
	rig.Check(v.t, v.datagrams.Err(), v.datagrams.Close(), v.qp.Close())
}

// FuzzPackets plays a script to a victim. Its connection may end, but the manager and the datagram queue
// pair must go on, every request must complete once, and no byte outside the buffers may change.
func FuzzPackets(f *testing.F) {
	for _, s := range seeds() {
		f.Add(s.extended, s.script)
	}
	f.Fuzz(func(t *testing.T, extended bool, script []byte) {
		v := newVictim(t, extended)
		v.play(script)
		v.look()
		v.close()
		if v.look(); len(v.pending) > 0 {
			t.Errorf("these requests haven't completed: %v", v.pending)
		}
		for slot := 0; slot < slots; slot += 2 {
			if !rig.HoldsOnly(v.arena[slot*slotSize:][:slotSize], 0) {
				t.Errorf("slot %d, which is no buffer, has changed", slot)
			}
		}
	})
}

// A seed that is dropped at the door leaves the fuzzer nothing to vary.
func TestSeedsAreCarriedOut(t *testing.T) {
	for _, s := range seeds() {
		t.Run(s.name, func(t *testing.T) {
			v := newVictim(t, s.extended)
			v.play(s.script)
			rig.Eventually(t, "the seed has its outcome", func() bool { return v.look() == s.outcome })
			v.close()
		})
	}
}
