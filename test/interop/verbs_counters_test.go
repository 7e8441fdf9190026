//go:build interop

package interop

import (
	"encoding/json"
	"path/filepath"
	"strings"

	"github.com/darter-rdma/darter/internal/rig"
)

const countersFile = "counters"

// counting has the actor's processes leave Darter's counters when they end.
func (a *actor) counting() *actor {
	a.env = append(a.env, "DARTER_COUNTERS="+filepath.Join(a.scratch, countersFile))
	return a
}

// carried returns the bytes of the requests that each process has made, all of which must have been on one device.
func (a *actor) carried(device string) (byProcess map[int]uint64) {
	a.t.Helper()
	byProcess = make(map[int]uint64)
	for line := range strings.Lines(a.read(countersFile)) {
		var report struct {
			PID      int
			Device   string
			Counters map[string]uint64
		}
		rig.Check(a.t, json.Unmarshal([]byte(line), &report))
		for _, op := range []string{"send", "write", "read", "atomic"} {
			if bytes := report.Counters[op+"_bytes"]; bytes > 0 {
				byProcess[report.PID] += bytes
				if report.Device != device {
					a.t.Fatalf("%s used %s, want only %s", a.line, report.Device, device)
				}
			}
		}
	}
	return byProcess
}
