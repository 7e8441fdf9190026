package ipoib

import (
	"context"
	"io"
	"net/netip"
	"runtime"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/app/ipoib"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/shm"
)

// Both interfaces are in this process, whose other allocations are far fewer than the packets, even coalesced.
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
		client, server := connect(hosts[0], hosts[1], hosts[1].v4)
		rig.CloseAtEnd(t, client)
		rig.CloseAtEnd(t, server)
		deadline, message := time.Now().Add(rig.Patience), make([]byte, 32<<10)
		rig.Check(t, client.SetDeadline(deadline), server.SetDeadline(deadline))
		measure := func() (allocations, packets uint64) {
			var before, after runtime.MemStats
			earlier, err := interfaces[1].Report()
			runtime.ReadMemStats(&before)
			for n := 0; n < 500 && err == nil; n++ {
				if _, err = client.Write(message); err == nil {
					_, err = io.ReadFull(server, message)
				}
			}
			runtime.ReadMemStats(&after)
			later, reportErr := interfaces[1].Report()
			rig.Check(t, err, reportErr)
			return after.Mallocs - before.Mallocs, later.Queues[0].Counters["rx_packets"] - earlier.Queues[0].Counters["rx_packets"]
		}
		for range 3 { // the first may pay for warming up, and a slow one for many timers
			allocations, packets := measure()
			if t.Logf("%d allocations for %d packets", allocations, packets); allocations < packets/5 {
				return
			}
		}
		t.Error("those are too many")
	})
}
