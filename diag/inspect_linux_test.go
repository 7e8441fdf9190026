package diag_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/netip"
	"os"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/diag/sysfstest"
	"github.com/darter-rdma/darter/internal/rig"
)

func inspectTree(t testing.TB, tree *sysfstest.Tree) *diag.Inventory {
	t.Helper()
	inventory, err := diag.Inspect(t.Context(), diag.InspectOptions{Sysfs: tree.Sysfs, Transports: []diag.Transport{}})
	rig.Check(t, err)
	return inventory
}

func wantSameJSON[T any](t *testing.T, got, want T) {
	t.Helper()
	g, err := json.Marshal(got)
	w, wantErr := json.Marshal(want)
	if rig.Check(t, err, wantErr); string(g) != string(w) {
		t.Errorf("got\n%s\nwant\n%s", g, w)
	}
}

func TestInspectReadsATree(t *testing.T) {
	tree := sysfstest.New(t, 4)
	tree.Transfer(sysfstest.InfiniBand, 8192, 4096)
	inventory := inspectTree(t, tree)
	if inventory.Hostname != "node005" || inventory.Kernel != "6.12.0" || inventory.CPUs != "0-31" || *inventory.LockedMemory != -1 || len(inventory.Adapters) != 2 {
		t.Fatalf("got %+v", inventory)
	}
	count := func(n uint64) *uint64 { return &n }
	wantSameJSON(t, inventory.Adapters[0], diag.Adapter{
		Name: "mlx5_0", GUID: 0x0002c90300050000, Board: "MT_0000000223", Firmware: "20.39.1002", Driver: "mlx5_core", DriverVersion: "24.10-1.1.4",
		PCIe:       &diag.PCIe{Address: "0000:3b:00.0", ID: "15b3:101b", Speed: 16, MaxSpeed: 16, Width: 16, MaxWidth: 16, LocalCPUs: "0-15"},
		Interrupts: []diag.Interrupt{{Number: 100, CPUs: "0"}, {Number: 101, CPUs: "1"}, {Number: 102, CPUs: "2"}, {Number: 103, CPUs: "3"}},
		Ports: []diag.Port{{
			Number: 1, State: "active", PhysicalState: "link-up", LinkLayer: "infiniband", Rate: 200, Width: 4, Speed: "HDR",
			Interface: "ib0", MTU: 4092, LID: 20, ManagerLID: 1, PartitionKeys: []uint16{0xffff, 0x8001},
			GIDs: []diag.GIDEntry{{Address: netip.MustParseAddr("fe80::2:c903:5:0")}},
			Counters: diag.Counters{"port_xmit_data": count(2048), "port_rcv_data": count(1024), "port_xmit_packets": count(2),
				"port_rcv_packets": count(1), "symbol_error": count(0), "port_rcv_errors": count(0), "link_downed": count(1)},
			VendorCounters: diag.Counters{"packet_seq_err": count(0)},
		}},
	})
	roce := inventory.Adapters[1].Ports[0]
	want := diag.GIDEntry{Index: 2, Address: netip.MustParseAddr("::ffff:198.18.0.5"), RoCEVersion: 2}
	if roce.Interface != "eth1" || roce.MTU != 9000 || roce.Network.String() != "198.18.0.0/16" || len(roce.GIDs) != 3 || roce.GIDs[2] != want {
		t.Errorf("the RoCE port is %+v", roce)
	}
}

func TestInspectFindsTheInterfaceInUse(t *testing.T) {
	tree := sysfstest.New(t, 0)
	tree.Write("sys/class/net/ib0/operstate", "down")
	tree.Write(sysfstest.PortFile(sysfstest.RoCE, "gid_attrs/ndevs/1"), "eth1.7")
	tree.Write("sys/class/net/eth1.7/mtu", "4200")
	tree.Write("sys/class/net/eth1.7/operstate", "up")
	tree.Write("proc/net/route", "eth1.7 000013C6 00000000 0001 0 0 0 0000FFFF")
	inventory := inspectTree(t, tree)
	if !inventory.Adapters[0].Ports[0].InterfaceDown {
		t.Error("ib0 isn't down")
	}
	if p := inventory.Adapters[1].Ports[0]; p.Interface != "eth1.7" || p.InterfaceDown || p.MTU != 4200 || p.Network.String() != "198.19.0.0/16" {
		t.Errorf("the port on a VLAN is %+v", p)
	}
}

func TestInspectHonoursTheCapabilityToLock(t *testing.T) {
	tree := sysfstest.New(t, 0)
	tree.Plant("locked-memory-low")
	for _, c := range []struct {
		effective, uidMap string
		want              int64
	}{
		{"0000000000004000", "         0          0 4294967295", -1},
		{"000001ffffffbfff", "         0          0 4294967295", 65536},
		{"000001ffffffffff", "         0       1000          1", 65536},
	} {
		tree.Write("proc/self/status", "Name:\tdarter\nCapPrm:\t000001ffffffffff\nCapEff:\t"+c.effective)
		tree.Write("proc/self/uid_map", c.uidMap)
		if got := *inspectTree(t, tree).LockedMemory; got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestInspectMarksBadValuesUnknown(t *testing.T) {
	tree := sysfstest.New(t, 0)
	file := func(name string) string { return sysfstest.PortFile(sysfstest.InfiniBand, name) }
	bad := map[string]string{"text": "N/A (no PMA)", "empty": "", "negative": "-1", "huge": "18446744073709551616"}
	for name, text := range bad {
		tree.Write(file("counters/"+name), text)
	}
	rig.Check(t, os.Mkdir(tree.Path(file("counters/directory")), 0o755), syscall.Mkfifo(tree.Path(file("counters/pipe")), 0o644),
		os.Symlink("nowhere", tree.Path(file("counters/link"))), os.Symlink("gone", tree.Path("sys/class/infiniband/unplugged")))
	tree.Write(file("rate"), "NaN Gb/sec (-4X)")
	tree.Write(file("state"), "99: NEW")
	tree.Write(sysfstest.AdapterFile(sysfstest.InfiniBand, "fw_ver"), "\xff"+strings.Repeat("9", 1<<20))

	inventory := inspectTree(t, tree)
	port := inventory.Adapters[0].Ports[0]
	for _, name := range []string{"text", "empty", "negative", "huge", "directory", "pipe", "link"} {
		if value, listed := port.Counters[name]; !listed || value != nil {
			t.Errorf("the counter %q is %v, and listed: %v; want it listed as unknown", name, value, listed)
		}
	}
	if *port.Counters["link_downed"] != 1 || port.LID != 16 || port.Rate != 0 || port.Width != 0 || port.State != "" || len(inventory.Adapters) != 2 {
		t.Errorf("got %+v", inventory.Adapters)
	}
	if firmware := inventory.Adapters[0].Firmware; firmware != "\uFFFD"+strings.Repeat("9", 255) {
		t.Errorf("the firmware is %q", firmware)
	}
}

// Whichever file a kernel lacks, the host stays as healthy as its neighbours.
func TestNoUnknownValueIsAFinding(t *testing.T) {
	tree, neighbours := sysfstest.New(t, 2), healthyHosts(t, 2)
	tried := 0
	var visit func(dir string)
	visit = func(dir string) {
		entries, err := os.ReadDir(tree.Path(dir))
		rig.Check(t, err)
		for _, entry := range entries {
			path := dir + "/" + entry.Name()
			// An entry that is missing from a table does say something, and so does a module without a version.
			if strings.Contains(dir, "/gid") || strings.HasSuffix(dir, "/pkeys") || entry.Name() == "version" {
				continue
			}
			rig.Check(t, os.Rename(tree.Path(path), tree.Path("aside")))
			snapshot := &diag.Snapshot{Hosts: append(neighbours[:2:2], diag.Host{Name: "bare", Inventory: inspectTree(t, tree)})}
			if findings := diag.Check(snapshot); len(findings) > 0 {
				t.Errorf("without %s: %+v", path, findings)
			}
			rig.Check(t, os.Rename(tree.Path("aside"), tree.Path(path)))
			if tried++; entry.IsDir() {
				visit(path)
			}
		}
	}
	for _, dir := range []string{"proc", "sys/bus", "sys/class", "sys/devices", "sys/module"} {
		visit(dir)
	}
	if tried < 80 {
		t.Errorf("only %d files were tried", tried)
	}
}

func TestInspectTakesNothingFromTheRealHost(t *testing.T) {
	tree := sysfstest.New(t, 0)
	tree.Remove("proc")
	inventory := inspectTree(t, tree)
	if inventory.Hostname != "" || inventory.Kernel != "" || inventory.BootID != "" || inventory.LockedMemory != nil || inventory.Adapters[0].Interrupts != nil {
		t.Errorf("got %+v", inventory)
	}
}

func TestInspectThisHost(t *testing.T) {
	inventory, err := diag.Inspect(t.Context(), diag.InspectOptions{})
	hostname, nameErr := os.Hostname()
	rig.Check(t, err, nameErr)
	want := []diag.Transport{{Name: "shm", Usable: true}, {Name: "iwarp", Usable: true}}
	if inventory.Hostname != hostname || inventory.LockedMemory == nil || !reflect.DeepEqual(inventory.Transports, want) {
		t.Errorf("got %+v", inventory)
	}
}

func TestInspectKnowsKindsOfAdapter(t *testing.T) {
	tree := sysfstest.New(t, 0)
	for path, line := range map[string]string{
		"node_desc": "Software iWARP stack", "node_type": "4: RNIC", "ports/1/link_layer": "Ethernet", "ports/1/state": "4: ACTIVE",
		"ports/1/gids/0": "0200:0000:0002:0000:0000:0000:0000:0000", "ports/1/gid_attrs/types/0": "IB/RoCE v1", "ports/1/gid_attrs/ndevs/0": "eth1",
	} {
		tree.Write(sysfstest.AdapterFile("siw0", path), line)
	}
	tree.Write("sys/module/siw/refcnt", "0")
	tree.Write("sys/class/net/eth1/statistics/tx_bytes", "700")
	tree.Write(sysfstest.AdapterFile(sysfstest.RoCE, "device/device"), "0x101e")
	inventory := inspectTree(t, tree)
	if p := inventory.Adapters[1].PCIe; !p.Virtual || p.Width != 0 || inventory.Adapters[1].Ports[0].InterfaceCounters != nil {
		t.Errorf("the virtual function has %+v", p)
	}
	siw := inventory.Adapters[2]
	if port := siw.Ports[0]; !siw.Software || siw.Driver != "siw" || siw.DriverVersion != "6.12.0" || siw.PCIe != nil ||
		port.GIDs[0].RoCEVersion != 0 || *port.InterfaceCounters["tx_bytes"] != 700 {
		t.Errorf("siw is %+v", siw)
	}
}

func TestInspectWatchesCounters(t *testing.T) {
	tree := sysfstest.New(t, 0)
	tree.Plant("errors-rising")
	rig.Eventually(t, "errors rise between two readings", func() bool {
		inventory, err := diag.Inspect(t.Context(), diag.InspectOptions{Sysfs: tree.Sysfs, Interval: 50 * time.Millisecond})
		rig.Check(t, err)
		findings := diag.Check(&diag.Snapshot{Hosts: []diag.Host{{Inventory: inventory}}})
		return len(findings) == 1 && findings[0].ID == "errors-rising"
	})

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if _, err := diag.Inspect(ctx, diag.InspectOptions{Sysfs: tree.Sysfs, Interval: time.Hour}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want the context's error", err)
	}
	if _, err := diag.ReadCounters(ctx, diag.CounterOptions{Sysfs: tree.Sysfs}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the counters gave %v, want the context's error", err)
	}
}

func TestInspectRefusesWhatIsNoSysfs(t *testing.T) {
	tree := sysfstest.New(t, 0)
	for path, want := range map[string]string{"absent": "no such file", "proc/self/limits": "not a directory", "sys/class/infiniband": `no directory "class"`} {
		_, err := diag.Inspect(t.Context(), diag.InspectOptions{Sysfs: tree.Path(path)})
		_, countersErr := diag.ReadCounters(t.Context(), diag.CounterOptions{Sysfs: tree.Path(path)})
		if err == nil || countersErr == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v and %v, want %q", path, err, countersErr, want)
		}
	}
	tree.Remove("sys/class/infiniband")
	if inventory := inspectTree(t, tree); inventory.Adapters == nil || len(inventory.Adapters) > 0 {
		t.Errorf("a host without adapters has %#v", inventory.Adapters)
	}
}
