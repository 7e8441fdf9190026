package diag

// A Subnet is an InfiniBand fabric, as seen from one port. It belongs to the caller.
type Subnet struct {
	// SchemaVersion is [SchemaVersion].
	SchemaVersion int `json:"schema_version"`
	// Nodes is its switches, adapters and routers, sorted by GUID.
	Nodes []SubnetNode `json:"nodes"`
	// Links has each cable once.
	Links []Link `json:"links"`
}

// A SubnetNode is a switch, an adapter or a router. It belongs to the caller.
type SubnetNode struct {
	// GUID names it.
	GUID GUID `json:"guid"`
	// Kind is "switch", "adapter" or "router".
	Kind string `json:"kind"`
	// Description is what it calls itself. An adapter's usually starts with its host's name.
	Description string `json:"description"`
}

// A Link is a cable that is up. It is a plain value.
type Link struct {
	// Ends is the ports that it joins.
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
