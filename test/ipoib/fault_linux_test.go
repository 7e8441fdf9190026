package ipoib

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/darter-rdma/darter/internal/app/ipoib"
	"github.com/darter-rdma/darter/internal/rig"
)

func TestNeighbourRestarts(t *testing.T) {
	onEach(t, func(t *testing.T, l *lab) {
		a, b := l.join(), l.join("--queues=4")
		a.ping(b.v4)
		a.ping(b.v6)
		before := b.report().LinkAddress
		rig.Check(t, b.cmd.Process.Kill())
		b.end()
		b.wantNoInterface()
		if b.start("--queues=3").report().LinkAddress == before {
			t.Fatal("the link-layer address is the same")
		}
		a.ping(b.v4)
		a.ping(b.v6)
		wantStream(a, b, b.v4)
	})
}

func TestAbsentNeighbour(t *testing.T) {
	inLab(t, func() {
		const flood = 500
		l := newLab(t, "shm")
		a, b := l.join("--queues=1"), l.join()
		socket := a.udp(a.v4, 0)
		for range flood {
			_, err := socket.WriteToUDPAddrPort(make([]byte, 4000), at("10.7.0.98", 7000))
			rig.Check(t, err)
		}
		a.ping(b.v4)
		var both sync.WaitGroup
		both.Go(func() { a.wantPingError("Address unreachable", "fd07::99") })
		both.Go(func() { a.wantPingError("Destination Host Unreachable", "10.7.0.99") })
		if both.Wait(); a.total(ipoib.DroppedUnresolved) < flood+2 {
			t.Error("not all that was dropped is counted")
		}
	})
}

func TestAddressConflict(t *testing.T) {
	inLab(t, func() {
		l := newLab(t, "shm")
		holder := l.join()
		for _, h := range []*host{holder, l.join("--addr", holder.v4+"/24")} {
			rig.Check(t, rig.Bounded(t, func() error {
				if line, _ := h.log.ReadString('\n'); !strings.Contains(line, "has the address 10.7.0.1 too") {
					return fmt.Errorf("it said %q", line)
				}
				return nil
			}))
		}
	})
}

func TestOthersChangeTheInterface(t *testing.T) {
	inLab(t, func() {
		l := newLab(t, "shm")
		a, b := l.join(), l.join()
		if link := a.ip("link show ib0"); !strings.Contains(link, " user ") {
			t.Errorf("the interface has no owner, so any user can add a queue:\n%s", link)
		}
		a.ping(b.v4)
		b.ip("link set ib0 down")
		_, err := a.udp(a.v4, 0).WriteToUDPAddrPort(nil, at(b.v4, 7000))
		rig.Check(t, err)
		rig.Eventually(t, "the packet is counted", func() bool { return b.total(ipoib.DroppedRefused) > 0 })
		b.ip("link set ib0 name ib1 up")
		a.ping(b.v4)

		a.ip("link delete ib0")
		b.ip("link set ib1 netns " + a.Path())
		for _, h := range []*host{a, b} {
			if outcome := h.end(); !strings.HasPrefix(outcome, "1 darter: ib0: the interface has been deleted, or moved") {
				t.Errorf("the command ended with %s", outcome)
			}
		}
	})
}
