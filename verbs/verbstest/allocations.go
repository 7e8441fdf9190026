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
		cases = append(cases, symmetric("no-allocation/"+string(kind), func(s *side) { countAllocations(s, kind) }))
	}
	return cases
}

// countAllocations posts and polls every operation in both directions. One that
// allocates does so in every round. The runtime's own allocations, for a thread or
// a sleeper's timer, depend on the machine's load, so the best round counts.
func countAllocations(s *side, kind memory) {
	const rounds = 60
	t := newTreadmill(s, kind)
	var stats runtime.MemStats
	fewest := uint64(math.MaxUint64)
	for range rounds {
		runtime.ReadMemStats(&stats)
		before := stats.Mallocs
		t.round()
		runtime.ReadMemStats(&stats)
		fewest = min(fewest, stats.Mallocs-before)
	}
	require(fewest == 0, "every round of %d requests made at least %d allocations", len(t.batch)+len(t.finale), fewest)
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
	t.batch = append(t.batch, verbs.SendRequest{Op: verbs.OpSend, Inline: t.key})
	t.receives = append(t.receives, verbs.RecvRequest{Local: part(inbox, large, 4)}, verbs.RecvRequest{})
	t.peerKey = inbox.Bytes()[large:]
	// Receives are posted a round ahead, because the peer may be that far on.
	get(t.qp.PostRecv(t.receives))
	s.meet()
	return t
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
