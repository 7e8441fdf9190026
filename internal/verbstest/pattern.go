package verbstest

import (
	"math/rand/v2"

	"github.com/darter-rdma/darter/pattern"
	"github.com/darter-rdma/darter/verbs"
)

func patternCases() []testCase {
	var cases []testCase
	for _, t := range []struct {
		name  string
		op    verbs.Op
		needs []need
	}{
		{"send", verbs.OpSend, nil},
		{"write", verbs.OpWrite, nil},
		{"read", verbs.OpRead, nil},
		{"send-immediate", verbs.OpSendImmediate, []need{sendImmediate}},
		{"write-immediate", verbs.OpWriteImmediate, []need{writeImmediate}},
	} {
		cases = append(cases, symmetric("pattern/random/"+t.name, func(s *side) { randomTrials(s.connect(), t.op) }, t.needs...))
	}
	return append(cases,
		symmetric("pattern/random/shared-receive", func(s *side) {
			randomTrials(s.connectShared(s.newSRQ(2)), verbs.OpSend)
		}, sharedReceive),
		symmetric("pattern/large", largeTrials),
		symmetric("pattern/new-region", trialsOnNewRegions),
		symmetric("pattern/window", trialsThroughWindows, windows),
		symmetric("pattern/long-lists", longLists),
		symmetric("pattern/first-request", patternedFirst),
	)
}

// A trial is a transfer that both sides know, and check against the reference.
type trial struct {
	op            verbs.Op
	local, remote selection // the initiator's and the target's
	// In place of a local pattern, the bytes can be inline, or be cut into pieces.
	inline bool
	cuts   []int
}

// A stage is a side's memory for trials. Sources hold sourceNoise, and sinks hold sinkNoise
// between trials.
type stage struct {
	source, sink *verbs.MR
	peer         [2]verbs.Remote // the other side's source and sink
}

const (
	sourceNoise, sinkNoise = 1, 2
	// margin is the most that a selection is shifted, and how far beyond it a sink is watched.
	margin = 64
)

// newStage returns memory for selections whose extent is up to room. Both sides call it.
func (s *side) newStage(kind memory, room int) *stage {
	st := &stage{source: s.filled(kind, room+2*margin, sourceNoise), sink: s.filled(kind, room+2*margin, sinkNoise)}
	st.peer = swap(s, [2]verbs.Remote{st.source.Remote(0), st.sink.Remote(0)})
	return st
}

func (st *stage) request(id int, m trial) verbs.SendRequest {
	mr, remote := st.source, st.peer[1]
	if m.op == verbs.OpRead {
		mr, remote = st.sink, st.peer[0]
	}
	r := patterned(m.op, id, mr, m.local, remote, m.remote)
	if m.inline {
		r.Local, r.Inline = nil, m.local.gather(mr.Bytes())
	} else if m.cuts != nil {
		r.Local = nil
		for i := range m.cuts[1:] {
			r.Local = append(r.Local, mr.Slice(m.local.base+m.cuts[i], m.cuts[i+1]-m.cuts[i]))
		}
	}
	return r
}

// arrived checks the sink after a trial, gaps included, and restores it.
func (st *stage) arrived(m trial) {
	from, to := m.local, m.remote
	if m.op == verbs.OpRead {
		from, to = to, from
	}
	got := st.sink.Bytes()[:to.base+to.extent+margin]
	before := noise(sinkNoise, len(got))
	sameBytes("the destination", got, to.scatter(before, from.gather(noise(sourceNoise, from.base+from.extent))))
	copy(got, before)
}

// play carries out a trial. Both sides call it.
func (c *conn) play(st *stage, id int, m trial) {
	arrival, takesReceive := arrivalOf(m.op, id, m.local.size())
	if takesReceive && !c.initiates {
		if m.op == verbs.OpWriteImmediate {
			c.expect(strided(margin/2, 1, 2).receive(id, st.sink)) // It must stay untouched.
		} else {
			c.expect(m.remote.receive(id, st.sink))
		}
	}
	c.meet()
	if c.initiates {
		c.do(st.request(id, m))
		c.settle()
		drained(c.sendCQ)
	} else if takesReceive {
		got := c.next(c.recvCQ)
		if m.op == verbs.OpWriteImmediate && !c.describes() && got.Len > 0 {
			arrival.Len = min(arrival.Len, got.Len) // that of the last part
		}
		c.match(got, arrival)
	}
	c.meet()
	if drained(c.recvCQ); c.initiates == (m.op == verbs.OpRead) {
		st.arrived(m)
	}
}

// drawTrial returns a trial of size bytes with a pattern on at least one side.
func (s *side) drawTrial(r *rand.Rand, op verbs.Op, size, room int) trial {
	m, sides := trial{op: op}, r.IntN(4)
	capacity := size
	if op < verbs.OpWrite && r.IntN(3) == 0 {
		capacity += r.IntN(size/2 + 9)
	}
	if sides == 0 {
		m.remote = flat(capacity)
	} else {
		m.remote = s.drawSelection(r, capacity, room, op != verbs.OpRead)
	}
	if sides != 1 {
		m.local = s.drawSelection(r, size, room, op == verbs.OpRead)
	} else if m.local = flat(size); op != verbs.OpRead && size <= 128 && r.IntN(2) == 0 {
		m.inline = true
	} else if r.IntN(2) == 0 {
		cut := r.IntN(size + 1)
		m.cuts = []int{0, cut, cut, cut + r.IntN(size-cut+1), size}
	}
	m.local.base, m.remote.base = r.IntN(margin), r.IntN(margin)
	return m
}

func (m trial) String() string {
	return m.op.String() + " between " + m.local.pattern.String() + " and " + m.remote.pattern.String()
}

// newStages returns a stage for each way to pair the kinds of memory that matter.
func (s *side) newStages(room int) (stages []*stage) {
	for _, kinds := range [][2]memory{{allocated, allocated}, {heap, heap}, {heap, inside}, {inside, heap}} {
		if s.initiates {
			kinds[1] = kinds[0]
		}
		stages = append(stages, s.newStage(kinds[1], room))
	}
	return stages
}

func randomTrials(c *conn, op verbs.Op) {
	const trials, room = 48, 300 * kib
	stages, r := c.newStages(room), seeded(int(op))
	for id := range trials {
		size := r.IntN(1 << r.IntN(17))
		if r.IntN(2) == 0 {
			size &^= 1<<r.IntN(7) - 1 // Elements of the usual sizes divide this.
		}
		m := c.drawTrial(r, op, size, room)
		c.stepf("trial %d, %d bytes: %v", id, size, m)
		c.play(stages[id%len(stages)], id, m)
	}
	for id, st := range stages {
		c.stepf("no bytes, stage %d", id)
		empty := selectionOf(pattern.List{})
		empty.extent = margin
		c.play(st, id, trial{op: op, local: empty, remote: empty})
		wantNoise("the source", st.source.Bytes(), sourceNoise)
		wantNoise("the sink", st.sink.Bytes(), sinkNoise)
	}
}

// largeTrials exceed what a transport does in one turn, with short runs and with long ones.
func largeTrials(s *side) {
	const size, room = 3 * 768 * kib, 3 * mib
	short := 24
	if !s.describes() {
		short = 1536
	}
	c, local, remote := s.connect(), strided(size/short, short, -short/3*4), strided(24, size/24, size/24+kib).at(3)
	for _, kind := range []memory{allocated, heap} {
		st := s.newStage(kind, room)
		for id, op := range []verbs.Op{verbs.OpWrite, verbs.OpRead, verbs.OpSend} {
			m := trial{op: op, local: local, remote: remote}
			s.stepf("%s, %v", kind, m)
			c.play(st, id, m)
			local, remote = remote, local
		}
	}
}

// trialsOnNewRegions repeats a trial, since the first use of a key may take another path.
func trialsOnNewRegions(s *side) {
	c := s.connect()
	for _, kind := range memories {
		for _, op := range []verbs.Op{verbs.OpWrite, verbs.OpRead, verbs.OpSend} {
			for _, block := range []int{8, 5000} {
				m := trial{op: op, local: strided(12, block, 2*block).at(1), remote: strided(6, 2*block, -3*block).at(5)}
				st := s.newStage(kind, 24*block)
				for id := range 3 {
					s.stepf("%s, use %d, %v", kind, id, m)
					c.play(st, id, m)
				}
			}
		}
	}
}

func trialsThroughWindows(s *side) {
	// The pattern touches the window's first byte and its last.
	remote, local := strided(84, 8, 24), strided(42, 16, 32)
	for i, options := range []verbs.MWOptions{{DomainWide: true}, {}} {
		c := s.connect()
		w := c.openWindow(memories[i], options, verbs.RemoteRead|verbs.RemoteWrite)
		stream := local.gather(noise(1, local.extent))
		source, sink := s.filled(heap, local.extent, 1), s.region(heap, len(stream))
		if s.initiates {
			c.do(patterned(verbs.OpWrite, 1, source, local, w.remote, remote),
				patterned(verbs.OpRead, 2, sink, flat(len(stream)), w.remote, remote))
			sameBytes("the data read back", sink.Bytes(), stream)
		}
		s.meet()
		if s.initiates {
			c.refused(patterned(verbs.OpRead, 3, sink, flat(len(stream)), w.remote, remote.at(1)), verbs.StatusRemoteAccess)
			continue
		}
		c.faulted(verbs.StatusLocalAccess)
		sameBytes("the region", w.mr.Bytes(), remote.at(windowStart).scatter(make([]byte, windowedSize), stream))
	}
}

// longLists have descriptions that fit no one request. Both ends use them at once.
func longLists(s *side) {
	for _, maxReads := range []int{32, 1} {
		count := 20_000
		if !s.describes() {
			count = 100 * maxReads
		}
		r := seeded(maxReads)
		blocks := shuffled(r, count, 8)
		var runs pattern.List
		for _, slot := range r.Perm(count / 2) {
			n := 1 + r.IntN(15)
			runs = append(runs, pattern.Contiguous{Offset: 32 * slot, Len: n}, pattern.Contiguous{Offset: 32*slot + 16, Len: 16 - n})
		}
		uneven := selectionOf(runs)

		c := s.newConn(verbs.QPOptions{})
		c.limitReads(maxReads, maxReads)
		c.establish()
		for _, kind := range []memory{heap, allocated} {
			st := s.newStage(kind, 16*count)
			for id, m := range []trial{
				{op: verbs.OpRead, local: uneven, remote: blocks},
				{op: verbs.OpRead, local: flat(8 * count), remote: uneven},
				{op: verbs.OpWrite, local: blocks, remote: uneven},
			} {
				s.stepf("MaxReads %d, %s, %v", maxReads, kind, m)
				s.meet()
				c.do(st.request(id, m))
				c.settle()
				s.meet()
				st.arrived(m)
			}
		}
	}
}

// patternedFirst posts as soon as the handshake returns, when an end may not yet know
// what its peer can do.
func patternedFirst(s *side) {
	st := s.newStage(heap, 4*kib)
	roles, ours := []string{"initiator", "both", "target"}, "target"
	if s.initiates {
		ours = "initiator"
	}
	if s.config.ForeignPeer {
		roles = roles[:2] // It may be that only the initiator can transmit first.
	}
	if s.device.Wire() == "iwarp" && s.device.Adapter() != "" {
		roles = roles[:1] // siw fails a connect if data comes right behind the listener's answer.
	}
	for _, poster := range roles {
		for _, op := range []verbs.Op{verbs.OpWrite, verbs.OpRead} {
			s.stepf("%s, %v", poster, op)
			m := trial{op: op, local: strided(50, 16, 24), remote: strided(100, 8, 32)}
			posts := poster == "both" || poster == ours
			c := s.newConn(verbs.QPOptions{})
			c.dialOrAccept(verbs.ConnOptions{})
			if posts {
				c.do(st.request(1, m))
			}
			if c.swapBeacons(); posts {
				c.settle()
			}
			if s.meet(); poster == "both" || posts == (op == verbs.OpRead) {
				st.arrived(m)
			}
			c.hangUp()
		}
	}
}
