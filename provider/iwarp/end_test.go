package iwarp

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/rdmap"
	"github.com/darter-rdma/darter/verbs"
)

const (
	// testPatience bounds one test, which has hung if it takes longer.
	testPatience = time.Minute

	fullAccess = verbs.LocalWrite | verbs.RemoteRead | verbs.RemoteWrite | verbs.RemoteAtomic
	// regionAddr is the address of every test region's first byte.
	regionAddr = 0x10000
	guardSize  = 64
)

// elsewhere is a place in the scripted peer's memory.
var elsewhere = verbs.Remote{Addr: 0x1122334455667788, Key: 0xA1B2C3D4}

func withAndWithoutCRC(t *testing.T, test func(t *testing.T, crc bool)) {
	t.Run("plain", func(t *testing.T) { test(t, false) })
	t.Run("crc", func(t *testing.T) { test(t, true) })
}

// noise returns n bytes that depend only on seed.
func noise(n int, seed byte) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b) // it can't fail
	return b
}

// An end is Darter's side of a connection to a scripted peer. It lasts as long as
// its test.
type end struct {
	t               *testing.T
	ctx             context.Context
	device          *verbs.Device
	pd              *verbs.PD
	sends, arrivals *verbs.CQ
	qp              *verbs.QP
}

func newEnd(t *testing.T, options Options) *end {
	t.Helper()
	t.Setenv("DARTER_IWARP_CRC", "")
	device, err := Open(options)
	rig.Check(t, err)
	return endOn(t, device)
}

func endOn(t *testing.T, device *verbs.Device) *end {
	t.Helper()
	rig.CloseAtEnd(t, device)
	pd, err := device.NewPD()
	rig.Check(t, err)
	rig.CloseAtEnd(t, pd)
	ctx, cancel := context.WithTimeout(t.Context(), testPatience)
	t.Cleanup(cancel)
	return (&end{t: t, ctx: ctx, device: device, pd: pd}).sibling()
}

// sibling returns an end with queues of its own, in the same protection domain.
func (e *end) sibling() *end {
	e.t.Helper()
	s := *e
	var err error
	for _, cq := range []**verbs.CQ{&s.sends, &s.arrivals} {
		*cq, err = e.device.NewCQ(verbs.CQOptions{})
		rig.Check(e.t, err)
		rig.CloseAtEnd(e.t, *cq)
	}
	s.qp, err = e.pd.NewQP(verbs.QPOptions{SendCQ: s.sends, RecvCQ: s.arrivals})
	rig.Check(e.t, err)
	rig.CloseAtEnd(e.t, s.qp)
	return &s
}

func (e *end) setReads(reads, peerReads int) {
	e.t.Helper()
	rig.Check(e.t, e.qp.Modify(verbs.QPAttrs{MaxReads: reads, MaxPeerReads: peerReads}, verbs.AttrMaxReads|verbs.AttrMaxPeerReads))
}

// region registers a copy of content, between guards that are checked when the
// test ends.
func (e *end) region(content []byte, access verbs.Access) *verbs.MR {
	e.t.Helper()
	guard := bytes.Repeat([]byte{0xEE}, guardSize)
	memory := bytes.Join([][]byte{guard, content, guard}, nil)
	e.t.Cleanup(func() {
		if !bytes.HasPrefix(memory, guard) || !bytes.HasSuffix(memory, guard) {
			e.t.Error("bytes outside a region have changed")
		}
	})
	mr, err := e.pd.Register(memory[guardSize:][:len(content)], verbs.MROptions{Access: access, Addr: regionAddr})
	rig.Check(e.t, err)
	rig.CloseAtEnd(e.t, mr)
	return mr
}

func (e *end) blank(size int) *verbs.MR { return e.region(make([]byte, size), fullAccess) }

func allOf(mr *verbs.MR) []verbs.Piece { return []verbs.Piece{mr.Slice(0, len(mr.Bytes()))} }

func (e *end) expectContent(mr *verbs.MR, want []byte) {
	e.t.Helper()
	e.qp.Query() // shows the race detector an order even if nothing has been answered
	if !bytes.Equal(mr.Bytes(), want) {
		e.t.Fatalf("a region holds %.64x, want %.64x", mr.Bytes(), want)
	}
}

func (e *end) post(requests ...verbs.SendRequest) {
	e.t.Helper()
	_, err := e.qp.PostSend(requests)
	rig.Check(e.t, err)
}

func (e *end) postRecv(into []verbs.Piece) {
	e.t.Helper()
	_, err := e.qp.PostRecv([]verbs.RecvRequest{{Local: into}})
	rig.Check(e.t, err)
}

func (e *end) next(cq *verbs.CQ) verbs.Completion {
	e.t.Helper()
	var c [1]verbs.Completion
	_, err := cq.Wait(e.ctx, c[:])
	rig.Check(e.t, err)
	c[0].QPN = 0
	return c[0]
}

func (e *end) expect(cq *verbs.CQ, want verbs.Completion) {
	e.t.Helper()
	if got := e.next(cq); got != want {
		e.t.Fatalf("completion %+v, want %+v (the queue pair's error: %v)", got, want, e.qp.Err())
	}
}

func (e *end) expectStatus(cq *verbs.CQ, want verbs.Status) {
	e.t.Helper()
	if got := e.next(cq).Status; got != want {
		e.t.Fatalf("a request completed with %q, want %q (the queue pair's error: %v)", got, want, e.qp.Err())
	}
}

// ending waits for the connection to end, and returns why it did.
func (e *end) ending() error {
	e.t.Helper()
	event, err := e.device.NextEvent(e.ctx)
	rig.Check(e.t, err)
	if event.QP != e.qp {
		e.t.Fatalf("another object had the event %v: %v", event.Kind, event.Err)
	}
	return e.qp.Err()
}

func (e *end) expectFailure(want verbs.Status) (reason string) {
	e.t.Helper()
	err := e.ending()
	fault, ok := errors.AsType[*verbs.QPError](err)
	if !ok || fault.Status != want {
		e.t.Fatalf("the connection ended with %q, want %q", err, want)
	}
	return fault.Reason
}

// converse shows that the connection works in both directions.
func (e *end) converse(p *peer) {
	e.t.Helper()
	inbox := e.blank(4)
	e.postRecv(allOf(inbox))
	p.send(p.message(rdmap.Send, []byte("ping")))
	e.expect(e.arrivals, verbs.Completion{Op: verbs.OpRecv, Len: 4})
	e.expectContent(inbox, []byte("ping"))
	e.post(verbs.SendRequest{Op: verbs.OpSend, Inline: []byte("pong")})
	e.expectStatus(e.sends, verbs.StatusSuccess)
	if got := p.expect(rdmap.Send).payload; string(got) != "pong" {
		e.t.Fatalf("the peer got %q", got)
	}
}
