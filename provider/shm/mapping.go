//go:build linux

package shm

import (
	"encoding/binary"
	"errors"
	"log/slog"
	"math"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/darter-rdma/darter/internal/soft/region"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// A segment is an allocation that one end has offered to the other. Offers are
// made at first use, and never waited for: until the peer has mapped a segment,
// or if it never does, the bytes take a slower way.
type segment struct {
	id     uint64
	memory *sys.SharedMemory
	bytes  []byte // of an import
}

// maxImports bounds the segments that a device maps, well below the usual limit on a
// process's mappings, at which Go's runtime would die.
const maxImports = 16 << 10

// mapping is a connection's record of segments and grants.
type mapping struct {
	allowed bool
	budget  *atomic.Int32 // the device's count of imports
	fenced  int           // callers that are waiting for the peer to stop writing
	granted bool          // the peer has been given a grant
	rights  verbs.Access  // the queue pair's, when it was
	serial  uint64        // of the last offer or grant
	steps   uint64        // direct accesses made

	view    view
	imports []segment // by place, as far as the highest used
	exports map[*sys.SharedMemory]uint64
	places  [segmentCount]bool // taken by exports
	recent  segment            // the last export looked up
}

// imported returns the bytes of one of the peer's segments, or nil.
func (m *mapping) imported(id uint64) []byte {
	if place := id % segmentCount; place < uint64(len(m.imports)) && m.imports[place].id == id {
		return m.imports[place].bytes
	}
	return nil
}

func (m *mapping) dropImports() {
	for i := range m.imports {
		m.drop(i)
	}
}

func (m *mapping) drop(place int) {
	s := &m.imports[place]
	if s.memory != nil {
		_ = s.memory.Close() // unmapping a whole mapping can't fail
		m.budget.Add(-1)
	}
	*s, m.view = segment{}, view{}
}

// importSegment maps the segment that the peer has sent, and closes fd.
func (c *conn) importSegment(id uint64, fd int) {
	m, place := &c.mapping, int(id%segmentCount)
	if !m.allowed || m.budget.Load() >= maxImports || id == 0 || c.peer.offered[place].Load() != id {
		sys.CloseFD(fd)
		return
	}
	memory, err := sys.MapSharedMemory(fd, math.MaxInt)
	if err != nil {
		c.device.LogAside(slog.LevelInfo, "the peer's allocation is not mapped",
			slog.Uint64("qp", uint64(c.qp.Number())), slog.Any("error", err))
		return
	}
	for len(m.imports) <= place {
		m.imports = append(m.imports, segment{})
	}
	m.drop(place)
	m.budget.Add(1)
	m.imports[place] = segment{id, memory, memory.Bytes()}
	c.own.mapped[place].Store(id)
}

// dropWithdrawn unmaps what the peer has freed, which releases its pages.
func (c *conn) dropWithdrawn() {
	for place := range c.mapping.imports {
		if c.mapping.imports[place].id != c.peer.offered[place].Load() {
			c.mapping.drop(place)
		}
	}
}

// export returns the id under which memory has been offered, or zero.
func (c *conn) export(memory *sys.SharedMemory) uint64 {
	m := &c.mapping
	if memory == nil || !m.allowed {
		return 0
	}
	if memory != m.recent.memory {
		id := m.exports[memory]
		if id == 0 {
			if id = c.offer(memory); id == 0 {
				return 0
			}
		}
		m.recent = segment{id: id, memory: memory}
	}
	return m.recent.id
}

func (c *conn) offer(memory *sys.SharedMemory) uint64 {
	m := &c.mapping
	if len(m.exports) == segmentCount {
		return 0
	}
	place := slices.Index(m.places[:], false)
	m.serial++
	id := m.serial*segmentCount + uint64(place)
	c.own.offered[place].Store(id)
	// An offer that fails for good is recorded too, so as not to be repeated.
	if errors.Is(c.socket.Send(binary.LittleEndian.AppendUint64(nil, id), memory.FD()), syscall.EAGAIN) {
		return 0
	}
	c.own.attention.Add(1)
	if m.exports == nil {
		m.exports = make(map[*sys.SharedMemory]uint64)
	}
	m.exports[memory], m.places[place] = id, true
	return id
}

func (c *conn) withdraw(memory *sys.SharedMemory) {
	m := &c.mapping
	if id := m.exports[memory]; id != 0 {
		delete(m.exports, memory)
		m.places[id%segmentCount], m.recent = false, segment{}
		c.own.offered[id%segmentCount].Store(0)
		c.raiseAttention()
	}
}

// grant lets the peer make its next accesses to a region directly. Windows are not
// granted, because invalidating one can't wait for a peer.
func (c *conn) grant(e *region.Entry) {
	if e == nil || e.Backing == nil && !c.admitsPokes(e) || c.mapping.fenced > 0 {
		return
	}
	m, g := &c.mapping, c.own.grantFor(e.Key())
	if uint32(g.stamp.Load()) == e.Key() {
		return
	}
	id, offset := c.export(e.Backing), sys.Address(e.Bytes)
	if e.Backing != nil {
		if offset -= sys.Address(e.Backing.Bytes()); id == 0 {
			return
		}
	}
	markLent(e)
	m.granted, m.rights = true, c.qp.Attrs.Access
	m.serial++
	g.stamp.Store(0)
	g.addr.Store(e.Addr)
	g.size.Store(uint64(len(e.Bytes)))
	g.segment.Store(id)
	g.offset.Store(offset)
	g.rights.Store(uint64(e.Access & m.rights))
	g.stamp.Store(m.serial<<32 | uint64(e.Key()))
}
