//go:build linux

package node

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/shm"
	"github.com/darter-rdma/darter/verbs"
)

func TestLittleLockedMemoryAndTinyDevShm(t *testing.T) {
	rig.Each(t, paths, func(t *testing.T, p path) {
		role := declareServer(t, p)
		rig.WithLittleMemory(t, func() { visit(t, p.open(t), role.Start()).exercise() })
	})
}

func TestProcessReadsRefused(t *testing.T) {
	rig.Each(t, shmPaths, func(t *testing.T, p path) {
		rig.Each(t, []string{"client", "server", "both"}, func(t *testing.T, who string) {
			rig.NeedSeccomp(t)
			confine := func(end string) {
				if who == end || who == "both" {
					rig.ForbidProcessReads(t, unix.SECCOMP_RET_ERRNO|uint32(unix.EPERM))
				}
			}
			role := rig.Declare(t, "server", func(parent *rig.Pipe) {
				confine("server")
				serve(t, p.open(t), parent, loopback)
				parent.Linger()
			})
			rig.Alone(t, func() {
				server := role.Start()
				confine("client")
				visit(t, p.open(t), server).exercise()
			})
		})
	})
}

// Where the call kills, a device of the program's own at one end keeps both from making it.
func TestProcessReadsFatal(t *testing.T) {
	rig.Each(t, shmPaths, func(t *testing.T, p path) {
		rig.NeedSeccomp(t)
		role := declareServer(t, p)
		rig.Alone(t, func() {
			rig.ForbidProcessReads(t, unix.SECCOMP_RET_KILL_PROCESS)
			device, err := shm.Open(shm.Options{DisableProcessReads: true})
			rig.Check(t, err)
			rig.CloseAtEnd(t, device)
			options := p.options()
			options.Devices = []*verbs.Device{device}
			visit(t, open(t, options), role.Start()).exercise()
		})
	})
}

func TestDifferentPIDNamespaces(t *testing.T) {
	rig.Each(t, shmPaths, func(t *testing.T, p path) {
		role := declareServer(t, p)
		sibling := rig.Declare(t, "sibling", func(parent *rig.Pipe) {
			client{t: t, node: p.open(t), offer: rig.Hear[offer](parent)}.again().exercise()
		})
		ownPIDs := rig.OwnPIDs(t)

		// A parent sees its child's process, but not the other way round.
		visit(t, p.open(t), role.Start(ownPIDs)).exercise()

		// Siblings see nothing of each other, and each is process 1.
		server, caller := role.Start(ownPIDs), sibling.Start(ownPIDs)
		rig.Tell(caller.Pipe, rig.Hear[offer](server.Pipe))
		caller.Wait()
	})
}

func TestDifferentUsers(t *testing.T) {
	rig.Each(t, shmPaths, func(t *testing.T, p path) {
		role := declareServer(t, p)
		server := role.Start(rig.OtherUser(t))
		c := visit(t, p.open(t), server)
		c.exercise()
		rig.Check(t, c.echo(rig.Context(t), allocated.buffer(t, c.node, long)))
		if n := rig.MappedRegions(t, server.PID()); n != 1 {
			t.Errorf("another user's process has %d allocations mapped, but owns one", n)
		}
	})
}
