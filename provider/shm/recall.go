//go:build linux

package shm

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/soft/region"
	"github.com/darter-rdma/darter/verbs"
)

// This file takes back what a peer can reach by itself.

func (c *conn) Reconfigure() {
	if c.mapping.granted && c.mapping.rights != c.qp.Attrs.Access {
		for i := range c.own.grants {
			c.own.grants[i].stamp.Store(0)
		}
	}
}

// recallTimeout is how long a revocation waits for a peer to finish a step of a
// direct write, which takes microseconds unless the peer is frozen.
const recallTimeout = 2 * time.Second

// recall implements soft.Config.Recall.
func (d *device) recall(e *region.Entry, lastInBacking bool, users region.Users) error {
	conns := d.connsOf(users)
	for _, c := range conns {
		c.revoke(e, lastInBacking)
	}
	deadline := time.Now().Add(recallTimeout)
	for _, c := range conns {
		if err := c.awaitWriter(deadline, func(key uint32) bool { return key == e.Key() }); err != nil {
			return fmt.Errorf("%w, and close again", err)
		}
	}
	return nil
}

func (d *device) connsOf(users region.Users) []*conn {
	d.mu.Lock()
	defer d.mu.Unlock()
	if users == region.Everybody {
		return slices.Concat(slices.Collect(maps.Values(d.conns))...)
	}
	return slices.Clone(d.conns[uint32(users)])
}

// awaitWriter waits until the peer isn't storing through a key that matters.
func (c *conn) awaitWriter(deadline time.Time, matters func(key uint32) bool) error {
	for tries := 0; matters(c.peerWriting()); tries++ {
		if time.Now().After(deadline) {
			return fmt.Errorf("%w: the peer of queue pair number %d is stopped in the middle of a write; resume or kill it",
				verbs.ErrTimeout, c.qp.Number())
		}
		progress.Backoff(tries)
	}
	return nil
}

// modifyAndFence is Modify for a change that may take away the peer's rights. It
// waits for a direct write that is under way.
func (q *qp) modifyAndFence(attrs verbs.QPAttrs, mask verbs.AttrMask) error {
	q.Link.Lock()
	c, _ := q.Conn().(*conn)
	if c != nil {
		c.mapping.fenced++
	}
	narrows := mask&verbs.AttrAccess != 0 && q.Attrs.Access&^attrs.Access != 0
	q.Link.Unlock()

	err := q.QP.Modify(attrs, mask)
	if c == nil {
		return err
	}
	if ends := mask&verbs.AttrState != 0 && attrs.State != verbs.StateReadyToReceive && attrs.State != verbs.StateReadyToSend; err == nil && (narrows || ends) {
		err = c.awaitWriter(time.Now().Add(recallTimeout), func(key uint32) bool { return key != 0 })
	}
	q.Link.Lock()
	defer q.Link.Unlock()
	c.mapping.fenced--
	return err
}

// revoke takes back what the peer has of a region. It takes the link itself.
func (c *conn) revoke(e *region.Entry, lastInBacking bool) {
	c.qp.Link.Lock()
	defer c.qp.Link.Release()
	if c.ended || c.qp.Conn() != c {
		return
	}
	if g := c.own.grantFor(e.Key()); uint32(g.stamp.Load()) == e.Key() {
		g.stamp.Store(0)
	}
	if e.Lent.Load() {
		c.failBorrowers(e.Key())
	}
	if lastInBacking && !c.ended {
		c.withdraw(e.Backing)
	}
}

// failBorrowers ends the connection if the peer may still copy from a region by
// reference, since that is the only way to tell it that the bytes are stale.
func (c *conn) failBorrowers(key uint32) {
	if c.Advance(); c.ended { // the peer may have finished
		return
	}
	if c.lentKey == key {
		c.refuse(refusedAccess+ending(region.WrongKey), verbs.StatusLocalAccess, "a region was closed while the peer was reading it")
		return
	}
	c.qp.FailSender(key)
}

// peerWriting returns the key through which the peer is storing, or zero. It takes
// the link itself.
func (c *conn) peerWriting() uint32 {
	c.qp.Link.Lock()
	defer c.qp.Link.Unlock()
	if c.memory == nil || !c.mapping.granted {
		return 0
	}
	return c.peer.writing.Load()
}
