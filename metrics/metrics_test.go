package metrics_test

import (
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/metrics"
)

func open(t *testing.T) *darter.Node {
	node, err := darter.Open(darter.Options{})
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, node.Close()) })
	return node
}

// gather returns the values by the node's label and the name.
func gather(t *testing.T, registry *prometheus.Registry) map[string]float64 {
	families, err := registry.Gather()
	if err != nil {
		t.Error(err)
	}
	values := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			values[metric.GetLabel()[0].GetValue()+" "+family.GetName()] = metric.GetCounter().GetValue() + metric.GetGauge().GetValue()
		}
	}
	return values
}

func TestCountersOutlivePeers(t *testing.T) {
	client, server := open(t), open(t)
	registry := prometheus.NewPedanticRegistry()
	for name, node := range map[string]*darter.Node{"client": client, "server": server} {
		rig.Check(t, prometheus.WrapRegistererWith(prometheus.Labels{"node": name}, registry).Register(metrics.NewCollector(node)))
	}
	ln, err := server.Listen("127.0.0.1:0")
	rig.Check(t, err)

	var scraper sync.WaitGroup
	done := make(chan struct{})
	defer scraper.Wait()
	defer close(done)
	scraper.Go(func() {
		for before := 0.0; ; {
			now := gather(t, registry)["client darter_sent_bytes_total"]
			if now < before {
				t.Errorf("a counter fell from %v to %v", before, now)
			}
			select {
			case <-done:
				return
			default:
				before = now
			}
		}
	})

	const rounds, size = 10, 100
	for round := range rounds {
		near, err := client.Dial(t.Context(), ln.Addr().String())
		rig.Check(t, err)
		far, err := ln.Accept(t.Context())
		rig.Check(t, err, near.Send(t.Context(), 1, make([]byte, size)))
		_, err = far.Recv(t.Context(), 1, make([]byte, size))
		rig.Check(t, err)
		if round > 0 { // the first pair stays
			rig.Check(t, near.Close(), far.Close())
		}
	}
	rig.Check(t, server.Close())
	got := gather(t, registry)
	for name, want := range map[string]float64{
		"client darter_peers": 1, "client darter_sent_messages_total": rounds, "client darter_sent_bytes_total": rounds * size,
		"server darter_peers": 0, "server darter_received_messages_total": rounds, "server darter_received_bytes_total": rounds * size,
		"server darter_sent_bytes_total": 0,
	} {
		if value, ok := got[name]; !ok || value != want {
			t.Errorf("%s is %v, want %v", name, value, want)
		}
	}
}

func TestNamesAreStandardAndDocumented(t *testing.T) {
	collector := metrics.NewCollector(open(t))
	if problems, err := testutil.CollectAndLint(collector); err != nil || len(problems) > 0 {
		t.Errorf("%v, %v", problems, err)
	}
	registry := prometheus.NewRegistry()
	rig.Check(t, registry.Register(collector))
	families, err := registry.Gather()
	rig.Check(t, err)
	manual, err := os.ReadFile("../docs/metrics.md")
	rig.Check(t, err)
	for _, family := range families {
		if !strings.Contains(string(manual), "`"+family.GetName()+"`") {
			t.Errorf("the manual lacks %s", family.GetName())
		}
	}
}
