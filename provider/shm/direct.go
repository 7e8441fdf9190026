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

// reach returns the n bytes at a remote address and the stamp of their grant, or
// nil if they aren't mapped with the right that is needed.
func (c *conn) reach(at verbs.Remote, n int, need verbs.Access) ([]byte, uint64) {
	g := c.peer.grantFor(at.Key)
	stamp := g.stamp.Load()
	if uint32(stamp) != at.Key || verbs.Access(g.rights.Load())&need == 0 {
		return nil, 0
	}
	segment, start, size, offset := c.mapping.imported(g.segment.Load()), g.offset.Load(), g.size.Load(), at.Addr-g.addr.Load()
	if start > uint64(len(segment)) || size > uint64(len(segment))-start || offset >= size || uint64(n) > size-offset ||
		!c.stillGranted(at.Key, stamp) {
		return nil, 0
	}
	return segment[start+offset:][:n], stamp
}

func (c *conn) stillGranted(key uint32, stamp uint64) bool {
	return stamp != 0 && c.peer.grantFor(key).stamp.Load() == stamp && c.peer.ended.Load() == 0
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
	b, _ := c.reach(r.Remote, r.Length, need)
	return len(b) > 0
}

// writeMapped stores src at offset in a write of total bytes. The mark is set
// before the grant is read, and the peer clears the grant before it reads the mark,
// so a revocation either stops the copy or waits for it.
func (c *conn) writeMapped(at verbs.Remote, total, offset int, src []byte) bool {
	c.own.writing.Store(at.Key)
	dst, _ := c.reach(at, total, verbs.RemoteWrite)
	if dst != nil {
		sys.CopyOrdered(dst[offset:], src)
	}
	sys.Release32(&c.own.writing, 0)
	return dst != nil
}

// stepMapped does the next part of r directly, and returns its length.
func (c *conn) stepMapped(r *workq.Request) (n int, ok bool) {
	if r.Op == verbs.OpWrite {
		var src []byte
		src, _, ok = c.source(r, directStep)
		n, ok = len(src), ok && c.writeMapped(r.Remote, r.Length, c.issued, src)
	} else if dst, into := c.qp.Memory.Span(r.Pieces, c.issued, directStep, verbs.LocalWrite); into == nil {
		c.qp.FailRequest(r, verbs.StatusLocalProtection, soft.RegionClosed)
	} else if n = len(dst); r.Op == verbs.OpRead {
		ok = c.readMapped(dst, r)
	} else {
		ok = c.applyMapped(dst, r)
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

// readMapped needs no mark: it checks afterwards that the source was still granted.
func (c *conn) readMapped(dst []byte, r *workq.Request) bool {
	src, stamp := c.reach(r.Remote, r.Length, verbs.RemoteRead)
	if src == nil {
		return false
	}
	sys.Copy(dst, src[c.issued:][:len(dst)])
	sys.Fence()
	return c.stillGranted(r.Remote.Key, stamp)
}

func (c *conn) applyMapped(dst []byte, r *workq.Request) bool {
	c.own.writing.Store(r.Remote.Key)
	word, _ := c.reach(r.Remote, len(dst), verbs.RemoteAtomic)
	ok := word != nil && (r.Remote.Addr|sys.Address(word))%8 == 0
	if ok {
		binary.NativeEndian.PutUint64(dst, apply(r.Op, sys.View[atomic.Uint64](word), r.Operand, r.Compare))
	}
	sys.Release32(&c.own.writing, 0)
	return ok
}
