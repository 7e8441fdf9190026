// Package rig is the scaffolding of tests that need real processes: roles that
// the test binary plays in children, which can be frozen, killed and confined;
// counts of what a process holds and spends; and verbs objects that fail the test
// at an error and are closed when it ends.
//
// It serves Darter's own tests, on Linux, and promises no compatibility. Its
// values belong to the goroutine of the test that made them.
package rig
