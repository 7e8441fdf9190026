package darter

import (
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/verbs"
)

// This file checks an access against its key, and turns it into requests.

func (p *Peer) issueAccess(o *op) verdict {
	k, v := p.resolve(o)
	if k == nil {
		return v
	}
	need, n := Write, o.reach()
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
		return p.errorf(ErrAccess, "%v lacks the right %v", k.key, need)
	case !k.covers(offset, n):
		return p.errorf(ErrAccess, "%d bytes at offset %d don't lie in the %d that %v opens", n, offset, k.size, k.key)
	case need == Atomic && k.remote.At(offset).Addr%8 != 0:
		return p.errorf(ErrAccess, "the word at offset %d of %v isn't aligned to 8 bytes", offset, k.key)
	}
	return nil
}

// postChunks posts what remains of a put or a get, and reports whether there was room.
func (p *Peer) postChunks(o *op, k *remoteKey, op verbs.Op) bool {
	for o.offset < o.Len {
		n := min(o.Len-o.offset, chunkSize)
		r := p.prepareChunk(op, o, n, k.remote.At(o.at.offset))
		if r.Fence = op == verbs.OpWrite && p.reads.overlaps(r.Remote.Addr, r.Reach()); !p.post(o, k) {
			return false
		}
		if o.offset += n; op == verbs.OpWrite {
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
		p.stats.BytesGot += uint64(o.Len)
	}
	return p.conclude(o)
}

func (p *Peer) issuePut(o *op, k *remoteKey) verdict {
	if p.accessing > 0 || !p.putDirectly(o.at, o.Buf) {
		if !p.postChunks(o, k, verbs.OpWrite) {
			return full
		}
		p.stats.Puts++
		p.stats.BytesPut += uint64(o.Len)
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
// arrived, a read follows it.
func (p *Peer) issueFlush(o *op) verdict {
	switch {
	case p.askedCount > 0:
		return held
	case p.unconfirmed:
		if !p.postReceipt(o) {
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
	r.Fence = p.reads.overlaps(r.Remote.Addr, 8)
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
