package plain

import (
	"bytes"
	"errors"
	"runtime"
	"testing"

	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/provider/shm"
	"github.com/darter-rdma/darter/verbs"
)

// A client keeps every message of its channel, and belongs to the owner of the link.
type client struct {
	channel.Receiver // for what needs a posted receive, of which there is none
	*Channel
	t *testing.T

	next     []byte
	payloads [][]byte
}

func (*client) Settle() {}

func (c *client) Begin(_ message.Kind, _ uint64, length int) bool {
	c.next = make([]byte, length)
	return true
}

func (c *client) Sink(offset int) []byte { return c.next[offset:] }

func (c *client) Finish() { c.payloads = append(c.payloads, c.next) }

func newClient(t *testing.T, host *rig.Host, end *rig.End) *client {
	c := &client{t: t}
	c.open(host, end, &channel.Inlet{Receiver: c})
	return c
}

func (c *client) open(host *rig.Host, end *rig.End, inlet *channel.Inlet) {
	t := c.t
	monitor, err := progress.NewMonitor(Tuning)
	rig.Check(t, err)
	rig.CloseAtEnd(t, monitor)
	domain := NewDomain(host.Device, host.PD)
	buffers, err := domain.NewBuffers()
	rig.Check(t, err)
	rig.CloseAtEnd(t, buffers)
	c.Channel, err = New(domain, buffers, end.QP, end.CQ, monitor, inlet)
	rig.Check(t, err)
	c.link.Client = c
	c.link.Release()
	t.Cleanup(func() {
		c.until(func() bool { c.End(nil); return true })
		c.Close()
	})
}

// until calls done, as the owner of the link, until it returns true.
func (c *client) until(done func() bool) {
	c.t.Helper()
	for ctx, ok := rig.Context(c.t), false; !ok; runtime.Gosched() {
		c.link.Lock()
		c.link.Advance()
		ok = done()
		c.link.Release()
		rig.Check(c.t, ctx.Err())
	}
}

func (c *client) awaitEnd() (succeeded uint64, err error) {
	c.until(func() bool {
		succeeded, _, err = c.Status()
		return err != nil
	})
	return succeeded, err
}

// A connection is a client, and a queue pair at its other end.
type connection struct {
	*client
	nearHost, farHost *rig.Host
	far               *rig.End
}

func onEachProvider(t *testing.T, test func(*testing.T, func() connection)) {
	for name, open := range map[string]func() (*verbs.Device, error){
		"shm":   func() (*verbs.Device, error) { return shm.Open(shm.Options{}) },
		"iwarp": func() (*verbs.Device, error) { return iwarp.Open(iwarp.Options{}) },
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func() connection {
				nearHost, farHost := rig.NewHost(t, open), rig.NewHost(t, open)
				near, far := nearHost.NewEnd(), farHost.NewEnd()
				near.Join(far, farHost.ListenLocally())
				return connection{newClient(t, nearHost, near), nearHost, farHost, far}
			})
		})
	}
}

// Both ends use up their credits at once, many times over, and then only one sends.
func TestCreditsNeverRunOutForGood(t *testing.T) {
	const count = 10 * Depth
	payload := func(i int) []byte { return rig.Pattern(uint64(i), []int{0, 1, 100, maxPayload}[i%4]) }
	onEachProvider(t, func(t *testing.T, connect func() connection) {
		conn := connect()
		ends, sent, totals := [2]*client{conn.client, newClient(t, conn.farHost, conn.far)}, [2]int{}, [2]int{2 * count, count}
		for ctx := rig.Context(t); sent != totals; rig.Check(t, ctx.Err()) {
			for i, c := range ends {
				c.until(func() bool {
					for sent[i] < totals[i] && c.Send(message.Stream, 0, payload(sent[i]), true) {
						sent[i]++
					}
					c.Flush()
					return true
				})
			}
		}
		for i, c := range ends {
			c.until(func() bool { return len(c.payloads) == totals[1-i] })
			for j, got := range c.payloads {
				if !bytes.Equal(got, payload(j)) {
					t.Fatalf("message %d to end %d differs", j, i)
				}
			}
		}
	})
}

// An access is copied if it fits a buffer, and registered otherwise, unless it names a piece.
func TestAccessesOfEachKindOfBuffer(t *testing.T) {
	onEachProvider(t, func(t *testing.T, connect func() connection) {
		c, posted := connect(), uint64(0)
		target := c.farHost.Heap(1 << 20)
		newClient(t, c.farHost, c.far) // for the message that follows a long write
		for _, n := range []int{1, maxPayload, maxPayload + 1, 1 << 20} {
			for _, named := range []bool{false, true} {
				src, dst := rig.Pattern(posted, n), make([]byte, n)
				for _, r := range []channel.Request{{Op: verbs.OpWrite, Local: layout.Area{Bytes: src}}, {Op: verbs.OpRead, Local: layout.Area{Bytes: dst}}} {
					if r.Remote = target.Remote(0); named {
						r.Piece = c.nearHost.Register(r.Local.Bytes).Slice(0, n)
					}
					c.until(func() bool { defer c.Flush(); return c.Post(&r) })
					posted++
				}
				c.until(func() bool { succeeded, idle, _ := c.Status(); return succeeded == posted && idle })
				if !bytes.Equal(dst, src) {
					t.Fatalf("%d bytes came back changed, and their being named is %v", n, named)
				}
			}
		}
	})
}

func TestFailedAccessEndsTheChannel(t *testing.T) {
	onEachProvider(t, func(t *testing.T, connect func() connection) {
		c := connect()
		r := channel.Request{Op: verbs.OpRead, Local: layout.Area{Bytes: make([]byte, 2*maxPayload)}, Remote: c.farHost.Heap(8).Remote(0)}
		c.until(func() bool { defer c.Flush(); return c.Post(&r) })
		if succeeded, err := c.awaitEnd(); succeeded != 0 {
			t.Fatalf("a read beyond its region succeeded, and the channel ended with: %v", err)
		}
		c.until(func() bool {
			if _, idle, _ := c.Status(); !idle || c.Post(&r) || c.Send(message.Ping, 0, nil, false) {
				t.Error("a channel that has ended keeps a request, or takes another")
			}
			return true
		})
	})
}

// What follows it must not be delivered either, or a stream would have a hole.
func TestMalformedMessageEndsTheChannel(t *testing.T) {
	framed := func(h message.Header, n int) []byte {
		b := make([]byte, message.HeaderSize+n)
		h.Put(b)
		return b
	}
	onEachProvider(t, func(t *testing.T, connect func() connection) {
		for name, bad := range map[string][]byte{
			"half a header":     make([]byte, message.HeaderSize-1),
			"missing bytes":     framed(message.Header{Length: 5}, 4),
			"extra bytes":       framed(message.Header{Length: 3}, 4),
			"too many receives": framed(message.Header{Kind: message.OnlyReceives, Receives: 1}, 0),
		} {
			c := connect()
			var sends []verbs.SendRequest
			for _, b := range [][]byte{framed(message.Header{Length: 2}, 2), bad, framed(message.Header{Length: 1}, 1)} {
				sends = append(sends, rig.Request(verbs.OpSend, c.farHost.Register(b), len(b), verbs.Remote{}))
			}
			c.until(func() bool { c.far.Post(sends...); return true })
			if _, err := c.awaitEnd(); !errors.Is(err, errMalformed) || len(c.payloads) != 1 {
				t.Errorf("%s: the channel ended after %d messages with: %v", name, len(c.payloads), err)
			}
		}
	})
}

// A change here needs a new version of the handshake.
func TestBuffersThatThePeerCountsOn(t *testing.T) {
	if Depth != 64 || maxPayload != 8192 {
		t.Errorf("there are %d, for payloads of %d bytes", Depth, maxPayload)
	}
}
