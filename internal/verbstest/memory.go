package verbstest

import (
	"encoding/binary"
	"math/rand/v2"
	"sync"

	"github.com/darter-rdma/darter/verbs"
)

const (
	kib = 1 << 10
	mib = 1 << 20

	remoteRights = verbs.RemoteRead | verbs.RemoteWrite | verbs.RemoteAtomic
	allRights    = verbs.LocalWrite | remoteRights | verbs.BindWindows
)

// A memory is a way to come by a region. Providers take different paths for each.
type memory string

const (
	allocated memory = "allocated"
	heap      memory = "heap"
	inside    memory = "inside" // registered within an allocation
)

var memories = []memory{allocated, heap, inside}

// guardSize is how many bytes are watched on each side of a registered region.
const guardSize = 256

// region returns size zeroed bytes with every right.
func (s *side) region(kind memory, size int) *verbs.MR {
	return s.regionIn(s.pd, kind, size, verbs.MROptions{Access: allRights})
}

// filled returns a region that holds noise(seed, size).
func (s *side) filled(kind memory, size, seed int) *verbs.MR {
	mr := s.region(kind, size)
	copy(mr.Bytes(), noise(seed, size))
	return mr
}

// regionIn returns a region of size zeroed bytes. If it is a registered one, the
// bytes around it are checked at the end of the case.
func (s *side) regionIn(pd *verbs.PD, kind memory, size int, options verbs.MROptions) *verbs.MR {
	var frame []byte
	switch kind {
	case allocated:
		return keep(s, get(pd.Alloc(size, options)))
	case heap:
		frame = make([]byte, size+2*guardSize)
	case inside:
		frame = keep(s, get(pd.Alloc(size+2*guardSize, verbs.MROptions{}))).Bytes()
	}
	before, after, guard := frame[:guardSize], frame[guardSize+size:], noise(-1, guardSize)
	copy(before, guard)
	copy(after, guard)
	s.cleanups = append(s.cleanups, func() {
		sameBytes("the guard before a region", before, guard)
		sameBytes("the guard after a region", after, guard)
	})
	return keep(s, get(pd.Register(frame[guardSize:guardSize+size], options)))
}

// canStartAtZero reports whether a region of that kind can be zero-based.
func (s *side) canStartAtZero(kind memory) bool {
	return s.caps.ChosenAddresses && (kind == allocated || !s.caps.Pinning)
}

// sinkOf returns the list of a read into adjacent spans, as one piece if the device takes no more.
func (s *side) sinkOf(mr *verbs.MR, spans []span) []verbs.Piece {
	pieces := piecesOf(mr, spans)
	for len(pieces) > s.limits.ReadPieces {
		last := len(pieces) - 1
		pieces[last-1].Len += pieces[last].Len
		pieces = pieces[:last]
	}
	return pieces
}

// whole returns the list that names all of mr.
func whole(mr *verbs.MR) []verbs.Piece { return part(mr, 0, len(mr.Bytes())) }

// part returns the list that names n bytes of mr.
func part(mr *verbs.MR, offset, n int) []verbs.Piece { return []verbs.Piece{mr.Slice(offset, n)} }

func word(mr *verbs.MR, offset int) uint64 { return binary.NativeEndian.Uint64(mr.Bytes()[offset:]) }

func setWord(mr *verbs.MR, offset int, value uint64) {
	binary.NativeEndian.PutUint64(mr.Bytes()[offset:], value)
}

const (
	maxNoise = 8 * mib
	// noiseStarts is prime, so that as many seeds give different bytes.
	noiseStarts = 65521
)

var noisePool = sync.OnceValue(func() []byte {
	b := make([]byte, maxNoise+noiseStarts)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // It never fails.
	return b
})

// noise returns n bytes that depend only on seed, and must not be changed.
func noise(seed, n int) []byte {
	start := int(uint32(seed) % noiseStarts * 251 % noiseStarts)
	return noisePool()[start : start+n : start+n]
}

func wantNoise(what string, got []byte, seed int) { sameBytes(what, got, noise(seed, len(got))) }

var zeros [4 * kib]byte

func wantZeros(what string, got []byte) {
	for len(got) > 0 {
		n := min(len(got), len(zeros))
		sameBytes(what, got[:n], zeros[:n])
		got = got[n:]
	}
}
