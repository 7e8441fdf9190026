//go:build linux

package node

import (
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

// wantGivenUp checks that a peer which has just fallen silent is given up in time, with no call
// under way. It counts short sleeps, as the node does, so that load delays both alike.
func wantGivenUp(t *testing.T, peer *darter.Peer) {
	t.Helper()
	const steps, spare = 16, 12 // a tick of the node's is a new goroutine, and suffers more
	for range steps + spare {
		select {
		case <-time.After(silence / steps):
		case <-peer.Done():
			rig.Is(t, peer.Err(), darter.ErrDisconnected)
			if rig.Is(t, peer.Err(), darter.ErrTimeout); !strings.Contains(peer.Err().Error(), peer.String()) {
				t.Errorf("the error doesn't name the peer: %v", peer.Err())
			}
			return
		}
	}
	t.Fatalf("the peer is still trusted, well after %v of silence", silence)
}

func TestFrozenIdlePeerIsFound(t *testing.T) {
	together(t, paths, func(t *testing.T, p path) {
		role := rig.Declare(t, "sleeper", func(parent *rig.Pipe) {
			peer := join(t, p.open(t), parent)
			parent.Await() // until frozen and thawed
			rig.Is(t, errorOf(peer.Recv(rig.Context(t), tagNever, nil)), darter.ErrDisconnected)
		})
		sleeper := role.Start()
		peer := host(t, p.openWatchful(t), sleeper.Pipe)
		sleeper.Freeze()
		wantGivenUp(t, peer)
		sleeper.Thaw()
		sleeper.Signal()
	})
}

func TestPartitionedIdlePeerIsFound(t *testing.T) {
	together(t, []path{overIWARP, {"iwarp", true}, overRoCE, {"roce", true}, shared}, func(t *testing.T, p path) {
		acrossLink(t, func(near *rig.Pipe) {
			ln := listen(t, p.openWatchful(t), farAddress)
			rig.Tell(near, ln.Addr().String())
			peer, err := ln.Accept(rig.Context(t))
			rig.Check(t, err)
			near.Signal()
			near.Await()
			wantGivenUp(t, peer)
		}, func(far *rig.Process) {
			peer := join(t, p.openWatchful(t), far.Pipe)
			far.Await()
			cutLink(t)
			far.Signal()
			wantGivenUp(t, peer)
		})
	})
}

// The server's program does nothing about any of these connections, for longer than the Timeout.
func TestLiveIdlePeerIsKept(t *testing.T) {
	together(t, paths, func(t *testing.T, p path) {
		server := rig.Declare(t, "server", func(parent *rig.Pipe) {
			serve(t, p.openWatchful(t), parent, loopback)
			parent.Linger()
		}).Start()
		idle := visit(t, p.openWatchful(t), server)
		ctx, receiving, sending, flooding := rig.Context(t), idle.again(), idle.again(), idle.again()
		conn, buf := idle.stream(orderEcho), make([]byte, long)
		results := []<-chan error{
			aside(func() error { return errorOf(receiving.Recv(ctx, tagEchoed, nil)) }),
			aside(func() error { return sending.Send(ctx, tagData, buf) }),
			aside(func() error { return errorOf(conn.Read(make([]byte, 1))) }),
			aside(func() error { return repeat(func() error { return flooding.Send(ctx, tagNever, nil) }) }),
		}
		time.Sleep(silence * 4 / 3)
		rig.Check(t, idle.echo(ctx, nil), receiving.Send(ctx, orderEcho, nil), sending.Send(ctx, orderTake, nil), errorOf(conn.Write(buf[:1])))
		rig.Check(t, <-results[0], <-results[1], <-results[2], flooding.Close())
		rig.Is(t, <-results[3], darter.ErrClosed)
	})
}

// The sleeper has an idle connection, and a get under way on another, when it is frozen for
// longer than its Timeout. The server wakes only after it, as when a whole host is suspended.
func TestFrozenProcessBlamesNobody(t *testing.T) {
	together(t, paths, func(t *testing.T, p path) {
		serverRole := declareServer(t, p)
		sleeper := rig.Declare(t, "sleeper", func(parent *rig.Pipe) {
			busy := client{t: t, node: p.openWatchful(t), offer: rig.Hear[offer](parent)}.again()
			ctx, idle, buf := rig.Context(t), busy.again(), make([]byte, long)
			rig.Check(t, busy.Get(ctx, buf, busy.Registered.At(0)))
			parent.Signal()
			parent.Await()
			rig.Check(t, busy.Get(ctx, buf, busy.Registered.At(0)), idle.echo(ctx, nil))
			parent.Signal()
		}).Start()
		server := serverRole.Start()
		rig.Tell(sleeper.Pipe, rig.Hear[offer](server.Pipe))
		sleeper.Await()
		server.Freeze()
		sleeper.Signal()
		time.Sleep(moment)
		sleeper.Freeze()
		time.Sleep(silence * 4 / 3)
		sleeper.Thaw()
		time.Sleep(moment)
		server.Thaw()
		sleeper.Await()
	})
}
