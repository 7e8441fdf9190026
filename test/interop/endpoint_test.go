//go:build interop

package interop

import (
	"context"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/verbs"
)

// patience bounds one test. It allows for an emulated peer on a busy machine.
const patience = time.Minute

const allRights = verbs.LocalWrite | verbs.RemoteRead | verbs.RemoteWrite | verbs.RemoteAtomic | verbs.BindWindows

// lacks ends a test that can't run here.
func lacks(t *testing.T, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("this host lacks %s", what)
	}
	t.Skipf("this host lacks %s", what)
}

// An endpoint is a queue pair and its device. It lasts as long as its test.
type endpoint struct {
	t              *testing.T
	ctx            context.Context
	device         *verbs.Device
	pd             *verbs.PD
	sends, arrived *verbs.CQ
	qp             *verbs.QP
}

func newEndpoint(t *testing.T, options iwarp.Options) *endpoint {
	t.Helper()
	device, err := iwarp.Open(options)
	rig.Check(t, err)
	rig.CloseAtEnd(t, device)
	return endpointOn(t, device, verbs.Reliable)
}

// newRoCE returns an endpoint with the standard port of an address.
func newRoCE(t *testing.T, address string, service verbs.QPType, options roce.Options) *endpoint {
	t.Helper()
	options.Addr, options.UDPPort = netip.MustParseAddr(address), ib.Port
	device, err := roce.Open(options)
	rig.Check(t, err)
	rig.CloseAtEnd(t, device)
	return endpointOn(t, device, service)
}

func endpointOn(t *testing.T, device *verbs.Device, service verbs.QPType) *endpoint {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	e := &endpoint{t: t, ctx: ctx, device: device}
	var err error
	e.pd, err = e.device.NewPD()
	rig.Check(t, err)
	rig.CloseAtEnd(t, e.pd)
	for _, cq := range []**verbs.CQ{&e.sends, &e.arrived} {
		*cq, err = e.device.NewCQ(verbs.CQOptions{})
		rig.Check(t, err)
		rig.CloseAtEnd(t, *cq)
	}
	e.qp, err = e.pd.NewQP(verbs.QPOptions{Type: service, SendCQ: e.sends, RecvCQ: e.arrived})
	rig.Check(t, err)
	if rig.CloseAtEnd(t, e.qp); service == verbs.Datagram {
		rig.Check(t, e.qp.Modify(verbs.QPAttrs{State: verbs.StateReadyToReceive}, verbs.AttrState))
		rig.Check(t, e.qp.Modify(verbs.QPAttrs{State: verbs.StateReadyToSend}, verbs.AttrState))
	}
	return e
}

func (e *endpoint) region(size int) *verbs.MR {
	e.t.Helper()
	mr, err := e.pd.Register(make([]byte, size), verbs.MROptions{Access: allRights})
	rig.Check(e.t, err)
	rig.CloseAtEnd(e.t, mr)
	return mr
}

func whole(mr *verbs.MR) []verbs.Piece { return []verbs.Piece{mr.Slice(0, len(mr.Bytes()))} }

func (e *endpoint) listen(address string) *verbs.Listener {
	e.t.Helper()
	listener, err := e.device.Listen(address, verbs.ListenOptions{Type: e.qp.Options().Type, HandshakeTimeout: patience})
	rig.Check(e.t, err)
	rig.CloseAtEnd(e.t, listener)
	return listener
}

func (e *endpoint) connect(address string) {
	e.t.Helper()
	_, err := e.qp.Connect(e.ctx, address, verbs.ConnOptions{})
	rig.Check(e.t, err)
}

func (e *endpoint) request(listener *verbs.Listener) *verbs.ConnRequest {
	e.t.Helper()
	request, err := listener.Next(e.ctx)
	rig.Check(e.t, err)
	return request
}

func (e *endpoint) accept(listener *verbs.Listener) {
	e.t.Helper()
	rig.Check(e.t, e.request(listener).Accept(e.ctx, e.qp, verbs.ConnOptions{}))
}

// join connects out of band.
func (e *endpoint) join(peer verbs.QPAddress) {
	e.t.Helper()
	rig.ConnectOutOfBand(e.t, e.qp, peer)
}

func (e *endpoint) counter(name string) uint64 {
	e.t.Helper()
	counters, err := e.device.Counters()
	rig.Check(e.t, err)
	count, ok := counters[name]
	if !ok {
		e.t.Fatalf("the device doesn't count %s", name)
	}
	return count
}

func (e *endpoint) post(requests ...verbs.SendRequest) {
	e.t.Helper()
	_, err := e.qp.PostSend(requests)
	rig.Check(e.t, err)
}

func (e *endpoint) postRecv(into []verbs.Piece) {
	e.t.Helper()
	_, err := e.qp.PostRecv([]verbs.RecvRequest{{Local: into}})
	rig.Check(e.t, err)
}

// try posts a request and returns its completion.
func (e *endpoint) try(request verbs.SendRequest) verbs.Completion {
	e.t.Helper()
	e.post(request)
	return e.next(e.sends)
}

// do posts a request that must succeed.
func (e *endpoint) do(request verbs.SendRequest) {
	e.t.Helper()
	e.post(request)
	e.succeed()
}

// succeed waits for a request that must succeed.
func (e *endpoint) succeed() {
	e.t.Helper()
	if c := e.next(e.sends); c.Status != verbs.StatusSuccess {
		e.t.Fatalf("%v: %v (%v)", c.Op, c.Status, e.qp.Err())
	}
}

// receive waits for a receive that must succeed.
func (e *endpoint) receive() verbs.Completion {
	e.t.Helper()
	c := e.next(e.arrived)
	if c.Status != verbs.StatusSuccess {
		e.t.Fatalf("receive: %v (%v)", c.Status, e.qp.Err())
	}
	return c
}

func (e *endpoint) next(cq *verbs.CQ) verbs.Completion {
	e.t.Helper()
	var c [1]verbs.Completion
	_, err := cq.Wait(e.ctx, c[:])
	rig.Check(e.t, err)
	return c[0]
}

// ending waits for the connection to end, and returns why it did.
func (e *endpoint) ending() error {
	e.t.Helper()
	_, err := e.device.NextEvent(e.ctx)
	rig.Check(e.t, err)
	return e.qp.Err()
}
