package rig

import (
	"bytes"
	"context"
	"testing"
	"time"

	"github.com/darter-rdma/darter/verbs"
)

// AllAccess lets a region be used for any transfer.
const AllAccess = verbs.LocalWrite | verbs.RemoteRead | verbs.RemoteWrite | verbs.RemoteAtomic

// A Host is a device with one protection domain.
type Host struct {
	t      testing.TB
	Device *verbs.Device
	PD     *verbs.PD
}

// NewHost opens a device.
func NewHost(t testing.TB, open func() (*verbs.Device, error)) *Host {
	t.Helper()
	device, err := open()
	Check(t, err)
	CloseAtEnd(t, device)
	pd, err := device.NewPD()
	Check(t, err)
	CloseAtEnd(t, pd)
	return &Host{t, device, pd}
}

// Alloc returns an allocated region with AllAccess.
func (h *Host) Alloc(size int) *verbs.MR {
	h.t.Helper()
	mr, err := h.PD.Alloc(size, verbs.MROptions{Access: AllAccess})
	Check(h.t, err)
	CloseAtEnd(h.t, mr)
	return mr
}

// Register returns a region over buf with AllAccess.
func (h *Host) Register(buf []byte) *verbs.MR {
	h.t.Helper()
	mr, err := h.PD.Register(buf, verbs.MROptions{Access: AllAccess})
	Check(h.t, err)
	CloseAtEnd(h.t, mr)
	return mr
}

// Heap returns a region on Go's heap with AllAccess.
func (h *Host) Heap(size int) *verbs.MR {
	h.t.Helper()
	return h.Register(make([]byte, size))
}

// Snapshot copies a region that peers may be using. The queries order the copy
// after the device's earlier accesses, in a way that the race detector can see.
func Snapshot(mr *verbs.MR, ends ...*End) []byte {
	for _, e := range ends {
		e.QP.Query()
	}
	return bytes.Clone(mr.Bytes())
}

// Listen starts a listener.
func (h *Host) Listen(address string, options verbs.ListenOptions) *verbs.Listener {
	h.t.Helper()
	ln, err := h.Device.Listen(address, options)
	Check(h.t, err)
	CloseAtEnd(h.t, ln)
	return ln
}

// ListenLocally starts a listener on a free port of the loopback address.
func (h *Host) ListenLocally() *verbs.Listener {
	h.t.Helper()
	return h.Listen("127.0.0.1:0", verbs.ListenOptions{})
}

// An End is a queue pair with a completion queue of its own.
type End struct {
	t  testing.TB
	QP *verbs.QP
	CQ *verbs.CQ
}

// Depth is the depth of an End's queues.
const Depth = 512

// NewEnd returns an end that isn't connected.
func (h *Host) NewEnd() *End {
	h.t.Helper()
	cq, err := h.Device.NewCQ(verbs.CQOptions{Depth: 4 * Depth})
	Check(h.t, err)
	CloseAtEnd(h.t, cq)
	qp, err := h.PD.NewQP(verbs.QPOptions{SendCQ: cq, SendDepth: Depth, RecvDepth: Depth})
	Check(h.t, err)
	CloseAtEnd(h.t, qp)
	return &End{h.t, qp, cq}
}

// Connect connects the end, and returns it.
func (e *End) Connect(address string) *End {
	e.t.Helper()
	_, err := e.QP.Connect(Context(e.t), address, verbs.ConnOptions{})
	Check(e.t, err)
	return e
}

// Accept connects the end to the listener's next client, and returns it.
func (e *End) Accept(ln *verbs.Listener) *End {
	e.t.Helper()
	request, err := ln.Next(Context(e.t))
	Check(e.t, err)
	Check(e.t, request.Accept(Context(e.t), e.QP, verbs.ConnOptions{}))
	return e
}

// Join connects the end to another in this process, by way of the other's listener.
func (e *End) Join(other *End, ln *verbs.Listener) {
	e.t.Helper()
	ctx, connected := Context(e.t), make(chan error, 1)
	go func() {
		_, err := e.QP.Connect(ctx, ln.Addr().String(), verbs.ConnOptions{})
		connected <- err
	}()
	other.Accept(ln)
	Check(e.t, <-connected)
}

// ConnectOutOfBand makes a queue pair ready to exchange messages with the one at an address.
func ConnectOutOfBand(t testing.TB, qp *verbs.QP, peer verbs.QPAddress) {
	t.Helper()
	Check(t, qp.Modify(verbs.QPAttrs{State: verbs.StateReadyToReceive, Peer: peer}, verbs.AttrState|verbs.AttrPeer))
	Check(t, qp.Modify(verbs.QPAttrs{State: verbs.StateReadyToSend}, verbs.AttrState))
}

// SetTimeout sets [verbs.QPAttrs.Timeout].
func (e *End) SetTimeout(timeout time.Duration) {
	e.t.Helper()
	Check(e.t, e.QP.Modify(verbs.QPAttrs{Timeout: timeout}, verbs.AttrTimeout))
}

// Request returns a request for an operation on the first n bytes of a region.
func Request(op verbs.Op, local *verbs.MR, n int, remote verbs.Remote) verbs.SendRequest {
	return verbs.SendRequest{Op: op, Local: []verbs.Piece{local.Slice(0, n)}, Remote: remote}
}

// Post posts requests to the send queue.
func (e *End) Post(requests ...verbs.SendRequest) {
	if _, err := e.QP.PostSend(requests); err != nil {
		e.t.Helper()
		e.t.Fatal(err)
	}
}

// Receive posts one receive.
func (e *End) Receive(id uint64, pieces ...verbs.Piece) {
	if _, err := e.QP.PostRecv([]verbs.RecvRequest{{ID: id, Local: pieces}}); err != nil {
		e.t.Helper()
		e.t.Fatal(err)
	}
}

// Next waits for a completion.
func (e *End) Next() verbs.Completion {
	ctx, cancel := context.WithTimeout(context.Background(), patienceHere())
	defer cancel()
	var c [1]verbs.Completion
	if _, err := e.CQ.Wait(ctx, c[:]); err != nil {
		e.t.Helper()
		e.t.Fatalf("no completion: %v (the queue pair's error is %v)", err, e.QP.Err())
	}
	return c[0]
}

// Succeed waits for a completion, which must be a success.
func (e *End) Succeed() verbs.Completion {
	e.t.Helper()
	c := e.Next()
	if c.Status != verbs.StatusSuccess {
		e.t.Fatalf("%v %d: %v (%v)", c.Op, c.ID, c.Status, e.QP.Err())
	}
	return c
}

// Do carries out requests one at a time. Each must succeed.
func (e *End) Do(requests ...verbs.SendRequest) {
	e.t.Helper()
	for _, r := range requests {
		e.Post(r)
		e.Succeed()
	}
}

// Failure waits until the queue pair has failed, without polling, and returns why.
func (e *End) Failure() error {
	e.t.Helper()
	Eventually(e.t, "the queue pair fails", func() bool { return e.QP.Err() != nil })
	return e.QP.Err()
}

// Probe is a request that moves nothing, but needs the peer's answer on every
// transport, and so shows that the peer has dealt with all before it.
var Probe = verbs.SendRequest{Op: verbs.OpRead}
