package bench

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/darter-rdma/darter/pattern"
)

// An arrangement says where the blocks of a payload lie in a buffer.
type arrangement uint8

const (
	adjacent arrangement = iota // in order, with nothing between them
	spaced                      // in order, one block apart
	shuffled                    // with nothing between them, in one order at the source and another at the destination
)

// A placement is an arrangement of one buffer. It finds the blocks without the
// package pattern, so that it can check what that has moved.
type placement struct {
	block, count int
	gap          int   // after each block but the last
	order        []int // of shuffled blocks
}

// place returns the placements of a case's buffers, which are the same on both sides.
func (a arrangement) place(c Case) (source, destination placement) {
	source = placement{block: c.Size / c.Blocks, count: c.Blocks}
	if a == spaced {
		source.gap = source.block
	}
	if destination = source; a == shuffled {
		random := rand.New(rand.NewPCG(1, 2))
		source.order, destination.order = random.Perm(c.Blocks), random.Perm(c.Blocks)
		if slices.Equal(source.order, destination.order) {
			slices.Reverse(destination.order)
		}
	}
	return source, destination
}

func (p placement) extent() int { return p.count*(p.block+p.gap) - p.gap }

// at returns block i of buf, and the gap after it.
func (p placement) at(buf []byte, i int) (block, gap []byte) {
	if p.order != nil {
		i = p.order[i]
	}
	rest := buf[i*(p.block+p.gap):]
	return rest[:p.block:p.block], rest[p.block:min(p.block+p.gap, len(rest))]
}

func (p placement) compile() (*pattern.Pattern, error) {
	if p.order != nil {
		return pattern.Compile(pattern.Indexed{Block: p.block, Indexes: p.order})
	}
	return pattern.Compile(pattern.Strided{Count: p.count, Block: p.block, Stride: p.block + p.gap})
}

// A blockFlow is a flow in blocks. Every byte of a gap differs between the source
// and the destination, so a gap that is copied shows.
type blockFlow struct {
	flow
	source, destination placement
}

// ofBlock returns what block i holds, and what the destination has after it.
func (f filling) ofBlock(i int) (block, gap filling) {
	return filling(f.word(2 * i)), filling(f.word(2*i + 1))
}

func (f *blockFlow) prepare(s *side, r round) {
	if f.reaches(s.role.peer(), s.Mode) {
		for i := range s.Blocks {
			block, gap := f.source.at(s.source, i)
			ofBlock, ofGap := r.filling(s.role).ofBlock(i)
			ofBlock.fill(block)
			ofGap.poison(gap)
		}
	}
	if f.reaches(s.role, s.Mode) {
		for i := range s.Blocks {
			block, gap := f.destination.at(s.destination, i)
			ofBlock, ofGap := r.filling(s.role.peer()).ofBlock(i)
			ofBlock.poison(block)
			ofGap.fill(gap)
		}
	}
}

func (f *blockFlow) verify(s *side, r round, _ uint64) error {
	if !f.reaches(s.role, s.Mode) {
		return nil
	}
	for i := range s.Blocks {
		block, gap := f.destination.at(s.destination, i)
		ofBlock, ofGap := r.filling(s.role.peer()).ofBlock(i)
		if err := ofBlock.check(block); err != nil {
			return fmt.Errorf("%w, in block %d", err, i)
		}
		if err := ofGap.check(gap); err != nil {
			return fmt.Errorf("%w, in the gap after block %d", err, i)
		}
	}
	return nil
}
