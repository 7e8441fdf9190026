//go:build linux

package fault

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

// A fate is what befalls a peer.
type fate string

const (
	killed fate = "killed"
	frozen fate = "frozen"
)

var fates = []fate{killed, frozen}

// check ends the test unless err is what a survivor should be told.
func (f fate) check(t *testing.T, err error) {
	t.Helper()
	if f == killed {
		rig.Is(t, err, verbs.ErrDisconnected)
	} else {
		failedWith(t, err, verbs.StatusRetryExceeded)
	}
}

// seal takes a frozen peer to its fate.
func (f fate) seal(peer *rig.Process, survivor *rig.End) {
	if f == killed {
		peer.Kill()
	} else {
		survivor.SetTimeout(shortTimeout)
	}
}

func eachFate(t *testing.T, test func(*testing.T, transport, fate)) {
	rig.Each(t, dataPaths, func(t *testing.T, tr transport) {
		rig.Each(t, fates, func(t *testing.T, f fate) { test(t, tr, f) })
	})
}

// drain takes the completions with the IDs from first up to end. They must come
// once each, in order, and end in failures only.
func drain(t *testing.T, e *rig.End, first, end uint64) {
	t.Helper()
	failed := false
	for id := first; id < end; id++ {
		c := e.Next()
		if c.ID != id || failed && c.Status != verbs.StatusFlushed {
			t.Fatalf("completion %d is %+v", id, c)
		}
		failed = c.Status != verbs.StatusSuccess
	}
	if !failed {
		t.Fatal("every request succeeded")
	}
	if n, err := e.CQ.Poll(make([]verbs.Completion, 1)); n != 0 || err != nil {
		t.Fatalf("after the last completion, Poll returned %d, %v", n, err)
	}
}

func (c client) checkBystander() {
	c.t.Helper()
	c.roundTrip(verbs.OpSend, c.host.Heap(1<<16), c.Heap, rig.Pattern(1, 1<<16))
}

var operations = []verbs.Op{verbs.OpSend, verbs.OpWrite, verbs.OpWriteImmediate, verbs.OpRead, verbs.OpFetchAdd}

// lengthOf returns size, or the only length that the operation has.
func lengthOf(op verbs.Op, size int) int {
	if op == verbs.OpFetchAdd {
		return 8
	}
	return size
}

// The target is frozen first, so the requests are sure to be caught half-way.
func TestTargetLostMidMessage(t *testing.T) {
	eachFate(t, func(t *testing.T, tr transport, f fate) {
		rig.Each(t, operations, func(t *testing.T, op verbs.Op) {
			role := declareServer(t, tr, "server", hugeMessage)
			h, peer := tr.host(t), role.Start()
			c, bystander, local := visit(t, h, peer), visit(t, h, role.Start()), h.Alloc(hugeMessage)
			peer.Freeze()
			const requests = 3
			for id := range uint64(requests) {
				r := rig.Request(op, local, lengthOf(op, hugeMessage), c.Heap)
				r.ID = id
				c.Post(r)
			}
			c.Receive(requests)
			bystander.checkBystander()

			if f.seal(peer, c.End); f == frozen {
				defer peer.Kill()
			}
			drain(t, c.End, 0, requests+1)
			f.check(t, c.QP.Err())
			bystander.checkBystander()
		})
	})
}

// The survivor is frozen while the initiator starts, so it wakes to half a message.
// It has posted only receives, and must notice by itself.
func TestInitiatorLostMidMessage(t *testing.T) {
	eachFate(t, func(t *testing.T, tr transport, f fate) {
		ops := []verbs.Op{verbs.OpSend, verbs.OpWrite, verbs.OpWriteImmediate, verbs.OpRead}
		if tr.name == overShm.name && f == frozen {
			ops = []verbs.Op{verbs.OpRead} // the others are lent whole, and need their sender no more
		}
		if tr.unconnected && f == frozen {
			ops = ops[:3] // nothing acknowledges the answer to a read, so its target waits for nothing
		}
		rig.Each(t, ops, func(t *testing.T, op verbs.Op) {
			bystanderRole := declareServer(t, tr, "bystander", offerSize)
			survivorRole := rig.Declare(t, "survivor", func(parent *rig.Pipe) {
				h := tr.host(t)
				bystander := visit(t, h, bystanderRole.Start())
				s := serve(h, parent, loopback, hugeMessage)
				if f == frozen {
					s.SetTimeout(shortTimeout)
				}
				parent.Signal()
				parent.Await()
				bystander.checkBystander()
				drain(t, s.End, 0, rig.Depth)
				f.check(t, s.QP.Err())
				bystander.checkBystander()
				parent.Signal()
			})
			initiator := rig.Declare(t, "initiator", func(parent *rig.Pipe) {
				h, o := tr.host(t), rig.Hear[offer](parent)
				local, end := h.Alloc(hugeMessage), h.NewEnd().Connect(o.Address)
				end.Do(rig.Probe)
				parent.Signal()
				parent.Await()
				end.Post(rig.Request(op, local, hugeMessage, o.Heap))
				parent.Signal()
				parent.Linger()
			}).Start()
			survivor := survivorRole.Start()
			rig.Tell(initiator.Pipe, rig.Hear[offer](survivor.Pipe))
			survivor.Await()
			survivor.Await()
			initiator.Await()

			survivor.Freeze()
			initiator.Signal()
			initiator.Await()
			if initiator.Freeze(); f == killed {
				initiator.Kill()
			} else {
				defer initiator.Kill()
			}
			survivor.Thaw()
			survivor.Signal()
			survivor.Await()
		})
	})
}

// Here the peer is struck wherever it happens to be, with every fast path warm.
func TestPeerLostAtFullSpeed(t *testing.T) {
	eachFate(t, func(t *testing.T, tr transport, f fate) {
		peer := declareServer(t, tr, "server", offerSize).Start()
		h := tr.host(t)
		c, local := visit(t, h, peer), h.Alloc(offerSize)
		c.exercise()
		const requests, before = 300, 20
		for id := range requests {
			op := operations[id%len(operations)]
			r := rig.Request(op, local, lengthOf(op, offerSize>>(id%7*2)), []verbs.Remote{c.Allocated, c.Heap}[id%2])
			r.ID = uint64(id)
			c.Post(r)
		}
		for range before {
			c.Succeed()
		}
		peer.Freeze()
		last := rig.Probe
		last.ID = requests
		c.Post(last)
		if f.seal(peer, c.End); f == frozen {
			defer peer.Kill()
		}
		drain(t, c.End, before, requests+1)
		f.check(t, c.QP.Err())
	})
}

func TestKilledPeerLeavesNothing(t *testing.T) {
	rig.Each(t, providers, func(t *testing.T, tr transport) {
		role := rig.Declare(t, "server", func(parent *rig.Pipe) {
			s := serve(tr.host(t), parent, loopback, offerSize)
			address, _ := s.QP.Address() // on shm, this opens one more socket
			rig.Tell(parent, address.GID)
			parent.Linger()
		})
		rig.Alone(t, func() {
			h, peer := tr.host(t), role.Start()
			c := visit(t, h, peer)
			gid := rig.Hear[verbs.GID](peer.Pipe)
			c.exercise()
			held := strings.Join(rig.Descriptors(t, peer.PID()), "\n") + rig.ProcFile(t, peer.PID(), "maps")
			if strings.Contains(held, "/dev/shm") || strings.Contains(held, "SYSV") {
				t.Errorf("the peer holds memory that would outlive it:\n%s", held)
			}
			names := []string{shmSocket(c.Address) + "\n", fmt.Sprintf("@darter/shm/gid/%x\n", gid[:])}
			listed := func(name string) bool { return strings.Contains(rig.ProcFile(t, os.Getpid(), "net/unix"), name) }
			if tr.name == overShm.name && (!listed(names[0]) || !listed(names[1]) || rig.MappedRegions(t, os.Getpid()) != 2) {
				t.Fatal("the peer's sockets and memory aren't where this test looks for them")
			}

			peer.Kill()
			tr.prod(c.End)
			event, err := h.Device.NextEvent(rig.Context(t))
			if rig.Check(t, err); event.Kind != verbs.EventDisconnected || event.QP != c.QP {
				t.Errorf("the event is %+v", event)
			}
			if slices.ContainsFunc(names, listed) {
				t.Error("a socket of the peer's is left")
			}
			own := 0
			if tr.unconnected {
				own = 2 // the device's port, and its spare
			}
			rig.Eventually(t, "only this end's own allocation is mapped, and the connection has no socket", func() bool {
				return strings.Count(rig.ProcFile(t, os.Getpid(), "maps"), "memfd:darter") == 1 &&
					strings.Count(strings.Join(rig.Descriptors(t, os.Getpid()), " "), "socket:") == own
			})
		})
	})
}

func TestRestartedPeerRefusesOldKeys(t *testing.T) {
	rig.Each(t, providers, func(t *testing.T, tr transport) {
		rig.Each(t, []verbs.Op{verbs.OpWrite, verbs.OpRead, verbs.OpFetchAdd}, func(t *testing.T, op verbs.Op) {
			role := rig.Declare(t, "server", func(parent *rig.Pipe) {
				s := serve(tr.host(t), parent, rig.Hear[string](parent), offerSize)
				failedWith(t, s.Failure(), verbs.StatusLocalAccess)
				if !rig.HoldsOnly(s.allocated.Bytes(), 0) {
					t.Error("the old key changed the new memory")
				}
			})
			h, peer := tr.host(t), role.Start()
			rig.Tell(peer.Pipe, loopback)
			c, local := visit(t, h, peer), h.Register(rig.Pattern(1, 8))
			stale := rig.Request(op, local, 8, c.Allocated)
			stale.Add = 1
			c.Do(stale, stale, rig.Probe)
			peer.Kill()
			tr.prod(c.End)
			if rig.Is(t, c.Failure(), verbs.ErrDisconnected); tr.unconnected {
				_, err := c.CQ.Poll(make([]verbs.Completion, 1))
				rig.Check(t, err)
			}

			peer = role.Start()
			rig.Tell(peer.Pipe, c.Address)
			fresh := rig.Hear[offer](peer.Pipe)
			reset(t, c.End)
			c.Connect(c.Address)
			c.Do(rig.Request(verbs.OpRead, h.Heap(8), 8, fresh.Allocated))
			stale.Remote.Addr = fresh.Allocated.Addr // so that only the key is wrong
			c.Post(stale, rig.Probe)
			failedWith(t, c.Failure(), verbs.StatusRemoteAccess)
		})
	})
}
