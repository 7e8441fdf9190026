package darter

import (
	"crypto/rand"
	"encoding/binary"
	"sync"

	"github.com/darter-rdma/darter/internal/wire/message"
)

// A grantTable holds the grants whose keys work. It is safe for concurrent use, and its
// lock is taken after a link.
type grantTable struct {
	mu     sync.RWMutex
	grants map[uint32]*Grant
	last   uint32
}

func (t *grantTable) add(g *Grant, incarnation uint32) {
	var secret [16]byte
	_, _ = rand.Read(secret[:]) // it never fails
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.grants == nil {
		t.grants = make(map[uint32]*Grant)
	}
	for t.last++; t.grants[t.last] != nil; {
		t.last++
	}
	g.key.wire = message.Key{
		ID: uint64(incarnation)<<32 | uint64(t.last), High: binary.LittleEndian.Uint64(secret[:]), Low: binary.LittleEndian.Uint64(secret[8:]),
	}
	t.grants[t.last] = g
}

// find compares in constant time. The caller holds the lock.
func (t *grantTable) find(key Key) *Grant {
	g := t.grants[key.number()]
	if g == nil || (g.key.wire.ID^key.wire.ID)|(g.key.wire.High^key.wire.High)|(g.key.wire.Low^key.wire.Low) != 0 {
		return nil
	}
	return g
}

// remove makes a key unknown, and returns the peers that had looked it up.
func (t *grantTable) remove(g *Grant) (holders map[*Peer]struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.grants, g.key.number())
	holders, g.holders = g.holders, nil
	for p := range holders {
		delete(p.granted, g)
	}
	return holders
}

// lend is find, and records that p holds the key.
func (t *grantTable) lend(key Key, p *Peer) *Grant {
	t.mu.Lock()
	defer t.mu.Unlock()
	g := t.find(key)
	if g == nil {
		return nil
	}
	if g.holders == nil {
		g.holders = make(map[*Peer]struct{})
	}
	if p.granted == nil {
		p.granted = make(map[*Grant]struct{})
	}
	g.holders[p], p.granted[g] = struct{}{}, struct{}{}
	return g
}

func (t *grantTable) forget(p *Peer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for g := range p.granted {
		delete(g.holders, p)
	}
	p.granted = nil
}
