package darter_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

// completionsOf waits for so many completions, and returns them by id. None may come twice.
func completionsOf(t *testing.T, q *darter.Queue, count int) map[uint64]darter.Completion {
	t.Helper()
	byID := make(map[uint64]darter.Completion)
	for _, c := range nextCompletions(t, q, count) {
		if _, twice := byID[c.ID]; twice {
			t.Fatalf("operation %d completed twice", c.ID)
		}
		byID[c.ID] = c
	}
	return byID
}

func nextCompletions(t *testing.T, q *darter.Queue, count int) []darter.Completion {
	t.Helper()
	ctx, done := rig.Context(t), make([]darter.Completion, count)
	for rest := done; len(rest) > 0; {
		n, err := q.Wait(ctx, rest)
		if rest = rest[n:]; err != nil {
			t.Fatalf("with %d of %d completions to come: %v", len(rest), count, err)
		}
	}
	return done
}

func allSucceed(t *testing.T, q *darter.Queue, count int) {
	t.Helper()
	for _, c := range nextCompletions(t, q, count) {
		rig.Check(t, c.Err)
	}
}

func TestQueueRefusesMisuse(t *testing.T) {
	a, b := pair(t, darter.Options{})
	ctx, done := rig.Context(t), make([]darter.Completion, 1)
	rig.Is(t, errorOf(a.node.NewQueue(darter.QueueOptions{Depth: -1})), darter.ErrInvalid)
	rig.Is(t, errorOf(a.node.NewQueue(darter.QueueOptions{Depth: 1<<20 + 1})), darter.ErrLimit)

	q := a.queue(t, 1)
	refused := func(p *darter.Peer, want error) {
		t.Helper()
		var at darter.Location
		for _, err := range []error{
			q.Send(1, p, 0, nil), q.Put(1, p, at, nil), q.PutNotify(1, p, at, nil, 0), q.Get(1, p, nil, at),
			q.FetchAdd(1, p, at, 0), q.CompareSwap(1, p, at, 0, 0), q.Flush(1, p),
		} {
			rig.Is(t, err, want)
		}
		if p != nil {
			rig.Is(t, q.Recv(1, darter.Match{Peer: p}, nil), want)
		}
		if q.Cancel(1) {
			t.Fatal("a post that was refused is outstanding")
		}
	}
	refused(nil, darter.ErrInvalid)
	refused(b.Peer, darter.ErrInvalid)
	rig.Is(t, errorOf(q.Wait(ctx, done)), darter.ErrInvalid)

	rig.Check(t, q.Recv(2, darter.Match{}, nil))
	refused(a.Peer, darter.ErrQueueFull)
	rig.Is(t, errorOf(q.Wait(ctx, nil)), darter.ErrInvalid)

	rig.Check(t, q.Close(), q.Close())
	refused(a.Peer, darter.ErrClosed)
	rig.Is(t, errorOf(q.Poll(done)), darter.ErrClosed)
	rig.Is(t, errorOf(q.Wait(ctx, done)), darter.ErrClosed)
	if q.Submit(); q.Cancel(2) {
		t.Fatal("an operation is outstanding after Close")
	}
}

func TestQueueIsFullUntilACompletionIsTaken(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		a, b := pair(t, options)
		for asked, depth := range map[int]int{0: 256, 1: 1, 3: 3} {
			q := a.queue(t, asked)
			for range depth {
				rig.Check(t, q.Send(0, a.Peer, 0, nil))
			}
			q.Submit()
			for range depth {
				b.expectText(t, 0, nil)
			}
			rig.Check(t, errorOf(q.Poll(nil)))
			rig.Is(t, q.Flush(0, a.Peer), darter.ErrQueueFull)
			allSucceed(t, q, 1)
			rig.Check(t, q.Flush(0, a.Peer))
			rig.Is(t, q.Flush(0, a.Peer), darter.ErrQueueFull)
			allSucceed(t, q, depth)
		}
	})
}

// The queues have far more than the channel or the budget holds, and nobody polls them.
func TestSubmittedPostsGoOnByThemselves(t *testing.T) {
	const count = 400
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		for _, options.UnexpectedMessages = range []int{0, 1} {
			a, b := pair(t, options)
			sends, receives, bufs := a.queue(t, count), b.queue(t, count), make([][]byte, count)
			text := func(i int) []byte { return letterText[i:][:[]int{1, 9000, 70, 20 << 10, longLength}[i%5]] }
			for i := range count {
				bufs[i] = make([]byte, len(text(i)))
				rig.Check(t, sends.Send(uint64(i), a.Peer, 0, text(i)), receives.Recv(uint64(i), darter.Match{}, bufs[i]))
			}
			if sent := a.Stats().MessagesSent; sent > 0 {
				t.Fatalf("%d messages went before Submit", sent)
			}
			sends.Submit()
			receives.Submit()
			rig.Eventually(t, "every message is received", func() bool { return b.Stats().MessagesReceived == count })
			allSucceed(t, sends, count)
			allSucceed(t, receives, count)
			for i, buf := range bufs {
				same(t, buf, text(i))
			}
		}
	})
}

func TestWaitThatGivesUpKeepsItsOperations(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		a, b := pair(t, options)
		q, buf := b.queue(t, 0), make([]byte, 10)
		ctx, cancel := context.WithCancel(rig.Context(t))
		rig.Check(t, q.Recv(4, darter.Match{Tag: 0x30, Ignore: 0xf}, buf))
		waited := started(func() error { return errorOf(q.Wait(ctx, make([]darter.Completion, 1))) })
		stillWaits(t, waited)
		cancel()
		rig.Is(t, <-waited, context.Canceled)
		rig.Check(t, a.Send(rig.Context(t), 0x35, []byte("late")))
		if got, want := nextCompletions(t, q, 1)[0], (darter.Completion{ID: 4, Message: darter.Message{Peer: b.Peer, Tag: 0x35, Len: 4}}); got != want {
			t.Fatalf("the receive completed as %+v, not %+v", got, want)
		}
	})
}

func TestQueueCancel(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		options.UnexpectedMessages = 2
		a, b := pair(t, options)
		q := a.queue(t, 0)
		const gone, offered, stalled, behind, receive = 1, 2, 3, 4, 5
		rig.Check(t,
			q.Send(gone, a.Peer, gone, nil), q.Send(offered, a.Peer, offered, letterText), q.Send(stalled, a.Peer, stalled, nil),
			q.Send(behind, a.Peer, behind, nil), q.Recv(receive, darter.Match{}, make([]byte, 8)))
		for _, id := range []uint64{stalled, gone, offered, receive} {
			if found := q.Cancel(id); found == (id == gone) {
				t.Fatalf("Cancel reports %v for operation %d", found, id)
			}
			q.Cancel(id) // which changes nothing
		}
		for id, c := range completionsOf(t, q, 5) {
			if cancelled := id != gone && id != behind; cancelled != errors.Is(c.Err, context.Canceled) || c.Len != 0 || q.Cancel(id) {
				t.Fatalf("operation %d completed as %+v, or is still outstanding", id, c)
			}
		}
		b.expectText(t, gone, nil)
		b.expectText(t, behind, nil)
		expectSilence(t, a, b)
		rig.Check(t, b.Send(rig.Context(t), 0, []byte("not for the queue")))
		a.expectText(t, 0, []byte("not for the queue"))
	})
}

func TestQueueCloseTakesBackWhatWaits(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		options.UnexpectedMessages = 1
		a, b := pair(t, options)
		region, err := a.node.Alloc(longLength)
		rig.Check(t, err)
		q, buf := a.queue(t, 0), region.Bytes()
		post := func() {
			rig.Check(t, q.Send(0, a.Peer, 0, buf), q.Send(0, a.Peer, 0, buf[:8])) // the second waits for room
			for range 100 {
				rig.Check(t, q.Recv(0, darter.Match{}, buf))
			}
		}
		post()
		q.Submit()
		post()
		rig.Is(t, region.Close(), darter.ErrInUse)
		rig.Check(t, q.Close(), region.Close())
		expectSilence(t, a, b)
		rig.Check(t, b.Send(rig.Context(t), 0, []byte("not for the queue")))
		a.expectText(t, 0, []byte("not for the queue"))
	})
}

func TestQueueCloseSeesTransfersThrough(t *testing.T) {
	const count = 8
	text := rig.Pattern(3, 2<<20)
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		a, b := pair(t, options)
		sends, receives, buf := a.queue(t, 0), b.queue(t, 0), make([]byte, count*len(text))
		for i := range count {
			rig.Check(t, sends.Send(0, a.Peer, 0, text), receives.Recv(0, darter.Match{}, buf[i*len(text):][:len(text)]))
		}
		sends.Submit()
		b.awaitUnexpected(t, count)
		receives.Submit()
		closed := aside(t, sends.Close)
		rig.Check(t, receives.Close())
		for i := range count {
			same(t, buf[i*len(text):][:len(text)], text)
		}
		closed()
		expectSilence(t, a, b)
	})
}

func TestQueueWithManyPeers(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		hub, rim := open(t, options), open(t, options)
		ctx, q := rig.Context(t), end{node: hub}.queue(t, 0)
		var peers []*darter.Peer
		for _, count := range []int{2, 8, 9, 20} { // more than a queue, and then a node, polls one by one
			for len(peers) < count {
				near, far := connect(t, hub, rim)
				peers = append(peers, near.Peer)
				echoed := started(func() error {
					for buf := make([]byte, longLength); ; {
						msg, err := far.Recv(ctx, 0, buf)
						if err == nil {
							err = far.Send(ctx, 0, buf[:msg.Len])
						}
						if err != nil {
							return err
						}
					}
				})
				t.Cleanup(func() {
					rig.Check(t, far.Close())
					rig.Is(t, <-echoed, darter.ErrClosed)
				})
			}
			text := func(id int) []byte { return letterText[id:][:[]int{4, 2000, longLength}[id/count]] }
			bufs := make([][]byte, 3*count)
			for id := range bufs { // from peer to peer, and so in batches that interleave
				bufs[id] = make([]byte, len(text(id)))
				p := peers[id%count]
				rig.Check(t, q.Send(uint64(1000+id), p, 0, text(id)), q.Recv(uint64(id), darter.Match{Peer: p}, bufs[id]))
			}
			for id, c := range completionsOf(t, q, 2*len(bufs)) {
				if c.Err != nil || c.Peer != peers[int(id%1000)%count] {
					t.Fatalf("with %d peers, an operation completed as %+v", count, c)
				}
			}
			for id, buf := range bufs {
				same(t, buf, text(id))
			}
		}
	})
}

func TestStalledPeerHoldsUpNoOther(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		options.UnexpectedMessages = 1
		toDeaf, _ := pair(t, options)
		toKeen, keen := connect(t, toDeaf.node, open(t, options))
		q := toDeaf.queue(t, 0)
		for range 10 {
			rig.Check(t, q.Send(0, toDeaf.Peer, 0, nil), q.Send(0, toKeen.Peer, 0, nil))
		}
		q.Submit()
		for range 10 {
			keen.expectText(t, 0, nil)
		}
		allSucceed(t, q, 11)
	})
}

func TestQueueWaitsForAPeerYetToCome(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		ctx, node := rig.Context(t), open(t, options)
		q, done := end{node: node}.queue(t, 0), make([]darter.Completion, 1)
		rig.Check(t, q.Recv(0, darter.Match{}, nil))
		waited := started(func() error { return errorOf(q.Wait(ctx, done)) })
		stillWaits(t, waited)
		a, b := connect(t, open(t, options), node)
		if rig.Check(t, a.Send(ctx, 0, nil), <-waited); done[0].Err != nil || done[0].Peer != b.Peer {
			t.Fatalf("the receive completed as %+v", done[0])
		}
	})
}

// A deep queue finds operations by an index, which it gives up and makes anew here. Ids repeat.
func TestCancelInADeepQueue(t *testing.T) {
	const depth, ids = 300, 100
	a, b := pair(t, darter.Options{UnexpectedMessages: 1})
	rig.Check(t, a.Send(rig.Context(t), 0, nil)) // so further sends wait
	q, random := a.queue(t, depth), rand.New(rand.NewPCG(1, 0))
	var waiting [ids]int
	for outstanding, step := 0, 0; step < 20*depth; step++ {
		id := random.Uint64N(ids)
		switch post := outstanding < depth && random.IntN(2) == 0; {
		case post && step%2 == 0:
			rig.Check(t, q.Send(id, a.Peer, 1, nil))
			waiting[id], outstanding = waiting[id]+1, outstanding+1
		case post:
			rig.Check(t, q.Recv(id, darter.Match{}, nil))
			waiting[id], outstanding = waiting[id]+1, outstanding+1
		case q.Cancel(id) != (waiting[id] > 0):
			t.Fatalf("step %d: Cancel is wrong about id %d, which %d operations have", step, id, waiting[id])
		case waiting[id] > 0:
			if c := nextCompletions(t, q, 1)[0]; c.ID != id || !errors.Is(c.Err, context.Canceled) {
				t.Fatalf("step %d: cancelling id %d gives %+v", step, id, c)
			}
			waiting[id], outstanding = waiting[id]-1, outstanding-1
		}
	}
	rig.Check(t, q.Close())
	b.expectText(t, 0, nil)
	expectSilence(t, a, b)
}
