package reliable

import (
	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/rc"
	"github.com/darter-rdma/darter/internal/soft/workq"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

// This file applies remote patterns. Darter gets packets that each describe their own part. Any other peer
// gets a standard request for each run.

// A Describer describes the parts of remote patterns, anew whenever their packet is sent. What it returns
// is good until the next call.
type Describer struct {
	// MTU is the connection's.
	MTU int

	part *[ib.MaxMTU / 2]byte // nil until it is needed
}

func (d *Describer) buffer() []byte {
	if d.part == nil {
		d.part = new([ib.MaxMTU / 2]byte)
	}
	return d.part[:0]
}

// Write returns the description of the packet of a write that starts at offset, and its number of bytes.
// Loops take little room and lists much, so there are two tries.
func (d *Describer) Write(pattern *layout.Layout, offset int) (part []byte, n int) {
	buf, rest, room := d.buffer(), pattern.Size()-offset, 64
	limit := min(rest, d.MTU-room)
	if part, n = pattern.AppendPart(buf, offset, limit, room); n < limit {
		room = max(d.MTU/4, room)
		part, n = pattern.AppendPart(buf, offset, min(rest, d.MTU-room), room)
	}
	return part, n
}

// Read is Write for a request for at most limit bytes.
func (d *Describer) Read(pattern *layout.Layout, offset, limit int) (part []byte, n int) {
	return pattern.AppendPart(d.buffer(), offset, limit, d.MTU/2)
}

// cutWrite makes m the next part of r, and returns how many of r's bytes that has. Immediate data follows
// in an empty write, whose address tells Darter the length to report.
func (c *Conn) cutWrite(m *rc.Message[Part], r *workq.Request) (n int, last bool) {
	if c.issued == r.Length {
		m.Addr = uint64(r.Length)
		return 0, true
	}
	if c.extended {
		var part []byte
		part, n = c.describer.Write(r.RemotePattern, c.issued)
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
func (c *Conn) cutRead(m *rc.Message[Part], r *workq.Request) {
	if c.extended {
		part, n := c.describer.Read(r.RemotePattern, c.issued, m.Length)
		m.Opcode, m.Addr, m.Operand, m.Described, m.Length = ib.PatternRead, r.Remote.Addr, uint64(m.Length), len(part), n
	} else {
		at, n := r.RemotePattern.Run(c.issued)
		m.Addr, m.Length = r.Remote.Addr+uint64(at), min(m.Length, n)
	}
}
