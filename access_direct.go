package darter

import (
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// This file makes short accesses with this end's own loads and stores, where the channel has the
// peer's memory mapped. Whatever it declines, faulty accesses included, is issued as usual.

// maxDirect is the longest access that is made in one go. Longer ones go through the channel,
// which lets others have the link in between.
const maxDirect = 16 << 10

// reach returns the bytes of an access through the most recent key, if they are mapped. The
// caller then unmaps them.
func (p *Peer) reach(at Location, n int, need Rights) []byte {
	if k := p.recent; k.key == at.key && k.direct&need != 0 && uint(n-1) < maxDirect && k.covers(at.offset, n) {
		return p.channel.Map(k.remote.At(at.offset), n, need.remote())
	}
	return nil
}

func copyShort(dst, src []byte) {
	if len(src) <= 32 {
		sys.CopyTiny(dst, src)
	} else {
		copy(dst, src)
	}
}

func (p *Peer) putDirectly(to Location, src []byte) bool {
	dst := p.reach(to, len(src), Write)
	if dst == nil {
		return false
	}
	copyShort(dst, src)
	p.channel.Unmap(verbs.RemoteWrite)
	p.stats.Puts++
	p.stats.BytesPut += uint64(len(src))
	return true
}

func (p *Peer) getDirectly(dst []byte, from Location) bool {
	src := p.reach(from, len(dst), Read)
	if src == nil {
		return false
	}
	if copyShort(dst, src); !p.channel.Unmap(verbs.RemoteRead) {
		return false
	}
	p.stats.Gets++
	p.stats.BytesGot += uint64(len(dst))
	return true
}

func (p *Peer) applyDirectly(action action, at Location, operand, compare uint64) (old uint64, ok bool) {
	word := p.reach(at, 8, Atomic)
	if word == nil {
		return 0, false
	}
	if ok = sys.Address(word)%8 == 0; ok {
		old = sys.Apply(sys.View[atomic.Uint64](word), action == actCompareSwap, operand, compare)
		p.stats.Atomics++
	}
	p.channel.Unmap(verbs.RemoteAtomic)
	return old, ok
}

// putRun carries out a queue's short puts through one key under one mapping, from first on,
// and returns the op that follows them.
func (p *Peer) putRun(first *op) *op {
	k := p.recent
	if k.key != first.at.key || k.direct&Write == 0 || p.accessing+p.askedCount > 0 {
		return first
	}
	window := p.channel.Map(k.remote, k.size, verbs.RemoteWrite)
	if window == nil {
		return first
	}
	var last *op
	var puts, bytes int
	o := first
	for ; o != nil && o.action == actPut && o.at.key == k.key && bytes < chunkSize; last, o = o, o.next {
		offset, src := uint(o.at.offset), o.Buf
		if offset >= uint(len(window)) || len(src) > len(window[offset:]) || o.Area != nil {
			break
		}
		if dst := window[offset:]; len(src) == 8 {
			sys.CopyWord(dst, src)
		} else if len(src) <= maxDirect {
			copy(dst, src)
		} else {
			break
		}
		sys.OrderStores()
		puts, bytes = puts+1, bytes+len(src)
		o.markDone()
	}
	if p.channel.Unmap(verbs.RemoteWrite); last != nil {
		first.queue.ready.splice(first, last)
		p.stats.Puts += uint64(puts)
		p.stats.BytesPut += uint64(bytes)
	}
	return o
}
