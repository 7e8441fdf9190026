package iwarp

import (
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
	}{
		"by its header":              {8, 2, false},
		"among equal reads":          {0, 2, true},
		"with siw's MSN":             {8, 8, true},
		"with another request's MSN": {8, 3, true},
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
			p.send(p.terminate(refusal))
			for _, status := range []verbs.Status{verbs.StatusFlushed, verbs.StatusRemoteAccess, verbs.StatusFlushed} {
				e.expectStatus(e.sends, status)
			}
		})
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
