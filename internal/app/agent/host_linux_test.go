package agent

import (
	"errors"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/app/transport"
	"github.com/darter-rdma/darter/internal/diag/agentapi"
	"github.com/darter-rdma/darter/internal/diag/echo"
	"github.com/darter-rdma/darter/internal/diag/sysfstest"
	"github.com/darter-rdma/darter/internal/rig"
)

// pretendHost has an adapter that seems to open while permitted is set. Its probes take TCP.
func pretendHost(t *testing.T, tree *sysfstest.Tree, permitted *atomic.Bool) *host {
	h, err := openHost(Options{Listen: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}, Sysfs: tree.Sysfs}, devices{
		try: func(...string) ([]diag.Transport, error) {
			return []diag.Transport{{Name: transport.Hardware, Adapter: sysfstest.InfiniBand, Usable: permitted.Load()}}, nil
		},
		openNode: func() (*transport.Node, error) {
			node, err := darter.Open(darter.Options{Secret: echo.Secret(nil), Transport: "iwarp"})
			if !permitted.Load() {
				return &transport.Node{Node: node, NoAdapter: errors.New("permission denied")}, err
			}
			return &transport.Node{Node: node}, err
		},
	}, func() { t.Error("the host has stopped answering probes") })
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, h.close()) })
	return h
}

// lookAgain makes a look due, and waits for it.
func (h *host) lookAgain() {
	<-h.looked
	h.lookedAt = time.Time{}
	h.current()
	<-h.looked
}

func TestHostFollowsItsAdapter(t *testing.T) {
	var permitted atomic.Bool
	tree := sysfstest.New(t, 0)
	h, partner := pretendHost(t, tree, &permitted), pretendHost(t, tree, new(atomic.Bool))
	probe := func(from, to *host) agentapi.ProbeResult {
		result := from.Probe(t.Context(), agentapi.ProbeRequest{Target: to.probeAddress, TimeoutMillis: rig.Patience.Milliseconds()})
		if result.FailedAt != "" {
			t.Errorf("a probe failed: %+v", result)
		}
		return result
	}
	for _, works := range []bool{false, true, false} {
		permitted.Store(works)
		h.lookAgain()
		inventory, err := h.Inventory(t.Context(), 0)
		rig.Check(t, err)
		if findings := diag.Check(&diag.Snapshot{Hosts: []diag.Host{{Inventory: inventory}}}); (len(findings) == 0) != works || h.HasAdapter() != works {
			t.Errorf("it works: %v, has an adapter: %v, and the findings %+v", works, h.HasAdapter(), findings)
		}
		if why := probe(h, partner).NoAdapter; strings.Contains(why, "permission denied") == works {
			t.Errorf("it works: %v, and took TCP because %q", works, why)
		}
		probe(partner, h)
	}
}

func TestAnActivePortOfThisKernelCallsForAnAdapter(t *testing.T) {
	tree := sysfstest.New(t, 0)
	h := pretendHost(t, tree, new(atomic.Bool))
	bootID, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	rig.Check(t, err)
	tree.Write("proc/sys/kernel/random/boot_id", string(bootID))
	if h.lookAgain(); !h.HasAdapter() {
		t.Error("active ports don't count")
	}
	for _, adapter := range []string{sysfstest.InfiniBand, sysfstest.RoCE} {
		tree.Write(sysfstest.PortFile(adapter, "state"), "1: DOWN")
	}
	if h.lookAgain(); h.HasAdapter() {
		t.Error("ports that are down count")
	}
}
