// Package exampletest holds what the examples' tests share.
package exampletest

import (
	"runtime"
	"testing"
)

// EachTransport runs test once for each transport, with DARTER_TRANSPORT naming it.
// That changes the environment, so t must not be parallel.
func EachTransport(t *testing.T, test func(t *testing.T, transport string)) {
	for _, transport := range []string{"shm", "iwarp", "roce"} {
		t.Run(transport, func(t *testing.T) {
			if transport == "shm" && runtime.GOOS != "linux" {
				t.Skip("shm needs Linux")
			}
			t.Setenv("DARTER_TRANSPORT", transport)
			test(t, transport)
		})
	}
}
