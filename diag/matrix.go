package diag

import "time"

// A Matrix has the results of probes between hosts. It belongs to the caller.
type Matrix struct {
	// SchemaVersion is [SchemaVersion].
	SchemaVersion int `json:"schema_version"`
	// Time is when the probes began.
	Time time.Time `json:"time"`
	// Hosts has the names of its rows, and of its columns.
	Hosts []string `json:"hosts"`
	// Aliases has the names that Hosts leaves out.
	Aliases []Alias `json:"aliases,omitzero"`
	// Probes has the pairs that were tried, each once.
	Probes []Probe `json:"probes"`
	// Findings blames the hosts that bad pairs share, and lists the bad pairs that share none,
	// and the agents that failed.
	Findings []Finding `json:"findings"`
}

// A Probe is small and large transfers between two hosts, both ways. It is a plain value.
type Probe struct {
	// From is the place in [Matrix.Hosts] of the one that dialled.
	From int `json:"from"`
	// To is the other's.
	To int `json:"to"`
	// Transport is the one that they took.
	Transport string `json:"transport,omitzero"`
	// NoAdapter says why that is TCP, if both hosts have an adapter.
	NoAdapter string `json:"no_adapter,omitzero"`
	// Latency is half the median round trip of a small message, in µs.
	Latency float64 `json:"latency_us,omitzero"`
	// Bandwidth is that of one large message there and back, in bytes a second.
	Bandwidth float64 `json:"bytes_per_s,omitzero"`
	// FailedAt is "connect", "small" or "large", or empty if all bytes came right.
	FailedAt string `json:"failed_at,omitzero"`
	// Reason is the error.
	Reason string `json:"reason,omitzero"`
}
