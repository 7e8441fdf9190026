//go:build linux

package export

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/diag/sysfstest"
)

func inspect(t *testing.T, tree *sysfstest.Tree) *diag.Inventory {
	t.Helper()
	inventory, err := diag.Inspect(t.Context(), diag.InspectOptions{Sysfs: tree.Sysfs, Transports: []diag.Transport{{Name: "shm", Usable: true}}})
	if err != nil {
		t.Fatal(err)
	}
	return inventory
}

func serve(inventory *diag.Inventory, err error) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	Handler(func(context.Context) (*diag.Inventory, error) { return inventory, err }).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return response
}

// scrape returns text that parses, and has each of the lines.
func scrape(t *testing.T, inventory *diag.Inventory, lines ...string) string {
	t.Helper()
	text := serve(inventory, nil).Body.String()
	if problems, err := promlint.New(strings.NewReader(text)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("%v, %v", problems, err)
	}
	for _, line := range lines {
		if !strings.Contains(text, "\n"+line+"\n") {
			t.Fatalf("no line %s in\n%s", line, text)
		}
	}
	return text
}

func TestUnitsAndFindings(t *testing.T) {
	tree := sysfstest.New(t, 0)
	scrape(t, inspect(t, tree), "darter_findings 0", "darter_locked_memory_limit_bytes +Inf")

	tree.Write(sysfstest.PortFile(sysfstest.InfiniBand, "counters/port_xmit_data"), "1000")
	tree.Write(sysfstest.PortFile(sysfstest.InfiniBand, "counters/symbol_error"), "7")
	tree.Plant("pcie-narrow")
	text := scrape(t, inspect(t, tree),
		`darter_port_sent_bytes_total{adapter="mlx5_0",port="1"} 4000`,
		`darter_port_raw{adapter="mlx5_0",counter="port_xmit_data",port="1",source="standard"} 1000`,
		`darter_port_errors_total{adapter="mlx5_0",counter="symbol_error",port="1"} 7`,
		`darter_port_rate_bytes_per_second{adapter="mlx5_0",port="1"} 2.5e+10`,
		`darter_adapter_pcie_lanes{adapter="mlx5_0"} 8`,
		`darter_finding{adapter="mlx5_0",id="pcie-narrow",port="",severity="warning"} 1`,
		"darter_findings 1")

	manual, err := os.ReadFile("../../../docs/metrics.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range regexp.MustCompile(`# TYPE (\w+)`).FindAllStringSubmatch(text, -1) {
		if !strings.Contains(string(manual), "`"+name[1]+"`") {
			t.Errorf("the manual lacks %s", name[1])
		}
	}
}

func TestUnknownIsAbsent(t *testing.T) {
	tree := sysfstest.New(t, 0)
	tree.Write(sysfstest.PortFile(sysfstest.InfiniBand, "counters/symbol_error"), "N/A (no PMA)")
	if text := scrape(t, inspect(t, tree)); strings.Contains(text, `"mlx5_0",counter="symbol_error"`) || !strings.Contains(text, `"mlx5_0",counter="link_downed"`) {
		t.Errorf("got\n%s", text)
	}
}

func TestTextStaysText(t *testing.T) {
	const hostile = "x\"} 1\ndarter_injected 1\n\x1b[2J\xff\\"
	inventory := inspect(t, sysfstest.New(t, 0))
	inventory.Hostname, inventory.Adapters[0].Name, inventory.Adapters[0].Firmware = hostile, hostile, hostile
	// The last two are spelt out alike.
	inventory.Adapters[0].Ports[0].VendorCounters = diag.Counters{hostile: new(uint64(1)), "a\xfe": new(uint64(2)), "a\xff": new(uint64(2))}
	text := scrape(t, inventory, `darter_port_active{adapter="mlx5_1",port="1"} 1`)
	if strings.Contains(text, "\ndarter_injected") || strings.Contains(text, "\x1b") || !strings.Contains(text, `firmware="x\"} 1`) {
		t.Errorf("got\n%s", text)
	}
}

func TestFailureFailsTheScrape(t *testing.T) {
	if response := serve(nil, errors.New("no sysfs")); response.Code != http.StatusServiceUnavailable || response.Body.String() != "no sysfs\n" {
		t.Errorf("got %d, %q", response.Code, response.Body)
	}
}
