//go:build linux

package shm

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"reflect"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/pattern"
	"github.com/darter-rdma/darter/verbs"
)

const (
	regionSize    = 2 * minInProcess
	guardSize     = 4096
	guardByte     = 0xa5
	receives      = 3
	rogueRequests = 10
)

// The rogue's slots that the victim has yet to read, in each lane.
const (
	tinySend = iota
	smallSend
	arenaWrite
	segmentWrite
	firstFragment
	secondFragment
	atomicRequest
	readRequest
	describedWrite
	describedRead
	processWrite // or two in the arena, where processes can't be read
)

const (
	smallResponse = iota
	arenaResponse
)

// A scene is a connection in mid-flight, with sound slots of every kind waiting for
// the victim, and the rogue's end to scribble through.
type scene struct {
	t                        testing.TB
	victim, rogue, bystander end
	guarded                  [][]byte  // the memory around the victim's regions
	local, exposed           *verbs.MR // the victim's
	granted                  *verbs.MR // the rogue's, which the victim reaches directly
	firstRequest             uint64
	firstResponse            uint64
	outstanding              int // at the victim
}

func (s *scene) guard(h host, memory []byte) *verbs.MR {
	rig.Fill(memory, guardByte)
	s.guarded = append(s.guarded, memory[:guardSize], memory[guardSize+regionSize:])
	return h.Register(memory[guardSize:][:regionSize])
}

// newScene returns one in which nothing waits yet, and the rogue's host.
func newScene(t testing.TB) (*scene, host) {
	s, v, r := &scene{t: t}, newHost(t, Options{}), newHost(t, Options{})
	const padded = regionSize + 2*guardSize
	s.local, s.exposed = s.guard(v, v.Alloc(padded).Bytes()), s.guard(v, make([]byte, padded))
	s.granted = r.Alloc(regionSize)
	s.bystander, _ = join(v, newHost(t, Options{}))
	s.victim, s.rogue = join(v, r)
	s.victim.Do(rig.Request(verbs.OpRead, s.local, 8, s.granted.Remote(0)), rig.Probe)
	return s, r
}

// stage sets the scene, and runs scribble with both ends paused. It then lets the
// victim go on, and runs then before it lets the rogue.
func stage(t testing.TB, scribble, then func(*scene)) *scene {
	s, r := newScene(t)
	heap, source := r.Heap(regionSize), r.Heap(regionSize)
	s.rogue.paused(func() {
		s.firstRequest, s.firstResponse = s.rogue.conn.requests.sent, s.rogue.conn.responses.sent
		for id := range uint64(receives) {
			s.victim.Receive(id, s.local.Slice(regionSize-1000, 1000))
		}
		s.victim.Post(rig.Request(verbs.OpRead, s.local, 8, source.Remote(0)), rig.Request(verbs.OpRead, s.local, 500, source.Remote(0)))
		s.outstanding = receives + 2
		s.victim.conn.qp.Link.Lock()
	})
	at := s.exposed.Remote(0)
	s.rogue.Post(
		verbs.SendRequest{Op: verbs.OpSend, Inline: make([]byte, 8)},
		rig.Request(verbs.OpSendImmediate, heap, 8, at),
		rig.Request(verbs.OpWrite, heap, 500, at),
		rig.Request(verbs.OpWrite, s.granted, 2*minInSegment, at),
		verbs.SendRequest{Op: verbs.OpSend, Local: []verbs.Piece{heap.Slice(0, 500), heap.Slice(600, 500)}},
		rig.Request(verbs.OpFetchAdd, r.Heap(8), 8, at),
		rig.Request(verbs.OpRead, r.Heap(500), 500, at),
	)
	s.rogue.Post(
		withRemotePattern(rig.Request(verbs.OpWrite, heap, 500, at)),
		withRemotePattern(rig.Request(verbs.OpRead, r.Heap(500), 500, at)),
		rig.Request(verbs.OpWrite, heap, regionSize, at),
	)
	s.rogue.paused(func() {
		s.rogue.conn.Advance()
		s.rogue.conn.acknowledge()
		scribble(s)
		s.rogue.conn.raiseAttention()
		s.victim.conn.qp.Link.Release()
		then(s)
	})
	return s
}

// withRemotePattern spreads a request of 500 bytes over all of a region.
func withRemotePattern(r verbs.SendRequest) verbs.SendRequest {
	r.RemotePattern = pattern.MustCompile(pattern.List{{Offset: 0, Len: 200}, {Offset: 300, Len: 1}, {Offset: regionSize - 299, Len: 299}})
	return r
}

// description returns the start of the described write's payload.
func (s *scene) description() []byte {
	return s.rogue.conn.requests.lane.arena[referenceIn(s.request(describedWrite)).at:][:32]
}

func (s *scene) requests() uint64        { return s.rogue.conn.requests.sent - s.firstRequest }
func (s *scene) request(i uint64) *slot  { return s.rogue.conn.requests.slot(s.firstRequest + i) }
func (s *scene) response(i uint64) *slot { return s.rogue.conn.responses.slot(s.firstResponse + i) }
func (s *scene) grant() *grant           { return s.rogue.conn.own.grantFor(s.granted.Remote(0).Key) }

func referenceIn(s *slot) *reference { return sys.View[reference](s.body[:]) }

// useGrant has the victim make each kind of direct access.
func (s *scene) useGrant() {
	at := s.granted.Remote(0)
	s.victim.Post(
		rig.Request(verbs.OpWrite, s.local, 8, at.At(regionSize-8)),
		rig.Request(verbs.OpFetchAdd, s.local, 8, at),
		rig.Request(verbs.OpRead, s.local, regionSize, at),
		rig.Request(verbs.OpWrite, s.local, regionSize, at),
	)
	s.outstanding += 4
}

// finish takes the victim's completions, checks what must hold after any scribble,
// and returns how many of them failed.
func (s *scene) finish() (failures int) {
	for range s.outstanding {
		if s.victim.Next().Status != verbs.StatusSuccess {
			failures++
		}
	}
	if n, _ := s.victim.CQ.Poll(make([]verbs.Completion, 1)); n != 0 {
		s.t.Error("a request completed twice")
	}
	s.bystander.Do(rig.Probe)
	rig.Check(s.t, s.rogue.QP.Close(), s.victim.QP.Close())
	for _, guard := range s.guarded {
		if bytes.Count(guard, []byte{guardByte}) != guardSize {
			s.t.Error("bytes outside a region changed")
		}
	}
	return failures
}

func nothing(*scene) {}

func TestSceneIsSound(t *testing.T) {
	s := stage(t, func(s *scene) {
		got := []carrier{
			s.request(smallSend).carrier, s.request(tinySend).carrier, s.request(arenaWrite).carrier, s.request(segmentWrite).carrier,
			s.response(smallResponse).carrier, s.response(arenaResponse).carrier,
		}
		if !reflect.DeepEqual(got, []carrier{inBody, wholeSend, inArena, inSegment, inBody, inArena}) ||
			s.request(atomicRequest).op != verbs.OpFetchAdd || s.grant().stamp.Load() == 0 {
			t.Errorf("the slots aren't those that the scribbles are meant for; their carriers are %v", got)
		}
	}, nothing)
	for range rogueRequests {
		s.rogue.Succeed()
	}
	if s.useGrant(); s.finish() != 0 {
		t.Error("requests fail without any scribble")
	}
}

func TestScribbledFields(t *testing.T) {
	const bad, refused = verbs.StatusBadResponse, verbs.StatusLocalAccess
	for name, test := range map[string]struct {
		scribble func(*scene)
		want     verbs.Status
	}{
		"lap":              {func(s *scene) { s.request(smallSend).lap.Add(1) }, bad},
		"ack":              {func(s *scene) { s.request(smallSend).ack += 1000 }, bad},
		"op-unknown":       {func(s *scene) { s.request(smallSend).op = 200 }, bad},
		"op-local":         {func(s *scene) { s.request(smallSend).op = verbs.OpBind }, bad},
		"op-invalidate":    {func(s *scene) { s.request(smallSend).op = verbs.OpSendInvalidate }, refused},
		"op-mid-message":   {func(s *scene) { s.request(secondFragment).op = verbs.OpWrite }, bad},
		"read-mid-message": {func(s *scene) { s.request(secondFragment).op = verbs.OpRead }, bad},
		"carrier":          {func(s *scene) { s.request(smallSend).carrier = wholeSend + 1 }, bad},
		"small-past-body":  {func(s *scene) { s.request(smallSend).small, s.request(smallSend).total = 255, 255 }, bad},
		"small-past-total": {func(s *scene) { s.request(smallSend).small++ }, bad},
		"small-zero":       {func(s *scene) { s.request(smallSend).small = 0 }, bad},
		"total-short":      {func(s *scene) { s.request(arenaWrite).total-- }, bad},
		"total-changes":    {func(s *scene) { s.request(secondFragment).total++ }, bad},
		"total-of-send":    {func(s *scene) { s.request(smallSend).total = math.MaxUint32 }, verbs.StatusLocalLength},
		"total-of-write":   {func(s *scene) { s.request(arenaWrite).total = regionSize + 1 }, refused},
		"total-of-read":    {func(s *scene) { s.request(readRequest).total = math.MaxUint32 }, refused},
		"key":              {func(s *scene) { s.request(arenaWrite).key++ }, refused},
		"key-zero":         {func(s *scene) { s.request(readRequest).key = 0 }, refused},
		"addr-before":      {func(s *scene) { s.request(arenaWrite).addr-- }, refused},
		"addr-after":       {func(s *scene) { s.request(arenaWrite).addr += regionSize - 499 }, refused},
		"addr-wraps":       {func(s *scene) { s.request(arenaWrite).addr = math.MaxUint64 - 10 }, refused},
		"addr-misaligned":  {func(s *scene) { s.request(atomicRequest).addr++ }, refused},

		"described-send":       {func(s *scene) { s.request(describedWrite).op = verbs.OpSend }, bad},
		"described-atomic":     {func(s *scene) { s.request(atomicRequest).flags |= described }, bad},
		"described-segment":    {func(s *scene) { s.request(segmentWrite).flags |= described }, bad},
		"described-response":   {func(s *scene) { s.response(arenaResponse).flags |= described }, bad},
		"described-length":     {func(s *scene) { referenceIn(s.request(describedWrite)).length-- }, bad},
		"described-garbage":    {func(s *scene) { rig.Fill(s.description(), 0xff) }, bad},
		"described-addr":       {func(s *scene) { s.request(describedWrite).addr++ }, refused},
		"described-read-total": {func(s *scene) { s.request(describedRead).total++ }, bad},
		"described-read-addr":  {func(s *scene) { s.request(describedRead).addr++ }, refused},

		"tiny-lap":         {func(s *scene) { s.request(tinySend).lap.Add(1) }, bad},
		"tiny-ack":         {func(s *scene) { s.request(tinySend).ack += 1000 }, bad},
		"tiny-past-body":   {func(s *scene) { s.request(tinySend).small = bodySize + 1 }, bad},
		"tiny-mid-message": {func(s *scene) { s.request(secondFragment).carrier = wholeSend }, bad},
		"tiny-response":    {func(s *scene) { s.response(smallResponse).carrier = wholeSend }, bad},

		"arena-offset":    {func(s *scene) { referenceIn(s.request(arenaWrite)).at = arenaSize - 1 }, bad},
		"arena-wraps":     {func(s *scene) { referenceIn(s.request(arenaWrite)).at = math.MaxUint64 - 10 }, bad},
		"arena-length":    {func(s *scene) { referenceIn(s.request(arenaWrite)).length = math.MaxUint64 }, bad},
		"segment-offset":  {func(s *scene) { referenceIn(s.request(segmentWrite)).at = regionSize - 1 }, bad},
		"segment-unknown": {func(s *scene) { referenceIn(s.request(segmentWrite)).segment += segmentCount }, bad},
		"segment-zero":    {func(s *scene) { referenceIn(s.request(segmentWrite)).segment = 0 }, bad},
		"segment-withdrawn": {func(s *scene) {
			s.rogue.conn.own.offered[referenceIn(s.request(segmentWrite)).segment%segmentCount].Store(0)
		}, bad},
		"process-unreadable": {func(s *scene) {
			s.victim.conn.process, s.request(arenaWrite).carrier = nil, inProcess
		}, bad},

		"response-lap":     {func(s *scene) { s.response(smallResponse).lap.Add(5) }, bad},
		"response-ack":     {func(s *scene) { s.response(smallResponse).ack += 1000 }, bad},
		"response-total":   {func(s *scene) { s.response(smallResponse).total++ }, bad},
		"response-length":  {func(s *scene) { referenceIn(s.response(arenaResponse)).length++ }, bad},
		"response-offset":  {func(s *scene) { referenceIn(s.response(arenaResponse)).at = arenaSize }, bad},
		"response-carrier": {func(s *scene) { s.response(arenaResponse).carrier = 255 }, bad},
		"response-unasked": {func(s *scene) { s.response(arenaResponse + 1).lap.Add(1) }, bad},

		"requests-taken":  {func(s *scene) { s.rogue.conn.peer.requests.taken.Add(1000) }, bad},
		"responses-taken": {func(s *scene) { s.rogue.conn.peer.responses.taken.Add(1000) }, bad},

		"ending-unknown":     {func(s *scene) { s.rogue.conn.own.ended.Store(200) }, bad},
		"ending-huge":        {func(s *scene) { s.rogue.conn.own.ended.Store(math.MaxUint32) }, bad},
		"ending-for-nothing": {func(s *scene) { s.rogue.conn.own.ended.Store(uint32(refusedAccess)) }, verbs.StatusRemoteAccess},
	} {
		t.Run(name, func(t *testing.T) {
			stage(t, test.scribble, func(s *scene) {
				err := s.victim.Failure()
				if fault, ok := errors.AsType[*verbs.QPError](err); !ok || fault.Status != test.want {
					t.Errorf("the error is %q, want %q", err, test.want)
				}
			}).finish()
		})
	}
}

func TestScribbledProcessAddress(t *testing.T) {
	stage(t, func(s *scene) { referenceIn(s.request(processWrite)).at = math.MaxUint64 - 10 }, func(s *scene) {
		needProcessReads(t, s.victim)
		if _, ok := errors.AsType[*verbs.QPError](s.victim.Failure()); !ok {
			t.Errorf("the error is %q", s.victim.QP.Err())
		}
	}).finish()
}

// A grant that makes no sense is no grant: the access goes through the ring.
func TestScribbledGrants(t *testing.T) {
	for name, scribble := range map[string]func(*grant){
		"stamp":        func(g *grant) { g.stamp.Add(1) },
		"addr":         func(g *grant) { g.addr.Add(regionSize) },
		"size-zero":    func(g *grant) { g.size.Store(0) },
		"size-past":    func(g *grant) { g.size.Add(1) },
		"size-huge":    func(g *grant) { g.size.Store(math.MaxUint64) },
		"segment":      func(g *grant) { g.segment.Add(1) },
		"offset-past":  func(g *grant) { g.offset.Add(1) },
		"offset-wraps": func(g *grant) { g.offset.Store(math.MaxUint64) },
		"rights":       func(g *grant) { g.rights.Store(0) },
	} {
		t.Run(name, func(t *testing.T) {
			s := stage(t, func(s *scene) { scribble(s.grant()) }, func(s *scene) {
				s.victim.paused(func() {
					if b := s.victim.conn.reach(s.granted.Remote(0), 8, verbs.RemoteWrite); b != nil {
						t.Error("the grant is still used")
					}
				})
			})
			for range rogueRequests {
				s.rogue.Succeed()
			}
			if s.useGrant(); s.finish() != 0 {
				t.Error("requests failed")
			}
		})
	}
}

// bytesOf returns the part of the channel that a field takes.
func bytesOf[T any](c *conn, field *T) []byte {
	memory := c.memory.Bytes()
	return memory[uint64(reflect.ValueOf(field).Pointer())-sys.Address(memory):][:sys.SizeOf[T]()]
}

// targets returns the parts of the channel that are in play. The peer can write
// the victim's side too.
func (s *scene) targets() (targets [][]byte) {
	c := s.rogue.conn
	for i := range s.requests() + 1 {
		targets = append(targets, bytesOf(c, s.request(i)))
	}
	if c.qp.Inlet == nil {
		targets = append(targets, bytesOf(c, s.response(smallResponse)), bytesOf(c, s.response(arenaResponse)), bytesOf(c, s.grant()), s.description())
	}
	for _, side := range []*side{c.own, c.peer} {
		targets = append(targets, bytesOf(c, &side.attention), bytesOf(c, &side.ended), bytesOf(c, &side.starved),
			bytesOf(c, &side.canRead), bytesOf(c, &side.asleep), bytesOf(c, &side.writing),
			bytesOf(c, &side.offered[0]), bytesOf(c, &side.mapped[0]),
			bytesOf(c, &side.requests.taken), bytesOf(c, &side.responses.taken))
	}
	return targets
}

// editSize is the bytes of a script that make one edit: the target, the offset, the
// width, and the new value.
const editSize = 4

// scenes counts one with a channel for each poller, and the last without.
const scenes = uint8(pollers) + 1

func scribbleByScript(t *testing.T, which uint8, script []byte) {
	scribble := func(s *scene) {
		for targets := s.targets(); len(script) >= editSize; script = script[editSize:] {
			target := targets[int(script[0])%len(targets)]
			target = target[int(script[1])%len(target):]
			rig.Fill(target[:min(len(target), 1<<(script[2]%4))], script[3])
		}
	}
	if by := poller(which % scenes); by < pollers {
		playChannel(t, by, scribble)
		return
	}
	s := stage(t, scribble, func(s *scene) {
		s.useGrant()
		// The rogue stays silent, so whatever the scribble hasn't ended must time out.
		s.victim.Post(rig.Probe)
		s.outstanding++
		s.victim.SetTimeout(5 * time.Millisecond)
		_ = s.victim.Failure() // of any kind
	})
	if s.finish() == 0 {
		t.Error("the probe succeeded without a peer")
	}
}

func TestRandomScribbles(t *testing.T) {
	for seed := range uint64(150) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { scribbleByScript(t, scenes-1, rig.Pattern(seed, editSize<<(seed%4))) })
	}
}

func FuzzScribble(f *testing.F) {
	for which := range scenes {
		f.Add(which, []byte{})
	}
	for target := range uint8(12) {
		f.Add(scenes-1, []byte{target, 12, 2, 0xff})              // its total
		f.Add(target%uint8(pollers), []byte{target, 11, 0, 0xff}) // the length in its body
	}
	f.Fuzz(scribbleByScript)
}
