//go:build linux

package shm

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

// The race detector can't see into shared memory, so here two processes push seeded
// traffic both ways at once, and check every byte.

const (
	window     = slotCount + 50 // steps outstanding: enough to fill a ring
	burst      = 24             // the most steps in one post
	placeSize  = 80 << 10       // the longest step
	sourceSize = 1 << 20
)

// A step is one transfer. Both ends derive it from the seed and its number.
type step struct {
	op             verbs.Op
	from, to       int // 0 for allocated memory, 1 for the heap
	offset, length int // in the source
	split          int // the length of the first of two pieces, if not zero
	unsignalled    bool
}

func plan(seed uint64, steps int) []step {
	random, plan := rand.New(rand.NewPCG(seed, 0)), make([]step, steps)
	ops := []verbs.Op{verbs.OpSend, verbs.OpSend, verbs.OpSendImmediate, verbs.OpWrite, verbs.OpRead, verbs.OpRead, verbs.OpFetchAdd}
	for i := range plan {
		s := step{op: ops[random.IntN(len(ops))], from: random.IntN(2), to: random.IntN(2)}
		limits := []int{bodySize + 2, bodySize + 2, 300, 2 * minInSegment, placeSize}
		if i/(2*window)%4 == 3 { // a run of small sends, which only the ring's size holds back
			s.op, limits = verbs.OpSend, limits[:3]
		}
		s.length = random.IntN(limits[random.IntN(len(limits))] + 1)
		if s.offset = random.IntN(sourceSize - placeSize); random.IntN(4) == 0 {
			s.split = random.IntN(s.length + 1)
		}
		s.unsignalled = s.sends() && random.IntN(2) == 0 && i%burst != 0 && i != steps-1
		plan[i] = s
	}
	return plan
}

func (s step) sends() bool { return s.op <= verbs.OpSendImmediate }

func (s step) pieces(mr *verbs.MR, offset int) []verbs.Piece {
	if s.split == 0 {
		return []verbs.Piece{mr.Slice(offset, s.length)}
	}
	return []verbs.Piece{mr.Slice(offset, s.split), mr.Slice(offset+s.split, s.length-s.split)}
}

// exposed is the memory that one end opens to the other, of each kind.
type exposed struct{ Sources, Scratch, Counters [2]verbs.Remote }

// A player is one end of the stress.
type player struct {
	end
	t              *testing.T
	polls          bool
	sources        [2]*verbs.MR
	inbox, landing *verbs.MR
	peer           exposed
	peerSource     []byte
	own, arrivals  []step
	added          [2]uint64
	carriers       [2][wholeSend + 1]bool // seen among this end's requests, and responses
}

func newPlayer(t *testing.T, h host, e end, pipe *rig.Pipe, seed uint64, steps int) *player {
	p := &player{
		end: e, t: t, inbox: h.Heap(window * placeSize), landing: h.Alloc(window * placeSize),
		own: plan(seed, steps), peerSource: rig.Pattern(seed^1, sourceSize),
	}
	for _, s := range plan(seed^1, steps) {
		if s.sends() {
			p.arrivals = append(p.arrivals, s)
		}
	}
	var own exposed
	for kind, create := range []func(int) *verbs.MR{h.Alloc, h.Heap} {
		p.sources[kind] = create(sourceSize)
		copy(p.sources[kind].Bytes(), rig.Pattern(seed, sourceSize))
		own.Sources[kind], own.Counters[kind] = p.sources[kind].Remote(0), create(8).Remote(0)
		own.Scratch[kind] = create(window * placeSize).Remote(0)
	}
	e.paused(func() { rig.Tell(pipe, own) }) // shows the race detector that the peer's reads come later
	p.peer = rig.Hear[exposed](pipe)
	return p
}

func place(number int) int { return number % window * placeSize }

// add appends a step's requests to a batch.
func (p *player) add(batch []verbs.SendRequest, number int) []verbs.SendRequest {
	s := p.own[number]
	r := verbs.SendRequest{ID: uint64(number), Op: s.op, Local: s.pieces(p.sources[s.from], s.offset)}
	if s.unsignalled {
		r.Flags = verbs.Unsignalled
	}
	switch landing := s.pieces(p.landing, place(number)); s.op {
	case verbs.OpSendImmediate:
		r.Immediate = crc32.ChecksumIEEE(p.sources[s.from].Bytes()[s.offset:][:s.length])
	case verbs.OpWrite: // and read it back
		r.Flags, r.Remote = verbs.Unsignalled, p.peer.Scratch[s.to].At(place(number))
		batch = append(batch, r)
		r.Op, r.Flags, r.Local = verbs.OpRead, 0, landing
	case verbs.OpRead:
		r.Local, r.Remote = landing, p.peer.Sources[s.from].At(s.offset)
	case verbs.OpFetchAdd:
		r.Local, r.Remote, r.Add = []verbs.Piece{p.landing.Slice(place(number), 8)}, p.peer.Counters[s.to], uint64(s.length)
	}
	return append(batch, r)
}

func (p *player) checkOwn(number int) bool {
	s, landed := p.own[number], p.landing.Bytes()[place(number):]
	switch s.op {
	case verbs.OpWrite:
		return bytes.HasPrefix(landed, p.sources[s.from].Bytes()[s.offset:][:s.length])
	case verbs.OpRead:
		return bytes.HasPrefix(landed, p.peerSource[s.offset:][:s.length])
	case verbs.OpFetchAdd:
		p.added[s.to] += uint64(s.length)
		return binary.NativeEndian.Uint64(landed) == p.added[s.to]-uint64(s.length)
	}
	return true
}

func (p *player) checkArrival(number int, c verbs.Completion) bool {
	s, message := p.arrivals[number], p.inbox.Bytes()[place(number):][:c.Len]
	return bytes.Equal(message, p.peerSource[s.offset:][:s.length]) &&
		(s.op == verbs.OpSend || c.Immediate == crc32.ChecksumIEEE(message))
}

func (p *player) next() verbs.Completion {
	if p.polls {
		var c [1]verbs.Completion
		for start := time.Now(); time.Since(start) < rig.Patience; runtime.Gosched() {
			if n, _ := p.CQ.Poll(c[:]); n == 1 {
				return c[0]
			}
		}
		p.t.Fatal("polling finds nothing")
	}
	return p.Next()
}

func (p *player) noteCarriers() {
	p.paused(func() {
		for i, w := range []*writer{&p.conn.requests, &p.conn.responses} {
			for position := range min(w.sent, slotCount) {
				p.carriers[i][w.slot(position).carrier] = true
			}
		}
	})
}

func (p *player) play() {
	var posted, done, offered, arrived, completions int
	for done < len(p.own) || arrived < len(p.arrivals) {
		// Receives run out now and then, which holds the peer back.
		if offered == arrived {
			for ; offered < min(arrived+window, len(p.arrivals)); offered++ {
				p.Receive(uint64(offered), p.inbox.Slice(place(offered), placeSize))
			}
		}
		for posted < len(p.own) && posted+burst <= done+window {
			var batch []verbs.SendRequest
			for end := min(posted+1+p.own[posted].offset%burst, len(p.own)); posted < end; posted++ {
				batch = p.add(batch, posted)
			}
			p.Post(batch...)
		}
		switch c := p.next(); {
		case c.Status != verbs.StatusSuccess:
			p.t.Fatalf("%+v: %v", c, p.QP.Err())
		case c.Op >= verbs.OpRecv:
			if c.ID != uint64(arrived) || !p.checkArrival(arrived, c) {
				p.t.Fatalf("message %d, %+v, arrived wrong: %+v", arrived, p.arrivals[arrived], c)
			}
			arrived++
		default:
			for p.own[done].unsignalled {
				done++
			}
			if c.ID != uint64(done) || !p.checkOwn(done) {
				p.t.Fatalf("step %d, %+v, ended wrong: %+v", done, p.own[done], c)
			}
			done++
		}
		if completions++; completions%32 == 0 {
			p.noteCarriers()
		}
	}
}

func (p *player) checkCarriers() {
	lends := p.conn.mapping.allowed
	responses := [wholeSend + 1]bool{inBody: true, inArena: true, inSegment: lends, inProcess: p.conn.peer.canRead.Load() != 0}
	requests := responses
	if requests[wholeSend] = true; p.carriers[0] != requests || p.carriers[1] != responses {
		p.t.Errorf("the carriers used in the two lanes are %v, want %v and %v", p.carriers, requests, responses)
	}
}

func meet(pipe *rig.Pipe) {
	pipe.Signal()
	pipe.Await()
}

// age makes an unused connection look as if each lane had carried count slots. Both
// ends must be paused, and do the same.
func (c *conn) age(count uint64) {
	for _, w := range []*writer{&c.requests, &c.responses} {
		w.sent, w.acked, w.seenTaken = count, count, uint32(count)
		w.lane.taken.Store(uint32(count))
		for position := count; position < count+slotCount; position++ {
			w.slot(position).lap.Store(uint32(position / slotCount))
		}
	}
	for _, r := range []*reader{&c.inRequests, &c.inResponses} {
		r.taken, r.published = count, count
	}
	c.told, c.urgentMark, c.sendMark = count, count, count
}

// A stress is one run between this process and a child.
type stress struct {
	options Options
	polls   [2]bool // whether each end polls, or else sleeps
	age     uint64
	steps   int
	seed    uint64
}

func (s stress) run(t *testing.T) {
	play := func(side uint64, h host, e end, pipe *rig.Pipe) {
		e.paused(func() {
			meet(pipe)
			e.conn.age(s.age)
			meet(pipe)
		})
		p := newPlayer(t, h, e, pipe, 2*s.seed+side, s.steps)
		p.polls = s.polls[side]
		p.play()
		meet(pipe)
		p.noteCarriers()
		p.checkCarriers()
		meet(pipe)
	}
	child := rig.Declare(t, "child", func(parent *rig.Pipe) {
		h := newHost(t, s.options)
		play(1, h, h.acceptParent(parent), parent)
	}).Start()
	h := newHost(t, s.options)
	play(0, h, h.connectChild(child), child.Pipe)
}

func TestStress(t *testing.T) {
	const steps = 12_000
	copying := Options{DisableMapping: true, DisableProcessReads: true}
	for name, s := range map[string]stress{
		"polling":          {polls: [2]bool{true, true}, seed: 1},
		"sleeping":         {seed: 2},
		"mixed":            {polls: [2]bool{true, false}, seed: 3},
		"copying-polling":  {options: copying, polls: [2]bool{true, true}, seed: 4},
		"copying-sleeping": {options: copying, seed: 5},
	} {
		s.steps = steps
		t.Run(name, s.run)
	}
}

// Counts are shared as 32 bits, and so are laps, which wrap slotCount times later.
func TestCountersWrap(t *testing.T) {
	for _, edge := range []uint64{1 << 31, 1 << 32, slotCount << 32} {
		t.Run(fmt.Sprintf("%#x", edge), stress{age: edge - 300, steps: 5000, seed: edge}.run)
	}
}
