//go:build linux

package datcm

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/provider/shm"
	"github.com/darter-rdma/darter/verbs"
)

var loopback = netip.MustParseAddr("127.0.0.1")

var transports = map[string]func() (*verbs.Device, error){
	"shm":   func() (*verbs.Device, error) { return shm.Open(shm.Options{}) },
	"iwarp": func() (*verbs.Device, error) { return iwarp.Open(iwarp.Options{}) },
	"roce":  func() (*verbs.Device, error) { return roce.Open(roce.Options{}) },
}

var methods = map[string]func(*verbs.Device, Options) (Manager, error){"cma": NewCMA, "scm": NewSCM, "ucm": NewUCM}

// A way is a method on a transport.
type way struct{ method, transport string }

func (w way) String() string { return w.method + "-" + w.transport }

var (
	outOfBandWays = []way{{"scm", "shm"}, {"scm", "roce"}, {"ucm", "shm"}, {"ucm", "roce"}}
	datagramWays  = append([]way{{"cma", "shm"}, {"cma", "roce"}}, outOfBandWays...)
	allWays       = append([]way{{"cma", "iwarp"}}, datagramWays...)
)

// A node is a device and its manager.
type node struct {
	Manager
	t      *testing.T
	device *verbs.Device
	pd     *verbs.PD
	stop   func()
}

// start returns a node that the caller must stop.
func (w way) start(t *testing.T) *node {
	t.Helper()
	device, err := transports[w.transport]()
	rig.Check(t, err)
	pd, err := device.NewPD()
	rig.Check(t, err)
	m, err := methods[w.method](device, Options{Logger: slog.New(slog.DiscardHandler), Addr: loopback})
	rig.Check(t, err)
	return &node{m, t, device, pd, func() { rig.Check(t, m.Close(), pd.Close(), device.Close()) }}
}

func (w way) node(t *testing.T) *node {
	t.Helper()
	n := w.start(t)
	t.Cleanup(n.stop)
	return n
}

func (n *node) listen() Listener {
	n.t.Helper()
	ln, err := n.Listen(netip.Addr{}, 0)
	rig.Check(n.t, err)
	rig.CloseAtEnd(n.t, ln)
	return ln
}

// An endpoint is a queue pair with one receive posted.
type endpoint struct {
	*node
	qp     *verbs.QP
	cq     *verbs.CQ
	memory *verbs.MR
	conn   Connection
}

// open returns an endpoint that the caller must release.
func (n *node) open(kind verbs.QPType) *endpoint {
	n.t.Helper()
	cq, err := n.device.NewCQ(verbs.CQOptions{Depth: 8})
	rig.Check(n.t, err)
	qp, err := n.pd.NewQP(verbs.QPOptions{Type: kind, SendCQ: cq, SendDepth: 2, RecvDepth: 2})
	rig.Check(n.t, err)
	memory, err := n.pd.Register(make([]byte, 128), verbs.MROptions{Access: verbs.LocalWrite})
	rig.Check(n.t, err)
	_, err = qp.PostRecv([]verbs.RecvRequest{{Local: []verbs.Piece{memory.Slice(0, 128)}}})
	rig.Check(n.t, err)
	if kind == verbs.Datagram {
		rig.Check(n.t, qp.Modify(verbs.QPAttrs{State: verbs.StateReadyToReceive}, verbs.AttrState))
		rig.Check(n.t, qp.Modify(verbs.QPAttrs{State: verbs.StateReadyToSend}, verbs.AttrState))
	}
	return &endpoint{node: n, qp: qp, cq: cq, memory: memory}
}

func (n *node) endpoint(kind verbs.QPType) *endpoint {
	n.t.Helper()
	e := n.open(kind)
	n.t.Cleanup(e.release)
	return e
}

func (e *endpoint) release() {
	if e.conn != nil {
		ctx, cancel := context.WithCancel(context.Background())
		cancel()
		_ = e.conn.Close(ctx) // the tests that care have closed it
	}
	rig.Check(e.t, e.qp.Close(), e.memory.Close(), e.cq.Close())
}

func (e *endpoint) connect(ctx context.Context, qualifier uint64, private string) (err error) {
	e.conn, err = e.Connect(ctx, e.qp, loopback, qualifier, []byte(private))
	return err
}

func (e *endpoint) accept(ctx context.Context, r Request, private string) (err error) {
	e.conn, err = r.Accept(ctx, e.qp, []byte(private))
	return err
}

func (e *endpoint) send(text string, to verbs.Destination) error {
	_, err := e.qp.PostSend([]verbs.SendRequest{{Inline: []byte(text), To: to}})
	return err
}

// succeed waits for n completions, and returns what was received.
func (e *endpoint) succeed(ctx context.Context, n int) (received string, _ error) {
	done := make([]verbs.Completion, 1)
	for range n {
		if _, err := e.cq.Wait(ctx, done); err != nil {
			return "", err
		}
		if done[0].Status != verbs.StatusSuccess {
			return "", errors.Join(errors.New(done[0].Status.String()), e.qp.Err())
		}
		if done[0].Op == verbs.OpRecv {
			received = string(e.memory.Bytes()[:done[0].Len])
		}
	}
	return received, nil
}

// trade sends text, and returns the peer's.
func (e *endpoint) trade(ctx context.Context, text string) (string, error) {
	if err := e.send(text, verbs.Destination{}); err != nil {
		return "", err
	}
	return e.succeed(ctx, 2)
}

// awaitEnd waits until the peer's disconnection shows, in whichever way the method has.
func (e *endpoint) awaitEnd(ctx context.Context) error {
	for e.conn.Ended() == nil {
		if event, err := e.device.NextEvent(ctx); err != nil || event.QP == e.qp {
			return err
		}
	}
	select {
	case <-e.conn.Ended():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// aside runs f in a goroutine, and returns what waits for its result.
func aside(f func() error) func() error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return func() error { return <-result }
}

func next(t *testing.T, ln Listener) Request {
	t.Helper()
	r, err := ln.Next(rig.Context(t))
	rig.Check(t, err)
	return r
}

// join connects two endpoints.
func join(ctx context.Context, client, server *endpoint, ln Listener) error {
	connected := aside(func() error { return client.connect(ctx, ln.Qualifier(), "") })
	r, err := ln.Next(ctx)
	if err == nil {
		err = server.accept(ctx, r, "")
	}
	return errors.Join(err, connected())
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
