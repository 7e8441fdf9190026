package diag_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/diag/agentapi"
	"github.com/darter-rdma/darter/internal/diag/agenttest"
)

// startAgents starts n agents of hosts with one InfiniBand adapter each, whose GUID is the host's number plus 1.
func startAgents(t *testing.T, n int, adjust func(int, *agenttest.Host)) (agents []*agenttest.Agent) {
	for i := range n {
		host := &agenttest.Host{Inventory: &diag.Inventory{SchemaVersion: diag.SchemaVersion, Adapters: []diag.Adapter{{
			Name: "mlx5_0", GUID: diag.GUID(i + 1), Ports: []diag.Port{{Number: 1, LinkLayer: "infiniband", PhysicalState: "link-up"}},
		}}}}
		adjust(i, host)
		agents = append(agents, agenttest.Start(t, host, nil))
	}
	return agents
}

func asTheyAre(int, *agenttest.Host) {}

func openCluster(t testing.TB, hosts []string, timeout time.Duration) *diag.Cluster {
	cluster, err := diag.NewCluster(diag.ClusterOptions{Hosts: hosts, Timeout: timeout})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cluster.Close() })
	return cluster
}

func TestBadClusterOptions(t *testing.T) {
	for want, options := range map[string]diag.ClusterOptions{
		"from 1 to": {},
		"twice":     {Hosts: []string{"a", "A:7473"}},
		"neither":   {Hosts: []string{"a/b"}},
		"timeout":   {Hosts: []string{"a"}, Timeout: -1},
	} {
		if _, err := diag.NewCluster(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", options, err, want)
		}
	}
}

func TestSampleSortsFailures(t *testing.T) {
	agents := startAgents(t, 3, func(i int, host *agenttest.Host) {
		if i == 1 {
			host.Sample = func() *diag.Sample { return &diag.Sample{SchemaVersion: 2} }
		}
	})
	agents[2] = agenttest.Start(t, new(agenttest.Host), []byte("a secret that the client lacks"))
	samples, err := openCluster(t, agenttest.Names(agents), time.Minute).Sample(t.Context())
	if err != nil || len(samples[0].Sample.Ports) != 1 || samples[0].Failure != nil {
		t.Fatalf("got %+v, %v", samples, err)
	}
	for i, id := range map[int]string{1: "agent-version", 2: "agent-refused"} {
		if s := samples[i]; s.Name != agents[i].Address || s.Sample != nil || s.Failure.ID != id {
			t.Errorf("got %+v with %+v, want %s", s, s.Failure, id)
		}
	}
	agents[0].Hang()
	samples, err = openCluster(t, agenttest.Names(agents[:1]), 50*time.Millisecond).Sample(t.Context())
	if err != nil || samples[0].Failure.ID != "agent-slow" {
		t.Errorf("got %+v, %v", samples, err)
	}
}

func TestCancellingIsNoFinding(t *testing.T) {
	agents := startAgents(t, 2, asTheyAre)
	agents[1].Hang()
	cluster := openCluster(t, agenttest.Names(agents), time.Minute)
	for name, call := range map[string]func(context.Context) error{
		"Survey": func(ctx context.Context) error { _, err := cluster.Survey(ctx); return err },
		"Sample": func(ctx context.Context) error { _, err := cluster.Sample(ctx); return err },
		"Probe":  func(ctx context.Context) error { _, err := cluster.Probe(ctx, diag.ProbeOptions{}); return err },
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		if err := call(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s: got %v", name, err)
		}
		cancel()
	}
}

func TestSurveyWalksEachSubnetOnce(t *testing.T) {
	t.Parallel()
	subnetOf := func(guids ...diag.GUID) []diag.Subnet {
		subnet := diag.Subnet{SchemaVersion: diag.SchemaVersion}
		for _, guid := range guids {
			subnet.Nodes = append(subnet.Nodes, diag.SubnetNode{GUID: guid})
		}
		return []diag.Subnet{subnet}
	}
	// The first can't walk, and neither can any of the last five, which are in a third subnet.
	agents := startAgents(t, 10, func(i int, host *agenttest.Host) {
		host.Subnets = map[int][]diag.Subnet{1: subnetOf(1, 2, 3), 2: subnetOf(1, 2, 3), 3: subnetOf(4, 5), 4: subnetOf(4, 5)}[i]
	})
	alias := strings.Replace(agents[0].Address, "127.0.0.1", "localhost", 1)
	snapshot, err := openCluster(t, append(agenttest.Names(agents), alias), time.Minute).Survey(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var walks []int32
	for _, a := range agents {
		walks = append(walks, a.Walks.Load())
	}
	simulated := slices.DeleteFunc(snapshot.Subnets, func(s diag.Subnet) bool { return s.Nodes[0].GUID > 10 })
	if !slices.Equal(walks, []int32{1, 1, 0, 1, 0, 1, 1, 0, 0, 0}) || len(simulated) != 2 ||
		!strings.Contains(snapshot.Unwalked, agents[5].Address) || len(snapshot.Hosts) != len(agents) {
		t.Errorf("%v walks gave %d subnets of %d hosts, and %q", walks, len(simulated), len(snapshot.Hosts), snapshot.Unwalked)
	}
	if !slices.Equal(snapshot.Aliases, []diag.Alias{{Name: alias, SameAs: agents[0].Address}}) {
		t.Errorf("the aliases are %v", snapshot.Aliases)
	}
}

func TestAReplyOfCountlessValuesIsRefused(t *testing.T) {
	odd := httptest.NewServer(agentapi.Guard(nil, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"schema_version":1,"ports":[{}`+strings.Repeat(",{}", 1<<16)+"]}")
	})))
	defer odd.Close()
	samples, err := openCluster(t, []string{odd.Listener.Addr().String()}, time.Minute).Sample(t.Context())
	if err != nil || samples[0].Failure == nil || !strings.Contains(samples[0].Failure.Reason, "too large") {
		t.Errorf("got %v, %v", samples[0].Failure, err)
	}
}

func TestProbeSparesAHopelessHost(t *testing.T) {
	const hosts, bad, tcpOnly = 12, 3, 7
	addresses := make(chan []string, 1)
	agents := startAgents(t, hosts, func(i int, host *agenttest.Host) {
		host.Adapter = true
		host.Echo = func(target string) agentapi.ProbeResult {
			names := <-addresses
			addresses <- names
			switch pair := []int{i, slices.Index(names, target)}; {
			case slices.Contains(pair, bad):
				return agentapi.ProbeResult{FailedAt: agentapi.StepLarge, Reason: "no answer"}
			case slices.Contains(pair, tcpOnly):
				return agentapi.ProbeResult{Transport: "iwarp", NoAdapter: "no route"}
			}
			return agentapi.ProbeResult{Transport: "ibverbs"}
		}
	})
	addresses <- agenttest.Names(agents)
	m, err := openCluster(t, agenttest.Names(agents), time.Minute).Probe(t.Context(), diag.ProbeOptions{})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, f := range m.Findings {
		for _, place := range f.Places {
			got = append(got, f.ID, place.Host)
		}
	}
	want := []string{"probe-host", agents[bad].Address, "probe-fallback", agents[tcpOnly].Address}
	if pairs := (hosts-1)*(hosts-2)/2 + 4; !slices.Equal(got, want) || len(m.Probes) != pairs {
		t.Errorf("%d probes gave %v, want %d and %v", len(m.Probes), got, pairs, want)
	}
}

func TestProbeBlamesAnEmptyHelloOnItsSender(t *testing.T) {
	odd := httptest.NewServer(agentapi.Guard(nil, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "{}")
	})))
	defer odd.Close()
	hosts := append(agenttest.Names(startAgents(t, 3, asTheyAre)), odd.Listener.Addr().String())
	m, err := openCluster(t, hosts, time.Minute).Probe(t.Context(), diag.ProbeOptions{})
	if err != nil || len(m.Probes) != 3 || len(m.Findings) != 1 || len(m.Findings[0].Places) != 1 || m.Findings[0].Places[0].Host != hosts[3] {
		t.Errorf("got %+v, %v", m, err)
	}
}
