package darter

import (
	"context"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/verbs"
)

// Put copies src to a place in the peer's memory, and returns once the peer can see it there.
// A put that fails or is cancelled may have been carried out in part.
func (p *Peer) Put(ctx context.Context, to Location, src []byte) error {
	if err := p.enter(ctx); err != nil {
		return err
	}
	if p.putDirectly(to, src) {
		sys.Fence()
		p.link.Unlock()
		return nil
	}
	_, err := p.access(ctx, p.newOp(actPutVisibly, src), to)
	return err
}

// PutNotify is Put, followed by an empty message with a tag. Whoever receives that can see the
// bytes. It returns once src can be reused.
func (p *Peer) PutNotify(ctx context.Context, to Location, src []byte, tag uint64) error {
	if err := p.enter(ctx); err != nil {
		return err
	}
	defer p.leave()
	o := p.newOp(actPutNotify, src)
	o.at, o.Tag = to, tag
	return p.perform(ctx, o, &p.sends)
}

// Get fills dst from a place in the peer's memory.
func (p *Peer) Get(ctx context.Context, dst []byte, from Location) error {
	if err := p.enter(ctx); err != nil {
		return err
	}
	if p.getDirectly(dst, from) {
		p.link.Unlock()
		return nil
	}
	_, err := p.access(ctx, p.newOp(actGet, dst), from)
	return err
}

// FetchAdd adds to a 64-bit word in the peer's memory, and returns what it held before. The
// word must be aligned to 8 bytes, and is in the peer's byte order. The operation is atomic
// with those of all peers, and with the peer's own sync/atomic.
func (p *Peer) FetchAdd(ctx context.Context, at Location, add uint64) (old uint64, _ error) {
	return p.atomically(ctx, actFetchAdd, at, add, 0)
}

// CompareSwap replaces a word with swap if it equals compare, and is otherwise like FetchAdd.
func (p *Peer) CompareSwap(ctx context.Context, at Location, compare, swap uint64) (old uint64, _ error) {
	return p.atomically(ctx, actCompareSwap, at, swap, compare)
}

func (p *Peer) atomically(ctx context.Context, action action, at Location, operand, compare uint64) (uint64, error) {
	if err := p.enter(ctx); err != nil {
		return 0, err
	}
	if old, ok := p.applyDirectly(action, at, operand, compare); ok {
		p.link.Unlock()
		return old, nil
	}
	o := p.newOp(action, nil)
	o.operand, o.compare = operand, compare
	return p.access(ctx, o, at)
}

// enter takes the link, unless ctx has ended.
func (p *Peer) enter(ctx context.Context) error {
	err := ctx.Err()
	if err == nil && !p.link.TryLock() {
		p.link.Lock()
	}
	return err
}

// access performs a blocking call's op, and lets go of the link.
func (p *Peer) access(ctx context.Context, o *op, at Location) (old uint64, err error) {
	defer p.leave()
	o.at = at
	if err := p.perform(ctx, o, &p.accesses); err != nil {
		return 0, err
	}
	return o.old, nil
}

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
		if offset >= uint(len(window)) || len(src) > len(window[offset:]) {
			break
		}
		if dst := window[offset:]; len(src) == 8 {
			sys.CopyWord(dst, src)
		} else if len(src) <= maxDirect {
			copy(dst, src)
		} else {
			break
		}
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

func (p *Peer) issueAccess(o *op) verdict {
	k, v := p.resolve(o)
	if k == nil {
		return v
	}
	need, n := Write, len(o.Buf)
	switch o.action {
	case actGet:
		need = Read
	case actFetchAdd, actCompareSwap:
		need, n = Atomic, 8
	default:
	}
	if err := p.check(k, o.at.offset, n, need); err != nil {
		return p.abort(o, err)
	}
	switch {
	case k.direct&need == 0:
		return p.askAtomic(o)
	case p.askedCount > 0: // the device would overtake those
		return held
	case need == Atomic:
		return p.issueAtomic(o, k)
	case need == Read:
		return p.issueGet(o, k)
	}
	return p.issuePut(o, k)
}

func (p *Peer) check(k *remoteKey, offset, n int, need Rights) error {
	switch {
	case k.rights&need == 0:
		name := map[Rights]string{Read: "Read", Write: "Write", Atomic: "Atomic"}[need]
		return p.errorf(ErrAccess, "%v lacks the right %s", k.key, name)
	case !k.covers(offset, n):
		return p.errorf(ErrAccess, "%d bytes at offset %d don't lie in the %d that %v opens", n, offset, k.size, k.key)
	case need == Atomic && k.remote.At(offset).Addr%8 != 0:
		return p.errorf(ErrAccess, "the word at offset %d of %v isn't aligned to 8 bytes", offset, k.key)
	}
	return nil
}

// postChunks posts what remains of a put or a get, and reports whether there was room.
func (p *Peer) postChunks(o *op, k *remoteKey, op verbs.Op) bool {
	for o.offset < len(o.Buf) {
		chunk, at := o.Buf[o.offset:min(o.offset+chunkSize, len(o.Buf))], k.remote.At(o.at.offset+o.offset)
		p.prepare(op, chunk, at).Fence = op == verbs.OpWrite && p.reads.overlaps(at.Addr, len(chunk))
		if !p.post(o, k) {
			return false
		}
		if o.offset += len(chunk); op == verbs.OpWrite {
			p.unconfirmed = !p.acknowledged
		}
	}
	return true
}

func (p *Peer) issueGet(o *op, k *remoteKey) verdict {
	if p.accessing > 0 || !p.getDirectly(o.Buf, o.at) {
		if !p.postChunks(o, k, verbs.OpRead) {
			return full
		}
		p.stats.Gets++
		p.stats.BytesGot += uint64(len(o.Buf))
	}
	return p.conclude(o)
}

func (p *Peer) issuePut(o *op, k *remoteKey) verdict {
	if p.accessing > 0 || !p.putDirectly(o.at, o.Buf) {
		if !p.postChunks(o, k, verbs.OpWrite) {
			return full
		}
		p.stats.Puts++
		p.stats.BytesPut += uint64(len(o.Buf))
	}
	switch o.action {
	case actPutVisibly:
		o.action = actFlush
	case actPutNotify:
		o.action = actNotify
	default:
		return p.conclude(o)
	}
	return p.issue(o)
}

// issueFlush completes o behind every earlier write. Where a write succeeds before it has
// arrived, an empty read follows it.
func (p *Peer) issueFlush(o *op) verdict {
	switch {
	case p.askedCount > 0:
		return held
	case p.unconfirmed:
		if p.prepare(verbs.OpRead, nil, p.recent.remote); !p.post(o, nil) {
			return full
		}
		p.unconfirmed = false
	case p.posted.Full():
		return full
	case p.posted.Len() > 0:
		p.track(o, nil, 0, true)
	default:
		sys.Fence()
	}
	return p.conclude(o)
}

func (p *Peer) issueAtomic(o *op, k *remoteKey) verdict {
	if p.accessing == 0 {
		if old, ok := p.applyDirectly(o.action, o.at, o.operand, o.compare); ok {
			o.old = old
			return p.conclude(o)
		}
	}
	r := p.prepare(verbs.OpFetchAdd, sys.WordBytes(&o.old), k.remote.At(o.at.offset))
	if r.Operand, r.Compare = o.operand, o.compare; o.action == actCompareSwap {
		r.Op = verbs.OpCompareSwap
	}
	if !p.post(o, k) {
		return full
	}
	p.stats.Atomics++
	return p.conclude(o)
}

// askAtomic has the peer's processor carry out an atomic.
func (p *Peer) askAtomic(o *op) verdict {
	if p.askedCount == maxAsked || p.reads.requests > 0 { // a message could overtake a get
		return held
	}
	c := message.Control{Kind: message.FetchAdd, Word: o.operand, Key: o.at.key.wire, Addr: uint64(o.at.offset), Compare: o.compare}
	if o.action == actCompareSwap {
		c.Kind = message.CompareSwap
	}
	if !p.sendControl(&c) {
		return full
	}
	p.askedAtomics.push(o)
	p.askedCount++
	p.stats.Atomics++
	return issued
}

func (p *Peer) takeFetched(c *message.Control) {
	o := p.askedAtomics.pop()
	if o == nil {
		p.violate("a result that fits no atomic")
		return
	}
	if o.old = c.Word; c.Kind == message.Refused {
		o.err = p.errorf(ErrKey, "%v has been revoked", o.at.key)
	}
	p.askedCount--
	p.link.Unsettled = true
	p.finish(o)
}
