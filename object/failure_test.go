package object_test

import (
	"context"
	"errors"
	"reflect"
	"runtime"
	"testing"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/msg/adaptertest"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/object"
)

// placing returns options that do something between the head and the members.
func placing(do func() error) object.Options {
	return object.Options{Place: func(object.Member) ([]byte, error) { return nil, do() }}
}

func TestBadArgumentsSendAndTakeNothing(t *testing.T) {
	a, b := pair(t, darter.Options{})
	ctx := rig.Context(t)
	type node struct{ Next *node }
	ring := &node{}
	ring.Next = ring
	unsendable := &struct{ Done chan int }{}

	fails(t, object.Send(ctx, a.Peer, tag, ring), object.ErrUnsendable, ".Next leads back")
	fails(t, object.Send(ctx, a.Peer, tag, unsendable), object.ErrUnsendable, ".Done")
	fails(t, object.Send[int](ctx, a.Peer, tag, nil), darter.ErrInvalid, "*int is nil")
	fails(t, object.Send(ctx, nil, tag, new(1)), darter.ErrInvalid, "peer")
	var deep *node
	for range 50_000 {
		deep = &node{deep}
	}
	fails(t, object.Send(ctx, a.Peer, tag, &deep), darter.ErrLimit, "levels deep")
	rig.Check(t, object.Send(ctx, a.Peer, tag, new(42)))

	var got int
	fails(t, object.Recv(ctx, b.Peer, tag, unsendable, defaults), object.ErrUnsendable, ".Done")
	fails(t, object.Recv[int](ctx, b.Peer, tag, nil, defaults), darter.ErrInvalid, "*int is nil")
	fails(t, object.Recv(ctx, nil, tag, &got, defaults), darter.ErrInvalid, "Take")
	fails(t, object.Recv(ctx, b.Peer, tag, &got, object.Options{MaxBytes: -1}), darter.ErrInvalid, "MaxBytes")
	fails(t, object.Take(ctx, nil, &got, defaults), darter.ErrInvalid, "claim")
	fails(t, object.Take(ctx, &darter.Claim{}, &got, defaults), darter.ErrInvalid, "claim")

	claim := b.claim(t)
	if rig.Check(t, object.Take(ctx, claim, &got, defaults)); got != 42 {
		t.Errorf("got %d", got)
	}
	fails(t, object.Take(ctx, claim, &got, defaults), darter.ErrInvalid, "already")
}

// A touchy panics as it is unmarshaled.
type touchy struct{}

func (touchy) MarshalBinary() ([]byte, error) { return nil, nil }
func (*touchy) UnmarshalBinary([]byte) error  { panic("touched") }

func panics(t *testing.T, call func() error) {
	t.Helper()
	defer func() {
		if recover() == nil {
			t.Error("the panic was swallowed")
		}
	}()
	_ = call()
}

func TestAReceiverThatFailsTellsTheSender(t *testing.T) {
	onEveryPath(t, func(t *testing.T, a, b end) {
		ctx, peer, got := rig.Context(t), "peer "+b.String(), newModel(9, 1)
		recv := func(options object.Options) error { return object.Recv(ctx, b.Peer, tag, &got, options) }
		declines := func(receive func()) {
			t.Helper()
			sent := sending(t, a, newModel(1, large))
			receive()
			rig.Is(t, <-sent, darter.ErrDeclined)
		}
		errFull := errors.New("the pool is full")

		declines(func() {
			var other struct{ Name []byte }
			fails(t, object.Recv(ctx, b.Peer, tag, &other, defaults), object.ErrType, peer, ".Name", "string", "[]uint8")
		})
		declines(func() { fails(t, recv(object.Options{MaxBytes: 10}), darter.ErrLimit, peer, "Options.MaxBytes") })
		declines(func() { fails(t, recv(object.Options{MaxBytes: large}), darter.ErrLimit, `.Tensors["a"].Data`) })
		declines(func() { fails(t, recv(placing(func() error { return errFull })), errFull, `.Tensors["a"].Data`) })
		declines(func() { panics(t, func() error { return recv(placing(func() error { panic("no room") })) }) })
		declines(func() { fails(t, object.Take(ctx, b.claim(t), new(func()), defaults), object.ErrUnsendable) })
		if !reflect.DeepEqual(got, newModel(9, 1)) {
			t.Error("a failure has changed the value")
		}

		type both struct {
			Data [large]byte
			T    touchy
		}
		sent := sending(t, a, both{})
		panics(t, func() error { return object.Recv(ctx, b.Peer, tag, new(both), defaults) })
		rig.Is(t, <-sent, darter.ErrDeclined)
		survives(t, a, b, newModel(2, large))
	})
}

func TestPlainMessagesAreNoObjects(t *testing.T) {
	onEveryPath(t, func(t *testing.T, a, b end) {
		ctx := rig.Context(t)
		for _, size := range []int{0, 100, 1 << 20} {
			sent := aside(func() error { return a.Send(ctx, tag, rig.Pattern(1, size)) })
			fails(t, object.Recv(ctx, b.Peer, tag, new(int), defaults), object.ErrType, "isn't an object")
			if err := <-sent; err != nil { // only a long one without offload learns of it
				rig.Is(t, err, darter.ErrDeclined)
			}
		}
		survives(t, a, b, 1)
	})
}

func TestCancellingASend(t *testing.T) {
	onEveryPath(t, func(t *testing.T, a, b end) {
		want := newModel(1, large)
		start := func() (<-chan error, context.CancelFunc) {
			ctx, cancel := context.WithCancel(rig.Context(t))
			return aside(func() error { return object.Send(ctx, a.Peer, tag, &want) }), cancel
		}
		var got model

		sent, cancel := start()
		claim := b.claim(t)
		cancel()
		rig.Is(t, <-sent, context.Canceled)
		fails(t, object.Take(rig.Context(t), claim, &got, defaults), darter.ErrWithdrawn, "peer "+b.String())
		survives(t, a, b, want)
	})
}

func TestCancellingAReceive(t *testing.T) {
	onEveryPath(t, func(t *testing.T, a, b end) {
		var got model
		ended, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
		defer cancel()
		rig.Is(t, object.Recv(ended, b.Peer, tag, &got, defaults), context.DeadlineExceeded)

		ctx, cancel := context.WithCancel(t.Context())
		sent := sending(t, a, newModel(1, large))
		rig.Is(t, object.Recv(ctx, b.Peer, tag, &got, placing(func() error { cancel(); return nil })), context.Canceled)
		if rig.Is(t, <-sent, darter.ErrDeclined); got.Tensors != nil {
			t.Error("a failure has changed the value")
		}

		// A value whose Send has succeeded mustn't be lost to a context that ends after the probe.
		want := newModel(2, 10)
		rig.Check(t, <-sending(t, a, want), object.Take(ended, b.claim(t), &got, defaults))
		if !reflect.DeepEqual(got, want) {
			t.Error("the value has changed")
		}
		survives(t, a, b, newModel(3, large))
	})
}

func TestClosingInTheMiddle(t *testing.T) {
	closers := map[string]func(a, b end) error{
		"sending peer":   func(a, _ end) error { return a.Close() },
		"sending node":   func(a, _ end) error { return a.node.Close() },
		"receiving peer": func(_, b end) error { return b.Close() },
		"receiving node": func(_, b end) error { return b.node.Close() },
	}
	withEveryOptions(t, func(t *testing.T, options darter.Options) {
		for name, closer := range closers {
			t.Run(name, func(t *testing.T) {
				a, b := pair(t, options)
				sent := sending(t, a, newModel(1, large))
				var got model
				err := object.Recv(rig.Context(t), b.Peer, tag, &got, placing(func() error { return closer(a, b) }))
				for _, err := range []error{err, <-sent} {
					if !errors.Is(err, darter.ErrClosed) && !errors.Is(err, darter.ErrDisconnected) {
						t.Errorf("the error is %v", err)
					}
				}
				if got.Tensors != nil {
					t.Error("a failure has changed the value")
				}
			})
		}
	})
}

// Close lets a get that is under way finish, and meanwhile the receive gives up.
func TestClosingIsNoRefusal(t *testing.T) {
	for range 5 {
		ctx := rig.Context(t)
		a, b := pair(t, darter.Options{Transport: "iwarp"})
		region, err := a.node.Register(make([]byte, large))
		rig.Check(t, err)
		grant, err := region.Grant(0, large, darter.Read)
		rig.Check(t, err)
		queue, err := b.node.NewQueue(darter.QueueOptions{})
		at, buf := grant.Key().At(0), make([]byte, large)
		rig.Check(t, err, b.Get(ctx, buf[:1], at))

		var closed <-chan error
		sent := sending(t, a, newModel(1, large))
		err = object.Recv(ctx, b.Peer, tag, new(model), placing(func() error {
			rig.Check(t, queue.Get(0, b.Peer, buf, at))
			queue.Submit()
			for closed = aside(b.Close); b.Err() == nil; {
				runtime.Gosched()
			}
			return b.Err()
		}))
		rig.Is(t, err, darter.ErrClosed)
		rig.Is(t, <-sent, darter.ErrDisconnected)
		rig.Check(t, <-closed, queue.Close())
	}
}

func TestMembersThatCannotBePinnedAreCopied(t *testing.T) {
	adapter := adaptertest.Mimic{Wire: "iwarp"}.Open(t)
	a, b := pair(t, insistOn(adapter.Device))
	before := adapter.Locked()
	for _, room := range []int{0, 2 * large, 4 * large} { // for nothing, for a member, and for all but the head
		adapter.Allow(room)
		survives(t, a, b, newModel(1, large, 3*large))
		survives(t, a, b, newModel(2, large+1, 10, 3<<20+1, 1<<20))
	}
	if pinned := adapter.Locked() - before; pinned != 0 {
		t.Errorf("%d bytes stay pinned", pinned)
	}
}
