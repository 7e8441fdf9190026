package dashboard

import (
	"fmt"
	"maps"
	"slices"

	"github.com/darter-rdma/darter/diag"
)

// A detail is all that is known of one host, as tables of names and values.
type detail struct {
	Tables []table `json:"tables,omitzero"`
}

type table struct {
	Title line      `json:"title"`
	Rows  [][2]line `json:"rows"`
}

// add leaves out a value that isn't known.
func (t *table) add(name, value string) {
	if value != "" {
		t.Rows = append(t.Rows, [2]line{line(name), line(value)})
	}
}

func (o *overview) detail(host int) detail {
	tables := []table{o.findingTable(host)}
	if inventory := o.snapshot.Hosts[host].Inventory; inventory != nil {
		tables = append(tables, inventoryTable(inventory))
		for _, adapter := range inventory.Adapters {
			tables = append(tables, adapterTable(&adapter))
			for _, port := range adapter.Ports {
				name := linef("%s port %d", adapter.Name, port.Number)
				tables = append(tables, portTable(name, &port), counterTable(name, &port))
			}
		}
	}
	return detail{slices.DeleteFunc(tables, func(t table) bool { return t.Rows == nil })}
}

func (o *overview) findingTable(host int) table {
	t := table{Title: "Findings"}
	for _, f := range o.Findings {
		for _, p := range f.Places {
			if p.Host == host {
				t.Rows = append(t.Rows, [2]line{linef("%s: %s", f.Severity, f.Summary), linef("%s: %s", p.Label, p.Evidence)})
			}
		}
	}
	return t
}

func inventoryTable(inventory *diag.Inventory) table {
	t := table{Title: "Host"}
	t.add("Its own name", inventory.Hostname)
	t.add("Kernel", inventory.Kernel)
	t.add("Darter", inventory.DarterVersion)
	t.add("Lockable memory", lockableText(inventory.LockedMemory))
	for _, address := range inventory.Addresses {
		t.add("Advertised address", address.String())
	}
	for _, transport := range inventory.Transports {
		state := "usable"
		if !transport.Usable {
			state = "unusable: " + transport.Reason
		}
		t.add("Transport "+transport.Name+" "+transport.Adapter, state)
	}
	return t
}

func adapterTable(adapter *diag.Adapter) table {
	t := table{Title: line(adapter.Name)}
	if adapter.GUID != 0 {
		t.add("GUID", adapter.GUID.String())
	}
	t.add("Board", adapter.Board)
	t.add("Firmware", adapter.Firmware)
	t.add("Driver", driverText(adapter))
	if slot := adapter.PCIe; slot != nil {
		t.add("PCIe address", slot.Address)
		t.add("PCIe link", slotText(slot))
		t.add("PCIe link at best", lanesText(slot.MaxSpeed, slot.MaxWidth))
		if slot.NUMANode >= 0 {
			t.add("NUMA node", fmt.Sprintf("%d, with cores %s", slot.NUMANode, slot.LocalCPUs))
		}
	}
	return t
}

func portTable(name line, port *diag.Port) table {
	t := table{Title: name}
	t.add("State", port.State)
	t.add("Physical state", port.PhysicalState)
	t.add("Link layer", port.LinkLayer)
	t.add("Link", linkText(port))
	t.add("Interface", port.Interface)
	t.add("MTU", known(port.MTU))
	t.add("LID", known(int(port.LID)))
	t.add("Subnet manager's LID", known(int(port.ManagerLID)))
	t.add("Partitions", partitionText(port))
	for _, gid := range port.GIDs {
		address := gid.Address.String()
		if gid.RoCEVersion != 0 {
			address += fmt.Sprintf(", RoCE v%d", gid.RoCEVersion)
		}
		t.add(fmt.Sprintf("GID %d", gid.Index), address)
	}
	return t
}

func counterTable(name line, port *diag.Port) table {
	t := table{Title: name + ": counters that aren't zero"}
	for _, counters := range []diag.Counters{port.Counters, port.VendorCounters} {
		for _, counter := range slices.Sorted(maps.Keys(counters)) {
			if value := counters[counter]; value == nil {
				t.add(counter, "unknown")
			} else if *value != 0 {
				t.add(counter, fmt.Sprint(*value))
			}
		}
	}
	return t
}
