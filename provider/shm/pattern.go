//go:build linux

package shm

import (
	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/soft/region"
	"github.com/darter-rdma/darter/internal/soft/workq"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// This file applies patterns. On mapped memory the initiator copies from one to the other.
// Otherwise the bytes are packed into the arena, and each fragment of a write says where its
// own go, so that the target keeps nothing between two.

// patterns is what only a connection that meets them needs.
type patterns struct {
	part          [layout.MaxPart]byte
	writes, reads layout.Decoder
	read          *layout.Layout // what the peer's current read selects
	bounce        [2 * minInProcess]byte
}

func (c *conn) needPatterns() *patterns {
	if c.patterns == nil {
		c.patterns = new(patterns)
	}
	return c.patterns
}

// minLentRun is the run from which a slot of its own costs less than packing.
const minLentRun = 4 << 10

func worthPacking(l *layout.Layout) bool { return l.MeanRun() < minLentRun }

// copyMapped is stepMapped for a patterned write or read. It takes the care of writeMapped
// and readMapped.
func (c *conn) copyMapped(r *workq.Request) (n int, ok bool) {
	local, at := layout.Area{Bytes: r.Inline}, c.issued
	if len(r.Inline) == 0 {
		var need verbs.Access
		if r.Op == verbs.OpRead {
			need = verbs.LocalWrite
		}
		var e *region.Entry
		if local, at, e = c.qp.Memory.Area(&r.List, c.issued, need); e == nil {
			c.qp.FailRequest(r, verbs.StatusLocalProtection, soft.RegionClosed)
			return 0, false
		}
	}
	n, remote := min(local.Size()-at, directStep), layout.Area{Layout: r.RemotePattern}
	if r.Op == verbs.OpRead {
		if remote.Bytes = c.reach(r.Remote, r.Reach(), verbs.RemoteRead); remote.Bytes == nil {
			return 0, false
		}
		layout.Copy(local, at, remote, c.issued, n)
		sys.Fence()
		return n, c.stillGranted()
	}
	c.own.writing.Store(r.Remote.Key)
	if remote.Bytes = c.reach(r.Remote, r.Reach(), verbs.RemoteWrite); remote.Bytes != nil {
		layout.Copy(remote, c.issued, local, at, n)
	}
	sys.Release32(&c.own.writing, 0)
	return n, remote.Bytes != nil
}

// stage returns n bytes of the arena for the next slot, or nil if the lane has no room. The
// caller fills them, and seals the slot.
func (w *writer) stage(e *envelope, n int) []byte {
	if w.room() == 0 {
		return nil
	}
	at, ok := w.reserve(n)
	if !ok {
		return nil
	}
	e.carrier = inArena
	*sys.View[reference](w.slot(w.sent).body[:]) = reference{at: at, length: uint64(n)}
	return w.lane.arena[at:][:n]
}

// pack publishes the next bytes of a patterned send or write, and returns their number.
func (c *conn) pack(r *workq.Request, e *envelope) (n int, ok bool) {
	var part []byte
	if n = min(r.Length-c.issued, maxInArena); r.RemotePattern != nil {
		part, n = r.RemotePattern.AppendPart(c.needPatterns().part[:0], c.issued, n, layout.MaxPart)
		e.flags |= described
	}
	b := c.requests.stage(e, padded(len(part))+n)
	if b == nil || !c.qp.Gather(b[padded(copy(b, part)):], r, c.issued) {
		return 0, false
	}
	c.seal(&c.requests, e)
	return n, true
}

// padded returns what a description of n bytes takes, so that the payload starts on a line.
func padded(n int) int { return (n + 63) &^ 63 }

// writeArea is write for the bytes of an area from offset on.
func (c *conn) writeArea(w *writer, e *envelope, src layout.Area, offset int, from *region.Entry) (n int, lent, ok bool) {
	switch {
	case src.Layout == nil:
		return c.write(w, e, src.Bytes[offset:], from)
	case !worthPacking(src.Layout):
		return c.write(w, e, src.Run(offset), from)
	}
	b := w.stage(e, min(src.Size()-offset, maxInArena))
	if b != nil {
		src.Gather(b, offset)
		c.seal(w, e)
	}
	return len(b), false, b != nil
}

// requestPart asks for as much of a read as one description covers.
func (c *conn) requestPart(r *workq.Request, e *envelope) bool {
	send := &c.qp.Send
	if send.Fetches() >= c.qp.Attrs.MaxReads {
		return false
	}
	part, n := r.RemotePattern.AppendPart(c.needPatterns().part[:0], c.issued, r.Length-c.issued, layout.MaxPart)
	e.flags, e.total = e.flags|described, uint32(n)
	if _, _, ok := c.write(&c.requests, e, part, nil); !ok {
		return false
	}
	c.sent(e.op, e.flags)
	send.IssuePart(0, r.Remote, c.issued, n)
	if c.issued += n; c.issued == r.Length {
		c.issued = 0
	}
	return true
}

// takeDescription splits it from a fragment of a write, and reports whether the two agree.
func (c *conn) takeDescription(f *fragment, e *envelope) bool {
	if e.op != verbs.OpWrite && e.op != verbs.OpWriteImmediate || f.carrier != inArena {
		return false
	}
	pattern, used, err := c.needPatterns().writes.Part(f.bytes)
	if err != nil || pattern.Size() != f.length-padded(used) {
		return false
	}
	f.pattern, f.bytes, f.length = pattern, f.bytes[padded(used):], pattern.Size()
	return true
}

func (c *conn) placeDescribed(e *envelope, f *fragment) bool {
	dst, _, ok := c.target(e, f.pattern.Extent(), verbs.RemoteWrite)
	if ok {
		layout.Area{Bytes: dst, Layout: f.pattern}.Scatter(0, f.bytes)
		sys.OrderStores()
	}
	return ok
}

// openDescribedRead keeps what a read selects, and reports whether that is sound.
func (c *conn) openDescribedRead(s *slot, e *envelope) bool {
	var f fragment
	if e.op != verbs.OpRead || !c.locate(&f, &c.inRequests, s, e) || f.carrier > inArena {
		return false
	}
	p := c.needPatterns()
	var err error
	p.read, _, err = p.reads.Part(f.bytes)
	return err == nil && uint64(p.read.Size()) == uint64(e.total)
}

// spread is fetch for all of f, into an area from offset on.
func (c *conn) spread(dst layout.Area, offset int, f *fragment) bool {
	switch f.carrier {
	case inProcess:
		return c.spreadFromProcess(dst, offset, f)
	case inSegment:
		if !c.stillLent() {
			return false
		}
		dst.Scatter(offset, f.bytes)
		sys.Fence()
		return c.stillLent()
	default:
		dst.Scatter(offset, f.bytes)
		return true
	}
}

// spreadFromProcess reads short runs by way of a buffer, since each read is a system call.
func (c *conn) spreadFromProcess(dst layout.Area, offset int, f *fragment) bool {
	for at := 0; at < f.length; {
		b := dst.Run(offset + at)
		bounced := len(b) < minInProcess
		if bounced {
			b = c.needPatterns().bounce[:]
		}
		if b = b[:min(len(b), f.length-at)]; !c.fetch(b, f, at, false) {
			return false
		}
		if bounced {
			dst.Scatter(offset+at, b)
		}
		at += len(b)
	}
	return true
}
