package soak

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

// A board is a grant that all of a member's peers read, the dead and the frozen among them. Now and then it is
// replaced, whoever is reading.
type board struct {
	mu      sync.Mutex
	current *edition
}

const boardSize = 64 << 10

type edition struct {
	memory    *memory
	grant     *darter.Grant
	bytes     []byte
	seed      uint64
	withdrawn atomic.Bool
}

func (b *board) edition(s *step) *edition {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.current == nil {
		e := &edition{memory: &memory{member: s.member, purpose: "the board"}, seed: s.Seed}
		region := e.memory.newRegion(s.grantable(), boardSize)
		e.bytes = region.Bytes()
		copy(e.bytes, rig.Pattern(e.seed, boardSize))
		var err error
		e.grant, err = region.Grant(0, boardSize, darter.Read)
		s.require(err == nil, "%v", err)
		b.current = e
	}
	return b.current
}

func (b *board) takeDown() {
	b.mu.Lock()
	e := b.current
	b.current = nil
	if b.mu.Unlock(); e != nil {
		e.withdrawn.Store(true)
		e.memory.outwait("the board", func() error { return e.grant.Revoke(context.Background()) })
		e.memory.takeBack(e.bytes)
		e.memory.release()
	}
}

func (s *step) readBoard() error {
	if !s.active {
		e := s.board.edition(s)
		if err := errors.Join(s.tellKey(e.grant.Key()), tell(s.peer, s.tag(tagWord), e.seed)); err != nil {
			return err
		}
		refused, err := hear[bool](s.peer, s.tag(tagWord))
		if s.require(!refused || e.withdrawn.Load(), "a good key was refused"); s.own.IntN(8) == 0 {
			s.board.takeDown()
		}
		return err
	}
	key, err := s.hearKey()
	if err != nil {
		return err
	}
	seed, err := hear[uint64](s.peer, s.tag(tagWord))
	if err != nil {
		return err
	}
	content, plan := rig.Pattern(seed, boardSize), make([]access, 1+s.own.IntN(8))
	for i := range plan {
		offset := s.own.IntN(boardSize)
		plan[i] = access{kind: get, offset: offset, letter: letter{bytes: content[offset:][:s.own.IntN(boardSize-offset+1)]}}
	}
	if err = s.carryOut(s.ctx, key, plan, s.own.IntN(2) == 0, false); broken(err) || err != nil && !errors.Is(err, darter.ErrKey) {
		return err
	}
	return tell(s.peer, s.tag(tagWord), err != nil)
}
