package darter

import (
	"context"

	"github.com/darter-rdma/darter/pattern"
)

// This file has the patterned form of each call. As in pattern.Copy, a pattern follows the memory
// that it selects from, and nil stands for contiguous bytes.

// SendPattern is Send for what a pattern selects of buf. The receiver gets an ordinary message.
func (p *Peer) SendPattern(ctx context.Context, tag uint64, buf []byte, from *pattern.Pattern) error {
	area, err := source(buf, from)
	if err == nil {
		err = p.enter(ctx)
	}
	if err != nil {
		return err
	}
	defer p.leave()
	o := p.newOp(actSend, buf)
	o.spread(area, nil)
	o.Tag = tag
	return p.perform(ctx, o, &p.sends)
}

// RecvPattern is Recv into what a pattern selects of buf. A message of another size than the
// pattern's is dropped, with buf untouched, and the error is [pattern.ErrSize].
func (p *Peer) RecvPattern(ctx context.Context, tag uint64, buf []byte, into *pattern.Pattern) (Message, error) {
	return p.node.RecvPattern(ctx, Match{Peer: p, Tag: tag}, buf, into)
}

// RecvPattern is [Peer.RecvPattern] for the oldest message that m selects.
func (n *Node) RecvPattern(ctx context.Context, m Match, buf []byte, into *pattern.Pattern) (Message, error) {
	p := m.Peer
	if p == nil || p.node != n {
		return n.recv(ctx, m, buf, into)
	}
	area, err := sink(buf, into)
	if err == nil {
		err = p.enter(ctx)
	}
	if err != nil {
		return Message{}, err
	}
	o := p.newOp(actRecv, buf)
	o.spread(area, nil)
	if o.expect(p, m.Tag, m.Ignore); !p.inlet.Own.TryPost(&o.Receive) {
		p.postToMaster(o)
	}
	return p.completeReceive(ctx, o)
}

// PutPattern is Put for scattered bytes: it copies those that local selects of src to those that remote
// selects, counted from the place to. A nil pattern stands for contiguous bytes. The two must be of one
// size, and the grant must cover the extent of remote. Otherwise no byte is written.
func (p *Peer) PutPattern(ctx context.Context, to Location, remote *pattern.Pattern, src []byte, local *pattern.Pattern) error {
	a, err := putOf(to, remote, src, local)
	if err != nil {
		return err
	}
	return p.accessPatterned(ctx, actPutVisibly, &a, 0)
}

// PutNotifyPattern is PutNotify for scattered bytes, which are selected as by [Peer.PutPattern].
func (p *Peer) PutNotifyPattern(ctx context.Context, to Location, remote *pattern.Pattern, src []byte, local *pattern.Pattern, tag uint64) error {
	a, err := putOf(to, remote, src, local)
	if err != nil {
		return err
	}
	return p.accessPatterned(ctx, actPutNotify, &a, tag)
}

// GetPattern is Get for scattered bytes, which are selected as by [Peer.PutPattern].
func (p *Peer) GetPattern(ctx context.Context, dst []byte, local *pattern.Pattern, from Location, remote *pattern.Pattern) error {
	a, err := getOf(dst, local, from, remote)
	if err != nil {
		return err
	}
	return p.accessPatterned(ctx, actGet, &a, 0)
}

func (p *Peer) accessPatterned(ctx context.Context, action action, a *patternedAccess, tag uint64) error {
	if err := p.enter(ctx); err != nil {
		return err
	}
	defer p.leave()
	o := p.newOp(action, a.local.Bytes)
	o.spread(a.local, a.far)
	if o.at, o.Tag = a.at, tag; action == actPutNotify {
		return p.perform(ctx, o, &p.sends)
	}
	return p.perform(ctx, o, &p.accesses)
}

// SendPattern posts [Peer.SendPattern]. Like the other posts, it refuses an unfit pattern at once.
func (q *Queue) SendPattern(id uint64, p *Peer, tag uint64, buf []byte, from *pattern.Pattern) error {
	area, err := source(buf, from)
	if err == nil {
		err = q.Send(id, p, tag, buf)
	}
	if err == nil {
		q.current.last.spread(area, nil)
	}
	return err
}

// RecvPattern posts [Node.RecvPattern].
func (q *Queue) RecvPattern(id uint64, m Match, buf []byte, into *pattern.Pattern) error {
	area, err := sink(buf, into)
	if err == nil {
		err = q.Recv(id, m, buf)
	}
	if err == nil {
		q.receives.last.spread(area, nil)
	}
	return err
}

// PutPattern posts [Peer.PutPattern], to complete as [Queue.Put] does.
func (q *Queue) PutPattern(id uint64, p *Peer, to Location, remote *pattern.Pattern, src []byte, local *pattern.Pattern) error {
	a, err := putOf(to, remote, src, local)
	if err != nil {
		return err
	}
	return q.stagePatterned(id, actPut, p, &a, 0)
}

// PutNotifyPattern posts [Peer.PutNotifyPattern].
func (q *Queue) PutNotifyPattern(id uint64, p *Peer, to Location, remote *pattern.Pattern, src []byte, local *pattern.Pattern, tag uint64) error {
	a, err := putOf(to, remote, src, local)
	if err != nil {
		return err
	}
	return q.stagePatterned(id, actPutNotify, p, &a, tag)
}

// GetPattern posts [Peer.GetPattern].
func (q *Queue) GetPattern(id uint64, p *Peer, dst []byte, local *pattern.Pattern, from Location, remote *pattern.Pattern) error {
	a, err := getOf(dst, local, from, remote)
	if err != nil {
		return err
	}
	return q.stagePatterned(id, actGet, p, &a, 0)
}

func (q *Queue) stagePatterned(id uint64, action action, p *Peer, a *patternedAccess, tag uint64) error {
	o, err := q.stageAccess(id, action, p, a.at, a.local.Bytes)
	if err == nil {
		o.spread(a.local, a.far)
		o.Tag = tag
	}
	return err
}
