package mux_test

import (
	"slices"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/mux"
	"github.com/darter-rdma/darter/internal/mux/muxtest"
	"github.com/darter-rdma/darter/internal/rc"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/sim"
	"github.com/darter-rdma/darter/internal/soft/region"
	"github.com/darter-rdma/darter/internal/wire/message"
	wire "github.com/darter-rdma/darter/internal/wire/mux"
	"github.com/darter-rdma/darter/verbs"
)

// A loop is an exchange that sends to itself, and unlike the simulator allocates nothing. It is the path
// and the tenant of every line.
type loop struct {
	*mux.Exchange
	now    time.Duration
	inlet  *channel.Inlet
	memory verbs.Remote
	bytes  []byte
	ends   []int // of the datagrams in those
	paths  int
}

func newLoop(memory []byte) *loop {
	const access = verbs.RemoteRead | verbs.RemoteWrite | verbs.RemoteAtomic
	l := &loop{now: sim.Start, inlet: channel.Discard(), bytes: make([]byte, 0, 64<<10)}
	l.Exchange = mux.New(mux.Config{Now: func() time.Duration { return l.now }, Flush: func() {}, Room: 256, Crowd: new(rc.Crowd), Timeout: timeout})
	var table region.Table
	entry := &region.Entry{Bytes: memory, Access: access}
	table.Add(entry)
	l.Memory, l.memory = table.View(0, 0), verbs.Remote{Key: entry.Key()}
	l.Memory.Rights = access
	return l
}

func (l *loop) add(own, peer wire.ID) *mux.Line {
	ends := mux.Ends{Path: l, Own: own, Peer: peer}
	l.paths++
	return l.Add(ends, mtu, muxtest.Beginning(ends), l)
}

func (l *loop) Inlet() *channel.Inlet { return l.inlet }
func (*loop) Stirred()                {}
func (l *loop) Seal(bool)             { l.ends = append(l.ends, len(l.bytes)) }
func (l *loop) Close()                { l.paths-- }

// Room has a limit, since a read whose pattern overlaps itself can ask for gigabytes.
func (l *loop) Room() bool { return len(l.bytes) < 256<<10 }

func (l *loop) Open(n int) []byte {
	l.bytes = slices.Grow(l.bytes, n)[:len(l.bytes)+n]
	return l.bytes[len(l.bytes)-n:]
}

func (l *loop) forget() { l.bytes, l.ends = l.bytes[:0], l.ends[:0] }

// circulate delivers datagrams until there are no more.
func (l *loop) circulate() {
	for next, start := 0, 0; next < len(l.ends); l.Settle() {
		for l.now += µs; next < len(l.ends); next, start = next+1, l.ends[next] {
			h, _ := wire.ParseHeader(l.bytes[start:])
			l.Receive(l.now, h, l.bytes[start+wire.HeaderSize:l.ends[next]])
		}
		l.Transmit(l.now)
	}
	l.forget()
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	if rig.UnderRaceDetector() {
		t.Skip("lacks pools that keep what they are given, under the race detector")
	}
	var b layout.Builder
	b.Add(0, 8)
	b.Repeat(256, 16)
	strided, err := b.Layout()
	rig.Check(t, err)
	local := make([]byte, 2048)
	requests := []channel.Request{
		{Op: verbs.OpSend, Kind: message.Data, Local: layout.Area{Bytes: local}},
		{Op: verbs.OpWrite, Local: layout.Area{Bytes: local}},
		{Op: verbs.OpWrite, Local: layout.Area{Bytes: local}, RemotePattern: strided},
		{Op: verbs.OpRead, Local: layout.Area{Bytes: local}},
		{Op: verbs.OpRead, Local: layout.Area{Bytes: local}, RemotePattern: strided},
		{Op: verbs.OpFetchAdd, Local: layout.Area{Bytes: local[:8]}},
	}
	for name, c := range map[string]struct {
		pairs int
		pause time.Duration
	}{"awake": {1, 0}, "resting": {1, 2 * mux.RestAfter}, "crowded": {2 * mux.FewAwake, 0}} {
		t.Run(name, func(t *testing.T) {
			l := newLoop(make([]byte, 4096))
			var lines []*mux.Line
			for i := range wire.ID(c.pairs) {
				lines = append(lines, l.add(2*i, 2*i+1), l.add(2*i+1, 2*i))
			}
			rounds := 0
			round := func() {
				for _, line := range lines {
					taken := line.Send(message.Data, 0, local[:100], false)
					for i := range requests {
						requests[i].Remote = l.memory
						taken = line.Post(&requests[i]) && taken
						line.Flush()
						l.circulate()
					}
					if succeeded, idle, err := line.Status(); !taken || !idle || succeeded != uint64((rounds+1)*len(requests)) {
						t.Fatalf("%d requests have succeeded in round %d, with the error %v", succeeded, rounds, err)
					}
					l.now += c.pause
					l.Transmit(l.now)
				}
				rounds++
			}
			for range 20 {
				round()
			}
			if n := testing.AllocsPerRun(10, round); n != 0 {
				t.Errorf("%v allocations in a round of %d lines", n, len(lines))
			}
		})
	}
}

func TestStrangersAndBadPacketsLeaveALineAlone(t *testing.T) {
	l := newLoop(nil)
	line := l.add(1, 2)
	for _, h := range []wire.Header{{Kind: wire.Leave, To: 1, From: 3}, {Kind: wire.Gone, To: 2, From: 1}, {Kind: wire.Ping, To: 3, From: 2}} {
		if l.Receive(l.now, h, nil) {
			t.Errorf("%+v was taken", h)
		}
	}
	for _, kind := range []wire.Kind{wire.Packet, wire.Request, wire.Accept, wire.Reject, wire.Pong} {
		if !l.Receive(l.now, wire.Header{Kind: kind, To: 1, From: 2}, []byte{1, 2, 3}) {
			t.Errorf("kind %d wasn't taken", kind)
		}
	}
	l.Transmit(l.now)
	if _, _, err := line.Status(); err != nil || line.Awake() || l.Malformed != 1 || len(l.ends) > 0 {
		t.Errorf("the error is %v, %d are malformed, %d were sent, and it is awake: %v", err, l.Malformed, len(l.ends), line.Awake())
	}
}
