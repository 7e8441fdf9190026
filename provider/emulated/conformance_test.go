package emulated_test

import (
	"net/netip"
	"testing"

	"github.com/darter-rdma/darter/internal/driver/drivertest"
	"github.com/darter-rdma/darter/provider/emulated"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/provider/shm"
	"github.com/darter-rdma/darter/verbs"
	"github.com/darter-rdma/darter/verbs/verbstest"
)

var loopback = netip.MustParseAddr("127.0.0.1")

func overRoCE(options roce.Options) func() (*verbs.Device, error) {
	options.Addr = loopback
	return func() (*verbs.Device, error) { return roce.Open(options) }
}

func overSHM() (*verbs.Device, error) { return shm.Open(shm.Options{}) }

func opener(lower func() (*verbs.Device, error), options emulated.Options) func() (*verbs.Device, error) {
	return drivertest.Stacked(lower, func(over *verbs.Device) (*verbs.Device, error) { return emulated.Open(over, options) })
}

var configs = []verbstest.Config{
	{Name: "roce", Open: opener(overRoCE(roce.Options{}), emulated.Options{})},
	{Name: "shm", Open: opener(overSHM, emulated.Options{})},
	{Name: "small", Open: opener(overRoCE(roce.Options{MTU: 256}), emulated.Options{QueuePairs: 1, Depth: 8})},
}

func TestMain(m *testing.M) {
	verbstest.Serve(configs...)
	m.Run()
}

func TestConformance(t *testing.T) {
	for _, config := range configs {
		t.Run(config.Name, func(t *testing.T) { verbstest.Run(t, config) })
	}
}
