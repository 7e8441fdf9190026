//go:build interop

package interop

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/iwarp"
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

// An endpoint is a device with one queue pair, which lasts as long as its test.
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
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	e := &endpoint{t: t, ctx: ctx}
	var err error
	e.device, err = iwarp.Open(options)
	rig.Check(t, err)
	rig.CloseAtEnd(t, e.device)
	e.pd, err = e.device.NewPD()
	rig.Check(t, err)
	rig.CloseAtEnd(t, e.pd)
	for _, cq := range []**verbs.CQ{&e.sends, &e.arrived} {
		*cq, err = e.device.NewCQ(verbs.CQOptions{})
		rig.Check(t, err)
		rig.CloseAtEnd(t, *cq)
	}
	e.qp, err = e.pd.NewQP(verbs.QPOptions{SendCQ: e.sends, RecvCQ: e.arrived})
	rig.Check(t, err)
	rig.CloseAtEnd(t, e.qp)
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
	listener, err := e.device.Listen(address, verbs.ListenOptions{HandshakeTimeout: patience})
	rig.Check(e.t, err)
	rig.CloseAtEnd(e.t, listener)
	return listener
}

func (e *endpoint) postRecv(into []verbs.Piece) {
	e.t.Helper()
	_, err := e.qp.PostRecv([]verbs.RecvRequest{{Local: into}})
	rig.Check(e.t, err)
}

// try posts a request and returns its completion.
func (e *endpoint) try(request verbs.SendRequest) verbs.Completion {
	e.t.Helper()
	_, err := e.qp.PostSend([]verbs.SendRequest{request})
	rig.Check(e.t, err)
	return e.next(e.sends)
}

// do posts a request that must succeed.
func (e *endpoint) do(request verbs.SendRequest) {
	e.t.Helper()
	if c := e.try(request); c.Status != verbs.StatusSuccess {
		e.t.Fatalf("%v: %v (%v)", request.Op, c.Status, e.qp.Err())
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
