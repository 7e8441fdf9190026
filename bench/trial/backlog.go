package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/darter-rdma/darter"
)

// In this workload the responder sends a backlog, and only then does the initiator start its clock,
// open steered queues, and handle the messages. A tag is the message's number in its backlog.

const (
	// handlerTime is what each message costs the goroutine that receives it.
	handlerTime = 20 * time.Microsecond
	// A node has room for maxBacklog messages of maxRequest bytes by default.
	maxBacklog, maxRequest = 4096, 1 << 10
	handlerDepth           = 16
	// control marks the tags that ask for a backlog and that end one. Their other bits are its length.
	control = 1 << 63
)

// backlogRules has the steering of each such workload.
var backlogRules = map[string]darter.SteeringOptions{
	"pool":   {Rule: darter.LeastLoaded},
	"shards": {Rule: darter.ByTag, TagBits: 0xff, Strict: true},
}

func (s spec) drainsBacklog() bool {
	_, does := backlogRules[s.op]
	return does
}

// ofMessage gives each message a filling of its own, so that bytes under the wrong tag show.
func (p filling) ofMessage(tag uint64) filling { return p*maxBacklog + filling(tag) }

// A drainer is the initiator.
type drainer struct {
	spec
	peer     *darter.Peer
	rules    darter.SteeringOptions
	steering *darter.Steering
	filling  filling
	handled  [maxBacklog]bool
	left     atomic.Int32
}

func drainWith(queues int) contender {
	initiate := func(s spec, address string) (side, error) {
		node, peer, err := dialPeer(s, address)
		if err != nil {
			return nil, err
		}
		d := &drainer{spec: s, peer: peer, rules: backlogRules[s.op]}
		d.rules.Queues = queues
		d.steering, err = node.NewSteering(d.rules)
		return d, err
	}
	return contender{initiate, respondWithBacklogs}
}

func (d *drainer) prepare(r round) { d.filling = r.filling }

// verify has nothing left to do, since the handlers check every message.
func (*drainer) verify(round) error { return nil }

func (d *drainer) play(r round) (t tally, _ error) {
	ctx, length := context.Background(), min(int(r.duration/handlerTime)+1, maxBacklog)
	for ; t.elapsed < r.duration; t.count += length {
		if err := d.peer.Send(ctx, control|uint64(length), nil); err != nil {
			return tally{}, err
		}
		if _, err := d.peer.Recv(ctx, control|uint64(length), nil); err != nil {
			return tally{}, err
		}
		start := time.Now()
		if err := d.drain(length); err != nil {
			return tally{}, err
		}
		t.elapsed += time.Since(start)
	}
	return t, d.peer.Send(ctx, control, nil)
}

var errDrained = errors.New("the backlog is drained")

func (d *drainer) drain(length int) error {
	clear(d.handled[:])
	d.left.Store(int32(length))
	ctx, stop := context.WithCancelCause(context.Background())
	defer stop(nil)
	var handlers sync.WaitGroup
	for number := range d.rules.Queues {
		handlers.Go(func() { stop(d.runQueue(ctx, number)) })
	}
	if handlers.Wait(); !errors.Is(context.Cause(ctx), errDrained) {
		return context.Cause(ctx)
	}
	return nil
}

func (d *drainer) runQueue(ctx context.Context, number int) error {
	q, err := d.steering.NewQueue(number, darter.QueueOptions{Depth: handlerDepth})
	if err != nil {
		return err
	}
	defer func() { _ = q.Close() }() // only a long message can make it fail
	if d.cpus == nil {
		return d.serve(ctx, q, number)
	}
	return q.RunPinned(d.cpus[number], func() error { return d.serve(ctx, q, number) })
}

// serve returns errDrained if it has handled the last message.
func (d *drainer) serve(ctx context.Context, q *darter.Queue, number int) error {
	bufs, requests := make([]byte, handlerDepth*d.size), darter.Match{Ignore: maxBacklog - 1}
	buf := func(id uint64) []byte { return bufs[int(id)*d.size:][:d.size] }
	for id := range uint64(handlerDepth) {
		if err := q.Recv(id, requests, buf(id)); err != nil {
			return err
		}
	}
	var done [handlerDepth]darter.Completion
	for due := uint64(number); ; {
		n, err := reap(ctx, q, done[:])
		if err != nil {
			return err
		}
		for _, c := range done[:n] {
			if d.handled[c.Tag] || c.Len != d.size || d.rules.Strict && c.Tag != due {
				return fmt.Errorf("%w: message %d came twice, out of turn, or with %d bytes", errMismatch, c.Tag, c.Len)
			}
			d.handled[c.Tag], due = true, due+uint64(d.rules.Queues)
			if err := errors.Join(d.handle(c.Tag, buf(c.ID)), q.Recv(c.ID, requests, buf(c.ID))); err != nil {
				return err
			}
		}
		if d.left.Add(int32(-n)) == 0 {
			return errDrained
		}
	}
}

// handle checks a message, and keeps its core busy for the rest of handlerTime.
func (d *drainer) handle(tag uint64, message []byte) error {
	start := time.Now()
	err := d.filling.ofMessage(tag).check(message)
	for time.Since(start) < handlerTime {
		continue
	}
	return err
}

// A backlogSender is the responder.
type backlogSender struct {
	node *darter.Node
	peer *darter.Peer
	buf  []byte
}

func respondWithBacklogs(s spec, announce func(string)) (side, error) {
	node, peer, err := acceptPeer(s, announce)
	return backlogSender{node, peer, make([]byte, s.size)}, err
}

// prepare and verify have nothing to do, since each message is filled as it is sent.
func (backlogSender) prepare(round)      {}
func (backlogSender) verify(round) error { return nil }

func (b backlogSender) play(r round) (t tally, _ error) {
	for ctx := context.Background(); ; {
		asked, err := b.node.Recv(ctx, darter.Match{Peer: b.peer, Tag: control, Ignore: control - 1}, nil)
		if err != nil || asked.Tag == control {
			return t, err
		}
		for tag := range asked.Tag - control {
			r.filling.ofMessage(tag).fill(b.buf)
			if err := b.peer.Send(ctx, tag, b.buf); err != nil {
				return tally{}, err
			}
			t.count++
		}
		if err := b.peer.Send(ctx, asked.Tag, nil); err != nil {
			return tally{}, err
		}
	}
}
