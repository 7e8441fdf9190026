package darter_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

// These tests are of what happens while a channel is full, a link slow or a receiver behind.

// A send that finds no credit for its bytes and no room for its offer may go eagerly later.
func TestSendsThatChangeTheirWayKeepTheirBytes(t *testing.T) {
	const count, size = 4000, 8 << 10
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		options.UnexpectedBytes = 256 << 10
		a, b := pair(t, options)
		ctx, q, done := rig.Context(t), a.queue(t, 256), make([]darter.Completion, 64)
		received := aside(t, func() error {
			buf := make([]byte, size)
			for i := range uint32(count) {
				if _, err := b.Recv(ctx, 1, buf); err != nil {
					return err
				}
				if binary.LittleEndian.Uint32(buf) != i {
					return errors.New("a message has the bytes of another")
				}
			}
			return nil
		})
		for i := range uint32(count) {
			buf := make([]byte, size)
			binary.LittleEndian.PutUint32(buf, i)
			for q.Send(0, a.Peer, 1, buf) != nil {
				_, err := q.Wait(ctx, done)
				rig.Check(t, err)
			}
		}
		q.Submit()
		received()
	})
}

func TestClosedQueueSendsNothingBehindADroppedPut(t *testing.T) {
	src := bytes.Repeat([]byte{1}, 32<<20)
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		a, b := pair(t, options)
		ctx, q := rig.Context(t), a.queue(t, 0)
		key := b.grant(t, make([]byte, len(src)), darter.Read|darter.Write).Key()
		rig.Check(t, q.Put(1, a.Peer, key.At(0), src), q.Send(2, a.Peer, 7, nil))
		q.Submit()
		rig.Check(t, q.Close(), a.Send(ctx, 8, nil))
		first, err := b.node.Recv(ctx, darter.Match{Ignore: 1<<64 - 1}, nil)
		last := []byte{0}
		if rig.Check(t, err, a.Get(ctx, last, key.At(len(src)-1))); first.Tag == 7 && last[0] == 0 {
			t.Fatal("the message came without the put before it")
		}
	})
}

// slowPair connects two nodes through a relay that passes rate bytes a second to the listener.
func slowPair(t *testing.T, options darter.Options, rate int) (a, b end) {
	options.Transport = "iwarp"
	var relaying sync.WaitGroup
	t.Cleanup(relaying.Wait)
	ctx := rig.Context(t)
	a.node, b.node = open(t, options), open(t, options)
	ln, err := b.node.Listen("127.0.0.1:0")
	rig.Check(t, err)
	relay, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	defer func() { rig.Check(t, relay.Close()) }()
	relaying.Go(func() {
		near, err := relay.Accept()
		if err != nil {
			return
		}
		defer func() { _ = near.Close() }()
		far, err := net.Dial("tcp", ln.Addr().String())
		if err != nil {
			return
		}
		defer func() { _ = far.Close() }()
		relaying.Go(func() { _, _ = io.Copy(near, far); _ = near.Close() })
		for buf := make([]byte, rate/100); err == nil; {
			var n int
			if n, err = near.Read(buf); n > 0 {
				_, err = far.Write(buf[:n])
			}
			time.Sleep(time.Duration(n) * time.Second / time.Duration(rate))
		}
	})
	a.Peer, err = a.node.Dial(ctx, relay.Addr().String())
	rig.Check(t, err)
	b.Peer, err = ln.Accept(ctx)
	rig.Check(t, err)
	return a, b
}

func withAndWithoutOffload(t *testing.T, test func(*testing.T, darter.Options)) {
	t.Run("offload", func(t *testing.T) { t.Parallel(); test(t, darter.Options{}) })
	t.Run("plain", func(t *testing.T) { t.Parallel(); test(t, darter.Options{DisableOffload: true}) })
}

// The transfers queue more than the link passes in a timeout, so no Ping gets through in time.
func TestSlowLinkIsNotTakenForSilence(t *testing.T) {
	const size, rate = 10 << 20, 3 << 20
	withAndWithoutOffload(t, func(t *testing.T, options darter.Options) {
		options.Timeout = 1500 * time.Millisecond
		ctx, src := rig.Context(t), make([]byte, size)
		a, b := slowPair(t, options, rate)
		c, d := slowPair(t, options, rate)
		key := d.grant(t, make([]byte, size), darter.Write).Key()
		put := aside(t, func() error { return c.Put(ctx, key.At(0), src) })
		sent := aside(t, func() error { return a.Send(ctx, 1, src) })
		_, err := b.Recv(ctx, 1, make([]byte, size))
		rig.Check(t, err)
		sent()
		put()
	})
}

func TestPeerClosedInTheMiddleOfAMessage(t *testing.T) {
	const size = 64 << 20
	withAndWithoutOffload(t, func(t *testing.T, options darter.Options) {
		a, b := slowPair(t, options, 16<<20)
		ctx := rig.Context(t)
		var msg darter.Message
		var sendErr, recvErr error
		var calls sync.WaitGroup
		calls.Go(func() { sendErr = a.Send(ctx, 1, make([]byte, size)) })
		calls.Go(func() { msg, recvErr = b.node.Recv(ctx, darter.Match{Tag: 1}, make([]byte, size)) })
		rig.Eventually(t, "the message is matched", func() bool { return b.Stats().MessagesReceived == 1 })
		rig.Check(t, b.Close())
		calls.Wait()
		rig.Is(t, sendErr, darter.ErrDisconnected)
		if rig.Is(t, recvErr, darter.ErrDisconnected); errors.Is(recvErr, darter.ErrClosed) || msg.Peer != b.Peer {
			t.Fatalf("a receive from any peer ended with %v, naming %v", recvErr, msg.Peer)
		}
	})
}

func TestBacklogHoldsUpNoOtherPeer(t *testing.T) {
	const backlog = 8000
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		ctx, server := rig.Context(t), open(t, options)
		flooder, flooded := connect(t, open(t, options), server)
		client, served := connect(t, open(t, options), server)
		key := served.grant(t, make([]byte, 8), darter.Read).Key()
		for range backlog {
			rig.Check(t, flooder.Send(ctx, 1, nil))
		}
		rig.Eventually(t, "the flood has arrived", func() bool { return flooded.Stats().Unexpected == backlog })

		var taken atomic.Int32
		var answered atomic.Bool
		worked := aside(t, func() (err error) {
			for ; err == nil && !answered.Load() && taken.Load() < backlog; taken.Add(1) {
				_, err = server.Recv(ctx, darter.Match{Tag: 1}, nil)
				for start := time.Now(); time.Since(start) < 250*time.Microsecond; { //nolint:revive // work that doesn't sleep
				}
			}
			return err
		})
		rig.Eventually(t, "the work has begun", func() bool { return taken.Load() > 10 })
		rig.Check(t, client.Send(ctx, 2, nil), client.Get(ctx, make([]byte, 8), key.At(0)))
		answered.Store(true)
		if worked(); taken.Load() == backlog {
			t.Fatal("a get waited for the whole of another peer's backlog")
		}
	})
}

func TestClosingARegionSparesTransfersFromItsBytes(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		a, b := pair(t, options)
		ctx, src := rig.Context(t), make([]byte, 256<<10)
		key := b.grant(t, make([]byte, len(src)), darter.Write).Key()
		churn, stop := context.WithCancel(ctx)
		churned := aside(t, func() error {
			for churn.Err() == nil {
				region, err := a.node.Register(src)
				if err != nil {
					return err
				}
				grant, err := region.Grant(0, 8, darter.Read)
				if err == nil { // a holder makes closing take a round trip
					err = b.Get(ctx, make([]byte, 8), grant.Key().At(0))
				}
				if err != nil {
					return err
				}
				for errors.Is(region.Close(), darter.ErrInUse) {
					time.Sleep(time.Microsecond)
				}
			}
			return nil
		})
		defer churned()
		defer stop()
		for range 100 {
			rig.Check(t, a.Put(ctx, key.At(0), src))
			time.Sleep(20 * time.Microsecond)
		}
	})
}
