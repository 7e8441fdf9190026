package diag

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A Change is one value that differs between two snapshots. It is a plain value.
type Change struct {
	// Host is its [Host.Name], or a fabric node's description.
	Host string `json:"host"`
	// GUID is set for a node of the fabric.
	GUID GUID `json:"guid,omitzero"`
	// Adapter is empty if the value is the whole host's.
	Adapter string `json:"adapter,omitzero"`
	// Port is zero if it is the whole adapter's or node's.
	Port int `json:"port,omitzero"`
	// What names the value, such as "firmware" or "symbol_error".
	What string `json:"what"`
	// Before is empty if it was absent or unknown.
	Before string `json:"before"`
	// After is empty if it is so now.
	After string `json:"after"`
}

// Compare lists what differs, in the order of after, and then what has gone. It only reads the
// snapshots, of which a nil one is empty.
//
// A host, adapter or port that came or went is one change, whatever it holds, and so is an agent
// that stopped answering. Counters of traffic and the cores of interrupts, which move all the
// time, are left out. Subnets are compared only if both snapshots have some.
func Compare(before, after *Snapshot) []Change {
	before, after = cmp.Or(before, new(Snapshot)), cmp.Or(after, new(Snapshot))
	changes := compareParts([]Change{}, hostParts(before), hostParts(after))
	if len(before.Subnets) > 0 && len(after.Subnets) > 0 {
		changes = compareParts(changes, subnetParts(before), subnetParts(after))
	}
	return changes
}

// A part is a value with its place, and the values that exist only while it stays the same.
type part struct {
	at     Change // without Before and After
	value  string
	within []part
}

// key ignores a fabric node's description, which may change.
func (p part) key() Change {
	if p.at.GUID != 0 {
		p.at.Host = ""
	}
	return p.at
}

func compareParts(changes []Change, before, after []part) []Change {
	old := make(map[Change][]part, len(before)) // a host may be listed twice
	for _, p := range before {
		old[p.key()] = append(old[p.key()], p)
	}
	take := func(key Change) (p part) {
		if same := old[key]; len(same) > 0 {
			p, old[key] = same[0], same[1:]
		}
		return p
	}
	for _, p := range after {
		if was := take(p.key()); was.value == p.value {
			changes = compareParts(changes, was.within, p.within)
		} else {
			change := p.at
			change.Before, change.After = was.value, p.value
			changes = append(changes, change)
		}
	}
	for _, p := range before {
		if gone := take(p.key()); gone.value != "" {
			gone.at.Before = gone.value
			changes = append(changes, gone.at)
		}
	}
	return changes
}

func (c Change) part(what, value string, within ...part) part {
	c.What = what
	return part{c, value, within}
}

const partPresent = "present"

func hostParts(snapshot *Snapshot) []part {
	var parts []part
	for _, host := range snapshot.Hosts {
		at := Change{Host: host.Name}
		if host.Inventory != nil {
			parts = append(parts, at.part("host", "answering", inventoryParts(at, host.Inventory)...))
		} else {
			parts = append(parts, at.part("host", cmp.Or(host.Failure, &Failure{ID: kindAgentDown.id}).ID))
		}
	}
	return parts
}

func inventoryParts(at Change, n *Inventory) []part {
	parts := []part{
		at.part("hostname", n.Hostname), at.part("boot_id", n.BootID), at.part("kernel", n.Kernel),
		at.part("darter_version", n.DarterVersion), at.part("cpus", n.CPUs), at.part("addresses", sortedList(n.Addresses)),
	}
	if n.LockedMemory != nil {
		parts = append(parts, at.part("locked_memory", formatLimit(*n.LockedMemory)))
	}
	for _, t := range n.Transports {
		usable := "unusable"
		if t.Usable {
			usable = "usable"
		}
		parts = append(parts, at.part(strings.TrimSpace("transport "+t.Name+" "+t.Adapter), usable))
	}
	for _, a := range n.Adapters {
		at.Adapter = a.Name
		parts = append(parts, at.part("adapter", partPresent, adapterParts(at, a)...))
	}
	return parts
}

func adapterParts(at Change, a Adapter) []part {
	parts := []part{
		at.part("guid", textIfKnown(a.GUID)), at.part("board", a.Board), at.part("firmware", a.Firmware),
		at.part("driver", a.Driver), at.part("driver_version", a.DriverVersion),
	}
	if p := a.PCIe; p != nil {
		parts = append(parts, at.part("pcie_address", p.Address), at.part("pcie_speed_gts", textIfKnown(p.Speed)),
			at.part("pcie_width", textIfKnown(p.Width)), at.part("numa_node", fmt.Sprint(p.NUMANode)))
	}
	for _, p := range a.Ports {
		at.Port = p.Number
		parts = append(parts, at.part("port", partPresent, portParts(at, &p)...))
	}
	return parts
}

func portParts(at Change, p *Port) []part {
	gids := make([]string, len(p.GIDs))
	for i, gid := range p.GIDs {
		gids[i] = gid.Address.String()
	}
	parts := []part{
		at.part("state", p.State), at.part("physical_state", p.PhysicalState), at.part("link_layer", p.LinkLayer),
		at.part("rate", p.describeRate()), at.part("interface", p.Interface), at.part("mtu", textIfKnown(p.MTU)),
		at.part("lid", textIfKnown(p.LID)), at.part("manager_lid", textIfKnown(p.ManagerLID)),
		at.part("gids", sortedList(gids)), at.part("roce_versions", p.roceVersions()),
		at.part("partition_keys", listKeys(slices.Sorted(slices.Values(p.PartitionKeys)))),
	}
	for _, count := range p.readings().Errors() {
		parts = append(parts, at.part(count.Name, fmt.Sprint(count.Value)))
	}
	return parts
}

func textIfKnown[T comparable](value T) string {
	if value == *new(T) {
		return ""
	}
	return fmt.Sprint(value)
}

func sortedList[T any](values []T) string {
	items := make([]string, len(values))
	for i, value := range values {
		items[i] = fmt.Sprint(value)
	}
	slices.Sort(items)
	return strings.Join(slices.Compact(items), ", ")
}
