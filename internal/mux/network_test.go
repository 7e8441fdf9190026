package mux_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/mux"
	"github.com/darter-rdma/darter/internal/mux/muxtest"
	"github.com/darter-rdma/darter/internal/sim"
	"github.com/darter-rdma/darter/internal/wire/ib"
	wire "github.com/darter-rdma/darter/internal/wire/mux"
	"github.com/darter-rdma/darter/verbs"
)

const (
	µs, ms  = time.Microsecond, time.Millisecond
	timeout = 30 * time.Second
	mtu     = 1024
)

var calm = sim.Conditions{Delay: 20 * µs}

// An end is a line with its traffic, and implements mux.Tenant. It acts only when it is stirred.
type end struct {
	*muxtest.Party
	world   *sim.World
	station *muxtest.Station
	line    *mux.Line
	out     *sim.Link
	peer    *end

	stirred bool
	err     error
	endedAt time.Duration
}

func (e *end) Inlet() *channel.Inlet { return &e.Party.Inlet }

func (e *end) Stirred() {
	if !e.stirred {
		e.stirred = true
		e.station.AfterPass(e.settle)
	}
}

func (e *end) settle() {
	if e.stirred = false; e.err == nil {
		e.err, e.endedAt = e.Reap(e.line), e.world.Now()
		e.Issue(e.line)
		e.line.Flush()
	}
}

// start issues what has been queued.
func (e *end) start() {
	e.Stirred()
	e.station.Release()
}

func (e *end) hangUp(cause error) {
	e.line.End(cause)
	e.station.Release()
}

// A star is a hub, and its connections to other stations.
type star struct {
	*sim.World
	t        *testing.T
	mtu      int
	hub      *muxtest.Station
	stations []*muxtest.Station // with the hub
	ends     []*end             // the hub's
}

func newStar(t *testing.T, w *sim.World) *star {
	s := &star{World: w, t: t, mtu: mtu}
	s.hub = s.newStation()
	return s
}

func (s *star) newStation() *muxtest.Station {
	station := muxtest.NewStation(s.t, s.World, timeout)
	s.stations = append(s.stations, station)
	return station
}

// join adds a peer with a station of its own, and returns the hub's end.
func (s *star) join(c sim.Conditions) *end { return s.connect(s.newStation(), c) }

func (s *star) connect(to *muxtest.Station, c sim.Conditions) *end {
	var ends [2]*end
	var sides [2]muxtest.Side
	for i, party := range muxtest.NewParties(s.t, s.World) {
		e := &end{Party: party, world: s.World, station: [...]*muxtest.Station{s.hub, to}[i], out: s.NewLink(c)}
		ends[i], sides[i] = e, muxtest.Side{Station: e.station, Tenant: e, Out: e.out}
	}
	for i, line := range muxtest.Connect(s.mtu, sides) {
		e := ends[i]
		e.line, e.peer = line, ends[1-i]
		e.peer.Remote, _ = e.station.Expose(e.Memory)
	}
	s.ends = append(s.ends, ends[0])
	return ends[0]
}

// chatter starts so many operations each way.
func (s *star) chatter(e *end, operations int) {
	for _, e := range []*end{e, e.peer} {
		for range operations {
			e.Improvise(wire.Payload(s.mtu))
		}
		e.start()
	}
}

// finish runs until both ways of the connections are done, and returns how long that took.
func (s *star) finish(ends ...*end) time.Duration {
	s.t.Helper()
	start := s.Now()
	for _, e := range ends {
		failed := func() bool { return e.err != nil || e.peer.err != nil }
		if !s.RunUntil(time.Minute, func() bool { return failed() || e.Done() && e.peer.Done() }) || failed() {
			s.t.Fatalf("%d and %d operations wait, and %d and %d are posted; the errors are %v and %v",
				e.Waiting(), e.peer.Waiting(), e.Posted(), e.peer.Posted(), e.err, e.peer.err)
		}
	}
	return s.Now() - start
}

// expectRest checks that the hub comes to hold nothing but so many idle lines.
func (s *star) expectRest(lines int) {
	s.t.Helper()
	s.Run(3 * time.Second)
	s.expectOnly(s.hub, lines)
}

func (s *star) expectOnly(station *muxtest.Station, lines int) {
	s.t.Helper()
	n, _ := station.Len()
	if held := station.Holdings(); held != (mux.Holdings{}) || n != lines || station.Paths != lines || station.Watched() != lines {
		s.t.Fatalf("%d lines, %d paths, %d watched and %+v; want %d idle lines", n, station.Paths, station.Watched(), held, lines)
	}
	if (station.Deadline() == 0) != (lines == 0) {
		s.t.Fatalf("the deadline is %v, with %d lines", station.Deadline(), lines)
	}
}

// expectNothingLeft checks that every connection comes to be forgotten everywhere.
func (s *star) expectNothingLeft() {
	s.t.Helper()
	s.Run(timeout*9/8 + 2*time.Second)
	for _, station := range s.stations {
		s.expectOnly(station, 0)
	}
}

func expectStatus(t *testing.T, err error, status verbs.Status, reason string) {
	t.Helper()
	if failure, ok := errors.AsType[*verbs.QPError](err); !ok || failure.Status != status || !strings.Contains(failure.Reason, reason) {
		t.Fatalf("the error is %v; want %v, with %q", err, status, reason)
	}
}

func everything(sim.Packet) bool { return true }

func ofKind(kind wire.Kind) func(sim.Packet) bool {
	return func(p sim.Packet) bool {
		h, _ := wire.ParseHeader(p.Bytes)
		return h.Kind == kind
	}
}

func withOpcode(o ib.Opcode) func(sim.Packet) bool {
	return func(p sim.Packet) bool { return ofKind(wire.Packet)(p) && ib.Opcode(p.Bytes[wire.HeaderSize]) == o }
}
