package sim

import (
	"flag"
	"testing"
)

var (
	onlySeed  = flag.Uint64("seed", 0, "replay this `seed` of each simulation")
	seedCount = flag.Uint64("seeds", 0, "run this `many` seeds of each simulation")
)

// Seeds runs a test in the worlds of the seeds from 1 to count, or in those that the flags -seeds and -seed
// ask for. It stops at the first that fails or panics, and says how to replay that.
func Seeds(t testing.TB, count uint64, test func(*World)) {
	t.Helper()
	seed := uint64(1)
	if *onlySeed != 0 {
		seed, count = *onlySeed, 1
	} else if *seedCount != 0 {
		count = *seedCount
	}
	defer func() {
		if count > 0 {
			t.Logf("seed %d failed; replay it with -run '^%s$' -seed %[1]d", seed, t.Name())
		}
	}()
	for ; count > 0; seed, count = seed+1, count-1 {
		if test(New(seed)); t.Failed() {
			return
		}
	}
}
