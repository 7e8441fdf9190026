//go:build linux

package shm_test

import (
	"testing"

	"github.com/darter-rdma/darter/internal/driver/drivertest"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/verbstest"
	"github.com/darter-rdma/darter/provider/shm"
	"github.com/darter-rdma/darter/verbs"
)

var configs = []verbstest.Config{
	{Name: "default", Open: opener(shm.Options{}), Huge: true, Multicast: true},
	{Name: "no-mapping", Open: opener(shm.Options{DisableMapping: true})},
	{Name: "no-process-reads", Open: opener(shm.Options{DisableProcessReads: true})},
	{Name: "rings-only", Open: opener(shm.Options{DisableMapping: true, DisableProcessReads: true})},
	{Name: "no-patterns", Open: disguised(drivertest.Disguise{})},
	{Name: "adapter", Open: disguised(drivertest.Disguise{Adapter: true})},
}

func opener(options shm.Options) func() (*verbs.Device, error) {
	return func() (*verbs.Device, error) { return shm.Open(options) }
}

func disguised(d drivertest.Disguise) func() (*verbs.Device, error) {
	return func() (*verbs.Device, error) { return d.Open(opener(shm.Options{})) }
}

func TestMain(m *testing.M) {
	verbstest.Serve(configs...)
	m.Run()
}

func TestConformance(t *testing.T) {
	for _, config := range configs {
		t.Run(config.Name, func(t *testing.T) {
			if config.Name == "default" {
				verbstest.Run(t, config)
			} else {
				verbstest.Run(rig.Apart{T: t}, config)
			}
		})
	}
}
