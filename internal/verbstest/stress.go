package verbstest

import (
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"
	"slices"

	"github.com/darter-rdma/darter/verbs"
)

func stressCases() []testCase {
	var cases []testCase
	for i, kind := range memories {
		cases = append(cases, symmetric("stress/"+string(kind), func(s *side) { stress(s, kind, uint64(i)) }))
	}
	return cases
}

const (
	stressRounds = 12
	stressBatch  = 64
	stressMax    = 64 * kib // the longest transfer
	stressArena  = 256 * kib
)

// A move is one operation of a stress test.
type move struct {
	op       verbs.Op
	n        int
	from, at int // offsets in the source and in the peer's arena
	cut      int // where the local list is split
	inline   bool
	flags    verbs.Flags
}

// plan draws a batch. Each side draws the other's too, to know what will arrive.
func plan(s *side, random *rand.Rand) []move {
	ops := append(s.remoteOps(), verbs.OpSend, verbs.OpSend, verbs.OpWrite, verbs.OpRead)
	if s.caps.SendImmediate {
		ops = append(ops, verbs.OpSendImmediate)
	}
	if s.caps.WriteImmediate {
		ops = append(ops, verbs.OpWriteImmediate)
	}
	moves := make([]move, stressBatch)
	for i := range moves {
		m := move{op: ops[random.IntN(len(ops))], n: random.IntN(stressMax>>random.IntN(14) + 1), from: random.IntN(stressMax)}
		// Most moves crowd into the start of the arena, where they collide.
		m.at = random.IntN((stressArena - stressMax) >> (4 * random.IntN(4)))
		if m.op == verbs.OpRead && s.device.Adapter() != "" {
			m.n = max(m.n, 1) // While it is busy sending, Linux's siw answers an empty read with stray bytes.
		}
		if isAtomic(m.op) {
			m.n, m.at = 8, m.at&^7
		} else {
			m.cut = random.IntN(2) * random.IntN(m.n+1)
		}
		m.inline = !awaitsResponse(m.op) && m.n <= min(128, s.limits.Inline) && random.IntN(2) == 0
		if i < stressBatch-1 && random.IntN(3) == 0 {
			m.flags = verbs.Unsignalled
		}
		moves[i] = m
	}
	return moves
}

// A stressor drives one direction of a connection, and keeps a model of the
// peer's arena.
type stressor struct {
	*conn
	source, results, inbox *verbs.MR
	peerArena              verbs.Remote
	model                  []byte
}

// stress runs random batches in both directions at once, checks every result
// against the model, and compares checksums of the arenas after each batch.
func stress(s *side, kind memory, seed uint64) {
	arena := s.region(kind, stressArena)
	t := &stressor{
		conn:      s.connect(),
		source:    s.filled(kind, 2*stressMax, 1),
		results:   s.region(memories[(seed+1)%3], stressBatch*stressMax),
		inbox:     s.region(kind, stressBatch*stressMax),
		peerArena: swap(s, arena.Remote(0)),
		model:     make([]byte, stressArena),
	}
	ours, theirs := rand.New(rand.NewPCG(seed, 1)), rand.New(rand.NewPCG(seed, 2))
	if !s.initiates {
		ours, theirs = theirs, ours
	}
	for round := range stressRounds {
		s.stepf("round %d", round)
		incoming := plan(s, theirs)
		t.prepareFor(incoming)
		s.meet()
		t.perform(plan(s, ours))
		t.checkArrivals(incoming)
		t.settle()
		modelled := swap(s, crc32.ChecksumIEEE(t.model))
		equal("the arena's checksum", crc32.ChecksumIEEE(arena.Bytes()), modelled)
	}
}

func (t *stressor) prepareFor(moves []move) {
	at := 0
	for i, m := range moves {
		if _, takesReceive := arrivalOf(m.op, i, m.n); takesReceive {
			t.offer(i, piecesOf(t.inbox, []span{{at, m.n / 3}, {at + m.n/3, m.n - m.n/3}}))
			at += m.n
		}
	}
}

func (t *stressor) checkArrivals(moves []move) {
	at := 0
	for i, m := range moves {
		if arrival, takesReceive := arrivalOf(m.op, i, m.n); takesReceive {
			t.received(arrival)
			if m.op != verbs.OpWriteImmediate {
				sameBytes("a message", t.inbox.Bytes()[at:][:m.n], t.source.Bytes()[m.from:][:m.n])
			}
			at += m.n
		}
	}
}

func (t *stressor) perform(moves []move) {
	var requests []verbs.SendRequest
	var want []byte     // what reads and atomics return, end to end
	var unfenced []move // reads and atomics that a later move could overtake
	for i, m := range moves {
		mr, at := t.source, m.from
		if awaitsResponse(m.op) {
			mr, at = t.results, len(want)
			want = append(want, t.model[m.at:][:m.n]...)
		}
		r := flagged(access(m.op, i, part(mr, at, m.n), t.peerArena.At(m.at)), m.flags)
		if m.inline {
			r.Local, r.Inline = nil, mr.Bytes()[at:][:m.n]
		} else if m.cut > 0 && (m.op != verbs.OpRead || t.limits.ReadPieces > 1) {
			r.Local = piecesOf(mr, []span{{at, m.cut}, {at + m.cut, m.n - m.cut}})
		}
		if slices.ContainsFunc(unfenced, m.conflicts) {
			r.Flags, unfenced = r.Flags|verbs.Fence, nil
		}
		if awaitsResponse(m.op) {
			unfenced = append(unfenced, m)
		}
		t.apply(m, &r)
		requests = append(requests, r)
	}
	// The sizes of the posts come from a generator of their own, which the peer
	// needn't follow.
	sizes := rand.New(rand.NewPCG(uint64(moves[0].from), uint64(moves[0].at)))
	for rest := requests; len(rest) > 0; {
		n := 1 + sizes.IntN(min(len(rest), 12))
		t.post(rest[:n]...)
		rest = rest[n:]
	}
	t.completed(requests...)
	sameBytes("the results of reads and atomics", t.results.Bytes()[:len(want)], want)
}

// conflicts reports whether the outcome depends on the order of m and an earlier
// read or atomic.
func (m move) conflicts(earlier move) bool {
	if m.op == verbs.OpSend || m.op == verbs.OpSendImmediate || m.op == verbs.OpRead && earlier.op == verbs.OpRead {
		return false
	}
	return m.at < earlier.at+earlier.n && earlier.at < m.at+m.n
}

// apply carries m out on the model, and chooses the operands of an atomic.
func (t *stressor) apply(m move, r *verbs.SendRequest) {
	target, operand := t.model[m.at:][:m.n], word(t.source, m.from)
	switch m.op {
	case verbs.OpWrite, verbs.OpWriteImmediate:
		copy(target, t.source.Bytes()[m.from:])
	case verbs.OpFetchAdd:
		r.Add = operand
		binary.NativeEndian.PutUint64(target, binary.NativeEndian.Uint64(target)+operand)
	case verbs.OpCompareSwap:
		miss := operand & 1
		r.Compare, r.Swap = binary.NativeEndian.Uint64(target)+miss, operand
		if miss == 0 {
			binary.NativeEndian.PutUint64(target, operand)
		}
	}
}
