//go:build linux

package node

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

// An operation is a call that can't succeed while a server is frozen. One that can for a
// while, by filling buffers on the way, is repeated.
type operation struct {
	name string
	// prepare runs while the server is awake. Whatever the call moves comes from or goes to buf.
	prepare func(c client, buf []byte) call
}

type call func(context.Context) error

func blocking(name string, do func(ctx context.Context, c client, buf []byte) error) operation {
	return operation{name, func(c client, buf []byte) call {
		return func(ctx context.Context) error { return do(ctx, c, buf) }
	}}
}

// queued waits for the completion of a post. If ctx ends first, closing the queue gets the
// buffer back.
func queued(name string, post func(q *darter.Queue, c client, buf []byte) error) operation {
	return operation{"queued " + name, func(c client, buf []byte) call {
		q := newQueue(c.t, c.node, 1)
		return func(ctx context.Context) error {
			var out [1]darter.Completion
			if err := cmp.Or(ctx.Err(), post(q, c, buf)); err != nil {
				return errors.Join(err, q.Close())
			}
			if _, err := q.Wait(ctx, out[:]); err != nil {
				return errors.Join(err, q.Close())
			}
			return out[0].Err
		}
	}}
}

func (o operation) repeated() operation {
	return operation{o.name, func(c client, buf []byte) call {
		once := o.prepare(c, buf)
		return func(ctx context.Context) error { return repeat(func() error { return once(ctx) }) }
	}}
}

// after gives the server an order first.
func (o operation) after(order uint64) operation {
	return operation{o.name, func(c client, buf []byte) call {
		ctx := rig.Context(c.t)
		rig.Check(c.t, c.echo(ctx, nil))
		before := c.Stats().Unexpected
		if rig.Check(c.t, c.Send(ctx, order, nil)); order == orderOffer {
			rig.Eventually(c.t, "the offer arrives", func() bool { return c.Stats().Unexpected > before })
		}
		return o.prepare(c, buf)
	}}
}

// onStream turns the end of ctx into a deadline.
func onStream(name string, order byte, do func(conn net.Conn, buf []byte) error) operation {
	return operation{name, func(c client, buf []byte) call {
		conn := c.stream(order)
		return func(ctx context.Context) error {
			defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
			err := do(conn, buf)
			if errors.Is(err, os.ErrDeadlineExceeded) {
				return ctx.Err()
			}
			return err
		}
	}}
}

func sendOf(name string, n int) operation {
	return blocking(name, func(ctx context.Context, c client, buf []byte) error { return c.Send(ctx, tagData, buf[:n]) }).after(orderTake)
}

func queuedSendOf(name string, n int) operation {
	return queued(name, func(q *darter.Queue, c client, buf []byte) error { return q.Send(0, c.Peer, tagData, buf[:n]) }).after(orderTake)
}

var (
	longSend       = sendOf("long send", long)
	queuedLongSend = queuedSendOf("long send", long)
	// The message comes as soon as the server wakes.
	longReceive = blocking("long receive", func(ctx context.Context, c client, buf []byte) error {
		if err := c.Send(ctx, orderOffer, nil); err != nil {
			return err
		}
		return errorOf(c.Recv(ctx, tagData, buf))
	})
	put      = blocking("put", func(ctx context.Context, c client, buf []byte) error { return c.Put(ctx, c.Registered.At(0), buf) })
	get      = blocking("get", func(ctx context.Context, c client, buf []byte) error { return c.Get(ctx, buf, c.Registered.At(0)) })
	fetchAdd = blocking("fetch-add", func(ctx context.Context, c client, _ []byte) error {
		return errorOf(c.FetchAdd(ctx, c.Registered.At(0), 0))
	})
	queuedPut   = queued("put", func(q *darter.Queue, c client, buf []byte) error { return q.Put(0, c.Peer, c.Registered.At(0), buf) })
	queuedGet   = queued("get", func(q *darter.Queue, c client, buf []byte) error { return q.Get(0, c.Peer, buf, c.Registered.At(0)) })
	streamWrite = onStream("stream write", orderTake, func(conn net.Conn, buf []byte) error { return errorOf(conn.Write(buf)) })
	streamRead  = onStream("stream read", orderEcho, func(conn net.Conn, buf []byte) error {
		if _, err := conn.Write(filled(medium, foreign)); err != nil {
			return err
		}
		return errorOf(io.ReadFull(conn, buf[:medium]))
	})
)

var operations = []operation{
	sendOf("short send", short).repeated(),
	queuedSendOf("short send", short).repeated(),
	queuedSendOf("medium send", medium).repeated(),
	longSend,
	queuedLongSend,

	blocking("short receive", func(ctx context.Context, c client, buf []byte) error {
		if err := c.Send(ctx, orderEcho, filled(1000, foreign)); err != nil {
			return err
		}
		return errorOf(c.Recv(ctx, tagEchoed, buf))
	}),
	longReceive,
	queued("receive", func(q *darter.Queue, c client, buf []byte) error {
		return q.Recv(0, darter.Match{Peer: c.Peer, Tag: tagNever}, buf)
	}),
	blocking("receive of an offer", func(ctx context.Context, c client, buf []byte) error {
		return errorOf(c.Recv(ctx, tagData, buf))
	}).after(orderOffer),
	queued("receive of an offer", func(q *darter.Queue, c client, buf []byte) error {
		return q.Recv(0, darter.Match{Peer: c.Peer, Tag: tagData}, buf)
	}).after(orderOffer),
	blocking("probe", func(ctx context.Context, c client, _ []byte) error {
		return errorOf(c.node.Probe(ctx, darter.Match{Peer: c.Peer, Tag: tagNever}))
	}),
	{"claim", func(c client, buf []byte) call {
		claim := c.claim()
		return func(ctx context.Context) error { return errorOf(claim.Recv(ctx, buf)) }
	}},

	put,
	queuedPut.repeated(),
	blocking("put with notice", func(ctx context.Context, c client, buf []byte) error {
		return c.PutNotify(ctx, c.Registered.At(0), buf, tagNever)
	}).repeated(),
	{"flush", func(c client, buf []byte) call {
		puts := newQueue(c.t, c.node, 2)
		return func(ctx context.Context) error {
			err := errors.Join(puts.Put(0, c.Peer, c.Registered.At(0), buf[:short]), puts.Flush(1, c.Peer))
			out := make([]darter.Completion, 1)
			for err == nil && out[0].ID != 1 {
				_, err = puts.Wait(ctx, out)
			}
			return errors.Join(err, out[0].Err, puts.Close())
		}
	}},
	get,
	queuedGet,
	fetchAdd,
	queued("compare-swap", func(q *darter.Queue, c client, _ []byte) error {
		return q.CompareSwap(0, c.Peer, c.Registered.At(0), 0, 0)
	}),
	// On shm only the first of these needs the server, to look the key up.
	blocking("first use of a key", func(ctx context.Context, c client, buf []byte) error {
		return c.Get(ctx, buf[:short], c.Allocated.At(0))
	}),
	// On shm these never need it.
	{"direct accesses", func(c client, buf []byte) call {
		c = c.again()
		access := func(ctx context.Context) error {
			time.Sleep(time.Millisecond)
			return errors.Join(c.Put(ctx, c.Allocated.At(0), buf[:short]), errorOf(c.FetchAdd(ctx, c.Allocated.At(8), 0)))
		}
		for range 3 {
			rig.Check(c.t, access(rig.Context(c.t)))
		}
		return func(ctx context.Context) error { return repeat(func() error { return access(ctx) }) }
	}},

	streamWrite.repeated(),
	streamRead,
}

// claim has the server offer a long message, and claims it.
func (c client) claim() *darter.Claim {
	c.t.Helper()
	ctx := rig.Context(c.t)
	rig.Check(c.t, c.Send(ctx, orderOffer, nil))
	claim, err := c.node.Probe(ctx, darter.Match{Peer: c.Peer, Tag: tagData})
	rig.Check(c.t, err)
	return claim
}

// A pending is an operation that has been prepared.
type pending struct {
	name   string
	client client
	buf    []byte
	call   call
	result <-chan error
}

// prepare readies each operation, on the connection that connect gives it.
func prepare(operations []operation, kind memoryKind, connect func() client) (all []*pending) {
	for _, o := range operations {
		c := connect()
		ctx, buf := rig.Context(c.t), kind.buffer(c.t, c.node, long)
		rig.Fill(buf, original)
		for range 2 { // so that the key is known, and an allocation mapped
			rig.Check(c.t, c.Put(ctx, c.Registered.At(0), buf[:medium]))
		}
		all = append(all, &pending{name: o.name, client: c, buf: buf, call: o.prepare(c, buf)})
	}
	return all
}

// start makes the call, and reuses the buffer the moment that it returns. A test
// that fails early waits for the call, whose queue and buffer its other clean-ups close.
func (p *pending) start(ctx context.Context) {
	over := make(chan error)
	p.client.t.Cleanup(func() { _ = await(p.client.t, p.name, over) })
	p.result = aside(func() error {
		defer close(over)
		defer rig.Fill(p.buf, reused)
		return p.call(ctx)
	})
}

func (p *pending) await() error {
	p.client.t.Helper()
	return await(p.client.t, p.name, p.result)
}

// checkUntouched is for when the server has had every chance to write.
func (p *pending) checkUntouched() {
	if !rig.HoldsOnly(p.buf, reused) {
		p.client.t.Helper()
		p.client.t.Errorf("%s: a late write landed in the reused buffer", p.name)
	}
}
