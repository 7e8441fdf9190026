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
	// Aliases has the names that Hosts leaves out.
	Aliases []Alias `json:"aliases,omitzero"`
	// Subnets has the InfiniBand subnets that were walked.
	Subnets []Subnet `json:"subnets,omitzero"`
	// Unwalked says why there is InfiniBand that Subnets lacks. That is no finding.
	Unwalked string `json:"unwalked,omitzero"`
}

// A Host is what one agent answered. It belongs to the caller.
type Host struct {
	// Name is as in the list of hosts.
	Name string `json:"name"`
	// Inventory is nil if the agent failed.
	Inventory *Inventory `json:"inventory,omitzero"`
	// Failure then says how.
	Failure *Failure `json:"failure,omitzero"`
	// Unreached lists the addresses that it advertises and that other hosts couldn't reach.
	Unreached []Unreached `json:"unreached,omitzero"`
	// StalledWalk is the error, if its agent gave its inventory but didn't finish a walk in time.
	StalledWalk string `json:"stalled_walk,omitzero"`
}

// An Alias is a name in the list of hosts at which an earlier name's agent answered. Either one host
// has both names, or the one that was meant wasn't reached. It is a plain value.
type Alias struct {
	// Name is the one that was left out.
	Name string `json:"name"`
	// SameAs is the earlier one.
	SameAs string `json:"same_as"`
}

// String says so in a sentence.
func (a Alias) String() string {
	return a.Name + " is left out, since the agent of " + a.SameAs + " answers there"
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
	// Address is one of [Inventory.Addresses].
	Address netip.Addr `json:"address"`
	// From is the hosts that tried it.
	From []string `json:"from"`
	// Reason is what the first of them met.
	Reason string `json:"reason"`
}
