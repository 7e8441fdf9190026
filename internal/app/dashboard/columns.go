package dashboard

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/darter-rdma/darter/diag"
)

// A subject is a port, with what it belongs to. For a host with no port, all but the inventory is zero.
type subject struct {
	inventory *diag.Inventory
	adapter   *diag.Adapter
	port      *diag.Port
}

func subjects(inventory *diag.Inventory) (all []subject) {
	for i := range inventory.Adapters {
		adapter := &inventory.Adapters[i]
		for j := range adapter.Ports {
			all = append(all, subject{inventory, adapter, &adapter.Ports[j]})
		}
	}
	if all == nil {
		return []subject{{inventory, new(diag.Adapter), new(diag.Port)}}
	}
	return all
}

func (s subject) name() string {
	if s.adapter.Name == "" {
		return "none"
	}
	return fmt.Sprintf("%s/%d", s.adapter.Name, s.port.Number)
}

// A column is one value of the table of hosts.
type column struct {
	title string
	// value is empty if it is unknown, or doesn't apply.
	value func(subject) string
	// peers is the same for the subjects that should have the same value. With none, no value is odd.
	peers func(subject) string
}

var columns = []column{
	{"Board", func(s subject) string { return s.adapter.Board }, nil},
	{"Firmware", func(s subject) string { return s.adapter.Firmware }, sameBoard},
	{"Driver", func(s subject) string { return driverText(s.adapter) }, func(s subject) string { return s.adapter.Driver }},
	{"PCIe", func(s subject) string { return slotText(s.adapter.PCIe) }, sameBoard},
	{"State", func(s subject) string { return s.port.State }, func(s subject) string { return sameBoard(s) + s.name() }},
	{"Link", func(s subject) string { return linkText(s.port) }, func(s subject) string { return sameBoard(s) + s.port.LinkLayer }},
	{"MTU", func(s subject) string { return mtuText(s.port) }, sameNetwork},
	{"RoCE", func(s subject) string { return roceText(s.port) }, sameNetwork},
	{"Partitions", func(s subject) string { return partitionText(s.port) }, sameNetwork},
	{"Lockable", func(s subject) string { return lockableText(s.inventory.LockedMemory) }, allHosts},
	{"Kernel", func(s subject) string { return s.inventory.Kernel }, allHosts},
}

func sameBoard(s subject) string   { return s.adapter.Driver + "\x00" + s.adapter.Board + "\x00" }
func sameNetwork(s subject) string { return s.port.LinkLayer + s.port.Network.String() }
func allHosts(subject) string      { return "" }

func known(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}

func driverText(adapter *diag.Adapter) string {
	return strings.TrimSpace(adapter.Driver + " " + adapter.DriverVersion)
}

func slotText(slot *diag.PCIe) string {
	if slot == nil {
		return ""
	}
	return lanesText(slot.Speed, slot.Width)
}

func lanesText(speed float64, width int) string {
	if width == 0 {
		return ""
	}
	return fmt.Sprintf("%g GT/s ×%d", speed, width)
}

func linkText(port *diag.Port) string {
	switch {
	case port.State == "down" || port.Rate == 0: // the kernel makes up a rate for a port that is down
		return ""
	case port.LinkLayer == "infiniband":
		return fmt.Sprintf("%g Gb/s %dX %s", port.Rate, port.Width, port.Speed)
	}
	return fmt.Sprintf("%g Gb/s", port.Rate)
}

func mtuText(port *diag.Port) string {
	if port.InterfaceDown { // it keeps one that was never used
		return ""
	}
	return known(port.MTU)
}

func roceText(port *diag.Port) string {
	var versions []string
	for _, gid := range port.GIDs {
		if gid.RoCEVersion != 0 {
			versions = append(versions, fmt.Sprintf("v%d", gid.RoCEVersion))
		}
	}
	return setText(versions)
}

func partitionText(port *diag.Port) string {
	if port.LinkLayer != "infiniband" || port.State != "active" { // else no subnet manager has set them
		return ""
	}
	var keys []string
	for _, key := range port.PartitionKeys {
		keys = append(keys, fmt.Sprintf("%#04x", key))
	}
	return setText(keys)
}

func setText(members []string) string {
	slices.Sort(members)
	return strings.Join(slices.Compact(members), " ")
}

func lockableText(bytes *int64) string {
	switch {
	case bytes == nil:
		return ""
	case *bytes < 0:
		return "unlimited"
	case *bytes < 1<<20:
		return fmt.Sprintf("%d KiB", *bytes>>10)
	case *bytes < 1<<30:
		return fmt.Sprintf("%d MiB", *bytes>>20)
	}
	return fmt.Sprintf("%d GiB", *bytes>>30)
}
