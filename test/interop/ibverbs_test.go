//go:build interop

package interop

import (
	"fmt"
	"testing"
)

// An adapter is one of the kernel's software devices, which libibverbs takes for hardware.
type adapter struct{ driver, name, wire string }

var adapters = []adapter{{"rxe", "rxe0", "roce"}, {"siw", "siw0", "iwarp"}}

// TestIbverbs runs Darter inside two guests, on the provider ibverbs.
func TestIbverbs(t *testing.T) {
	for _, a := range adapters {
		t.Run(a.driver, func(t *testing.T) {
			if bootLab(t, a.driver, 2); !inside() {
				build(t, "darter", "build", "../../cmd/darter")
				writeSamples(t)
				firstGuest.install(t, "darter", "secret")
				secondGuest.install(t, "darter", "secret")
			}
			t.Run("command", a.useCommand)
			t.Run("copy-with-software", a.copyWithSoftware)
			t.Run("copy-between-adapters", a.copyBetweenAdapters)
			t.Run("inventory", a.agreeWithDevinfo)
			if a.driver == "rxe" {
				t.Run("top", a.watchTraffic)
			}
			t.Run("suites", a.runSuites)
			t.Run("locked-memory", a.limitLockedMemory)
			t.Run("no-permission", a.denyPermission)
			// These leave the first guest without a network.
			t.Run("no-address", a.removeAddresses)
			t.Run("port-down", a.takePortDown)
		})
	}
}

func (a adapter) useCommand(t *testing.T) {
	firstGuest.start(t, "./darter info --peer "+secondGuest.address).
		expect(0, fmt.Sprintf("ibverbs %s: usable\n  wire       %s\n  addresses  %s", a.name, a.wire, firstGuest.address))
	firstGuest.start(t, "./darter info --json").expect(0, fmt.Sprintf(`"adapter": %q`, a.name))
	firstGuest.start(t, "DARTER_IBVERBS_ADAPTER=mlx5_0 ./darter bench").expect(2, `"mlx5_0", which is not one of `+a.name)
	firstGuest.start(t, "DARTER_IBVERBS_ADAPTER=mlx5_0 ./darter info").expect(0, "ibverbs "+a.name+": usable")
	firstGuest.start(t, "./darter selftest -v --device "+a.name+" --run connect/addresses").expect(0, "passed     processes/connect/addresses", " 0 failed")

	const cases = " --op send,write,read,tag,fadd,stream --mode latency --duration 1ms --json"
	results := []string{`"transport":"ibverbs","op":"send"`, `"transport":"ibverbs","op":"stream"`}
	firstGuest.start(t, "./darter bench --device "+a.name+cases).expect(0, results...)

	// The listener runs until its client leaves a file.
	done := shared("bench-done")
	listener := secondGuest.start(t, fmt.Sprintf(`./darter bench --secret-file secret --listen %s:0 &
		until [[ -e %q ]]; do sleep 0.2; done; kill $!; wait $!`, secondGuest.address, done))
	firstGuest.start(t, fmt.Sprintf(`trap ': >%q' EXIT; ./darter bench --secret-file secret --connect %s --transport ibverbs --traffic-class 104 %s`,
		done, listener.listening(), cases)).expect(0, results...)
	listener.expect(0)
}
