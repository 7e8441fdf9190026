package diag

import (
	"net/netip"
	"time"
)

// A Snapshot is a cluster at one time. It belongs to the caller.
type Snapshot struct {
	// SchemaVersion is [SchemaVersion].
	SchemaVersion int `json:"schema_version"`
	// Time is when it was begun.
	Time time.Time `json:"time"`
	// Hosts is in the order asked for.
	Hosts []Host `json:"hosts"`
	// Subnets has the InfiniBand subnets that were walked.
	Subnets []Subnet `json:"subnets,omitzero"`
	// Unwalked says why there is InfiniBand that Subnets lacks. That is no finding.
	Unwalked string `json:"unwalked,omitzero"`
}

// A Host is what one agent answered. It belongs to the caller.
type Host struct {
	// Name is as in the list of hosts.
	Name string `json:"name"`
	// Node is nil if the agent failed.
	Node *Node `json:"node,omitzero"`
	// Failure then says how.
	Failure *Failure `json:"failure,omitzero"`
	// Unreached lists the addresses that it advertises and that other hosts couldn't reach.
	Unreached []Unreached `json:"unreached,omitzero"`
}

// A HostSample is what one agent answered to [Cluster.Sample]. It belongs to the caller.
type HostSample struct {
	// Name is as in the list of hosts.
	Name string `json:"name"`
	// Sample is nil if the agent failed.
	Sample *Sample `json:"sample,omitzero"`
	// Failure then says how.
	Failure *Failure `json:"failure,omitzero"`
}

// A Failure says why an agent gave no answer. It is a plain value.
type Failure struct {
	// ID is that of the finding: "agent-down", "agent-slow", "agent-version" or "agent-refused".
	ID string `json:"id"`
	// Reason is the error.
	Reason string `json:"reason"`
}

// Unreached is an advertised address that is of no use. It belongs to the caller.
type Unreached struct {
	// Address is one of [Node.Addresses].
	Address netip.Addr `json:"address"`
	// From is the hosts that tried it.
	From []string `json:"from"`
	// Reason is what the first of them met.
	Reason string `json:"reason"`
}
