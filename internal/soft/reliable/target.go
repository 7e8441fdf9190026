package reliable

import (
	"bytes"
	"fmt"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/rc"
	"github.com/darter-rdma/darter/internal/soft/region"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

// A Target carries out peers' accesses, for an rc.Host. An access is checked whole, and again for each
// packet, so that a revocation stops the rest. It keeps nothing of a connection, so those under one link
// can share it.
type Target struct {
	// Memory resolves keys.
	Memory *region.View

	decoders *decoders // nil until one is needed
}

type decoders struct {
	writes, reads layout.Decoder
	read          *layout.Layout // what described decodes to, or nil
	described     []byte
}

func (t *Target) needDecoders() *decoders {
	if t.decoders == nil {
		t.decoders = new(decoders)
	}
	return t.decoders
}

func refuseAccess(what string, at verbs.Remote, n int, fault region.Fault) *rc.Refusal {
	syndrome := ib.AccessError
	if fault == region.Misaligned {
		syndrome = ib.InvalidRequest
	}
	return &rc.Refusal{
		Syndrome: syndrome, Status: verbs.StatusLocalAccess,
		Reason: fmt.Sprintf("refused the peer's %s of %d bytes at %#x with key %#x: %v", what, n, at.Addr, at.Key, fault),
	}
}

// Malformed returns the refusal of something that the peer shouldn't have sent.
func Malformed(what string) *rc.Refusal {
	return &rc.Refusal{Syndrome: ib.InvalidRequest, Status: verbs.StatusBadResponse, Reason: "the peer sent " + what}
}

// Write stores a packet of a write, and leaves its immediate data to the caller.
func (t *Target) Write(p *ib.Packet, in *rc.Incoming) *rc.Refusal {
	if p.Opcode == ib.PatternWrite {
		return t.writeDescribed(p)
	}
	dst, refusal := t.sink(in)
	if refusal == nil {
		sys.CopyOrdered(dst[in.Offset:], p.Payload)
	}
	return refusal
}

func (t *Target) sink(in *rc.Incoming) ([]byte, *rc.Refusal) {
	at := verbs.Remote{Addr: in.Addr, Key: in.Key}
	dst, _, fault := t.Memory.Remote(at, in.Length, verbs.RemoteWrite)
	if fault != region.Allowed {
		return nil, refuseAccess("write", at, in.Length, fault)
	}
	return dst, nil
}

func (t *Target) writeDescribed(p *ib.Packet) *rc.Refusal {
	pattern, used, err := t.needDecoders().writes.Part(p.Payload)
	if err != nil || pattern.Size() != len(p.Payload)-used {
		return Malformed("a write with a bad description")
	}
	at := verbs.Remote{Addr: p.Addr, Key: p.Key}
	dst, _, fault := t.Memory.Remote(at, pattern.Extent(), verbs.RemoteWrite)
	if fault != region.Allowed {
		return refuseAccess("write", at, pattern.Extent(), fault)
	}
	layout.Area{Bytes: dst, Layout: pattern}.Scatter(0, p.Payload[used:])
	sys.OrderStores()
	return nil
}

// describedBy returns what a read selects, or nil if that is unsound.
func (t *Target) describedBy(read *rc.Read) *layout.Layout {
	d := t.needDecoders()
	if !bytes.Equal(d.described, read.Description) {
		pattern, used, err := d.reads.Part(read.Description)
		if d.read, d.described = pattern, append(d.described[:0], read.Description...); err != nil || used != len(read.Description) {
			d.read = nil
		}
	}
	if d.read == nil || d.read.Size() < read.Length {
		return nil
	}
	return d.read
}

// source returns an area whose last bytes are those of a read.
func (t *Target) source(read *rc.Read) (area layout.Area, _ *rc.Refusal) {
	at, reach := verbs.Remote{Addr: read.Addr, Key: read.Key}, read.Length
	if len(read.Description) > 0 {
		if area.Layout = t.describedBy(read); area.Layout == nil {
			return area, Malformed("a read with a bad description")
		}
		reach = area.Layout.Extent()
	}
	var fault region.Fault
	if area.Bytes, _, fault = t.Memory.Remote(at, reach, verbs.RemoteRead); fault != region.Allowed {
		return area, refuseAccess("read", at, reach, fault)
	}
	return area, nil
}

// Admit is that of rc.Host.
func (t *Target) Admit(read *rc.Read) *rc.Refusal {
	_, refusal := t.source(read)
	return refusal
}

// Respond is rc.Host's SendResponse.
func (t *Target) Respond(by Framer, p *ib.Packet, read *rc.Read, offset, n int) *rc.Refusal {
	area, refusal := t.source(read)
	if refusal == nil {
		area.Gather(by.Open(p, n), area.Size()-read.Length+offset)
		by.Seal(true)
	}
	return refusal
}

// Apply is that of rc.Host.
func (t *Target) Apply(p *ib.Packet) (old uint64, _ *rc.Refusal) {
	at := verbs.Remote{Addr: p.Addr, Key: p.Key}
	word, _, fault := t.Memory.Word(at)
	if fault != region.Allowed {
		return 0, refuseAccess("atomic", at, 8, fault)
	}
	return sys.Apply(sys.View[atomic.Uint64](word), p.Opcode == ib.CompareSwap, p.Operand, p.Compare), nil
}
