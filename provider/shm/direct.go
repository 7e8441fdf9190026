//go:build linux

package shm

import (
	"encoding/binary"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/soft/workq"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// This file reaches the peer's memory with plain loads and stores. Whatever it
// can't do, faulty accesses included, goes through the ring for the peer to judge.

// directStep is how much is copied between two looks at the grant.
const directStep = 256 << 10

// A view is a private, checked copy of the grant that was used last.
type view struct {
	grant  *grant // nil if there is none
	stamp  uint64
	addr   uint64
	rights verbs.Access
	bytes  []byte
}

// look copies the grant for key, and reports whether there is one that is mapped.
func (c *conn) look(key uint32) bool {
	g := c.peer.grantFor(key)
	stamp := g.stamp.Load()
	if stamp == 0 || uint32(stamp) != key {
		return false
	}
	segment, start, size := c.mapping.imported(g.segment.Load()), g.offset.Load(), g.size.Load()
	if start >= uint64(len(segment)) || size > uint64(len(segment))-start {
		return false
	}
	c.mapping.view = view{g, stamp, g.addr.Load(), verbs.Access(g.rights.Load()), segment[start:][:size]}
	return c.stillGranted() // or the fields may be of two grants
}

func (c *conn) stillGranted() bool {
	v := &c.mapping.view
	return v.grant != nil && v.grant.stamp.Load() == v.stamp && c.peer.ended.Load() == 0
}

// reach returns the n bytes at a remote address, or nil if they aren't mapped with
// the right that is needed.
func (c *conn) reach(at verbs.Remote, n int, need verbs.Access) []byte {
	if !c.views(at.Key) && !c.look(at.Key) {
		return nil
	}
	return c.mapping.view.slice(at.Addr, n, need)
}

func (c *conn) views(key uint32) bool { return uint32(c.mapping.view.stamp) == key && c.stillGranted() }

func (v *view) slice(addr uint64, n int, need verbs.Access) []byte {
	if offset := addr - v.addr; v.rights&need != 0 && offset < uint64(len(v.bytes)) && uint(n) <= uint(len(v.bytes[offset:])) {
		return v.bytes[offset:][:n]
	}
	return nil
}

// reaches reports whether r can be done directly.
func (c *conn) reaches(r *workq.Request) bool {
	need := verbs.RemoteAtomic
	switch r.Op {
	case verbs.OpWrite:
		need = verbs.RemoteWrite
	case verbs.OpRead:
		need = verbs.RemoteRead
	}
	return len(c.reach(r.Remote, r.Reach(), need)) > 0
}

// writeMapped stores src at offset in a write of total bytes. The mark is set
// before the grant is read, and the peer clears the grant before it reads the mark,
// so a revocation either stops the copy or waits for it.
func (c *conn) writeMapped(at verbs.Remote, total, offset int, src []byte) bool {
	c.own.writing.Store(at.Key)
	dst := c.reach(at, total, verbs.RemoteWrite)
	if dst != nil {
		sys.CopyOrdered(dst[offset:], src)
	}
	sys.Release32(&c.own.writing, 0)
	return dst != nil
}

// stepMapped does the next part of r directly, and returns its length.
func (c *conn) stepMapped(r *workq.Request) (n int, ok bool) {
	if r.Patterned() {
		n, ok = c.copyMapped(r)
	} else if r.Op == verbs.OpWrite {
		var src []byte
		src, _, ok = c.source(r, directStep)
		n, ok = len(src), ok && c.writeMapped(r.Remote, r.Length, c.issued, src)
	} else if dst, into := c.qp.Memory.Span(&r.List, c.issued, directStep, verbs.LocalWrite); into == nil {
		c.qp.FailRequest(r, verbs.StatusLocalProtection, soft.RegionClosed)
	} else if n = len(dst); r.Op == verbs.OpRead {
		ok = c.readMapped(dst, r.Remote, r.Length, c.issued)
	} else {
		ok = c.applyMapped(dst, r.Op, r.Remote, r.Operand, r.Compare)
	}
	if !ok {
		return 0, false
	}
	c.mapping.steps++
	c.issued += n
	if c.direct = c.issued < r.Length; !c.direct {
		c.issued = 0
		c.qp.Send.Issue(0)
		c.qp.Retire(c.requests.acked)
	}
	return n, true
}

// readMapped fills dst from offset in a read of total bytes. It needs no mark: it
// checks afterwards that the source was still granted.
func (c *conn) readMapped(dst []byte, at verbs.Remote, total, offset int) bool {
	src := c.reach(at, total, verbs.RemoteRead)
	if src == nil {
		return false
	}
	sys.Copy(dst, src[offset:][:len(dst)])
	sys.Fence()
	return c.stillGranted()
}

func (c *conn) applyMapped(dst []byte, op verbs.Op, at verbs.Remote, operand, compare uint64) bool {
	c.own.writing.Store(at.Key)
	word := c.reach(at, len(dst), verbs.RemoteAtomic)
	ok := word != nil && (at.Addr|sys.Address(word))%8 == 0
	if ok {
		binary.NativeEndian.PutUint64(dst, sys.Apply(sys.View[atomic.Uint64](word), op == verbs.OpCompareSwap, operand, compare))
	}
	sys.Release32(&c.own.writing, 0)
	return ok
}
