package selftest

import (
	"testing"

	"github.com/darter-rdma/darter/internal/app/transport"
)

func TestOnlyAnAdapterThatIsThereMustWork(t *testing.T) {
	for adapter, want := range map[string]Outcome{"": Skipped, "mlx5_0": Failed} {
		r := Result{Device: transport.Device{Transport: transport.Hardware, Adapter: adapter}, Reason: "unusable"}
		if got := r.judge(false, false); got != want {
			t.Errorf("the adapter %q has %s, want %s", adapter, got, want)
		}
	}
}

func TestTooLittleLockedMemoryIsNoFailure(t *testing.T) {
	for failure, want := range map[string]Outcome{"raise that with ulimit -l unlimited": Skipped, "a wrong byte": Failed} {
		p := part{depth: checkDepth}
		if p.Errorf("%s", failure); p.Outcome != want {
			t.Errorf("%q has %s, want %s", failure, p.Outcome, want)
		}
	}
}
