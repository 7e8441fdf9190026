//go:build linux

package ibverbs_test

import (
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/verbstest"
	"github.com/darter-rdma/darter/provider/ibverbs"
	"github.com/darter-rdma/darter/verbs"
)

var laxWindows = verbstest.Config{Name: "lax windows", Host: testHost, Open: func() (*verbs.Device, error) {
	return ibverbs.Open(ibverbs.WithLaxWindows(ibverbs.Options{Adapter: testAdapter}))
}}

// A selection runs the cases that use windows, but for those that show why rxe counts as having none.
type selection struct{ *testing.T }

func (s selection) Run(name string, f func(selection)) bool {
	isCase := strings.Contains(name, "/")
	if isCase && (!strings.HasPrefix(name, "window/") && name != "no-allocation/heap" ||
		strings.HasSuffix(name, "bounds-and-rights") || name == "window/bad-remote-invalidate") {
		return true
	}
	return s.T.Run(name, func(t *testing.T) { f(selection{t}) })
}

// Neither software adapter has windows that are safe to offer, but the provider's code for them must run.
func TestWindowsAsFarAsTheAdapterKeepsThem(t *testing.T) {
	needAdapter(t)
	verbstest.Run(selection{t}, laxWindows)
}
