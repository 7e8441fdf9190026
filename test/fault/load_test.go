//go:build linux

package fault

import (
	"os/exec"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

func TestIdleConnectionsUseNoCPU(t *testing.T) {
	rig.Each(t, providers, func(t *testing.T, tr transport) {
		role := rig.Declare(t, "server", func(parent *rig.Pipe) {
			serve(tr.host(t), parent, loopback, offerSize)
			parent.Await()
			rig.WantIdle(t, "at the target")
			parent.Signal()
			parent.Linger()
		})
		rig.Alone(t, func() {
			h, peer := tr.host(t), role.Start()
			c, ln := visit(t, h, peer), h.ListenLocally()
			for range 16 {
				h.NewEnd().Join(h.NewEnd(), ln)
			}
			rig.WantIdle(t, "before any traffic")

			c.exercise()
			c.Receive(0)
			_, err := c.CQ.Poll(make([]verbs.Completion, 1))
			rig.Check(t, err)
			peer.Signal()
			rig.WantIdle(t, "after traffic and polling")
			peer.Await()

			waited := make(chan error)
			go func() {
				_, err := c.CQ.Wait(t.Context(), make([]verbs.Completion, 1))
				waited <- err
			}()
			rig.WantIdle(t, "inside Wait")
			peer.Kill()
			tr.prod(c.End)
			rig.Check(t, <-waited)
		})
	})
}

func oneThread(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, "GOMAXPROCS=1") }

// Six processes play ping-pong on one core. One that spun until the kernel took the
// core away would use milliseconds a round; one that sleeps uses microseconds.
func TestMoreProcessesThanCores(t *testing.T) {
	const pairs, rounds, mostPerRound = 3, 500, time.Millisecond
	rig.Each(t, providers, func(t *testing.T, tr transport) {
		rig.Each(t, []string{"GOMAXPROCS=1", "GOMAXPROCS=4"}, func(t *testing.T, threads string) {
			rally := func(end *rig.End, serves bool) {
				ball := verbs.SendRequest{Op: verbs.OpSend, Flags: verbs.Unsignalled}
				cpu, _ := rig.Cost(t, func() {
					for range rounds {
						if serves {
							end.Post(ball)
						}
						if end.Succeed(); !serves {
							end.Post(ball)
						}
					}
				})
				if cpu > rounds*mostPerRound {
					t.Errorf("a round trip takes %v of processor time", cpu/rounds)
				}
			}
			pong := rig.Declare(t, "pong", func(parent *rig.Pipe) {
				rally(serve(tr.host(t), parent, loopback, offerSize).End, false)
				parent.Linger()
			})
			ping := rig.Declare(t, "ping", func(*rig.Pipe) {
				c := visit(t, tr.host(t), pong.Start())
				for range rounds {
					c.Receive(0)
				}
				rally(c.End, true)
			})
			rig.Alone(t, func() {
				rig.KeepToOneCore(t)
				for range pairs {
					ping.Start(func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, threads) })
				}
			})
		})
	})
}

// With one thread, a program that only polls leaves the background little time. Its
// peer's operations, on a connection that it doesn't poll, complete all the same.
func TestOneThreadThatOnlyPolls(t *testing.T) {
	rig.Each(t, providers, func(t *testing.T, tr transport) {
		peer := rig.Declare(t, "server", func(parent *rig.Pipe) {
			h := tr.host(t)
			s, other := serve(h, parent, loopback, offerSize), h.NewEnd()
			for out := make([]verbs.Completion, 1); s.QP.Err() == nil; {
				_, err := other.CQ.Poll(out)
				rig.Check(t, err)
			}
		}).Start(oneThread)
		visit(t, tr.host(t), peer).exercise()
	})
}
