package rig

import (
	"os"
	"slices"
	"testing"
)

// Thorough reports whether the environment asks for every combination of tests and configurations,
// which takes about twice as long as the usual choice.
func Thorough() bool { return os.Getenv("DARTER_TEST_THOROUGH") != "" }

// Usually returns the usual values, and in a thorough run the rest too.
func Usually[T any](usual []T, rest ...T) []T {
	if Thorough() {
		return slices.Concat(usual, rest)
	}
	return usual
}

// Apart is a reporter for the conformance suite that plays its cases between processes only, unless
// the run is thorough. That is enough for a provider's lesser configurations.
type Apart struct{ *testing.T }

// Run implements verbstest.Reporter.
func (a Apart) Run(name string, f func(Apart)) bool {
	return name == "goroutines" && !Thorough() || a.T.Run(name, func(t *testing.T) { f(Apart{t}) })
}
