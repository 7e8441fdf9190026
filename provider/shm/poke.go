//go:build linux

package shm

import (
	"log/slog"
	"time"

	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/soft/region"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// This file has the kernel store a short write into a peer that only watches its memory. That takes a microsecond,
// where waking the peer's background takes ten and a core. But a stream of writes is quicker in the ring.

// streamGap is the pause below which writes that get no answer are a stream.
const streamGap = 20 * time.Microsecond

// A poker is a connection's state for that.
type poker struct {
	memory *sys.ProcessMemory // opened at first need
	failed bool
	last   time.Duration
	heard  uint64 // what had come from the peer by then
}

func (p *poker) close() {
	if p.memory != nil {
		p.memory.Close()
		p.memory = nil
	}
}

// AdmitWriters implements driver.Admitting.
func (d *device) AdmitWriters() { d.admits = sys.KernelStoresInOrder() }

func (c *conn) admitsPokes(e *region.Entry) bool {
	return c.device.admits && c.readable && e.Kind == region.Region && e.Access&verbs.RemoteWrite != 0
}

// poke is accessAtOnce for such a write.
func (c *conn) poke(r *verbs.SendRequest) bool {
	if r.Op != verbs.OpWrite || c.process == nil || c.poker.failed || c.peer.polled.Load() != 0 {
		return false
	}
	src := r.Inline
	if len(r.Local) > 0 {
		src, _ = c.qp.Source(r)
	}
	if _, granted := c.locateInPeer(r.Remote, len(src)); !granted || len(src) > maxAtOnce || c.streaming() {
		return false
	}
	if c.collect(); c.ended || !c.requests.drained() || c.qp.Send.Fetches() > 0 || !c.openPeer() || !c.writeProcess(r.Remote, src) {
		return false
	}
	if urgent(r.Flags) {
		c.completeAtOnce(r, len(src))
	}
	return true
}

func (c *conn) streaming() bool {
	p, now, heard := &c.poker, progress.Now(), c.inRequests.taken+uint64(c.peer.pokes.Load())
	streaming := heard == p.heard && now-p.last < streamGap
	p.last, p.heard = now, heard
	return streaming
}

// locateInPeer returns where n bytes lie in the peer's process, if it has granted writes to them there.
func (c *conn) locateInPeer(at verbs.Remote, n int) (address uint64, granted bool) {
	g := c.peer.grantFor(at.Key)
	stamp := g.stamp.Load()
	if stamp == 0 || uint32(stamp) != at.Key || g.segment.Load() != 0 || verbs.Access(g.rights.Load())&verbs.RemoteWrite == 0 {
		return 0, false
	}
	start, offset, size := g.offset.Load(), at.Addr-g.addr.Load(), g.size.Load()
	return start + offset, n > 0 && offset < size && uint64(n) <= size-offset && g.stamp.Load() == stamp && c.peer.ended.Load() == 0
}

func (c *conn) openPeer() bool {
	if c.poker.memory != nil {
		return true
	}
	memory, err := c.process.OpenMemory()
	if c.poker.memory, c.poker.failed = memory, err != nil; err != nil {
		c.device.LogAside(slog.LevelInfo, "writes wake the peer, since its memory can't be opened",
			slog.Uint64("qp", uint64(c.qp.Number())), slog.Any("error", err))
	}
	return err == nil
}

// writeProcess has the mark of writeMapped.
func (c *conn) writeProcess(at verbs.Remote, src []byte) bool {
	c.own.writing.Store(at.Key)
	address, ok := c.locateInPeer(at, len(src))
	if ok {
		sys.Release32(&c.own.pokes, c.own.pokes.Load()+1) // the peer may answer before the call has returned
		ok = c.poker.memory.Write(address, src) == nil
		c.poker.failed = !ok
	}
	sys.Release32(&c.own.writing, 0)
	return ok
}
