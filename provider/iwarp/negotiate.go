package iwarp

import (
	"cmp"
	"fmt"

	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/wire/mpa"
	"github.com/darter-rdma/darter/internal/wire/rdmap"
	"github.com/darter-rdma/darter/verbs"
)

// terms is what the startup frames settle.
type terms struct {
	initiator bool
	crc       bool
	// rtr is the message with which the initiator lets the responder transmit, or
	// zero if that is just its first frame.
	rtr mpa.RTR
	// The reads and atomics that may be outstanding from this end, and from the peer.
	reads, peerReads int
}

// offeredRTRs are the ready-to-receive messages that this end can send.
const offeredRTRs = mpa.RTRWrite | mpa.RTRRead

func newRequest(revision int, crc bool, attrs verbs.QPAttrs) mpa.Startup {
	request := mpa.Startup{Revision: uint8(revision), CRC: crc}
	if revision > 1 {
		request.Enhanced, request.PeerToPeer, request.RTR = true, true, offeredRTRs
		request.IRD, request.ORD = uint16(attrs.MaxPeerReads), uint16(attrs.MaxReads)
	}
	return request
}

// depth returns a read depth from a startup frame, or otherwise if it gives none.
func depth(s *mpa.Startup, value uint16, otherwise int) int {
	if !s.Enhanced || value == mpa.ReadDepthUnset {
		return otherwise
	}
	return int(value)
}

// first returns the cheapest of a set of ready-to-receive messages.
func first(set mpa.RTR) mpa.RTR {
	for _, rtr := range [...]mpa.RTR{mpa.RTRWrite, mpa.RTRRead, mpa.RTRSend} {
		if set&rtr != 0 {
			return rtr
		}
	}
	return 0
}

// checkRequest returns why a request can't be served, or nil.
func checkRequest(request *mpa.Startup) error {
	switch {
	case request.Revision != 1 && request.Revision != 2:
		return fmt.Errorf("the client speaks MPA revision %d, not 1 or 2", request.Revision)
	case request.Markers:
		return fmt.Errorf("the client needs MPA markers: %w", verbs.ErrUnsupported)
	}
	return nil
}

// newReply returns what any answer to request has, also a rejection: its dialect and mode, and no
// depth where it has left that to the programs.
func newReply(request *mpa.Startup) mpa.Startup {
	reply := mpa.Startup{Reply: true, Revision: min(max(request.Revision, 1), 2), Enhanced: request.Enhanced}
	if request.PeerToPeer {
		reply.PeerToPeer, reply.RTR = true, cmp.Or(first(request.RTR), mpa.RTRWrite)
	}
	if request.IRD == mpa.ReadDepthUnset {
		reply.ORD = mpa.ReadDepthUnset
	}
	if request.ORD == mpa.ReadDepthUnset {
		reply.IRD = mpa.ReadDepthUnset
	}
	return reply
}

// grantTerms is the responder's half of RFC 6581.
func grantTerms(request *mpa.Startup, crc bool, attrs verbs.QPAttrs) (mpa.Startup, terms) {
	reply := newReply(request)
	reply.CRC = crc || request.CRC
	t := terms{crc: reply.CRC, rtr: reply.RTR, reads: min(attrs.MaxReads, depth(request, request.IRD, soft.MaxReads)), peerReads: attrs.MaxPeerReads}
	if t.rtr == mpa.RTRRead {
		t.peerReads = max(t.peerReads, 1)
	}
	reply.IRD, reply.ORD = cmp.Or(reply.IRD, uint16(t.peerReads)), cmp.Or(reply.ORD, uint16(t.reads))
	if depth(request, request.ORD, -1) < 0 { // the peer won't learn of the limit
		t.peerReads = soft.MaxReads
	}
	return reply, t
}

// rejection returns the error for a reply that rejects. Its ORD may say why.
func rejection(request, reply *mpa.Startup) error {
	err := &verbs.RejectError{PrivateData: reply.PrivateData}
	if needed := depth(reply, reply.ORD, 0); needed > int(request.IRD) {
		return fmt.Errorf("%w, which wants %d reads outstanding; raise QPAttrs.MaxPeerReads from %d", err, needed, request.IRD)
	}
	return err
}

// A termsError is a reply that can't be agreed to.
type termsError struct {
	cause  rdmap.Cause // for the Terminate that tells the peer
	reason string
}

func (e *termsError) Error() string { return "the listener's MPA reply " + e.reason }

// takeTerms is the initiator's half of RFC 6581.
func takeTerms(request, reply *mpa.Startup) (terms, *termsError) {
	t := terms{
		initiator: true,
		crc:       request.CRC || reply.CRC,
		reads:     depth(reply, reply.IRD, soft.MaxReads),
		peerReads: max(int(request.IRD), depth(reply, reply.ORD, soft.MaxReads)),
	}
	if reply.PeerToPeer {
		t.rtr = first(reply.RTR & request.RTR)
	}
	switch {
	case reply.Revision < 1 || reply.Revision > request.Revision:
		return t, &termsError{rdmap.InvalidStartup, fmt.Sprintf("has revision %d", reply.Revision)}
	case reply.Markers:
		return t, &termsError{rdmap.MPACatastrophic, "asks for markers, which Darter doesn't send"}
	case reply.PeerToPeer && t.rtr == 0:
		return t, &termsError{rdmap.NoMatchingRTR, "wants a ready-to-receive message that wasn't offered"}
	case t.peerReads > soft.MaxReads:
		return t, &termsError{rdmap.InsufficientIRD, fmt.Sprintf("wants %d reads outstanding, more than %d", t.peerReads, soft.MaxReads)}
	}
	return t, nil
}
