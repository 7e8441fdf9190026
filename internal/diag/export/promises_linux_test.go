package export

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/diag/sysfstest"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/rig/promise"
	"github.com/darter-rdma/darter/metrics"
)

func TestPromisedMetrics(t *testing.T) {
	node, err := darter.Open(darter.Options{})
	rig.Check(t, err)
	rig.CloseAtEnd(t, node)
	registry, program := prometheus.NewRegistry(), httptest.NewRecorder()
	rig.Check(t, registry.Register(metrics.NewCollector(node)))
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(program, httptest.NewRequest(http.MethodGet, "/metrics", nil))

	tree := sysfstest.New(t, 0)
	tree.Plant("pcie-narrow") // so that there is a finding
	promise.Keep(t, "metrics.txt", promise.Metrics(program.Body.String()+scrape(t, inspect(t, tree))))
}
