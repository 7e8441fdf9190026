package bench

import (
	"cmp"
	"context"
	"fmt"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/job"
)

// An exchanger is one rank of [AllToAll]. In step s of an exchange it sends to the rank s above
// it, and receives from the rank s below. Closing the job frees what it holds.
type exchanger struct {
	job         *job.Job
	peers       []*darter.Peer // by rank, and nil for this one
	queue       *darter.Queue
	completions []darter.Completion
	times       histogram

	current Case
	region  *darter.Region // nil for Heap
	memory  []byte         // a source and a destination for each step
}

func newExchanger(ctx context.Context, j *job.Job) (_ *exchanger, err error) {
	x := &exchanger{job: j, peers: make([]*darter.Peer, j.Size()), completions: make([]darter.Completion, 2*MaxWindow)}
	for step := 1; step < j.Size(); step++ {
		if x.peers[x.above(step)], err = j.Peer(ctx, x.above(step)); err != nil {
			return nil, err
		}
	}
	x.queue, err = j.Node().NewQueue(darter.QueueOptions{Depth: len(x.completions)})
	return x, err
}

func (x *exchanger) steps() int         { return len(x.peers) - 1 }
func (x *exchanger) above(step int) int { return (x.job.Rank() + step) % len(x.peers) }
func (x *exchanger) below(step int) int { return x.above(len(x.peers) - step) }

func (x *exchanger) buffers(step int) (source, destination []byte) {
	size := x.current.Size
	both := x.memory[2*(step-1)*size:]
	return both[:size], both[size : 2*size]
}

func (x *exchanger) checkMemory(c Case) error {
	if most := MaxMemory / (2 * x.steps()); c.Size > most {
		return fmt.Errorf("with %d ranks --size can be at most %d, not %s, since a rank's buffers take up to %s",
			len(x.peers), most, FormatSize(c.Size), FormatSize(MaxMemory))
	}
	return nil
}

func (x *exchanger) allocate(c Case) (err error) {
	if c == x.current {
		return nil
	}
	if x.region != nil {
		if err := x.region.Close(); err != nil {
			return err
		}
	}
	size := 2 * x.steps() * c.Size
	if x.current, x.region = c, nil; c.Memory == Heap {
		x.memory = heapBuffer(size)
	} else if x.region, err = x.job.Node().Alloc(size); err == nil {
		x.memory = x.region.Bytes()
	}
	return err
}

// filling returns what one rank sends to another in this round.
func (o order) filling(from, to int) filling {
	return filling(scramble(o.Seed + uint64(from)<<32 + uint64(to)))
}

// play runs a round, and returns once every rank has verified it. The tally counts the
// messages of all ranks.
func (x *exchanger) play(ctx context.Context, o order) (tally, error) {
	if err := x.allocate(o.Case); err != nil {
		return tally{}, err
	}
	x.prepare(o)
	if err := x.job.Barrier(ctx); err != nil {
		return tally{}, err
	}
	start := sys.Elapsed()
	if err := x.run(ctx, o.Exchanges); err != nil {
		return tally{}, err
	}
	if err := x.job.Barrier(ctx); err != nil {
		return tally{}, err
	}
	t := tally{count: o.Exchanges * uint64(x.steps()*len(x.peers)), elapsed: sys.Elapsed() - start, times: &x.times, tick: 1}
	if err := x.verify(o); err != nil {
		return tally{}, err
	}
	return t, x.job.Barrier(ctx)
}

func (x *exchanger) prepare(o order) {
	clear(x.times[:])
	for step := 1; step <= x.steps(); step++ {
		source, destination := x.buffers(step)
		o.filling(x.job.Rank(), x.above(step)).fill(source)
		o.filling(x.below(step), x.job.Rank()).poison(destination)
	}
}

func (x *exchanger) verify(o order) error {
	for step := 1; step <= x.steps(); step++ {
		_, destination := x.buffers(step)
		if err := o.filling(x.below(step), x.job.Rank()).check(destination); err != nil {
			return fmt.Errorf("%w, in the message from rank %d to rank %d", err, x.below(step), x.job.Rank())
		}
	}
	return nil
}

func (x *exchanger) run(ctx context.Context, exchanges uint64) error {
	if x.current.Mode == Rate {
		return x.exchange(ctx, 0, exchanges)
	}
	last := sys.Elapsed()
	for i := range exchanges {
		if err := x.exchange(ctx, i, i+1); err != nil {
			return err
		}
		now := sys.Elapsed()
		x.times.add(now - last)
		last = now
	}
	return nil
}

// The lowest bit of a post's id, above which is its exchange.
const (
	sending = iota
	receiving
)

// exchange keeps a window of receives and one of sends posted. A receive takes any tag, so that
// a message that is lost, repeated or out of order shows as one of the wrong exchange.
func (x *exchanger) exchange(ctx context.Context, first, end uint64) error {
	steps, window := uint64(x.steps()), uint64(x.current.Window)
	first, end = first*steps, end*steps
	posted, done := [2]uint64{first, first}, [2]uint64{first, first}
	for min(done[sending], done[receiving]) < end {
		for _, kind := range [...]int{receiving, sending} {
			for ; posted[kind] < min(end, done[kind]+window); posted[kind]++ {
				if err := x.post(kind, posted[kind]/steps, 1+int(posted[kind]%steps)); err != nil {
					return err
				}
			}
		}
		n, err := x.queue.Wait(ctx, x.completions)
		for i := range x.completions[:n] {
			c := &x.completions[i]
			if c.Err != nil || c.Tag != c.ID>>1 || c.Len != x.current.Size {
				return cmp.Or(c.Err, x.unexpected(c))
			}
			done[c.ID&1]++
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (x *exchanger) post(kind int, exchange uint64, step int) error {
	id := exchange<<1 | uint64(kind)
	source, destination := x.buffers(step)
	if kind == sending {
		return x.queue.Send(id, x.peers[x.above(step)], exchange, source)
	}
	return x.queue.Recv(id, darter.Match{Peer: x.peers[x.below(step)], Ignore: ^uint64(0)}, destination)
}

func (x *exchanger) unexpected(c *darter.Completion) error {
	rank, _ := x.job.RankOf(c.Peer)
	return fmt.Errorf("%w: rank %d sent %d bytes of exchange %d, in place of %d bytes of exchange %d",
		errMismatch, rank, c.Len, c.Tag, x.current.Size, c.ID>>1)
}
