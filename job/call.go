package job

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/hostaddr"
	"github.com/darter-rdma/darter/internal/wire/roster"
)

// This file connects a pair. The ends agree on a line of their own who dials, so that there is
// never a second connection, and no message on the first that the program could receive.

// call carries an attempt of this rank's out, in a place of calling.
func (p *pairs) call(a *attempt) {
	ctx, cancel := p.job.exchange(p.job.lifetime)
	defer cancel()
	peer, err := p.dial(ctx, a.rank)
	<-p.calling
	if peer == nil && err == nil {
		select {
		case <-a.done:
			return
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	if err != nil {
		p.mu.RLock()
		answered := a.answered
		p.mu.RUnlock()
		if answered && peer == nil {
			return // the other's call has got through, and settles it
		}
		err = p.explain(a.rank, err)
	}
	p.settle(a, peer, err)
}

// explain returns the job's failure if there is one, since a rank hangs up when another dies.
func (p *pairs) explain(rank int, err error) error {
	j := p.job
	if failure, ok := errors.AsType[*RankError](err); ok {
		j.tree.fail(failure)
	} else if errors.Is(err, darter.ErrDisconnected) || errors.Is(err, darter.ErrRefused) {
		j.awaitNews()
	}
	if j.lifetime.Err() != nil {
		return context.Cause(j.lifetime)
	}
	if errors.Is(err, darter.ErrLimit) { // which is no rank's failure
		return fmt.Errorf("connect to rank %d: %w", rank, err)
	}
	return &RankError{rank, fmt.Errorf("rank %d can't connect to it: %w", j.rank, err)}
}

// dial returns neither a peer nor an error if the other rank's call counts. It may return both.
func (p *pairs) dial(ctx context.Context, rank int) (*darter.Peer, error) {
	j := p.job
	card := j.tree.directory.Load().card(rank)
	l, err := j.reach(ctx, j.locate(rank, card), darter.ErrLimit)
	if err != nil {
		return nil, err
	}
	defer l.close()
	badge, _ := j.badge.MarshalBinary() // it never fails
	l.send(roster.Frame{Kind: roster.Call, Rank: j.rank, Body: badge})
	if reply, err := l.receive(ctx, roster.Done, roster.Crossed); err != nil || reply.Kind == roster.Crossed {
		return nil, err
	}
	peer, err := j.node.Dial(ctx, netip.AddrPortFrom(hostaddr.AddrPort(l.conn.RemoteAddr()).Addr(), card.DataPort).String())
	if err != nil {
		l.refuse(err)
		_, _ = l.receive(ctx) // until the other end has given up too, or it would take the next call for a crossing one
		return nil, err
	}
	p.name(peer, rank)
	l.say(roster.Dialed)
	_, err = l.receive(ctx, roster.Done)
	return peer, err
}

// answer is the other end of dial.
func (p *pairs) answer(ctx context.Context, l line, call roster.Frame) error {
	e := &expectation{host: hostaddr.AddrPort(l.conn.RemoteAddr()).Addr(), found: make(chan *darter.Peer, 1)}
	if err := e.badge.UnmarshalBinary(call.Body); err != nil {
		return err
	}
	a, err := p.accept(call.Rank, e)
	if a == nil {
		if err == nil {
			l.say(roster.Crossed)
		}
		return err
	}
	l.say(roster.Done)
	var peer *darter.Peer
	if _, err = l.receive(ctx, roster.Dialed); err == nil {
		select {
		case peer = <-e.found:
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	if err != nil {
		p.settle(a, p.forget(e), p.explain(call.Rank, err))
		return err
	}
	p.name(peer, call.Rank)
	l.say(roster.Done)
	p.settle(a, peer, nil)
	return nil
}

// accept returns the attempt that a call is to carry out, or none if this rank's own call counts.
// Of two that cross, that is the lower rank's.
func (p *pairs) accept(caller int, e *expectation) (*attempt, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	a := p.attempts[caller]
	switch {
	case p.closed:
		return nil, errors.New("it has finished")
	case p.peers[caller] != nil:
		return nil, nil
	case a == nil:
		a = p.newAttempt(caller)
	case a.err != nil:
		return nil, fmt.Errorf("an earlier try has failed: %w", a.err)
	case a.answered || p.job.rank < caller:
		return nil, nil
	}
	a.answered, p.expected = true, append(p.expected, e)
	return a, nil
}
