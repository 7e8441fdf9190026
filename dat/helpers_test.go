package dat_test

import (
	"context"
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/darter-rdma/darter/dat"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/provider/shm"
	"github.com/darter-rdma/darter/verbs"
)

var loopback = netip.MustParseAddr("127.0.0.1")

// A way is a transport, and a method of connecting on it.
type way struct {
	transport string
	method    dat.Method
}

func (w way) String() string { return w.transport + "-" + w.method.String() }

var (
	onShm        = way{"shm", dat.CMA}
	onIWARP      = way{"iwarp", dat.CMA}
	transports   = []way{onShm, onIWARP, {"roce", dat.CMA}}
	datagramWays = []way{onShm, {"shm", dat.SCM}, {"shm", dat.UCM}, {"roce", dat.CMA}, {"roce", dat.SCM}, {"roce", dat.UCM}}
	allWays      = append([]way{onIWARP}, datagramWays...)
)

func (w way) device() (*verbs.Device, error) {
	switch w.transport {
	case "shm":
		return shm.Open(shm.Options{})
	case "iwarp":
		return iwarp.Open(iwarp.Options{})
	}
	return roce.Open(roce.Options{Addr: loopback})
}

func (w way) open(t testing.TB) *dat.IA {
	if w != onIWARP {
		rig.NeedLinux(t, w.transport)
	}
	return must(dat.NewIA(must(w.device())(t), dat.IAOptions{Method: w.method, Addr: loopback}))(t)
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		rig.Check(t, err)
		return value
	}
}

// wantCode ends the test unless an error has a code and a subtype.
func wantCode(t testing.TB, err error, code dat.Code, subtype dat.Subtype) {
	t.Helper()
	if want := 1<<31 | uint32(code) | uint32(subtype); !errors.Is(err, code) || dat.Return(err) != want {
		t.Fatalf("the error is %v (%#x), want %v (%#x)", err, dat.Return(err), code, want)
	}
}

const memorySize = 64 << 10

// A side is an adapter with the objects that most tests need. It is aborted at the end.
type side struct {
	t                               testing.TB
	ctx                             context.Context
	ia                              *dat.IA
	pz                              *dat.PZ
	lmr                             *dat.LMR
	recvs, requests, conns, callers *dat.EVD
}

func newSide(t testing.TB, w way) *side {
	s := &side{t: t, ctx: rig.Context(t), ia: w.open(t)}
	t.Cleanup(func() {
		if err := s.ia.Abort(); !errors.Is(err, dat.ErrInvalidHandle) {
			rig.Check(t, err)
		}
	})
	s.pz = must(s.ia.NewPZ())(t)
	s.lmr = must(s.pz.Register(make([]byte, memorySize), dat.LMROptions{Privileges: dat.AllPrivileges | dat.RemoteAtomic}))(t)
	s.recvs, s.requests = s.newEVD(dat.StreamTransfer, 0), s.newEVD(dat.StreamTransfer|dat.StreamBind, 0)
	s.conns, s.callers = s.newEVD(dat.StreamConnection, 0), s.newEVD(dat.StreamRequest, 0)
	return s
}

func (s *side) newEVD(streams dat.Streams, length int) *dat.EVD {
	return must(s.ia.NewEVD(dat.EVDOptions{Streams: streams, Length: length}))(s.t)
}

func (s *side) options() dat.EPOptions {
	return dat.EPOptions{PZ: s.pz, RecvEVD: s.recvs, RequestEVD: s.requests, ConnectEVD: s.conns}
}

func (s *side) newEP(changes ...func(*dat.EPOptions)) *dat.EP {
	options := s.options()
	for _, change := range changes {
		change(&options)
	}
	return must(s.ia.NewEP(options))(s.t)
}

// listen returns the qualifier of a new public service point.
func (s *side) listen() uint64 {
	return qualifierOf(s.t, must(s.ia.NewPSP(s.callers, dat.PSPOptions{}))(s.t))
}

func qualifierOf(t testing.TB, sp *dat.ServicePoint) uint64 { return must(sp.Query())(t).Qualifier }

// next waits for an event, which must be of a kind.
func (s *side) next(evd *dat.EVD, kind dat.EventKind) dat.Event {
	s.t.Helper()
	var event dat.Event
	_, err := evd.Wait(s.ctx, 1, &event)
	if rig.Check(s.t, err); event.Kind != kind {
		s.t.Fatalf("the event is %+v with %+v, want %q", event, event.Detail, kind)
	}
	return event
}

// done waits for the event of a transfer.
func (s *side) done(evd *dat.EVD, cookie uint64, op dat.Op, status dat.Status) dat.Event {
	s.t.Helper()
	event := s.next(evd, dat.EventTransfer)
	if event.Cookie != cookie || event.Op != op || event.Status != status {
		s.t.Fatalf("the event is %+v, want cookie %d, %v, %v", event, cookie, op, status)
	}
	return event
}

func (s *side) wantEmpty(evd *dat.EVD) {
	s.t.Helper()
	var event dat.Event
	if err := evd.Dequeue(&event); !errors.Is(err, dat.ErrQueueEmpty) {
		s.t.Fatalf("got %+v and %v, want nothing", event, err)
	}
}

func dequeue(t testing.TB, evd *dat.EVD) (event dat.Event) {
	t.Helper()
	rig.Check(t, evd.Dequeue(&event))
	return event
}

func wantState(t testing.TB, ep *dat.EP, state dat.State) {
	t.Helper()
	if got := must(ep.Query())(t).State; got != state {
		t.Fatalf("the state is %q, want %q", got, state)
	}
}

// A pair is two sides with an endpoint each. a connects, and b accepts.
type pair struct {
	a, b     *side
	aEP, bEP *dat.EP
}

func newPair(t testing.TB, w way, changes ...func(*dat.EPOptions)) *pair {
	p := &pair{a: newSide(t, w), b: newSide(t, w)}
	p.aEP, p.bEP = p.a.newEP(changes...), p.b.newEP(changes...)
	return p
}

func (p *pair) connect() *pair {
	t := p.a.t
	t.Helper()
	rig.Check(t, p.aEP.Connect(loopback, p.b.listen(), dat.ConnectOptions{}))
	rig.Check(t, p.b.next(p.b.callers, dat.EventRequest).Detail.CR.Accept(p.bEP, nil))
	p.a.next(p.a.conns, dat.EventEstablished)
	p.b.next(p.b.conns, dat.EventEstablished)
	return p
}

// message has a send one message of a byte to b, with flags.
func (p *pair) message(cookie uint64, recvFlags, sendFlags dat.Flags) {
	p.a.t.Helper()
	rig.Check(p.a.t, p.bEP.PostRecv(cookie, recvFlags, p.b.lmr.Slice(0, 1)), p.aEP.PostSend(cookie, sendFlags, p.a.lmr.Slice(0, 1)))
}

// briefly returns a context for a wait that is meant to time out.
func briefly(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

type waited struct {
	event dat.Event
	more  int
	err   error
}

// startWaiting returns once a goroutine is blocked in Wait.
func (s *side) startWaiting(evd *dat.EVD, threshold int) <-chan waited {
	result, before := make(chan waited, 1), must(evd.Counters())(s.t)["wait_blocked"]
	go func() {
		var event dat.Event
		more, err := evd.Wait(s.ctx, threshold, &event)
		result <- waited{event, more, err}
	}()
	rig.Eventually(s.t, "the waiter sleeps", func() bool { return must(evd.Counters())(s.t)["wait_blocked"] > before })
	return result
}
