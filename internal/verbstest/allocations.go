package verbstest

import (
	"encoding/binary"
	"math"
	"runtime"

	"github.com/darter-rdma/darter/verbs"
)

func allocationCases() []testCase {
	var cases []testCase
	for _, kind := range memories {
		cases = append(cases,
			symmetric("no-allocation/"+string(kind), func(s *side) { countAllocations(newTreadmill(s, kind)) }),
			symmetric("no-allocation/patterns/"+string(kind), func(s *side) {
				countAllocations(newPatternedTreadmill(s, kind))
			}, nativePatterns))
	}
	return cases
}

// countAllocations posts and polls every operation in both directions.
func countAllocations(t *treadmill) {
	fewest := fewestAllocations(t.round)
	require(fewest == 0, "every round of %d requests made at least %d allocations", len(t.batch)+len(t.finale), fewest)
}

// An operation that allocates does so in every round. The runtime's own allocations, for a
// thread or a sleeper's timer, depend on the machine's load, so the best round counts.
func fewestAllocations(round func()) uint64 {
	const rounds = 60
	var stats runtime.MemStats
	fewest := uint64(math.MaxUint64)
	for range rounds {
		runtime.ReadMemStats(&stats)
		before := stats.Mallocs
		round()
		runtime.ReadMemStats(&stats)
		fewest = min(fewest, stats.Mallocs-before)
	}
	return fewest
}

// A treadmill repeats one round of requests without allocating anything itself.
// The batch ends with a message that names a window, and the finale is the
// message that invalidates the peer's.
type treadmill struct {
	*conn
	batch, finale []verbs.SendRequest
	receives      []verbs.RecvRequest // those of one round
	completions   []verbs.Completion
	key, peerKey  []byte
}

func newTreadmill(s *side, kind memory) *treadmill {
	const small, large = 8, 40 * kib
	t := &treadmill{conn: s.connect(), completions: make([]verbs.Completion, 32), key: make([]byte, 4)}
	source, sink, lent, inbox := s.filled(kind, large, 1), s.region(kind, large), s.region(kind, 2*large), s.region(kind, large+4)
	remote := swap(s, lent.Remote(0))

	ops := []verbs.Op{verbs.OpSend, verbs.OpWrite}
	if s.caps.SendImmediate {
		ops = append(ops, verbs.OpSendImmediate)
	}
	if s.caps.WriteImmediate {
		ops = append(ops, verbs.OpWriteImmediate)
	}
	for _, op := range ops {
		inline := access(op, 0, nil, remote)
		inline.Inline = noise(1, small)
		t.batch = append(t.batch, inline,
			access(op, 0, part(source, 0, small), remote),
			access(op, 0, piecesOf(source, []span{{0, small}, {small, large - small}}), remote))
	}
	t.batch = append(t.batch, read(0, part(sink, 0, small), remote.At(large)), read(0, whole(sink), remote.At(large)))
	if s.caps.Atomics {
		t.batch = append(t.batch,
			flagged(fetchAdd(0, part(sink, 0, 8), remote.At(large), 1), verbs.Fence),
			compareSwap(0, part(sink, 8, 8), remote.At(large), 1, 2))
	}
	t.finale = []verbs.SendRequest{send(0, nil)}
	if s.caps.Windows {
		t.batch = append(t.batch,
			bindRequest(s.newWindow(verbs.MWOptions{}), lent.Slice(0, small), verbs.RemoteRead), invalidate(0),
			bindRequest(s.newWindow(verbs.MWOptions{}), lent.Slice(0, small), verbs.RemoteRead))
		t.finale[0].Op = verbs.OpSendInvalidate
	}

	for _, r := range t.batch {
		if _, takesReceive := arrivalOf(r.Op, 0, 0); takesReceive {
			t.receives = append(t.receives, verbs.RecvRequest{Local: part(inbox, 0, large)})
		}
	}
	t.start(inbox, large)
	return t
}

// newPatternedTreadmill has short runs, long ones and a list on each side of each operation.
func newPatternedTreadmill(s *side, kind memory) *treadmill {
	const size = 8 * kib
	t := &treadmill{conn: s.connect(), completions: make([]verbs.Completion, 32), key: make([]byte, 4)}
	source, sink, lent, inbox := s.filled(kind, 2*size, 1), s.region(kind, 2*size), s.region(kind, 4*size), s.region(kind, 2*size+4)
	remote := swap(s, lent.Remote(0))
	shapes := []selection{strided(64, size/64, size/32), strided(2, size/2, size), shuffled(seeded(0), 32, size/32)}
	for i, local := range shapes {
		theirs := shapes[(i+1)%len(shapes)]
		t.batch = append(t.batch,
			patterned(verbs.OpWrite, 0, source, local, remote, theirs),
			patterned(verbs.OpRead, 0, sink, local, remote, theirs.at(2*size)),
			patterned(verbs.OpSend, 0, source, local, remote, theirs))
		t.receives = append(t.receives, theirs.receive(0, inbox))
	}
	t.finale = []verbs.SendRequest{send(0, nil)}
	t.start(inbox, 2*size)
	return t
}

// start ends the batch with the message for the key, whose like lands at offset in inbox.
func (t *treadmill) start(inbox *verbs.MR, offset int) {
	t.batch = append(t.batch, verbs.SendRequest{Op: verbs.OpSend, Inline: t.key})
	t.receives = append(t.receives, verbs.RecvRequest{Local: part(inbox, offset, 4)}, verbs.RecvRequest{})
	t.peerKey = inbox.Bytes()[offset:]
	// Receives are posted a round ahead, because the peer may be that far on.
	get(t.qp.PostRecv(t.receives))
	t.meet()
}

func (t *treadmill) round() {
	get(t.qp.PostRecv(t.receives))
	var key uint32
	for i := range t.batch {
		switch r := &t.batch[i]; r.Op {
		case verbs.OpBind:
			key = r.Window.NextKey()
			r.Key = key
		case verbs.OpInvalidate:
			r.Key = key
		}
	}
	binary.BigEndian.PutUint32(t.key, key)
	get(t.qp.PostSend(t.batch))
	t.collect(t.sendCQ, len(t.batch))
	t.collect(t.recvCQ, len(t.receives)-1)

	t.finale[0].Key = binary.BigEndian.Uint32(t.peerKey)
	get(t.qp.PostSend(t.finale))
	t.collect(t.sendCQ, 1)
	t.collect(t.recvCQ, 1)
}

func (t *treadmill) collect(cq *verbs.CQ, count int) {
	t.until("completions", func() bool {
		n := get(cq.Poll(t.completions[:min(count, len(t.completions))]))
		for _, got := range t.completions[:n] {
			if got.Status != verbs.StatusSuccess {
				failf("a request ended with %q; the queue pair's error is %v", got.Status, t.qp.Err())
			}
		}
		count -= n
		return count == 0
	})
}
