package darter_test

import (
	"runtime"
	"strings"
	"testing"
	"weak"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/match"
	"github.com/darter-rdma/darter/internal/rig"
)

// A backlog is one of every kind of operation that can wait on a connection.
type backlog struct {
	end
	calls  []<-chan error
	queue  *darter.Queue
	queued int
}

// newBacklog needs room for two unexpected messages at the far end, and no more.
func newBacklog(t *testing.T, near, far end) *backlog {
	ctx, named := rig.Context(t), darter.Match{Peer: near.Peer, Tag: 1}
	b := &backlog{end: near, queue: near.queue(t, 0), queued: match.HeadSize + 4}
	b.calls = append(b.calls, started(func() error { return near.Send(ctx, 1, letterText) }))
	far.awaitUnexpected(t, 1)
	rig.Check(t, b.queue.Send(0, near.Peer, 1, letterText), b.queue.Send(1, near.Peer, 1, nil))
	for id := 2; id < b.queued; id++ {
		rig.Check(t, b.queue.Recv(uint64(id), named, nil))
	}
	b.queue.Submit()
	far.awaitUnexpected(t, 2)
	b.calls = append(b.calls,
		started(func() error { return near.Send(ctx, 1, nil) }),
		started(func() error { return errorOf(near.Recv(ctx, 1, nil)) }),
		started(func() error { return errorOf(near.node.Probe(ctx, named)) }))
	stillWaits(t, b.calls[1])
	return b
}

// endsWith checks the error of all that was waiting, and of whatever comes after.
func (b *backlog) endsWith(t *testing.T, want error) {
	t.Helper()
	for _, call := range b.calls {
		rig.Is(t, <-call, want)
	}
	<-b.Done()
	ctx, named := rig.Context(t), darter.Match{Peer: b.Peer, Tag: 1}
	rig.Check(t, b.queue.Send(1000, b.Peer, 1, nil), b.queue.Recv(1001, named, nil))
	for _, c := range completionsOf(t, b.queue, b.queued+2) {
		if rig.Is(t, c.Err, want); c.Peer != b.Peer || c.Len != 0 {
			t.Fatalf("an operation completed as %+v", c)
		}
	}
	for _, err := range []error{b.Err(), b.Send(ctx, 1, nil), errorOf(b.Recv(ctx, 1, nil)), errorOf(b.node.Probe(ctx, named)), errorOf(b.node.TryProbe(named))} {
		rig.Is(t, err, want)
	}
	if !strings.Contains(b.Err().Error(), b.String()) {
		t.Fatalf("the error %q doesn't name the peer %v", b.Err(), b)
	}
}

func TestEndOfAPeerEndsItsOperationsAlone(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		options.UnexpectedMessages = 2
		for _, want := range []error{darter.ErrClosed, darter.ErrDisconnected} {
			near, far := pair(t, options)
			other, second := connect(t, open(t, options), near.node)
			fromAny := started(func() error { return errorOf(near.node.Recv(rig.Context(t), darter.Match{Tag: 1}, nil)) })
			b := newBacklog(t, near, far)
			closer := map[error]end{darter.ErrClosed: near, darter.ErrDisconnected: far}[want]
			rig.Check(t, closer.Close(), closer.Close())
			b.endsWith(t, want)
			rig.Check(t, other.Send(rig.Context(t), 1, nil), <-fromAny, second.Err())
		}
	})
}

func TestNodeCloseEndsEveryOperation(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		options.UnexpectedMessages = 2
		near, far := pair(t, options)
		ctx, node, q := rig.Context(t), near.node, near.queue(t, 0)
		rig.Check(t, far.Send(ctx, 2, []byte("claimed")), far.Send(ctx, 3, []byte("unexpected")))
		claim, err := node.Probe(ctx, darter.Match{Tag: 2})
		rig.Check(t, err, q.Recv(0, darter.Match{}, nil))
		waited := started(func() error {
			var done [1]darter.Completion
			if _, err := q.Wait(ctx, done[:]); err != nil {
				return err
			}
			return done[0].Err
		})
		fromAny := []func() error{
			func() error { return errorOf(node.Recv(ctx, darter.Match{}, nil)) },
			func() error { return errorOf(node.Probe(ctx, darter.Match{})) },
		}
		calls := []<-chan error{waited, started(fromAny[0]), started(fromAny[1])}
		b := newBacklog(t, near, far)
		b.calls = append(b.calls, calls...)

		rig.Check(t, node.Close())
		b.endsWith(t, darter.ErrClosed)
		for _, err := range []error{
			fromAny[0](), fromAny[1](), errorOf(node.TryProbe(darter.Match{Tag: 3})),
			errorOf(claim.Recv(ctx, make([]byte, 10))), errorOf(node.NewQueue(darter.QueueOptions{})),
		} {
			rig.Is(t, err, darter.ErrClosed)
		}
	})
}

func TestMessagesOutliveTheirSenderUntilClose(t *testing.T) {
	const count = 500
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		a, b := pair(t, options)
		ctx, q := rig.Context(t), a.queue(t, 0)
		text := func(i int) []byte { return letterText[i:][:i*i%(4<<10)] }
		rig.Check(t, q.Send(0, a.Peer, 2, letterText)) // its bytes leave with the sender
		q.Submit()
		for i := range count + 1 {
			rig.Check(t, a.Send(ctx, 1, text(i)))
		}
		rig.Check(t, a.node.Close())
		<-b.Done()
		for i := range count {
			b.expectText(t, 1, text(i))
		}
		rig.Is(t, errorOf(b.Recv(ctx, 2, nil)), darter.ErrDisconnected)
		rig.Check(t, b.Close())
		if claim, err := b.node.TryProbe(darter.Match{Ignore: 1<<64 - 1}); claim != nil || err != nil {
			t.Fatalf("after Close a probe finds %+v, %v", claim, err)
		}
	})
}

func TestMessageDoesNotTakeThePlaceOfALostOne(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		a, b := pair(t, options)
		ctx, q := rig.Context(t), a.queue(t, 0)
		for id, text := range [][]byte{[]byte("first"), letterText, []byte("third"), letterText} {
			rig.Check(t, q.Send(uint64(id), a.Peer, 1, text))
		}
		q.Submit()
		b.awaitUnexpected(t, 4)
		rig.Check(t, a.Close()) // the long ones' bytes leave with it
		<-b.Done()
		b.expectText(t, 1, []byte("first"))
		message, err := b.node.Recv(ctx, darter.Match{Tag: 1}, make([]byte, len(letterText)))
		if rig.Is(t, err, darter.ErrDisconnected); message.Peer != b.Peer {
			t.Fatalf("the lost message is %+v", message)
		}
		b.expectText(t, 1, []byte("third"))
		if claim, err := b.node.TryProbe(darter.Match{Tag: 1}); claim != nil || err != nil {
			t.Fatalf("with nothing behind it, a lost message is found as %+v, %v", claim, err)
		}
	})
}

// A closed peer has up to 1 MiB of buffers.
func TestNodeLetsGoOfAClosedPeer(t *testing.T) {
	onSteadyPaths(t, func(t *testing.T, options darter.Options) {
		ctx, node, other := rig.Context(t), open(t, options), open(t, options)
		near, far := connect(t, node, other)
		rig.Check(t, far.Send(ctx, 1, nil), far.Send(ctx, 2, nil), errorOf(node.Recv(ctx, darter.Match{Tag: 1}, nil)))
		rig.Check(t, errorOf(node.Probe(ctx, darter.Match{Peer: near.Peer, Tag: 2})), near.Close())
		closed := weak.Make(near.Peer)
		connect(t, node, other) // the shared transport knows its last caller
		rig.Eventually(t, "the peer is collected", func() bool {
			runtime.GC()
			return closed.Value() == nil
		})
	})
}

// A send that is reported as done must arrive, wherever Close cuts in.
func TestCloseAmidSendsLosesNoneThatSucceeded(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		from, to := open(t, options), open(t, options)
		ctx, buf := rig.Context(t), make([]byte, len(letterText))
		for round := range 12 {
			a, b := connect(t, from, to)
			text := func(i int) []byte { return letterText[i%1000:][:[]int{8, 9000, 30 << 10, longLength}[i%(1+round%4)]] }
			sent, received := 0, 0
			failed := started(func() error {
				for ; ; sent++ {
					if err := a.Send(ctx, 0, text(sent)); err != nil {
						return err
					}
				}
			})
			var closed <-chan error
			for ; ; received++ {
				if received == round {
					closed = started(a.Close)
				}
				msg, err := b.Recv(ctx, 0, buf)
				if err != nil {
					rig.Is(t, err, darter.ErrDisconnected)
					break
				}
				same(t, buf[:msg.Len], text(received))
			}
			rig.Is(t, <-failed, darter.ErrClosed)
			if rig.Check(t, <-closed, b.Close()); received < sent {
				t.Fatalf("in round %d, %d sends succeeded, but %d messages came", round, sent, received)
			}
		}
	})
}
