package sysfstest

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

const vectors = 4 // of each adapter

// New writes the tree of a healthy host. Those with different numbers, from 0 to 9999, make a
// healthy cluster.
func New(t testing.TB, host int) *Tree {
	root := t.TempDir()
	tree := &Tree{Sysfs: filepath.Join(root, "sys"), Hostname: fmt.Sprintf("node%03d", host+1), t: t, root: root}
	tree.create(map[string]string{
		"proc/sys/kernel/hostname":       tree.Hostname,
		"proc/sys/kernel/osrelease":      "6.12.0",
		"proc/sys/kernel/random/boot_id": fmt.Sprintf("00000000-0000-4000-8000-%012x", host),
		"proc/self/limits":               limits("unlimited"),
		"proc/net/route": "Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT\n" +
			"eth1\t000012C6\t00000000\t0001\t0\t0\t0\t0000FFFF\t0\t0\t0",
		"sys/devices/system/cpu/online": "0-31",
		"sys/module/mlx5_core/version":  "24.10-1.1.4",
		"sys/class/net/ib0/mtu":         "4092",
		"sys/class/net/eth1/mtu":        "9000",
	})
	tree.link("sys/bus/pci/drivers/mlx5_core/module", "sys/module/mlx5_core")
	tree.addAdapter(InfiniBand, "0000:3b:00.0", 0, map[string]string{
		"node_guid": guid(host, 0), "board_id": "MT_0000000223", "fw_ver": "20.39.1002",
		"device/device": "0x101b", "device/net/ib0/dev_port": "0",
		"ports/1/link_layer": "InfiniBand", "ports/1/rate": "200 Gb/sec (4X HDR)",
		"ports/1/lid": lid(host), "ports/1/sm_lid": "0x1",
		"ports/1/gids/0":  "fe80:0000:0000:0000:" + guid(host, 0),
		"ports/1/gids/1":  "fe80:0000:0000:0000:0000:0000:0000:0000",
		"ports/1/pkeys/1": "0x8001", "ports/1/pkeys/2": "0x0000",
	})
	address := fmt.Sprintf("0000:0000:0000:0000:0000:ffff:c612:%04x", host+1) // in 198.18.0.0/16
	tree.addAdapter(RoCE, "0000:d8:00.0", 1, map[string]string{
		"node_guid": guid(host, 1), "board_id": "MT_0000000359", "fw_ver": "22.39.1002",
		"device/device":      "0x101d",
		"ports/1/link_layer": "Ethernet", "ports/1/rate": "100 Gb/sec (4X EDR)",
		"ports/1/lid": "0x0", "ports/1/sm_lid": "0x0",
		"ports/1/gids/0": "fe80:0000:0000:0000:" + guid(host, 1), "ports/1/gid_attrs/types/0": "IB/RoCE v1",
		"ports/1/gids/1": address, "ports/1/gid_attrs/types/1": "IB/RoCE v1",
		"ports/1/gids/2": address, "ports/1/gid_attrs/types/2": "RoCE v2",
		"ports/1/gid_attrs/ndevs/0": "eth1",
	})
	return tree
}

func (t *Tree) addAdapter(name, address string, numaNode int, own map[string]string) {
	device := "sys/devices/pci0000:00/" + address
	adapter := device + "/infiniband/" + name
	t.link("sys/class/infiniband/"+name, adapter)
	t.link(adapter+"/device", device)
	t.link(device+"/driver", "sys/bus/pci/drivers/mlx5_core")
	files := map[string]string{}
	add := func(more map[string]string) {
		for path, line := range more {
			files[AdapterFile(name, path)] = line
		}
	}
	add(own)
	add(map[string]string{
		"node_type": "1: CA", "device/vendor": "0x15b3",
		"device/numa_node": fmt.Sprint(numaNode), "device/local_cpulist": fmt.Sprintf("%d-%d", 16*numaNode, 16*numaNode+15),
		"device/current_link_speed": "16.0 GT/s PCIe", "device/max_link_speed": "16.0 GT/s PCIe",
		"device/current_link_width": "16", "device/max_link_width": "16",
		"ports/1/state": "4: ACTIVE", "ports/1/phys_state": "5: LinkUp", "ports/1/pkeys/0": "0xffff",
		"ports/1/counters/link_downed": "1", "ports/1/hw_counters/lifespan": "12", "ports/1/hw_counters/packet_seq_err": "0",
	})
	for counter := range strings.FieldsSeq("port_xmit_data port_rcv_data port_xmit_packets port_rcv_packets symbol_error port_rcv_errors") {
		files[PortFile(name, "counters/"+counter)] = "0"
	}
	for v := range vectors {
		files[AdapterFile(name, fmt.Sprint("device/msi_irqs/", irq(numaNode, v)))] = "msix"
		files[affinityFile(numaNode, v)] = fmt.Sprint(16*numaNode + v)
	}
	t.create(files)
}

func guid(host, adapter int) string { return fmt.Sprintf("0002:c903:%04x:%04x", host+1, adapter) }
func lid(host int) string           { return fmt.Sprintf("%#x", host+16) }
func irq(numaNode, vector int) int  { return 100*(numaNode+1) + vector }

func affinityFile(numaNode, vector int) string {
	return fmt.Sprintf("proc/irq/%d/smp_affinity_list", irq(numaNode, vector))
}

func limits(lockedMemory string) string {
	const row = "%-25s %-20s %-20s %-10s"
	return fmt.Sprintf(row+"\n"+row, "Limit", "Soft Limit", "Hard Limit", "Units", "Max locked memory", lockedMemory, lockedMemory, "bytes")
}
