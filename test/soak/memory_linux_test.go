package soak

import (
	"bytes"
	"errors"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

// A memoryKind is a way to come by memory.
type memoryKind int

const (
	allocated memoryKind = iota
	registered
	plain // which can't be granted
)

// reused is what a buffer is filled with as soon as it is the program's again.
const reused = 0xee

// arenaSize is that of the regions that a lane uses again and again, and which shm thus maps.
const arenaSize = 384 << 10

// A memory is the regions of a lane or a step, and the buffers that nothing may write to any more.
type memory struct {
	*member
	purpose   any
	regions   []*darter.Region
	arenas    [plain]*darter.Region
	takenBack [][]byte
}

func (m *memory) newRegion(kind memoryKind, size int) *darter.Region {
	var region *darter.Region
	var err error
	if kind == allocated {
		region, err = m.node.Alloc(max(size, 1))
	} else {
		region, err = m.node.Register(make([]byte, max(size, 8)))
	}
	if err != nil {
		m.fail("%v: %v", m.purpose, err)
	}
	m.regions = append(m.regions, region)
	return region
}

func (m *memory) arena(kind memoryKind) *darter.Region {
	if m.arenas[kind] == nil {
		m.arenas[kind] = m.newRegion(kind, arenaSize)
	}
	return m.arenas[kind]
}

// takeBack overwrites a buffer, so that a late reader gets wrong bytes, and a late writer shows.
func (m *memory) takeBack(buf []byte) {
	rig.Fill(buf, reused)
	m.takenBack = append(m.takenBack, buf)
}

// retire releases the memory, but after an error only at the next quiet point, when any frozen peer has woken.
func (m *memory) retire(err error) {
	if err == nil {
		m.release()
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.quarantine = append(m.quarantine, m)
}

func (m *memory) release() {
	for _, buf := range m.takenBack {
		if !rig.HoldsOnly(buf, reused) {
			m.fail("%v: %d bytes were written to a buffer of %d after it had been given back",
				m.purpose, len(buf)-bytes.Count(buf, []byte{reused}), len(buf))
		}
	}
	for _, region := range m.regions {
		m.outwait(m.purpose, region.Close)
	}
}

// outwait repeats a revocation while a peer that is frozen in the middle of a write holds it up.
func (m *member) outwait(what any, revoke func() error) {
	for {
		since, err := now(), revoke()
		if err == nil {
			return
		}
		if m.report(incident{Partner: unknown, Connection: span{From: since}}, what, err, darter.ErrTimeout); !errors.Is(err, darter.ErrTimeout) {
			return
		}
	}
}
