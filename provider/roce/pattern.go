package roce

import (
	"bytes"

	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/rc"
	"github.com/darter-rdma/darter/internal/soft/region"
	"github.com/darter-rdma/darter/internal/soft/workq"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

// This file applies remote patterns. Darter gets packets that each describe their own part. Any other peer
// gets a standard request for each run. A description is made anew whenever its packet is sent.

// patterns is what only a connection that meets them needs.
type patterns struct {
	part          [ib.MaxMTU / 2]byte
	writes, reads layout.Decoder
	read          *layout.Layout // what described decodes to, or nil
	described     []byte
}

func (c *conn) needPatterns() *patterns {
	if c.patterns == nil {
		c.patterns = new(patterns)
	}
	return c.patterns
}

// describeWrite returns the description of the packet of r that starts at offset, and its number of bytes.
// Loops take little room and lists much, so there are two tries.
func (c *conn) describeWrite(r *workq.Request, offset int) (part []byte, n int) {
	buf, rest, room := c.needPatterns().part[:0], r.Length-offset, 64
	limit := min(rest, c.mtu-room)
	if part, n = r.RemotePattern.AppendPart(buf, offset, limit, room); n < limit {
		room = c.mtu / 4
		part, n = r.RemotePattern.AppendPart(buf, offset, min(rest, c.mtu-room), room)
	}
	return part, n
}

func (c *conn) describeRead(r *workq.Request, offset, limit int) (part []byte, n int) {
	return r.RemotePattern.AppendPart(c.needPatterns().part[:0], offset, limit, c.mtu/2)
}

// cutWrite makes m the next part of r, and returns how many of r's bytes that has. Immediate data follows
// in an empty write, whose address tells Darter the length to report.
func (c *conn) cutWrite(m *rc.Message[part], r *workq.Request) (n int, last bool) {
	if c.issued == r.Length {
		m.Addr = uint64(r.Length)
		return 0, true
	}
	if c.extended {
		var part []byte
		part, n = c.describeWrite(r, c.issued)
		m.Opcode, m.Addr, m.Length = ib.PatternWrite, r.Remote.Addr, len(part)+n
	} else {
		var at int
		at, n = r.RemotePattern.Run(c.issued)
		m.Opcode, m.Addr, m.Length = ib.WriteOnly, r.Remote.Addr+uint64(at), n
	}
	last = c.issued+n == r.Length && r.Op == verbs.OpWrite
	m.Solicited, m.Urgent = false, m.Urgent && last
	return n, last
}

// cutRead shortens m to what one request can ask for. The limit that it was described with is kept in Operand.
func (c *conn) cutRead(m *rc.Message[part], r *workq.Request) {
	if c.extended {
		part, n := c.describeRead(r, c.issued, m.Length)
		m.Opcode, m.Addr, m.Operand, m.Described, m.Length = ib.PatternRead, r.Remote.Addr, uint64(m.Length), len(part), n
	} else {
		at, n := r.RemotePattern.Run(c.issued)
		m.Addr, m.Length = r.Remote.Addr+uint64(at), min(m.Length, n)
	}
}

func (c *conn) placeDescribed(p *ib.Packet) *rc.Refusal {
	pattern, used, err := c.needPatterns().writes.Part(p.Payload)
	if err != nil || pattern.Size() != len(p.Payload)-used {
		return malformed("a write with a bad description")
	}
	at := verbs.Remote{Addr: p.Addr, Key: p.Key}
	dst, _, fault := c.qp.Memory.Remote(at, pattern.Extent(), verbs.RemoteWrite)
	if fault != region.Allowed {
		return refuseAccess("write", at, pattern.Extent(), fault)
	}
	layout.Area{Bytes: dst, Layout: pattern}.Scatter(0, p.Payload[used:])
	return nil
}

// describedBy returns what a read selects, or nil if that is unsound.
func (c *conn) describedBy(read *rc.Read) *layout.Layout {
	p := c.needPatterns()
	if !bytes.Equal(p.described, read.Description) {
		pattern, used, err := p.reads.Part(read.Description)
		if p.read, p.described = pattern, append(p.described[:0], read.Description...); err != nil || used != len(read.Description) {
			p.read = nil
		}
	}
	if p.read == nil || p.read.Size() < read.Length {
		return nil
	}
	return p.read
}
