package diag

import "time"

// A Subnet is an InfiniBand fabric, as seen from one port. It belongs to the caller.
type Subnet struct {
	// SchemaVersion is [SchemaVersion].
	SchemaVersion int `json:"schema_version"`
	// Time is when the walk began, by the clock of the host that made it.
	Time time.Time `json:"time"`
	// Origin is the port that it began at.
	Origin LinkEnd `json:"origin"`
	// Nodes is its switches, adapters and routers, sorted by GUID.
	Nodes []SubnetNode `json:"nodes"`
	// Links has each cable once, sorted by its ends.
	Links []Link `json:"links"`
	// Managers is the subnet managers that run in it.
	Managers []Manager `json:"managers,omitzero"`
	// Duplicates is the nodes that have the GUID of one in Nodes. The walk stops at them.
	Duplicates []Duplicate `json:"duplicates,omitzero"`
	// Gaps is what the walk couldn't learn. With none, the rest is complete.
	Gaps []Gap `json:"gaps,omitzero"`
}

// A SubnetNode is a switch, an adapter or a router. It belongs to the caller.
type SubnetNode struct {
	// GUID names it.
	GUID GUID `json:"guid"`
	// Kind is "switch", "adapter" or "router".
	Kind string `json:"kind"`
	// Description is what it calls itself. An adapter's usually starts with its host's name.
	Description string `json:"description"`
	// VendorID is its maker's OUI.
	VendorID uint32 `json:"vendor_id,omitzero"`
	// DeviceID is the maker's number for its chip.
	DeviceID uint16 `json:"device_id,omitzero"`
	// PortCount is how many ports it has for cables.
	PortCount int `json:"port_count,omitzero"`
	// Ports is those that are up in this subnet, and a switch's own port 0, sorted by number.
	Ports []SubnetPort `json:"ports,omitzero"`
}

// A SubnetPort is a port of a [SubnetNode]. It belongs to the caller.
type SubnetPort struct {
	// Number counts from 1. Port 0 is inside a switch, and has its GUID and LID.
	Number int `json:"number"`
	// GUID is the port's own.
	GUID GUID `json:"guid,omitzero"`
	// LID is its first address, or zero if it has none.
	LID uint16 `json:"lid,omitzero"`
	// LMC gives it 1<<LMC addresses in all.
	LMC uint8 `json:"lmc,omitzero"`
	// State is as in [Port].
	State string `json:"state,omitzero"`
	// MaxWidth is the most lanes that it supports.
	MaxWidth int `json:"max_width,omitzero"`
	// MaxSpeed names the highest rate that it supports on a lane, such as "HDR".
	MaxSpeed string `json:"max_speed,omitzero"`
	// Counters is nil if they couldn't be read, or weren't asked for.
	Counters Counters `json:"counters,omitzero"`
	// Rises has the error counters that rose between two readings, each with by how much.
	Rises map[string]uint64 `json:"rises,omitzero"`
}

// A Link is a cable that is up. It is a plain value.
type Link struct {
	// Ends is the ports that it joins, the one with the lower GUID first.
	Ends [2]LinkEnd `json:"ends"`
	// Width is the number of lanes.
	Width int `json:"width"`
	// Speed names the lanes' rate, such as "EDR".
	Speed string `json:"speed"`
}

// A LinkEnd is a port of a [SubnetNode]. It is a plain value.
type LinkEnd struct {
	// GUID is the node's.
	GUID GUID `json:"guid"`
	// Port is its number.
	Port int `json:"port"`
}

// A Manager is a subnet manager. It is a plain value.
type Manager struct {
	// At is the port that it runs on.
	At LinkEnd `json:"at"`
	// State is "master", "standby", "discovering" or "inactive", or empty if it didn't answer.
	State string `json:"state,omitzero"`
	// Priority is from 0 to 15. The highest becomes master.
	Priority int `json:"priority"`
}

// A Duplicate is a node with the GUID of another. It is a plain value.
type Duplicate struct {
	// GUID is what the two share.
	GUID GUID `json:"guid"`
	// Description is what this one calls itself.
	Description string `json:"description"`
	// Beyond is the port whose cable leads to it.
	Beyond LinkEnd `json:"beyond"`
}

// A Gap is a question that a walk got no answer to. It is a plain value.
type Gap struct {
	// At is the port that it was about, or whose cable leads to the node that it was for.
	At LinkEnd `json:"at"`
	// Reason says what is missing, and why.
	Reason string `json:"reason"`
}
