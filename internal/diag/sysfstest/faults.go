package sysfstest

import (
	"fmt"
	"sync"
	"time"
)

// A Fault can be planted in a healthy tree. It is read-only.
type Fault struct {
	// ID is that of the one finding that it gives, in a cluster where most hosts lack it.
	ID string
	// Adapter is the one that the finding names, if any.
	Adapter string
	// Alone reports whether the host's own tree is enough to show it.
	Alone bool
	// Copies reports whether it copies a value of host 0, which the finding then names too.
	Copies bool
	// Plant plants it.
	Plant func(*Tree)
}

// Faults has one for each finding that a tree can give. Plant each on a host of its own, and none on host 0.
var Faults = []Fault{
	{ID: "firmware-mismatch", Adapter: InfiniBand, Plant: set(AdapterFile(InfiniBand, "fw_ver"), "20.31.1014")},
	{ID: "driver-mismatch", Plant: set("sys/module/mlx5_core/version", "5.8-3.0.7")},
	{ID: "mtu-mismatch", Adapter: RoCE, Plant: set("sys/class/net/eth1/mtu", "1500")},
	{ID: "ipoib-mtu-mismatch", Adapter: InfiniBand, Plant: set("sys/class/net/ib0/mtu", "2044")},
	{ID: "roce-version-mismatch", Adapter: RoCE, Plant: set(PortFile(RoCE, "gids/2"), "0000:0000:0000:0000:0000:0000:0000:0000")},
	{ID: "partition-mismatch", Adapter: InfiniBand, Plant: set(PortFile(InfiniBand, "pkeys/1"), "0x8002")},
	{ID: "manager-mismatch", Adapter: InfiniBand, Plant: set(PortFile(InfiniBand, "sm_lid"), "0x2")},
	{ID: "port-down", Adapter: InfiniBand, Alone: true, Plant: set(PortFile(InfiniBand, "state"), "1: DOWN",
		PortFile(InfiniBand, "phys_state"), "2: Polling", PortFile(InfiniBand, "rate"), "10 Gb/sec (4X SDR)")},
	{ID: "port-unconfigured", Adapter: InfiniBand, Alone: true, Plant: set(PortFile(InfiniBand, "state"), "3: ARMED")},
	{ID: "no-subnet-manager", Adapter: InfiniBand, Alone: true, Plant: set(PortFile(InfiniBand, "state"), "2: INIT",
		PortFile(InfiniBand, "lid"), "0xffff", PortFile(InfiniBand, "sm_lid"), "0x0")},
	{ID: "port-narrow", Adapter: InfiniBand, Alone: true, Plant: set(PortFile(InfiniBand, "rate"), "50 Gb/sec (1X HDR)")},
	{ID: "port-slow", Adapter: InfiniBand, Plant: set(PortFile(InfiniBand, "rate"), "100 Gb/sec (4X EDR)")},
	{ID: "pcie-narrow", Adapter: InfiniBand, Alone: true, Plant: set(AdapterFile(InfiniBand, "device/current_link_width"), "8")},
	{ID: "pcie-slow", Adapter: RoCE, Alone: true, Plant: set(AdapterFile(RoCE, "device/current_link_speed"), "8.0 GT/s PCIe")},
	{ID: "errors-rising", Adapter: InfiniBand, Alone: true, Plant: raiseErrors},
	{ID: "counter-saturated", Adapter: InfiniBand, Alone: true, Plant: set(PortFile(InfiniBand, "counters/port_rcv_errors"), "65535")},
	{ID: "duplicate-guid", Adapter: InfiniBand, Copies: true, Plant: set(AdapterFile(InfiniBand, "node_guid"), guid(0, 0))},
	{ID: "duplicate-lid", Adapter: InfiniBand, Copies: true, Plant: set(PortFile(InfiniBand, "lid"), lid(0))},
	{ID: "locked-memory-low", Alone: true, Plant: set("proc/self/limits", limits("65536"))},
	{ID: "interrupts-one-core", Adapter: InfiniBand, Alone: true, Plant: steer(func(int) int { return 0 })},
	{ID: "interrupts-far", Adapter: InfiniBand, Alone: true, Plant: steer(func(vector int) int { return 16 + vector })},
}

// Plant plants the fault that has this ID.
func (t *Tree) Plant(id string) {
	for _, fault := range Faults {
		if fault.ID == id {
			fault.Plant(t)
			return
		}
	}
	t.check(fmt.Errorf("no fault has the ID %q", id))
}

func set(pathsAndLines ...string) func(*Tree) {
	return func(t *Tree) {
		for i := 0; i < len(pathsAndLines); i += 2 {
			t.Write(pathsAndLines[i], pathsAndLines[i+1])
		}
	}
}

func steer(core func(vector int) int) func(*Tree) {
	return func(t *Tree) {
		for v := range vectors {
			t.Write(affinityFile(0, v), fmt.Sprint(core(v)))
		}
	}
}

// raiseErrors counts a symbol error every 20 ms until the test ends. A test that must not depend
// on the scheduler calls [Tree.Add] between its readings instead.
func raiseErrors(t *Tree) {
	var raiser sync.WaitGroup
	t.t.Cleanup(raiser.Wait)
	ended := t.t.Context().Done()
	raiser.Go(func() {
		for {
			select {
			case <-ended:
				return
			case <-time.After(20 * time.Millisecond):
				t.Add(InfiniBand, "counters/symbol_error", 1)
			}
		}
	})
}
