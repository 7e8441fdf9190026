//go:build linux

package shm

import (
	"sync/atomic"

	"github.com/darter-rdma/darter/verbs"
)

// This file is the format of the shared memory that datagrams go through. What layout.go says of
// versions and of trust holds here too, and for every sender.

const (
	cellCount    = 1024
	datagramSize = 4096
	cellBody     = 72
)

// A ring carries datagrams from any processes of one user to one queue pair. A sender claims cells by
// raising tail, fills them, and stamps each.
//
// A cell that has been claimed is never given to another sender, since the first may only be frozen. When
// one holds up the rest, or the counts make no sense, the receiver retires the whole ring.
type ring struct {
	// tail counts the cells that have been claimed, and may have the bit retired.
	tail atomic.Uint64
	_    [stride - 8]byte
	// head counts those that the receiver has finished with.
	head atomic.Uint64
	_    [stride - 8]byte
	// nap is awake, or else the receiver wants its bell rung. It has a new value for each rest.
	nap atomic.Uint64
	_   [datagramSize - 2*stride - 8]byte

	cells [cellCount]cell
	// arena holds the payloads that don't fit their cell.
	arena [cellCount][datagramSize]byte
}

const (
	retired = 1 << 63
	// awake is a value that no stray store is likely to leave.
	awake = 0xa3a4e0da27e25ec7
)

// A cell is a pair of cache lines. Eight bytes of payload need only the first.
type cell struct {
	// stamp is written last: the cell's position, plus one.
	stamp atomic.Uint64
	label
	body [cellBody]byte
}

type label struct {
	from, to                  verbs.GID
	sourceQP, qkey, immediate uint32
	length                    uint16
	marks                     marks
	class                     uint8
}

type marks uint8

const (
	markImmediate marks = 1 << iota
	markSolicited
	markVoid // the sender had nothing to put in the cell after all
)

func (r *ring) cell(position uint64) *cell { return &r.cells[position%cellCount] }

func (r *ring) stamped(position uint64) bool { return r.cell(position).stamp.Load() == position+1 }

// payload takes a length of at most datagramSize.
func (r *ring) payload(position uint64, length uint16) []byte {
	if length <= cellBody {
		return r.cell(position).body[:length]
	}
	return r.arena[position%cellCount][:length]
}

// claimTries bounds a sender's contest with the others.
const claimTries = 256

// claim takes up to want cells, and reports false if the ring is retired. It keeps the head, as last seen, in head.
func (r *ring) claim(want int, head *uint64) (first uint64, got int, open bool) {
	for range claimTries {
		tail := r.tail.Load()
		if tail&retired != 0 {
			return 0, 0, false
		}
		if tail-*head > uint64(cellCount-want) {
			*head = r.head.Load()
		}
		switch used := tail - *head; {
		case used == cellCount:
			return 0, 0, true
		case used < cellCount: // or else the head has passed the tail since that was read
			if got = min(want, int(cellCount-used)); r.tail.CompareAndSwap(tail, tail+uint64(got)) {
				return tail, got, true
			}
		}
	}
	return 0, 0, true
}
