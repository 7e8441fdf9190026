// Package plain makes a channel of any connected queue pair, with nothing but the public
// API of verbs. It is what package darter uses where there is no tag offload.
//
// Each message is a send that starts with a message.Header, and is copied through
// registered buffers at both ends, unless it is posted from a region. A send needs a receive that the peer has said is
// posted, since not every transport can wait for one. An access to memory outside any region
// is copied through the pool of send buffers too, if that is faster than registering the memory
// while it lasts, or if that fails. So is what a local pattern selects, unless the device can take
// it from a region.
package plain

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/verbs"
)

// Both ends must agree on these, so they are part of the wire's version.
const (
	// Depth is the number of receive buffers, and the least depth of the queue pair.
	Depth      = 64
	maxPayload = 8 << 10
	bufferSize = maxPayload + 64
)

// MaxInline is the inline data that a queue pair should take: any control message.
const MaxInline = message.HeaderSize + message.MaxControl

// Tuning suits a monitor of these channels' links.
var Tuning = progress.Tuning{HotLinks: 16, PollsPerLinger: 2, PollsPerClock: 64, PollsPerDispatch: 1024}

// A Channel implements channel.Channel, and follows its rules on concurrency.
type Channel struct {
	link    progress.Link
	inlet   *channel.Inlet
	domain  *Domain
	qp      *verbs.QP
	cq      *verbs.CQ
	buffers *verbs.MR // the pool, and then Depth for receiving
	err     error

	outgoing
	incoming

	stop    chan struct{}
	watcher sync.WaitGroup
}

// New makes a channel of a queue pair with no receives and an empty completion queue of
// its own. The peer must do the same before this end sends. On success the caller owns the
// link, and must End and Close the channel before it closes the queue pair. The buffers come from
// [Domain.NewBuffers], and the caller closes them after that.
func New(domain *Domain, buffers *verbs.MR, qp *verbs.QP, cq *verbs.CQ, monitor *progress.Monitor, inlet *channel.Inlet) (*Channel, error) {
	c := &Channel{inlet: inlet, domain: domain, qp: qp, cq: cq, buffers: buffers, stop: make(chan struct{})}
	c.credits, c.hearsReads = Depth, !domain.can.Acknowledged
	if domain.can.Pinning { // an adapter then needn't fetch the bytes
		c.maxInline = qp.Options().MaxInline
	}
	c.gathers = qp.Options().SendPieces > 1
	for i := range Depth {
		c.repost(Depth + i)
	}
	if err := c.postReceives(); err != nil {
		return nil, err
	}
	c.owed = 0
	c.link.InitAlone(monitor)
	c.link.Lock()
	_ = c.link.Attach(c, nil) // only a socket can make it fail
	c.watcher.Go(c.watch)
	return c, nil
}

func (c *Channel) watch() {
	for {
		select {
		case <-c.cq.Notified():
			c.link.Signal()
		case <-c.stop:
			return
		}
	}
}

// Close releases a channel that has ended. The caller must not own the link.
func (c *Channel) Close() {
	close(c.stop)
	c.watcher.Wait()
}

func (c *Channel) buffer(i int) []byte { return c.buffers.Bytes()[i*bufferSize:][:bufferSize] }

// Link implements channel.Channel.
func (c *Channel) Link() *progress.Link { return &c.link }

// Traits implements channel.Channel.
func (*Channel) Traits() channel.Traits {
	return channel.Traits{MaxSend: maxPayload, Eager: maxPayload, PostFrom: maxPayload + 1}
}

// Map implements channel.Channel.
func (*Channel) Map(verbs.Remote, int, verbs.Access) []byte { return nil }

// Unmap implements channel.Channel.
func (*Channel) Unmap(verbs.Access) bool { return false }

// Status implements channel.Channel.
func (c *Channel) Status() (succeeded uint64, idle bool, _ error) {
	return c.succeeded, c.retired == c.queued && !c.copying, c.err
}

// Heard implements channel.Channel.
func (c *Channel) Heard() uint64 { return c.heard }

// SetAside implements channel.Channel.
func (c *Channel) SetAside() { c.inlet = channel.Discard() }

// Examine has a later pass end the channel if its queue pair has failed. An adapter that has itself
// failed may say so by no completion. The caller owns the link.
func (c *Channel) Examine() { c.fail(c.qp.Err()) }

// flushTimeout bounds the wait for a device to give back the requests of a failed queue pair.
const flushTimeout = time.Second

// End implements channel.Channel.
func (c *Channel) End(cause error) {
	if c.err != nil {
		return
	}
	c.err, c.link.Unsettled = cmp.Or(cause, verbs.ErrDisconnected), true
	c.link.Detach()
	c.stopCopying()
	// An error means that a frozen peer is writing under a grant, whose revocation says so.
	_ = c.qp.Modify(verbs.QPAttrs{State: verbs.StateError}, verbs.AttrState)
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	for c.retired < c.started && (len(c.polled) > 0 || c.wait(ctx)) {
		if c.polled[0].ID < Depth {
			c.retire(false)
		}
		c.polled = c.polled[1:]
	}
	for c.retired < c.queued {
		c.retire(false)
	}
}

func (c *Channel) wait(ctx context.Context) bool {
	n, _ := c.cq.Wait(ctx, c.completions[:])
	c.polled = c.completions[:n]
	return n > 0
}

// Advance implements progress.Engine.
func (c *Channel) Advance() bool {
	if len(c.polled) == 0 && !c.poll() {
		if c.failed != nil {
			c.End(c.failed) // only now, since messages may have been queued behind the failure
		}
		return c.failed != nil
	}
	before := len(c.polled)
	for len(c.polled) > 0 && c.handle(&c.polled[0]) {
		c.polled = c.polled[1:]
	}
	c.fail(c.postReceives())
	queued := c.queued
	if c.owed >= Depth/2 && c.credits > 0 {
		c.queueMessage(message.OnlyReceives, 0, nil)
	}
	if c.copyOn(); c.queued != queued {
		c.Flush()
	}
	return len(c.polled) < before
}

func (c *Channel) poll() bool {
	n, err := c.cq.Poll(c.completions[:])
	c.fail(err)
	c.polled = c.completions[:n]
	return n > 0
}

// fail has a later pass end the channel, unless err is nil.
func (c *Channel) fail(err error) {
	if err != nil && c.failed == nil {
		c.failed = err
		c.inlet.Drain()
	}
}

// Linger implements progress.Engine.
func (c *Channel) Linger() bool { return c.Advance() }

// Rest implements progress.Engine.
func (c *Channel) Rest() (sys.Interest, bool) {
	if !c.armed {
		c.armed = true
		c.fail(c.cq.Arm(verbs.ArmNext))
	}
	if len(c.polled) == 0 {
		c.poll()
	}
	return 0, len(c.polled) == 0 && c.failed == nil
}

// Rouse implements progress.Engine. A queue can't be disarmed, so it fires once more.
func (*Channel) Rouse() {}

// Signalled implements progress.Engine.
func (c *Channel) Signalled() sys.Interest {
	c.armed = false
	return 0
}
