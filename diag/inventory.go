package diag

import (
	"net/netip"
	"time"
)

// An Inventory is what one host has, at one time. It belongs to the caller. A field that couldn't be read is zero.
type Inventory struct {
	// SchemaVersion is [SchemaVersion].
	SchemaVersion int `json:"schema_version"`
	// Hostname is what the host calls itself.
	Hostname string `json:"hostname"`
	// Kernel is the release of its kernel.
	Kernel string `json:"kernel,omitzero"`
	// BootID is new at each boot. Agents that share it are on one machine.
	BootID string `json:"boot_id,omitzero"`
	// CPUs is the cores that are online, as a list such as "0-31".
	CPUs string `json:"cpus,omitzero"`
	// DarterVersion is that of the program that looked.
	DarterVersion string `json:"darter_version,omitzero"`
	// Time is when the counters were read, by the host's clock.
	Time time.Time `json:"time"`
	// Adapters is sorted by name.
	Adapters []Adapter `json:"adapters"`
	// Transports is Darter's own devices.
	Transports []Transport `json:"transports,omitzero"`
	// Addresses is what Darter advertises to peers, best first.
	Addresses []netip.Addr `json:"addresses,omitzero"`
	// LockedMemory is how many bytes the process may lock: -1 for no limit, as with CAP_IPC_LOCK,
	// and nil if unknown.
	LockedMemory *int64 `json:"locked_memory_bytes,omitzero"`
	// Earlier is an older reading of the counters, which shows the ones that rise.
	Earlier *Sample `json:"earlier,omitzero"`
}

// A Transport is one of Darter's own devices. It is a plain value.
type Transport struct {
	// Name is such as "shm".
	Name string `json:"name"`
	// Adapter is set if the device is one of the host's adapters.
	Adapter string `json:"adapter,omitzero"`
	// Usable reports whether it opens, and can connect.
	Usable bool `json:"usable"`
	// Reason says why not.
	Reason string `json:"reason,omitzero"`
}

// An Adapter is an RDMA device of the kernel. It belongs to the caller.
type Adapter struct {
	// Name is such as "mlx5_0".
	Name string `json:"name"`
	// GUID is its own, as a node of the fabric.
	GUID GUID `json:"guid,omitzero"`
	// Board is the vendor's name for the type of board, which decides the firmware that fits.
	Board string `json:"board,omitzero"`
	// Firmware is its version.
	Firmware string `json:"firmware,omitzero"`
	// Driver is the kernel module.
	Driver string `json:"driver,omitzero"`
	// DriverVersion is the module's own version, or for one that came with the kernel, the kernel's.
	DriverVersion string `json:"driver_version,omitzero"`
	// Software reports whether the kernel plays the device on a network interface, as with rxe and siw.
	Software bool `json:"software,omitzero"`
	// PCIe is nil for a software device.
	PCIe *PCIe `json:"pcie,omitzero"`
	// Interrupts is its vectors that are in use.
	Interrupts []Interrupt `json:"interrupts,omitzero"`
	// Ports is sorted by number.
	Ports []Port `json:"ports"`
}

// PCIe is an adapter's place in its host. It belongs to the caller.
type PCIe struct {
	// Address is such as "0000:3b:00.0".
	Address string `json:"address"`
	// ID is the vendor and the device, such as "15b3:101b".
	ID string `json:"id,omitzero"`
	// Virtual reports whether it is a virtual function, which has no link or LID of its own.
	Virtual bool `json:"virtual,omitzero"`
	// Speed is that of each lane, in GT/s.
	Speed float64 `json:"speed_gts,omitzero"`
	// MaxSpeed is the most that the adapter can do.
	MaxSpeed float64 `json:"max_speed_gts,omitzero"`
	// Width is the number of lanes.
	Width int `json:"width,omitzero"`
	// MaxWidth is the most that the adapter can use.
	MaxWidth int `json:"max_width,omitzero"`
	// NUMANode is -1 if the host doesn't say.
	NUMANode int `json:"numa_node"`
	// LocalCPUs is the cores of that node, as a list such as "0-7,16-23".
	LocalCPUs string `json:"local_cpus,omitzero"`
}

// An Interrupt is one vector of an adapter. It is a plain value.
type Interrupt struct {
	// Number is the kernel's.
	Number int `json:"number"`
	// CPUs is the cores that serve it, as a list such as "0-3".
	CPUs string `json:"cpus"`
}

// A Port is one of an adapter's. It belongs to the caller.
type Port struct {
	// Number counts from 1.
	Number int `json:"number"`
	// State is "down", "init", "armed" or "active".
	State string `json:"state,omitzero"`
	// PhysicalState is such as "polling", "disabled" or "link-up".
	PhysicalState string `json:"physical_state,omitzero"`
	// LinkLayer is "infiniband" or "ethernet".
	LinkLayer string `json:"link_layer,omitzero"`
	// Rate is that of all lanes together, in Gb/s.
	Rate float64 `json:"rate_gbps,omitzero"`
	// Width is the number of lanes.
	Width int `json:"width,omitzero"`
	// Speed names the lanes' rate, such as "EDR".
	Speed string `json:"speed,omitzero"`
	// Interface is its network interface: on RoCE, that of its first address, which may be a VLAN's.
	Interface string `json:"interface,omitzero"`
	// InterfaceDown reports whether that is known to be down, as IPoIB's is where only RDMA is used.
	InterfaceDown bool `json:"interface_down,omitzero"`
	// MTU is that interface's, in bytes.
	MTU int `json:"mtu,omitzero"`
	// Network is the IPv4 network to which that interface is attached.
	Network netip.Prefix `json:"network,omitzero"`
	// LID is its address in an InfiniBand subnet.
	LID uint16 `json:"lid,omitzero"`
	// ManagerLID is that of the subnet's master.
	ManagerLID uint16 `json:"manager_lid,omitzero"`
	// GIDs is the entries of its table that are set.
	GIDs []GIDEntry `json:"gids,omitzero"`
	// PartitionKeys is likewise.
	PartitionKeys []uint16 `json:"partition_keys,omitzero"`
	// Counters is the standard ones.
	Counters Counters `json:"counters,omitzero"`
	// VendorCounters is the driver's own.
	VendorCounters Counters `json:"vendor_counters,omitzero"`
	// InterfaceCounters is the traffic of a software device's interface, RDMA or not.
	InterfaceCounters Counters `json:"interface_counters,omitzero"`
}

// The values of a [Port]'s fields that rules depend on.
const (
	portDown        = "down"
	portActive      = "active"
	layerInfiniBand = "infiniband"
	layerEthernet   = "ethernet"
)

// A GIDEntry is an entry of a port's table of addresses. It is a plain value.
type GIDEntry struct {
	// Index is its place there.
	Index int `json:"index"`
	// Address is the GID.
	Address netip.Addr `json:"address"`
	// RoCEVersion is 1 or 2, or zero off RoCE.
	RoCEVersion int `json:"roce_version,omitzero"`
}
