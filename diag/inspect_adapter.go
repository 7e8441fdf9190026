package diag

import (
	"cmp"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/darter-rdma/darter/internal/diag/sysfs"
)

// softwareDrivers goes by a device's description, since such a device has no link to its driver.
var softwareDrivers = map[string]string{"rxe": "rdma_rxe", "Software iWARP stack": "siw"}

// guestFunctions are Mellanox's virtual functions, which only their ID gives away inside a guest.
var guestFunctions = []string{
	"15b3:1004", "15b3:1012", "15b3:1014", "15b3:1016", "15b3:1018", "15b3:101a", "15b3:101c", "15b3:101e",
}

func (t kernelTree) adapterDir(name string) sysfs.Dir { return t.sys.Sub("class", "infiniband", name) }

func softwareDriver(adapter sysfs.Dir) string { return softwareDrivers[adapter.Text("node_desc")] }

func (t kernelTree) adapter(name, kernel string, networks map[string][]netip.Prefix) Adapter {
	dir := t.adapterDir(name)
	device := dir.Sub("device")
	a := Adapter{Name: name, Board: dir.Text("board_id"), Firmware: dir.Text("fw_ver"), Driver: softwareDriver(dir), Ports: []Port{}}
	_ = a.GUID.UnmarshalText([]byte(dir.Text("node_guid"))) // unknown at an error
	if a.Software = a.Driver != ""; !a.Software {
		a.Driver = cmp.Or(device.Link("driver/module"), device.Link("driver"))
		a.PCIe = readPCIe(device)
		a.Interrupts = t.interrupts(device)
	}
	if module := t.sys.Sub("module"); a.Driver != "" && module.Has(a.Driver) {
		a.DriverVersion = cmp.Or(module.Sub(a.Driver).Text("version"), kernel)
	}
	for _, number := range portNumbers(dir) {
		port := readPort(dir, number)
		if port.Interface != "" {
			netdev := t.sys.Sub("class", "net", port.Interface)
			port.MTU, port.InterfaceDown = netdev.Int("mtu"), sysfs.InterfaceDown(netdev.Text("operstate"))
			if attached := networks[port.Interface]; len(attached) > 0 {
				port.Network = attached[0]
			}
		}
		a.Ports = append(a.Ports, port)
	}
	return a
}

func readPCIe(device sysfs.Dir) *PCIe {
	if !device.Has("current_link_width") && !device.Has("current_link_speed") && !device.Has("numa_node") {
		return nil
	}
	p := &PCIe{NUMANode: -1, LocalCPUs: device.CPUList("local_cpulist")}
	if address := filepath.Base(string(device.Resolve())); strings.Contains(address, ":") {
		p.Address = address
	}
	if node, ok := device.Uint("numa_node", 16); ok {
		p.NUMANode = int(node)
	}
	if vendor := device.Int("vendor"); vendor != 0 {
		p.ID = fmt.Sprintf("%04x:%04x", vendor, device.Int("device"))
	}
	if p.Virtual = device.Has("physfn") || slices.Contains(guestFunctions, p.ID); p.Virtual {
		return p
	}
	lanes := func(name string) int {
		if n := device.Int(name); n <= 32 { // 63 and 255 stand for unknown
			return n
		}
		return 0
	}
	p.Speed, p.MaxSpeed = sysfs.LaneSpeed(device.Text("current_link_speed")), sysfs.LaneSpeed(device.Text("max_link_speed"))
	p.Width, p.MaxWidth = lanes("current_link_width"), lanes("max_link_width")
	return p
}

func (t kernelTree) interrupts(device sysfs.Dir) []Interrupt {
	var interrupts []Interrupt
	for _, number := range device.Sub("msi_irqs").Numbers() {
		irq := t.proc.Sub("irq", strconv.Itoa(number))
		// The second is only where it may go, and all that some machines tell.
		if cpus := cmp.Or(irq.CPUList("effective_affinity_list"), irq.CPUList("smp_affinity_list")); cpus != "" {
			interrupts = append(interrupts, Interrupt{number, cpus})
		}
	}
	return interrupts
}
