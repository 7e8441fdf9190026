package darter

import (
	"context"

	"github.com/darter-rdma/darter/internal/sys"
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

// PutNotify copies as Put does, and then sends an empty message with a tag. Whoever receives that
// can see the bytes. It returns once src can be reused, which may be before they have arrived.
func (p *Peer) PutNotify(ctx context.Context, to Location, src []byte, tag uint64) error {
	if err := p.enter(ctx); err != nil {
		return err
	}
	defer p.leave()
	o := p.newOp(actPutNotify, src)
	o.at, o.Tag = to, tag
	return p.perform(ctx, o, &p.sends)
}

// Get fills dst from a place in the peer's memory. If the bytes change meanwhile, it may return
// any mix of old and new ones.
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

// CompareSwap replaces a word with swap if it equals compare, and returns what it held before.
// The word is as for [Peer.FetchAdd].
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
	if err == nil {
		p.lock()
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
