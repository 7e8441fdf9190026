package datcm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"

	wire "github.com/darter-rdma/darter/internal/wire/datcm"
	"github.com/darter-rdma/darter/verbs"
)

func (p Peer) clone() Peer {
	p.PrivateData = bytes.Clone(p.PrivateData)
	return p
}

// An acquaintance is the Connection of a datagram queue pair, and the start of the others.
type acquaintance struct{ peer Peer }

func (a acquaintance) Peer() Peer { return a.peer.clone() }

func (acquaintance) Ended() <-chan struct{} { return nil }

func (acquaintance) Close(context.Context) error { return nil }

// A connection is one that was made out of band. The devices may tell each other nothing of its end, so it keeps
// its line.
type connection struct {
	acquaintance
	base *base
	qp   *verbs.QP
	line line

	stopWatching context.CancelFunc
	ended        chan struct{}
	silent       bool // the peer never answered. It is set before ended is closed.

	sending sync.Mutex // keeps the line open for Close
	closing sync.Once
	result  error
}

// established returns the connection that an exchange has made, and takes over its line.
func (b *base) established(l line, qp *verbs.QP, peer Peer, counter string) Connection {
	if peer.Type == verbs.Datagram {
		l.close()
		b.counters.add("cm_ah_resolved")
		return acquaintance{peer}
	}
	b.counters.add(counter)
	ctx, cancel := context.WithCancel(context.Background())
	c := &connection{acquaintance: acquaintance{peer}, base: b, qp: qp, line: l, stopWatching: cancel, ended: make(chan struct{})}
	go c.watch(ctx)
	return c
}

// watch waits for the peer's last word. Whatever that is, the connection is over, and hanging up confirms it.
func (c *connection) watch(ctx context.Context) {
	_, err := c.base.receive(ctx, c.line)
	c.silent = errors.Is(err, verbs.ErrTimeout)
	c.sending.Lock()
	defer c.sending.Unlock()
	c.line.close()
	close(c.ended)
}

func (c *connection) Ended() <-chan struct{} { return c.ended }

func (c *connection) Close(ctx context.Context) error {
	c.closing.Do(func() {
		c.result = c.close(ctx)
		c.stopWatching()
		<-c.ended
	})
	return c.result
}

func (c *connection) close(ctx context.Context) error {
	over := c.qp.Err() != nil // and then the peer may well be dead
	err := c.qp.Disconnect(ctx)
	if !c.tell() || over || err != nil {
		return err
	}
	if timeout := c.qp.Query().Timeout; timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, verbs.ErrTimeout)
		defer cancel()
	}
	select {
	case <-c.ended:
		if !c.silent {
			return nil
		}
		err = verbs.ErrTimeout
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	return fmt.Errorf("disconnect from %v: %w", c.peer.Remote, err)
}

// tell lets the peer know of the end, and reports false if the peer has ended the connection itself.
func (c *connection) tell() bool {
	c.sending.Lock()
	defer c.sending.Unlock()
	select {
	case <-c.ended:
		return false
	default:
		c.base.notify(c.line, wire.Message{Kind: wire.Disconnect})
		return true
	}
}
