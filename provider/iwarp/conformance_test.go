package iwarp_test

import (
	"net"
	"testing"

	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/verbs"
	"github.com/darter-rdma/darter/verbs/verbstest"
)

var configs = []verbstest.Config{
	{Name: "default", Open: opener(iwarp.Options{}), Huge: true},
	{Name: "ipv6-crc", Open: opener(iwarp.Options{CRC: iwarp.CRCAlways}), Host: "::1"},
	{Name: "small-frames", Open: opener(iwarp.Options{FrameSize: 131})},
	{Name: "revision-1", Open: opener(iwarp.Options{MPARevision: 1}), SilentReadLimits: true},
}

func opener(options iwarp.Options) func() (*verbs.Device, error) {
	return func() (*verbs.Device, error) { return iwarp.Open(options) }
}

func TestMain(m *testing.M) {
	verbstest.Serve(configs...)
	m.Run()
}

func TestConformance(t *testing.T) {
	for _, config := range configs {
		t.Run(config.Name, func(t *testing.T) {
			if config.Host != "" {
				probe, err := net.Listen("tcp", net.JoinHostPort(config.Host, "0"))
				if err != nil {
					t.Skipf("this host lacks the address %s: %v", config.Host, err)
				}
				_ = probe.Close()
			}
			verbstest.Run(t, config)
		})
	}
}
