package iwarp

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"runtime"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/mpa"
	"github.com/darter-rdma/darter/internal/wire/rdmap"
	"github.com/darter-rdma/darter/verbs"
)

const (
	fillSize  = 32 << 10
	fillFrame = fillSize + 24
)

// fill sends until TCP takes no more, and returns how many sends have completed.
func (e *end) fill() (sent int) {
	mr, completions := e.blank(fillSize), make([]verbs.Completion, 1)
	for ; ; sent++ {
		e.post(verbs.SendRequest{Op: verbs.OpSend, Local: allOf(mr)})
		ctx, cancel := context.WithTimeout(e.ctx, 200*time.Millisecond)
		_, err := e.sends.Wait(ctx, completions)
		if cancel(); err != nil {
			return sent
		}
	}
}

func TestCloseWaitsForASlowPeer(t *testing.T) {
	if !sys.SeesAcknowledgements {
		t.Skip("this system lacks a count of what the peer has taken")
	}
	e := newEnd(t, Options{})
	p := e.connected(false)
	sent, closed := e.fill(), make(chan error)
	go func() { closed <- e.qp.Close() }()

	// Three seconds outlast the wait for a peer that takes nothing.
	for range sent {
		time.Sleep(3 * time.Second / time.Duration(sent))
		p.take(fillFrame)
	}
	_, err := io.Copy(io.Discard, p.conn)
	rig.Check(t, errors.Join(err, p.conn.Close(), <-closed))
}

func TestCloseReportsWhatAStalledPeerHasNotTaken(t *testing.T) {
	e := newEnd(t, Options{})
	p := e.connected(false)
	sent := e.fill()
	if err := e.qp.Close(); !errors.Is(err, verbs.ErrTimeout) {
		t.Errorf("Close returned %v, want a timeout", err)
	}
	rig.Check(t, e.qp.Close())
	p.send(p.message(rdmap.Send, []byte("this would draw a reset from a closed socket")))
	p.take(sent * fillFrame)
}

// A peer on Windows would lose what it has yet to read, if something that it sent drew a reset.
func TestCloseAwaitsTheEndOfAPeerThatAsks(t *testing.T) {
	if asks := greetingHeader.Offset&rdmap.AwaitMyEnd != 0; asks != (runtime.GOOS == "windows") {
		t.Errorf("the greeting is %#x", greetingHeader.Offset)
	}
	for _, peerEnds := range []bool{true, false} {
		e := newEnd(t, Options{})
		p, _, _ := e.accept((&mpa.Startup{Revision: 2, Enhanced: true, PeerToPeer: true, RTR: mpa.RTRWrite}).Append(nil))
		p.send(taggedSegment(rdmap.Write, verbs.Remote{Addr: greetingOffset(true), Key: sinkSTag}, nil))
		e.post(verbs.SendRequest{Op: verbs.OpSend, Inline: []byte("last words")})
		e.expectStatus(e.sends, verbs.StatusSuccess)
		p.expect(rdmap.Write)
		p.expect(rdmap.Send)
		p.send(taggedSegment(rdmap.Write, elsewhere, nil)) // carries TCP's acknowledgement
		p.expectSilence()
		closed := make(chan error, 1)
		go func() { closed <- e.qp.Close() }()

		_, err := io.Copy(io.Discard, p.conn)
		rig.Check(t, err)
		for range 3 { // a reset would fail the next write
			p.send(p.message(rdmap.Send, nil))
			time.Sleep(10 * time.Millisecond)
		}
		if peerEnds {
			p.hangUp()
		}
		if err := <-closed; peerEnds || sys.SeesAcknowledgements {
			rig.Check(t, err)
		}
	}
}

func expectStatus(t *testing.T, err error, want verbs.Status) {
	t.Helper()
	if fault, ok := errors.AsType[*verbs.QPError](err); !ok || fault.Status != want {
		t.Errorf("the error is %v, want %q", err, want)
	}
}

func TestDisconnectReportsALateRefusal(t *testing.T) {
	e := newEnd(t, Options{})
	p := e.connected(false)
	e.post(verbs.SendRequest{Op: verbs.OpWrite, Inline: []byte("lost"), Remote: elsewhere})
	e.expectStatus(e.sends, verbs.StatusSuccess)
	result := make(chan error)
	go func() { result <- e.qp.Disconnect(e.ctx) }()

	write := p.expect(rdmap.Write)
	_, err := io.Copy(io.Discard, p.conn)
	rig.Check(t, err)
	p.send(p.message(rdmap.Send, noise(mpa.MaxULPDU/2, 1)),
		p.terminate(rdmap.Termination{Cause: rdmap.TaggedInvalidSTag, HasSegment: true, Segment: write.Header}))
	p.hangUp()
	expectStatus(t, <-result, verbs.StatusRemoteAccess)
	expectStatus(t, e.qp.Err(), verbs.StatusRemoteAccess)
}

func TestDisconnectReportsAReset(t *testing.T) {
	e := newEnd(t, Options{})
	p := e.connected(false)
	e.fill()
	result := make(chan error)
	go func() { result <- e.qp.Disconnect(e.ctx) }()
	for e.qp.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	rig.Check(t, p.conn.Close())
	expectStatus(t, <-result, verbs.StatusRemoteOperation)
}

func TestPostsDoNotHideAnUnansweredRead(t *testing.T) {
	e := newEnd(t, Options{})
	e.connected(false)
	rig.Check(t, e.qp.Modify(verbs.QPAttrs{Timeout: 100 * time.Millisecond}, verbs.AttrTimeout))
	e.post(verbs.SendRequest{Op: verbs.OpRead, Local: allOf(e.blank(8)), Remote: elsewhere})
	for beats := 0; e.qp.Err() == nil; beats++ {
		if beats == 120 {
			t.Fatal("the read hasn't timed out")
		}
		e.post(verbs.SendRequest{Op: verbs.OpWrite, Inline: []byte("beat"), Remote: elsewhere})
		time.Sleep(30 * time.Millisecond)
	}
	e.expectStatus(e.sends, verbs.StatusRetryExceeded)
}

func TestTerminateBlamesOnlyTheRequestThatItQuotes(t *testing.T) {
	for _, op := range []verbs.Op{verbs.OpSend, verbs.OpWrite} {
		for quoted, want := range []verbs.Status{verbs.StatusFlushed, verbs.StatusRemoteAccess} {
			e := newEnd(t, Options{})
			p := e.connected(false)
			e.post(verbs.SendRequest{Op: op, Inline: []byte("done"), Remote: elsewhere})
			e.expectStatus(e.sends, verbs.StatusSuccess)
			e.post(verbs.SendRequest{Op: op, Local: allOf(e.blank(64 << 20)), Remote: elsewhere.At(64)})
			frames := []segment{p.next(), p.next()}
			p.send(p.terminate(rdmap.Termination{Cause: rdmap.InvalidSTag, HasSegment: true, Segment: frames[quoted].Header}))
			e.expectStatus(e.sends, want)
		}
	}
}

func TestImmediateInsideAWrite(t *testing.T) {
	e := newEnd(t, Options{})
	p := e.connected(false)
	e.postRecv(nil)
	head, _ := taggedSegment(rdmap.Write, e.blank(100).Remote(0), noise(100, 1)).cut(40)
	p.send(head, p.message(rdmap.Immediate, make([]byte, rdmap.ImmediateSize)))
	p.expectTerminate(rdmap.UnexpectedOpcode)
	e.expectStatus(e.arrivals, verbs.StatusFlushed)
}

func FuzzFindTerminate(f *testing.F) {
	terminate := terminateFrame(&rdmap.Termination{Cause: rdmap.InvalidSTag}, false)
	f.Add(terminate, uint16(0))
	f.Add(append(noise(40, 1), terminate...), uint16(40))
	f.Fuzz(func(t *testing.T, stream []byte, skip uint16) {
		input := bytes.NewReader(stream)
		if _, err := findTerminate(bufio.NewReader(input), int(skip)); !errors.Is(err, io.EOF) || input.Len() > 0 {
			t.Errorf("the search ended with %v, %d bytes early", err, input.Len())
		}
	})
}
