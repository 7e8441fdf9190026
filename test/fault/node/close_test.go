//go:build linux

package node

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

// lastWords says how a sender spends the end of its life.
type lastWords struct {
	// lengths are those of its messages, in turn.
	lengths []int
	count   int
	// patience is how long it goes on sending.
	patience time.Duration
	// sure means that all must arrive, even if Close can't promise it.
	sure bool
}

// A farewell is what a sender reports before it exits.
type farewell struct {
	Sent   int // messages, or bytes of a stream
	Closed bool
}

func (w lastWords) message(pattern []byte, i int) []byte {
	return pattern[i%1000:][:w.lengths[i%len(w.lengths)]]
}

// A manner is a way to send.
type manner string

const (
	byCalls  manner = "calls"
	byQueue  manner = "queue"
	byStream manner = "stream"
)

func eachManner(t *testing.T, test func(*testing.T, path, manner)) {
	rig.Each(t, paths, func(t *testing.T, p path) {
		together(t, []manner{byCalls, byQueue, byStream}, func(t *testing.T, m manner) { test(t, p, m) })
	})
}

// start returns a receiver that is frozen, and a sender that is at work. The receiver accepts
// the connection only after a Signal, and then checks what came against the farewell.
func (w lastWords) start(t *testing.T, p path, m manner) (receiver, sender *rig.Process) {
	receiverRole := rig.Declare(t, "receiver", func(parent *rig.Pipe) {
		receive := w.receiveMessages
		if m == byStream {
			receive = w.receiveStream
		}
		got, err := receive(t, p.open(t), parent)
		switch said := rig.Hear[farewell](parent); {
		case said.Sent == 0:
			t.Error("nothing was reported as sent")
		case !said.Closed && !w.sure: // the sender was told that some may be lost
		case got < said.Sent || m == byStream && said.Closed && w.sure && err != nil:
			t.Errorf("of %+v, %d arrived, and then %v", said, got, err)
		}
	})
	sender = rig.Declare(t, "sender", func(parent *rig.Pipe) {
		sent, closer := w.send(t, p.open(t), parent, m)
		err := closer.Close()
		if err != nil {
			rig.Is(t, err, darter.ErrTimeout)
		}
		rig.Tell(parent, farewell{sent, err == nil})
		os.Exit(0)
	}).Start()
	receiver = receiverRole.Start()
	rig.Tell(sender.Pipe, rig.Hear[string](receiver.Pipe))
	sender.Await()
	receiver.Freeze()
	sender.Signal()
	return receiver, sender
}

func (w lastWords) send(t *testing.T, node *darter.Node, parent *rig.Pipe, m manner) (sent int, _ io.Closer) {
	pattern := allocated.buffer(t, node, long+1000)
	copy(pattern, rig.Pattern(1, len(pattern)))
	begin := func() context.Context {
		parent.Signal()
		parent.Await()
		ctx, cancel := context.WithTimeout(t.Context(), w.patience)
		t.Cleanup(cancel)
		return ctx
	}
	if m == byStream {
		conn, err := node.DialStream(rig.Context(t), rig.Hear[string](parent))
		rig.Check(t, err)
		deadline, _ := begin().Deadline()
		for i := 0; i < w.count && err == nil; i++ {
			var n int
			n, err = conn.Write(w.message(pattern, i))
			if sent += n; i == 0 {
				rig.Check(t, conn.SetDeadline(deadline))
			}
		}
		return sent, conn
	}

	peer, q := join(t, node, parent), newQueue(t, node, 1)
	ctx, out := begin(), make([]darter.Completion, 1)
	for patient := t.Context(); sent < w.count; sent, patient = sent+1, ctx {
		var err error
		if m == byCalls {
			err = peer.Send(patient, uint64(sent), w.message(pattern, sent))
		} else if err = q.Send(0, peer, uint64(sent), w.message(pattern, sent)); err == nil {
			err = cmp.Or(errorOf(q.Wait(patient, out)), out[0].Err)
		}
		if err != nil {
			rig.Is(t, err, context.DeadlineExceeded)
			break
		}
	}
	return sent, peer
}

func (w lastWords) receiveMessages(t *testing.T, node *darter.Node, parent *rig.Pipe) (got int, _ error) {
	ln, pattern, buf := listen(t, node, loopback), rig.Pattern(1, long+1000), make([]byte, long)
	rig.Tell(parent, ln.Addr().String())
	parent.Await()
	ctx := rig.Context(t)
	peer, err := ln.Accept(ctx)
	for rig.Check(t, err); ; got++ {
		m, err := node.Recv(ctx, darter.Match{Peer: peer, Ignore: ^uint64(0)}, buf)
		if err != nil {
			rig.Is(t, err, darter.ErrDisconnected)
			return got, err
		}
		if same(t, "a message", buf[:m.Len], w.message(pattern, got)); m.Tag != uint64(got) {
			t.Fatalf("message %d came in the place of %d", m.Tag, got)
		}
	}
}

func (w lastWords) receiveStream(t *testing.T, node *darter.Node, parent *rig.Pipe) (got int, _ error) {
	pattern, buf := rig.Pattern(1, long+1000), make([]byte, long)
	ln, err := node.ListenStream(loopback)
	rig.Check(t, err)
	rig.Tell(parent, ln.Addr().String())
	parent.Await()
	conn, err := ln.Accept()
	for i := 0; err == nil; i++ {
		want := w.message(pattern, i)
		var n int
		n, err = io.ReadFull(conn, buf[:len(want)])
		same(t, "the stream", buf[:n], want[:n])
		got += n
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return got, nil
	}
	rig.Is(t, err, darter.ErrDisconnected)
	return got, err
}

// The receiver runs only in short bursts, and the last messages are eager ones.
func TestSenderExitsBeforeSlowReceiver(t *testing.T) {
	w := lastWords{lengths: []int{long, short, 0, 3000, medium, medium, medium, 1, 3000, medium}, count: 60, patience: rig.Patience, sure: true}
	eachManner(t, func(t *testing.T, p path, m manner) {
		receiver, sender := w.start(t, p, m)
		receiver.Signal()
		for range 20 {
			time.Sleep(10 * time.Millisecond)
			receiver.Thaw()
			time.Sleep(200 * time.Microsecond)
			receiver.Freeze()
		}
		receiver.Thaw()
		said := rig.Hear[farewell](sender.Pipe)
		if sender.Wait(); m != byStream && said.Sent != w.count {
			t.Errorf("%d of %d sends succeeded", said.Sent, w.count)
		}
		rig.Tell(receiver.Pipe, said)
	})
}

// The sender is gone before the receiver has even accepted it.
func (w lastWords) outlive(t *testing.T, p path, m manner) {
	receiver, sender := w.start(t, p, m)
	said := rig.Hear[farewell](sender.Pipe)
	sender.Wait()
	receiver.Thaw()
	receiver.Signal()
	rig.Tell(receiver.Pipe, said)
}

// Where nothing delivers for a process that has ended, Close has to fail instead.
func TestSenderExitsBeforeFrozenReceiver(t *testing.T) {
	eachManner(t, func(t *testing.T, p path, m manner) {
		lastWords{lengths: []int{short, 1000, 0}, count: 12, patience: rig.Patience, sure: !p.unconnected()}.outlive(t, p, m)
	})
}

// Here the sender fills every buffer on the way, so Close may fail. If it doesn't, all arrives.
func TestSenderExitsWithBuffersFull(t *testing.T) {
	eachManner(t, lastWords{lengths: []int{1000}, count: 1 << 20, patience: 3 * moment}.outlive)
}

// The last message is reported as sent while it lies behind a put that is still under way.
func TestSenderExitsBehindTransfer(t *testing.T) {
	const size = 3 << 20
	rig.Each(t, paths, func(t *testing.T, p path) {
		receiverRole := rig.Declare(t, "receiver", func(parent *rig.Pipe) {
			node := p.open(t)
			rig.Tell(parent, grantAll(t, heap.region(t, node, size)).Key())
			peer := host(t, node, parent)
			_, err := peer.Recv(rig.Context(t), tagData, make([]byte, short))
			if closed := rig.Hear[bool](parent); closed {
				rig.Check(t, err)
			}
		})
		sender := rig.Declare(t, "sender", func(parent *rig.Pipe) {
			ctx, node, at, buf := rig.Context(t), p.open(t), rig.Hear[darter.Key](parent).At(0), make([]byte, size)
			peer, q := join(t, node, parent), newQueue(t, node, 1)
			rig.Check(t, peer.Put(ctx, at, buf[:short]))
			parent.Signal()
			parent.Await()
			rig.Check(t, q.Put(0, peer, at, buf))
			q.Submit()
			rig.Check(t, peer.Send(ctx, tagData, buf[:short]))
			start := time.Now()
			err := peer.Close()
			if err != nil && time.Since(start) < grace { // which only a very busy host takes
				t.Fatal(err)
			}
			rig.Tell(parent, err == nil)
			os.Exit(0)
		}).Start()
		receiver := receiverRole.Start()
		rig.Tell(sender.Pipe, rig.Hear[darter.Key](receiver.Pipe))
		rig.Tell(sender.Pipe, rig.Hear[string](receiver.Pipe))
		sender.Await()
		receiver.Freeze()
		sender.Signal()
		time.Sleep(moment)
		receiver.Thaw()
		rig.Tell(receiver.Pipe, rig.Hear[bool](sender.Pipe))
	})
}

// A queue has operations of all kinds under way, and some completed, when the connection ends
// from one side or from both at once.
func TestEachOperationCompletesOnce(t *testing.T) {
	const rounds, depth = 3, 70
	endings := map[string]func(c client, server *rig.Process) error{
		"peer-closed": func(c client, _ *rig.Process) error { return c.Close() },
		"node-closed": func(c client, _ *rig.Process) error { return c.node.Close() },
		"closed-and-killed": func(c client, server *rig.Process) error {
			closed := aside(c.Close)
			server.Kill()
			return await(c.t, "Close", closed)
		},
	}
	rig.Each(t, paths, func(t *testing.T, p path) {
		rig.Each(t, slices.Sorted(maps.Keys(endings)), func(t *testing.T, ending string) {
			role := declareServer(t, p)
			for range rounds {
				ctx, server := rig.Context(t), role.Start()
				c := visit(t, p.open(t), server)
				q, source := newQueue(t, c.node, depth), filled(long, original)
				rig.Check(t, c.Send(ctx, orderTake, nil), c.Put(ctx, c.Registered.At(0), source))
				for id := uint64(0); id < depth; id += 7 {
					rig.Check(t,
						q.Send(id, c.Peer, tagData, source[:short]), q.Send(id+1, c.Peer, tagData, source),
						q.Recv(id+2, darter.Match{Peer: c.Peer, Tag: tagNever}, nil),
						q.Put(id+3, c.Peer, c.Registered.At(0), source), q.Flush(id+4, c.Peer),
						q.Get(id+5, c.Peer, make([]byte, medium), c.Registered.At(0)), q.FetchAdd(id+6, c.Peer, c.Registered.At(0), 0))
				}
				q.Submit()
				if err := endings[ending](c, server); err != nil && !errors.Is(err, darter.ErrTimeout) {
					t.Errorf("closing: %v", err)
				}
				var seen [depth]bool
				for range depth {
					done := next(ctx, t, q)
					ended := errors.Is(done.Err, darter.ErrClosed) || errors.Is(done.Err, darter.ErrDisconnected)
					if seen[done.ID] || !ended && (done.Err != nil || done.ID%7 == 2) {
						t.Fatalf("the completion %+v is wrong, or the second", done)
					}
					seen[done.ID] = true
				}
				if n, err := q.Poll(make([]darter.Completion, 1)); n != 0 || err != nil {
					t.Fatalf("after the last completion, Poll returned %d, %v", n, err)
				}
				server.Wait()
			}
		})
	})
}
