package soak

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/pattern"
)

// Each exercise runs at both ends. It returns the error of a call that has failed, and fails the member for
// anything else that is wrong.
var exercises = []struct {
	name string
	run  func(*step) error
}{
	{"messages", (*step).messages},
	{"accesses", (*step).accesses},
	{"stream", (*step).stream},
	{"chatter", (*step).chatter},
	{"exchange", (*step).exchange},
	{"flood", (*step).flood},
	{"cancelled message", (*step).cancelledMessage},
	{"cancelled access", (*step).cancelledAccess},
	{"contended word", (*step).contendedWord},
	{"revocation", (*step).revocation},
	{"board", (*step).readBoard},
	{"object", (*step).object},
}

// The first few, by their places.
const (
	ofMessages = iota
	ofAccesses
	ofStream
	ofChatter
)

// A step is one end's part in an exercise. Its calls have no deadline, so that one that hangs is seen to.
type step struct {
	*connection
	cue
	began instant
	ctx   context.Context
	// Both ends draw the same numbers from agreed, and so must draw them alike. Own is for the rest.
	agreed, own *rand.Rand
	active      bool // at one end: that which sends, or reaches into the other's memory

	memory, lane *memory
	used         [plain]int // of the lane's arenas
	grants       []*darter.Grant
}

// A step's tags differ from those of all others, and among themselves in these bits.
const (
	tagData = iota
	tagWord // about the data
	tagBits = 0xff
)

func (c *connection) perform(lane int, arena *memory, next cue, meet func() error) error {
	s := &step{connection: c, cue: next, began: now(), ctx: context.Background(), lane: arena, agreed: rand.New(rand.NewPCG(next.Seed, 0))}
	s.own, s.active = rand.New(rand.NewPCG(next.Seed, uint64(1+c.Number))), s.agreed.IntN(2) == 0 == c.leads
	s.memory = &memory{member: c.member, purpose: s.String()}
	c.doing[lane].Store(s)
	defer c.doing[lane].Store(nil)
	err := exercises[next.Exercise].run(s)
	if err == nil {
		err = meet()
	}
	err = c.failed(s, err)
	for _, grant := range s.grants {
		s.revoke(grant)
	}
	if s.memory.retire(err); err == nil && c.leads {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.news.Done[exercises[next.Exercise].name]++
	}
	return err
}

func (s *step) String() string {
	return fmt.Sprintf("%s %#x with member %d (active: %t)", exercises[s.Exercise].name, s.Seed, s.partner, s.active)
}

func (s *step) tag(kind uint64) uint64 { return s.Seed&^tagBits | kind }

// size draws a length that both ends agree on. Many lie next to one at which some path changes its method.
func (s *step) size() int {
	switch n := s.agreed.IntN(256); {
	case n < 8 && rig.UnderRaceDetector(): // which takes seconds over megabytes
		return 256 << 10
	case n == 0:
		return 4<<20 + s.agreed.IntN(1<<20)
	case n < 8:
		return 1<<20 + s.agreed.IntN(8192) - 4096
	case n < 96:
		edges := []int{1, 32, 64, 1 << 10, 2 << 10, 4 << 10, 8 << 10, 16 << 10, 32 << 10, 64 << 10, 128 << 10}
		return edges[s.agreed.IntN(len(edges))] + s.agreed.IntN(3) - 1
	default:
		return s.agreed.IntN(1 << s.agreed.IntN(20))
	}
}

// content draws bytes that both ends agree on.
func (s *step) content(n int) []byte { return rig.Pattern(s.agreed.Uint64(), n) }

// strided draws a pattern that selects count blocks.
func strided(random *rand.Rand, count, block int) *pattern.Pattern {
	return pattern.MustCompile(pattern.Strided{Count: count, Block: block, Stride: block + random.IntN(2*block+1)})
}

// place finds room in a region, at a multiple of 8.
func (s *step) place(kind memoryKind, n int) (_ *darter.Region, offset int) {
	if offset = s.used[kind]; offset+n > arenaSize || s.own.IntN(16) == 0 {
		return s.memory.newRegion(kind, n), 0
	}
	s.used[kind] += (n + 7) &^ 7
	return s.lane.arena(kind), offset
}

// buffer returns a copy of b, in any kind of memory and with any alignment.
func (s *step) buffer(b []byte) []byte {
	kind, skew := memoryKind(s.own.IntN(int(plain)+1)), s.own.IntN(8)
	if kind == plain {
		return append(make([]byte, skew, skew+len(b)), b...)[skew:]
	}
	region, offset := s.place(kind, skew+len(b))
	buf := region.Bytes()[offset+skew:][:len(b):len(b)]
	copy(buf, b)
	return buf
}

// blank returns n bytes as they are before anything is stored there.
func blank(n int) []byte { return bytes.Repeat([]byte{0x11}, n) }

// expect compares, and takes the buffer back.
func (s *step) expect(what string, got, want []byte) {
	s.compare(what, got, want)
	s.memory.takeBack(got)
}

func (s *step) compare(what string, got, want []byte) {
	if s.checked.Add(int64(len(want))); bytes.Equal(got, want) {
		return
	}
	var wrong []int
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			wrong = append(wrong, i)
		}
	}
	s.require(len(got) == len(want), "%s has %d bytes, want %d", what, len(got), len(want))
	first, shown := wrong[0], min(16, len(got)-wrong[0])
	s.fail("%v: %s has %d wrong bytes of %d, from offset %d to %d: %x, want %x",
		s, what, len(wrong), len(want), first, wrong[len(wrong)-1], got[first:][:shown], want[first:][:shown])
}

func (s *step) require(condition bool, format string, args ...any) {
	if !condition {
		s.fail("%v: %s", s, fmt.Sprintf(format, args...))
	}
}

// broken reports whether an error is that of the connection, and not of one operation.
func broken(err error) bool {
	return errors.Is(err, darter.ErrDisconnected) || errors.Is(err, darter.ErrClosed)
}

// refused checks that a call has failed in a certain way, and returns only the connection's error.
func (s *step) refused(what string, err, want error) error {
	if broken(err) {
		return err
	}
	s.require(errors.Is(err, want), "%s gives %v, want %v", what, err, want)
	return nil
}

// gaveUp reports whether a call has ended for its context, and at no cost.
func gaveUp(err error) bool {
	return !broken(err) && (errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled))
}

// moment draws a time within which a transfer may or may not end.
func (s *step) moment() time.Duration { return time.Duration(s.own.Int64N(1 << (10 + s.own.IntN(13)))) }

// hastily makes a call whose context ends after a moment.
func (s *step) hastily(call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(s.ctx, s.moment())
	defer cancel()
	return call(ctx)
}

// pipeline posts n operations on a new queue, and hands over each completion. It returns the first error of
// either, but only once every post has completed. With haste, it cancels them after a moment.
func (s *step) pipeline(n int, haste bool, post func(q *darter.Queue, id uint64) error, complete func(darter.Completion) error) (err error) {
	q, err := s.node.NewQueue(darter.QueueOptions{Depth: max(n, 1)})
	s.require(err == nil, "%v", err)
	defer func() { s.require(q.Close() == nil, "an empty queue doesn't close") }()
	outstanding := map[uint64]bool{}
	for id := uint64(0); id < uint64(n) && err == nil; id++ {
		if err = post(q, id); err == nil {
			outstanding[id] = true
		}
		if s.own.IntN(4) == 0 {
			q.Submit()
		}
	}
	if haste {
		q.Submit()
		time.Sleep(s.moment())
		for id := range uint64(n) {
			q.Cancel(id)
		}
	}
	for completions := make([]darter.Completion, 1+s.own.IntN(8)); len(outstanding) > 0; {
		count, failed := q.Wait(s.ctx, completions)
		s.require(failed == nil, "waiting for %d operations: %v", len(outstanding), failed)
		for _, c := range completions[:count] {
			s.require(outstanding[c.ID], "operation %d completes, but isn't outstanding", c.ID)
			delete(outstanding, c.ID)
			if failed := complete(c); err == nil {
				err = failed
			}
		}
	}
	return err
}
