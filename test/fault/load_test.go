//go:build linux

package fault

import (
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

// cost returns the processor time that this process takes during work, and how
// often its threads go to sleep. Other processes' load adds to neither.
func cost(t *testing.T, work func()) (cpu time.Duration, sleeps int) {
	var before, after unix.Rusage
	rig.Check(t, unix.Getrusage(unix.RUSAGE_SELF, &before))
	work()
	rig.Check(t, unix.Getrusage(unix.RUSAGE_SELF, &after))
	cpu = time.Duration(after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano())
	return cpu, int(after.Nvcsw - before.Nvcsw)
}

// wantIdle looks for a quiet stretch. Go's runtime may spoil one, by tidying up;
// a spin, or a timer that ticks, spoils them all.
func wantIdle(t *testing.T, when string) {
	const stretch = 250 * time.Millisecond
	var cpu time.Duration
	var sleeps int
	for range 20 {
		if cpu, sleeps = cost(t, func() { time.Sleep(stretch) }); cpu < stretch/50 && sleeps < 20 {
			return
		}
	}
	t.Errorf("%s, %v of idling takes %v of processor time and %d wake-ups", when, stretch, cpu, sleeps)
}

func TestIdleConnectionsUseNoCPU(t *testing.T) {
	each(t, providers, func(t *testing.T, tr transport) {
		role := rig.Declare(t, "server", func(parent *rig.Pipe) {
			serve(tr.host(t), parent, loopback, offerSize)
			parent.Await()
			wantIdle(t, "at the target")
			parent.Signal()
			parent.Linger()
		})
		alone(t, func() {
			h, peer := tr.host(t), role.Start()
			c, ln := visit(t, h, peer), h.ListenLocally()
			for range 16 {
				h.NewEnd().Join(h.NewEnd(), ln)
			}
			wantIdle(t, "before any traffic")

			c.exercise()
			c.Receive(0)
			_, err := c.CQ.Poll(make([]verbs.Completion, 1))
			rig.Check(t, err)
			peer.Signal()
			wantIdle(t, "after traffic and polling")
			peer.Await()

			waited := make(chan error)
			go func() {
				_, err := c.CQ.Wait(t.Context(), make([]verbs.Completion, 1))
				waited <- err
			}()
			wantIdle(t, "inside Wait")
			peer.Kill()
			rig.Check(t, <-waited)
		})
	})
}

func oneThread(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, "GOMAXPROCS=1") }

// keepToOneCore confines this process, and its later children, to one core.
func keepToOneCore(t *testing.T) {
	var allowed, one unix.CPUSet
	rig.Check(t, unix.SchedGetaffinity(0, &allowed))
	for cpu := 0; one.Count() == 0; cpu++ {
		if allowed.IsSet(cpu) {
			one.Set(cpu)
		}
	}
	for range 2 { // again for threads that were started meanwhile
		threads, err := os.ReadDir("/proc/self/task")
		rig.Check(t, err)
		for _, thread := range threads {
			id, _ := strconv.Atoi(thread.Name())
			_ = unix.SchedSetaffinity(id, &one) // the thread may have ended
		}
	}
}

// Six processes play ping-pong on one core. One that spun until the kernel took the
// core away would use milliseconds a round; one that sleeps uses microseconds.
func TestMoreProcessesThanCores(t *testing.T) {
	const pairs, rounds, mostPerRound = 3, 500, time.Millisecond
	each(t, providers, func(t *testing.T, tr transport) {
		each(t, []string{"GOMAXPROCS=1", "GOMAXPROCS=4"}, func(t *testing.T, threads string) {
			rally := func(end *rig.End, serves bool) {
				ball := verbs.SendRequest{Op: verbs.OpSend, Flags: verbs.Unsignalled}
				cpu, _ := cost(t, func() {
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
			alone(t, func() {
				keepToOneCore(t)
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
	each(t, providers, func(t *testing.T, tr transport) {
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
