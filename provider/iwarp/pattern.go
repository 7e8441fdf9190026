package iwarp

import (
	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/soft/region"
	"github.com/darter-rdma/darter/internal/soft/workq"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/ddp"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/internal/wire/rdmap"
	"github.com/darter-rdma/darter/verbs"
)

// This file applies patterns. A local one doesn't show on the wire. Of a remote one, each frame
// describes its own part, so the target keeps nothing between two. A peer that isn't Darter gets
// a standard Write or Read Request for each run instead.

// patterns is what only a connection that meets them needs.
type patterns struct {
	part          [rdmap.ReadSize + layout.MaxPart]byte
	runs          [sys.VectorSize / 2]verbs.Piece
	writes, reads layout.Decoder
	read          *layout.Layout // what the read that is being answered selects
}

func (c *conn) needPatterns() *patterns {
	if c.patterns == nil {
		c.patterns = new(patterns)
	}
	return c.patterns
}

// partRoom is the most of a frame that a description may take.
func (c *conn) partRoom() int { return min(layout.MaxPart, (c.frameSize-ddp.UntaggedSize)/2) }

// framePatterned is framePayload for a request with a pattern.
func (c *conn) framePatterned(r *workq.Request) bool {
	var h ddp.Header
	c.resume(&h, r)
	n := c.share(&h, r.Length-c.issued)
	describes := r.RemotePattern != nil && c.dialect == extended
	if describes {
		n = min(n, c.frameSize-h.Size()-c.partRoom())
	} else if r.RemotePattern != nil {
		at, run := r.RemotePattern.Run(c.issued)
		h.Offset, h.Last, n = r.Remote.Addr+uint64(at), true, min(n, run)
	}
	runs, n := c.longRuns(r, n)
	var part []byte
	if describes {
		h.Control, h.Offset = rdmap.PatternWrite.Control(), r.Remote.Addr
		part, n = r.RemotePattern.AppendPart(c.needPatterns().part[:0], c.issued, n, c.partRoom())
	}
	switch {
	case runs != nil && !c.out.hasRoom(len(part)) || runs == nil && !c.out.hasRoom(len(part)+n):
		return false
	case !c.qp.Memory.Check(r.Pieces, 0):
		c.qp.FailRequest(r, verbs.StatusLocalProtection, soft.RegionClosed)
		return false
	case c.issued+n == r.Length:
		c.endMessage(&h)
	}
	if runs != nil {
		c.out.addRuns(&h, part, runs, n, &c.qp.Memory)
	} else if !c.pack(&h, part, r, n) {
		return false
	}
	if c.issued += n; c.issued == r.Length {
		c.finishPayload(r)
	}
	return true
}

// longRuns returns the pieces of up to n more bytes of r, and their length. If the bytes are
// better packed, it returns nil and n.
func (c *conn) longRuns(r *workq.Request, n int) (runs []verbs.Piece, length int) {
	if n < minInPlace || len(r.Inline) > 0 || r.Pattern != nil && r.Pattern.MeanRun() < minInPlace {
		return nil, n
	}
	runs = c.needPatterns().runs[:0]
	for most := min(cap(runs), c.out.spareSpans()); length < n && len(runs) < most; {
		run := r.Rest(c.issued + length)
		runs, length = append(runs, run), min(length+run.Len, n)
	}
	return runs, length
}

// pack adds a frame with a copy of the next n bytes of r, behind a prefix.
func (c *conn) pack(h *ddp.Header, prefix []byte, r *workq.Request, n int) bool {
	frame, payload := c.out.open(h, len(prefix)+n)
	payload = payload[copy(payload, prefix):]
	if copy(payload, r.Inline[min(c.issued, len(r.Inline)):]) == 0 && !c.qp.Memory.Gather(payload, &r.List, c.issued) {
		c.out.retract(frame)
		c.qp.FailRequest(r, verbs.StatusLocalProtection, soft.RegionClosed)
		return false
	}
	c.out.seal(frame)
	return true
}

// frameReadPart asks for as much of a read as one request can. Responses may go between two.
func (c *conn) frameReadPart(r *workq.Request) bool {
	if c.qp.Send.Fetches() >= c.qp.Attrs.MaxReads || !c.out.hasRoom(rdmap.ReadSize+layout.MaxPart) {
		return false
	}
	opcode, source, payload := rdmap.PatternRead, r.Remote, c.needPatterns().part[:rdmap.ReadSize]
	var n int
	if c.dialect == extended {
		payload, n = r.RemotePattern.AppendPart(payload, c.asked, r.Length-c.asked, c.partRoom())
	} else {
		var at int
		at, n = r.RemotePattern.Run(c.asked)
		opcode, source = rdmap.ReadRequest, source.At(at)
	}
	read := rdmap.Read{SinkSTag: sinkSTag, Size: uint32(n), SourceSTag: source.Key, SourceOffset: source.Addr}
	read.Put(payload)
	c.addControl(opcode, payload)
	c.qp.Send.IssuePart(c.out.queued, source, c.asked, n)
	if c.asked += n; c.asked == r.Length {
		c.asked = 0
	}
	return true
}

// placeDescribed handles a frame of a patterned write. It checks all that the write reaches.
func (c *conn) placeDescribed(f *frame, payload []byte) bool {
	pattern, used, err := c.needPatterns().writes.Part(payload)
	if err != nil || pattern.Size() != len(payload)-used {
		return c.violation(rdmap.StreamCatastrophic, f)
	}
	at := verbs.Remote{Addr: f.header.Offset, Key: f.header.STag}
	dst, _, fault := c.qp.Memory.Remote(at, pattern.Extent(), verbs.RemoteWrite)
	if fault != region.Allowed {
		return c.refuseAccess(f, nil, at, fault)
	}
	layout.Area{Bytes: dst, Layout: pattern}.Scatter(0, payload[used:])
	sys.OrderStores()
	c.noteWrite(f, pattern.Size())
	return true
}

// keepDescribed takes the payload of a patterned read.
func (in *inbound) keepDescribed(payload []byte) error {
	if len(payload) < rdmap.ReadSize || len(payload) > rdmap.ReadSize+layout.MaxPart {
		return rdmap.ErrLength
	}
	in.part = append(in.part[:0], payload[rdmap.ReadSize:]...)
	return in.read.Parse(payload[:rdmap.ReadSize])
}

// describedBy returns what the oldest of the peer's requests selects, or nil if that is unsound.
func (c *conn) describedBy(request *inbound) *layout.Layout {
	p := c.needPatterns()
	if c.answered == 0 {
		var used int
		var err error
		if p.read, used, err = p.reads.Part(request.part); err != nil || used != len(request.part) || uint64(p.read.Size()) != uint64(request.read.Size) {
			return nil
		}
	}
	return p.read
}

// storePatterned is a shortcut to store's many short runs, and reports whether it applied.
func (c *conn) storePatterned(src []byte) bool {
	var list *region.List
	offset := c.in.placed
	switch {
	case c.in.frame.opcode == rdmap.Write:
		return false
	case c.in.frame.opcode == rdmap.ReadResponse:
		fetch := c.qp.Send.Fetch(0)
		list, offset = &fetch.List, offset+fetch.Offset+c.readOffset
	case c.qp.Inlet != nil:
		c.qp.Inlet.Store(offset+c.sendOffset-message.HeaderSize, src)
		return true
	default:
		list, offset = &c.qp.Receive().List, offset+c.sendOffset
	}
	return list.Pattern != nil && c.qp.Memory.Scatter(list, offset, src)
}
