package diag

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/darter-rdma/darter/internal/diag/sysfs"
)

// fullMember is the bit of a partition key that says how a port belongs to the partition.
const fullMember = 0x8000

var roceVersions = map[string]int{"IB/RoCE v1": 1, "RoCE v2": 2}

// portNumbers leaves out port 0, which manages a switch.
func portNumbers(adapter sysfs.Dir) []int {
	return slices.DeleteFunc(adapter.Sub("ports").Numbers(), func(n int) bool { return n == 0 })
}

func portDir(adapter sysfs.Dir, number int) sysfs.Dir {
	return adapter.Sub("ports", strconv.Itoa(number))
}

func readPort(adapter sysfs.Dir, number int) Port {
	dir := portDir(adapter, number)
	p := Port{
		Number:        number,
		State:         sysfs.State(dir.Text("state")),
		PhysicalState: sysfs.PhysicalState(dir.Text("phys_state")),
	}
	p.Rate, p.Width, p.Speed = sysfs.Rate(dir.Text("rate"))
	switch layer := strings.ToLower(dir.Text("link_layer")); layer {
	case layerInfiniBand:
		p.LinkLayer, p.LID, p.ManagerLID = layer, readLID(dir, "lid"), readLID(dir, "sm_lid")
	case layerEthernet:
		p.LinkLayer = layer
	}
	// iWARP's table has the interface's MAC address, under the name of RoCE v1.
	p.GIDs = readGIDs(dir, p.LinkLayer == layerEthernet && !strings.HasSuffix(adapter.Text("node_type"), "RNIC"))
	p.Interface = cmp.Or(addressedInterface(dir, p.GIDs), portInterface(adapter, number))
	keys := dir.Sub("pkeys")
	for _, index := range keys.Numbers() {
		if key, _ := keys.Uint(strconv.Itoa(index), 16); key&^fullMember != 0 {
			p.PartitionKeys = append(p.PartitionKeys, uint16(key))
		}
	}
	return p
}

// readLID gives zero for 0xffff too, which a port has until a manager sets it.
func readLID(port sysfs.Dir, name string) uint16 {
	if lid, _ := port.Uint(name, 16); lid != 0xffff {
		return uint16(lid)
	}
	return 0
}

func readGIDs(port sysfs.Dir, isRoCE bool) []GIDEntry {
	var gids []GIDEntry
	table, types := port.Sub("gids"), port.Sub("gid_attrs", "types")
	for _, index := range table.Numbers() {
		address, err := netip.ParseAddr(table.Text(strconv.Itoa(index)))
		// An empty entry is zero, or on InfiniBand the subnet's prefix alone.
		if err != nil || !address.Is6() || address.Zone() != "" || address.IsUnspecified() ||
			address.IsLinkLocalUnicast() && interfaceID(address) == 0 {
			continue
		}
		gid := GIDEntry{Index: index, Address: address}
		if isRoCE {
			gid.RoCEVersion = roceVersions[types.Text(strconv.Itoa(index))]
		}
		gids = append(gids, gid)
	}
	return gids
}

// addressedInterface names the interface that has a RoCE port's first address, or returns "". It may be a VLAN's.
func addressedInterface(port sysfs.Dir, gids []GIDEntry) string {
	if i := slices.IndexFunc(gids, GIDEntry.isRoCEAddress); i >= 0 {
		if name := port.Sub("gid_attrs", "ndevs").Text(strconv.Itoa(gids[i].Index)); isInterfaceName(name) {
			return name
		}
	}
	return ""
}

func isInterfaceName(name string) bool {
	return name != "" && name != ".." && !strings.Contains(name, "/")
}

// portInterface names the network interface that carries all of a port's traffic, or returns "".
func portInterface(adapter sysfs.Dir, number int) string {
	for _, name := range []string{portDir(adapter, number).Text("gid_attrs/ndevs/0"), adapter.Text("parent")} {
		if isInterfaceName(name) {
			return name
		}
	}
	// IPoIB's is only known to hang from the same device. A partition's own is named "ib0.8001".
	interfaces := adapter.Sub("device", "net")
	names, _ := interfaces.Names() // none at an error
	for _, name := range names {
		if dir := interfaces.Sub(name); dir.Int("dev_port") == number-1 && !dir.Has("parent") {
			return name
		}
	}
	return ""
}

func (t kernelTree) sample() *Sample {
	sample := &Sample{SchemaVersion: SchemaVersion, Time: time.Now(), Ports: []PortSample{}}
	for _, name := range t.adapters {
		adapter := t.adapterDir(name)
		for _, number := range portNumbers(adapter) {
			dir := portDir(adapter, number)
			p := PortSample{Adapter: name, Port: number, Counters: readAll(dir.Sub("counters")), VendorCounters: readAll(dir.Sub("hw_counters"))}
			if softwareDriver(adapter) != "" {
				if netdev := portInterface(adapter, number); netdev != "" {
					statistics := t.sys.Sub("class", "net", netdev, "statistics")
					p.InterfaceCounters = readNamed(statistics, "rx_bytes", "rx_packets", "tx_bytes", "tx_packets")
				}
			}
			sample.Ports = append(sample.Ports, p)
		}
	}
	return sample
}

func readAll(dir sysfs.Dir) Counters {
	names, _ := dir.Names() // none at an error
	// One file is a setting: how long the driver caches the others.
	return readNamed(dir, slices.DeleteFunc(names, func(name string) bool { return name == "lifespan" })...)
}

func readNamed(dir sysfs.Dir, names ...string) Counters {
	if len(names) == 0 {
		return nil
	}
	counters := make(Counters, len(names))
	for _, name := range names {
		counters[name] = nil
		if value, ok := dir.Uint(name, 64); ok {
			counters[name] = &value
		}
	}
	return counters
}
