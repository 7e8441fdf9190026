package plain

import (
	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/pattern"
	"github.com/darter-rdma/darter/verbs"
)

// maxPart is the most that one transfer takes of the pool. Several fit, so that one is copied while
// the others travel.
const maxPart = 64 << 10

// A copier passes one request through the pool, in parts as there is room. To keep the order, the
// channel takes nothing else meanwhile.
type copier struct {
	copying bool
	request channel.Request
	copied  int
	// windows has the parts of remote patterns, by transfer. It is nil until one is needed.
	windows *[Depth]layout.Layout
}

func (c *Channel) startCopying(from *channel.Request) {
	c.copying, c.request, c.copied = true, *from, 0
	c.copyOn()
}

func (c *copier) stopCopying() { c.copying, c.request = false, channel.Request{} }

// copyOn queues as many more parts as fit.
func (c *Channel) copyOn() {
	for from := &c.request; c.copying; {
		size := from.Local.Size()
		r, t, buffer := c.queuePooled(min(size-c.copied, maxPart))
		if r == nil {
			return
		}
		c.aim(r, len(buffer))
		if from.Op == verbs.OpWrite {
			from.Local.Gather(buffer, c.copied)
		} else {
			t.bounce, t.copyTo, t.copyAt = buffer, from.Local, c.copied
		}
		from.Fence = false // the first part holds up the others
		if c.copied += len(buffer); c.copied == size {
			t.posted = true
			c.showLife(from)
			c.stopCopying()
		}
	}
}

// aim makes r the request for the next n bytes.
func (c *copier) aim(r *verbs.SendRequest, n int) {
	from := &c.request
	from.Fill(r)
	switch r.LocalPattern = nil; {
	case from.RemotePattern == nil:
		r.Remote = r.Remote.At(c.copied)
	case n < from.Local.Size():
		if c.windows == nil {
			c.windows = new([Depth]layout.Layout)
		}
		from.RemotePattern.Slice(&c.windows[r.ID], c.copied, n)
		r.RemotePattern = (*pattern.Pattern)(&c.windows[r.ID])
	}
}
