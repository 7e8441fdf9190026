package darter_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/match"
	"github.com/darter-rdma/darter/internal/msg/adaptertest"
	"github.com/darter-rdma/darter/internal/rig"
)

// This file checks matching against a model that is nothing but lists. It lets the messages
// of one sender arrive before anything else happens, so that the rules leave only one choice
// open: which queue gets a message that several are waiting for.

const (
	// barrierTag has a bit that no random receive ignores.
	barrierTag = 1 << 63
	// longLength is beyond what any path sends eagerly.
	longLength = 128<<10 + 1
)

var letterText = rig.Pattern(1, 2*longLength)

// A letter is a message, as the model sees it.
type letter struct {
	id     uint64
	sender int
	tag    uint64
	text   []byte

	answered bool // its send has completed
	err      error
}

// A wish is a receive, as the model sees it.
type wish struct {
	id          uint64
	queue       int
	sender      int // negative for any
	tag, ignore uint64
	buf         []byte

	gets *letter // nil if it is cancelled
}

func (w *wish) matches(l *letter) bool {
	return (w.sender < 0 || w.sender == l.sender) && (w.tag^l.tag)&^w.ignore == 0
}

func (w *wish) String() string {
	return fmt.Sprintf("receive %d (queue %d, sender %d, tag %#x, ignoring %#x)", w.id, w.queue, w.sender, w.tag, w.ignore)
}

func (l *letter) String() string {
	return fmt.Sprintf("message %d (sender %d, tag %#x, %d bytes)", l.id, l.sender, l.tag, len(l.text))
}

// A postOffice is a node with queues, and the nodes that send to it.
type postOffice struct {
	t        *testing.T
	ctx      context.Context
	node     *darter.Node
	queues   []*darter.Queue
	peers    []*darter.Peer // the node's ends
	senders  []end
	outboxes []*darter.Queue // one at each sender
}

func newPostOffice(t *testing.T, options darter.Options, queues, senders int) *postOffice {
	o := &postOffice{t: t, ctx: rig.Context(t), node: open(t, options)}
	for range senders {
		sender, receiver := connect(t, open(t, options), o.node)
		if options.Sharing == nil && receiver.Route().Offload != hasOffload(options) {
			t.Fatalf("the route is %+v with DisableOffload %v", receiver.Route(), options.DisableOffload)
		}
		o.senders, o.peers, o.outboxes = append(o.senders, sender), append(o.peers, receiver.Peer), append(o.outboxes, sender.queue(t, 2048))
	}
	for range queues {
		o.queues = append(o.queues, end{node: o.node}.queue(t, 2048))
	}
	return o
}

func randomLength(rng *rand.Rand) int {
	if rng.IntN(8) == 0 {
		return []int{8 << 10, 8<<10 + 1, 40 << 10, longLength, longLength}[rng.IntN(5)]
	}
	return []int{0, 8, 33, 65, 257, 2000}[rng.IntN(6)]
}

func randomLetter(rng *rand.Rand, id uint64, sender, tags int) *letter {
	return &letter{id: id, sender: sender, tag: uint64(rng.IntN(tags)), text: letterText[id%longLength:][:randomLength(rng)]}
}

// randomWish returns one without a buffer.
func (o *postOffice) randomWish(rng *rand.Rand, id uint64, queue, tags int) *wish {
	w := &wish{id: id, queue: queue, sender: rng.IntN(len(o.peers)+1) - 1, tag: uint64(rng.IntN(tags))}
	if rng.IntN(3) == 0 {
		w.ignore = rng.Uint64() & (uint64(tags) - 1 | 1<<40)
	}
	return w
}

func (o *postOffice) match(w *wish) darter.Match {
	m := darter.Match{Tag: w.tag, Ignore: w.ignore}
	if w.sender >= 0 {
		m.Peer = o.peers[w.sender]
	}
	return m
}

// barrier returns once a sender's earlier messages have arrived.
func (o *postOffice) barrier(sender int) {
	rig.Check(o.t, o.outboxes[sender].Send(0, o.senders[sender].Peer, barrierTag, nil))
	o.outboxes[sender].Submit()
	_, err := o.peers[sender].Recv(o.ctx, barrierTag, nil)
	rig.Check(o.t, err)
}

// checkDelivery compares what a receive has reported with the message that it should have.
func (o *postOffice) checkDelivery(w *wish, l *letter, got darter.Message, err error) {
	o.t.Helper()
	n := min(len(w.buf), len(l.text))
	if cut, is := errors.AsType[*darter.TruncatedError](err); n < len(l.text) != is || is && cut.Len != len(l.text) || !is && err != nil {
		o.t.Fatalf("%v with %d bytes should get %v, but its error is: %v", w, len(w.buf), l, err)
	}
	if got != (darter.Message{Peer: o.peers[l.sender], Tag: l.tag, Len: n}) || !bytes.Equal(w.buf[:n], l.text[:n]) {
		o.t.Fatalf("%v should get %v, but has another: %+v", w, l, got)
	}
	if !rig.HoldsOnly(w.buf[n:cap(w.buf)], 0) {
		o.t.Fatalf("%v has been written beyond its %d bytes", w, n)
	}
}

// A lockstep runs the same random steps on a post office and on the model.
type lockstep struct {
	*postOffice
	rng    *rand.Rand
	tags   int
	lastID uint64

	posted     [][]*wish // by queue
	unexpected []*letter
	claims     []heldClaim

	travelling int                // the sender whose messages may not have arrived, or -1
	due        map[uint64]*wish   // receives that have yet to complete
	rivals     []*wish            // one of these is due as well
	sending    map[uint64]*letter // sends that have yet to complete
	deepest    int
}

type heldClaim struct {
	*darter.Claim
	letter *letter
}

// mostQueues is less on a real adapter, which may be emulated.
func mostQueues(t *testing.T) int {
	if adaptertest.IsReal(t) {
		return 3
	}
	return 8
}

func TestMatchingAgreesWithTheModel(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		for queues := 1; queues <= mostQueues(t); queues++ {
			t.Run(fmt.Sprint(queues, "-queues"), func(t *testing.T) {
				if queues%4 == 3 {
					options.UnexpectedBytes = 4 << 10 // so that short messages are offered too
				} else {
					options.UnexpectedBytes = 0
				}
				s := &lockstep{
					postOffice: newPostOffice(t, options, queues, 1+queues%3), rng: rand.New(rand.NewPCG(uint64(queues), 1)),
					tags: 16 << (queues % 3), posted: make([][]*wish, queues), travelling: -1,
					due: make(map[uint64]*wish), sending: make(map[uint64]*letter),
				}
				s.run()
			})
		}
	})
}

func (s *lockstep) run() {
	// The share of sends swings, so that each list in turn grows long.
	for _, sends := range []int{50, 5, 90, 90, 10, 50} {
		for range 200 {
			s.step(sends)
		}
	}
	if s.deepest <= match.HeadSize {
		s.t.Fatalf("no queue had more than %d receives, so no tail was tested", s.deepest)
	}
	for len(s.claims) > 0 {
		s.redeem()
	}
	for len(s.unexpected) > 0 {
		s.post(&wish{id: s.newID(), sender: -1, ignore: barrierTag - 1})
	}
	for queue := range s.posted {
		for len(s.posted[queue]) > 0 {
			s.cancelReceive(queue)
		}
	}
	s.pollUntil(func() bool { return len(s.due)+len(s.sending) == 0 })
	s.probe(&wish{sender: -1, ignore: barrierTag - 1})
}

func (s *lockstep) newID() uint64 {
	s.lastID++
	return s.lastID
}

func (s *lockstep) step(sends int) {
	queue := s.rng.IntN(len(s.queues)) * s.rng.IntN(2) // the first gets most
	w := s.randomWish(s.rng, s.newID(), queue, s.tags)
	switch s.rng.IntN(30) {
	case 0:
		s.cancelReceive(queue)
	case 1:
		s.cancelSend()
	case 2:
		s.probe(w)
	case 3:
		s.redeem()
	case 4:
		s.receiveBlocking(w)
	default:
		switch {
		case s.rng.IntN(100) >= sends:
			s.post(w)
		case s.travelling >= 0 && s.rng.IntN(4) > 0:
			s.send(s.travelling)
		default:
			s.send(s.rng.IntN(len(s.senders)))
		}
	}
}

// arrive ends a run of sends.
func (s *lockstep) arrive() {
	if s.travelling >= 0 {
		s.barrier(s.travelling)
		s.travelling = -1
	}
}

// take returns the oldest unexpected message that a wish matches, or nil.
func (s *lockstep) take(w *wish) *letter {
	s.arrive()
	w.buf = make([]byte, 0, 8)
	if n := randomLength(s.rng); n > 0 {
		w.buf = make([]byte, n, n+8)
	}
	i := slices.IndexFunc(s.unexpected, w.matches)
	if i < 0 {
		return nil
	}
	l := s.unexpected[i]
	if s.unexpected = slices.Delete(s.unexpected, i, i+1); s.rng.IntN(4) > 0 {
		w.buf = make([]byte, len(l.text), len(l.text)+8)
	}
	return l
}

func (s *lockstep) post(w *wish) {
	if w.gets = s.take(w); w.gets != nil {
		s.due[w.id] = w
	} else {
		s.posted[w.queue] = append(s.posted[w.queue], w)
		s.deepest = max(s.deepest, len(s.posted[w.queue]))
	}
	rig.Check(s.t, s.queues[w.queue].Recv(w.id, s.match(w), w.buf))
	s.queues[w.queue].Submit()
}

func (s *lockstep) unpost(w *wish) {
	s.posted[w.queue] = slices.DeleteFunc(s.posted[w.queue], func(other *wish) bool { return other == w })
}

func (s *lockstep) send(sender int) {
	if s.travelling != sender {
		s.arrive()
	}
	l := randomLetter(s.rng, s.newID(), sender, s.tags)
	s.travelling, s.sending[l.id] = sender, l
	rig.Check(s.t, s.outboxes[sender].Send(l.id, s.senders[sender].Peer, l.tag, l.text))
	for _, posted := range s.posted {
		if i := slices.IndexFunc(posted, func(w *wish) bool { return w.matches(l) }); i >= 0 {
			posted[i].gets, s.rivals = l, append(s.rivals, posted[i])
		}
	}
	switch len(s.rivals) {
	case 0:
		s.unexpected = append(s.unexpected, l)
	case 1:
		s.win(s.rivals[0])
	default:
		s.pollUntil(func() bool { return s.rivals == nil })
	}
}

func (s *lockstep) win(w *wish) {
	s.unpost(w)
	s.due[w.id], s.rivals = w, nil
}

func (s *lockstep) cancelReceive(queue int) {
	if s.arrive(); len(s.posted[queue]) == 0 {
		return
	}
	w := s.posted[queue][s.rng.IntN(len(s.posted[queue]))]
	w.gets = nil
	if s.win(w); !s.queues[queue].Cancel(w.id) {
		s.t.Fatalf("Cancel doesn't find %v", w)
	}
}

// cancelSend picks a message that no receive has. A short one may have gone for good.
func (s *lockstep) cancelSend() {
	s.arrive()
	candidates := slices.Clone(s.unexpected)
	for _, c := range s.claims {
		candidates = append(candidates, c.letter)
	}
	s.poll()
	if candidates = slices.DeleteFunc(candidates, func(l *letter) bool { return l.answered }); len(candidates) == 0 {
		return
	}
	l := candidates[s.rng.IntN(len(candidates))]
	if l.err = context.Canceled; !s.outboxes[l.sender].Cancel(l.id) && len(l.text) == longLength {
		s.t.Fatalf("Cancel doesn't find %v", l)
	}
	if s.pollUntil(func() bool { return l.answered }); l.err != nil {
		s.unexpected = slices.DeleteFunc(s.unexpected, func(other *letter) bool { return other == l })
	} else if len(l.text) == longLength {
		s.t.Fatalf("%v has no receive, but its send succeeded", l)
	}
}

func (s *lockstep) probe(w *wish) {
	l := s.take(w)
	try := s.node.TryProbe
	if l != nil && s.rng.IntN(2) == 0 {
		try = func(m darter.Match) (*darter.Claim, error) { return s.node.Probe(s.ctx, m) }
	}
	claim, err := try(s.match(w))
	switch rig.Check(s.t, err); {
	case l == nil && claim == nil:
	case l == nil || claim == nil || claim.Message != darter.Message{Peer: s.peers[l.sender], Tag: l.tag, Len: len(l.text)}:
		s.t.Fatalf("a probe like %v should find %v, but found %+v", w, l, claim)
	default:
		s.claims = append(s.claims, heldClaim{claim, l})
	}
}

func (s *lockstep) redeem() {
	if len(s.claims) == 0 {
		return
	}
	i := s.rng.IntN(len(s.claims))
	c, w := s.claims[i], &wish{buf: make([]byte, randomLength(s.rng))}
	s.claims = slices.Delete(s.claims, i, i+1)
	if got, err := c.Recv(s.ctx, w.buf); c.letter.err != nil {
		rig.Is(s.t, err, darter.ErrWithdrawn)
	} else {
		s.checkDelivery(w, c.letter, got, err)
	}
}

func (s *lockstep) receiveBlocking(w *wish) {
	if l := s.take(w); l != nil {
		got, err := s.node.Recv(s.ctx, s.match(w), w.buf)
		s.checkDelivery(w, l, got, err)
	}
}

func (s *lockstep) pollUntil(done func() bool) {
	for s.poll(); !done(); s.poll() {
		if runtime.Gosched(); s.ctx.Err() != nil {
			s.t.Fatalf("waited in vain for receives %v, one of %v, or sends %v", s.due, s.rivals, s.sending)
		}
	}
}

func (s *lockstep) poll() {
	var done [32]darter.Completion
	for _, outbox := range s.outboxes {
		n, err := outbox.Poll(done[:])
		rig.Check(s.t, err)
		for _, c := range done[:n] {
			if c.ID != 0 { // or else it is a barrier
				s.noteSend(c)
			}
		}
	}
	for _, q := range s.queues {
		n, err := q.Poll(done[:])
		rig.Check(s.t, err)
		for _, c := range done[:n] {
			s.noteReceive(c)
		}
	}
}

func (s *lockstep) noteSend(c darter.Completion) {
	l := s.sending[c.ID]
	if l == nil || c.Err != nil && !errors.Is(c.Err, l.err) || c.Err == nil && c.Len != len(l.text) {
		s.t.Fatalf("the send of %v completed as %+v", l, c)
	}
	l.answered, l.err = true, c.Err
	delete(s.sending, c.ID)
}

func (s *lockstep) noteReceive(c darter.Completion) {
	if i := slices.IndexFunc(s.rivals, func(w *wish) bool { return w.id == c.ID }); i >= 0 {
		s.win(s.rivals[i])
	}
	w := s.due[c.ID]
	switch delete(s.due, c.ID); {
	case w == nil:
		s.t.Fatalf("a receive completed that the model leaves waiting: %+v", c)
	case w.gets == nil:
		rig.Is(s.t, c.Err, context.Canceled)
	default:
		s.checkDelivery(w, w.gets, c.Message, c.Err)
	}
}
