package ipoib

import (
	"context"
	"net/netip"
	"runtime"
	"testing"

	"github.com/darter-rdma/darter/internal/app/ipoib"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/shm"
)

// Both interfaces are in this process, whose other allocations are far fewer than the packets.
func TestPacketsAllocateNothing(t *testing.T) {
	inLab(t, func() {
		l := newLab(t, "shm")
		hosts := []*host{l.newHost(), l.newHost()}
		var interfaces []*ipoib.Interface
		for _, h := range hosts {
			device, err := shm.Open(shm.Options{})
			rig.Check(t, err)
			rig.CloseAtEnd(t, device)
			iface, err := ipoib.Open(device, ipoib.Options{
				Name: "ib0", Addresses: []netip.Prefix{netip.MustParsePrefix(h.v4 + "/24")}, Namespace: h.Path(), Queues: 1,
			})
			rig.Check(t, err)
			rig.CloseAtEnd(t, iface)
			ctx, stop := context.WithCancel(t.Context())
			ended := make(chan error)
			go func() { ended <- iface.Run(ctx) }()
			t.Cleanup(func() { stop(); rig.Check(t, <-ended) })
			interfaces = append(interfaces, iface)
		}
		hosts[0].ping(hosts[1].v4)

		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := hosts[0].Iperf(rig.Context(t), hosts[1].Host, hosts[1].v4, "--bytes=8M", "--set-mss=300")
		runtime.ReadMemStats(&after)
		r, reportErr := interfaces[1].Report()
		rig.Check(t, err, reportErr)
		if datagrams, allocations := r.Queues[0].Counters["rx_datagrams"], after.Mallocs-before.Mallocs; allocations > datagrams/5 {
			t.Errorf("%d allocations for %d datagrams", allocations, datagrams)
		} else {
			t.Logf("%d allocations for %d datagrams", allocations, datagrams)
		}
	})
}
