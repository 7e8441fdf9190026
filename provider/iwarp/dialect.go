package iwarp

import (
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/ddp"
	"github.com/darter-rdma/darter/internal/wire/mpa"
	"github.com/darter-rdma/darter/internal/wire/rdmap"
)

// This file finds out whether the peer is Darter, with nothing but standard frames. The initiator's
// ready-to-receive Write is a greeting, and a responder that knows it starts its own first message
// with one. So each end's first frame decides.

type dialect uint8

const (
	standard dialect = iota
	extended
	undecided
)

var greetingHeader = ddp.Header{
	Tagged: true, Last: true, Control: rdmap.Write.Control(), STag: sinkSTag, Offset: greetingOffset(sys.ResetDropsInput),
}

// greetingOffset asks the peer to stay if need be: whatever this end sent to a closed socket would draw a reset.
func greetingOffset(resetDropsInput bool) uint64 {
	if resetDropsInput {
		return rdmap.Greeting + rdmap.AwaitMyEnd + rdmap.ExtensionVersion
	}
	return rdmap.Greeting + rdmap.ExtensionVersion
}

// learnDialect looks at the peer's first frame.
func (c *conn) learnDialect(f *frame) {
	h := &f.header
	if c.dialect = standard; h.Tagged && h.Control == rdmap.Write.Control() && f.length == 0 && rdmap.Greets(h.Offset) {
		c.awaitsEnd = h.Offset&rdmap.AwaitMyEnd != 0
		if c.dialect = extended; c.out.queued == 0 {
			// Sent unasked, it could meet a peer that has said everything and left, whose TCP would
			// then drop what it has yet to deliver.
			c.out.preface = make([]byte, mpa.FrameSize(greetingHeader.Size()))
			encodeFrame(c.out.preface, &greetingHeader, nil, c.out.crc)
		}
	}
}

// awaitsDialect reports whether a request had better wait for the peer's first frame, and makes
// sure that one comes. On a connection that allows no reads it can't.
func (c *conn) awaitsDialect() bool {
	if c.dialect != undecided || c.qp.Attrs.MaxReads == 0 {
		return false
	}
	if c.rtr == 0 && c.qp.Send.Fetches() == 0 {
		c.readNothing()
	}
	return true
}

func (c *conn) parseControl(control byte) (rdmap.Opcode, error) {
	if c.dialect == extended {
		return rdmap.ParseExtended(control)
	}
	return rdmap.ParseControl(control)
}
