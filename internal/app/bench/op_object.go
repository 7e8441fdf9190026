package bench

import (
	"context"
	"fmt"

	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/object"
)

const (
	// largeMember is the size from which the package object reads a slice by RDMA.
	largeMember = 32 << 10

	// These keep the values that are built on the heap, and their garbage, within [MaxMemory].
	maxHeapObject  = MaxSize / 4
	maxSmallObject = MaxSize / 8 // whose slices aren't large, and so are in its message too
)

// A value is what the operation object sends. One without slices ends a round.
type value struct{ Slices [][]byte }

// An objectFlow is the payload of one side, and has its loops.
type objectFlow struct {
	blocks         placement // of the slices in the source, and in the destination if they land there
	sent, received value
	options        object.Options
	placed         int // by the receive under way
}

func openObject(c Case, r role, t token) (endpoint, error) {
	f := new(objectFlow)
	f.blocks, _ = adjacent.place(c)
	p, err := newPeering(&peerLoops{
		latency: [2]loop[*peering]{initiator: f.ping, responder: f.respond},
		rate:    [2]loop[*peering]{initiator: f.pour, responder: f.respond},
		payload: f,
	}, c, r, t)
	if err != nil {
		return nil, err
	}
	for i := range c.Blocks {
		block, _ := f.blocks.at(p.source, i)
		f.sent.Slices = append(f.sent.Slices, block)
	}
	// Small slices count twice, in the message and in the value, and each has a header.
	f.options.MaxBytes = c.Size + min(c.Size, maxSmallObject) + 128*c.Blocks + 4096
	if c.Memory == Heap {
		p.destination = nil // as ballast, it would make collections rarer
		return p, nil
	}
	f.options.Place = func(m object.Member) ([]byte, error) {
		if f.placed == c.Blocks || m.Size != f.blocks.block {
			return nil, fmt.Errorf("%w: the value has an unexpected member %s of %d bytes", errMismatch, m.Path(), m.Size)
		}
		block, _ := f.blocks.at(p.destination, f.placed)
		f.placed++
		return block, nil
	}
	return p, nil
}

func objectTakes(c Case) error {
	switch {
	case c.Size/c.Blocks < largeMember && c.Size > maxSmallObject:
		return fmt.Errorf("an object whose slices are under %s can have at most %s, not %s; lower --size or --blocks",
			FormatSize(largeMember), FormatSize(maxSmallObject), FormatSize(c.Size))
	case c.Memory == Heap && c.Size > maxHeapObject:
		return fmt.Errorf("an object on the heap can have at most %s, not %s; lower --size, or use --memory alloc",
			FormatSize(maxHeapObject), FormatSize(c.Size))
	}
	return nil
}

func (f *objectFlow) prepare(s *side, r round) {
	f.received = value{}
	if pushed.reaches(s.role.peer(), s.Mode) {
		for i, slice := range f.sent.Slices {
			ofBlock, _ := r.filling(s.role).ofBlock(i)
			ofBlock.fill(slice)
		}
	}
	for i := 0; i < s.Blocks && s.Memory == Alloc && pushed.reaches(s.role, s.Mode); i++ {
		block, _ := f.blocks.at(s.destination, i)
		ofBlock, _ := r.filling(s.role.peer()).ofBlock(i)
		ofBlock.poison(block)
	}
}

func (f *objectFlow) verify(s *side, r round, _ uint64) error {
	if !pushed.reaches(s.role, s.Mode) {
		return nil
	}
	if n := len(f.received.Slices); n != s.Blocks {
		return fmt.Errorf("%w: the value has %d slices, not %d", errMismatch, n, s.Blocks)
	}
	for i, slice := range f.received.Slices {
		if len(slice) != f.blocks.block {
			return fmt.Errorf("%w: slice %d has %d bytes, not %d", errMismatch, i, len(slice), f.blocks.block)
		}
		if s.Memory == Alloc && len(slice) >= largeMember && &slice[0] != &s.destination[i*len(slice)] {
			return fmt.Errorf("%w: slice %d isn't in the memory that was supplied for it", errMismatch, i)
		}
		ofBlock, _ := r.filling(s.role.peer()).ofBlock(i)
		if err := ofBlock.check(slice); err != nil {
			return fmt.Errorf("%w, in slice %d", err, i)
		}
	}
	return nil
}

// receive takes a value, and reports whether it was a payload.
func (f *objectFlow) receive(ctx context.Context, p *peering) (bool, error) {
	var next value
	f.placed = 0
	if err := object.Recv(ctx, p.peer, dataTag, &next, f.options); err != nil || next.Slices == nil {
		return false, err
	}
	f.received = next
	return true, nil
}

func (f *objectFlow) ping(ctx context.Context, p *peering, r round) (tally, error) {
	var count uint64
	clock := p.startWatch(r)
	for more := true; more; count++ {
		if err := object.Send(ctx, p.peer, dataTag, &f.sent); err != nil {
			return tally{}, err
		}
		if _, err := f.receive(ctx, p); err != nil {
			return tally{}, err
		}
		more = clock.lap()
	}
	return clock.stop(count), object.Send(ctx, p.peer, dataTag, &value{})
}

func (f *objectFlow) pour(ctx context.Context, p *peering, r round) (tally, error) {
	var count uint64
	start := sys.Elapsed()
	for ; count == 0 || sys.Elapsed()-start < r.Duration; count++ {
		if err := object.Send(ctx, p.peer, dataTag, &f.sent); err != nil {
			return tally{}, err
		}
	}
	if err := object.Send(ctx, p.peer, dataTag, &value{}); err != nil {
		return tally{}, err
	}
	return p.finish(ctx, start, count)
}

// respond receives one value at a time, and in a ping-pong answers each.
func (f *objectFlow) respond(ctx context.Context, p *peering, _ round) (tally, error) {
	for count := uint64(0); ; count++ {
		more, err := f.receive(ctx, p)
		switch {
		case err != nil:
		case more && p.Mode == Latency:
			err = object.Send(ctx, p.peer, dataTag, &f.sent)
		case !more && p.Mode == Rate:
			err = p.meet(ctx)
		}
		if err != nil || !more {
			return tally{count: count}, err
		}
	}
}
