//go:build linux

package fault

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/provider/shm"
)

func TestLittleLockedMemory(t *testing.T) {
	rig.Each(t, providers, func(t *testing.T, tr transport) {
		role := declareServer(t, tr, "server", hugeMessage)
		rig.Alone(t, func() {
			rig.LimitLockedMemory(t)
			visit(t, tr.host(t), role.Start()).exercise()
		})
	})
}

func TestTinyDevShm(t *testing.T) {
	rig.Each(t, providers, func(t *testing.T, tr transport) {
		role := declareServer(t, tr, "server", hugeMessage)
		rig.WithLittleMemory(t, func() { visit(t, tr.host(t), role.Start()).exercise() })
	})
}

func TestProcessReadsRefused(t *testing.T) {
	rig.Each(t, []string{"client", "server", "both"}, func(t *testing.T, who string) {
		rig.NeedSeccomp(t)
		confine := func(end string) {
			if who == end || who == "both" {
				rig.ForbidProcessReads(t, unix.SECCOMP_RET_ERRNO|uint32(unix.EPERM))
				rig.Is(t, (&sys.Process{PID: os.Getpid()}).Read(0, nil, nil), unix.EPERM)
			}
		}
		role := rig.Declare(t, "server", func(parent *rig.Pipe) {
			confine("server")
			serve(overShm.host(t), parent, loopback, offerSize)
			parent.Linger()
		})
		rig.Alone(t, func() {
			peer := role.Start()
			confine("client")
			visit(t, overShm.host(t), peer).exercise()
		})
	})
}

// The option at one end is enough to keep both from making the call.
func TestProcessReadsFatal(t *testing.T) {
	t.Parallel()
	rig.NeedSeccomp(t)
	role := declareServer(t, overShm, "server", offerSize)
	rig.Alone(t, func() {
		rig.ForbidProcessReads(t, unix.SECCOMP_RET_KILL_PROCESS)
		visit(t, sharedMemory("careful", shm.Options{DisableProcessReads: true}).host(t), role.Start()).exercise()
	})
}

func TestDifferentPIDNamespaces(t *testing.T) {
	rig.Each(t, providers, func(t *testing.T, tr transport) {
		role := declareServer(t, tr, "server", offerSize)
		sibling := rig.Declare(t, "sibling", func(parent *rig.Pipe) {
			c := client{t: t, host: tr.host(t), offer: rig.Hear[offer](parent)}
			c.End = c.host.NewEnd().Connect(c.Address)
			c.exercise()
		})
		ownPIDs := rig.OwnPIDs(t)

		// A parent sees its child's process, but not the other way round.
		visit(t, tr.host(t), role.Start(ownPIDs)).exercise()

		// Siblings see nothing of each other, and each is process 1.
		server, caller := role.Start(ownPIDs), sibling.Start(ownPIDs)
		rig.Tell(caller.Pipe, rig.Hear[offer](server.Pipe))
		caller.Wait()
	})
}

func TestDifferentUsers(t *testing.T) {
	rig.Each(t, providers, func(t *testing.T, tr transport) {
		role := declareServer(t, tr, "server", offerSize)
		peer := role.Start(rig.OtherUser(t))
		visit(t, tr.host(t), peer).exercise()
		if n := rig.MappedRegions(t, peer.PID()); n != 1 {
			t.Errorf("another user's process has %d allocations mapped, but owns one", n)
		}
	})
}
