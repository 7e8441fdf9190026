package iwarp

import (
	"bufio"
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/ddp"
	"github.com/darter-rdma/darter/internal/wire/mpa"
	"github.com/darter-rdma/darter/internal/wire/rdmap"
	"github.com/darter-rdma/darter/verbs"
)

func TestPeersTerminate(t *testing.T) {
	for cause, status := range map[rdmap.Cause]verbs.Status{
		rdmap.TaggedInvalidSTag:     verbs.StatusRemoteAccess,
		rdmap.TaggedBoundsViolation: verbs.StatusRemoteAccess,
		rdmap.CannotInvalidate:      verbs.StatusRemoteAccess,
		rdmap.NoBuffer:              verbs.StatusReceiverNotReady,
		rdmap.MessageTooLong:        verbs.StatusRemoteInvalidRequest,
		rdmap.UnexpectedOpcode:      verbs.StatusRemoteInvalidRequest,
		rdmap.BadCRC:                verbs.StatusRemoteOperation,
		0x3344:                      verbs.StatusRemoteInvalidRequest,
	} {
		e := newEnd(t, Options{})
		p := e.connected(true)
		p.send(p.terminate(rdmap.Termination{Cause: cause}))
		if reason := e.expectFailure(status); !strings.Contains(reason, cause.String()) {
			t.Errorf("%q is reported as %q", cause, reason)
		}
		p.expectEnd() // a Terminate gets none in return
	}
}

func TestTerminateWithoutFault(t *testing.T) {
	e := newEnd(t, Options{})
	p := e.connected(false)
	p.send(p.terminate(rdmap.Termination{Cause: rdmap.LocalCatastrophic}))
	if err := e.ending(); !errors.Is(err, verbs.ErrDisconnected) {
		t.Errorf("the connection ended with %v", err)
	}
	p.expectEnd()
}

func TestShortTerminate(t *testing.T) {
	e := newEnd(t, Options{})
	p := e.connected(false)
	p.send(p.message(rdmap.Terminate, []byte{0x11}))
	e.expectFailure(verbs.StatusBadResponse)
	p.expectEnd()
}

func TestTerminateFailsQuotedRead(t *testing.T) {
	for name, c := range map[string]struct {
		step    int // between the places that the reads are from
		msn     uint32
		hasRead bool
		done    uint32 // bytes that the peer has counted off
	}{
		"by its header":              {8, 2, false, 0},
		"by its rest":                {8, 2, true, 3},
		"among equal reads":          {0, 2, true, 0},
		"with siw's MSN":             {8, 8, true, 0},
		"with another request's MSN": {8, 3, true, 0},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnd(t, Options{})
			into := e.blank(8)
			p := e.connected(false)
			var reads [3]segment
			for i := range reads {
				e.post(verbs.SendRequest{Op: verbs.OpRead, Local: allOf(into), Remote: elsewhere.At(i * c.step)})
				reads[i], _ = p.expectRead()
			}
			refusal := rdmap.Termination{
				Cause: rdmap.BoundsViolation, HasSegment: true, HasRead: c.hasRead,
				Segment: reads[1].with(func(h *ddp.Header) { h.MSN = c.msn }).Header,
			}
			rig.Check(t, refusal.Read.Parse(reads[1].payload))
			refusal.Read = refusal.Read.After(c.done)
			p.send(p.terminate(refusal))
			for _, status := range []verbs.Status{verbs.StatusFlushed, verbs.StatusRemoteAccess, verbs.StatusFlushed} {
				e.expectStatus(e.sends, status)
			}
		})
	}
}

func TestTerminateQuotesTheRestOfARead(t *testing.T) {
	const size = 16 << 20 // more than the sockets hold
	e := newEnd(t, Options{})
	source := e.blank(size)
	from := source.Remote(0)
	p := e.connected(true)
	p.send(p.read(from, size))
	s, got := p.expect(rdmap.ReadResponse), 0
	rig.Check(t, source.Close())
	for ; s.Control == rdmap.ReadResponse.Control(); s = p.next() {
		got += len(s.payload)
	}
	want := rdmap.Read{
		SinkSTag: elsewhere.Key, SinkOffset: elsewhere.At(got).Addr, Size: uint32(size - got), SourceSTag: from.Key, SourceOffset: from.At(got).Addr,
	}
	if quoted := p.checkTerminate(s, rdmap.InvalidSTag).Read; quoted != want {
		t.Errorf("the Terminate quotes %+v, want %+v", quoted, want)
	}
}

func TestLastTerminateMayHaveReservedBits(t *testing.T) {
	var s script
	stream := s.encode(s.terminate(rdmap.Termination{Cause: rdmap.NoBuffer}).with(func(h *ddp.Header) { h.Control |= 0x30 }))
	if fault, _ := findTerminate(bufio.NewReader(bytes.NewReader(stream)), 0); fault == nil || fault.Status != verbs.StatusReceiverNotReady {
		t.Errorf("it is reported as %v", fault)
	}
}

// siw's bytes for an unexpected opcode are the standard's for too low an IRD.
func TestAmbiguousTerminate(t *testing.T) {
	payload := []byte{0x20, 0x06, 0, 0}
	expectCause := func(e *end, want rdmap.Cause) {
		t.Helper()
		if reason := e.expectFailure(verbs.StatusRemoteInvalidRequest); !strings.Contains(reason, want.String()) {
			t.Errorf("the reason is %q, want %q", reason, want)
		}
	}

	e := newEnd(t, Options{})
	request := enhanced(1, 1, mpa.RTRWrite)
	p, _, _ := e.accept(request.Append(nil))
	p.send(p.message(rdmap.Terminate, payload))
	expectCause(e, rdmap.InsufficientIRD)

	e = e.sibling()
	p = e.connected(false)
	e.post(verbs.SendRequest{Op: verbs.OpFetchAdd, Local: allOf(e.blank(8)), Remote: elsewhere})
	p.expectAtomic()
	p.send(p.message(rdmap.Terminate, payload))
	expectCause(e, rdmap.UnexpectedOpcode)
	e.expectStatus(e.sends, verbs.StatusRemoteInvalidRequest)
}
