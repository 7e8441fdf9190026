package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/pattern"
)

// The workload strided puts a payload of 8-byte elements, one element apart on both
// sides, through a queue: with one patterned put, or with a put for each element.
const (
	element = 8
	stride  = 2 * element

	keyTag, countTag = 1, 2
)

// A strider is either side. The target only lends its memory, so a round closes
// with the initiator's count, and an answer.
type strider struct {
	spec
	peer   *darter.Peer
	memory []byte

	queue    *darter.Queue
	target   darter.Key
	elements *pattern.Pattern // nil for a put each
}

func (s spec) extent() int { return s.size/element*stride - element }

func initiateElements(s spec, address string) (side, error) { return dialStrider(s, address, nil) }

func initiateStrided(s spec, address string) (side, error) {
	elements, err := pattern.Compile(pattern.Strided{Count: s.size / element, Block: element, Stride: stride})
	if err != nil {
		return nil, err
	}
	return dialStrider(s, address, elements)
}

func dialStrider(s spec, address string, elements *pattern.Pattern) (side, error) {
	node, peer, err := dialPeer(s, address)
	if err != nil {
		return nil, err
	}
	region, err := node.Alloc(s.extent())
	if err != nil {
		return nil, err
	}
	own := &strider{spec: s, peer: peer, memory: region.Bytes(), elements: elements}
	if own.queue, err = node.NewQueue(darter.QueueOptions{Depth: s.window}); err != nil {
		return nil, err
	}
	key := make([]byte, darter.KeySize)
	if _, err := peer.Recv(context.Background(), keyTag, key); err != nil {
		return nil, err
	}
	return own, own.target.UnmarshalBinary(key)
}

func respondToStrided(s spec, announce func(string)) (side, error) {
	node, peer, err := acceptPeer(s, announce)
	if err != nil {
		return nil, err
	}
	region, err := node.Alloc(s.extent())
	if err != nil {
		return nil, err
	}
	grant, err := region.Grant(0, s.extent(), darter.Write)
	if err != nil {
		return nil, err
	}
	key, err := grant.Key().MarshalBinary()
	if err != nil {
		return nil, err
	}
	return &strider{spec: s, peer: peer, memory: region.Bytes()}, peer.Send(context.Background(), keyTag, key)
}

func (s *strider) prepare(r round) {
	if s.respond {
		clear(s.memory)
	} else {
		r.filling.fill(s.memory) // the gaps too, so that one that is copied shows
	}
}

func (s *strider) verify(r round) error {
	for at := 0; s.respond && at < len(s.memory); at += element {
		var want uint64
		if at%stride == 0 {
			want = r.filling.word(at)
		}
		if got := binary.LittleEndian.Uint64(s.memory[at:]); got != want {
			return fmt.Errorf("%w: the word at %d is %#x, not %#x", errMismatch, at, got, want)
		}
	}
	return nil
}

func (s *strider) play(r round) (tally, error) {
	ctx, closing := context.Background(), make([]byte, 8)
	if s.respond {
		if _, err := s.peer.Recv(ctx, countTag, closing); err != nil {
			return tally{}, err
		}
		return tally{count: int(binary.LittleEndian.Uint64(closing))}, s.peer.Send(ctx, countTag, nil)
	}
	start := time.Now()
	count, err := s.put(ctx, start.Add(r.duration))
	if err != nil {
		return tally{}, err
	}
	// The target can see a queue's puts once it has a later message of that queue.
	binary.LittleEndian.PutUint64(closing, uint64(count))
	if err := s.queue.Send(0, s.peer, countTag, closing); err != nil {
		return tally{}, err
	}
	if _, err := reap(ctx, s.queue, make([]darter.Completion, 1)); err != nil {
		return tally{}, err
	}
	_, err = s.peer.Recv(ctx, countTag, nil)
	return tally{count: count, elapsed: time.Since(start)}, err
}

// put keeps a window of puts posted, across payloads, and returns how many whole
// payloads it has moved.
func (s *strider) put(ctx context.Context, until time.Time) (count int, err error) {
	window := s.window
	completions := make([]darter.Completion, window)
	for at, room, posting := 0, window, true; posting || room < window; {
		for ; posting && room > 0; room-- {
			if s.elements != nil {
				err, at = s.queue.PutPattern(0, s.peer, s.target.At(0), s.elements, s.memory, s.elements), len(s.memory)
			} else {
				err, at = s.queue.Put(0, s.peer, s.target.At(at), s.memory[at:at+element]), at+stride
			}
			if err != nil {
				return 0, err
			}
			if at >= len(s.memory) {
				at, count, posting = 0, count+1, time.Now().Before(until)
			}
		}
		n, err := reap(ctx, s.queue, completions)
		if err != nil {
			return 0, err
		}
		room += n
	}
	return count, nil
}
