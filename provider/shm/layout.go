//go:build linux

package shm

import (
	"sync/atomic"

	"github.com/darter-rdma/darter/verbs"
)

// This file is the format of a connection's shared memory, in the host's byte
// order. Any change to it, or to the meaning of a field, needs a new version.
// The peer can write all of it at any time, so a value is read once, and checked.
const version = 1

const (
	slotCount    = 256
	bodySize     = 32
	arenaSize    = 1 << 20
	grantCount   = 256
	segmentCount = 256
	// Words with different writers lie this far apart: processors fetch cache
	// lines in pairs.
	stride = 128
)

// shared is the whole of the memory. The connecting end is side 0.
type shared struct{ sides [2]side }

// A side is what one end publishes.
type side struct {
	// attention is raised after a change to ended or offered, and on joining out of band.
	attention atomic.Uint32
	ended     atomic.Uint32 // an ending
	starved   atomic.Uint32 // nonzero while a message waits for a receive
	canRead   atomic.Uint32 // nonzero if this end can read the peer's process
	_         [stride - 16]byte

	// asleep is the wake bits for which this end wants its doorbell rung. The peer
	// clears it when it rings.
	asleep atomic.Uint32
	// polled is nonzero while this end's program looks at the ring, and not just its background.
	polled atomic.Uint32
	_      [stride - 8]byte

	// writing is the peer's key through which this end is storing, or zero.
	writing atomic.Uint32
	// pulse counts doorbells answered, which tells a starved end from a frozen one.
	pulse atomic.Uint32
	// pokes counts this end's writes into the peer's process.
	pokes atomic.Uint32
	_     [stride - 12]byte

	// offered holds the ids of this end's segments, and mapped those of the peer's
	// that this end has mapped. An id modulo segmentCount is its place.
	offered, mapped [segmentCount]atomic.Uint64
	grants          [grantCount]grant

	// Responses have a lane of their own, so that a message that waits for a
	// receive doesn't hold them up.
	requests, responses lane
}

// The wake bits.
const (
	wakeForRequests = 1 << iota
	wakeForResponses
	wakeForAcks
)

// An ending tells the peer why this end has left.
type ending uint32

const (
	stillOpen ending = iota
	disconnected
	failed // for a reason of its own
	// The rest refuse the first request that has not been taken.
	refusedLength
	refusedInvalidate
	refusedReceive
	refusedProtocol
	refusedAccess // plus a region.Fault
)

// A grant lets the peer reach a region through a segment that it has mapped, or with segment zero
// write to it in this process. Its place is that of grantFor.
type grant struct {
	// stamp is a serial number above the region's key. It is zero while the other
	// fields change, and once the grant is revoked.
	stamp      atomic.Uint64
	addr, size atomic.Uint64
	segment    atomic.Uint64
	offset     atomic.Uint64 // of the region in the segment, or in the process
	rights     atomic.Uint64
	_          [16]byte
}

func (s *side) grantFor(key uint32) *grant { return &s.grants[key>>8%grantCount] }

// A lane carries messages one way: a ring of slots, and a cyclic arena for the
// payloads that fit neither a slot nor a reference.
type lane struct {
	// taken is how many slots the reader has finished with. For requests that is
	// also the acknowledgement.
	taken atomic.Uint32
	_     [stride - 4]byte
	slots [slotCount]slot
	arena [arenaSize]byte
}

// A slot is one cache line, and holds one fragment of a message. The fragments of
// a message are consecutive, and have equal headers.
type slot struct {
	// lap is written last: 1 the first time round the ring, and so on. The reader
	// polls it, so a small message costs one transfer of a line.
	lap atomic.Uint32
	// ack is the writer's count of the peer's requests taken.
	ack uint32
	envelope
	body [bodySize]byte
}

type envelope struct {
	op      verbs.Op // in a response, OpRead
	flags   verbs.Flags
	carrier carrier
	small   uint8  // the length of a payload in the body
	total   uint32 // the length of the message, or of a read
	key     uint32 // the target's, or the one to invalidate
	imm     uint32
	addr    uint64
}

// described is a flag of a write's fragment that starts with the description of where its
// bytes go, and of a read whose payload is such a description. Both are in the form of
// layout.Layout.AppendPart, and count from addr.
const described verbs.Flags = 1 << 6

// urgent reports whether a slot is to be acknowledged at once, instead of with the
// next message going the other way.
func urgent(flags verbs.Flags) bool { return flags&verbs.Unsignalled == 0 }

// A carrier says where a fragment's bytes are.
type carrier uint8

const (
	// inBody is also used by reads, with no payload, and by atomics, with their
	// operand and then the value to compare.
	inBody carrier = iota
	// For the others, the body holds a reference.
	inArena
	inSegment
	inProcess
	// wholeSend is inBody for all of an OpSend. Only flags and small are set, and
	// total, which is a hint: how many such slots were published with this one.
	wholeSend
	// wholeMessage is wholeSend for a channel, and has no flags. Like all of a channel's
	// messages, it has its kind in imm and its word in addr.
	wholeMessage
)

type reference struct {
	at      uint64 // an offset in the arena or the segment, or an address
	length  uint64
	segment uint64
}
