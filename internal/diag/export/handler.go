// Package export serves a host's inventory, counters and findings to Prometheus. docs/metrics.md lists the series.
package export

import (
	"context"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/printable"
)

// Handler inspects the host at each scrape, with the request's context, and only reads the result.
// If that fails, so does the scrape. It is safe for concurrent use if inspect is.
func Handler(inspect func(context.Context) (*diag.Inventory, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		inventory, err := inspect(r.Context())
		if err != nil {
			http.Error(w, printable.Line(err.Error()), http.StatusServiceUnavailable)
			return
		}
		registry := prometheus.NewRegistry()
		registry.MustRegister(prometheus.CollectorFunc(func(metrics chan<- prometheus.Metric) { series{to: metrics}.inventory(inventory) }))
		// Two odd names can be spelt out alike, which must cost only the second one's series.
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}).ServeHTTP(w, r)
	})
}
