package iwarp

import (
	"errors"
	"fmt"

	"github.com/darter-rdma/darter/internal/soft/region"
	"github.com/darter-rdma/darter/internal/soft/workq"
	"github.com/darter-rdma/darter/internal/wire/ddp"
	"github.com/darter-rdma/darter/internal/wire/mpa"
	"github.com/darter-rdma/darter/internal/wire/rdmap"
	"github.com/darter-rdma/darter/verbs"
)

// The functions here that end the connection return false, for their callers to
// pass on. Over an unverified header they only return.

// blame has End send a Terminate that quotes f, unless that is nil.
func (c *conn) blame(cause rdmap.Cause, f *frame) {
	c.termination.Cause = cause
	if f != nil {
		c.termination.HasSegment, c.termination.Segment = true, f.header
		c.termination.SegmentLength = uint16(f.header.Size() + f.length)
	}
}

// refuse ends the connection over a well-formed frame that can't be served.
func (c *conn) refuse(cause rdmap.Cause, f *frame, status verbs.Status, reason string) bool {
	if !c.in.unverified {
		c.blame(cause, f)
		c.qp.Fail(status, reason)
	}
	return false
}

// violation ends the connection over a frame that breaks the protocol.
func (c *conn) violation(cause rdmap.Cause, f *frame) bool {
	if !c.in.unverified {
		c.blame(cause, f)
		c.qp.FailOldest(verbs.StatusBadResponse, "the peer sent a bad frame: "+cause.String())
	}
	return false
}

func (c *conn) badCRC() bool {
	c.muted = false
	return c.violation(rdmap.BadCRC, nil)
}

func (c *conn) malformed(err error, f *frame) bool {
	if errors.Is(err, rdmap.ErrOpcode) {
		return c.violation(rdmap.UnexpectedOpcode, f)
	}
	return c.violation(rdmap.StreamCatastrophic, f)
}

// accessCauses gives the cause for a fault in a write, which is DDP's to report, and
// in a read or atomic, which is RDMAP's. DDP has no code for a missing right.
var accessCauses = [...]struct{ tagged, untagged rdmap.Cause }{
	region.WrongKey:    {rdmap.TaggedInvalidSTag, rdmap.InvalidSTag},
	region.WrongDomain: {rdmap.TaggedSTagNotAssociated, rdmap.STagNotAssociated},
	region.NoRight:     {rdmap.AccessViolation, rdmap.AccessViolation},
	region.OutOfBounds: {rdmap.TaggedBoundsViolation, rdmap.BoundsViolation},
	region.Misaligned:  {untagged: rdmap.StreamCatastrophic},
}

func (c *conn) refuseAccess(f *frame, read *rdmap.Read, at verbs.Remote, fault region.Fault) bool {
	cause := accessCauses[fault].untagged
	if f.header.Tagged {
		cause = accessCauses[fault].tagged
	}
	if read != nil {
		c.termination.HasRead, c.termination.Read = true, read.After(uint32(c.answered))
	}
	return c.refuse(cause, f, verbs.StatusLocalAccess,
		fmt.Sprintf("refused the peer's %v at %#x with key %#x: %v", f.opcode, at.Addr, at.Key, fault))
}

// terminated handles the peer's Terminate.
func (c *conn) terminated(payload []byte) {
	c.broken = errTerminated
	var t rdmap.Termination
	if t.Parse(payload) != nil {
		c.qp.FailOldest(verbs.StatusBadResponse, "the peer terminated the connection without a cause")
		return
	}
	if t.Cause == rdmap.LocalCatastrophic {
		c.qp.PeerLeft("the peer's queue pair failed")
		return
	}
	if t.Cause == rdmap.InsufficientIRD && c.out.written > 0 {
		// That can only answer an MPA reply. It is how siw spells its refusal of
		// atomics and immediate data.
		t.Cause = rdmap.UnexpectedOpcode
	}
	// A refused send or write has usually completed already, so only the queue pair
	// can report it.
	fault := terminationError(&t)
	var refused *workq.Request
	switch h := &t.Segment; {
	case !t.HasSegment:
		if !t.Cause.Protection() && c.qp.Send.InFlight() > 0 {
			refused = c.qp.Send.At(0) // the stream is at fault, as in a timeout
		}
	case h.Tagged || h.Queue == rdmap.QueueSend:
		refused = c.refusedPayload(h)
	case h.Queue == rdmap.QueueRequest:
		refused = c.refusedFetch(&t)
	}
	if refused != nil {
		refused.Status = fault.Status
	}
	c.qp.Fail(fault.Status, fault.Reason)
}

func terminationError(t *rdmap.Termination) *verbs.QPError {
	return &verbs.QPError{Status: remoteStatus(t), Reason: "the peer terminated the connection: " + t.Cause.String()}
}

// refusedPayload returns the unfinished send or write that has a frame with header h,
// or nil.
func (c *conn) refusedPayload(h *ddp.Header) (match *workq.Request) {
	send := &c.qp.Send
	// Count back from the request being framed, which would take the next MSN.
	msn := c.sentMSN[rdmap.QueueSend] + 1
	for i := min(send.Issued(), send.InFlight()-1); i >= 0; i-- {
		r := send.At(i)
		numbered := r.Op < verbs.OpWrite || r.Op == verbs.OpWriteImmediate
		if numbered && i < send.Issued() {
			msn--
		}
		writes := r.Op == verbs.OpWrite || r.Op == verbs.OpWriteImmediate
		if h.Tagged && writes && h.STag == r.Remote.Key && h.Offset-r.Remote.Addr < uint64(r.Reach()) ||
			!h.Tagged && numbered && h.MSN == msn {
			match = r
		}
	}
	return match
}

// refusedFetch returns the read or atomic that t quotes, or nil. siw quotes a read
// with a wrong MSN, so what the read asked for counts for more.
func (c *conn) refusedFetch(t *rdmap.Termination) (match *workq.Request) {
	source := verbs.Remote{Addr: t.Read.SourceOffset, Key: t.Read.SourceSTag}
	for i := range c.qp.Send.Fetches() {
		r := c.qp.Send.Fetch(i)
		answered := int64(r.Length) - int64(t.Read.Size) // a read that is under way is quoted as its rest
		switch {
		case t.HasRead && (r.Op != verbs.OpRead || answered < 0 || r.Source.At(int(answered)) != source):
		case t.Segment.MSN == c.oldestFetchMSN()+uint32(i):
			return r.Request
		case t.HasRead && answered == 0 && match == nil:
			match = r.Request
		}
	}
	return match
}

var errTerminated = errors.New("the peer has sent a Terminate")

func remoteStatus(t *rdmap.Termination) verbs.Status {
	switch t.Cause {
	case rdmap.NoBuffer:
		if t.Segment.Queue == rdmap.QueueSend {
			return verbs.StatusReceiverNotReady
		}
	case rdmap.DDPCatastrophic, rdmap.GlobalCatastrophic, rdmap.ConnectionLost, rdmap.BadCRC, rdmap.MPACatastrophic:
		return verbs.StatusRemoteOperation
	}
	if t.Cause.Protection() {
		return verbs.StatusRemoteAccess
	}
	return verbs.StatusRemoteInvalidRequest
}

func terminateFrame(t *rdmap.Termination, crc bool) []byte {
	payload := make([]byte, rdmap.MaxTerminationSize)
	payload = payload[:t.Put(payload)]
	h := ddp.Header{Last: true, Control: rdmap.Terminate.Control(), Queue: rdmap.QueueTerminate, MSN: 1}
	frame := make([]byte, mpa.FrameSize(h.Size()+len(payload)))
	encodeFrame(frame, &h, payload, crc)
	return frame
}
