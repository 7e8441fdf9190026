package diag

// A findingKind is what all findings with one ID share. docs/diagnostics.md has a row for each.
type findingKind struct {
	id       string
	severity Severity
	cure     string
}

// Of agents and whole hosts.
var (
	kindAgentDown = findingKind{"agent-down", Critical,
		"Start darter agent there. If it runs, check the host's name, the agent's --listen and the firewall."}
	kindAgentSlow = findingKind{"agent-slow", Critical,
		"See whether the host is overloaded or its driver hangs (dmesg). Across a slow network, raise --timeout."}
	kindAgentVersion = findingKind{"agent-version", Warning,
		"Run the same release of Darter on every host."}
	kindAgentRefused = findingKind{"agent-refused", Critical,
		"Give the agents and this command the same secret, and use TLS at both ends or at neither."}
	kindAddressUnreachable = findingKind{"address-unreachable", Warning,
		"Peers lose time on such an address. Add a route to it, open the firewall, or remove it from its interface."}
	kindLockedMemory = findingKind{"locked-memory-low", Warning,
		"Set memlock to unlimited: in /etc/security/limits.conf, with LimitMEMLOCK=infinity for a service, or with --ulimit memlock=-1 for a container."}
)

// Of adapters.
var (
	kindAdapterUnusable = findingKind{"adapter-unusable", Critical,
		"Do as the evidence says. Until then, Darter takes a slower transport."}
	kindFirmware = findingKind{"firmware-mismatch", Warning,
		"Put one firmware on all boards of this type with the vendor's tool, such as mstflint, and reset them."}
	kindDriver = findingKind{"driver-mismatch", Warning,
		"Install the same kernel and driver package on every host, and reboot."}
	kindPCIeNarrow = findingKind{"pcie-narrow", Warning,
		"Reseat the adapter, or move it to a slot with all its lanes wired. Check the slot's bifurcation in the BIOS."}
	kindPCIeSlow = findingKind{"pcie-slow", Warning,
		"Move the adapter to a slot of its own generation, or reseat it. Check the slot's speed and power saving in the BIOS."}
	kindInterruptsOneCore = findingKind{"interrupts-one-core", Warning,
		"Run irqbalance, or give each vector a core of its own in /proc/irq/N/smp_affinity_list."}
	kindInterruptsFar = findingKind{"interrupts-far", Warning,
		"Write cores of the adapter's NUMA node to /proc/irq/N/smp_affinity_list, and see that irqbalance doesn't ban them."}
)

// Of ports.
var (
	kindPortDown = findingKind{"port-down", Critical,
		"Check the cable and the switch's port. Enable a disabled port with ibportstate, or on Ethernet with ip link set up."}
	kindNoManager = findingKind{"no-subnet-manager", Critical,
		"Start opensm on one host, or the manager in a switch. If one runs, see its log for why it doesn't reach these ports."}
	kindPortUnconfigured = findingKind{"port-unconfigured", Critical,
		"On InfiniBand, see the subnet manager's log, and have it sweep again. On RoCE, give the interface an IP address."}
	kindPortNarrow = findingKind{"port-narrow", Warning,
		"Some lanes didn't train. Reseat or replace the cable, and check the width that the switch's port allows."}
	kindPortSlow = findingKind{"port-slow", Warning,
		"Check that the cable is rated for the full speed, and that the switch's port allows it."}
	kindErrorsRising = findingKind{"errors-rising", Warning,
		"For symbol, receive and link errors, reseat or replace the cable. For discards, sequence errors and timeouts, look for congestion, and on RoCE check PFC and ECN."}
	kindSaturated = findingKind{"counter-saturated", Warning,
		"It hides whatever happens now. Reset it with perfquery -R, and check again to see whether it rises."}
)

// Of networks.
var (
	kindMTU = findingKind{"mtu-mismatch", Critical,
		"Give all interfaces of the network one MTU, with ip link set IFACE mtu N, and see that the switches allow it."}
	kindIPoIBMTU = findingKind{"ipoib-mtu-mismatch", Warning,
		"RDMA isn't affected, but large IP packets may be lost. Give the interfaces one mode, in /sys/class/net/IFACE/mode, and one MTU."}
	kindRoCEVersion = findingKind{"roce-version-mismatch", Critical,
		"Enable the same versions of RoCE on every adapter, in its driver or firmware. Ends with none in common can't connect."}
	kindPartition = findingKind{"partition-mismatch", Warning,
		"Add the ports' GUIDs to the partition in the subnet manager's partitions.conf, and have it sweep again."}
	kindManagers = findingKind{"manager-mismatch", Critical,
		"Either the subnet is split or it has two masters. Mend the links between its switches, or stop one manager. darter fabric topology lists them."}
	kindDuplicateGUID = findingKind{"duplicate-guid", Critical,
		"Give each adapter its own GUID with the vendor's tool. If this is one host under two names, list it once."}
	kindDuplicateLID = findingKind{"duplicate-lid", Critical,
		"Restart the subnet manager with opensm --reassign_lids. If these are separate subnets, give each its own subnet_prefix."}
)
