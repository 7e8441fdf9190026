// Package channeltest has a client for a channel whose peer is hostile.
package channeltest

import (
	"bytes"
	"math"
	"testing"

	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/match"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/message"
)

const (
	// MaxKept is how much a client keeps of a message that no receive takes.
	MaxKept = 20 << 10
	// maxSink is how much of that it gives room for at a time.
	maxSink = MaxKept / 4

	guardSize = 64
	unwritten = 0xa5
)

// A Message is one that has come in whole. It belongs to its client.
type Message struct {
	Kind message.Kind
	Word uint64
	Len  int
	// Bytes is as much of the payload as had a place.
	Bytes []byte
}

// Equal reports whether two messages are alike.
func (m Message) Equal(other Message) bool {
	return m.Kind == other.Kind && m.Word == other.Word && m.Len == other.Len && bytes.Equal(m.Bytes, other.Bytes)
}

// A Client takes any message, and fails its test if the channel breaks the rules of [channel.Receiver], or
// writes where no message belongs. It puts each offer off once. It belongs to the owner of the channel's link.
type Client struct {
	// Inlet has the client as its receiver, and a Recent domain.
	Inlet channel.Inlet
	// Messages lists those that have come, in order.
	Messages []Message

	t       testing.TB
	waiting map[*match.Receive]bool
	begun   *Message
	putOff  bool
	guards  [][]byte
}

// NewClient returns a client with no receives. Its channel must have ended by the end of the test.
func NewClient(t testing.TB) *Client {
	c, master := &Client{t: t, waiting: make(map[*match.Receive]bool)}, match.NewMaster()
	c.Inlet.Open(master, new(match.Source), c)
	c.Inlet.Recent = new(match.Domain)
	c.Inlet.Recent.Init(master, match.HeadSize)
	t.Cleanup(c.checkMemory)
	return c
}

// Buffer returns n bytes between guards, which the caller may lend to the channel.
func (c *Client) Buffer(n int) []byte {
	memory := bytes.Repeat([]byte{unwritten}, n+2*guardSize)
	c.guards = append(c.guards, memory[:guardSize], memory[guardSize+n:])
	return memory[guardSize:][:n]
}

// Expect posts a receive of n bytes to one of the inlet's domains.
func (c *Client) Expect(d *match.Domain, tag uint64, n int) {
	c.post(d, &match.Receive{Tag: tag, Buf: c.Buffer(n)})
}

// ExpectPattern is Expect for a receive into a pattern.
func (c *Client) ExpectPattern(d *match.Domain, tag uint64, into *layout.Layout) {
	c.post(d, &match.Receive{Tag: tag, Area: &layout.Area{Bytes: c.Buffer(into.Extent()), Layout: into}})
}

func (c *Client) post(d *match.Domain, r *match.Receive) {
	r.Mask, c.waiting[r] = math.MaxUint64, true
	d.Push(r)
}

func (c *Client) checkMemory() {
	for r := range c.waiting {
		if r != c.Inlet.Filling() {
			c.guards = append(c.guards, r.Buf)
		}
	}
	for _, guard := range c.guards {
		if !rig.HoldsOnly(guard, unwritten) {
			c.t.Error("bytes were written where no message belongs")
		}
	}
}

// Settle implements progress.Client.
func (*Client) Settle() {}

// Matched implements channel.Receiver.
func (c *Client) Matched(r *match.Receive, tag uint64, length int) {
	if !c.waiting[r] || tag != r.Tag || length < 0 || c.begun != nil {
		c.t.Errorf("%d bytes with the tag %d have matched a receive for %d, wrongly, twice or amid another message", length, tag, r.Tag)
		return
	}
	delete(c.waiting, r)
	kept := r.Buf[:min(length, len(r.Buf))]
	c.guards = append(c.guards, r.Buf[len(kept):])
	if area := r.AreaFor(length); area != nil {
		kept = make([]byte, length)
		area.Gather(kept, 0)
	}
	c.Messages = append(c.Messages, Message{message.Tagged, tag, length, kept})
}

// Filled implements channel.Receiver.
func (c *Client) Filled(receives []*match.Receive) {
	for _, r := range receives {
		if r.Len > len(r.Buf) || r.Area != nil {
			c.t.Errorf("%d bytes have filled a receive that can't take them whole", r.Len)
		}
		c.Matched(r, r.Tag, r.Len)
	}
}

// Begin implements channel.Receiver.
func (c *Client) Begin(kind message.Kind, word uint64, length int) bool {
	if length < 0 || c.begun != nil {
		c.t.Errorf("a message of %d bytes has begun, amid %+v", length, c.begun)
		return false
	}
	if c.putOff = kind == message.Offer && !c.putOff; !c.putOff {
		c.begun = &Message{kind, word, length, c.Buffer(min(length, MaxKept))}
	}
	return !c.putOff
}

// Sink implements channel.Receiver.
func (c *Client) Sink(offset int) []byte {
	m := c.begun
	if m == nil || offset < 0 || offset >= m.Len {
		c.t.Errorf("byte %d has come, which is of no message under way", offset)
		return nil
	}
	return m.Bytes[min(offset, len(m.Bytes)):min(offset+maxSink, len(m.Bytes))]
}

// Finish implements channel.Receiver.
func (c *Client) Finish() {
	if c.begun == nil {
		c.t.Error("a message has finished that hadn't begun")
		return
	}
	c.Messages, c.begun = append(c.Messages, *c.begun), nil
}
