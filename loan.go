package darter

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/darter-rdma/darter/internal/msg/loan"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/verbs"
)

// This file and borrow.go implement package loan. A loan is an offer that its receiver reads by itself,
// whatever the channel, and answers only once it has read the parts too. So it is matched, cancelled and
// ended with its connection like any long message. One that can't be registered is copied; see loan_copied.go.

func init() {
	loan.OfPeer = func(p *Peer) loan.Lender { return (*lender)(p) }
	loan.OfClaim = func(c *Claim) loan.Borrower { return &borrower{claim: c} }
	loan.NodeOf = func(p *Peer) *Node { return p.node }
}

// A hold is memory that one end of a loan uses. No region that has some of it can be closed, and the
// node's Close waits until it is let go.
type hold struct{ parts [][]byte }

func (n *Node) hold(parts [][]byte) (*hold, error) {
	if err := n.begin(&n.holders); err != nil {
		return nil, err
	}
	h := &hold{parts}
	join(n, n.holds, h)
	return h, nil
}

func (n *Node) letGo(h *hold) {
	leave(n, n.holds, h)
	n.holders.Done()
}

// held reports whether a loan uses memory of r.
func (n *Node) held(r *Region) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	for h := range n.holds {
		if slices.ContainsFunc(h.parts, func(b []byte) bool { return r.contains(sys.Address(b)) }) {
			return true
		}
	}
	return false
}

type lender Peer

func (l *lender) Lend(ctx context.Context, tag uint64, parts [][]byte, head func([]verbs.Remote) []byte) (err error) {
	p := (*Peer)(l)
	if len(parts) > loan.MaxParts {
		return fmt.Errorf("%w: a loan has at most %d parts", ErrLimit, loan.MaxParts)
	}
	h, err := p.node.hold(parts)
	if err != nil {
		return err
	}
	defer p.node.letGo(h)

	pd := p.beginExposure()
	if pd == nil {
		return p.lendCopied(ctx, tag, parts, head)
	}
	defer p.endExposure()

	// Closing a region waits for every link of the device, so the op can't do it.
	exposed, places := make([]*verbs.MR, 0, len(parts)+1), make([]verbs.Remote, len(parts))
	defer func() {
		if failed := closeAll(exposed); failed != nil {
			err = errors.Join(err, failed)
		}
	}()
	expose := func(b []byte) (verbs.Remote, error) {
		mr, err := pd.Register(b, verbs.MROptions{Access: verbs.RemoteRead})
		if err != nil {
			return verbs.Remote{}, err
		}
		exposed = append(exposed, mr)
		return mr.Remote(0), nil
	}
	for i := 0; i < len(parts) && err == nil; i++ {
		places[i], err = expose(parts[i])
	}
	var at verbs.Remote
	buf := head(places)
	if err == nil {
		at, err = expose(buf)
	}
	switch {
	case err == nil:
		return p.lend(ctx, tag, buf, at, nil)
	case !errors.Is(err, ErrLimit):
		return err
	}
	if err, exposed = closeAll(exposed), nil; err != nil {
		return err
	}
	return p.lendCopied(ctx, tag, parts, head)
}

func (p *Peer) lendCopied(ctx context.Context, tag uint64, parts [][]byte, head func([]verbs.Remote) []byte) error {
	buf := head(make([]verbs.Remote, len(parts)))
	return p.lend(ctx, tag, buf, verbs.Remote{}, &copiedLoan{rest: append([][]byte{buf}, parts...)})
}

// beginExposure returns the domain whose keys the peer can use until endExposure, or nil if it may be
// about to move to another transport. Both take the link themselves.
func (p *Peer) beginExposure() *verbs.PD {
	p.lock()
	defer p.unlock()
	if !p.mayExpose() {
		return nil
	}
	p.exposures++
	return p.node.transports[p.transport].PD
}

func (p *Peer) endExposure() {
	p.lock()
	defer p.unlock()
	p.unexpose()
}

func (p *Peer) lend(ctx context.Context, tag uint64, head []byte, at verbs.Remote, copied *copiedLoan) error {
	if err := p.enter(ctx); err != nil {
		return err
	}
	defer p.leave()
	o := p.newOp(actSend, head)
	o.Tag, o.remote, o.lends, o.copied = tag, at, true, copied
	err := p.perform(ctx, o, &p.sends)
	o.lends, o.copied = false, nil
	return err
}

// verdictOn returns the outcome of a send whose offer has had that kind of answer.
func (p *Peer) verdictOn(o *op, answer message.Kind) error {
	if o.lends && answer != message.Borrowed {
		return p.errorf(ErrDeclined, "it refused the value, gave up reading it, or took it with an ordinary receive")
	}
	return nil
}
