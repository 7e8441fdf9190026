package datconf

import "slices"

// The environment of a program under darter run.
const (
	// RunVariable is [AnyTransport] or the only one to offer. Either way, other providers' names lead to Darter.
	RunVariable = "DARTER_RUN"
	// StandInVariable is what darter run has put in [OverrideVariable], for the system's libdat2. That file lasts only as
	// long as the first process, so while the two are equal [Load] makes the same entries anew.
	StandInVariable = "DARTER_RUN_STAND_IN"
	// DisplacedVariable is what [OverrideVariable] was before.
	DisplacedVariable = "DARTER_RUN_DISPLACED"
)

// AnyTransport is the value of [RunVariable] that narrows nothing.
const AnyTransport = "any"

// aliasTransport serves aliases unless another is chosen. It alone works within a host and between any two.
const aliasTransport = "iwarp"

// customaryNames are compiled into DAT's test programs and into MPI libraries, so they work with no file too.
var customaryNames = []string{"ofa-v2-ib0", "ofa-v2-mlx4_0-1", "ofa-v2-mlx4_0-1u", "ofa-v2-iwarp", "OpenIB-cma"}

// Override returns the file that the user has named in [OverrideVariable], if any.
func Override(getenv func(string) string) string {
	path := getenv(OverrideVariable)
	if path != "" && path == getenv(StandInVariable) {
		return getenv(DisplacedVariable)
	}
	return path
}

// takeOver leaves only Darter's entries on a transport, and gives them other providers' names too.
func (c *Config) takeOver(transport string) {
	target := aliasTransport
	if transport != AnyTransport {
		target, c.narrowed = transport, transport
	}
	var own []Entry
	var foreign []string
	taken := make(map[string]bool)
	for _, e := range c.Entries {
		if !e.IsDarter() {
			foreign = append(foreign, e.Name)
			continue
		}
		taken[e.Name], e.Library = true, Library                                                      // the run's own, wherever the line says that one is
		if params, _ := ParseParams(e.IAParams); c.narrowed == "" || params.Transport == c.narrowed { // Parse has checked them
			own = append(own, e)
		}
	}
	for _, name := range slices.Concat(foreign, customaryNames) {
		if taken[name] || c.faulty(name) {
			continue
		}
		taken[name] = true
		for _, api := range []Version{V20, V12} {
			alias := Darter(name, api, target)
			alias.Alias = true
			own = append(own, alias)
		}
	}
	c.Entries = own
}
