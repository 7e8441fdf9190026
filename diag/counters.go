package diag

import "time"

// Counters has a port's counters by the names that Linux gives them, and in the device's units:
// port_xmit_data and port_rcv_data count four-byte words. One that couldn't be read is nil.
// The map belongs to the caller.
type Counters map[string]*uint64

// A Sample is one reading of a node's counters. It belongs to the caller.
type Sample struct {
	// SchemaVersion is [SchemaVersion].
	SchemaVersion int `json:"schema_version"`
	// Time is by the host's clock.
	Time time.Time `json:"time"`
	// Ports is sorted by adapter and number.
	Ports []PortSample `json:"ports"`
}

// A PortSample is one port's part of a [Sample]. It belongs to the caller.
type PortSample struct {
	// Adapter is its adapter's name.
	Adapter string `json:"adapter"`
	// Port is its number.
	Port int `json:"port"`
	// Counters is the standard ones.
	Counters Counters `json:"counters,omitzero"`
	// VendorCounters is the driver's own.
	VendorCounters Counters `json:"vendor_counters,omitzero"`
}

// A Rate is what one port did in a second, on average between two samples. It belongs to the caller.
// A figure is nil if a counter for it is missing, was reset, or is stuck at its maximum.
type Rate struct {
	// Adapter is its adapter's name.
	Adapter string `json:"adapter"`
	// Port is its number.
	Port int `json:"port"`
	// BytesSent is over all lanes.
	BytesSent *float64 `json:"bytes_sent_per_s"`
	// BytesReceived is likewise.
	BytesReceived *float64 `json:"bytes_received_per_s"`
	// PacketsSent counts all kinds.
	PacketsSent *float64 `json:"packets_sent_per_s"`
	// PacketsReceived is likewise.
	PacketsReceived *float64 `json:"packets_received_per_s"`
	// Errors is the sum of its error counters.
	Errors *float64 `json:"errors_per_s"`
}
