package iwarp_test

import (
	"testing"
	"time"

	"golang.org/x/sys/windows"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/verbs"
)

func processorTime(t *testing.T) time.Duration {
	var unused, kernel, user windows.Filetime
	rig.Check(t, windows.GetProcessTimes(windows.CurrentProcess(), &unused, &unused, &kernel, &user))
	ticks := func(f windows.Filetime) time.Duration {
		return time.Duration(f.HighDateTime)<<32 | time.Duration(f.LowDateTime)
	}
	return 100 * (ticks(kernel) + ticks(user))
}

// On Linux, test/fault shows this.
func TestIdleConnectionsCostNothing(t *testing.T) {
	host := rig.NewHost(t, opener(iwarp.Options{}))
	ln, memory := host.ListenLocally(), host.Heap(64)
	for range 8 {
		a, b := host.NewEnd(), host.NewEnd()
		a.Join(b, ln)
		a.Do(rig.Request(verbs.OpRead, memory, 8, memory.Remote(32)))
	}
	rig.Eventually(t, "a second passes with no processor time", func() bool {
		before := processorTime(t)
		time.Sleep(time.Second)
		return processorTime(t) == before
	})
}
