package main

import (
	"context"
	"fmt"
	"time"

	"github.com/darter-rdma/darter"
)

// The workload cold moves payloads from one span of memory to another, each to its
// own place and in whole laps, so that none is in a cache when its turn comes.
const (
	coldSlots  = 256 // of a span: 256 MiB for payloads of 1 MiB
	coldWindow = 32

	coldTag, answerTag = 1, 2
)

type span []byte

func (s span) slot(i int) []byte {
	size := len(s) / coldSlots
	return s[i%coldSlots*size:][:size]
}

// another reports whether a round goes on after count payloads.
func (r round) another(count int, start time.Time) bool {
	return count == 0 || count%coldSlots != 0 || time.Since(start) < r.duration
}

// A copier is the baseline, within one process.
type copier struct{ source, destination span }

func initiateCopy(s spec, _ string) (side, error) {
	return copier{make(span, coldSlots*s.size), make(span, coldSlots*s.size)}, nil
}

func (c copier) prepare(r round) {
	r.filling.fill(c.source)
	clear(c.destination)
}

func (c copier) verify(r round) error { return r.filling.check(c.destination) }

func (c copier) play(r round) (tally, error) {
	count, start := 0, time.Now()
	for ; r.another(count, start); count++ {
		copy(c.destination.slot(count), c.source.slot(count))
	}
	return tally{count: count, elapsed: time.Since(start)}, nil
}

// A cycler sends or receives a span as tagged messages, a window at a time. A round
// closes with an empty message for each receive, and an answer.
type cycler struct {
	spec
	peer  *darter.Peer
	queue *darter.Queue
	span  span
}

func initiateCold(s spec, address string) (side, error) {
	node, peer, err := dialPeer(s, address)
	if err != nil {
		return nil, err
	}
	return newCycler(s, node, peer)
}

func respondToCold(s spec, announce func(string)) (side, error) {
	node, peer, err := acceptPeer(s, announce)
	if err != nil {
		return nil, err
	}
	return newCycler(s, node, peer)
}

func newCycler(s spec, node *darter.Node, peer *darter.Peer) (side, error) {
	region, err := node.Alloc(coldSlots * s.size)
	if err != nil {
		return nil, err
	}
	queue, err := node.NewQueue(darter.QueueOptions{})
	return cycler{s, peer, queue, region.Bytes()}, err
}

func (c cycler) prepare(r round) {
	if c.respond {
		clear(c.span)
	} else {
		r.filling.fill(c.span)
	}
}

func (c cycler) verify(r round) error { return r.filling.check(c.span) }

func (c cycler) play(r round) (tally, error) {
	if c.respond {
		return c.receive(context.Background())
	}
	return c.send(context.Background(), r)
}

func (c cycler) send(ctx context.Context, r round) (tally, error) {
	completions := make([]darter.Completion, coldWindow)
	count, closed, room, start := 0, 0, coldWindow, time.Now()
	for closed < coldWindow || room < coldWindow {
		for ; room > 0 && closed < coldWindow; room-- {
			var payload []byte
			if closed == 0 && r.another(count, start) {
				payload, count = c.span.slot(count), count+1
			} else {
				closed++
			}
			if err := c.queue.Send(0, c.peer, coldTag, payload); err != nil {
				return tally{}, err
			}
		}
		n, err := reap(ctx, c.queue, completions)
		if err != nil {
			return tally{}, err
		}
		room += n
	}
	_, err := c.peer.Recv(ctx, answerTag, nil)
	return tally{count: count, elapsed: time.Since(start)}, err
}

func (c cycler) receive(ctx context.Context) (tally, error) {
	completions := make([]darter.Completion, coldWindow)
	var posted, count int
	for closed := 0; closed < coldWindow; {
		for ; posted < count+coldWindow; posted++ {
			if err := c.queue.Recv(0, darter.Match{Peer: c.peer, Tag: coldTag}, c.span.slot(posted)); err != nil {
				return tally{}, err
			}
		}
		n, err := c.queue.Wait(ctx, completions)
		if err != nil {
			return tally{}, err
		}
		for _, done := range completions[:n] {
			switch {
			case done.Err != nil:
				return tally{}, done.Err
			case done.Len == c.size:
				count++
			case done.Len == 0:
				closed++
			default:
				return tally{}, fmt.Errorf("%w: a message has %d bytes, not %d", errMismatch, done.Len, c.size)
			}
		}
	}
	return tally{count: count}, c.peer.Send(ctx, answerTag, nil)
}
