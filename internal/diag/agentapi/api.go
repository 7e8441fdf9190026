// Package agentapi is the protocol between agents and their clients: JSON over HTTP, in which
// both ends prove that they know a secret. See docs/cluster.md.
//
// Its messages are plain data, and its functions are safe for concurrent use.
package agentapi

import (
	"net/netip"
	"time"
)

// Version is that of the protocol. Every reply has it in the header [VersionHeader].
const (
	Version       = "1"
	VersionHeader = "Darter-Agent"
)

// The default ports.
const (
	Port      = 7473
	ProbePort = 7472
)

// The routes.
const (
	HealthPath    = "/healthz"
	MetricsPath   = "/metrics"
	HelloPath     = "/v1/hello"
	InventoryPath = "/v1/inventory"
	CountersPath  = "/v1/counters"
	SubnetsPath   = "/v1/subnets"
	ReachPath     = "/v1/reach"
	ProbePath     = "/v1/probe"
)

// The limits.
const (
	MaxRequest      = 64 << 10         // bytes
	MaxReply        = 8 << 20          // bytes
	MaxSubnetsReply = 128 << 20        // bytes
	MaxTargets      = 256              // in a ReachRequest
	MaxInterval     = 10 * time.Second // between the two readings of a host's counters
	MaxTimeout      = time.Minute      // of a probe's message, or an attempt to connect
)

// WalkBudget returns how long all the walks of one check may take, given the time that an agent has to answer.
func WalkBudget(timeout time.Duration) time.Duration { return max(20*timeout, time.Minute) }

// Hello says how other agents get to this one. It fits in one small packet, so that a host
// that loses large ones can still be probed.
type Hello struct {
	// Instance differs for every run of every agent.
	Instance string `json:"instance"`
	// Listen is what the API is bound to.
	Listen netip.AddrPort `json:"listen"`
	// Probe is where it answers probes.
	Probe netip.AddrPort `json:"probe"`
	// Adapter reports whether its probes should use one: it has opened one, or its host has an active port.
	Adapter bool `json:"adapter"`
}

// IsTarget reports whether an address is that of one port of one host.
func IsTarget(target netip.AddrPort) bool {
	address := target.Addr().Unmap()
	return address.IsValid() && !address.IsUnspecified() && !address.IsMulticast() && target.Port() != 0
}

// A ReachRequest asks an agent to connect to some addresses, and to hang up without sending anything.
type ReachRequest struct {
	Targets       []netip.AddrPort `json:"targets"`
	TimeoutMillis int64            `json:"timeout_ms"`
}

// A ReachReply has a result for each target, in order.
type ReachReply struct {
	Results []ReachResult `json:"results"`
}

// A ReachResult is zero if the connection was made.
type ReachResult struct {
	// Refused means that the address answered, but has no such port.
	Refused bool   `json:"refused,omitzero"`
	Error   string `json:"error,omitzero"`
}

// A ProbeRequest asks an agent to exchange messages with another.
type ProbeRequest struct {
	// Target is the other's [Hello.Probe].
	Target netip.AddrPort `json:"target"`
	// Transport is empty for the best.
	Transport string `json:"transport,omitzero"`
	// TimeoutMillis is for each message to come back. Connecting has twice as long.
	TimeoutMillis int64 `json:"timeout_ms"`
}

// ProbeTimeouts is how many of its timeouts a whole probe stays under.
const ProbeTimeouts = 5

// The steps of a probe.
const (
	StepConnect = "connect"
	StepSmall   = "small"
	StepLarge   = "large"
)

// A ProbeResult has what was measured, up to the step that failed, if one did.
type ProbeResult struct {
	Transport string `json:"transport,omitzero"`
	// NoAdapter says why the prober's adapter was passed over for TCP.
	NoAdapter string  `json:"no_adapter,omitzero"`
	Latency   float64 `json:"latency_us,omitzero"`
	Bandwidth float64 `json:"bytes_per_s,omitzero"`
	FailedAt  string  `json:"failed_at,omitzero"`
	Reason    string  `json:"reason,omitzero"`
}

// A Problem is the body of a reply whose status isn't 200.
type Problem struct {
	Error string `json:"error"`
}
