package iwarp

import (
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/soft/region"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/ddp"
	"github.com/darter-rdma/darter/internal/wire/rdmap"
	"github.com/darter-rdma/darter/verbs"
)

// An inbound is one of the peer's reads or atomics, waiting for its response. Its
// key is checked when its turn comes, and again for each frame.
type inbound struct {
	frame  frame // that brought it
	read   rdmap.Read
	atomic rdmap.Atomic
	part   []byte // the description of a patterned read
}

// frameResponse adds the next frame of the responses, if there is one that can go.
func (c *conn) frameResponse() bool {
	if c.inbound.Len() == 0 || c.ended {
		return false
	}
	request := c.inbound.At(0)
	if request.frame.opcode == rdmap.AtomicRequest {
		return c.answerAtomic(request)
	}
	return c.answerRead(request)
}

func (c *conn) answerRead(request *inbound) bool {
	read := &request.read
	at := verbs.Remote{Addr: read.SourceOffset, Key: read.SourceSTag}
	if uint64(read.Size) > maxMessage {
		return c.refuseAccess(&request.frame, read, at, region.OutOfBounds)
	}
	var source layout.Area
	reach := int(read.Size)
	if request.frame.opcode == rdmap.PatternRead {
		if source.Layout = c.describedBy(request); source.Layout == nil {
			return c.violation(rdmap.StreamCatastrophic, &request.frame)
		}
		reach = source.Layout.Extent()
	}
	var fault region.Fault
	if source.Bytes, _, fault = c.qp.Memory.Remote(at, reach, verbs.RemoteRead); fault != region.Allowed {
		return c.refuseAccess(&request.frame, read, at, fault)
	}
	h := ddp.Header{Tagged: true, Control: rdmap.ReadResponse.Control(), STag: read.SinkSTag, Offset: read.SinkOffset + uint64(c.answered)}
	n, start, run := c.share(&h, int(read.Size)-c.answered), c.answered, int(read.Size)-c.answered
	if source.Layout != nil {
		start, run = source.Layout.Run(c.answered)
	}
	// The program may change these bytes at any time, so a CRC must be of a copy.
	inPlace := !c.out.crc && (run >= n && n >= minInPlace || run >= minDirect && n >= minDirect)
	if inPlace {
		n = min(n, run)
	}
	switch h.Last = c.answered+n == int(read.Size); {
	case inPlace && c.out.hasRoom(0):
		c.out.addInPlace(&h, source.Bytes[start:][:n], verbs.Piece{Addr: at.Addr + uint64(start), Key: at.Key}, fromPeersRead)
		c.readMark = c.out.queued
	case !inPlace && c.out.hasRoom(n):
		frame, payload := c.out.open(&h, n)
		source.Gather(payload, c.answered)
		c.out.seal(frame)
	default:
		return false
	}
	if c.answered += n; h.Last {
		c.finishResponse()
	}
	return true
}

func (c *conn) finishResponse() {
	c.inbound.Pop()
	c.answered, c.answering = 0, false
}

func (c *conn) answerAtomic(request *inbound) bool {
	// An earlier read must have taken its bytes first.
	if c.out.written < c.readMark || !c.out.hasRoom(rdmap.AtomicResultSize) {
		return false
	}
	at := verbs.Remote{Addr: request.atomic.Offset, Key: request.atomic.STag}
	b, _, fault := c.qp.Memory.Word(at)
	if fault != region.Allowed {
		return c.refuseAccess(&request.frame, nil, at, fault)
	}
	word := sys.View[atomic.Uint64](b)
	result := rdmap.AtomicResult{ID: request.atomic.ID, Original: word.Load()}
	for !word.CompareAndSwap(result.Original, request.atomic.Apply(result.Original)) {
		result.Original = word.Load()
	}
	var payload [rdmap.AtomicResultSize]byte
	result.Put(payload[:])
	c.addControl(rdmap.AtomicResponse, payload[:])
	c.finishResponse()
	return true
}
