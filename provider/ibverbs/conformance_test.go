//go:build linux

package ibverbs_test

import (
	"os"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/verbstest"
	"github.com/darter-rdma/darter/provider/ibverbs"
	"github.com/darter-rdma/darter/verbs"
)

// The tests that need an adapter run only on one that is named for them, in a network made for the purpose.
var (
	testAdapter = os.Getenv("DARTER_TEST_ADAPTER")
	testHost    = os.Getenv("DARTER_TEST_HOST")
)

var config = verbstest.Config{
	Name: "adapter", Host: testHost, Multicast: true,
	Open: func() (*verbs.Device, error) { return ibverbs.Open(ibverbs.Options{Adapter: testAdapter}) },
	// siw doesn't tell the connecting end what the other has answered.
	SilentReadLimits: strings.HasPrefix(testAdapter, "siw"),
}

func TestMain(m *testing.M) {
	verbstest.Serve(config, laxWindows)
	m.Run()
}

func needAdapter(t *testing.T) {
	t.Helper()
	if testAdapter == "" || testHost == "" {
		t.Skip("lacks an adapter: the interop tests set DARTER_TEST_ADAPTER and DARTER_TEST_HOST in their guests")
	}
}

func TestConformance(t *testing.T) {
	needAdapter(t)
	verbstest.Run(t, config)
}
