package diag_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/diag/sysfstest"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/rig/promise"
)

// healthyHosts copies one host, which is quicker than a tree for each.
func healthyHosts(t testing.TB, n int) []diag.Host {
	text, err := json.Marshal(inspectTree(t, sysfstest.New(t, 0)))
	rig.Check(t, err)
	hosts := make([]diag.Host, n)
	for i := range hosts {
		inventory := new(diag.Inventory)
		rig.Check(t, json.Unmarshal(text, inventory))
		hosts[i] = diag.Host{Name: fmt.Sprint("h", i), Inventory: inventory}
		inventory.BootID = hosts[i].Name
		inventory.Adapters[0].GUID, inventory.Adapters[1].GUID = diag.GUID(2*i+1), diag.GUID(2*i+2)
		ibPort(hosts[i]).LID = uint16(20000 + i)
		ibPort(hosts[i]).GIDs[0].Address = netip.MustParseAddr(fmt.Sprintf("fe80::%x", i+1))
	}
	return hosts
}

func ibPort(h diag.Host) *diag.Port   { return &h.Inventory.Adapters[0].Ports[0] }
func rocePort(h diag.Host) *diag.Port { return &h.Inventory.Adapters[1].Ports[0] }

// findingsInBrief gives a line such as "port-down h1 h2" for each finding.
func findingsInBrief(findings []diag.Finding) (lines []string) {
	for _, f := range findings {
		line := f.ID
		for _, place := range f.Places {
			line += " " + place.Host
		}
		lines = append(lines, line)
	}
	return lines
}

func TestCheckFindsEachPlantedFaultAndNothingElse(t *testing.T) {
	var snapshot diag.Snapshot
	add := func(fault sysfstest.Fault) diag.Host {
		tree := sysfstest.New(t, len(snapshot.Hosts))
		earlier, err := diag.ReadCounters(t.Context(), diag.CounterOptions{Sysfs: tree.Sysfs})
		if rig.Check(t, err); fault.ID == "errors-rising" {
			tree.Add(fault.Adapter, "counters/symbol_error", 3)
		} else if fault.Plant != nil {
			fault.Plant(tree)
		}
		host := diag.Host{Name: tree.Hostname, Inventory: inspectTree(t, tree)}
		host.Inventory.Earlier = earlier
		snapshot.Hosts = append(snapshot.Hosts, host)
		return host
	}
	first := add(sysfstest.Fault{})
	var want []string
	for _, fault := range sysfstest.Faults {
		host := add(fault)
		if fault.Copies {
			want = append(want, fault.ID+" "+first.Name+" "+host.Name)
		} else {
			want = append(want, fault.ID+" "+host.Name)
		}
		alone := diag.Check(&diag.Snapshot{Hosts: []diag.Host{host}})
		if fault.Alone != (len(alone) > 0) || fault.Alone && (len(alone) > 1 || alone[0].ID != fault.ID || alone[0].Places[0].Adapter != fault.Adapter) {
			t.Errorf("%s, alone, gives %+v", fault.ID, alone)
		}
	}
	findings := diag.Check(&snapshot)
	if got := findingsInBrief(findings); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	for i, f := range findings {
		if f.Summary == "" || f.Cure == "" || f.Places[0].Evidence == "" || i > 0 && f.Severity == diag.Critical && findings[i-1].Severity != diag.Critical {
			t.Errorf("incomplete or out of order: %+v", f)
		}
	}
	wantSameJSON(t, diag.Check(&snapshot), findings)
}

func TestCheckTellsFaultsFromDesigns(t *testing.T) {
	spare := diag.Port{Number: 2, State: "down", PhysicalState: "polling", LinkLayer: "infiniband", Rate: 10, Width: 4}
	type hosts = []diag.Host
	addPort := func(port diag.Port, to ...diag.Host) {
		for _, h := range to {
			h.Inventory.Adapters[0].Ports = append(h.Inventory.Adapters[0].Ports, port)
		}
	}
	cabled := spare
	cabled.State = "active"
	for name, c := range map[string]struct {
		change func(h hosts)
		want   string
	}{
		"healthy":                    {func(hosts) {}, ""},
		"an uncabled second port":    {func(h hosts) { addPort(spare, h...) }, ""},
		"that only a gateway uses":   {func(h hosts) { addPort(cabled, h[0]); addPort(spare, h[1:]...) }, ""},
		"that all but one use":       {func(h hosts) { addPort(spare, h[0]); addPort(cabled, h[1:]...) }, "port-down h0"},
		"a host with no link at all": {func(h hosts) { h[1].Inventory.Adapters = []diag.Adapter{{Name: "x", Ports: []diag.Port{spare}}} }, "port-down h1"},
		"a login node":               {func(h hosts) { h[1].Inventory.Adapters, h[1].Inventory.LockedMemory = nil, new(int64(65536)) }, ""},
		"errors that stand still": {func(h hosts) {
			*ibPort(h[1]).Counters["symbol_error"] = 77
			h[1].Inventory.Earlier = h[1].Inventory.Sample()
		}, ""},
		"a counter that was widened":  {func(h hosts) { *ibPort(h[1]).Counters["symbol_error"] = 70000 }, ""},
		"traffic stuck at 32 bits":    {func(h hosts) { *ibPort(h[1]).Counters["port_rcv_data"] = 1<<32 - 1 }, "counter-saturated h1"},
		"a limited member":            {func(h hosts) { ibPort(h[1]).PartitionKeys = []uint16{0x7fff, 0x0001} }, ""},
		"a server in more partitions": {func(h hosts) { ibPort(h[1]).PartitionKeys = []uint16{0xffff, 0x8001, 0x8002} }, ""},
		"a board with RoCE v2 only":   {func(h hosts) { rocePort(h[1]).GIDs = rocePort(h[1]).GIDs[2:] }, ""},
		"RoCE without an address":     {func(h hosts) { rocePort(h[1]).GIDs, rocePort(h[1]).MTU = []diag.GIDEntry{linkLocalV2}, 1500 }, "port-unconfigured h1"},
		"one host under two names":    {func(h hosts) { h[1].Inventory = h[0].Inventory }, ""},
		"a port's GUID twice":         {func(h hosts) { ibPort(h[1]).GIDs = ibPort(h[0]).GIDs }, "duplicate-guid h0 h1"},
		"a host with one core":        {func(h hosts) { onOneCore(h[1].Inventory) }, ""},
		"interrupts on all nodes":     {func(h hosts) { h[1].Inventory.Adapters[0].Interrupts[0].CPUs = "20" }, ""},
		"IPoIB that is down":          {func(h hosts) { ibPort(h[1]).MTU, ibPort(h[1]).InterfaceDown = 2044, true }, ""},
		"a partition that half have": {func(h hosts) {
			ibPort(h[0]).PartitionKeys, ibPort(h[1]).PartitionKeys = []uint16{0xffff}, []uint16{0xffff}
		}, ""},
		"one core, but for events": {func(h hosts) { steer(h[1], "0-31", "2", "2", "2") }, "interrupts-one-core h1"},
		"far away, but for events": {func(h hosts) { steer(h[1], "0", "16", "17", "18") }, "interrupts-far h1"},
		"two vectors on each node": {func(h hosts) { steer(h[1], "0", "0", "16", "16") }, ""},
		"benign errors": {func(h hosts) {
			for _, name := range []string{"VL15_dropped", "port_rcv_switch_relay_errors", "port_rcv_remote_physical_errors"} {
				h[1].Inventory.Earlier = h[0].Inventory.Sample()
				ibPort(h[0]).Counters[name], ibPort(h[1]).Counters[name] = new(uint64(1)), new(uint64(9))
				ibPort(h[2]).Counters[name] = new(uint64(65535))
			}
		}, ""},
		"storage on the second fabric only": {func(h hosts) {
			for i, host := range h[1:] {
				addPort(diag.Port{Number: 2, State: "active", LinkLayer: "infiniband", LID: uint16(i + 1), ManagerLID: 7}, host)
			}
			ibPort(h[0]).ManagerLID, ibPort(h[0]).MTU = 7, 2044
		}, ""},
		"a switch that died": {func(h hosts) {
			for _, host := range h {
				ibPort(host).State = "down"
			}
		}, "port-down h0 h1 h2 h3"},
		"another, slower board": {func(h hosts) {
			h[1].Inventory.Adapters[0].Board, h[1].Inventory.Adapters[0].Firmware, ibPort(h[1]).Rate = "MT_0000000010", "16.35.1", 100
		}, ""},
		"a tie of firmwares": {func(h hosts) {
			h[0].Inventory.Adapters[0].Firmware, h[1].Inventory.Adapters[0].Firmware = "20.9.1", "20.9.1"
		}, "firmware-mismatch h0 h1"},
		"virtual functions that share a LID": {func(h hosts) {
			h[1].Inventory.Adapters[0].PCIe.Virtual, ibPort(h[1]).LID, ibPort(h[1]).Rate = true, ibPort(h[0]).LID, 10
		}, ""},
		"software devices": {func(h hosts) {
			for i, host := range h {
				a := &host.Inventory.Adapters[1]
				a.Software, a.PCIe, a.GUID, a.Ports[0].Rate, a.Ports[0].Width = true, nil, 1000, 2.5*float64(i+1), 1
			}
		}, ""},
		"two Ethernet networks": {func(h hosts) {
			for _, host := range h[2:] {
				rocePort(host).Network, rocePort(host).MTU = netip.MustParsePrefix("198.19.0.0/16"), 1500
			}
		}, ""},
		"a network for each host, routed": {func(h hosts) {
			for i, host := range h {
				rocePort(host).Network = netip.MustParsePrefix(fmt.Sprintf("198.19.%d.0/31", i))
			}
			rocePort(h[2]).MTU = 1500
		}, "mtu-mismatch h2"},
		"a second subnet with the same LIDs": {func(h hosts) {
			ibPort(h[1]).GIDs[0].Address, ibPort(h[1]).LID = netip.MustParseAddr("fec0::2"), ibPort(h[0]).LID
		}, ""},
		"an adapter that doesn't open": {func(h hosts) {
			h[1].Inventory.Transports = []diag.Transport{{Name: "ibverbs", Adapter: "mlx5_0", Reason: "permission denied"}}
		}, "adapter-unusable h1"},
		"agents that fail": {func(h hosts) {
			for i, id := range []string{"agent-version", "agent-slow", "agent-refused", "agent-down"} {
				h[i].Inventory, h[i].Failure = nil, &diag.Failure{ID: id, Reason: "100%"}
			}
		}, "agent-down h3; agent-refused h2; agent-slow h1; agent-version h0"},
		"an address out of reach": {func(h hosts) {
			h[2].Unreached = []diag.Unreached{{Address: netip.MustParseAddr("192.0.2.9"), From: []string{"h3"}, Reason: "timeout"}}
		}, "address-unreachable h2"},
	} {
		snapshot := &diag.Snapshot{Hosts: healthyHosts(t, 4)}
		c.change(snapshot.Hosts)
		if got := strings.Join(findingsInBrief(diag.Check(snapshot)), "; "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

var linkLocalV2 = diag.GIDEntry{Address: netip.MustParseAddr("fe80::1"), RoCEVersion: 2}

func steer(h diag.Host, cpus ...string) {
	for i, list := range cpus {
		h.Inventory.Adapters[0].Interrupts[i].CPUs = list
	}
}

func onOneCore(inventory *diag.Inventory) {
	inventory.CPUs = "0"
	for _, a := range inventory.Adapters {
		a.PCIe.LocalCPUs = "0"
		for i := range a.Interrupts {
			a.Interrupts[i].CPUs = "0"
		}
	}
}

func TestCheckTrustsAWalkOverRails(t *testing.T) {
	snapshot := &diag.Snapshot{Hosts: healthyHosts(t, 3)}
	ibPort(snapshot.Hosts[2]).ManagerLID = 7
	blamed := func() bool { return slices.Contains(findingsInBrief(diag.Check(snapshot)), "manager-mismatch h2") }
	if !blamed() {
		t.Error("another manager on one rail is no finding")
	}
	snapshot.Subnets = []diag.Subnet{{Nodes: []diag.SubnetNode{{GUID: 5, Ports: []diag.SubnetPort{{Number: 1, GUID: 3}}}}}}
	if blamed() {
		t.Error("the manager of another subnet is a finding")
	}
}

// definedFindings returns the severity of each ID. That is written beside it, wherever a kind of finding is defined.
func definedFindings(t *testing.T) map[string]string {
	files, err := filepath.Glob("*.go")
	rig.Check(t, err)
	var source strings.Builder
	for _, name := range slices.DeleteFunc(files, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
		text, err := os.ReadFile(name)
		rig.Check(t, err)
		source.Write(text)
	}
	defined := map[string]string{}
	for _, kind := range regexp.MustCompile(`"([a-z]+(?:-[a-z]+)+)",\s+(?:[Ss]everity:\s+)?(Critical|Warning)\b`).FindAllStringSubmatch(source.String(), -1) {
		defined[kind[1]] = strings.ToLower(kind[2])
	}
	return defined
}

func TestPromisedFindings(t *testing.T) {
	promise.Keep(t, "findings.txt", slices.Collect(maps.Keys(definedFindings(t))))
}

func TestDocsListEveryFinding(t *testing.T) {
	page, err := os.ReadFile("../docs/diagnostics.md")
	rig.Check(t, err)
	defined := definedFindings(t)
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z-]+)` \\| (critical|warning) \\|").FindAllStringSubmatch(string(page), -1) {
		if defined[row[1]] != row[2] {
			t.Errorf("%s is %s in the docs, and %q in the source", row[1], row[2], defined[row[1]])
		}
		delete(defined, row[1])
	}
	for id := range defined {
		t.Errorf("the docs lack %s", id)
	}
}

func BenchmarkCheck(b *testing.B) {
	for _, n := range []int{1000, 10000} {
		snapshot := &diag.Snapshot{Hosts: healthyHosts(b, n)}
		b.Run(fmt.Sprint(n, "-hosts"), func(b *testing.B) {
			for b.Loop() {
				if findings := diag.Check(snapshot); len(findings) > 0 {
					b.Fatal(findings[0].Summary)
				}
			}
		})
	}
}
