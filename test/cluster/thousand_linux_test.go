package cluster

import (
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/diag/agenttest"
	"github.com/darter-rdma/darter/internal/diag/sysfstest"
	"github.com/darter-rdma/darter/internal/rig"
)

// thousandAgents returns the arguments that check 1,000 healthy hosts, and the ten whose agents hang.
func thousandAgents(t testing.TB) (args []string, want map[string][]string) {
	model, err := diag.Inspect(t.Context(), diag.InspectOptions{Sysfs: sysfstest.New(t, 0).Sysfs, Interval: time.Millisecond})
	rig.Check(t, err)
	var agents []*agenttest.Agent
	var hung []string
	for i := range 1000 {
		a := agenttest.Start(t, &agenttest.Host{Inventory: agenttest.Sibling(model, i)}, []byte(secret))
		if agents = append(agents, a); i%100 == 37 {
			a.Hang()
			hung = append(hung, a.Address)
		}
	}
	hostFile := writeFile(t, strings.Join(agenttest.Names(agents), " slots=8\n"))
	return []string{"fabric", "check", "--hosts", "@" + hostFile, "--secret-file", writeFile(t, secret)},
		map[string][]string{"agent-slow": hung}
}

func TestThousandHosts(t *testing.T) {
	if rig.Slowed() {
		t.Skip("it lacks the speed to answer for 1,000 agents at once")
	}
	t.Parallel()
	args, want := thousandAgents(t)
	const timeout = 20 * time.Second // it passes while TestSixtyFourHosts waits too
	start := time.Now()
	got := decoded[report](t, 1, append(args, "--timeout", timeout.String())...)
	wantFindings(t, got.Findings, want)
	if took := time.Since(start); got.Hosts != 1000 || got.Answered != 990 || took > 3*timeout {
		t.Errorf("%d of %d answered in %v; the hung ones should be waited for together", got.Answered, got.Hosts, took)
	}
}

// BenchmarkThousandHosts times the whole command, with its default timeout.
func BenchmarkThousandHosts(b *testing.B) {
	args, want := thousandAgents(b)
	for b.Loop() {
		wantFindings(b, decoded[report](b, 1, args...).Findings, want)
	}
}
