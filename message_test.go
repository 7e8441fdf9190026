package darter_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

// started runs a call in another goroutine, and returns where its error will come.
func started(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return result
}

// stillWaits gives a call that must block the time to return wrongly, or else to fall asleep.
func stillWaits(t *testing.T, result <-chan error) {
	t.Helper()
	select {
	case err := <-result:
		t.Fatalf("the call didn't wait, but returned %v", err)
	case <-time.After(10 * time.Millisecond):
	}
}

func errorOf[T any](_ T, err error) error { return err }

func endedContext() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// awaitUnexpected returns once so many messages in all have come before their receive.
func (e end) awaitUnexpected(t *testing.T, count uint64) {
	t.Helper()
	rig.Eventually(t, fmt.Sprint(count, " messages have arrived"), func() bool { return e.Stats().Unexpected == count })
}

// expectText receives a message, which must be the given one.
func (e end) expectText(t *testing.T, tag uint64, want []byte) {
	t.Helper()
	buf := make([]byte, len(want)+1)
	msg, err := e.Recv(rig.Context(t), tag, buf)
	if rig.Check(t, err); msg != (darter.Message{Peer: e.Peer, Tag: tag, Len: len(want)}) {
		t.Fatalf("%d bytes with tag %d are described as %+v", len(want), tag, msg)
	}
	same(t, buf[:msg.Len], want)
}

// expectSilence checks that nothing that from has sent is waiting at to.
func expectSilence(t *testing.T, from, to end) {
	t.Helper()
	rig.Check(t, from.Send(rig.Context(t), barrierTag, nil))
	if msg, err := to.node.Recv(rig.Context(t), darter.Match{Peer: to.Peer, Ignore: 1<<64 - 1}, nil); err != nil || msg.Tag != barrierTag {
		t.Fatalf("a message was waiting: %+v, %v", msg, err)
	}
}

func TestSendLetsGoOfItsBuffer(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		a, b := pair(t, options)
		ctx := rig.Context(t)
		for _, allocated := range []bool{false, true} {
			buf, lengths := a.buffer(t, 1<<20, allocated), []int{1, 300, 8 << 10, 32 << 10, 128 << 10, 1 << 20}
			sent := aside(t, func() error {
				for i, n := range lengths {
					copy(buf, rig.Pattern(uint64(i), n))
					if err := a.Send(ctx, 1, buf[:n]); err != nil {
						return err
					}
					clear(buf[:n])
				}
				return nil
			})
			for i, n := range lengths {
				time.Sleep(time.Millisecond) // so that the sender is ahead
				b.expectText(t, 1, rig.Pattern(uint64(i), n))
			}
			sent()
		}
	})
}

func TestTruncationGivesTheTrueLength(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		a, b := pair(t, options)
		ctx := rig.Context(t)
		for _, n := range []int{1, 33, 5000, 100 << 10, 2<<20 + 1} {
			text := rig.Pattern(2, n)
			for _, room := range []int{0, n / 2, n - 1} {
				buf := make([]byte, n)
				sent := aside(t, func() error { return a.Send(ctx, 9, text) })
				msg, err := b.Recv(ctx, 9, buf[:room])
				rig.Is(t, err, darter.ErrTruncated)
				if cut, is := errors.AsType[*darter.TruncatedError](err); !is || cut.Len != n || !strings.Contains(err.Error(), b.String()) {
					t.Fatalf("for %d bytes the error is %#v: %[2]v", n, err)
				}
				if msg != (darter.Message{Peer: b.Peer, Tag: 9, Len: room}) || !rig.HoldsOnly(buf[room:], 0) {
					t.Fatalf("%d of %d bytes are described as %+v, or more were written", room, n, msg)
				}
				same(t, buf[:room], text[:room])
				sent()
			}
		}
		expectSilence(t, a, b)
	})
}

func TestEndedContextStartsNothing(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		a, b := pair(t, options)
		ended := endedContext()
		rig.Check(t, a.Send(rig.Context(t), 1, []byte("kept")))
		b.awaitUnexpected(t, 1)
		rig.Is(t, a.Send(ended, 1, nil), context.Canceled)
		rig.Is(t, errorOf(b.Recv(ended, 1, nil)), context.Canceled)
		rig.Is(t, errorOf(b.node.Recv(ended, darter.Match{Tag: 1}, nil)), context.Canceled)
		rig.Is(t, errorOf(b.node.Probe(ended, darter.Match{Tag: 1})), context.Canceled)
		b.expectText(t, 1, []byte("kept"))
		expectSilence(t, a, b)
	})
}

func TestLongSendWaitsForItsReceive(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		a, b := pair(t, options)
		ctx, cancel := context.WithCancel(rig.Context(t))
		withdrawn := started(func() error { return a.Send(ctx, 1, make([]byte, longLength)) })
		b.awaitUnexpected(t, 1)
		sent := started(func() error { return a.Send(rig.Context(t), 1, letterText) })
		b.awaitUnexpected(t, 2)
		stillWaits(t, withdrawn)
		cancel()
		if err := <-withdrawn; err != context.Canceled { //nolint:errorlint // it is to come alone
			t.Fatalf("the cancelled send returned %v", err)
		}
		stillWaits(t, sent)
		b.expectText(t, 1, letterText)
		rig.Check(t, <-sent)
		expectSilence(t, a, b)
	})
}

// Both ends give up after a few microseconds, again and again.
func TestDeadlinesLoseAndRepeatNothing(t *testing.T) {
	const count = 150
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		options.UnexpectedMessages = 2
		a, b := pair(t, options)
		patient := rig.Context(t)
		persist := func(call func(context.Context) error) error {
			for tries := 0; ; tries++ {
				ctx, cancel := context.WithTimeout(patient, time.Duration(tries*tries)*time.Microsecond)
				err := call(ctx)
				if cancel(); err != context.DeadlineExceeded || patient.Err() != nil { //nolint:errorlint // it is to come alone
					return err
				}
			}
		}
		text := func(i int) []byte { return letterText[i:][:[]int{8, longLength, 3000, longLength}[i%4]] }
		sent := aside(t, func() (err error) {
			for i := 0; i < count && err == nil; i++ {
				time.Sleep(time.Duration(i%7/6) * 100 * time.Microsecond)
				err = persist(func(ctx context.Context) error { return a.Send(ctx, 0, text(i)) })
			}
			return err
		})
		buf := make([]byte, longLength)
		for i := range count {
			time.Sleep(time.Duration(i%5/4) * 100 * time.Microsecond)
			var msg darter.Message
			rig.Check(t, persist(func(ctx context.Context) (err error) {
				msg, err = b.node.Recv(ctx, darter.Match{Peer: []*darter.Peer{nil, b.Peer, b.Peer}[i%3]}, buf)
				return err
			}))
			same(t, buf[:msg.Len], text(i))
		}
		sent()
		expectSilence(t, a, b)
	})
}

func TestSendsBlockBeyondTheBudget(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		for _, budget := range []uint64{1, 2, 40} {
			options.UnexpectedMessages = int(budget)
			a, b := pair(t, options)
			ctx, total := rig.Context(t), 5*budget
			sent := started(func() (err error) {
				for i := uint64(0); i < total && err == nil; i++ {
					err = a.Send(ctx, i, nil)
				}
				return err
			})
			for taken := range total - 2*budget {
				rig.Eventually(t, "the budget is used", func() bool { return b.Stats().Unexpected >= taken+budget })
				if taken == 0 {
					stillWaits(t, sent)
				}
				if waiting := b.Stats().Unexpected - taken; waiting > budget+budget/4 {
					t.Fatalf("%d messages wait, with a budget of %d", waiting, budget)
				}
				b.expectText(t, taken, nil)
			}
			other, second := connect(t, open(t, options), b.node)
			rig.Check(t, other.Send(ctx, 0, nil)) // each peer has a budget of its own
			second.expectText(t, 0, nil)
			for taken := total - 2*budget; taken < total; taken++ {
				b.expectText(t, taken, nil)
			}
			if rig.Check(t, <-sent); a.Stats().Stalls == 0 {
				t.Fatal("no stall was counted")
			}
		}
	})
}

func TestBytesBeyondTheBudgetWaitAtTheSender(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		const count = 20
		for _, c := range []struct{ budget, length, least, most int }{{1, 64, count, count}, {1, 65, 0, 0}, {8 << 10, 513, 8, 10}} {
			options.UnexpectedBytes = c.budget
			a, b := pair(t, options)
			q := a.queue(t, 0)
			for i := range uint64(count) {
				rig.Check(t, q.Send(i, a.Peer, i, letterText[i:][:c.length]))
			}
			q.Submit()
			b.awaitUnexpected(t, count)
			if kept := count - int(a.Stats().Rendezvous); kept < c.least || kept > c.most {
				t.Fatalf("%d messages went at once, in the case %+v", kept, c)
			}
			for i := uint64(count); i > 0; i-- {
				b.expectText(t, i-1, letterText[i-1:][:c.length])
			}
			allSucceed(t, q, count)
		}
	})
}

func TestStatsCountMessages(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		a, b := pair(t, options)
		ctx, q := rig.Context(t), b.queue(t, 0)
		rig.Check(t, q.Recv(0, darter.Match{Tag: 1}, make([]byte, 100)), q.Recv(0, darter.Match{Tag: 2}, make([]byte, longLength)))
		q.Submit()
		rig.Check(t, a.Send(ctx, 1, make([]byte, 10)), a.Send(ctx, 2, make([]byte, longLength)), a.Send(ctx, 3, make([]byte, 1000)))
		allSucceed(t, q, 2)
		b.awaitUnexpected(t, 1)
		rig.Is(t, errorOf(b.Recv(ctx, 3, make([]byte, 7))), darter.ErrTruncated)
		rig.Check(t, a.Close(), b.Close())
		if got, want := pathless(a.Stats()), (darter.Stats{MessagesSent: 3, BytesSent: 1010 + longLength, Rendezvous: 1}); got != want {
			t.Errorf("the sender has %+v, not %+v", got, want)
		}
		if got, want := pathless(b.Stats()), (darter.Stats{MessagesReceived: 3, BytesReceived: 17 + longLength, Unexpected: 1}); got != want {
			t.Errorf("the receiver has %+v, not %+v", got, want)
		}
	})
}

func TestManyGoroutinesOnOnePeer(t *testing.T) {
	const goroutines, count = 12, 60
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		for _, options.UnexpectedMessages = range []int{0, 1} {
			a, b := pair(t, options)
			ctx := rig.Context(t)
			text := func(tag uint64, i int) []byte {
				return letterText[int(tag)*count+i:][:[]int{8, 0, 70, 8, 5000, 8, 8, longLength}[(int(tag)+i)%8]]
			}
			var waits []func()
			for tag := range uint64(goroutines) {
				from, to := a, b
				if tag%3 == 0 {
					from, to = b, a
				}
				waits = append(waits, aside(t, func() (err error) {
					for i := 0; i < count && err == nil; i++ {
						err = from.Send(ctx, tag, text(tag, i))
					}
					return err
				}), aside(t, func() error {
					buf, m := make([]byte, longLength), darter.Match{Peer: []*darter.Peer{nil, to.Peer}[tag%2], Tag: tag}
					for i := range count {
						if msg, err := to.node.Recv(ctx, m, buf); err != nil || string(buf[:msg.Len]) != string(text(tag, i)) {
							return errors.Join(fmt.Errorf("message %d with tag %d came as %+v", i, tag, msg), err)
						}
					}
					return nil
				}))
			}
			for _, wait := range waits {
				wait()
			}
		}
	})
}

func TestWorkersShareOneTag(t *testing.T) {
	const workers, count = 80, 1000 // more than a head holds
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		for _, named := range []bool{false, true} {
			a, b := pair(t, options)
			ctx, m := rig.Context(t), darter.Match{}
			if named {
				m.Peer = b.Peer
			}
			var seen [count]atomic.Int32
			var waits []func()
			for range workers {
				waits = append(waits, aside(t, func() error {
					for buf := make([]byte, 2); ; seen[binary.LittleEndian.Uint16(buf)].Add(1) {
						if msg, err := b.node.Recv(ctx, m, buf); err != nil || msg.Len == 0 {
							return err
						}
					}
				}))
			}
			for i := range count + workers {
				text := binary.LittleEndian.AppendUint16(nil, uint16(i))
				if i >= count {
					text = nil
				}
				rig.Check(t, a.Send(ctx, 0, text))
			}
			for _, wait := range waits {
				wait()
			}
			for i := range seen {
				if n := seen[i].Load(); n != 1 {
					t.Fatalf("message %d was received %d times", i, n)
				}
			}
		}
	})
}

func TestSleeperWakesBesideAPoller(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		a, b := pair(t, options)
		ctx, q := rig.Context(t), b.queue(t, 0)
		rig.Check(t, q.Recv(0, darter.Match{Peer: b.Peer, Tag: 2}, nil))
		poll := func() {
			var done [1]darter.Completion
			if n, err := q.Poll(done[:]); n > 0 || err != nil {
				t.Fatalf("the poller got %+v, %v", done[0], err)
			}
			runtime.Gosched()
		}
		for _, from := range []*darter.Peer{b.Peer, nil} {
			for _, keepsPolling := range []bool{true, false} {
				woken := started(func() error { return errorOf(b.node.Recv(ctx, darter.Match{Peer: from, Tag: 1}, nil)) })
				stillWaits(t, woken)
				for range 100 {
					poll()
				}
				rig.Check(t, a.Send(ctx, 1, nil))
				for keepsPolling && len(woken) == 0 {
					poll()
				}
				rig.Check(t, <-woken)
			}
		}
	})
}

func TestNodeSendsToItself(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		node := open(t, options)
		a, b := connect(t, node, node)
		q, buf := a.queue(t, 0), make([]byte, len(letterText))
		rig.Check(t, q.Send(1, a.Peer, 5, letterText), q.Recv(2, darter.Match{Tag: 5}, buf))
		if c := completionsOf(t, q, 2)[2]; c.Err != nil || c.Peer != b.Peer {
			t.Fatalf("the receive completed as %+v", c)
		}
		same(t, buf, letterText)
	})
}
