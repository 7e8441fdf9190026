package darter

import (
	"context"
	"errors"
	"fmt"
)

// A Claim is a message that a probe has taken, so that no receive can get it. It counts as
// unexpected until its Recv is called. It belongs to one goroutine at a time.
type Claim struct {
	// Message has the true length.
	Message
	arrival *arrival
}

// Probe waits for the oldest message that m selects, and takes it without its bytes.
func (n *Node) Probe(ctx context.Context, m Match) (*Claim, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return n.probe(ctx, m)
}

func (n *Node) probe(stop interrupter, m Match) (*Claim, error) {
	c, claimed := n.await(stop, &n.probes, m, nil)
	if c.Err != nil {
		return nil, c.Err
	}
	return &Claim{c.Message, claimed}, nil
}

// TryProbe is Probe, but doesn't wait. If no such message has arrived, it returns nil and nil.
func (n *Node) TryProbe(m Match) (*Claim, error) {
	claim, err := n.probe(noWait{}, m)
	if errors.Is(err, errNoMessage) {
		return nil, nil
	}
	return claim, err
}

// noWait has await poll just once.
type noWait struct{}

func (noWait) Done() <-chan struct{} { return nil }
func (noWait) Err() error            { return errNoMessage }

var errNoMessage = errors.New("no such message has arrived")

// Recv stores the message in buf, as [Peer.Recv] does. It works once, unless ctx has ended
// beforehand. If the sender has cancelled the message, the error is [ErrWithdrawn].
func (c *Claim) Recv(ctx context.Context, buf []byte) (Message, error) {
	a := c.arrival
	if a == nil {
		return Message{}, fmt.Errorf("%w: the claimed message has been received already", ErrInvalid)
	}
	if err := ctx.Err(); err != nil {
		return Message{}, err
	}
	p := a.peer
	c.arrival = nil
	p.link.Lock()
	o := p.newOp(actRecv, buf)
	p.receive(o, a)
	p.settle()
	return p.completeReceive(ctx, o)
}
