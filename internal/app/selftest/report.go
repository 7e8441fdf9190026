package selftest

import (
	"github.com/darter-rdma/darter/internal/app/transport"
	"github.com/darter-rdma/darter/verbs"
)

// schemaVersion changes when a field of a Report is removed or changes meaning.
const schemaVersion = 1

// An Outcome is how a check ended, or all those of a device.
type Outcome string

const (
	// Passed means, of a device, that no check failed.
	Passed Outcome = "passed"
	// Skipped means that a check wasn't run, or that a device which nobody asked for is unusable.
	Skipped Outcome = "skipped"
	// Failed also covers a crash, and a device that was asked for and is unusable.
	Failed Outcome = "failed"
	// Interrupted means that the checks of a device were stopped before any failed.
	Interrupted Outcome = "interrupted"
)

// A Report is the result of a run. It belongs to the caller.
type Report struct {
	// SchemaVersion is the version of the JSON form.
	SchemaVersion int `json:"schema_version"`
	// Host is where the checks ran.
	Host Host `json:"host"`
	// Devices has an entry for each device that was reached, usable or not.
	Devices []Result `json:"devices"`
}

// A Result is what the checks found on one device. It belongs to the caller.
type Result struct {
	transport.Device
	// Outcome sums up the checks.
	Outcome Outcome `json:"outcome"`
	// Reason says why there are none.
	Reason string `json:"reason,omitzero"`
	// Description is nil if the device is unusable.
	*Description
	// Checks is in the order in which they ran.
	Checks []Check `json:"checks"`
	// Output is the start of what the checks' processes printed, such as a vendor library's warnings.
	Output string `json:"output,omitzero"`
	// Seconds is how long it all took.
	Seconds float64 `json:"seconds"`
}

// A Description is what a bug report needs to know of a device. It is a plain value.
type Description struct {
	// Wire is the protocol that the device speaks.
	Wire string `json:"wire"`
	// Driver is the kernel's, for an adapter that names it.
	Driver string `json:"driver,omitzero"`
	// Firmware is the version, for an adapter that has any.
	Firmware string `json:"firmware,omitzero"`
	// Address is where the checks listen and connect.
	Address string `json:"address"`
	// Capabilities is the device's optional features.
	Capabilities verbs.Capabilities `json:"capabilities"`
	// Limits is the largest values that it accepts.
	Limits verbs.Limits `json:"limits"`
}

// A Check is one case of the conformance suite, played in one way. It is a plain value.
type Check struct {
	// Name is as in "processes/atomic/values".
	Name string `json:"name"`
	// Outcome is Passed, Skipped or Failed.
	Outcome Outcome `json:"outcome"`
	// Reason says why it didn't pass, perhaps in several lines.
	Reason string `json:"reason,omitzero"`
}

// Count returns how many checks ended in one way.
func (r *Result) Count(outcome Outcome) (n int) {
	for _, c := range r.Checks {
		if c.Outcome == outcome {
			n++
		}
	}
	return n
}
