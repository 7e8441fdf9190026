//go:build linux

package node

import (
	"cmp"
	"encoding/binary"
	"net"
	"os/exec"
	"testing"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

// Keep-alives tick in the meantime, once in several seconds.
func TestIdleConnectionsUseNoCPU(t *testing.T) {
	together(t, paths, func(t *testing.T, p path) {
		role := rig.Declare(t, "server", func(parent *rig.Pipe) {
			serve(t, p.open(t), parent, loopback)
			parent.Await()
			rig.WantIdle(t, "at the server")
			parent.Signal()
			parent.Linger()
		})
		rig.Alone(t, func() {
			server := role.Start()
			c := visit(t, p.open(t), server)
			listen(t, c.node, loopback)
			for range 16 {
				c.again()
			}
			rig.WantIdle(t, "before any traffic")

			c.exercise()
			q, out := newQueue(t, c.node, 2), make([]darter.Completion, 1)
			rig.Check(t, q.Recv(0, darter.Match{Tag: tagNever}, nil), errorOf(q.Poll(out)))
			server.Signal()
			rig.WantIdle(t, "after traffic and polling")
			server.Await()

			conn, buf := c.stream(orderEcho), make([]byte, long)
			rig.Check(t, q.Recv(1, darter.Match{Peer: c.Peer, Tag: tagNever}, nil))
			waits := []<-chan error{
				aside(func() error { return cmp.Or(errorOf(q.Wait(t.Context(), out)), out[0].Err) }),
				aside(func() error { return errorOf(c.Recv(t.Context(), tagNever, nil)) }),
				aside(func() error { return c.Send(t.Context(), tagNever, buf) }),
				aside(func() error { return errorOf(conn.Read(make([]byte, 1))) }),
			}
			rig.WantIdle(t, "inside Wait, Recv, Send and Read")
			server.Kill()
			for _, result := range waits {
				killed.check(c, "a wait", await(t, "a wait", result))
			}
		})
	})
}

// Six processes play ping-pong on one core. One that spun until the kernel took the core away
// would use milliseconds a round; one that sleeps uses microseconds.
func TestMoreProcessesThanCores(t *testing.T) {
	const pairs, rounds = 3, 200
	mostPerRound := time.Millisecond
	if rig.Slowed() {
		mostPerRound *= 5 // as a round's own work is
	}
	rig.Each(t, paths, func(t *testing.T, p path) {
		rig.Each(t, []string{"GOMAXPROCS=1", "GOMAXPROCS=4"}, func(t *testing.T, threads string) {
			// Each way of waiting has its own loop.
			rally := func(node *darter.Node, peer *darter.Peer, conn net.Conn, serves bool) {
				ctx, ball := t.Context(), make([]byte, 1)
				send := func() error { return peer.Send(ctx, tagData, ball) }
				for _, way := range []struct {
					name      string
					hit, wait func() error
				}{
					{"Peer.Recv", send, func() error { return errorOf(peer.Recv(ctx, tagData, ball)) }},
					{"Node.Recv", send, func() error { return errorOf(node.Recv(ctx, darter.Match{Tag: tagData}, ball)) }},
					{"Read", func() error { return errorOf(conn.Write(ball)) }, func() error { return errorOf(conn.Read(ball)) }},
				} {
					first, second := way.wait, way.hit
					if serves {
						first, second = second, first
					}
					cpu, _ := rig.Cost(t, func() {
						for range rounds {
							rig.Check(t, first(), second())
						}
					})
					if cpu > rounds*mostPerRound {
						t.Errorf("with %s, a round trip takes %v of processor time", way.name, cpu/rounds)
					}
				}
			}
			pong := rig.Declare(t, "pong", func(parent *rig.Pipe) {
				node := p.open(t)
				peer := join(t, node, parent)
				conn, err := node.DialStream(rig.Context(t), rig.Hear[string](parent))
				rig.Check(t, err)
				rally(node, peer, conn, false)
			})
			ping := rig.Declare(t, "ping", func(parent *rig.Pipe) {
				node, other := p.open(t), pong.Start()
				peer := host(t, node, other.Pipe)
				ln, err := node.ListenStream(loopback)
				rig.Check(t, err)
				rig.Tell(other.Pipe, ln.Addr().String())
				conn, err := ln.Accept()
				rig.Check(t, err)
				parent.Await()
				rally(node, peer, conn, true)
			})
			rig.Alone(t, func() {
				rig.KeepToOneCore(t)
				var players []*rig.Process
				for range pairs {
					players = append(players, ping.Start(func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, threads) }))
				}
				for _, player := range players {
					player.Signal()
				}
			})
		})
	})
}

// This takes every ring, credit and 16-bit counter round, with nothing lost or out of order.
func TestManyMessages(t *testing.T) {
	const count = 1<<16 + 1000
	rig.Each(t, paths, func(t *testing.T, p path) {
		receiver := rig.Declare(t, "receiver", func(parent *rig.Pipe) {
			peer, buf := join(t, p.open(t), parent), make([]byte, 8)
			for i := range uint64(count) {
				if rig.Check(t, errorOf(peer.Recv(t.Context(), tagData, buf))); binary.LittleEndian.Uint64(buf) != i {
					t.Fatalf("message %x came in the place of %d", buf, i)
				}
			}
		}).Start()
		const batch = 8
		node := p.open(t)
		peer, q := host(t, node, receiver.Pipe), newQueue(t, node, batch)
		var bufs [batch][8]byte
		for i := uint64(0); i < count; {
			for j := range bufs {
				rig.Check(t, q.Send(0, peer, tagData, binary.LittleEndian.AppendUint64(bufs[j][:0], i)))
				i++
			}
			for range bufs {
				rig.Check(t, next(t.Context(), t, q).Err)
			}
		}
		receiver.Wait()
	})
}
