package diag

// A Finding is one thing that is wrong, in all the places that have it. It belongs to the caller.
type Finding struct {
	// ID names its kind, such as "firmware-mismatch", and is the same in every release.
	ID string `json:"id"`
	// Severity says how much it matters.
	Severity Severity `json:"severity"`
	// Summary says what is wrong, in a line.
	Summary string `json:"summary"`
	// Places says where.
	Places []Place `json:"places"`
	// Cure says what to do.
	Cure string `json:"cure"`
}

// A Severity says how much a finding matters. It is a plain value.
type Severity string

// The severities.
const (
	Warning  Severity = "warning"  // It costs speed, or may soon fail.
	Critical Severity = "critical" // Transfers fail.
)

// A Place is a host or a node of the fabric, or a part of one, that has a fault. It is a plain value.
type Place struct {
	// Host is its [Host.Name], or a fabric node's description.
	Host string `json:"host,omitzero"`
	// GUID is set for a node of the fabric.
	GUID GUID `json:"guid,omitzero"`
	// Adapter is empty if the fault is the whole host's.
	Adapter string `json:"adapter,omitzero"`
	// Port is zero if it is the whole adapter's.
	Port int `json:"port,omitzero"`
	// Evidence is what was seen there.
	Evidence string `json:"evidence"`
}
