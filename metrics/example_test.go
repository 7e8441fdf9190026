package metrics_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/metrics"
)

func ExampleNewCollector() {
	node, err := darter.Open(darter.Options{})
	if err != nil {
		panic(err)
	}
	defer node.Close() //nolint:errcheck // it has no peers, and so nothing to lose

	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(node))
	handler := promhttp.HandlerFor(registry, promhttp.HandlerOpts{}) // for http.Handle("/metrics", handler)

	scrape := httptest.NewRecorder()
	handler.ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(scrape.Body.String()) {
		if strings.HasPrefix(line, "darter_sent") {
			fmt.Print(line)
		}
	}
	// Output:
	// darter_sent_bytes_total 0
	// darter_sent_messages_total 0
}
