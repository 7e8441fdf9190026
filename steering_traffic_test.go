package darter_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

const (
	trafficSenders, trafficQueues = 3, 3
	trafficEach                   = 150
	trafficDepth                  = 6
)

// A traffic is senders and steered queues, each in a goroutine. The queues keep running out of
// receives, and keep being replaced. A tag holds the sender, a count, and two bits to steer by.
type traffic struct {
	rules    darter.SteeringOptions
	steering *darter.Steering
	bytes    []byte
	left     atomic.Int32
	finished context.Context
	finish   context.CancelFunc
	// What each queue has got, in the order of completion, and in that of its receives.
	completed, matched [trafficQueues][]uint64
}

func TestSteeringUnderTraffic(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		options.UnexpectedMessages = 32 // so that senders stall too
		clients, server := open(t, options), open(t, options)
		var senders []end
		for range trafficSenders {
			sender, _ := connect(t, clients, server)
			senders = append(senders, sender)
		}
		for seed, rules := range []darter.SteeringOptions{
			{Rule: darter.RoundRobin},
			{Rule: darter.LeastLoaded},
			{Rule: darter.BySender},
			{Rule: darter.BySender, Strict: true},
			{Rule: darter.ByTag, TagBits: 3},
			{Rule: darter.ByTag, TagBits: 3, Strict: true},
		} {
			rules.Queues = trafficQueues
			tr := &traffic{rules: rules, steering: steer(t, server, rules), bytes: rig.Pattern(0, longEverywhere+trafficEach)}
			if err := errors.Join(tr.run(rig.Context(t), senders, uint64(seed)), tr.judge()); err != nil {
				t.Fatalf("%+v: %v", rules, err)
			}
		}
	})
}

func (tr *traffic) run(ctx context.Context, senders []end, seed uint64) error {
	tr.left.Store(trafficSenders * trafficEach)
	tr.finished, tr.finish = context.WithCancel(ctx)
	defer tr.finish()
	var errs [trafficSenders + trafficQueues]error
	var all sync.WaitGroup
	for i := range errs {
		rng := rand.New(rand.NewPCG(seed, uint64(i)))
		all.Go(func() {
			if i < trafficSenders {
				errs[i] = tr.send(ctx, senders[i], uint64(i), rng)
			}
			for i >= trafficSenders && errs[i] == nil && tr.finished.Err() == nil {
				errs[i] = tr.serve(ctx, i-trafficSenders, rng)
			}
		})
	}
	all.Wait()
	return errors.Join(errs[:]...)
}

func (tr *traffic) payload(tag uint64) []byte {
	length := []int{0, 8, 8, 60, 300, 5000}[tag%6]
	if tag%29 == 0 {
		length = longEverywhere
	}
	return tr.bytes[uint32(tag)>>2:][:length]
}

func (tr *traffic) send(ctx context.Context, from end, sender uint64, rng *rand.Rand) (err error) {
	q, err := from.node.NewQueue(darter.QueueOptions{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, q.Close()) }()
	for count := range uint64(trafficEach) {
		tag := sender<<32 | count<<2 | rng.Uint64N(4)
		if err := q.Send(0, from.Peer, tag, tr.payload(tag)); err != nil {
			return err
		}
		if rng.IntN(8) == 0 {
			q.Submit()
		}
	}
	var done [1]darter.Completion
	for range trafficEach {
		if _, err := q.Wait(ctx, done[:]); err != nil || done[0].Err != nil {
			return errors.Join(err, done[0].Err)
		}
	}
	return nil
}

// serve opens a queue, takes some messages, and leaves as the manual says, so as to lose none.
func (tr *traffic) serve(ctx context.Context, number int, rng *rand.Rand) (err error) {
	q, err := tr.steering.NewQueue(number, darter.QueueOptions{Depth: trafficDepth})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, q.Close()) }()
	var spare [][]byte
	held, got := make(map[uint64][]byte), make(map[uint64]uint64) // by id
	var ids uint64
	take := func(ctx context.Context) error {
		var done [3]darter.Completion
		n, err := q.Wait(ctx, done[:])
		for _, c := range done[:n] {
			buf := held[c.ID]
			delete(held, c.ID)
			if spare = append(spare, buf); errors.Is(c.Err, context.Canceled) {
				continue
			}
			if c.Err != nil || !bytes.Equal(buf[:c.Len], tr.payload(c.Tag)) {
				return fmt.Errorf("%+v has failed, or has the wrong bytes", c)
			}
			got[c.ID], tr.completed[number] = c.Tag, append(tr.completed[number], c.Tag)
			if tr.left.Add(-1) == 0 {
				tr.finish()
			}
		}
		return err
	}
	for turns := rng.IntN(100); turns > 0 && err == nil; turns-- {
		for want := 1 + rng.IntN(trafficDepth); len(held) < want && err == nil; ids++ {
			if len(spare) == 0 {
				spare = append(spare, make([]byte, longEverywhere))
			}
			held[ids], spare = spare[0], spare[1:]
			err = q.Recv(ids, everything, held[ids])
		}
		if rng.IntN(8) == 0 {
			q.Cancel(ids - 1)
		}
		err = errors.Join(err, take(tr.finished))
	}
	if errors.Is(err, context.Canceled) {
		err = nil
	}
	for id := range held {
		q.Cancel(id)
	}
	for len(held) > 0 && err == nil {
		err = take(ctx)
	}
	for id := range ids {
		if tag, ok := got[id]; ok {
			tr.matched[number] = append(tr.matched[number], tag)
		}
	}
	return err
}

func (tr *traffic) judge() error {
	seen, homes := make(map[uint64]bool), make(map[uint64]int)
	for number, tags := range tr.matched {
		if tr.rules.Strict {
			tags = tr.completed[number]
		}
		latest := make(map[uint64]uint64)
		for _, tag := range tags {
			sender := tag >> 32
			if _, known := homes[sender]; !known {
				homes[sender] = number
			}
			home := homes[sender]
			if tr.rules.Rule == darter.ByTag {
				home = int(tag & 3 % trafficQueues)
			}
			if seen[tag] || tag < latest[sender] || tr.rules.Strict && home != number {
				return fmt.Errorf("queue %d has got %#x twice, late, or in another's place, in %#x", number, tag, tags)
			}
			seen[tag], latest[sender] = true, tag
		}
	}
	if len(seen) != trafficSenders*trafficEach {
		return fmt.Errorf("%d of %d messages have arrived", len(seen), trafficSenders*trafficEach)
	}
	return nil
}
