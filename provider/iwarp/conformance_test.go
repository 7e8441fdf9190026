package iwarp_test

import (
	"net"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/driver/drivertest"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/verbstest"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/verbs"
)

var configs = []verbstest.Config{
	{Name: "default", Open: opener(iwarp.Options{}), Huge: true},
	{Name: "ipv6-crc", Open: opener(iwarp.Options{CRC: iwarp.CRCAlways}), Host: "::1"},
	{Name: "small-frames", Open: opener(iwarp.Options{FrameSize: 131})},
	{Name: "revision-1", Open: opener(iwarp.Options{MPARevision: 1}), SilentReadLimits: true, ForeignPeer: true},
	{Name: "no-patterns", Open: disguised(drivertest.Disguise{})},
	{Name: "adapter", Open: disguised(drivertest.Disguise{Adapter: true})},
}

var tlsConformance = verbstest.Config{Name: "tls", Open: func() (*verbs.Device, error) {
	config, err := rig.NewTLSConfig("test")
	if err != nil {
		return nil, err
	}
	return iwarp.Open(iwarp.Options{TLS: config})
}}

func opener(options iwarp.Options) func() (*verbs.Device, error) {
	return func() (*verbs.Device, error) { return iwarp.Open(options) }
}

func disguised(d drivertest.Disguise) func() (*verbs.Device, error) {
	return func() (*verbs.Device, error) { return d.Open(opener(iwarp.Options{})) }
}

func TestMain(m *testing.M) {
	verbstest.Serve(append(configs, tlsConformance)...)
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
			if config.Name == "default" {
				verbstest.Run(t, config)
			} else {
				verbstest.Run(rig.Apart{T: t}, config)
			}
		})
	}
}

func TestConformanceInsideTLS(t *testing.T) { verbstest.Run(allocating{t}, tlsConformance) }

// allocating is a reporter that leaves out the cases which forbid allocation.
type allocating struct{ *testing.T }

func (a allocating) Run(name string, f func(allocating)) bool {
	return a.T.Run(name, func(t *testing.T) {
		if strings.HasPrefix(name, "no-allocation/") {
			t.Skip("crypto/tls allocates a few bytes for each record that it reads")
		}
		f(allocating{t})
	})
}
