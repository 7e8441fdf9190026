package darter_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

// This file lets receives cross messages. Every queue and sender has a goroutine, and keeps a
// record, which must afterwards obey the rules whatever the timing was.

// A crossing is one round of that, which starts and ends with nothing waiting.
type crossing struct {
	*postOffice
	seed    uint64
	tags    int
	letters [][]*letter // by sender; a letter's text starts with its id
	wishes  [][]*wish   // by queue, in the order of posting
	reports [][]darter.Completion
	taker   map[*letter]*wish
}

const (
	lettersPerRound = 96
	// A wish whose id has this bit was cancelled while messages were still coming.
	impatient = 1 << 32
)

func TestReceivesCrossingMessages(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		for queues := 1; queues <= mostQueues(t); queues++ {
			t.Run(fmt.Sprint(queues, "-queues"), func(t *testing.T) {
				office := newPostOffice(t, options, queues, 1+queues%3)
				for round := range 6 {
					c := &crossing{postOffice: office, seed: uint64(queues<<8 | round), tags: 2 << (round % 3 * 2)}
					c.run()
				}
			})
		}
	})
}

func (c *crossing) run() {
	c.letters, c.wishes = make([][]*letter, len(c.senders)), make([][]*wish, len(c.queues))
	c.reports, c.taker = make([][]darter.Completion, len(c.queues)), make(map[*letter]*wish)
	var started, receivers, senders sync.WaitGroup
	var quiet atomic.Bool
	errs := make([]error, len(c.senders)+len(c.queues))
	started.Add(len(errs))
	for i := range c.senders {
		senders.Go(func() { errs[i] = c.send(i, started.Done) })
	}
	for i := range c.queues {
		receivers.Go(func() { errs[len(c.senders)+i] = c.receive(i, started.Done, &quiet) })
	}
	started.Wait()
	quiet.Store(true)
	receivers.Wait()
	left := c.takeLeftovers()
	senders.Wait()
	rig.Check(c.t, errs...)

	for queue, reports := range c.reports {
		for _, report := range reports {
			c.record(c.wishes[queue][uint32(report.ID)], report.Message, report.Err)
		}
	}
	for _, l := range left {
		c.record(l.wish, l.Message, l.Err)
	}
	c.checkEachTakenOnce()
	for queue := range c.queues {
		c.checkOrder(queue)
	}
}

// send calls arrived once the receiver has every message, and goes on until the sends are over.
func (c *crossing) send(sender int, arrived func()) error {
	arrived = sync.OnceFunc(arrived)
	defer arrived()
	rng, q, peer := rand.New(rand.NewPCG(c.seed, uint64(sender))), c.outboxes[sender], c.senders[sender].Peer
	letters := make([]*letter, lettersPerRound)
	c.letters[sender] = letters
	for i := range letters {
		l := randomLetter(rng, uint64(i), sender, c.tags)
		l.text = append(binary.LittleEndian.AppendUint64(nil, l.id), l.text...)
		letters[i] = l
		if err := q.Send(l.id, peer, l.tag, l.text); err != nil {
			return err
		}
		if old := letters[max(i-rng.IntN(8), 0)]; len(old.text) > longLength && rng.IntN(2) == 0 {
			old.err = context.Canceled
			q.Cancel(old.id)
		}
		if rng.IntN(2) == 0 {
			q.Submit()
			runtime.Gosched()
		}
	}
	if err := q.Send(barrierTag, peer, barrierTag, nil); err != nil {
		return err
	}
	q.Submit()
	if _, err := c.peers[sender].Recv(c.ctx, barrierTag, nil); err != nil {
		return err
	}
	arrived()
	var done [1]darter.Completion
	for range len(letters) + 1 {
		if _, err := q.Wait(c.ctx, done[:]); err != nil {
			return fmt.Errorf("sender %d: %w", sender, err)
		}
		if done[0].ID == barrierTag {
			continue
		}
		l := letters[done[0].ID]
		if l.answered || done[0].Err != nil && !errors.Is(done[0].Err, l.err) {
			return fmt.Errorf("the send of %v completed as %+v", l, done[0])
		}
		l.answered, l.err = true, done[0].Err
	}
	return nil
}

// receive calls posted after its last post. Once all is quiet, it cancels what still waits.
func (c *crossing) receive(queue int, posted func(), quiet *atomic.Bool) error {
	posted = sync.OnceFunc(posted)
	defer posted()
	rng, q := rand.New(rand.NewPCG(c.seed, uint64(100+queue))), c.queues[queue]
	var done [16]darter.Completion
	take := func(n int, err error) error {
		c.reports[queue] = append(c.reports[queue], done[:n]...)
		runtime.Gosched()
		return err
	}
	count := lettersPerRound * len(c.senders) / len(c.queues)
	if queue == 0 && c.seed%2 == 0 {
		count = 2 * lettersPerRound
	}
	for i := range count {
		w := c.randomWish(rng, uint64(i), queue, c.tags)
		w.buf = make([]byte, 8+randomLength(rng))
		c.wishes[queue] = append(c.wishes[queue], w)
		if err := q.Recv(w.id, c.match(w), w.buf); err != nil {
			return err
		}
		if old := c.wishes[queue][max(i-rng.IntN(4), 0)]; rng.IntN(12) == 0 && q.Cancel(old.id) {
			old.id |= impatient
		}
		if rng.IntN(2+count/64) == 0 {
			if err := take(q.Poll(done[:])); err != nil {
				return err
			}
		}
	}
	q.Submit()
	for posted(); !quiet.Load(); {
		if err := take(q.Poll(done[:])); err != nil {
			return err
		}
	}
	for i := range count {
		q.Cancel(uint64(i))
	}
	for len(c.reports[queue]) < count {
		if err := take(q.Wait(c.ctx, done[:])); err != nil {
			return fmt.Errorf("queue %d: %w", queue, err)
		}
	}
	return nil
}

type leftover struct {
	*wish
	darter.Completion
}

// takeLeftovers receives the messages that no queue has taken, on behalf of queue -1.
func (c *crossing) takeLeftovers() (left []leftover) {
	for {
		claim, err := c.node.TryProbe(darter.Match{Ignore: barrierTag - 1})
		if rig.Check(c.t, err); claim == nil {
			return left
		}
		l := leftover{wish: &wish{queue: -1, sender: -1, ignore: barrierTag - 1, buf: make([]byte, claim.Len)}}
		l.Message, l.Err = claim.Recv(c.ctx, l.buf)
		left = append(left, l)
	}
}

// record finds out which message a receive has got.
func (c *crossing) record(w *wish, got darter.Message, err error) {
	if errors.Is(err, context.Canceled) {
		return
	}
	sender, id := slices.Index(c.peers, got.Peer), binary.LittleEndian.Uint64(w.buf)
	if sender < 0 || id >= lettersPerRound || w.gets != nil {
		c.t.Fatalf("seed %d: %v completed as %+v, %v", c.seed, w, got, err)
	}
	l := c.letters[sender][id]
	if c.checkDelivery(w, l, got, err); !w.matches(l) {
		c.t.Fatalf("seed %d: %v got %v, which it doesn't match", c.seed, w, l)
	}
	if other := c.taker[l]; other != nil {
		c.t.Fatalf("seed %d: %v went to both %v and %v", c.seed, l, other, w)
	}
	w.gets, c.taker[l] = l, w
}

func (c *crossing) checkEachTakenOnce() {
	for _, l := range slices.Concat(c.letters...) {
		if w := c.taker[l]; (w == nil) != (l.err != nil) {
			c.t.Fatalf("seed %d: the send of %v completed with %v, and its receive is %v", c.seed, l, l.err, w)
		}
	}
}

// checkOrder looks at every pair of a queue's receive and a message that it matches but
// didn't get. Each needs a reason.
func (c *crossing) checkOrder(queue int) {
	for _, w := range c.wishes[queue] {
		if w.gets == nil && w.id&impatient != 0 {
			continue
		}
		for l, other := range c.taker {
			later := other.queue < 0 || other.queue == queue && uint32(other.id) > uint32(w.id)
			switch {
			case !later || !w.matches(l):
			case w.gets == nil:
				c.t.Fatalf("seed %d: %v was left waiting, though %v matches, which went to %v", c.seed, w, l, other)
			case w.gets.sender == l.sender && w.gets.id > l.id:
				c.t.Fatalf("seed %d: %v got %v, which overtook %v, which went to %v", c.seed, w, w.gets, l, other)
			}
		}
	}
}

// One goroutine takes a message in just as another posts its receive, with nothing else about
// that could make up for their missing each other.
func TestReceiveAndMessageAtTheSameMoment(t *testing.T) {
	const rounds = 1000
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		a, b := pair(t, options)
		ctx, poller, q := rig.Context(t), b.queue(t, 0), b.queue(t, 0)
		never := darter.Match{Peer: b.Peer, Tag: barrierTag} // keeps each queue's head open
		rig.Check(t, poller.Recv(0, never, nil), q.Recv(0, never, nil))
		q.Submit()
		var sent, received atomic.Int64
		polled := aside(t, func() (err error) {
			for err == nil && received.Load() < rounds && ctx.Err() == nil {
				if round := sent.Load(); round == received.Load() {
					err = a.Send(ctx, 0, nil)
					sent.Store(round + 1)
				} else {
					runtime.Gosched()
				}
				err = errors.Join(err, errorOf(poller.Poll(nil)))
			}
			return err
		})
		var done [1]darter.Completion
		for round := range int64(rounds) {
			rig.Check(t, q.Recv(1, darter.Match{}, nil))
			for tries := 1; sent.Load() == round; tries++ {
				if tries%1000 == 0 {
					runtime.Gosched()
					rig.Check(t, ctx.Err())
				}
			}
			for range round * 4 { // a delay that sweeps across the message's way
				sent.Load()
			}
			if _, err := q.Wait(ctx, done[:]); err != nil || done[0].Err != nil {
				t.Fatalf("receive %d missed its message: %v, %v", round, err, done[0].Err)
			}
			received.Add(1)
		}
		polled()
	})
}
