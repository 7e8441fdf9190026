//go:build linux

package roce_test

import (
	"net/netip"
	"runtime"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/verbs"
)

func addLink(t *testing.T) {
	rig.IP(t, "link set lo up\nlink add va type veth peer name vb\nlink set va up\nlink set vb up\naddr add 10.9.0.1/24 dev va")
	rig.AwaitCarrier(t, "va")
}

// The kernel keeps the packets for a host that doesn't answer ARP, and charges them to their socket.
func TestHostsThatAreDownHoldUpNoOther(t *testing.T) {
	rig.InOwnNetwork(t, func() {
		addLink(t)
		own, other := rig.NewHost(t, opener(roce.Options{SocketBuffer: 212992})), rig.NewHost(t, opener(roce.Options{Addr: loopback}))
		healthy := own.NewEnd()
		other.NewEnd().Join(healthy, own.ListenLocally())
		src, dst := own.Alloc(1<<20), other.Alloc(1<<20)
		for i := range 48 {
			e := own.NewEnd()
			rig.ConnectOutOfBand(t, e.QP, verbs.QPAddress{GID: netip.AddrFrom4([4]byte{10, 9, 0, byte(20 + i%8)}).As16(), QPN: uint32(100 + i)})
			e.Post(rig.Request(verbs.OpWrite, src, 1<<16, verbs.Remote{Key: 1}))
		}
		healthy.SetTimeout(2 * time.Second) // the packets wait for three
		healthy.Do(rig.Request(verbs.OpWrite, src, 1<<20, dst.Remote(0)))
	})
}

func TestPacketsLeaveFromTheGID(t *testing.T) {
	rig.InOwnNetwork(t, func() {
		addLink(t)
		hosts := []*rig.Host{rig.NewHost(t, opener(roce.Options{})), rig.NewHost(t, opener(roce.Options{Addr: loopback}))}
		ends := []*rig.End{hosts[0].NewEnd(), hosts[1].NewEnd()}
		for i, e := range ends {
			peer, err := ends[1-i].QP.Address()
			rig.Check(t, err)
			rig.ConnectOutOfBand(t, e.QP, peer)
		}
		ends[0].Do(rig.Request(verbs.OpWrite, hosts[0].Alloc(8), 8, hosts[1].Alloc(8).Remote(0)))
	})
}

func TestIdleConnectionsGiveUpTheirBuffers(t *testing.T) {
	const count, size = 16, 4 << 20
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	from, to := rig.NewHost(t, opener(roce.Options{Addr: loopback})), rig.NewHost(t, opener(roce.Options{Addr: loopback}))
	src, dst, ln := from.Alloc(size), to.Alloc(size), to.ListenLocally()
	var ends [count]*rig.End
	for i := range ends {
		ends[i] = from.NewEnd()
		ends[i].Join(to.NewEnd(), ln)
	}
	before := heap()
	for _, e := range ends {
		e.Do(rig.Request(verbs.OpWrite, src, size, dst.Remote(0)))
	}
	rig.Eventually(t, "the buffers to go", func() bool {
		time.Sleep(100 * time.Millisecond)
		return heap()-before < count*48<<10
	})
}
